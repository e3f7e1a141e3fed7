"""From a snapshot to the problems and the report."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..cluster.session import Session
from ..kube import selectors
from ..kube.objects import APIResource, Object, describe, describe_object, dig, uid_of
from ..parallel import in_parallel
from ..text import clip, some
from ..wait.diagnosis import Diagnoser, log_tail, sentence
from ..wait.pod_secrets import PodSecrets
from .checks import Checks
from .findings import Finding, by_top_owner, owners_of, stand_in
from .snapshot import Snapshot
from .workloads import WorkloadChecks

_DIAGNOSES_PER_PROBLEM = 2
_FINDINGS_IN_MESSAGE = 3
_PROBLEMS_IN_REPORT = 20


@dataclass(frozen=True)
class Assessment:
    problems: list[Object]
    unreadable: list[Object]
    in_progress: list[str]
    checked: int

    @property
    def healthy(self) -> bool:
        return not (self.problems or self.unreadable)

    @property
    def headline(self) -> str:
        found = _counted(len(self.problems), "problem") if self.problems else "No problem"
        unread = f", but {_counted(len(self.unreadable), 'kind')} could not be read" if self.unreadable else ""
        return f"{found} in {_counted(self.checked, 'object')}{unread}."

    @property
    def report(self) -> str:
        entries = []
        for problem in self.problems:
            tail = log_tail(problem["diagnosis"][0]) if problem["diagnosis"] else []
            title = describe(problem["kind"], problem["namespace"], problem["name"])
            entries.append("\n  ".join([f"{title} ({problem['reason']}): {problem['message']}", *tail]))
        lines = [self.headline, some(entries, _PROBLEMS_IN_REPORT, "\n")]
        if self.in_progress:
            lines.append(f"In progress: {some(self.in_progress)}.")
        if self.unreadable:
            kinds = some([entry["kind"] for entry in self.unreadable], 10)
            lines.append(f"Not read: {kinds}. {self.unreadable[0]['message']} exclude_kinds leaves a kind out.")
        return "\n".join(filter(None, lines))


def assess(
    session: Session,
    namespace: str | None,
    labels: str | None,
    excluded: Sequence[APIResource],
    problem_after: dict[str, float],
) -> Assessment:
    snapshot, now = Snapshot(session, namespace, excluded), time.time()
    workloads = WorkloadChecks(snapshot, now, problem_after["starting"])
    of_workloads = list(workloads.findings())
    findings = [*of_workloads, *Checks(snapshot, now, problem_after).findings(of_workloads, workloads.in_progress)]

    def is_selected(obj: Object) -> bool:
        holders = [*owners_of(obj, snapshot), dig(obj, "spec", "template")] if labels else [obj]
        return any(selectors.matches(labels, holder) for holder in holders if holder)

    findings = [finding for finding in findings if is_selected(finding.obj)]
    checked = sum(map(is_selected, snapshot.objects))
    if not (checked or snapshot.unreadable):
        # A misspelt name must not pass a gate.
        nothing = stand_in("Selector", namespace, labels) if labels else stand_in("Namespace", None, str(namespace))
        findings = [Finding(nothing, "NotFound", "nothing matches it" if labels else "it does not exist")]
    secrets = PodSecrets(session.client)
    problems = in_parallel(
        lambda group: _problem(*group, Diagnoser(session.client, snapshot, secrets)), by_top_owner(findings, snapshot)
    )
    in_progress = sorted(describe_object(obj) for obj in workloads.in_progress if is_selected(obj))
    return Assessment(problems, snapshot.unreadable, in_progress, checked)


def _problem(top: Object, findings: list[Finding], diagnoser: Diagnoser) -> Object:
    def words(finding: Finding) -> str:
        place = (
            "" if uid_of(finding.obj) == uid_of(top) else f"{finding.obj['kind']} {finding.obj['metadata']['name']}: "
        )
        pods = len({uid_of(problem.subject) for problem in finding.problems})
        cause = [sentence(problem, named=finding.obj["kind"] != "Pod")[:-1] for problem in finding.problems[:1]]
        others = f" (and {_counted(pods - 1, 'more pod')})" if pods > 1 else ""
        return place + "; ".join(filter(None, [clip(finding.message.rstrip("."), 600), *cause])) + others

    of_pods = [problem for finding in findings for problem in finding.problems]
    for finding in findings[:_FINDINGS_IN_MESSAGE]:
        diagnoser.hide_secrets(finding.obj, finding.problems[:1])
    return {
        "kind": top["kind"],
        "name": top["metadata"]["name"],
        "namespace": top["metadata"].get("namespace"),
        "reason": findings[0].reason,
        "message": f"{some(list(map(words, findings)), _FINDINGS_IN_MESSAGE, '. ')}.",
        "diagnosis": diagnoser.diagnosis(of_pods[:_DIAGNOSES_PER_PROBLEM]),
    }


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
