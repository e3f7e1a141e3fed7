"""The goals that a wait can have.

Each goal's `evaluate` gives the health of an existing object, which is "ready" once the goal is met.
`expects_success` says whether a failure of the object or of its pods may end the wait early.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any, Union

from ..errors import InvalidArguments
from ..health.containers import FATAL_REASONS, ContainerStatus
from ..health.status import (
    HealthStatus,
    condition,
    conditions_of,
    from_condition,
    progressing,
    ready,
    staleness,
    status_of,
)
from ..kube.objects import Object, dig, mappings
from ..manifests.fields import field_path, value_at
from ..manifests.redact import without_secrets
from ..text import clip

# Waiting for one of these is waiting for success, so what rules success out may end the wait early.
_SUCCESS_CONDITIONS = ("ready", "available", "complete", "containersready", "established", "succeeded", "progressing")
# The fields that the server leaves out when they have this value. Any other missing field may be a typo.
_OMITTED = {
    "0": re.compile(
        r"status\.(replicas|(ready|available|unavailable|updated|current)Replicas|number(Available|Unavailable)"
        "|active|succeeded|failed)"
    ),
    "false": re.compile(r"spec\.(unschedulable|paused|suspend)"),
}
_SUCCESS_PHASES = ("Running", "Succeeded", "Bound")
_CANNOT_START = (*FATAL_REASONS, "ImagePullBackOff", "CreateContainerConfigError", "CreateContainerError")


@dataclass(frozen=True)
class Ready:
    """The goal that an object is ready by the health rules for its kind."""

    expects_success = True

    def evaluate(self, obj: Object) -> HealthStatus:
        """Return the object's health by the rules for its kind."""
        from ..health.check import health_of

        return health_of(obj)


@dataclass(frozen=True)
class Reconciled:
    """The goal that a custom resource is current by the generic rules of kstatus, as it is if it has no status."""

    expects_success = True

    def evaluate(self, obj: Object) -> HealthStatus:
        """Return "ready" unless the object is reconciling, stalled or not ready, or its status is stale."""
        busy = condition(obj, "Reconciling") or condition(obj, "Stalled")
        unready = busy or condition(obj, "Ready", "False") or condition(obj, "Ready", "Unknown")
        if unready:
            return from_condition("progressing", unready)
        return staleness(obj, obj.get("status")) or ready("it is current")


@dataclass(frozen=True)
class Gone:
    """The goal that an object does not exist."""

    expects_success = False

    def evaluate(self, obj: Object) -> HealthStatus:
        """Return "terminating" or "progressing". An object that exists never meets this goal."""
        health = Ready().evaluate(obj)
        return health if health.state == "terminating" else progressing("Exists", "it exists, and is not being deleted")


@dataclass(frozen=True)
class Condition:
    """The goal that a status condition has this status and, if given, this reason. Case is ignored in `type`."""

    type: str
    status: str
    reason: str | None

    @property
    def expects_success(self) -> bool:
        """Whether the goal is a condition of success, such as Ready or Complete, being True."""
        return self.status == "True" and self.type.lower() in _SUCCESS_CONDITIONS

    def evaluate(self, obj: Object) -> HealthStatus:
        """Return "ready" if the condition matches and is not stale, and otherwise say what differs."""
        conditions = conditions_of(obj.get("status"))
        found = next((found for name, found in conditions.items() if name.lower() == self.type.lower()), None)
        if stale := staleness(obj, obj.get("status")) or staleness(obj, found):
            return stale
        if not found:
            others = f", only {', '.join(conditions)}" if conditions else ""
            return _unless_failed(self, obj, progressing("NoCondition", f"it has no condition {self.type}{others}"))
        if status_of(found) != self.status:
            return _unless_failed(self, obj, from_condition("progressing", found))
        if self.reason and found.get("reason") != self.reason:
            words = f"the reason of {self.type} is {found.get('reason')}, not {self.reason}"
            return _unless_failed(self, obj, progressing("OtherReason", words))
        return from_condition("ready", found)


