"""An ECR repository for one image name."""

from __future__ import annotations

import base64

from ..change_log import ChangeLog
from ..platform import Repository
from .aws import OWNER_TAG, Aws, Reply, tag_list, tags_in


class Ecr:
    def __init__(self, aws: Aws, cluster: str, name: str, change_log: ChangeLog) -> None:
        self._aws = aws
        self._name = name
        self._change_log = change_log
        self._owner = f"{aws.region}/{cluster}"
        self._title = f"the ECR repository {name}"

    def ensure(self) -> Repository:
        # It lasts 12 hours.
        authorization = self._aws.read("log in to ECR", "ecr.get_authorization_token")["authorizationData"][0]
        user, _colon, password = base64.b64decode(authorization["authorizationToken"]).decode().partition(":")
        found = self._change_log.retry_on_conflict(self._ensure)
        predicted = f"{authorization['proxyEndpoint'].partition('://')[2]}/{self._name}"
        return Repository(found["repositoryUri"] if found else predicted, lambda: (user, password), found is not None)

    def remove(self) -> None:
        self._change_log.retry_on_conflict(self._remove)

    def _ensure(self) -> Reply | None:
        found = self._find()
        if found is None:
            tags = tag_list({**self._change_log.tags, OWNER_TAG: self._owner})
            create = self._aws.writing("ecr.create_repository", repositoryName=self._name, tags=tags)
            created = self._change_log.change(f"create {self._title}", create)
            return created and created["repository"]
        if lacking := self._change_log.lacking_on_repository(self._tags(found), OWNER_TAG, self._owner):
            tag = self._aws.writing("ecr.tag_resource", resourceArn=found["repositoryArn"], tags=tag_list(lacking))
            self._change_log.change(f"tag {self._title}", tag)
        return found

    def _remove(self) -> None:
        found = self._find()
        if found and self._change_log.may_delete_repository(self._title, self._tags(found), OWNER_TAG, self._owner):
            delete = self._aws.writing("ecr.delete_repository", repositoryName=self._name, force=True)
            self._change_log.change(f"delete {self._title}", delete)

    def _find(self) -> Reply | None:
        found = self._aws.find(f"look up {self._title}", "ecr.describe_repositories", repositoryNames=[self._name])
        return found and found["repositories"][0]

    def _tags(self, found: Reply) -> dict[str, str]:
        action = f"read the tags of {self._title}"
        return tags_in(self._aws.read(action, "ecr.list_tags_for_resource", resourceArn=found["repositoryArn"])["tags"])
