"""An informer keeps a local copy of some objects current: it lists, watches, and lists again when a watch is lost."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http import HTTPStatus

from ..errors import ApiError, Failure, Unavailable
from ..http.client import JSON, Request
from ..http.retry import LONGEST_PAUSE, Deadline
from ..http.transport import NetworkError
from ..kube.objects import APIResource, Object, Ref
from ..kube.selectors import field_is
from .client import Client

# Watches are short and reuse their connection. A watch that does not end on time has stalled, which nothing else shows.
WATCH_SECONDS = 4
STALL_SECONDS = 2
POLL_SECONDS = 0.5

Key = tuple["str | None", str]


@dataclass(frozen=True)
class Scope:
    """The objects of one kind that an informer follows.

    `known` lists the objects of interest, which are read one by one for a user who may get but not list.
    """

    resource: APIResource
    namespace: str | None
    labels: str | None = None
    fields: str | None = None
    known: tuple[Ref, ...] = field(default=(), hash=False)

    @classmethod
    def for_refs(cls, resource: APIResource, namespace: str | None, known: tuple[Ref, ...]) -> Scope:
        """Return a scope for the given objects. A single object is selected by name, on the server."""
        return cls(
            resource, namespace, None, field_is("metadata.name", known[0].name) if len(known) == 1 else None, known
        )


class Informer:
    """A local copy of the objects in one scope.

    It is kept current by a daemon thread, so that neither a task's `timeout:` nor its end waits for the network.

    `synced` is true once the first list has arrived, and `current` while the copy is being kept up to date. `outage` is
    a transient error that is being retried, and `failure` is the error that stopped the informer. `confirmed_at` is the
    monotonic time up to which it has missed nothing. An open watch that is silent does not advance that time.
    """

    def __init__(self, client: Client, scope: Scope, on_change: Callable[[], None], watch_seconds: int) -> None:
        self.confirmed_at = 0.0
        self._watch_seconds = watch_seconds
        self.scope = scope
        self.synced = False
        self.current = False
        self.failure: Failure | None = None
        self.outage: Failure | None = None
        self._client = client
        self._on_change = on_change
        self._objects: dict[Key, Object] = {}
        self._deleted: dict[Key, Object] = {}
        self._stopped = threading.Event()
        self._may_list = self._may_watch = True
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        """Tell the thread to end, without waiting for it."""
        self._stopped.set()

    def get(self, namespace: str | None, name: str) -> Object | None:
        """Return the object from the local copy, or None if it is not there."""
        return self._objects.get((namespace, name))

    def last_state(self, namespace: str | None, name: str) -> Object | None:
        """Return the final state of an object whose deletion a watch reported, or else None."""
        return self._deleted.get((namespace, name))

    def objects(self) -> list[Object]:
        """Return all the objects in the local copy."""
        return list(self._objects.copy().values())

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                version = listed = self._refresh()
                while version and self._may_watch and not self._stopped.is_set():
                    version = self._watch(version)
                self.current = listed is None or not self._may_watch
            except Unavailable as outage:
                self.current, self.outage = False, outage
            except Failure as failure:
                self.failure = failure
                self._on_change()
                return
            self._stopped.wait(POLL_SECONDS if self._may_watch else LONGEST_PAUSE)

    def _refresh(self) -> str | None:
        """Replace the local copy, and return the resourceVersion to watch from, if there is one."""
        scope, version, started = self.scope, None, time.monotonic()
        if self._may_list:
            try:
                listing = self._client.list(scope.resource, scope.namespace, scope.labels, scope.fields)
                objects, version = listing.objects, listing.resource_version or None
            except ApiError as error:
                if not (error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.METHOD_NOT_ALLOWED) and scope.known):
                    raise
                self._may_list = False
        if not self._may_list:
            objects = list(filter(None, map(self._client.get, scope.known)))
        self._objects = {_key(obj): obj for obj in objects}
        self.synced, self.current, self.outage, self.confirmed_at = True, True, None, started
        self._on_change()
        return version

    def _watch(self, version: str) -> str | None:
        """Follow one watch to its end. Returns the version to resume from, or None if a new list is needed."""
        lifetime = Deadline(POLL_SECONDS)
        try:
            for event in self._events(version):
                if event["type"] == "ERROR" or self._stopped.is_set():
                    return None
                obj = event["object"]
                version = obj["metadata"]["resourceVersion"]
                if event["type"] == "DELETED":
                    self._deleted[_key(obj)] = obj
                    self._objects.pop(_key(obj), None)
                elif event["type"] != "BOOKMARK":
                    self._objects[_key(obj)] = obj
                self._on_change()
        except (NetworkError, ValueError, KeyError, TypeError):
            return None
        if lifetime.remaining:
            return None
        self.confirmed_at = time.monotonic()
        return version

    def _events(self, version: str) -> Iterator[Object]:
        scope, transport = self.scope, self._client.transport
        query = {
            "watch": True,
            "resourceVersion": version,
            "allowWatchBookmarks": True,
            "timeoutSeconds": self._watch_seconds,
            "labelSelector": scope.labels,
            "fieldSelector": scope.fields,
        }
        target = Request("GET", scope.resource.path(scope.namespace), "watch", query).target
        reply = transport.open("GET", target, {"Accept": JSON}, None, self._watch_seconds + STALL_SECONDS)
        if reply.status != HTTPStatus.OK:
            # The next list request gets the same error, and handles it.
            self._may_watch = reply.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.METHOD_NOT_ALLOWED)
            list(transport.chunks(reply))
            raise NetworkError(f"status {reply.status}", sent=True)
        unfinished = b""
        for chunk in transport.chunks(reply):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            yield from (json.loads(line) for line in lines if line.strip())


class Informers:
    """A set of informers, one for each scope that is asked for, with one signal for a change in any of them."""

    def __init__(self, client: Client, watch_seconds: int = WATCH_SECONDS) -> None:
        self._watch_seconds = watch_seconds
        self._client = client
        self._informers: dict[Scope, Informer] = {}
        self._changed = threading.Event()

    def for_scope(self, scope: Scope) -> Informer:
        """Return the informer for a scope, starting it on first use."""
        if scope not in self._informers:
            self._informers[scope] = Informer(self._client, scope, self._changed.set, self._watch_seconds)
        return self._informers[scope]

    def await_change(self, seconds: float) -> None:
        """Block until any informer has reported a change since the last call, for at most `seconds`."""
        self._changed.wait(seconds)
        self._changed.clear()

    def close(self) -> None:
        """Stop all the informers."""
        for informer in self._informers.values():
            informer.stop()


def _key(obj: Object) -> Key:
    return obj["metadata"].get("namespace"), obj["metadata"]["name"]
