"""Events, in the order in which they last happened."""

from __future__ import annotations

from collections.abc import Iterable

from .objects import APIResource, Object, dig

EVENT = APIResource("v1", "Event", "events", namespaced=True, has_status=False)


def last_seen(event: Object) -> str:
    times = (dig(event, "series", "lastObservedTime"), event.get("lastTimestamp"), event.get("eventTime"))
    return str(next(filter(None, times), None) or dig(event, "metadata", "creationTimestamp"))


def in_order(events: Iterable[Object]) -> list[Object]:
    # Times have whole seconds. Within one, an event's name ends in the nanoseconds of its first occurrence.
    return sorted(events, key=lambda event: (last_seen(event)[:19], event["metadata"]["name"].rpartition(".")[2]))


def brief(event: Object) -> Object:
    return {
        "time": last_seen(event),
        "type": event.get("type"),
        "reason": event.get("reason"),
        "message": event.get("message"),
        "count": dig(event, "series", "count") or event.get("count") or 1,
    }
