"""Before the first write: resolve each manifest's kind, namespace and name, and put the work in order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..cluster.discovery import resources_defined_by
from ..cluster.session import Session
from ..errors import InvalidManifest, UnknownKind
from ..kube.objects import CRD, APIResource, Object, Ref, dig, group_of, is_built_in
from ..manifests import naming
from ..manifests.load import Manifest, with_checked_data
from ..manifests.redact import refuse_masks, secret_values
from ..text import hide

NAMESPACE_KINDS = (("", "Namespace"), ("project.openshift.io", "Project"))

# The stages in which objects are written. Deleting goes through them backwards.
_NAMESPACES_AND_CRDS, _ACCOUNTS, _CONFIGURATION, _BINDINGS, _WORKLOADS, _CUSTOM_RESOURCES, _WEBHOOKS = range(7)
_STAGES = {
    **dict.fromkeys(("Namespace", CRD), _NAMESPACES_AND_CRDS),
    # The token controller deletes a Secret whose account does not exist.
    "ServiceAccount": _ACCOUNTS,
    # Someone who is not an administrator may bind only a role that exists.
    **dict.fromkeys(("RoleBinding", "ClusterRoleBinding"), _BINDINGS),
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"), _WORKLOADS),
    **dict.fromkeys(("Job", "CronJob", "Pod", "HorizontalPodAutoscaler"), _WORKLOADS),
    # These can route later requests through a workload of the same task, so they are written last.
    **dict.fromkeys(("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"), _WEBHOOKS),
    **dict.fromkeys(("ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicyBinding"), _WEBHOOKS),
}


@dataclass(frozen=True)
class Planned:
    """An object to write or delete, with its manifest's location for errors and its position in the report.

    `served` is false for a kind that the cluster lacks, which check mode allows.
    """

    ref: Ref
    obj: Object
    location: str | None = None
    position: int | None = None
    served: bool = True


@dataclass(frozen=True)
class SourceGaps:
    """What may be missing from a source: the parts that gave no objects, and the files that were not read."""

    empty: Sequence[str] = ()
    left_out: Sequence[str] = ()


class Planner:
    """Resolves manifests against API discovery, and against the CRDs that are among them."""

    def __init__(self, session: Session, manifests: list[Manifest], append_hash: bool) -> None:
        self._client = session.client
        self._discovery = session.discovery
        self._append_hash = append_hash
        crds = [manifest.obj for manifest in manifests if manifest.obj["kind"] == CRD]
        self._discovery.expect(resource for crd in crds for resource in resources_defined_by(crd))

    def plan(
        self, manifest: Manifest, position: int, assume_custom_kinds: bool = False, verbatim: bool = False
    ) -> Planned:
        """Complete a manifest's kind, namespace and name, and return it as a planned object.

        `assume_custom_kinds` accepts a kind whose CRD is missing. With `verbatim`, the manifest's content is neither
        checked nor converted, as for an object that is to be deleted.
        """
        resource, served = self._resource(manifest.obj, assume_custom_kinds)
        obj = {**manifest.obj, "apiVersion": resource.api_version, "kind": resource.kind}
        if resource.is_review:
            hide([str(dig(obj, "spec", "token") or "")])
            ref = self._client.ref(resource, obj["metadata"].get("namespace"), "request")
            return Planned(ref, obj, manifest.location, position)
        ref = self._client.ref(
            resource, obj["metadata"].get("namespace"), _name(obj, manifest.origin, self._append_hash)
        )
        metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
        obj["metadata"] = {**metadata, "name": ref.name, **({"namespace": ref.namespace} if ref.namespace else {})}
        if not verbatim:
            refuse_masks(obj, manifest.origin)
            obj = with_checked_data(Manifest(manifest.origin, obj)).obj
            hide(secret_values(obj))
        return Planned(ref, obj, manifest.location, position, served)

    def _resource(self, obj: Object, assume_custom_kinds: bool) -> tuple[APIResource, bool]:
        api_version = obj.get("apiVersion")
        try:
            return self._discovery.resolve(obj["kind"], api_version), True
        except UnknownKind:
            if not assume_custom_kinds or not api_version or is_built_in(group_of(api_version)):
                raise
        return APIResource(api_version, obj["kind"], plural="", namespaced="namespace" in obj["metadata"]), False


def in_stages(plan: Iterable[Planned], keep_order: bool = False, deleting: bool = False) -> list[list[Planned]]:
    """Group objects into stages by kind, in the order for writing or, with `deleting`, in reverse.

    `keep_order` moves only the objects that cannot be written or deleted in the order given.
    """
    moved = (_NAMESPACES_AND_CRDS, _ACCOUNTS, *([_CUSTOM_RESOURCES] if deleting else []))
    stages = defaultdict(list)
    for planned in plan:
        stage = _stage(planned.ref)
        stages[_CONFIGURATION if keep_order and stage not in moved else stage].append(planned)
    return [stages[stage] for stage in sorted(stages, reverse=deleting)]


def is_workload(ref: Ref) -> bool:
    """Return whether the object is in the workload stage: a pod, a controller of pods or their autoscaler."""
    return _stage(ref) == _WORKLOADS


def is_custom_resource(ref: Ref) -> bool:
    """Return whether the object's API group is not built in. An OpenShift Project counts as a Namespace instead."""
    return _stage(ref) == _CUSTOM_RESOURCES


def is_namespace_of(candidate: Ref, ref: Ref) -> bool:
    """Return whether `candidate` is the Namespace or OpenShift Project that contains `ref`."""
    return (candidate.group, candidate.kind) in NAMESPACE_KINDS and candidate.name == ref.namespace


def first_deleted_with(candidate: Ref, others: Iterable[Ref]) -> Ref | None:
    """Return the first of `others` that deleting `candidate` would also delete, or None.

    That is an object in the candidate if it is a Namespace, or of the candidate's kind if it is a CRD.
    """
    for other in others if _stage(candidate) == _NAMESPACES_AND_CRDS else ():
        is_its_kind = candidate.kind == CRD and candidate.name == f"{other.resource.plural}.{other.group}"
        if is_its_kind or is_namespace_of(candidate, other):
            return other
    return None


def _stage(ref: Ref) -> int:
    if (ref.group, ref.kind) in NAMESPACE_KINDS:
        return _NAMESPACES_AND_CRDS
    return _STAGES.get(ref.kind, _CONFIGURATION) if is_built_in(ref.group) else _CUSTOM_RESOURCES


def _name(obj: Object, origin: str, append_hash: bool) -> str:
    metadata = obj["metadata"]
    name, prefix = metadata.get("name"), metadata.get("generateName")
    if name is None and not prefix:
        raise InvalidManifest(origin, f"the {obj['kind']} has no name.")
    hashed = append_hash and obj["kind"] in naming.HASHED_KINDS
    if name or not prefix:
        return naming.hashed_name(obj) if hashed and name else str(name)
    return naming.generated_name(prefix)
