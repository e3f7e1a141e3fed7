"""An object's health, and defensive readers for the status that it rests on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from ..kube.objects import Object, dig, mappings
from ..text import parse_timestamp

State = Literal["ready", "progressing", "failed", "suspended", "terminating", "unknown"]


@dataclass(frozen=True)
class HealthStatus:
    state: State
    reason: str
    message: str


def ready(message: str, reason: str = "Ready") -> HealthStatus:
    return HealthStatus("ready", reason, message)


def progressing(reason: str, message: str) -> HealthStatus:
    return HealthStatus("progressing", reason, message)


def from_condition(state: State, found: Object) -> HealthStatus:
    words = f"{found.get('type')} is {status_of(found)}" + (f": {found['message']}" if found.get("message") else "")
    return HealthStatus(state, str(found.get("reason") or found.get("type")), words)


def conditions_of(status: Any) -> dict[str, Object]:
    """By type. Where an operator appends instead of replacing, the last one is the current one."""
    return {str(found.get("type")): found for found in mappings(dig(status, "conditions"))}


def status_of(found: Object) -> str:
    return str(found.get("status", "Unknown")).capitalize()


def condition(obj: Object, name: str, status: str = "True") -> Object | None:
    found = conditions_of(obj.get("status")).get(name)
    return found if found and status_of(found) == status else None


def count(obj: Object, *path: str, default: int = 0) -> int:
    """The server leaves out counters that are zero."""
    value = dig(obj, *path)
    return value if isinstance(value, int) else default


def staleness(obj: Object, holder: Any) -> HealthStatus | None:
    """Whether a status or a condition describes an earlier generation. Some operators put a hash there instead."""
    observed, generation = str(dig(holder, "observedGeneration")), count(obj, "metadata", "generation")
    if observed.removeprefix("-").isdecimal() and generation and int(observed) < generation:
        return progressing("StaleStatus", f"its controller has seen generation {observed}, not yet {generation}")
    return None


def seconds(timestamp: Any) -> float:
    """An API timestamp as seconds since the epoch, or 0 if there is none."""
    try:
        return parse_timestamp(timestamp).timestamp()
    except (TypeError, ValueError):
        return 0
