"""Record which objects are members of an ApplySet. docs/apply.md describes the stored format."""

from __future__ import annotations

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..cluster.session import Session
from ..errors import ApiError, Failure, InvalidArguments, UnknownKind
from ..kube.objects import CONFIG_MAP, CRD, APIResource, Object, Ref, dig, is_built_in
from ..manifests.compare import contains
from ..manifests.naming import short_hash
from ..manifests.ownership import FIELD_MANAGER, ROLLBACK_MANAGER, written_by_us
from ..manifests.three_way import merge_patch
from ..parallel import in_parallel
from ..write.report import Change
from ..write.writer import Attempt, Writer
from .plan import Planned

ID = "applyset.kubernetes.io/id"
PART_OF = "applyset.kubernetes.io/part-of"
TOOLING = "applyset.kubernetes.io/tooling"
KINDS = "applyset.kubernetes.io/contains-group-kinds"
NAMESPACES = "applyset.kubernetes.io/additional-namespaces"
FORMAT = "windlass/v1"
_SOURCE = "source"
_CRDS = APIResource("apiextensions.k8s.io/v1", CRD, "customresourcedefinitions", namespaced=False)
_API_SERVICES = APIResource("apiregistration.k8s.io/v1", "APIService", "apiservices", namespaced=False)


@dataclass(frozen=True)
class ApplySetScope:
    """The kinds and namespaces in which an ApplySet may have members.

    A kind or namespace is added before its members are written, and removed only after they are gone, so that no member
    is lost.
    """

    kinds: frozenset[str] = frozenset()
    namespaces: frozenset[str] = frozenset()

    @classmethod
    def of(cls, refs: Sequence[Ref]) -> ApplySetScope:
        """Return the smallest scope that covers these objects."""
        kinds = frozenset(_group_kind(ref.resource) for ref in refs)
        return cls(kinds, frozenset(ref.namespace for ref in refs if ref.namespace))

    @classmethod
    def recorded_in(cls, record: Object | None) -> ApplySetScope:
        """Return the scope in the annotations of an ApplySet parent, or an empty scope for None."""
        annotations = dig(record, "metadata", "annotations") or {}
        return cls(*(frozenset(filter(None, annotations.get(key, "").split(","))) for key in (KINDS, NAMESPACES)))

    def __or__(self, other: ApplySetScope) -> ApplySetScope:
        return ApplySetScope(self.kinds | other.kinds, self.namespaces | other.namespaces)

    def has_kind(self, resource: APIResource) -> bool:
        """Return whether the scope includes the resource's group and kind."""
        return _group_kind(resource) in self.kinds


