"""One thing that is wrong, and how several become one problem of their top owner."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..health.problems import Problem
from ..kube.objects import Object, controller_of, describe_object, dig, uid_of
from ..manifests.ownership import HELM_NAMESPACE, HELM_RELEASE
from .snapshot import Snapshot

RELEASE_KIND = "HelmRelease"


@dataclass(frozen=True)
class Finding:
    """`problems` are those of its pods. It is left out where all of `caused_by` are reported."""

    obj: Object
    reason: str
    message: str
    problems: list[Problem] = field(default_factory=list)
    caused_by: list[Object] = field(default_factory=list)


def stand_in(kind: str, namespace: str | None, name: str, uid: str | None = None) -> Object:
    """For an owner that was not read, and for what is no object."""
    return {
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "uid": uid or f"{kind}/{namespace}/{name}"},
    }


def owners_of(obj: Object, snapshot: Snapshot) -> list[Object]:
    """The object, its controller, and so on to the top. A static pod's Node is no owner in this sense."""
    chain = [obj]
    while (owner := controller_of(chain[-1])) and owner["kind"] != "Node":
        if owner["uid"] in map(uid_of, chain):
            break
        chain.append(
            snapshot.by_uid.get(owner["uid"])
            or stand_in(owner["kind"], obj["metadata"].get("namespace"), owner["name"], owner["uid"])
        )
    return chain


def by_top_owner(findings: list[Finding], snapshot: Snapshot) -> list[tuple[Object, list[Finding]]]:
    """Each top owner with its findings, the most telling first."""
    reported = {uid_of(finding.obj) for finding in findings}
    groups: dict[str | None, tuple[Object, list[Finding]]] = {}
    for finding in findings:
        if finding.caused_by and all(uid_of(cause) in reported for cause in finding.caused_by):
            continue
        top = owners_of(finding.obj, snapshot)[-1]
        annotations = dig(top, "metadata", "annotations") or {}
        release = stand_in(RELEASE_KIND, annotations.get(HELM_NAMESPACE), str(annotations.get(HELM_RELEASE)))
        top = release if uid_of(release) in reported else top
        groups.setdefault(uid_of(top), (top, []))[1].append(finding)
    for top, found in groups.values():
        found.sort(key=lambda finding: (not finding.problems, uid_of(finding.obj) == uid_of(top)))
    return sorted(
        groups.values(), key=lambda group: (group[0]["metadata"].get("namespace") or "", describe_object(group[0]))
    )
