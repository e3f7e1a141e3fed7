"""Judge a custom resource's health by its conditions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..kube.objects import Object, dig, mappings
from .operators import Operator
from .status import HealthStatus, State, from_condition, oldest_first, progressing, staleness, status_of
from .words import FINISHED, Role, is_busy, is_optional, normalized, role_of, runs_to_completion, words_of

# A Ready condition sums up the other good conditions. Only these types still count beside it.
_BESIDE_READY = ("ready", "available", "synced", "healthy")
_TERMINAL_REASONS = ("ProgressDeadlineExceeded", "RolloutAborted")
_SETTLED = re.compile("Available|Complete|Succe|Finished")
# Lists with an entry for each gateway, router or consumer that has to answer.
_ATTACHMENTS = ("parents", "ancestors", "listeners", "ingress", "bindings")


def has_summary(obj: Object) -> bool:
    """Return whether the object has a Ready or Available condition, which sums up the details of its status."""
    return any(
        normalized(found.get("type")) in ("ready", "available") for found in _listed_conditions(obj.get("status"))
    )


def signals(obj: Object, operator: Operator) -> Iterator[HealthStatus]:
    """Yield a health status for each condition that tells something, and for each required one that is missing."""
    status = obj.get("status")
    yield from _condition_signals(obj, operator, status)
    for key in operator.more_conditions:
        yield from _condition_signals(obj, operator, dig(status, key))
    for key in _ATTACHMENTS:
        for attachment in mappings(dig(status, key)):
            if "conditions" in attachment and not _listed_conditions(attachment):
                yield progressing("Pending", f"an entry of status.{key} has not answered")
            yield from _condition_signals(obj, operator, attachment)
    present = {str(found.get("type")) for found in _listed_conditions(status)}
    for names in operator.required:
        if present.isdisjoint(names.split(" or ")):
            yield progressing("NotObserved", f"it has no {names} condition yet")


def all_conditions(obj: Object) -> list[Object]:
    """Return the object's own conditions, and those for each of its parents or listeners."""
    status = obj.get("status")
    holders = [status, *(attachment for key in _ATTACHMENTS for attachment in mappings(dig(status, key)))]
    return [found for holder in holders for found in _listed_conditions(holder)]


def _listed_conditions(holder: Any) -> list[Object]:
    found = dig(holder, "conditions")
    return mappings(list(found.values()) if isinstance(found, dict) else found)


def _current_conditions(holder: Any, operator: Operator) -> list[tuple[Role, Object]]:
    def role(found: Object) -> Role:
        name = str(found.get("type"))
        return operator.roles.get(name) or role_of(name)

    known = [found for found in _listed_conditions(holder) if role(found) != "neutral"]
    # Two entries on one subject, such as Ready and NotReady, show that the list is a history.
    if len({re.sub("^(not|partially)", "", normalized(found.get("type"))) for found in known}) < len(known):
        known = oldest_first(known)
        # If no entry was ever set to False, only the last one still holds.
        if all(status_of(found) == "True" for found in known):
            known = known[-1:]
    latest = {normalized(found.get("type")): found for found in known}
    return [(role(latest[name]), latest[name]) for name in sorted(latest, key=lambda name: name != "ready")]


def _condition_signals(obj: Object, operator: Operator, holder: Any) -> Iterator[HealthStatus]:
    kind, current = str(obj.get("kind")), _current_conditions(holder, operator)
    holding = {normalized(found.get("type")): status_of(found) == "True" for _role, found in current}
    for role, found in current:
        stale = staleness(obj, found)
        if status_of(found) != "True" and found.get("reason") in (*_TERMINAL_REASONS, *operator.terminal_reasons):
            state: State | None = "failed"
        elif role not in ("good", "step"):
            state = _state_of_bad_condition(role, found)
        elif _is_relevant(kind, found, holding, operator):
            state = _state_of_good_condition(kind, found, "ready" in holding)
            if stale and role == "good":
                yield stale
        else:
            continue
        if state and not stale and (role, state) != ("step", "ready"):
            yield from_condition(state, found)


def _is_relevant(kind: str, found: Object, holding: dict[str, bool], operator: Operator) -> bool:
    name, holds = normalized(found.get("type")), status_of(found) == "True"
    if name in _BESIDE_READY or str(found.get("type")) in operator.roles or _ended_in_failure(found):
        return True
    if "ready" in holding:
        return not holds and is_busy(found.get("reason"))
    if name.endswith("running"):
        has_ended = any(holding.get(word) for word in FINISHED)
        if runs_to_completion(kind):
            return holds and not has_ended  # A run that has ended may leave Running True.
        return holds or not has_ended
    return holds or not is_optional(found.get("reason"))


def _ended_in_failure(found: Object) -> bool:
    """Return whether a condition such as Complete is True with a reason that ends in Failed.

    Some operators mark every run as complete, and give its outcome as the reason.
    """
    has_ended = normalized(found.get("type")) in FINISHED and status_of(found) == "True"
    return has_ended and words_of(found.get("reason"))[-1:] == ("failed",)


def _state_of_good_condition(kind: str, found: Object, has_ready: bool) -> State:
    name, reason = normalized(found.get("type")), words_of(found.get("reason"))
    if status_of(found) != "True":
        # Tekton and Knative end a run with Succeeded=False, and use Unknown until then.
        return "failed" if (name, status_of(found)) == ("succeeded", "False") and not has_ready else "progressing"
    if _ended_in_failure(found):
        return "failed"
    # Operators written in Ansible set Running both during a run and after it. Only the reason differs.
    if name.endswith("running") and reason != ("successful",):
        is_at_work = runs_to_completion(kind) or found.get("message") == "Running reconciliation"
        return "progressing" if is_at_work else "ready"
    return "ready"


def _state_of_bad_condition(role: Role, found: Object) -> State | None:
    # Argo CD lists only the conditions that hold, without a status.
    if "status" in found and status_of(found) != "True":
        return None
    if role != "bad":
        return "failed" if role == "terminal" else "suspended"
    # As on a Deployment, Progressing may stay True after the rollout.
    reason = str(found.get("reason"))
    has_settled = _SETTLED.search(reason) and role_of(reason) != "bad" and not is_busy(reason)
    return None if normalized(found.get("type")).endswith("progressing") and has_settled else "progressing"