@dataclass(frozen=True)
class Field:
    """The goal that the field at `path` has a value. If `value` is None, the field must exist and not be empty."""

    path: str
    value: str | None

    @property
    def expects_success(self) -> bool:
        """Whether the goal is a `status.phase` of Running, Succeeded or Bound."""
        return field_path(self.path) == ("status", "phase") and self.value in _SUCCESS_PHASES

    def evaluate(self, obj: Object) -> HealthStatus:
        """Return "ready" if the field matches, and otherwise say what it holds, with secrets masked."""
        path = field_path(self.path)
        if path[0] == "status" and (stale := staleness(obj, obj.get("status"))):
            return stale
        found = value_at(obj, path)
        if found is None or (self.value is None and found in ("", [], {})):
            omitted = _OMITTED.get(self.value or "")
            if omitted and omitted.fullmatch(".".join(path)) and obj.get(path[0]):
                return ready(f"{self.path} is {self.value}")
            return _unless_failed(self, obj, progressing("NoField", f"{self.path} is not set"))
        shown = clip(as_text(value_at(without_secrets(obj), path)), 80)
        if self.value is None or _equal(as_text(found), self.value):
            return ready(f"{self.path} is {shown}")
        return _unless_failed(self, obj, progressing("OtherValue", f"{self.path} is {shown}"))


@dataclass(frozen=True)
class EphemeralContainerRunning:
    """The goal that a pod's ephemeral container runs, whatever the state of the pod's other containers."""

    name: str
    expects_success = False

    def evaluate(self, obj: Object) -> HealthStatus:
        """Return "ready" if the container runs, "failed" if it has exited or cannot start, or else "progressing"."""
        container = ephemeral_status(obj, self.name)
        if container.running:
            return ready(f"{container.title} is running")
        if container.exit:
            return HealthStatus("failed", "ExecFailed", container.activity)
        is_stuck = container.reason in _CANNOT_START
        return HealthStatus("failed" if is_stuck else "progressing", container.reason, container.activity)


Goal = Union[Ready, Reconciled, Gone, Condition, Field, EphemeralContainerRunning]


def ephemeral_status(pod: Object, name: str) -> ContainerStatus:
    """Return the status of a pod's ephemeral container. A container without a status counts as being created."""
    statuses = mappings(dig(pod, "status", "ephemeralContainerStatuses"))
    unreported = {"name": name, "state": {"waiting": {"reason": "ContainerCreating"}}}
    return ContainerStatus(next((status for status in statuses if status["name"] == name), unreported), init=False)


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON with sorted keys."""
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def goal_from(state: str | None, condition: dict[str, Any] | None, field: str | None = None, value: Any = None) -> Goal:
    """Return the goal that a task's options describe, by default Ready. Raise InvalidArguments if they conflict."""
    if value is not None and not field:
        raise InvalidArguments("value needs field.")
    if sum((state == "absent", bool(condition), field is not None)) > 1:
        raise InvalidArguments("Wait for only one of state: absent, condition and field.")
    if field is not None:
        field_path(field)
        return Field(field, None if value is None else as_text(value))
    if condition and not condition.get("type") and condition.get("reason"):
        raise InvalidArguments("A condition to wait for needs a type.")
    if condition and condition.get("type"):
        return Condition(condition["type"], condition["status"], condition.get("reason"))
    return Gone() if state == "absent" else Ready()


def _equal(found: str, wanted: str) -> bool:
    """Return whether two texts are equal, ignoring case for true and false.

    YAML turns an unquoted True into a boolean, where the API has the text "True".
    """
    return found == wanted or (wanted.lower() in ("true", "false") and found.lower() == wanted.lower())


def _unless_failed(goal: Goal, obj: Object, unmet: HealthStatus) -> HealthStatus:
    health = Ready().evaluate(obj)
    return health if goal.expects_success and health.state == "failed" else unmet
