"""Follow owner references, to learn what the garbage collector would delete with an object."""

from __future__ import annotations

from ..cluster.session import Session
from ..errors import ApiError, UnknownKind
from ..kube.objects import Object, dig, mappings


class Owners:
    """Follows owner references upwards, and reads each owner only once.

    `unreadable` has, by namespace, the error for an owner that could not be read, so that its own owners are unknown.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._above: dict[str, set[str]] = {}
        self.unreadable: dict[str | None, ApiError] = {}

    def of(self, obj: Object) -> set[str]:
        """Return the UIDs of the object's owners, of their owners, and so on."""
        found = set()
        for owner in mappings(dig(obj, "metadata", "ownerReferences")):
            # A pod's own PVC is an ephemeral volume.
            if (owner["kind"], obj["kind"]) == ("Pod", "PersistentVolumeClaim"):
                continue
            if owner["uid"] not in self._above:
                self._above[owner["uid"]] = set()  # Ends a cycle.
                self._above[owner["uid"]] = self.of(self._read(owner, obj["metadata"].get("namespace")) or {})
            found |= {owner["uid"], *self._above[owner["uid"]]}
        return found

    def dependents(self, objects: list[Object]) -> dict[str | None, Object]:
        """Map the UID of each direct or indirect owner to one of the objects that would be deleted with it."""
        return {uid: obj for obj in objects for uid in self.of(obj)}

    def _read(self, owner: Object, namespace: str | None) -> Object | None:
        client = self._session.client
        try:
            resource = self._session.discovery.resolve(owner["kind"], owner["apiVersion"])
            return client.get(client.ref(resource, namespace, owner["name"]), metadata_only=True)
        except UnknownKind:
            return None
        except ApiError as error:
            self.unreadable[namespace] = error
            return None
