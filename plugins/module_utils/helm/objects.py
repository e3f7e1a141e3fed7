"""A release's objects: as Helm sends them, as they are in the cluster, which must stay, and which to wait for."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable

from ansible.module_utils.common.dict_transformations import dict_merge

from ..apply.plan import first_deleted_with
from ..cluster.session import Session
from ..errors import InvalidArguments, UnknownKind
from ..health.revisions import has_pods
from ..kube.objects import CRD, Object, Ref, dig, group_and_kind, is_built_in
from ..manifests.marks import HELM_POLICY
from ..manifests.ownership import HELM_NAMESPACE, HELM_RELEASE
from ..parallel import in_parallel
from ..wait.goals import Field, Goal, Ready, Reconciled
from ..wait.targets import Target
from .storage import ReleaseStorage, Revision

Objects = dict[Ref, Object]


class ReleaseObjects:
    """A resolver from the manifests of a release's revisions to objects in the cluster."""

    def __init__(self, session: Session, storage: ReleaseStorage) -> None:
        self._session = session
        self._storage = storage

    def manifests(self, revision: Revision | None) -> list[Object]:
        """Return the revision's named manifests, with the label, annotations and namespace that Helm adds."""
        storage = self._storage
        marks = {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {HELM_RELEASE: storage.name, HELM_NAMESPACE: storage.namespace},
        }
        objects = {}
        if revision and not revision.is_readable:
            self._session.warn(f"A document of {storage} cannot be read, so its drift and changes are not reported.")
        for obj in revision.objects if revision else []:
            if name := dig(obj, "metadata", "name"):
                namespace = str(obj["metadata"].get("namespace") or storage.namespace)
                marked = dict_merge(obj, {"metadata": {**marks, "name": str(name), "namespace": namespace}})
                objects[identity_of(marked)] = marked
        return list(objects.values())

    def of(self, revision: Revision | None) -> Objects:
        """Return the revision's objects as Helm sends them, by Ref. Kinds that the cluster lacks are left out."""
        found = {}
        for obj in self.manifests(revision):
            if ref := self.ref_to(obj):
                if not ref.namespace:
                    del obj["metadata"]["namespace"]
                found[ref] = obj
        return found

    def ref_to(self, obj: Object) -> Ref | None:
        """Return the Ref of a manifest, or None if the object cannot exist, as with an unknown kind or no name."""
        namespace = str(dig(obj, "metadata", "namespace") or self._storage.namespace)
        with contextlib.suppress(UnknownKind, InvalidArguments):
            resource = self._session.discovery.resolve(str(obj["kind"]), str(obj.get("apiVersion") or ""))
            return self._session.client.ref(resource, namespace, str(dig(obj, "metadata", "name") or ""))
        return None

    def hooks_of(self, revision: Revision) -> Objects:
        """Return the revision's hooks by Ref, without those that have no name or an unknown kind."""
        return {ref: hook for hook in revision.hooks if (ref := self.ref_to(hook))}

    def live(self, refs: Iterable[Ref]) -> Objects:
        """Read the objects from the cluster in parallel, and return those that exist."""
        wanted = list(refs)
        return {ref: obj for ref, obj in zip(wanted, in_parallel(self._session.client.get, wanted)) if obj}

    def is_own(self, live: Object) -> bool:
        """Return whether Helm's annotations on a live object name this release."""
        return release_of(live) == f"{self._storage.namespace}/{self._storage.name}"

    def to_keep(self, leaving: Objects, staying: Iterable[Ref], also: Iterable[Ref] = ()) -> set[Ref]:
        """Return which of the `leaving` objects, which Helm would delete, must stay.

        These are the objects marked to be kept, those of another release, and those in `also`. A Namespace or CRD stays
        too if deleting it would delete an object that stays.
        """
        kept = {ref for ref, obj in leaving.items() if is_kept(obj) or (release_of(obj) and not self.is_own(obj))}
        kept |= leaving.keys() & set(also)
        held = [*kept, *staying]
        return kept | {ref for ref in leaving if first_deleted_with(ref, held)}


def identity_of(obj: Object) -> Hashable:
    """Return a key for an object that ignores its API version: its group, kind, namespace and name."""
    return *group_and_kind(obj), dig(obj, "metadata", "namespace"), dig(obj, "metadata", "name")


def release_of(live: Object) -> str | None:
    """Return "namespace/name" of the release that an object belongs to, or None if it belongs to none."""
    owner = [dig(live, "metadata", "annotations", key) for key in (HELM_NAMESPACE, HELM_RELEASE)]
    return "/".join(owner) if all(owner) else None


def why_kept(obj: Object) -> str:
    """Return the reason to report for an object that was kept instead of deleted."""
    return f"it is marked with {HELM_POLICY}: keep" if is_kept(obj) else "something else owns or needs it"


def is_kept(obj: Object) -> bool:
    """Return whether the object is annotated with helm.sh/resource-policy: keep."""
    return str(dig(obj, "metadata", "annotations", HELM_POLICY)).strip().lower() == "keep"


def wait_targets(objects: Objects, helm_major: int, jobs: bool) -> list[Target]:
    """Return the targets that --wait would wait for in this major version of Helm. `jobs` is --wait-for-jobs."""
    goals = {ref: _goal(ref, obj, helm_major, jobs) for ref, obj in objects.items()}
    return [Target(ref.resource, ref.namespace, ref.name, goal=goal) for ref, goal in goals.items() if goal]


def _goal(ref: Ref, obj: Object, helm_major: int, jobs: bool) -> Goal | None:
    if not is_built_in(ref.group):
        return Reconciled() if helm_major > 3 else None
    # With OnDelete, someone may have to delete the pods first, so Helm does not wait. The exception is a DaemonSet in
    # Helm 4.
    if dig(obj, "spec", "updateStrategy", "type") == "OnDelete" and (ref.kind == "StatefulSet" or helm_major == 3):
        return None
    if has_pods(obj):
        return Ready() if (jobs or ref.kind != "Job") and not dig(obj, "spec", "paused") else None
    if ref.kind == "PersistentVolumeClaim":
        return Field("status.phase", "Bound")
    # Helm 4 does not wait for a load balancer's address.
    needs_address = dig(obj, "spec", "type") == "LoadBalancer" and not dig(obj, "spec", "externalIPs")
    return Ready() if ref.kind == CRD or (ref.kind == "Service" and needs_address and helm_major == 3) else None
