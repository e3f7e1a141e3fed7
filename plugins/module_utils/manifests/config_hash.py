"""Make a workload's pod template depend on the content of the ConfigMaps and Secrets that it uses."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from ..kube.objects import APIResource, Object, dig, group_and_kind, mappings
from .marks import is_create_only

ANNOTATION = "windlass.cluster/config-hash"
# The annotation that restart_consumers puts in a pod template.
VERSION_ANNOTATION = "windlass.cluster/config-version"
# The prefix of the annotations that restart_consumers puts on a workload whose restart is due.
MARK_PREFIX = "restart.windlass.cluster/"
CONFIGS = (("", "ConfigMap"), ("", "Secret"))
ROLLING = [("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")]
ROLLING_RESOURCES = [APIResource("apps/v1", kind, f"{kind.lower()}s", namespaced=True) for _group, kind in ROLLING]
_KIND_BY_FIELD = {
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "ConfigMap"),
    **dict.fromkeys(("secret", "secretRef", "secretKeyRef"), "Secret"),
}
# Anyone who may read the workload sees the hash, so guessing a Secret's values from it must be slow.
_SECRET_ROUNDS = 50_000


def with_config_hashes(objects: list[Object]) -> list[Object]:
    """Return the objects, with each workload's pod template annotated with a hash of the configuration it uses.

    The hash covers the ConfigMaps and Secrets that are among `objects`. Unlike a restart after the write, a hash still
    rolls the pods if a run is killed between the two steps.
    """
    configs = {
        (obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]): obj
        for obj in objects
        # The manifest of a create-only object says nothing about what the pods get, and may be random on each run.
        if group_and_kind(obj) in CONFIGS and not is_create_only(obj)
    }
    return [_with_config_hash(obj, configs) if group_and_kind(obj) in ROLLING else obj for obj in objects]


def _with_config_hash(workload: Object, configs: dict[tuple[str, str, str], Object]) -> Object:
    template, namespace = dig(workload, "spec", "template"), workload["metadata"]["namespace"]
    used = sorted({(kind, namespace, name) for kind, name in references(dig(template, "spec"))} & configs.keys())
    if not used:
        return workload
    content = json.dumps(
        [[key, configs[key].get("data"), configs[key].get("binaryData")] for key in used], sort_keys=True
    )
    rounds = _SECRET_ROUNDS if any(kind == "Secret" for kind, _namespace, _name in used) else 1
    digest = hashlib.pbkdf2_hmac("sha256", content.encode(), workload["metadata"]["name"].encode(), rounds).hex()[:16]
    metadata = template.get("metadata") or {}
    metadata = {**metadata, "annotations": {**(metadata.get("annotations") or {}), ANNOTATION: digest}}
    return {**workload, "spec": {**workload["spec"], "template": {**template, "metadata": metadata}}}


def references(value: Any) -> Iterator[tuple[str, str]]:
    """Yield the kind and name of each ConfigMap and Secret that a pod's spec uses."""
    for field, child in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        if field in _KIND_BY_FIELD:
            yield _KIND_BY_FIELD[field], str(dig(child, "name") or dig(child, "secretName"))
        yield from references(child)


def all_references(value: Any) -> Iterator[tuple[str, str]]:
    """Yield what `references` does, and the Secrets that only the node reads, to pull an image or mount a volume."""
    yield from references(value)
    yield from (("Secret", name) for name in _node_secrets(value))


def _node_secrets(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        holders = [*mappings(value.get("imagePullSecrets")), value.get("nodePublishSecretRef")]
        yield from filter(None, [*(dig(holder, "name") for holder in holders), dig(value, "azureFile", "secretName")])
    for child in value.values() if isinstance(value, dict) else mappings(value):
        yield from _node_secrets(child)
