"""The health of custom resources, from what operators conventionally put in a status.

Each check reads one sort of signal and gives a health status or nothing. An object is ready only if some signal says so
and none says otherwise.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..kube.objects import Object, dig
from ..text import clip
from . import conditions
from .operators import Operator, is_configuration, operator_of
from .status import HealthStatus, count, progressing, ready, staleness
from .words import is_optional, normalized, state_of, words_of

NO_SIGNAL = HealthStatus(
    "unknown", "NoSignal", "its status shows no sign of readiness; wait for a condition or field instead"
)
_WORST_FIRST = ("suspended", "failed", "progressing", "unknown", "ready")

_PAUSE_FLAGS = ("suspend", "suspended", "paused", "pause", "shutdown", "hibernation.enabled", "updateStrategy.paused")
# Each annotation, with the value that pauses the object. None means any value.
_PAUSE_ANNOTATIONS = {
    "crossplane.io/paused": "true",
    "cluster.x-k8s.io/paused": None,
    "strimzi.io/pause-reconciliation": "true",
    "cnpg.io/reconciliationLoop": "disabled",
    "autoscaling.keda.sh/paused": "true",
    "autoscaling.keda.sh/paused-replicas": None,
}

_PHASE_NAMES = ("phase", "state", "status", "health", "stage")
# A field whose name has only these words and words of the kind, such as currentState, is about the whole object.
_WHOLE_OBJECT_WORDS = (
    *_PHASE_NAMES,
    *("current", "overall", "cluster", "application", "service", "lifecycle", "operational", "printable"),
    *("provisioning", "sync", "update"),
)
_PAST_OR_FUTURE_WORDS = ("last", "previous", "prev", "desired", "target", "next")

_COUNTED = ("Replicas", "Instances", "Nodes", "Members", "Pods", "WorkerReplicas", "MachineCount")
# Wanted numbers whose name does not match that of their counters: the path of each, and its counters in the status.
_OTHER_COUNTERS = {
    "spec.replicas": ("upToDateNodes",),
    "spec.count": ("availableNodes",),
    "status.size": ("ready",),
    "status.expectedMachines": ("currentHealthy",),
    "status.desiredNumberScheduled": ("numberReady", "updatedNumberScheduled"),
}
_READY_FLAGS = ("ready", "readyToUse", "healthy", "available", "applied", "synced", "valid", "conditionStatus.ready")
_ERROR_FIELDS = ("error", "errorMessage", "failureMessage", "failureReason", "validationErrors", "problems")


def health(obj: Object) -> HealthStatus:
    """Return a custom resource's health, which is the worst of its signals.

    Without any signal, a kind that is only configuration is ready, and any other is unknown.
    """
    operator = operator_of(obj)
    signals = [*_paused(obj), *conditions.signals(obj, operator), *operator.check(obj), *_phases(obj, operator)]
    signals += [signal for check in (_counters, _versions, _errors, _flags) for signal in check(obj)]
    if signals:
        return min(signals, key=lambda signal: _WORST_FIRST.index(signal.state))
    return ready("it exists") if is_configuration(obj) else NO_SIGNAL


def _at(obj: Any, path: str) -> Any:
    return dig(obj, *path.split("."))


def _fields(holder: Any) -> dict[str, Any]:
    return {str(key): value for key, value in holder.items()} if isinstance(holder, dict) else {}


def _paused(obj: Object) -> Iterator[HealthStatus]:
    for flag in _PAUSE_FLAGS:
        if _at(obj.get("spec"), flag) is True:
            yield HealthStatus("suspended", "Suspended", f"spec.{flag} is true")
    for name, value in _fields(dig(obj, "metadata", "annotations")).items():
        if name in _PAUSE_ANNOTATIONS and _PAUSE_ANNOTATIONS[name] in (None, value):
            yield HealthStatus("suspended", "Suspended", f"it has the annotation {name}")


def _phase_fields(status: Any, operator: Operator) -> dict[str, str]:
    """Return the fields that are named like a phase, by path, also one level down and in a list of components."""
    found = {path: _at(status, path) for path in operator.phase_fields}
    for key, value in _fields(status).items():
        words = words_of(key)
        if not words or words[0] in _PAST_OR_FUTURE_WORDS:
            continue
        if isinstance(value, dict):
            found.update({f"{key}.{name}": value.get(name) for name in _PHASE_NAMES})
        elif isinstance(value, list) and words[0] == "components":
            for index, part in enumerate(value):
                found.update({f"{key}[{index}].{name}": dig(part, name) for name in _PHASE_NAMES})
        elif words[-1] in _PHASE_NAMES:
            found[key] = value
    return {path: value for path, value in found.items() if isinstance(value, str) and value}


def _phases(obj: Object, operator: Operator) -> Iterator[HealthStatus]:
    kind, status, has_summary = str(obj.get("kind")), obj.get("status"), conditions.has_summary(obj)
    detail = dig(status, "message") or dig(status, "failureMessage")
    for path, phase in _phase_fields(status, operator).items():
        is_main = all(part in _PHASE_NAMES for part in path.split(".")) or path in operator.phase_fields
        is_whole = all(word in _WHOLE_OBJECT_WORDS or word in kind.lower() for word in words_of(path))
        state = state_of(phase, kind)
        if is_main or is_whole:
            state = operator.phases.get(normalized(phase), state)
        elif (
            has_summary
            or state not in ("progressing", "failed")
            or is_optional(phase)
            or normalized(phase) == "unknown"
        ):
            continue  # A part can hold the object back, but not make it ready.
        if state == "failed" and not is_main:
            state = "progressing"  # Nothing says that the operator has given up.
        if not state and path == "phase" and not has_summary:
            state = "unknown"
        if state:
            shown = clip(phase, 120)
            reason = "".join(part[:1].upper() + part[1:] for part in re.split(r"[\W_]+", shown)) or NO_SIGNAL.reason
            yield HealthStatus(state, reason, f"status.{path} is {shown}" + (f": {detail}" if detail else ""))


def _wanted_counts(obj: Object) -> Iterator[tuple[int, str]]:
    """Yield the wanted number, or -1 if none is stated, and the name of each counter that should reach it."""
    for noun in _COUNTED:
        name = noun[0].lower() + noun[1:]
        stated = count(obj, "spec", name, default=-1)
        for key in (f"desired{noun}", f"expected{noun}", name):
            if stated < 0:
                stated = count(obj, "status", key) or -1
        for prefix in ("ready", "available", "healthy", "updated", "updatedReady", "upToDate"):
            yield stated, prefix + noun
    for path, names in _OTHER_COUNTERS.items():
        yield from ((count(obj, *path.split("."), default=-1), name) for name in names)


def _counters(obj: Object) -> Iterator[HealthStatus]:
    counters = {name: value for name, value in _fields(obj.get("status")).items() if type(value) is int}
    # A partition keeps that many pods at the old revision.
    kept = count(obj, "spec", "updateStrategy", "rollingUpdate", "partition")
    if "expectedUpdatedReplicas" in counters:
        kept = max(0, count(obj, "spec", "replicas") - counters["expectedUpdatedReplicas"])
    for wanted, name in _wanted_counts(obj) if counters else ():
        if wanted < 0 or name not in counters:
            continue
        is_update = name.startswith("up")
        if counters[name] < wanted - (kept if is_update else 0):
            yield progressing("Unavailable", f"status.{name} is {counters[name]} of {wanted}")
        elif not is_update:
            yield ready(f"status.{name} is {counters[name]} of {wanted}")
    if counters.get("replicas", 0) - kept > counters.get("updatedReplicas", 2**63):
        yield progressing("Updating", "old replicas remain")
    yield from _omitted_counters(obj, counters)


def _omitted_counters(obj: Object, counters: dict[str, int]) -> Iterator[HealthStatus]:
    """Yield a signal for each counter that is missing because it is zero.

    An operator that counts as a Deployment does also leaves out the counters that are zero.
    """
    is_like_deployment = "updatedReplicas" in counters or "unavailableReplicas" in counters
    has_ready = "readyReplicas" in counters or "availableReplicas" in counters
    if is_like_deployment and not has_ready and count(obj, "spec", "replicas"):
        yield progressing("Unavailable", "no replica is ready")
    for wanted_at, name in (("expectedNodes", "availableNodes"), ("expectedMachines", "currentHealthy")):
        if counters.get(wanted_at) and name not in counters:
            yield progressing("Unavailable", f"status.{name} is 0 of {counters[wanted_at]}")


def _versions(obj: Object) -> Iterator[HealthStatus]:
    """Yield a signal for each version, revision or generation that the operator has not reached yet."""
    status = _fields(obj.get("status"))
    for key, wanted in status.items():
        if found := re.fullmatch(r"(?:target|desired)(\w{0,40}(?:Version|Revision|Primary))", key):
            for name in (f"current{found[1]}", f"observed{found[1]}", found[1].lower()):
                if wanted and status.get(name) and status[name] != wanted:
                    yield progressing("Updating", f"status.{name} is {status[name]}, not yet {wanted}")
        elif re.fullmatch("last(Observed|Reconciled)?Generation|(reconciled|synced)Generation", key):
            yield from filter(None, [staleness(obj, {"observedGeneration": wanted})])
    # The spec may name only the first numbers, as in 1.31.
    versions = [str(dig(obj, part, "version")) for part in ("spec", "status")]
    numbers = [re.match(r"v?(\d{1,9}(?:\.\d{1,9}){1,2})", version) for version in versions]
    if numbers[0] and numbers[1] and any(a != b for a, b in zip(numbers[0][1].split("."), numbers[1][1].split("."))):
        yield progressing("Updating", f"status.version is {versions[1]}, not yet {versions[0]}")


def _errors(obj: Object) -> Iterator[HealthStatus]:
    """Yield a signal for each error field that is set.

    The state is progressing, because most operators retry, and clear the field when they succeed.
    """
    for name in _ERROR_FIELDS:
        error = dig(obj, "status", name)
        error = error[0] if error and isinstance(error, list) else error
        error = error.get("message") if isinstance(error, dict) else error
        if error and isinstance(error, str) and normalized(error) != "none":
            yield progressing("NotReady", f"status.{name}: {clip(error)}")


def _flags(obj: Object) -> Iterator[HealthStatus]:
    for name in _READY_FLAGS:
        flag = _at(obj.get("status"), name)
        if isinstance(flag, (bool, str)) and (word := str(flag).lower()) in ("true", "false"):
            words = f"status.{name} is {word}"
            yield ready(words) if word == "true" else progressing("NotReady", words)
    # `active: false` gives no signal, because it often means only that the object is unused.
    if dig(obj, "status", "active") is True and not conditions.has_summary(obj):
        yield ready("status.active is true")
