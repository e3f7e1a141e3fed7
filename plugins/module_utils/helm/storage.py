"""A release's revisions, as Helm stores them in Secrets or ConfigMaps."""

from __future__ import annotations

import base64
import contextlib
import gzip
import json
import os
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ..cluster.client import Client
from ..errors import Failure, InvalidArguments, InvalidManifest
from ..kube.objects import CONFIG_MAP, SECRETS, Object, Ref, dig
from ..manifests import documents, load
from ..manifests.ownership import FIELD_MANAGER, HELM_MANAGER, entries_of
from ..write.writer import Attempt, Writer
from .masks import with_hidden_values

_DRIVERS = {"secret": SECRETS, "configmap": CONFIG_MAP}
_CLUSTER_VARIABLES = [f"HELM_KUBE{name}" for name in ("APISERVER", "CONTEXT", "TOKEN", "ASUSER", "ASGROUPS")]
_NAME = re.compile(r"(?=.{1,53}$)[a-z0-9]([-a-z0-9.]*[a-z0-9])?")
# Helm's description of an install or an upgrade that a signal has ended.
_CANCELLED = re.compile(r'(Release|Upgrade) ".*" failed: context canceled')


class ManifestPart(NamedTuple):
    """One YAML document of a manifest. `objects` has the items of a List, and is None if the text cannot be read."""

    text: str
    document: Any
    objects: list[Object] | None


def parts_of(manifest: str) -> list[ManifestPart]:
    """Split a manifest into its YAML documents, and parse them.

    Each is parsed by itself, so that a document which only Helm's parser accepts does not hide the others.
    """
    return list(map(_part, filter(str.strip, re.split(r"^---", manifest, flags=re.MULTILINE))))


def _part(text: str) -> ManifestPart:
    with contextlib.suppress(InvalidManifest):
        values = [found.value for found in documents.parse(text, "manifest", last_key_wins=True, ignore_tags=True)]
        objects = [found.obj for found in load.from_value(values, "manifest")]
        if all(isinstance(obj.get("metadata") or {}, dict) and obj.get("kind") for obj in objects):
            return ManifestPart(text, values[0] if values else None, objects)
    return ManifestPart(text, None, None)


def objects_in(manifest: str) -> list[Object]:
    """Return the objects of a manifest, skipping the documents that cannot be read."""
    return [obj for part in parts_of(manifest) for obj in part.objects or []]


