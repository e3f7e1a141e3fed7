"""Before the first write: resolve each manifest's kind, namespace and name, and put the work in order."""

from __future__ import annotations

from dataclasses import dataclass

from ..cluster.client import Client
from ..cluster.discovery import Discovery, defined_by
from ..errors import Failure, InvalidManifest, UnknownKind
from ..kube.objects import CRD, APIResource, Object, Ref, group_of, is_built_in
from ..manifests import naming
from ..manifests.load import Manifest, with_checked_data

# The kinds that other objects cannot be created without.
FOUNDATIONS = ("Namespace", CRD)


@dataclass(frozen=True)
class Planned:
    """`served` is false for a kind that the cluster does not have, where the task tolerates that."""

    origin: str
    ref: Ref
    obj: Object
    served: bool = True


class Planner:
    def __init__(self, client: Client, discovery: Discovery, manifests: list[Manifest]) -> None:
        self._client = client
        self._discovery = discovery
        definitions = [manifest.obj for manifest in manifests if manifest.obj["kind"] == CRD]
        discovery.expect(kind for definition in definitions for kind in defined_by(definition))

    def plan(self, manifest: Manifest, append_hash: bool = False, assume_custom_kinds: bool = False) -> Planned:
        try:
            kind, served = self._kind(manifest.obj, assume_custom_kinds)
            obj = {**manifest.obj, "apiVersion": kind.api_version, "kind": kind.kind}
            ref = self._client.ref(kind, obj["metadata"].get("namespace"), _name(obj, manifest.origin, append_hash))
        except InvalidManifest:
            raise
        except Failure as failure:
            raise located(failure, manifest.origin) from None
        metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
        obj["metadata"] = {**metadata, "name": ref.name, **({"namespace": ref.namespace} if ref.namespace else {})}
        return Planned(manifest.origin, ref, with_checked_data(Manifest(manifest.origin, obj)).obj, served)

    def _kind(self, obj: Object, assume_custom_kinds: bool) -> tuple[APIResource, bool]:
        api_version = obj.get("apiVersion")
        try:
            return self._discovery.resolve(obj["kind"], api_version), True
        except UnknownKind:
            if not assume_custom_kinds or not api_version or is_built_in(group_of(api_version)):
                raise
        return APIResource(api_version, obj["kind"], plural="", namespaced="namespace" in obj["metadata"]), False


def located(failure: Failure, origin: str) -> Failure:
    """The failure, saying which file and line it is about. An inline definition needs no pointer."""
    if origin not in ("definition", "options"):
        failure.msg = f"{origin}: {failure.msg}"
    return failure


def _name(obj: Object, origin: str, append_hash: bool) -> str:
    metadata = obj["metadata"]
    name, prefix = metadata.get("name"), metadata.get("generateName")
    if name is None and not prefix:
        raise InvalidManifest(origin, f"the {obj['kind']} has no name.")
    hashed = append_hash and obj["kind"] in naming.HASHED_KINDS
    if name or not prefix:
        return f"{name}-{naming.content_hash(obj)}" if hashed and name else str(name)
    return naming.generated(prefix)
