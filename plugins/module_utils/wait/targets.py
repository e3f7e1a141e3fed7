"""What a wait is for, and which watches can serve it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

from ..cluster.client import Client
from ..cluster.discovery import Discovery
from ..cluster.informer import Scope
from ..errors import NotInstalled, UnknownKind
from ..kube.objects import APIResource, Ref, describe, group_of, is_built_in
from .goals import Goal, Gone, Ready

# Past this many namespaces, one watch on the whole cluster is cheaper than one for each.
MANY_NAMESPACES = 4


@dataclass(frozen=True)
class Target:
    """One named object, or at least `min_count` of those that the selectors find."""

    kind: APIResource | str
    namespace: str | None
    name: str | None = None
    labels: str | None = None
    fields: str | None = None
    api_version: str | None = None
    min_count: int = 1
    goal: Goal = field(default_factory=Ready)
    uid: str | None = None
    all_namespaces: bool = False

    def __str__(self) -> str:
        kind = self.kind.kind if isinstance(self.kind, APIResource) else self.kind
        if self.name is not None:
            return describe(kind, self.namespace, self.name)
        selectors = ",".join(filter(None, (self.labels, self.fields)))
        return f"{kind}{f' with {selectors}' if selectors else ''}{f' in {self.namespace}' if self.namespace else ''}"


def resolved(target: Target, client: Client, discovery: Discovery) -> Target | UnknownKind:
    """Return the target with its kind and namespace resolved, or the UnknownKind error if the wait can go on.

    A wait can go on if the kind may still appear or, in a wait for deletion, is not installed. Otherwise this raises.
    """
    try:
        kind = (
            target.kind if isinstance(target.kind, APIResource) else discovery.resolve(target.kind, target.api_version)
        )
    except UnknownKind as unknown:
        can_appear = not (target.api_version and is_built_in(group_of(target.api_version)))
        if not (isinstance(unknown, NotInstalled) if isinstance(target.goal, Gone) else can_appear):
            raise
        return unknown
    return replace(target, kind=kind, namespace=None if target.all_namespaces else client.scope(kind, target.namespace))


def scopes_for(targets: list[Target]) -> dict[Target, Scope]:
    """Return the scope to watch for each target whose kind is resolved. Named objects of one kind share a watch."""
    scopes = {}
    named: dict[APIResource, dict[str | None, list[Target]]] = defaultdict(lambda: defaultdict(list))
    for target in targets:
        if isinstance(target.kind, APIResource) and target.name is not None and not target.all_namespaces:
            named[target.kind][target.namespace].append(target)
        elif isinstance(target.kind, APIResource):
            target.kind.path(target.namespace)  # Refuses a bad namespace here, and not in the watch's thread.
            scopes[target] = Scope(target.kind, target.namespace, target.labels, target.fields)
    for kind, by_namespace in named.items():
        everywhere = {None: [target for group in by_namespace.values() for target in group]}
        for namespace, group in (everywhere if len(by_namespace) > MANY_NAMESPACES else by_namespace).items():
            known = tuple(dict.fromkeys(Ref(kind, target.namespace, str(target.name)) for target in group))
            scopes.update(dict.fromkeys(group, Scope.for_refs(kind, namespace, known)))
    return scopes