class ApplySet:
    """Reads and writes the ApplySet parent, a ConfigMap that records which objects are members.

    The parent's data has an inventory of the members of each kind. A copy of a member has the ApplySet label, but is in
    no inventory.
    The data also has a hash of the source of the run that began last. A run that finds the hash of another source there
    has been overtaken by a later run. This needs no lock, so a run that was killed blocks nobody.
    """

    def __init__(self, session: Session, namespace: str | None, name: str) -> None:
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,200}[a-z0-9])?", name):
            raise InvalidArguments(f"set_name {name!r} must be lower-case letters, digits, - and .")
        self._session = session
        self._writer = Writer(session.client, session.check_mode)
        self.name = name
        # With a prefix, because an app often has a ConfigMap of its own name.
        self.ref = session.client.ref(CONFIG_MAP, namespace, f"applyset-{name}")
        digest = hashlib.sha256(f"{self.ref.name}.{self.ref.namespace}.ConfigMap.".encode()).digest()
        self.id = f"applyset-{base64.urlsafe_b64encode(digest).decode().rstrip('=')}-v1"
        self._record: Object | None = None
        self._unlisted_kinds: set[str] = set()
        self._begun: list[Ref] = []
        self._without_inventory: set[str] = set()
        self._is_finished = self.is_new = self.changed = self.has_new_source = False

    def read(self) -> bool:
        """Read the ApplySet parent, and return whether it exists. Fail with ForeignSet if another tool made it."""
        self._record = self._checked_parent(self._session.client.get(self.ref))
        return self._record is not None

    def has(self, obj: Object | None) -> bool:
        """Return whether the object has this ApplySet's label, written by this collection."""
        return apply_set_id_of(obj) == self.id

    def begin(self, previews: list[Change]) -> None:
        """Add the objects that are about to be written to the ApplySet parent, with the hash of this run's source."""
        self._begun = [change.ref for change in previews]
        source = short_hash(*sorted(str(ref.identity) for ref in self._begun))
        # These kinds have members that may be in no inventory: the ApplySet parent was written without inventories, or
        # was deleted.
        self._without_inventory = {_group_kind(change.ref.resource) for change in previews if self.has(change.before)}

        def begun(attempt: Attempt) -> Object:
            self.has_new_source = self.has_new_source or dig(attempt.live, "data", _SOURCE) != source
            return self._grow(attempt, {_SOURCE: source})

        # A new ApplySet parent is not dry-run, as its namespace may not exist yet. Its members show the change.
        if self._record or not self._session.check_mode:
            self._write(begun)

    def end(self) -> None:
        """Add the objects from `begin` again, since an overlapping run may have recorded only its own meanwhile.

        This does nothing after `finish`, or in check mode.
        """
        if self._begun and not (self._is_finished or self._session.check_mode):
            self._write(lambda attempt: attempt.live and self._grow(attempt, {}))

    def members(self) -> list[Planned]:
        """List the live members. An object that has the label but is not in its kind's inventory gets a warning."""
        scope, found = ApplySetScope.recorded_in(self._record), []
        resources = [resource for kind in sorted(scope.kinds) if (resource := self._resource(kind))]
        namespaces: list[str | None] = [*sorted({*scope.namespaces, str(self.ref.namespace)})]
        places = [(resource, at) for resource in resources for at in (namespaces if resource.namespaced else [None])]
        listings = in_parallel(lambda place: self._session.client.list(*place, f"{PART_OF}={self.id}"), places)
        inventory = {kind: set(names.split()) for kind, names in (dig(self._record, "data") or {}).items()}
        for (resource, _namespace), listing in zip(places, listings):
            names = inventory.get(_group_kind(resource))
            for obj in filter(self.has, listing.objects):
                ref = Ref.of(resource, obj)
                if names is None or _name_hash(ref) in names:
                    found.append(Planned(ref, obj))
                else:
                    self._session.warn(f"{ref} has the label of the set {self.name}, which did not write it. It stays.")
        return found

    def check_not_overtaken(self) -> None:
        """Read the ApplySet parent again, and raise Conflict if a later run with another source has changed it."""
        self._check_source(self._session.client.get(self.ref))

    def finish(self, remaining: list[Ref]) -> None:
        """Record exactly these members, plus any of the kinds that could not be listed.

        If that leaves no members, delete the ApplySet parent.
        """
        if not (remaining or self._unlisted_kinds):
            self.check_not_overtaken()
            self.delete()
            return

        def shrunk(attempt: Attempt) -> Object:
            self._check_source(attempt.live)
            stored, scope = ApplySetScope.recorded_in(attempt.live), ApplySetScope.of(remaining)
            if self._unlisted_kinds:
                scope |= replace(stored, kinds=frozenset(self._unlisted_kinds))
            kept = {
                key: text
                for key, text in (dig(attempt.live, "data") or {}).items()
                if key in (_SOURCE, *self._unlisted_kinds)
            }
            return self._put(attempt, scope, {**kept, **_inventory(remaining)})

        if self._record:
            self._write(shrunk)
        self._is_finished = True

    def hand_over(self, ref: Ref, set_id: str) -> None:
        """Relabel a member for another ApplySet that lists it, so that it is pruned when that ApplySet drops it."""
        patch = {"metadata": {"labels": {PART_OF: set_id}}}

        def relabel(attempt: Attempt) -> Object | None:
            return attempt.patch(patch, fieldManager=ROLLBACK_MANAGER) if self.has(attempt.live) else attempt.live

        self.changed |= self._writer.retry_on_conflict(ref, relabel).changed

    def delete(self) -> None:
        """Delete the ApplySet parent, but not the members."""
        self.changed |= self._writer.delete(self.ref, {}).changed

    def _write(self, write: Callable[[Attempt], Object | None]) -> None:
        """Write the ApplySet parent, and note whether its scope changed.

        Its data is bookkeeping, like managedFields, so a change to the data alone is not reported.
        """
        change = self._writer.retry_on_conflict(self.ref, write)
        self.is_new |= change.before is None
        self.changed |= ApplySetScope.recorded_in(change.before) != ApplySetScope.recorded_in(change.after)
        self._record = change.after

    def _grow(self, attempt: Attempt, more: dict[str, str]) -> Object:
        scope, data = (
            ApplySetScope.recorded_in(self._checked_parent(attempt.live)),
            dict(dig(attempt.live, "data") or {}),
        )
        for kind, names in _inventory(self._begun).items():
            if kind in data or kind not in scope.kinds | self._without_inventory:
                data[kind] = " ".join(sorted({*data.get(kind, "").split(), *names.split()}))
        return self._put(attempt, scope | ApplySetScope.of(self._begun), {**data, **more})

    def _put(self, attempt: Attempt, scope: ApplySetScope, data: dict[str, str]) -> Object:
        annotations = {
            TOOLING: FORMAT,
            KINDS: ",".join(sorted(scope.kinds)),
            NAMESPACES: ",".join(sorted(scope.namespaces - {self.ref.namespace})),
        }
        metadata = {"name": self.ref.name, "labels": {ID: self.id}, "annotations": annotations}
        body, verb = (
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data},
            "write the ApplySet parent,",
        )
        if not attempt.live:
            return attempt.send("POST", verb, body, fieldManager=FIELD_MANAGER)
        stored = attempt.live.get("data") or {}
        if contains(attempt.live, body) and stored == data:
            return attempt.live
        # Always at the version that was read: an inventory must not lose what another run has added.
        attempt = replace(attempt, version=attempt.live["metadata"]["resourceVersion"])
        return attempt.patch({**body, "data": merge_patch(stored, data)}, verb=verb, fieldManager=FIELD_MANAGER)

    def _checked_parent(self, record: Object | None) -> Object | None:
        tooling = dig(record, "metadata", "annotations", TOOLING)
        if record and (dig(record, "metadata", "labels", ID) != self.id or tooling != FORMAT):
            maker = tooling or "something else"
            raise Failure("ForeignSet", f"{self.ref} was made by {maker}, not {FORMAT}. Choose another name.")
        return record

    def _check_source(self, live: Object | None) -> None:
        """Raise Conflict if a later run changed the ApplySet parent. Two runs may both delete it."""
        is_overtaken = dig(live, "data", _SOURCE) != dig(self._record, "data", _SOURCE)
        if is_overtaken and (live or self._begun) and not self._session.check_mode:
            raise overtaken_error(self.name)

    def _resource(self, group_kind: str) -> APIResource | None:
        try:
            return self._session.discovery.resolve(group_kind, None if "." in group_kind else "v1")
        except UnknownKind:
            if not self._is_uninstalled(*group_kind.partition(".")[::2]):
                self._unlisted_kinds.add(group_kind)
                self._session.warn(
                    f"The cluster does not serve {group_kind} now. Such members stay in the set {self.name}."
                )
            return None

    def _is_uninstalled(self, kind: str, group: str) -> bool:
        """Return whether nothing is left that could serve the kind. Its absence from discovery may be temporary."""
        client = self._session.client
        try:
            names = [crd["metadata"]["name"] for crd in client.list(_CRDS, None, metadata_only=True).objects]
            crds = [client.get(Ref(_CRDS, None, name)) for name in names if name.partition(".")[2] == group]
            services = [service["spec"] for service in client.list(_API_SERVICES, None).objects]
        except ApiError:
            return False
        is_aggregated = any(spec.get("group") == group and spec.get("service") for spec in services)
        return not (is_built_in(group) or is_aggregated or kind in (dig(crd, "spec", "names", "kind") for crd in crds))


