"""The failure of a wait: the cause, the logs and events behind it, and the next step."""

from __future__ import annotations

import contextlib
import functools

from ..cluster.client import Client
from ..errors import Failure
from ..health.problems import SANDBOX_FAILED, Problem
from ..http.client import Request
from ..http.retry import Deadline
from ..kube import events
from ..kube.messages import LOG_IS_GONE
from ..kube.objects import POD, Object, Ref, dig
from ..text import clip, join_some, mask, masked
from .options import WaitOptions
from .pod_secrets import PodSecrets
from .related import RelatedObjects
from .states import ObjectState

LOG_LINES = 30
LOG_LINES_IN_MESSAGE = 8
MAX_DIAGNOSES = 5
MAX_EVENTS = 10
_STATES_IN_MESSAGE, _PROBLEMS_IN_MESSAGE = 5, 3
_LOG_BYTES = 2**20
_SECONDS_FOR_LOGS = 3

_NEXT_STEPS = {
    "restarts": "Fix what makes it exit.",
    "image_pull": "Check the image's name and tag, and the pull secret.",
    "config": "Create what is missing, or correct its name.",
    "create": "Adjust the pod template, or the quota or policy that refuses it.",
    "unschedulable": "Lower the requests, loosen the constraints or add a node.",
    "unbound_claim": "Check the PVC and its storage class.",
    "fatal": "Correct the image.",
    SANDBOX_FAILED: "Check the pod's runtimeClassName and sysctls, and the node's network plugin.",
}


class ObjectFailed(Failure):
    """A wait ended because an object failed. `obj` is the one that the message is about, if it exists."""

    def __init__(self, reason: str, msg: str, obj: Object | None, diagnosis: list[Object]) -> None:
        super().__init__(reason, msg, diagnosis=diagnosis)
        self.obj = obj


