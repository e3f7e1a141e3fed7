"""The `eks` adapter: the cluster's endpoint and token, and its images' repositories in ECR."""

from __future__ import annotations

import base64
import functools
import re
from typing import Any

from ...cluster.auth.logins import SharedLogin, login_key
from ...cluster.connection import bearer
from ...cluster.settings import Settings
from ...errors import Failure, InvalidArguments
from ...kube.objects import dig
from ...options import validated
from ..change_log import ChangeLog
from ..cloud import Cloud
from ..platform import CloudIdentity, ClusterGone, LoadBalancer, Repository, ServiceAccount
from .aws import OWNER_TAG, Aws, Reply, tag_list, tags_in
from .identity import PodIdentity

# EKS accepts a token for 15 minutes, whatever its own expiry says.
TOKEN_SECONDS = 300
_AUTH_OPTIONS: dict[str, Any] = {"type": {}, "cluster": {"required": True}, "region": {}, "profile": {}}


class Eks(Cloud):
    """The adapter for a cluster in Amazon EKS, with Pod Identity and ECR."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        auth = validated("auth", _AUTH_OPTIONS, settings.auth)
        self._name: str = auth["cluster"]
        if not re.fullmatch(r"[0-9A-Za-z][-\w]*", self._name or ""):
            raise InvalidArguments(f"auth.cluster must be an EKS cluster's name, and {self._name!r} is not.")
        self._auth = auth
        self._token = SharedLogin(login_key(["token", settings.auth]), self._new_token, settings.request_timeout)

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

    @functools.cached_property
    def _aws(self) -> Aws:
        """The AWS client. It is made on first use, as a task with a cached token and endpoint needs no botocore."""
        return Aws(self._auth["region"], self._auth["profile"] or None, self.settings.request_timeout)

    @property
    def _title(self) -> str:
        return f"The EKS cluster {self._name} in {self._aws.region}"

    def _endpoint(self) -> tuple[dict[str, Any], str]:
        endpoint, ca = self._cluster.get("endpoint"), dig(self._cluster, "certificateAuthority", "data")
        if not (endpoint and ca):
            raise Failure("Unreachable", f"{self._title} has no endpoint yet: it is {self._cluster.get('status')}.")
        return {"server": endpoint, "certificate-authority-data": ca}, self._name

    def _auth_headers(self, rejected: bool) -> dict[str, str]:
        return bearer(self._token.current(rejected))

    @property
    def _cluster(self) -> Reply:
        if self._described is None or self._described["status"] == "DELETING":
            raise ClusterGone(self._title, is_being_deleted=self._described is not None)
        return self._described

    @functools.cached_property
    def _described(self) -> Reply | None:
        found = self._aws.find(f"look up the EKS cluster {self._name}", "eks.describe_cluster", name=self._name)
        return found and found["cluster"]

    def _new_token(self, rejected: bool) -> tuple[str, float]:
        """Return a new token for the cluster, and the seconds for which to keep it.

        The token is a presigned GetCallerIdentity URL, which the cluster sends to STS to learn who we are.
        """
        if rejected:
            self._aws.keys.forget()

        def name_the_cluster(request: Any, **_context: Any) -> None:
            request.headers["x-k8s-aws-id"] = self._name

        def presign() -> str:
            sts = self._aws.client("sts")
            sts.meta.events.register("before-sign.sts.GetCallerIdentity", name_the_cluster, unique_id="cluster")
            return str(sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET"))

        url = self._aws.run_locally(f"sign a token for the EKS cluster {self._name}", presign)
        return f"k8s-aws-v1.{base64.urlsafe_b64encode(url.encode()).decode().rstrip('=')}", TOKEN_SECONDS


class Ecr:
    """The ECR repository for one image name."""

    def __init__(self, aws: Aws, cluster: str, name: str, change_log: ChangeLog) -> None:
        self._aws = aws
        self._name = name
        self._change_log = change_log
        self._owner = f"{aws.region}/{cluster}"
        self._title = f"the ECR repository {name}"

    def ensure(self) -> Repository:
        """Create the repository or add its missing tags, and return its address with a login."""
        # The token lasts 12 hours.
        authorization = self._aws.read("log in to ECR", "ecr.get_authorization_token")["authorizationData"][0]
        user, _colon, password = base64.b64decode(authorization["authorizationToken"]).decode().partition(":")
        found = self._change_log.retry_on_conflict(self._ensure)
        predicted = f"{authorization['proxyEndpoint'].partition('://')[2]}/{self._name}"
        return Repository(found["repositoryUri"] if found else predicted, lambda: (user, password), found is not None)

    def remove(self) -> None:
        """Delete the repository with all its images, if it was made for this cluster and is not shared."""
        self._change_log.retry_on_conflict(self._remove)

    def _ensure(self) -> Reply | None:
        found = self._find()
        if found is None:
            tags = tag_list({**self._change_log.tags, OWNER_TAG: self._owner})
            create = self._aws.prepare_write("ecr.create_repository", repositoryName=self._name, tags=tags)
            created = self._change_log.change(f"create {self._title}", create, "create")
            return created and created["repository"]
        if missing := self._change_log.missing_repository_tags(self._tags(found), OWNER_TAG, self._owner):
            tag = self._aws.prepare_write(
                "ecr.tag_resource", resourceArn=found["repositoryArn"], tags=tag_list(missing)
            )
            self._change_log.change(f"tag {self._title}", tag)
        return found

    def _remove(self) -> None:
        found = self._find()
        if found and self._change_log.may_delete_repository(self._title, self._tags(found), OWNER_TAG, self._owner):
            delete = self._aws.prepare_write("ecr.delete_repository", repositoryName=self._name, force=True)
            self._change_log.change(f"delete {self._title}", delete, "delete")

    def _find(self) -> Reply | None:
        found = self._aws.find(f"look up {self._title}", "ecr.describe_repositories", repositoryNames=[self._name])
        return found and found["repositories"][0]

    def _tags(self, found: Reply) -> dict[str, str]:
        action = f"read the tags of {self._title}"
        return tags_in(self._aws.read(action, "ecr.list_tags_for_resource", resourceArn=found["repositoryArn"])["tags"])
