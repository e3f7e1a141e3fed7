"""Read one named object or a list, the same way for `k8s_info` and the lookups."""

from __future__ import annotations

from dataclasses import dataclass

from ..kube import selectors
from ..kube.objects import Object
from .session import Session


@dataclass(frozen=True)
class Query:
    """A search for objects of one kind, by name, label selector and field selector."""

    kind: str
    api_version: str | None
    namespace: str | None
    name: str | None
    labels: str | None = None
    fields: str | None = None

    def run(self, session: Session, limit: int | None = None, metadata_only: bool = False) -> list[Object]:
        """Return the matching objects. Without a namespace, a name means the default one and a list means all."""
        client, resource = session.client, session.discovery.resolve(self.kind, self.api_version)
        if self.name is None:
            return client.list(resource, self.namespace, self.labels, self.fields, limit, metadata_only).objects
        ref = client.ref(resource, self.namespace, self.name)
        if self.fields:
            fields = f"{selectors.field_is('metadata.name', self.name)},{self.fields}"
            return client.list(resource, ref.namespace, self.labels, fields, limit, metadata_only).objects
        found = client.get(ref, metadata_only)
        return [found] if found and selectors.matches(self.labels, found) else []
