"""The `gke` adapter: the cluster's endpoint, and its images' repositories in Artifact Registry."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ...cluster.connection import bearer
from ...cluster.settings import Settings
from ...errors import Failure, InvalidArguments, unless_not_found
from ...http.client import Request
from ...http.retry import Deadline
from ...kube.objects import dig
from ...options import validated
from ...text import clip
from ..change_log import ChangeLog
from ..cloud import Cloud
from ..platform import CloudIdentity, ClusterGone, LoadBalancer, Repository, ServiceAccount, fingerprint
from .api import GoogleClient, Reply
from .credentials import Credentials
from .identity import WorkloadIdentity, call_expecting

OWNER_LABEL = "windlass-owner"
METADATA_SERVER_LABEL = "iam.gke.io/gke-metadata-server-enabled"
OPERATION_SECONDS = 300
_NAMES = ("project", "location", "cluster")
_AUTH_OPTIONS: dict[str, Any] = {"type": {}, **{name: {"required": True} for name in _NAMES}}


@dataclass(frozen=True)
class ClusterId:
    """The project, location and name that identify a GKE cluster."""

    project: str
    location: str
    cluster: str

    @property
    def region(self) -> str:
        """The cluster's region, also if its location is a zone."""
        return re.sub(r"-[a-z]$", "", self.location)

    def hash_of(self, *names: str) -> str:
        """Return the hash that marks a grant or a repository as this cluster's."""
        return fingerprint(self.project, self.location, self.cluster, *names)

    def __str__(self) -> str:
        return f"The GKE cluster {self.cluster} in {self.project}, {self.location}"


