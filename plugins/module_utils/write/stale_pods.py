"""Find the workloads whose pods have read a ConfigMap or Secret that a task changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..cluster.client import Client
from ..errors import Failure
from ..kube.objects import APIResource, Object, Ref, describe_object, dig, is_terminating, mappings
from ..manifests.config_hash import CONFIGS, ROLLING_RESOURCES, references
from ..parallel import in_parallel
from .report import Change


@dataclass
class Readers:
    """The workloads that use a changed ConfigMap or Secret.

    Those in `stale` keep the old value until they restart, and those in `mounting` get new files. `unread` has the
    resources that could not be listed.
    """

    stale: set[str] = field(default_factory=set)
    mounting: set[str] = field(default_factory=set)
    unread: set[str] = field(default_factory=set)


class _Use(NamedTuple):
    """One use of a ConfigMap or Secret by a container. Empty `keys` means all keys.

    `is_refreshed` is true for a volume's files, which the kubelet refreshes, and false for a subPath or a variable.
    """

    kind: str
    name: str
    keys: set[str]
    is_refreshed: bool = False


def readers_of(client: Client, changes: list[Change]) -> dict[Ref, Readers]:
    """Return the readers of each ConfigMap and Secret whose existing content these changes alter."""
    changed: dict[str | None, dict[tuple[str, str], tuple[Ref, set[str]]]] = defaultdict(dict)
    for change in changes:
        ref = change.ref
        if (ref.group, ref.kind) in CONFIGS and change.before and (keys := _changed_keys(change)):
            changed[ref.namespace][ref.kind, ref.name] = ref, keys

    def workloads(scope: tuple[APIResource, str | None]) -> list[Object] | None:
        try:
            return client.list(*scope).objects
        except Failure:
            return None

    readers: dict[Ref, Readers] = defaultdict(Readers)
    scopes = [(resource, namespace) for namespace in changed for resource in ROLLING_RESOURCES]
    for (resource, namespace), listed in zip(scopes, in_parallel(workloads, scopes)):
        for ref, _keys in changed[namespace].values() if listed is None else ():
            readers[ref].unread.add(resource.plural)
        for workload in filter(_is_running, listed or ()):
            for use in _uses(workload["spec"]["template"]["spec"]):
                if (use.kind, use.name) not in changed[namespace]:
                    continue
                ref, keys = changed[namespace][use.kind, use.name]
                if not use.keys or keys & use.keys:
                    found = readers[ref].mounting if use.is_refreshed else readers[ref].stale
                    found.add(describe_object(workload))
    return readers


def _changed_keys(change: Change) -> set[str]:
    old, new = ({**(dig(obj, "data") or {}), **(dig(obj, "binaryData") or {})} for obj in (change.before, change.after))
    return {key for key in {*old, *new} if old.get(key) != new.get(key)}


def _is_running(workload: Object) -> bool:
    return dig(workload, "spec", "replicas") != 0 and not is_terminating(workload)


def _uses(pod: Object) -> Iterator[_Use]:
    volumes = {volume["name"]: volume for volume in mappings(pod.get("volumes"))}
    for container in (*mappings(pod.get("initContainers")), *mappings(pod.get("containers"))):
        yield from (_Use(kind, name, set()) for kind, name in references(container.get("envFrom")))
        for source in (dig(variable, "valueFrom") for variable in mappings(container.get("env"))):
            for kind, name in references(source):
                yield _Use(kind, name, {selector.get("key") for selector in source.values()})
        for mount in mappings(container.get("volumeMounts")):
            volume, part = volumes.get(mount["name"], {}), mount.get("subPath")
            for source in (*mappings(dig(volume, "projected", "sources")), {**volume, "projected": None}):
                items = mappings(dig(source, "configMap", "items") or dig(source, "secret", "items"))
                keys = {item["key"] for item in items} or ({part} if part else set())
                for kind, name in references(source):
                    yield _Use(kind, name, keys, is_refreshed=not (part or mount.get("subPathExpr")))
