"""The record of a set's membership, in the ApplySet convention. docs/releases.md describes this stored format."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..cluster.discovery import Discovery
from ..errors import Failure, InvalidArguments, UnknownKind
from ..http.client import JSON
from ..http.retry import Deadline
from ..kube.objects import CONFIG_MAP, APIResource, Object, Ref, dig
from ..manifests.ownership import FIELD_MANAGER, written_by_us
from ..parallel import in_parallel
from .change import Change
from .writer import PATCH_TYPES, Writer, at_version

ID = "applyset.kubernetes.io/id"
PART_OF = "applyset.kubernetes.io/part-of"
TOOLING = "applyset.kubernetes.io/tooling"
KINDS = "applyset.kubernetes.io/contains-group-kinds"
NAMESPACES = "applyset.kubernetes.io/additional-namespaces"
FORMAT = "windlass/v1"


@dataclass(frozen=True)
class ApplySetScope:
    """Where members may be. It grows before they are written and shrinks after they are gone, so none is lost."""

    resources: frozenset[str] = frozenset()
    namespaces: frozenset[str] = frozenset()

    @classmethod
    def of(cls, refs: Iterable[Ref]) -> ApplySetScope:
        refs = list(refs)
        resources = frozenset(_group_kind(ref.resource) for ref in refs)
        return cls(resources, frozenset(ref.namespace for ref in refs if ref.namespace))

    @classmethod
    def recorded_in(cls, record: Object) -> ApplySetScope:
        annotations = dig(record, "metadata", "annotations") or {}
        return cls(*(frozenset(filter(None, annotations.get(key, "").split(","))) for key in (KINDS, NAMESPACES)))

    def has_kind(self, resource: APIResource) -> bool:
        return _group_kind(resource) in self.resources


def _group_kind(resource: APIResource) -> str:
    return f"{resource.kind}.{resource.group}".rstrip(".")


class ApplySet:
    def __init__(self, writer: Writer, namespace: str | None, name: str) -> None:
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,200}[a-z0-9])?", name):
            raise InvalidArguments(f"set_name {name!r} must be lower-case letters, digits, - and .")
        self._writer = writer
        self.name = name
        # With a prefix, because an app often has a ConfigMap of its own name.
        self.record = writer.client.ref(CONFIG_MAP, namespace, f"applyset-{name}")
        digest = hashlib.sha256(f"{self.record.name}.{self.record.namespace}.ConfigMap.".encode()).digest()
        self.id = f"applyset-{base64.urlsafe_b64encode(digest).decode().rstrip('=')}-v1"

    def read(self) -> ApplySetScope:
        return self._extent_in(self._writer.client.get(self.record))

    def has(self, obj: Object) -> bool:
        return set_of(obj) == self.id

    def members(self, extent: ApplySetScope, discovery: Discovery) -> list[tuple[Ref, Object]]:
        resources = []
        for text in sorted(extent.resources):
            with contextlib.suppress(UnknownKind):
                resources.append(discovery.resolve(text, None if "." in text else "v1"))
        namespaces: list[str | None] = [*sorted({*extent.namespaces, str(self.record.namespace)})]
        places = [
            (resource, namespace)
            for resource in resources
            for namespace in (namespaces if resource.namespaced else [None])
        ]
        listings = in_parallel(lambda place: self._writer.client.list(*place, f"{PART_OF}={self.id}"), places)
        found = [
            (Ref.of(resource, obj), obj)
            for (resource, _namespace), listing in zip(places, listings)
            for obj in listing.objects
        ]
        return [(ref, obj) for ref, obj in found if self.has(obj)]

    def write(self, extent: ApplySetScope, shrink_from: ApplySetScope | None = None) -> Change:
        """Add `extent`. What `shrink_from` has beyond it goes, but not what another run has added since."""

        def attempt(live: Object | None, version: str | None, deadline: Deadline) -> Object:
            stored, dropped = self._extent_in(live), shrink_from or ApplySetScope()
            namespaces = ((stored.namespaces - dropped.namespaces) | extent.namespaces) - {self.record.namespace}
            annotations = {
                TOOLING: FORMAT,
                KINDS: ",".join(sorted((stored.resources - dropped.resources) | extent.resources)),
                NAMESPACES: ",".join(sorted(namespaces)),
            }
            if live and annotations.items() <= live["metadata"]["annotations"].items():
                return live
            metadata = {"name": self.record.name, "labels": {ID: self.id}, "annotations": annotations}
            body = at_version({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}, version)
            method, content_type = ("PATCH", PATCH_TYPES["merge"]) if live else ("POST", JSON)
            return self._writer.send(
                self.record, method, "write the set's record,", body, content_type, deadline, fieldManager=FIELD_MANAGER
            )

        return Change(self.record, "update", *self._writer.retry_on_conflict(self.record, attempt))

    def _extent_in(self, record: Object | None) -> ApplySetScope:
        if record is None:
            return ApplySetScope()
        annotations = dig(record, "metadata", "annotations") or {}
        if dig(record, "metadata", "labels", ID) != self.id or annotations.get(TOOLING) != FORMAT:
            maker = annotations.get(TOOLING, "something else")
            raise Failure("ForeignSet", f"{self.record} was made by {maker}, not {FORMAT}. Choose another set_name.")
        return ApplySetScope.recorded_in(record)


def set_of(obj: Object | None) -> str | None:
    """The label is not enough: controllers and people copy labels to objects that we never applied."""
    is_our_label = dig(written_by_us(obj), "f:metadata", "f:labels", f"f:{PART_OF}") is not None
    return dig(obj, "metadata", "labels", PART_OF) if is_our_label else None


def as_member(obj: Object, set_id: str, override: bool = True) -> Object:
    labels = obj["metadata"].get("labels") or {}
    labels = {**labels, PART_OF: set_id} if override else {PART_OF: set_id, **labels}
    return {**obj, "metadata": {**obj["metadata"], "labels": labels}}
