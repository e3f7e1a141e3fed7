"""Drop the fields that no check reads from a listed object. For a healthy object, that is most of them."""

from __future__ import annotations

from ..health.check import health_of
from ..health.containers import containers_of
from ..kube.objects import CRD, Object, dig, group_and_kind, is_built_in, mappings

CERTIFICATE = ("cert-manager.io", "Certificate")
# The key that `trimmed` adds to metadata: the time of the last write, from the managedFields that it drops.
UPDATED = "updateTimestamp"
_METADATA = ("name", "namespace", "uid", "labels", "ownerReferences", "finalizers", "generateName", "generation")
_TIMES = ("creationTimestamp", "deletionTimestamp")
_IDENTITY = ("apiVersion", "kind", "metadata")


def trimmed(obj: Object) -> Object:
    """Return the object with only the fields that the checks read, and with the time of its last write as UPDATED."""
    given, (group, kind) = obj["metadata"], group_and_kind(obj)
    metadata = {key: given[key] for key in (*_METADATA, *_TIMES) if key in given}
    metadata[UPDATED] = max((entry.get("time") or "" for entry in mappings(given.get("managedFields"))), default="")
    # The checks need only short annotations. Long ones are copies of the object.
    annotations = {key: text for key, text in (given.get("annotations") or {}).items() if len(text or "") < 256}
    metadata["annotations"] = annotations
    kept = {**obj, "metadata": metadata}
    if not is_built_in(group):
        is_quiet = health_of(obj).state in ("ready", "unknown") and (group, kind) != CERTIFICATE
        return {key: kept[key] for key in _IDENTITY} if is_quiet else kept
    if kind == "Pod":
        return _trimmed_pod(kept)
    if kind == CRD:
        return {**{key: kept[key] for key in _IDENTITY}, **_conversion(obj)}
    if kind == "ControllerRevision":
        kept.pop("data", None)
    if kind == "Node":
        kept["status"] = {"conditions": dig(obj, "status", "conditions")}
    return kept


def _trimmed_pod(pod: Object) -> Object:
    """Return the pod with only what the checks and a diagnosis read."""
    spec, status = pod["spec"], pod.get("status") or {}
    if health_of(pod).state == "ready" and not any(container.restarts for container in containers_of(pod)):
        status = {"phase": status["phase"], "conditions": [{"type": "Ready", "status": "True"}]}
    elif any(container.has_run for container in containers_of(pod)):
        return pod  # Its log may be quoted, and its spec says which Secrets to hide and which containers are sidecars.
    sidecars = [
        {"name": found["name"], "restartPolicy": found.get("restartPolicy")}
        for found in spec.get("initContainers") or []
    ]
    claims = [volume for volume in spec.get("volumes") or [] if "persistentVolumeClaim" in volume]
    kept = {"nodeName": spec.get("nodeName"), "restartPolicy": spec.get("restartPolicy"), "initContainers": sidecars}
    return {**pod, "spec": {**kept, "volumes": claims}, "status": status}


def _conversion(crd: Object) -> Object:
    """Return a spec with only the conversion, or no spec if the CRD's metadata does not rule out a webhook."""
    writers = mappings(crd["metadata"].get("managedFields"))
    specs = [dig(writer, "fieldsV1", "f:spec") for writer in writers]
    has_no_webhook = any(specs) and all(dig(spec, "f:conversion", "f:webhook") is None for spec in specs)
    return {"spec": {"conversion": dig(crd, "spec", "conversion")}} if "spec" in crd or has_no_webhook else {}
