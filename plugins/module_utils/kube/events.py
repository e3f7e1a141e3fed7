"""Sort and summarize Kubernetes events."""

from __future__ import annotations

from collections.abc import Iterable

from .objects import APIResource, Object, dig

EVENT = APIResource("v1", "Event", "events", namespaced=True, has_status=False)


def last_seen(event: Object) -> str:
    """Return the timestamp of an event's latest occurrence, from whichever of its time fields is set."""
    times = (dig(event, "series", "lastObservedTime"), event.get("lastTimestamp"), event.get("eventTime"))
    return str(next(filter(None, times), None) or dig(event, "metadata", "creationTimestamp"))


def in_order(events: Iterable[Object]) -> list[Object]:
    """Return the events sorted by their latest occurrence, oldest first."""
    # Times have whole seconds. Ties are broken by an event's name, which ends in the nanoseconds of its first
    # occurrence.
    return sorted(events, key=lambda event: (last_seen(event)[:19], event["metadata"]["name"].rpartition(".")[2]))


def brief(event: Object) -> Object:
    """Return an event's time, type, reason, message and count, unmasked."""
    return {
        "time": last_seen(event),
        "type": event.get("type"),
        "reason": event.get("reason"),
        "message": event.get("message"),
        "count": dig(event, "series", "count") or event.get("count") or 1,
    }
