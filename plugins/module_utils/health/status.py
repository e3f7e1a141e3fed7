"""An object's health, and defensive readers for the status that it rests on."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Literal

from ..kube.objects import Object, dig, mappings
from ..text import parse_timestamp

State = Literal["ready", "progressing", "failed", "suspended", "terminating", "unknown"]


@dataclass(frozen=True)
class HealthStatus:
    """An object's state, with a CamelCase reason and a message for people."""

    state: State
    reason: str
    message: str


def ready(message: str, reason: str = "Ready") -> HealthStatus:
    """Return a status in the state "ready"."""
    return HealthStatus("ready", reason, message)


def progressing(reason: str, message: str) -> HealthStatus:
    """Return a status in the state "progressing"."""
    return HealthStatus("progressing", reason, message)


def from_condition(state: State, found: Object) -> HealthStatus:
    """Return a status in the given state, with the reason and message of a condition."""
    words = f"{found.get('type')} is {status_of(found)}" + (f": {found['message']}" if found.get("message") else "")
    return HealthStatus(state, str(found.get("reason") or found.get("type")), words)


def conditions_of(status: Any) -> dict[str, Object]:
    """Return the conditions of a status by type. Where an operator keeps a history, the latest of each type wins."""
    listed = mappings(dig(status, "conditions"))
    by_type = {str(found.get("type")): found for found in listed}
    return by_type if len(by_type) == len(listed) else {str(found.get("type")): found for found in oldest_first(listed)}


def oldest_first(conditions: list[Object]) -> list[Object]:
    """Return the conditions sorted by lastTransitionTime, or in the given order if any lacks that time."""
    if not all(epoch_seconds(found.get("lastTransitionTime")) for found in conditions):
        return conditions
    return sorted(conditions, key=lambda found: epoch_seconds(found["lastTransitionTime"]))


def status_of(found: Object) -> str:
    """Return a condition's status, capitalised as in "True". A missing status is "Unknown"."""
    return str(found.get("status", "Unknown")).capitalize()


def condition(obj: Object, name: str, status: str = "True") -> Object | None:
    """Return the object's condition of type `name` if it has the given status, or else None."""
    found = conditions_of(obj.get("status")).get(name)
    return found if found and status_of(found) == status else None


def count(obj: Object, *path: str, default: int = 0) -> int:
    """Return the integer at the path, or `default` if there is none. The server leaves out counters that are zero."""
    value = dig(obj, *path)
    return value if isinstance(value, int) else default


def staleness(obj: Object, holder: Any) -> HealthStatus | None:
    """Return a progressing status if `holder`, a status or a condition, describes an earlier generation, or else None.

    An observedGeneration that is not a number is ignored, because some operators put a hash there.
    """
    observed, generation = str(dig(holder, "observedGeneration")), count(obj, "metadata", "generation")
    if re.fullmatch(r"-?\d{1,19}", observed) and generation and int(observed) < generation:
        return progressing("StaleStatus", f"its controller has seen generation {observed}, not yet {generation}")
    return None


def epoch_seconds(timestamp: Any) -> float:
    """Return an API timestamp as seconds since the epoch, or 0 if it is missing or malformed."""
    try:
        return parse_timestamp(timestamp).timestamp()
    except (TypeError, ValueError):
        return 0
