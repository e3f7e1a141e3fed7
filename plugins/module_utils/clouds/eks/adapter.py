"""The `eks` adapter."""

from __future__ import annotations

import base64
import functools
import re
from typing import Any

from ...cluster.connection import Connection, renewed_token
from ...cluster.settings import Settings
from ...errors import Failure, InvalidArguments
from ...kube.objects import dig
from ...options import validated
from ..change_log import ChangeLog
from ..platform import CloudIdentity, ClusterGone, LoadBalancer, Platform, Repository, ServiceAccount
from .aws import Aws, Reply
from .identity import PodIdentity
from .registry import Ecr

# EKS accepts a token for 15 minutes, whatever its own expiry says.
TOKEN_SECONDS = 300
_AUTH_OPTIONS: dict[str, Any] = {"type": {}, "cluster": {"required": True}, "region": {}, "profile": {}}


class Eks(Platform):
    has_identities = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        auth = validated("auth", _AUTH_OPTIONS, settings.auth)
        self._name: str = auth["cluster"]
        if not re.fullmatch(r"[0-9A-Za-z][-\w]*", self._name or ""):
            raise InvalidArguments(f"auth.cluster must be an EKS cluster's name, and {self._name!r} is not.")
        self._aws = Aws(auth["region"], auth["profile"] or None, settings.request_timeout)
        self._title = f"The EKS cluster {self._name} in {self._aws.region}"

    def connect(self) -> Connection:
        token = renewed_token(self._token, TOKEN_SECONDS)
        if self.settings.locates_the_server:
            return Connection({}, auth_headers=token)
        endpoint, ca = self._cluster.get("endpoint"), dig(self._cluster, "certificateAuthority", "data")
        if not (endpoint and ca):
            raise Failure("Unreachable", f"{self._title} has no endpoint yet: it is {self._cluster.get('status')}.")
        return Connection({"server": endpoint, "certificate-authority-data": ca}, auth_headers=token)

    def check_existence(self) -> None:
        _ = self._cluster

    def identity(self, account: ServiceAccount, desired: dict[str, Any], change_log: ChangeLog) -> CloudIdentity:
        return PodIdentity(self._aws, self._name, account, change_log).plan(desired, self._cluster["arn"])

    def revoke_identity(self, account: ServiceAccount, change_log: ChangeLog) -> None:
        is_gone = self._described is None or self._described["status"] == "DELETING"
        PodIdentity(self._aws, self._name, account, change_log).revoke(with_association=not is_gone)

    def repository(self, name: str, change_log: ChangeLog) -> Repository:
        return Ecr(self._aws, self._name, name, change_log).ensure()

    def remove_repository(self, name: str, change_log: ChangeLog) -> None:
        Ecr(self._aws, self._name, name, change_log).remove()

    def load_balancer(self) -> LoadBalancer:
        is_auto_mode = dig(self._cluster, "kubernetesNetworkConfig", "elasticLoadBalancing", "enabled")
        return LoadBalancer("eks.amazonaws.com/nlb" if is_auto_mode else None)

    @property
    def _cluster(self) -> Reply:
        if self._described is None or self._described["status"] == "DELETING":
            raise ClusterGone(self._title, is_being_deleted=self._described is not None)
        return self._described

    @functools.cached_property
    def _described(self) -> Reply | None:
        found = self._aws.find(f"look up the EKS cluster {self._name}", "eks.describe_cluster", name=self._name)
        return found and found["cluster"]

    def _token(self) -> str:
        """A signed request that tells who we are. The cluster sends it to STS; we never do."""

        def name_the_cluster(request: Any, **_context: Any) -> None:
            request.headers["x-k8s-aws-id"] = self._name

        def presign() -> str:
            sts = self._aws.client("sts")
            sts.meta.events.register("before-sign.sts.GetCallerIdentity", name_the_cluster, unique_id="cluster")
            return str(sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET"))

        url = self._aws.locally(f"sign a token for the EKS cluster {self._name}", presign)
        return f"k8s-aws-v1.{base64.urlsafe_b64encode(url.encode()).decode().rstrip('=')}"
