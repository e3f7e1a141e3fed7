"""An Artifact Registry repository for one image name, in the cluster's region."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ...errors import Failure, unless_not_found
from ...http.client import Request
from ...http.retry import Deadline
from ...text import clip
from ..change_log import ChangeLog
from ..platform import Repository, fingerprint
from .api import Api, Reply
from .cluster_id import ClusterId

OWNER_LABEL = "windlass-owner"
OPERATION_SECONDS = 300


class ArtifactRegistry:
    def __init__(self, api: Api, place: ClusterId, name: str, change_log: ChangeLog) -> None:
        self._api = api
        self._place = place
        self._name = name
        self._change_log = change_log
        self._id = repository_id(name)
        self._owner = place.mark(name)
        self._collection = f"/v1/projects/{place.project}/locations/{place.region}/repositories"
        self._path = f"{self._collection}/{self._id}"
        self._title = f"the Artifact Registry repository {self._id}"

    def ensure(self, login: Callable[[], tuple[str, str]]) -> Repository:
        found, place = self._change_log.retry_on_conflict(self._ensure), self._place
        predicted = f"{place.region}-docker.pkg.dev/{place.project.replace(':', '/')}/{self._id}"
        return Repository(f"{(found or {}).get('registryUri') or predicted}/{self._name}", login, found is not None)

    def remove(self) -> None:
        self._change_log.retry_on_conflict(self._remove)

    def _ensure(self) -> Reply | None:
        found = self._find()
        if found is None:
            body = {"format": "DOCKER", "labels": {**self._change_log.tags, OWNER_LABEL: self._owner}}
            self._operate(f"create {self._title}", "POST", self._collection, {"repositoryId": self._id}, body)
            return self._find()
        if found.get("format") != "DOCKER":
            raise Failure("NotOwned", f"There is {self._title}, for {found.get('format')}. Choose another name.")
        if lacking := self._change_log.lacking_on_repository(_labels(found), OWNER_LABEL, self._owner):
            labels, query = {"labels": {**_labels(found), **lacking}}, {"updateMask": "labels"}
            self._change_log.change(
                f"label {self._title}",
                lambda action: self._api.call(Request("PATCH", self._path, action, query, labels)),
            )
        return found

    def _remove(self) -> None:
        found = self._find()
        if found and self._change_log.may_delete_repository(self._title, _labels(found), OWNER_LABEL, self._owner):
            unless_not_found(lambda: self._operate(f"delete {self._title}", "DELETE", self._path, {}))

    def _operate(self, action: str, method: str, path: str, query: dict[str, str], body: Any = None) -> None:
        operation = self._change_log.change(
            action, lambda action: self._api.call(Request(method, path, action, query, body))
        )
        deadline = Deadline(OPERATION_SECONDS)
        while operation and not operation.get("done"):
            if not deadline.pause():
                raise Failure("Timeout", f"Cannot {action}: it is not done after {OPERATION_SECONDS} s. Run again.")
            operation = self._api.call(Request("GET", f"/v1/{operation['name']}", action))
        if operation and "error" in operation:
            del self._change_log.entries[action]
            raise Failure("OperationFailed", f"Cannot {action}: {clip(str(operation['error'].get('message')))}")

    def _find(self) -> Reply | None:
        return self._api.find(Request("GET", self._path, f"look up {self._title}"))


def repository_id(name: str) -> str:
    """A name that Google would refuse gets a hash, so that no two share a repository."""
    is_valid = re.fullmatch("[a-z][-a-z0-9]{0,62}", name)
    return name if is_valid else f"image-{re.sub('[^a-z0-9]', '-', name)[:40]}-{fingerprint(name)}"


def _labels(repository: Reply) -> dict[str, str]:
    return repository.get("labels") or {}