@dataclass(frozen=True)
class Revision:
    """One revision of a Helm release.

    `body` is Helm's own JSON, as stored or as printed by a dry run. `record` has the metadata of the Secret or
    ConfigMap that stores it, and is empty for a dry run.
    """

    body: Object
    record: Object = field(default_factory=dict)

    @property
    def number(self) -> int:
        """The revision's number, counted from 1."""
        return int(self.body["version"])

    @property
    def status(self) -> str:
        """Helm's status of the revision, such as deployed, failed or pending-upgrade."""
        return str(self.body["info"]["status"])

    @property
    def is_pending(self) -> bool:
        """Whether an install, upgrade, rollback or uninstall has begun and has not recorded its end."""
        return self.status.startswith("pending-") or self.status == "uninstalling"

    @property
    def is_install(self) -> bool:
        """Whether its manifest was rendered for an install."""
        return self.number == 1 or self.body["info"].get("description") in ("Install complete", "Rollback to 1")

    @property
    def is_interrupted_install(self) -> bool:
        """Whether it is an install that was killed or got a signal, and so may not have run its hooks."""
        cancelled = _CANCELLED.fullmatch(self.body["info"].get("description") or "")
        return self.status == "pending-install" or bool(cancelled and cancelled[1] == "Release")

    @property
    def is_server_side(self) -> bool:
        """Whether Helm writes the revision's objects with server-side apply."""
        return self.body.get("apply_method") == "ssa"

    @property
    def values(self) -> Object:
        """The values that the user supplied, without the chart's defaults."""
        return self.body.get("config") or {}

    @property
    def period(self) -> tuple[str, str]:
        """The timestamps at which Helm began and ended its work on the revision, by the server's clock."""
        began = dig(self.record, "metadata", "creationTimestamp") or ""
        writes = (entry.get("time", "") for entry in entries_of(self.record) if entry.get("manager") != FIELD_MANAGER)
        return began, max(writes, default=began)

    @property
    def post_hooks(self) -> list[Object]:
        """Helm's entries for the Job and Pod hooks that run after the objects are written, and so may change them."""
        return [
            hook
            for hook in self.body.get("hooks") or ()
            if hook.get("kind") in ("Job", "Pod")
            and any(event.startswith("post-") for event in hook.get("events") or ())
        ]

    @property
    def ran_post_hooks(self) -> bool:
        """Whether Helm has started any of the `post_hooks`."""
        return any(dig(hook, "last_run", "phase") for hook in self.post_hooks)

    @cached_property
    def parts(self) -> list[ManifestPart]:
        """The YAML documents of the manifest."""
        return parts_of(self.body.get("manifest") or "")

    @property
    def is_readable(self) -> bool:
        """Whether every document of the manifest could be parsed into objects."""
        return all(part.objects is not None for part in self.parts)

    @cached_property
    def objects(self) -> list[Object]:
        """The objects in the readable documents of the manifest. Hooks are not among them."""
        return [obj for part in self.parts for obj in part.objects or []]

    @cached_property
    def hooks_with_events(self) -> list[tuple[Object, list[str]]]:
        """Each hook's object, with the events that run it, such as pre-install."""
        entries = self.body.get("hooks") or []
        return [(obj, hook.get("events") or []) for hook in entries for obj in objects_in(hook["manifest"])]

    @property
    def hooks(self) -> list[Object]:
        """The objects of all hooks, whatever their events."""
        return [obj for obj, _events in self.hooks_with_events]

    def hooks_run_by(self, action: str) -> list[Object]:
        """Return the hooks that run before or after `action`, which is install, upgrade, rollback or delete."""
        return [obj for obj, events in self.hooks_with_events if events_during(action, events)]

    def label(self, key: str) -> str | None:
        """Return the value of a label that we put on this revision, without its prefix of the revision's number.

        Helm also copies labels into revisions that others make, so a label with another number gives None.
        """
        number, _dash, value = (dig(self.record, "metadata", "labels", key) or "").partition("-")
        return value if number == str(self.number) else None

    def summary(self, show_secrets: bool, values: Object | None = None) -> dict[str, Any]:
        """Return the revision's entry in `helm list`, plus its values, which are masked unless `show_secrets`."""
        chart, values = self.body["chart"]["metadata"], self.values if values is None else values
        moment, zone = re.split(r"(?=Z$|[-+]\d\d:\d\d$)", self.body["info"]["last_deployed"])
        zone = "+0000 UTC" if zone == "Z" else " ".join([zone.replace(":", "")] * 2)
        return {
            "name": self.body["name"],
            "namespace": self.body["namespace"],
            "revision": str(self.number),
            "updated": f"{moment.replace('T', ' ')} {zone}",
            "status": self.status,
            "chart": f"{chart['name']}-{chart['version']}",
            "app_version": chart.get("appVersion", ""),
            **dict.fromkeys(("values", "release_values"), values if show_secrets else with_hidden_values(values)),
        }


def events_during(action: str | None, events: list[str]) -> list[str]:
    """Return the hook events that come before or after `action`, which is install, upgrade, rollback or delete."""
    return [event for event in events if event in (f"pre-{action}", f"post-{action}")]


