"""Run all checks on a snapshot, and turn their findings into the problems, the notes and the report."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..cluster.session import Session
from ..kube import selectors
from ..kube.objects import APIResource, Object, describe, describe_object, dig, group_and_kind, uid_of
from ..parallel import in_parallel
from ..text import clip, join_some
from ..wait.diagnosis import Diagnoser, describe_problem, log_tail
from ..wait.pod_secrets import PodSecrets
from .autoscalers import AutoscalerChecks, target_of
from .checks import StatusChecks
from .disruption_budgets import budget_notes
from .findings import Finding, ProblemAfter, by_top_owner, findings_to_report, owners_of, placeholder_object
from .services import ServiceChecks
from .snapshot import WEBHOOK_KINDS, Snapshot
from .workloads import WorkloadChecks

_DIAGNOSES_PER_PROBLEM = 2
_FINDINGS_IN_MESSAGE = 3
_PROBLEMS_IN_REPORT = 20
_KINDS_IN_REPORT = 50
_NOT_CHECKED = {
    "Secret": "Secrets may not be listed, so Helm releases and the TLS Secrets of Ingresses were not checked.",
    "Namespace": "The Namespace may not be read, so it was not checked for a stuck deletion.",
    WEBHOOK_KINDS[0]: "Webhook configurations may not be listed, so the webhooks served from here were not checked.",
}


@dataclass(frozen=True)
class Assessment:
    """The outcome of one health check of a cluster or a namespace.

    `unreadable` has the kinds that could not be read, and `in_progress` the objects that are too early to judge.
    `checked` is the number of objects that were selected.
    """

    problems: list[Object]
    notes: list[Object]
    unreadable: list[Object]
    in_progress: list[str]
    checked: int

    @property
    def healthy(self) -> bool:
        """Whether there is no problem and no unreadable kind. Notes do not count."""
        return not (self.problems or self.unreadable)

    @property
    def headline(self) -> str:
        """A sentence with the numbers of problems, checked objects and unreadable kinds."""
        found = _counted(len(self.problems), "problem") if self.problems else "No problem"
        unread = f", but {_counted(len(self.unreadable), 'kind')} could not be read" if self.unreadable else ""
        return f"{found} in {_counted(self.checked, 'object')}{unread}."

    @property
    def report(self) -> str:
        """The text for people: the headline, the problems with their logs, what is in progress or unread, and notes."""
        entries = []
        for problem in self.problems:
            tail = log_tail(problem["diagnosis"][0]) if problem["diagnosis"] else []
            entries.append("\n  ".join([_line(problem), *tail]))
        lines = [self.headline, join_some(entries, _PROBLEMS_IN_REPORT, "\n")]
        if self.in_progress:
            lines.append(f"In progress: {join_some(self.in_progress)}.")
        if self.unreadable:
            kinds = join_some([entry["kind"] for entry in self.unreadable], 10)
            first = self.unreadable[0]
            advice = "" if first["reason"] == "DiscoveryFailed" else " exclude_kinds leaves a kind out."
            lines.append(f"Not read: {kinds}. {first['message']}{advice}")
        lines.append(
            join_some([f"Note: {_line(note)}" for note in self.notes if note["name"]], _PROBLEMS_IN_REPORT, "\n")
        )
        unchecked = [note["kind"] for note in self.notes if not note["name"]]
        lines += [f"Note: {words}" for kind, words in _NOT_CHECKED.items() if kind in unchecked]
        if custom := join_some([kind for kind in unchecked if kind not in _NOT_CHECKED], _KINDS_IN_REPORT):
            lines.append(f"Note: These custom kinds may not be listed, so they were not checked: {custom}.")
        return "\n".join(filter(None, lines))


def assess(
    session: Session,
    namespace: str | None,
    labels: str | None,
    excluded: Sequence[APIResource],
    problem_after: dict[str, float],
) -> Assessment:
    """Read the cluster or one namespace, and return the assessment of the objects that `labels` selects.

    `problem_after` has the seconds for which `starting` and `deleting` are normal.
    """
    snapshot = Snapshot(session, namespace, excluded)
    after = ProblemAfter(time.time(), problem_after["starting"], problem_after["deleting"])
    workloads = WorkloadChecks(snapshot, after)
    findings = [
        *workloads.findings,
        *StatusChecks(snapshot, after).findings(),
        *ServiceChecks(snapshot, after, workloads).findings(),
        *AutoscalerChecks(snapshot, after, workloads).findings(),
        *budget_notes(snapshot, workloads),
    ]

    def is_selected(obj: Object) -> bool:
        if not labels:
            return True
        holders = _label_holders(obj, snapshot)
        is_left_out = any(selectors.excludes(labels, holder) for holder in holders)
        return not is_left_out and any(selectors.matches(labels, holder) for holder in holders)

    reported = findings_to_report(findings, is_selected)
    # With a namespace and a selector, a match of the Namespace object itself does not count as a checked object.
    contents = [obj for obj in snapshot.objects if not (labels and namespace) or "namespace" in obj["metadata"]]
    checked = sum(map(is_selected, contents))
    if not (checked or snapshot.unreadable or (labels and reported)):
        missing = _nothing_found(snapshot, labels)
        reported = [(missing.obj, missing)]
    secrets = PodSecrets(session.client)

    def problem(group: tuple[Object, list[Finding]]) -> Object:
        diagnoser = Diagnoser(session.client, snapshot, secrets)
        of_pods = [found for finding in group[1] for found in finding.problems]
        return {**_entry(*group, diagnoser), "diagnosis": diagnoser.diagnosis(of_pods[:_DIAGNOSES_PER_PROBLEM])}

    problems = in_parallel(problem, by_top_owner([pair for pair in reported if not pair[1].is_note], snapshot))
    notes = in_parallel(
        lambda group: _entry(*group, Diagnoser(session.client, snapshot, secrets)),
        by_top_owner([pair for pair in reported if pair[1].is_note], snapshot),
    )
    notes += [_not_checked(kind, namespace) for kind in sorted(snapshot.unchecked)]
    undecided = [
        *filter(is_selected, workloads.in_progress),
        *(found.obj for _top, found in reported if found.is_early),
    ]
    in_progress = sorted(set(map(describe_object, undecided)))
    return Assessment(problems, notes, snapshot.unreadable, in_progress, checked)


def _label_holders(obj: Object, snapshot: Snapshot) -> list[Object]:
    """Return everything whose labels can select the object: itself, its owners and its pod template.

    A Service is also selected by the labels in its selector, and an autoscaler by those of its target.
    """
    holders = [*owners_of(obj, snapshot), dig(obj, "spec", "template")]
    if group_and_kind(obj) == ("", "Service"):
        holders.append({"metadata": {"labels": dig(obj, "spec", "selector")}})
    if obj["kind"] == "HorizontalPodAutoscaler" and (target := snapshot.named(*target_of(obj))):
        holders += [target, dig(target, "spec", "template")]
    return list(filter(None, holders))


def _nothing_found(snapshot: Snapshot, labels: str | None) -> Finding:
    """Return the finding for a selector or namespace with no objects, so that a misspelt name is not healthy."""
    if labels:
        return Finding(
            placeholder_object("Selector", snapshot.namespace, labels), "NotFound", "nothing that was read matches it"
        )
    message = "it does not exist" if snapshot.has_read("Namespace") else "nothing was found in it"
    return Finding(placeholder_object("Namespace", None, str(snapshot.namespace)), "NotFound", message)


def _not_checked(kind: str, namespace: str | None) -> Object:
    message = _NOT_CHECKED.get(kind, f"{kind} may not be listed, so they were not checked.")
    return {"kind": kind, "name": None, "namespace": namespace, "reason": "NotChecked", "message": message}


def _entry(top: Object, findings: list[Finding], diagnoser: Diagnoser) -> Object:
    def words(finding: Finding) -> str:
        place = (
            "" if uid_of(finding.obj) == uid_of(top) else f"{finding.obj['kind']} {finding.obj['metadata']['name']}: "
        )
        pods = len({uid_of(problem.subject) for problem in finding.problems})
        cause = [describe_problem(problem, named=finding.obj["kind"] != "Pod")[:-1] for problem in finding.problems[:1]]
        others = f" (and {_counted(pods - 1, 'more pod')})" if pods > 1 else ""
        return place + "; ".join(filter(None, [clip(finding.message.rstrip("."), 600), *cause])) + others

    for finding in findings[:_FINDINGS_IN_MESSAGE]:
        diagnoser.hide_secrets(finding.obj, finding.problems[:1])
    return {
        "kind": top["kind"],
        "name": top["metadata"]["name"],
        "namespace": top["metadata"].get("namespace"),
        "reason": findings[0].reason,
        "message": f"{join_some(list(map(words, findings)), _FINDINGS_IN_MESSAGE, '. ')}.",
    }


def _line(entry: Object) -> str:
    return f"{describe(entry['kind'], entry['namespace'], entry['name'])} ({entry['reason']}): {entry['message']}"


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