class Gke(Cloud):
    """The adapter for a cluster in GKE, with Workload Identity Federation and Artifact Registry."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        auth = validated("auth", _AUTH_OPTIONS, settings.auth)
        for name in _NAMES:
            if not re.fullmatch(r"[a-z0-9][-a-z0-9.:]*", auth[name] or ""):
                raise InvalidArguments(f"auth.{name} must be a plain name in lower case, and {auth[name]!r} is not.")
        self._cluster_id = ClusterId(*(auth[name] for name in _NAMES))
        self._credentials = Credentials(settings.request_timeout)

    def identity(self, account: ServiceAccount, desired: dict[str, Any], change_log: ChangeLog) -> CloudIdentity:
        pool = dig(self._cluster, "workloadIdentityConfig", "workloadPool")
        if not pool:
            raise Failure(
                "IdentityUnavailable", f"{self._cluster_id} has Workload Identity Federation off. Turn it on."
            )
        identity = self._workload_identity(account, change_log).plan(desired, pool)
        # In a node pool without the metadata server, a pod acts as its node. Autopilot has no such pool, and refuses
        # the label.
        is_autopilot = dig(self._cluster, "autopilot", "enabled")
        return identity if is_autopilot else replace(identity, node_selector={METADATA_SERVER_LABEL: "true"})

    def revoke_identity(self, account: ServiceAccount, change_log: ChangeLog) -> None:
        self._workload_identity(account, change_log).revoke()

    def repository(self, name: str, change_log: ChangeLog) -> Repository:
        registry = ArtifactRegistry(self._api("artifactregistry"), self._cluster_id, name, change_log)
        return registry.ensure(lambda: ("oauth2accesstoken", self._credentials.token()))

    def remove_repository(self, name: str, change_log: ChangeLog) -> None:
        ArtifactRegistry(self._api("artifactregistry"), self._cluster_id, name, change_log).remove()

    def load_balancer(self) -> LoadBalancer:
        return LoadBalancer(annotations={"cloud.google.com/l4-rbs": "enabled"})

    def _endpoint(self) -> tuple[dict[str, Any], str]:
        host = self.settings.host
        endpoints = self._cluster.get("controlPlaneEndpointsConfig")
        if dig(endpoints, "ipEndpointsConfig", "enabled") is False:
            host = host or dig(endpoints, "dnsEndpointConfig", "endpoint")
        host, ca = host or self._cluster.get("endpoint"), dig(self._cluster, "masterAuth", "clusterCaCertificate")
        if not (host and ca):
            raise Failure(
                "Unreachable", f"{self._cluster_id} has no endpoint yet: it is {self._cluster.get('status')}."
            )
        has_public_certificate = re.search(r"\.gke\.goog(:443)?/?$", host)
        cluster = {"server": host, "certificate-authority-data": None if has_public_certificate else ca}
        return cluster, self._cluster.get("name", "")

    def _auth_headers(self, rejected: bool) -> dict[str, str]:
        return bearer(self._credentials.token(rejected))

    @functools.cached_property
    def _cluster(self) -> Reply:
        cluster_id = self._cluster_id
        path = f"/v1/projects/{cluster_id.project}/locations/{cluster_id.location}/clusters/{cluster_id.cluster}"
        request = Request("GET", path, f"look up the GKE cluster {cluster_id.cluster}")
        found = unless_not_found(lambda: call_expecting(self._api("container"), request, "selfLink", "endpoint"))
        if found is None or found.get("status") == "STOPPING":
            raise ClusterGone(str(cluster_id), is_being_deleted=found is not None)
        return found

    def _workload_identity(self, account: ServiceAccount, change_log: ChangeLog) -> WorkloadIdentity:
        cluster_id, projects, iam = self._cluster_id, self._api("cloudresourcemanager"), self._api("iam")
        owner = cluster_id.hash_of(account.namespace, account.name)
        return WorkloadIdentity(projects, iam, cluster_id.project, account, owner, change_log)

    def _api(self, name: str) -> GoogleClient:
        return GoogleClient(name, self._credentials, self.settings.request_timeout)


class ArtifactRegistry:
    """The repository for one image name, in the cluster's region."""

    def __init__(self, api: GoogleClient, cluster_id: ClusterId, name: str, change_log: ChangeLog) -> None:
        self._api = api
        self._name = name
        self._change_log = change_log
        self._id = repository_id(name)
        self._owner = f"windlass-{cluster_id.hash_of(name)}"
        self._collection = f"/v1/projects/{cluster_id.project}/locations/{cluster_id.region}/repositories"
        self._path = f"{self._collection}/{self._id}"
        self._default_uri = f"{cluster_id.region}-docker.pkg.dev/{cluster_id.project.replace(':', '/')}/{self._id}"
        self._title = f"the Artifact Registry repository {self._id}"

    def ensure(self, login: Callable[[], tuple[str, str]]) -> Repository:
        """Create the repository or add its missing labels, and return the image's address with `login`."""
        found = self._change_log.retry_on_conflict(self._ensure)
        return Repository(f"{dig(found, 'registryUri') or self._default_uri}/{self._name}", login, found is not None)

    def remove(self) -> None:
        """Delete the repository with all its images, if it was made for this cluster and is not shared."""
        self._change_log.retry_on_conflict(self._remove)

    def _ensure(self) -> Reply | None:
        found = self._find()
        if found is None:
            body = {"format": "DOCKER", "labels": {**self._change_log.tags, OWNER_LABEL: self._owner}}
            self._run_operation(f"create {self._title}", "POST", self._collection, {"repositoryId": self._id}, body)
            return self._find()
        if found.get("format") != "DOCKER":
            raise Failure("NotOwned", f"There is {self._title}, for {found.get('format')}. Choose another name.")
        if missing := self._change_log.missing_repository_tags(_labels(found), OWNER_LABEL, self._owner):
            labels, query = {"labels": {**_labels(found), **missing}}, {"updateMask": "labels"}
            self._change_log.change(
                f"label {self._title}",
                lambda action: call_expecting(self._api, Request("PATCH", self._path, action, query, labels), "format"),
            )
        return found

    def _remove(self) -> None:
        found = self._find()
        if found and self._change_log.may_delete_repository(self._title, _labels(found), OWNER_LABEL, self._owner):
            unless_not_found(lambda: self._run_operation(f"delete {self._title}", "DELETE", self._path, {}))

    def _run_operation(self, action: str, method: str, path: str, query: dict[str, str], body: Any = None) -> None:
        operation = self._change_log.change(
            action,
            lambda action: call_expecting(self._api, Request(method, path, action, query, body), "name", "done"),
            "delete" if method == "DELETE" else "create",
        )
        deadline = Deadline(OPERATION_SECONDS)
        while operation and not operation.get("done"):
            if not deadline.pause():
                raise Failure("Timeout", f"Cannot {action}: it is not done after {OPERATION_SECONDS} s. Run again.")
            operation = call_expecting(self._api, Request("GET", f"/v1/{operation['name']}", action), "name", "done")
        if operation and "error" in operation:
            del self._change_log.entries[action]
            raise Failure("OperationFailed", f"Cannot {action}: {clip(str(operation['error'].get('message')))}")

    def _find(self) -> Reply | None:
        return unless_not_found(
            lambda: call_expecting(self._api, Request("GET", self._path, f"look up {self._title}"), "format")
        )


def repository_id(name: str) -> str:
    """Return the repository's ID for an image name: the name itself, if Google accepts it as an ID.

    Otherwise the ID includes a hash of the name, so that no two names share an ID.
    """
    is_valid = re.fullmatch("[a-z][-a-z0-9]{0,62}", name)
    return name if is_valid else f"image-{re.sub('[^a-z0-9]', '-', name)[:40]}-{fingerprint(name)}"


def _labels(repository: Reply) -> dict[str, str]:
    return repository.get("labels") or {}