class ReleaseStorage:
    """The records of one release: the Secrets or ConfigMaps in which Helm stores its revisions."""

    def __init__(self, client: Client, namespace: str, name: str) -> None:
        driver = (os.environ.get("HELM_DRIVER") or "secret").removesuffix("s")
        if driver not in _DRIVERS:
            raise InvalidArguments(f"HELM_DRIVER is {driver}, and only secret and configmap are supported.")
        # Ignoring such a variable could reach another cluster, or act as another user, than whoever set it intended.
        if ambient := list(filter(os.environ.get, _CLUSTER_VARIABLES)):
            raise InvalidArguments(f"{', '.join(ambient)} is not followed. Unset it, and use the connection options.")
        if not _NAME.fullmatch(name):
            raise InvalidArguments(f"release_name {name!r} must be up to 53 lower-case letters, digits, - and .")
        self._client = client
        self._resource = _DRIVERS[driver]
        self.namespace, self.name = namespace, name
        self.path = self._resource.path(namespace)
        self.prefix = f"sh.helm.release.v1.{name}.v"
        # The prefix of each record's API path.
        self.records = f"{self.path}/{self.prefix}"

    def __str__(self) -> str:
        return f"release {self.namespace}/{self.name}"

    def statuses(self) -> dict[int, str]:
        """Return the status of each revision by its number, the oldest first."""
        listing = self._client.list(self._resource, self.namespace, f"owner=helm,name={self.name}", metadata_only=True)
        labels = [record["metadata"]["labels"] for record in listing.objects]
        return dict(sorted((int(found["version"]), found["status"]) for found in labels))

    def newest(self, *statuses: str) -> Revision | None:
        """Return the newest revision, or the newest that has one of the `statuses`, or None if there is none."""
        numbers = [number for number, status in self.statuses().items() if status in (statuses or [status])]
        record = self._client.get(self._ref(numbers[-1])) if numbers else None
        return self._decoded(record) if record else None

    def mark_failed(self, number: int, cause: str | None = None) -> None:
        """Mark a pending revision as failed, as Helm would have done if it had not been stopped.

        Without a `cause`, the revision is described as interrupted. A `cause` also replaces Helm's own description of a
        revision that a signal ended.
        """

        def failed(revision: Revision) -> Object:
            info = revision.body["info"]
            if not (revision.is_pending or (cause and _CANCELLED.fullmatch(info.get("description") or ""))):
                return {}
            action = "Uninstall" if revision.status == "uninstalling" else "Upgrade"
            action = "Release" if revision.is_interrupted_install else action
            description = f'{action} "{self.name}" failed: {cause or "context canceled"}'
            return {"info": {**info, "status": "failed", "description": description}}

        self._amend(number, failed)

    def replace_manifests(self, revision: Revision) -> None:
        """Overwrite the manifest and hooks of the stored revision with those of `revision`."""
        self._amend(revision.number, lambda _stored: {key: revision.body.get(key) for key in ("manifest", "hooks")})

    def annotate(self, revision: Revision, key: str, text: str) -> None:
        """Set an annotation on the revision's record."""
        patch = {"metadata": {"annotations": {key: text}}}
        writer = Writer(self._client, dry_run=False)
        writer.merge(self._ref(revision.number), "annotate", patch, fieldManager=FIELD_MANAGER)

    def _amend(self, number: int, new_keys: Callable[[Revision], Object]) -> None:
        def write(attempt: Attempt) -> Object | None:
            revision = self._decoded(attempt.live) if attempt.live else None
            if not (revision and (keys := new_keys(revision))):
                return attempt.live
            body = {**revision.body, **keys}
            content = base64.b64encode(gzip.compress(json.dumps(body).encode()))
            content = base64.b64encode(content) if self._resource is SECRETS else content
            patch = {"metadata": {"labels": {"status": body["info"]["status"]}}, "data": {"release": content.decode()}}
            return attempt.patch(patch, fieldManager=HELM_MANAGER)

        Writer(self._client, dry_run=False).retry_on_conflict(self._ref(number), write)

    def _ref(self, number: int) -> Ref:
        return Ref(self._resource, self.namespace, f"{self.prefix}{number}")

    def _decoded(self, record: Object) -> Revision:
        try:
            content = base64.b64decode(dig(record, "data", "release"))
            content = base64.b64decode(content) if self._resource is SECRETS else content
            return Revision(json.loads(gzip.decompress(content)), {"metadata": record["metadata"]})
        except (ValueError, TypeError, OSError, EOFError, zlib.error):
            problem = f"{Ref.of(self._resource, record)} holds no readable release."
            raise Failure("HelmFailed", f"{problem} Restore it, or delete it to go on from the one before.") from None
