"""Findings, and how several of them are grouped into one problem of their top owner."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace

from ..health.problems import Problem
from ..health.status import epoch_seconds
from ..kube.objects import Object, controller_of, describe_object, dig, uid_of
from ..manifests.ownership import HELM_NAMESPACE, HELM_RELEASE
from .snapshot import Snapshot

RELEASE_KIND = "HelmRelease"


@dataclass(frozen=True)
class Finding:
    """Something that is wrong with an object. `problems` are those of its pods.

    If all the UIDs in `caused_by` are reported, the finding is left out, or with `joins_cause` it is added to their
    message. Of several findings with the same `key`, only the first is reported. A note never makes the outcome
    unhealthy. A finding that `is_early` is still a note, and holds up a wait until it has gone or become a problem.
    """

    obj: Object
    reason: str
    message: str
    problems: list[Problem] = field(default_factory=list)
    caused_by: frozenset[str] = frozenset()
    joins_cause: bool = False
    key: Hashable = None
    is_note: bool = False
    is_early: bool = False


@dataclass(frozen=True)
class ProblemAfter:
    """The seconds for which starting and being deleted are normal. `now` is the time of the check."""

    now: float
    starting: float
    deleting: float

    def age(self, timestamp: str | None) -> float:
        """Return the seconds since a timestamp. A missing timestamp counts as very old."""
        return self.now - epoch_seconds(timestamp)

    def has_had_time(self, *timestamps: str | None) -> bool:
        """Return whether more than `starting` seconds have passed since each of the timestamps."""
        return all(self.age(timestamp) > self.starting for timestamp in timestamps)

    def if_lasting(self, finding: Finding, *since: str | None) -> Finding:
        """Return the finding, which is only a note until `starting` has passed since each of these times."""
        return finding if self.has_had_time(*since) else replace(finding, is_note=True, is_early=True)


def uids(objects: Iterable[Object | None]) -> frozenset[str]:
    """Return the UIDs of the objects, skipping None."""
    return frozenset(filter(None, map(uid_of, objects)))


def placeholder_object(kind: str, namespace: str | None, name: str, uid: str | None = None) -> Object:
    """Return a minimal object to stand for an owner that was not read, or for a non-object such as a Helm release."""
    return {
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "uid": uid or f"{kind}/{namespace}/{name}"},
    }


def owners_of(obj: Object, snapshot: Snapshot) -> list[Object]:
    """Return the object, its controller, and so on up to the top owner. A static pod's Node does not count."""
    chain = [obj]
    while (owner := controller_of(chain[-1])) and owner["kind"] != "Node":
        if owner["uid"] in map(uid_of, chain):
            break
        chain.append(
            snapshot.by_uid.get(owner["uid"])
            or placeholder_object(owner["kind"], obj["metadata"].get("namespace"), owner["name"], owner["uid"])
        )
    return chain


def findings_to_report(findings: list[Finding], is_selected: Callable[[Object], bool]) -> list[tuple[Object, Finding]]:
    """Return the selected findings that no reported finding explains, as pairs of the object to report and finding."""
    by_uid = defaultdict(list)
    for finding in findings:
        if not finding.is_note:
            by_uid[uid_of(finding.obj)].append(finding)

    # Cached, because thousands of Services can have the same thousands of causes.
    @functools.cache
    def reported_cause(causes: frozenset[str]) -> Object | None:
        found = [next(filter(None, map(reported_for, by_uid.get(uid, ()))), None) for uid in sorted(causes)]
        return found[0] if found and all(found) else None

    def reported_for(finding: Finding) -> Object | None:
        return reported_cause(finding.caused_by) or (finding.obj if is_selected(finding.obj) else None)

    reported, keys = [], set()
    for finding in findings:
        cause = reported_cause(finding.caused_by)
        is_repeated = finding.key is not None and finding.key in keys
        if is_selected(finding.obj) and (finding.joins_cause or not cause) and not is_repeated:
            reported.append((cause or finding.obj, finding))
            keys.add(finding.key)
    return reported


def by_top_owner(reported: list[tuple[Object, Finding]], snapshot: Snapshot) -> list[tuple[Object, list[Finding]]]:
    """Return each top owner with its findings, the most informative first.

    The objects of a Helm release that is itself reported are grouped under that release.
    """
    subjects = uids(subject for subject, _finding in reported)
    groups: dict[str | None, tuple[Object, list[Finding]]] = {}
    for subject, finding in reported:
        top = owners_of(subject, snapshot)[-1]
        annotations = dig(top, "metadata", "annotations") or {}
        release = placeholder_object(RELEASE_KIND, annotations.get(HELM_NAMESPACE), str(annotations.get(HELM_RELEASE)))
        top = release if uid_of(release) in subjects else top
        groups.setdefault(uid_of(top), (top, []))[1].append(finding)
    for top, found in groups.values():
        found.sort(key=lambda finding: (finding.joins_cause, not finding.problems, uid_of(finding.obj) == uid_of(top)))
    return sorted(
        groups.values(), key=lambda group: (group[0]["metadata"].get("namespace") or "", describe_object(group[0]))
    )