def overtaken_error(name: str) -> Failure:
    """Return the Conflict failure for a run whose ApplySet another run changed at the same time."""
    return Failure(
        "Conflict", f"Another run changed the set {name} at the same time, from a different source. Run again."
    )


def _group_kind(resource: APIResource) -> str:
    return f"{resource.kind}.{resource.group}".rstrip(".")


def _name_hash(ref: Ref) -> str:
    """Return an object's entry in an inventory: a short hash, so that the largest ApplySet fits in a ConfigMap."""
    return short_hash(ref.namespace or "", ref.name)


def _inventory(refs: list[Ref]) -> dict[str, str]:
    by_kind = defaultdict(set)
    for ref in refs:
        by_kind[_group_kind(ref.resource)].add(_name_hash(ref))
    return {kind: " ".join(sorted(names)) for kind, names in by_kind.items()}


def is_listed_in(record: Object, ref: Ref) -> bool:
    """Return whether the inventory of an ApplySet parent lists the object."""
    names = dig(record, "data", _group_kind(ref.resource)) or ""
    return dig(record, "metadata", "annotations", TOOLING) == FORMAT and _name_hash(ref) in names


def apply_set_id_of(obj: Object | None) -> str | None:
    """Return the ID of the object's ApplySet, or None unless this collection wrote the ApplySet label.

    The label alone is not enough: controllers and people copy labels to objects that we never applied.
    """
    is_our_label = dig(written_by_us(obj), "f:metadata", "f:labels", f"f:{PART_OF}") is not None
    return dig(obj, "metadata", "labels", PART_OF) if is_our_label else None


def as_member(obj: Object, set_id: str, override: bool = True) -> Object:
    """Return a copy of the object with the ApplySet label. Without `override`, a label that it already has wins."""
    labels = obj["metadata"].get("labels") or {}
    labels = {**labels, PART_OF: set_id} if override else {PART_OF: set_id, **labels}
    return {**obj, "metadata": {**obj["metadata"], "labels": labels}}