class Diagnoser:
    """Builds the failure of a wait from the objects' problems, their events and their containers' logs."""

    def __init__(self, client: Client, related: RelatedObjects, secrets: PodSecrets) -> None:
        self._secrets = secrets
        self._client = client
        self._related = related

    @functools.cached_property
    def _deadline(self) -> Deadline:
        """The deadline that all reads of logs share. It starts at the first read."""
        return Deadline(_SECONDS_FOR_LOGS)

    def failed(self, states: list[ObjectState], options: WaitOptions) -> Failure:
        """Return a failure that explains why the first of these objects failed, and names the others."""
        first, *others = states
        problems = _worst_first(first)
        self.hide_secrets(first.obj, problems[:1])
        diagnosis = self.diagnosis([problem for state in states for problem in _worst_first(state)])
        is_pod = dig(first.obj, "kind") == "Pod"
        if first.cause:
            lines = [f"{first.title} failed: {describe_problem(first.cause, named=not is_pod)}"]
        else:
            lines = [f"{first.title} failed: {_as_sentence(first.health.message)}"]
            lines += [describe_problem(problem) for problem in problems[:1] if not is_pod]
        if problems:
            lines += log_tail(diagnosis[0])
        if first.cause:
            lines.append(_NEXT_STEPS.get(first.cause.reason) or _NEXT_STEPS[str(first.cause.budget)])
            if first.cause.budget == "restarts" and options.offers_fail_after:
                lines[-1] += " If it needs several tries, raise fail_after.restarts."
        if others:
            lines.append(f"Also failed: {join_some([state.title for state in others])}.")
        return ObjectFailed(first.health.reason, "\n".join(lines), first.obj, diagnosis)

    def timed_out(self, states: list[ObjectState], options: WaitOptions) -> Failure:
        """Return a Timeout failure that says what each object is still waiting for."""
        diagnosis = self.diagnosis([problem for state in states for problem in _worst_first(state)])
        lines = []
        for state in states[:_STATES_IN_MESSAGE]:
            self.hide_secrets(state.obj, _worst_first(state)[:_PROBLEMS_IN_MESSAGE])
            details = [describe_problem(problem) for problem in _worst_first(state)] or self._last_warning(state.obj)
            is_pod = dig(state.obj, "kind") == "Pod" and state.problems
            head = [] if is_pod else [f"{state.title}: {_as_sentence(state.health.message)}"]
            lines.append("\n".join([*head, *filter(None, [join_some(details, _PROBLEMS_IN_MESSAGE, "\n")])]))
        lines += [state.title for state in states[_STATES_IN_MESSAGE:]]
        tail = log_tail(diagnosis[0]) if diagnosis else []
        msg = "\n".join(
            [
                f"Gave up after {options.timeout:g} s ({options.timeout_option}).",
                join_some(lines, _STATES_IN_MESSAGE, "\n"),
                *tail,
            ]
        )
        return Failure("Timeout", msg, diagnosis=diagnosis)

    def _last_warning(self, obj: Object | None) -> list[str]:
        recent = self._related.events(obj) if obj and obj["metadata"].get("namespace") else []
        return [
            f"Last warning: {clip(event.get('message', ''), keep_end=True)}"
            for event in recent
            if event.get("type") == "Warning"
        ][-1:]

    def hide_secrets(self, obj: Object | None, problems: list[Problem]) -> None:
        """Hide the Secrets of the pods whose output a message about the object and these problems may quote."""
        for subject in (obj, *(problem.subject for problem in problems)):
            self._secrets.hide(subject)

    def diagnosis(self, problems: list[Problem]) -> list[Object]:
        """Describe the first few problems, each with its container's last log lines and its events."""
        self.hide_secrets(None, problems[:MAX_DIAGNOSES])
        return [
            {
                "pod": problem.subject["metadata"]["name"] if problem.subject["kind"] == "Pod" else None,
                "namespace": problem.subject["metadata"]["namespace"],
                "container": problem.container and problem.container.name,
                "init": bool(problem.container and problem.container.init),
                "reason": problem.reason,
                "message": mask(problem.message),
                "logs": self._logs(problem),
                "events": masked(list(map(events.brief, self._related.events(problem.subject)[-MAX_EVENTS:]))),
            }
            for problem in problems[:MAX_DIAGNOSES]
        ]

    def _logs(self, problem: Problem) -> str:
        """Return the masked last lines of the container's log, or nothing if they cannot be had."""
        container = problem.container
        if not (container and container.has_run and self._secrets.hide(problem.subject)):
            return ""
        path = f"{Ref.of(POD, problem.subject).path}/log"
        # The crashed run is the current one until the kubelet starts the next, which may happen at any moment.
        crashed_before = bool(container.previous_exit) and not container.exit
        for previous in (crashed_before, not crashed_before):
            query = {
                "container": container.name,
                "previous": previous,
                "tailLines": LOG_LINES,
                "limitBytes": _LOG_BYTES,
            }
            with contextlib.suppress(Failure):
                reply = self._client.send(Request("GET", path, "read logs", query, accept="*/*"), self._deadline)
                if not reply.content.startswith(LOG_IS_GONE):
                    text = mask(reply.content.decode(errors="backslashreplace"))
                    return "\n".join(clip(line, 1000) for line in text.splitlines())
        return ""


def _worst_first(state: ObjectState) -> list[Problem]:
    newest_first = sorted(
        state.problems, key=lambda problem: problem.subject["metadata"]["creationTimestamp"], reverse=True
    )
    return sorted(newest_first, key=lambda problem: (problem is not state.cause, problem.budget is None))


def _as_sentence(words: str) -> str:
    return f"{clip(words.strip().rstrip('.'), 600, keep_end=True)}."


def describe_problem(problem: Problem, named: bool = True) -> str:
    """Return a problem's message as a clipped sentence. With `named`, a pod's problem starts with the pod's name."""
    subject = problem.subject
    place = f"pod {subject['metadata']['name']}: " if named and subject["kind"] == "Pod" else ""
    return _as_sentence(place + problem.message)


def log_tail(entry: Object) -> list[str]:
    """Return the last log lines of a diagnosis entry under a heading, or an empty list if it has no log."""
    lines = entry["logs"].splitlines()[-LOG_LINES_IN_MESSAGE:]
    return [f"Last lines from {entry['container']}:", *(f"  {clip(line, 200)}" for line in lines)] if lines else []
