"""The `gke` adapter."""

from __future__ import annotations

import functools
import re
from typing import Any

from ...cluster.connection import Connection
from ...cluster.settings import Settings
from ...errors import Failure, InvalidArguments
from ...http.client import Request
from ...kube.objects import dig
from ...options import validated
from ..change_log import ChangeLog
from ..platform import CloudIdentity, ClusterGone, LoadBalancer, Platform, Repository, ServiceAccount
from .api import Api, Reply
from .cluster_id import ClusterId
from .credentials import Credentials
from .identity import Grants
from .registry import ArtifactRegistry

_NAMES = ("project", "location", "cluster")
_AUTH_OPTIONS: dict[str, Any] = {"type": {}, **{name: {"required": True} for name in _NAMES}}


class Gke(Platform):
    has_identities = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        auth = validated("auth", _AUTH_OPTIONS, settings.auth)
        for name in _NAMES:
            if not re.fullmatch(r"[a-z0-9][-a-z0-9.:]*", auth[name] or ""):
                raise InvalidArguments(f"auth.{name} must be a plain name in lower case, and {auth[name]!r} is not.")
        self._place = ClusterId(*(auth[name] for name in _NAMES))
        self._credentials = Credentials(settings.request_timeout)

    def connect(self) -> Connection:
        token, host = self._credentials.for_cluster, self.settings.host
        if self.settings.locates_the_server:
            return Connection({}, auth_headers=token)
        endpoints = self._cluster.get("controlPlaneEndpointsConfig")
        if dig(endpoints, "ipEndpointsConfig", "enabled") is False:
            host = host or dig(endpoints, "dnsEndpointConfig", "endpoint")
        host, ca = host or self._cluster.get("endpoint"), dig(self._cluster, "masterAuth", "clusterCaCertificate")
        if not (host and ca):
            raise Failure("Unreachable", f"{self._place} has no endpoint yet: it is {self._cluster.get('status')}.")
        has_public_certificate = re.search(r"\.gke\.goog(:443)?/?$", host)
        return Connection(
            {"server": host, "certificate-authority-data": None if has_public_certificate else ca}, auth_headers=token
        )

    def check_existence(self) -> None:
        _ = self._cluster

    def identity(self, account: ServiceAccount, desired: dict[str, Any], change_log: ChangeLog) -> CloudIdentity:
        pool = dig(self._cluster, "workloadIdentityConfig", "workloadPool")
        if not pool:
            raise Failure("IdentityUnavailable", f"{self._place} has Workload Identity Federation off. Turn it on.")
        return self._grants(account, change_log).plan(desired, pool)

    def revoke_identity(self, account: ServiceAccount, change_log: ChangeLog) -> None:
        self._grants(account, change_log).revoke()

    def repository(self, name: str, change_log: ChangeLog) -> Repository:
        registry = ArtifactRegistry(self._api("artifactregistry"), self._place, name, change_log)
        return registry.ensure(lambda: ("oauth2accesstoken", self._credentials.token()))

    def remove_repository(self, name: str, change_log: ChangeLog) -> None:
        ArtifactRegistry(self._api("artifactregistry"), self._place, name, change_log).remove()

    def load_balancer(self) -> LoadBalancer:
        return LoadBalancer(annotations={"cloud.google.com/l4-rbs": "enabled"})

    @functools.cached_property
    def _cluster(self) -> Reply:
        place = self._place
        path = f"/v1/projects/{place.project}/locations/{place.location}/clusters/{place.cluster}"
        found = self._api("container").find(Request("GET", path, f"look up the GKE cluster {place.cluster}"))
        if found is None or found.get("status") == "STOPPING":
            raise ClusterGone(str(place), is_being_deleted=found is not None)
        return found

    def _grants(self, account: ServiceAccount, change_log: ChangeLog) -> Grants:
        return Grants(self._api("cloudresourcemanager"), self._api("iam"), self._place, account, change_log)

    def _api(self, name: str) -> Api:
        return Api(name, self._credentials, self.settings.request_timeout)
