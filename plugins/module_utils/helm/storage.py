"""A release's revisions, as Helm stores them in Secrets or ConfigMaps."""

from __future__ import annotations

import base64
import gzip
import json
import os
import re
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..cluster.client import Client
from ..errors import Failure, InvalidArguments
from ..kube.objects import CONFIG_MAP, SECRETS, Object, Ref, dig
from ..manifests import load
from ..manifests.ownership import HELM_MANAGER
from ..manifests.redact import secret_values
from ..text import hide
from ..write.writer import Attempt, Writer
from .values import hidden

_DRIVERS = {"secret": SECRETS, "configmap": CONFIG_MAP}
_CLUSTER_VARIABLES = [f"HELM_KUBE{name}" for name in ("APISERVER", "CONTEXT", "TOKEN", "ASUSER", "ASGROUPS")]
_NAME = re.compile(r"(?=.{1,53}$)[a-z0-9]([-a-z0-9.]*[a-z0-9])?")


@dataclass(frozen=True)
class Revision:
    """`body` is Helm's own JSON, whether it was stored or printed by a dry run."""

    body: Object
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def number(self) -> int:
        return int(self.body["version"])

    @property
    def status(self) -> str:
        return str(self.body["info"]["status"])

    @property
    def is_pending(self) -> bool:
        return self.status.startswith("pending-") or self.status == "uninstalling"

    @property
    def values(self) -> Object:
        return self.body.get("config") or {}

    @cached_property
    def objects(self) -> list[Object]:
        return self._parsed([self.body.get("manifest") or ""])

    @cached_property
    def hooks(self) -> list[Object]:
        return self._parsed([hook["manifest"] for hook in self.body.get("hooks") or []])

    def hide_secrets(self) -> None:
        """Keep the values of its Secrets out of every later message."""
        for obj in (*self.objects, *self.hooks):
            hide(secret_values(obj))

    def summary(self, show_secrets: bool, values: Object | None = None) -> dict[str, Any]:
        """Its line in `helm list`, with its values."""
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
            **dict.fromkeys(("values", "release_values"), values if show_secrets else hidden(values)),
        }

    def _parsed(self, texts: list[str]) -> list[Object]:
        origin = f"revision {self.number} of {self.body['name']}"
        return [manifest.obj for text in texts for manifest in load.from_text(text, origin, last_key_wins=True)]


class ReleaseStorage:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        driver = (os.environ.get("HELM_DRIVER") or "secret").removesuffix("s")
        if driver not in _DRIVERS:
            raise InvalidArguments(f"HELM_DRIVER is {driver}, and only secret and configmap are supported.")
        # Ignoring one would mean another cluster, or another user, than its author meant.
        if ambient := list(filter(os.environ.get, _CLUSTER_VARIABLES)):
            raise InvalidArguments(f"{', '.join(ambient)} is not followed. Unset it, and use the connection options.")
        if not _NAME.fullmatch(name):
            raise InvalidArguments(f"release_name {name!r} must be up to 53 lower-case letters, digits, - and .")
        self._client = client
        self._resource = _DRIVERS[driver]
        self.namespace, self.name = namespace, name
        self.path = self._resource.path(namespace)
        self.prefix = f"sh.helm.release.v1.{name}.v"

    def __str__(self) -> str:
        return f"release {self.namespace}/{self.name}"

    def statuses(self) -> dict[int, str]:
        """By revision, the oldest first."""
        listing = self._client.list(self._resource, self.namespace, f"owner=helm,name={self.name}", metadata_only=True)
        labels = [record["metadata"]["labels"] for record in listing.objects]
        return dict(sorted((int(found["version"]), found["status"]) for found in labels))

    def newest(self, *statuses: str) -> Revision | None:
        """The newest revision, or the newest that has one of the statuses."""
        numbers = [number for number, status in self.statuses().items() if status in (statuses or [status])]
        record = self._client.get(self._ref(numbers[-1])) if numbers else None
        return self._decoded(record) if record else None

    def fail_if_pending(self, number: int, description: str) -> None:
        """What Helm would have recorded, had it lived to see the failure."""

        def write(attempt: Attempt) -> Object | None:
            revision = self._decoded(attempt.live) if attempt.live else None
            if not (revision and revision.is_pending):
                return attempt.live
            body = {**revision.body, "info": {**revision.body["info"], "status": "failed", "description": description}}
            content = base64.b64encode(gzip.compress(json.dumps(body).encode()))
            content = base64.b64encode(content) if self._resource is SECRETS else content
            patch = {"metadata": {"labels": {"status": "failed"}}, "data": {"release": content.decode()}}
            return attempt.patch(patch, fieldManager=HELM_MANAGER)

        Writer(self._client, dry_run=False).retry_on_conflict(self._ref(number), write)

    def _ref(self, number: int) -> Ref:
        return Ref(self._resource, self.namespace, f"{self.prefix}{number}")

    def _decoded(self, record: Object) -> Revision:
        try:
            content = base64.b64decode(dig(record, "data", "release"))
            content = base64.b64decode(content) if self._resource is SECRETS else content
            return Revision(json.loads(gzip.decompress(content)), record["metadata"]["labels"])
        except (ValueError, TypeError, OSError, EOFError, zlib.error):
            raise Failure("HelmFailed", f"{Ref.of(self._resource, record)} holds no readable release.") from None
