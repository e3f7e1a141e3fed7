"""A cache of a NetBird account's objects, which lists each kind once and looks objects up by name or id."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from ..errors import Failure
from ..kube.objects import Object
from ..text import join_some
from .api import NetBirdClient


@dataclass(frozen=True)
class Collection:
    """One kind of NetBird object: its path below `/api/`, and its name in messages."""

    path: str
    noun: str

    @property
    def plural(self) -> str:
        """The plural of `noun`."""
        return re.sub("(?<!e)y$", "ie", self.noun) + "s"

    def within(self, parent: Object) -> Collection:
        """Return the part of the collection that belongs to one network or zone."""
        head, _slash, tail = self.path.rpartition("/")
        return replace(self, path=f"{head}/{quote(parent['id'], safe='')}/{tail}")


ROUTES = Collection("routes", "route")
GROUPS = Collection("groups", "group")
PEERS = Collection("peers", "peer")
NETWORKS = Collection("networks", "network")
RESOURCES = Collection("networks/resources", "network resource")
ROUTERS = Collection("networks/routers", "network router")
POLICIES = Collection("policies", "policy")
POSTURE_CHECKS = Collection("posture-checks", "posture check")
SETUP_KEYS = Collection("setup-keys", "setup key")
NAMESERVERS = Collection("dns/nameservers", "nameserver group")
ZONES = Collection("dns/zones", "DNS zone")
RECORDS = Collection("dns/zones/records", "DNS record")


class NetBirdAccount:
    """The cached objects of a NetBird account. Each collection is listed when it is first needed."""

    def __init__(self, client: NetBirdClient) -> None:
        self.client = client
        self._known: dict[Collection, dict[str, Object]] = {}
        self._deleted: dict[tuple[Collection, str], Object] = {}

    def all(self, collection: Collection) -> list[Object]:
        """Return the collection's objects, sorted by id."""
        return sorted(self._by_id(collection).values(), key=lambda obj: obj["id"])

    def get(self, collection: Collection, identifier: str) -> Object | None:
        """Return the object with this id, or None."""
        return self._by_id(collection).get(identifier)

    def named(self, collection: Collection, name: str) -> list[Object]:
        """Return all objects with this name, sorted by id."""
        found = [obj for obj in self._by_id(collection).values() if obj.get("name") == name]
        return sorted(found, key=lambda obj: obj["id"])

    def find(self, collection: Collection, name_or_id: str) -> Object | None:
        """Return the object with this id or else this name, or None. Fail with Ambiguous if several have the name."""
        if found := self.get(collection, name_or_id):
            return found
        named = self.named(collection, name_or_id)
        if len(named) > 1:
            candidates = join_some([obj["id"] + (f" ({obj['ip']})" if "ip" in obj else "") for obj in named], 10)
            msg = f"NetBird has {len(named)} {collection.plural} named {name_or_id!r}. Give one's id: {candidates}."
            raise Failure("Ambiguous", msg)
        return named[0] if named else None

    def require(self, collection: Collection, name_or_id: str) -> Object:
        """Return the object as `find` does, but fail with NotFound if there is none."""
        if found := self.find(collection, name_or_id):
            return found
        raise self.not_found_error(collection, name_or_id)

    def ids(self, collection: Collection, names_or_ids: Iterable[str]) -> list[str]:
        """Return the sorted, distinct ids of the given objects. Fail with NotFound if one does not exist."""
        return sorted({self.require(collection, name)["id"] for name in names_or_ids})

    def not_found_error(self, collection: Collection, name: str) -> Failure:
        """Return the NotFound failure for a name, which lists the most similar names that exist."""

        def distance(candidate: str) -> tuple[float, str]:
            return -difflib.SequenceMatcher(None, name.lower(), candidate.lower()).ratio(), candidate

        names = sorted({obj["name"] for obj in self.all(collection)}, key=distance)
        choice = f"It has {join_some(names, 10)}." if names else "It has none that this token may see."
        return Failure("NotFound", f"NetBird has no {collection.noun} with the name or id {name!r}. {choice}")

    def name(self, collection: Collection, identifier: str) -> str:
        """Return an object's name for a message or a diff, with its id if another object has the same name."""
        name = (self.get(collection, identifier) or self._deleted.get((collection, identifier), {})).get("name")
        if not name:
            return identifier
        is_shared = sum(obj.get("name") == name for obj in self._by_id(collection).values()) > 1
        return f"{name} ({identifier})" if is_shared else str(name)

    def names(self, collection: Collection, identifiers: Iterable[str]) -> list[str]:
        """Return the sorted names of the objects with these ids. An unknown id stands for itself."""
        return sorted(self.name(collection, identifier) for identifier in identifiers)

    def summaries(self, collection: Collection, identifiers: Iterable[str]) -> list[Object]:
        """Return the id and name of each object, which is how NetBird's replies refer to other objects."""
        return [{"id": found, "name": (self.get(collection, found) or {}).get("name", "")} for found in identifiers]

    def remember(self, collection: Collection, obj: Object) -> None:
        """Put a written or predicted object into the cache."""
        self._by_id(collection)[obj["id"]] = obj

    def drop(self, collection: Collection, identifier: str) -> None:
        """Remove a deleted object from the cache, but keep its name for messages and diffs."""
        self._deleted[collection, identifier] = self._by_id(collection).pop(identifier, {})

    def assume_empty(self, collection: Collection) -> None:
        """Cache the collection as empty without listing it, as for the parts of a new network or zone."""
        self._known[collection] = {}

    def forget(self, collection: Collection) -> None:
        """Discard the cached collection, so that its next use lists it again."""
        self._known.pop(collection, None)

    def _by_id(self, collection: Collection) -> dict[str, Object]:
        if collection not in self._known:
            listed = self.client.list(collection.path, collection.plural)
            self._known[collection] = {obj["id"]: obj for obj in listed}
        return self._known[collection]


def ids_of(items: Iterable[Any] | None) -> list[str]:
    """Return the sorted, distinct ids in a list of references to other objects.

    A request refers to an object by its id, and a reply by its id or by a summary. An empty list may be null.
    """
    return sorted({item["id"] if isinstance(item, dict) else item for item in items or []})
