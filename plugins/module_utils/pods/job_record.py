"""Identify a Job by its spec, and remember its success after its time to live has removed it."""

from __future__ import annotations

import hashlib
import json
from functools import cached_property
from http import HTTPStatus

from ..cluster.client import Client
from ..errors import ApiError, Failure
from ..health import built_in
from ..http.retry import Deadline
from ..kube.objects import CONFIG_MAP, Object, Ref, dig, uid_of
from ..manifests import naming
from ..manifests.fields import ABSENT, with_item
from ..manifests.ownership import FIELD_MANAGER, owners_of
from ..write.strategies import Patch
from ..write.writer import Attempt, Writer

HASH_ANNOTATION = "windlass.cluster/job-hash"
RECORD_LABEL = "windlass.cluster/job-record"
TTL = ("spec", "ttlSecondsAfterFinished")
_HASH_PATH = ("metadata", "annotations", HASH_ANNOTATION)
# These say when a Job runs and how long it stays, but not what it does.
_SCHEDULING = ("ttlSecondsAfterFinished", "suspend")
_GENERATED_LABELS = ("controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name")


class JobSpec:
    """The spec that a task asks for. `manifest` is the Job to create: with the spec's hash, and no time to live."""

    def __init__(self, client: Client, ref: Ref, obj: Object) -> None:
        self._client = client
        self.ref = ref
        obj = with_item(obj, TTL, ABSENT)
        self.hash = _hash(obj.get("spec"))
        self.manifest: Object = with_item(obj, _HASH_PATH, self.hash)

    def matches(self, job: Object) -> bool:
        """Return whether a Job was made from this very manifest, or has the spec that the server would make of it.

        The hash counts only if we wrote it, since a Job that was exported, edited and created again still has it.
        """
        is_ours = any(entry.get("manager") == FIELD_MANAGER for entry in owners_of(job, _HASH_PATH))
        if is_ours and dig(job, *_HASH_PATH) == self.hash:
            return True
        # Waiting for a Job that was created suspended would never end, whereas a new Job would run.
        never_started = built_in.job(job).state == "suspended" and not dig(job, "status", "startTime")
        is_held_back = never_started and not dig(self.as_stored, "spec", "suspend")
        return not is_held_back and stored_hash(job) == stored_hash(self.as_stored)

    @cached_property
    def as_stored(self) -> Object:
        """The Job after the server's defaults and admission, from a dry run under an unused name."""
        # Short enough for the host names of an Indexed Job's pods.
        name = naming.generated_name(self.ref.name[:50])
        attempt = Attempt(self._client, self.ref, Deadline(self._client.request_timeout), dry_run=True)
        try:
            tried = Patch().create(attempt, with_item(self.manifest, ("metadata", "name"), name))
        except ApiError as error:
            error.msg = f"Cannot compare the manifest with the earlier {self.ref}. {error.msg}"
            raise
        # An admission webhook may have put the name into the spec.
        return dict(json.loads(json.dumps(tried).replace(name, self.ref.name)))


def stored_hash(job: Object) -> str:
    """Return the hash of a stored Job's spec, without its scheduling and what the server generates for each Job."""
    spec = {key: value for key, value in job["spec"].items() if key not in _SCHEDULING}
    if not spec.pop("manualSelector", False):
        spec.pop("selector", None)
    metadata = spec["template"].get("metadata", {})
    labels = {key: value for key, value in metadata.get("labels", {}).items() if key not in _GENERATED_LABELS}
    spec = with_item(spec, ("template", "metadata"), {"labels": labels, "annotations": metadata.get("annotations", {})})
    return _hash(spec)


class SuccessRecord:
    """A ConfigMap that says that the last Job of a name succeeded, and with which spec."""

    def __init__(self, writer: Writer, spec: JobSpec) -> None:
        self._writer = writer
        self._spec = spec
        self.ref = Ref(CONFIG_MAP, spec.ref.namespace, f"windlass-job-{spec.ref.name}")

    def succeeded_at(self, is_needed: bool) -> str | None:
        """Return when a Job with the task's spec succeeded, or None if the record does not say so.

        If RBAC forbids reading the record, fail if it `is_needed`, and otherwise return None.
        """
        data = self._read(is_needed)
        if data and (
            data.get("manifestHash") == self._spec.hash or data.get("specHash") == stored_hash(self._spec.as_stored)
        ):
            return str(data.get("completionTime"))
        return None

    def save(self, job: Object) -> bool:
        """Record the Job's success, and return whether that is a change."""
        data = {
            "manifestHash": self._spec.hash,
            "specHash": stored_hash(job),
            "uid": uid_of(job),
            "completionTime": dig(job, "status", "completionTime") or job["metadata"]["creationTimestamp"],
        }
        metadata = {"name": self.ref.name, "labels": {RECORD_LABEL: "true"}}

        def write(attempt: Attempt) -> Object:
            if not attempt.live:
                return Patch().create(
                    attempt, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
                )
            if not _is_record(attempt.live):
                raise Failure("NotOwned", f"Its success would be recorded in {self.ref}, which is someone else's.")
            is_current = dig(attempt.live, "data", "uid") == data["uid"]
            return attempt.live if is_current else attempt.patch({"data": data}, fieldManager=FIELD_MANAGER)

        return self._writer.retry_on_conflict(self.ref, write).changed

    def forget_other_than(self, job: Object) -> bool:
        """Delete the record of an earlier Job, since `job` may undo that Job's work. Return whether there was one."""
        earlier = self._read(is_needed=False).get("uid")
        if earlier in (None, uid_of(job)):
            return False
        return self._writer.delete(self.ref, {}, lambda live: dig(live, "data", "uid") == earlier).changed

    def _read(self, is_needed: bool) -> Object:
        """Return the record's data, or {} if there is none. A forbidden read fails only if the record `is_needed`."""
        try:
            found = self._writer.client.get(self.ref)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            if is_needed:
                error.msg = f"Cannot tell whether {self._spec.ref} has already succeeded and expired. {error.msg}"
                raise
            return {}
        return found.get("data", {}) if found and _is_record(found) else {}


def _is_record(config_map: Object) -> bool:
    return dig(config_map, "metadata", "labels", RECORD_LABEL) is not None


def _hash(spec: object) -> str:
    return hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).hexdigest()[:16]
