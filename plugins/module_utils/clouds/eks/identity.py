"""An IAM role for one ServiceAccount, and its Pod Identity association. docs/clouds.md has the stored format."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from ...errors import ApiError, Failure, InvalidArguments
from ...kube.objects import Object, dig, mappings
from ...options import validated
from ...plan import Action
from ...steps import independent_steps
from ...text import join_some
from ..change_log import ChangeLog
from ..platform import CloudIdentity, ServiceAccount, fingerprint
from .aws import OWNER_TAG, Aws, Reply, tag_list, tags_in

INLINE_POLICY = "windlass"
_TOKEN_VOLUME, _CREDENTIALS_VARIABLE = "eks-pod-identity-token", "AWS_CONTAINER_CREDENTIALS_FULL_URI"
_IDENTITY_OPTIONS: dict[str, Any] = {
    "managed_policies": {"type": "list", "elements": "str", "default": []},
    "statements": {"type": "list", "elements": "dict", "default": []},
    "propagation_delay": {"type": "float", "default": 10},
}


class PodIdentity:
    """The IAM role of one ServiceAccount, and the EKS Pod Identity association between the two."""

    def __init__(self, aws: Aws, cluster: str, account: ServiceAccount, change_log: ChangeLog) -> None:
        self._aws = aws
        self._cluster = cluster
        self._account = account
        self._change_log = change_log
        self._owner = "/".join((aws.region, cluster, account.namespace, account.name))
        self._name = f"windlass-{f'{account.namespace}-{account.name}'[:38]}-{fingerprint(self._owner)}"
        self._title = f"the role {self._name}"
        self._subject = f"ServiceAccount {account.namespace}/{account.name}"

    def plan(self, desired: dict[str, Any], cluster_arn: str) -> CloudIdentity:
        """Validate the option `identity`, and return the identity whose `grant` writes the role and the association."""
        desired = validated("identity", _IDENTITY_OPTIONS, desired)
        _arn, partition, _service, _region, aws_account = cluster_arn.split(":")[:5]
        policies = desired["managed_policies"] or []
        if not_arns := [policy for policy in policies if not policy.startswith("arn:")]:
            example = f"arn:{partition}:iam::aws:policy/{not_arns[0]}"
            raise InvalidArguments(f"identity.managed_policies takes ARNs, such as {example}.")
        role_arn = f"arn:{partition}:iam::{aws_account}:role/{self._name}"

        def grant() -> None:
            self._own_association(role_arn)
            self._retry(lambda: self._ensure_role(cluster_arn, set(policies), desired["statements"] or []), policies)
            # EKS takes some seconds to see a new role.
            self._change_log.retry_on_conflict(
                lambda: self._ensure_association(role_arn),
                lambda error: error.reason == "Invalid" and "role" in error.explanation.lower(),
            )

        variables = dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), self._aws.region)
        delay = desired["propagation_delay"] or 0
        return CloudIdentity(role_arn, grant, variables, propagation_delay=delay, has_credentials=_has_credentials)

    def revoke(self, with_association: bool) -> None:
        """Delete the role, and the association if `with_association`. A deleted cluster has no associations left."""
        with independent_steps() as step:
            if with_association:
                with step():
                    self._change_log.retry_on_conflict(self._remove_association)
            self._retry(self._remove_role, [])

    def _retry(self, step: Callable[[], None], policies: list[str]) -> None:
        """Run a step on the role, and repeat it on NotFound, since a new role takes time to spread through IAM.

        A NotFound for one of the `policies` is the user's mistake, and is raised at once.
        """
        self._change_log.retry_on_conflict(
            step, lambda error: error.reason == "NotFound" and not any(arn in error.explanation for arn in policies)
        )

    def _ensure_role(self, cluster_arn: str, policies: set[str], statements: list[Reply]) -> None:
        role, trust = self._role(), _document([self._trust_statement(cluster_arn)])
        if role is None:
            tags = tag_list({**self._change_log.tags, OWNER_TAG: self._owner})
            self._change(
                f"create {self._title}", "create_role", "create", AssumeRolePolicyDocument=json.dumps(trust), Tags=tags
            )
        elif not self._is_ours(role):
            raise Failure("NotOwned", f"IAM has {self._title} without our tag {OWNER_TAG}={self._owner}. Delete it.")
        else:
            if _normalized(role["AssumeRolePolicyDocument"]) != _normalized(trust):
                action = f"restore the trust policy of {self._title}"
                self._change(action, "update_assume_role_policy", PolicyDocument=json.dumps(trust))
            if missing := self._change_log.missing_tags(tags_in(role.get("Tags"))):
                tag = self._aws.prepare_write("iam.tag_role", RoleName=self._name, Tags=tag_list(missing))
                self._change_log.change(f"tag {self._title}", tag)
        self._set_permissions(role is not None, policies, statements)

    def _set_permissions(self, exists: bool, policies: set[str], statements: list[Reply]) -> None:
        """Give the role exactly these managed policies and statements. It is ours alone, so all others are removed."""
        attached = self._list("list_attached_role_policies", "AttachedPolicies") if exists else []
        present = {policy["PolicyArn"] for policy in attached}
        inline = self._list("list_role_policies", "PolicyNames") if exists else []
        detachments = {arn: partial(self._detach, arn) for arn in sorted(present - policies)}
        surplus = [name for name in inline if name != INLINE_POLICY or not statements]
        deletions = {name: partial(self._delete_inline, name) for name in surplus}
        # Additions come first, so that a misspelt one takes nothing from the running pods.
        try:
            for arn in sorted(policies - present):
                attach = partial(self._change, f"attach {arn} to {self._title}", "attach_role_policy", PolicyArn=arn)
                _add_making_room(attach, detachments)
            if statements and not (INLINE_POLICY in inline and self._has_statements(statements)):
                _add_making_room(partial(self._put_statements, statements), deletions)
        except ApiError as error:
            if detachments or deletions:
                error.msg += f" So the role still has {join_some([*detachments, *deletions])}."
            raise
        with independent_steps() as step, step():
            for remove in (*detachments.values(), *deletions.values()):
                with step():
                    remove()

    def _detach(self, arn: str) -> None:
        self._change(f"detach {arn} from {self._title}", "detach_role_policy", "delete", PolicyArn=arn)

    def _delete_inline(self, name: str) -> None:
        action = f"delete the inline policy {name} of {self._title}"
        self._change(action, "delete_role_policy", "delete", PolicyName=name)

    def _put_statements(self, statements: list[Reply]) -> None:
        action, document = f"set the statements of {self._title}", json.dumps(_document(statements))
        self._change(action, "put_role_policy", PolicyName=INLINE_POLICY, PolicyDocument=document)

    def _has_statements(self, statements: list[Reply]) -> bool:
        action = f"read the statements of {self._title}"
        stored = self._aws.read(action, "iam.get_role_policy", RoleName=self._name, PolicyName=INLINE_POLICY)
        return _normalized(stored["PolicyDocument"]) == _normalized(_document(statements))

    def _remove_role(self) -> None:
        role = self._role()
        if role and not self._is_ours(role):
            self._change_log.warn(f"IAM has {self._title} without our tag {OWNER_TAG}, so it is kept.")
        elif role:
            self._set_permissions(True, set(), [])
            self._change(f"delete {self._title}", "delete_role", "delete")

    def _ensure_association(self, role_arn: str) -> None:
        association = self._own_association(role_arn)
        if association and (settings := _foreign_settings(association)):
            # Recreate the association, because an update cannot clear the settings that are newer than botocore.
            self._delete_association(association, f", which was given {' and '.join(settings)}")
        elif association:
            if missing := self._change_log.missing_tags(association.get("tags") or {}):
                tag = self._aws.prepare_write(
                    "eks.tag_resource", resourceArn=association["associationArn"], tags=missing
                )
                self._change_log.change(f"tag the association of {self._subject}", tag)
            return
        kept = {key: value for key, value in (dig(association, "tags") or {}).items() if not key.startswith("aws:")}
        create = self._aws.prepare_write(
            "eks.create_pod_identity_association",
            **self._address(),
            roleArn=role_arn,
            tags={**kept, **self._change_log.tags, OWNER_TAG: self._owner},
        )
        self._change_log.change_permissions(
            f"associate {self._subject} with {self._title}", create, "create", grants=True
        )

    def _remove_association(self) -> None:
        association = self._association()
        if association and association["roleArn"].endswith(f":role/{self._name}"):
            self._delete_association(association)
        elif association and dig(association, "tags", OWNER_TAG) == self._owner:
            problem = (
                f"Someone gave the association of {self._subject} the role {association['roleArn']}, so it is kept"
            )
            self._change_log.warn(f"{problem}. Delete it, or remove its tag {OWNER_TAG}.")

    def _delete_association(self, association: Reply, cause: str = "") -> None:
        delete = self._aws.prepare_write("eks.delete_pod_identity_association", **self._reference(association))
        self._change_log.change_permissions(
            f"delete the association of {self._subject}{cause}", delete, "delete", grants=False
        )

    def _own_association(self, role_arn: str) -> Reply | None:
        association = self._association()
        if association and association["roleArn"] != role_arn:
            problem = f"{self._subject} is already associated with {association['roleArn']}"
            raise Failure("NotOwned", f"{problem}. Delete that association, or leave identity out to keep it.")
        return association

    def _association(self) -> Reply | None:
        action = f"look up the association of {self._subject}"
        listed = self._aws.read_pages(action, "eks.list_pod_identity_associations", "associations", **self._address())
        for summary in listed:
            # The list may still have an association that was just deleted.
            if found := self._aws.find(action, "eks.describe_pod_identity_association", **self._reference(summary)):
                return dict(found["association"])
        return None

    def _address(self) -> dict[str, str]:
        account = self._account
        return {"clusterName": self._cluster, "namespace": account.namespace, "serviceAccount": account.name}

    def _reference(self, association: Reply) -> dict[str, str]:
        return {"clusterName": self._cluster, "associationId": association["associationId"]}

    def _trust_statement(self, cluster_arn: str) -> Reply:
        """Return the trust policy's statement. Without its conditions, the role could be associated with any pod."""
        session_tags = {
            "eks-cluster-arn": cluster_arn,
            "kubernetes-namespace": self._account.namespace,
            "kubernetes-service-account": self._account.name,
        }
        return {
            "Effect": "Allow",
            "Principal": {"Service": "pods.eks.amazonaws.com"},
            "Action": ["sts:AssumeRole", "sts:TagSession"],
            "Condition": {"StringEquals": {f"aws:RequestTag/{key}": value for key, value in session_tags.items()}},
        }

    def _role(self) -> Reply | None:
        found = self._aws.find(f"look up {self._title}", "iam.get_role", RoleName=self._name)
        return found and found["Role"]

    def _is_ours(self, role: Reply) -> bool:
        return tags_in(role.get("Tags")).get(OWNER_TAG) == self._owner

    def _list(self, method: str, key: str) -> list[Any]:
        return self._aws.read_pages(f"read the policies of {self._title}", f"iam.{method}", key, RoleName=self._name)

    def _change(self, action: str, method: str, effect: Action = "update", **arguments: Any) -> None:
        write = self._aws.prepare_write(f"iam.{method}", RoleName=self._name, **arguments)
        self._change_log.change_permissions(action, write, effect, grants=effect != "delete")


def _add_making_room(add: Callable[[], None], removals: dict[str, partial[None]]) -> None:
    """Call `add`. While IAM's limit refuses it, make one of the `removals`, drop it from the dict and try again."""
    while True:
        try:
            add()
            return
        except ApiError as error:
            if not (removals and dig(error.body, "Code") == "LimitExceeded"):
                raise
        removals.pop(next(iter(removals)))()


def _foreign_settings(association: Reply) -> list[str]:
    """Return the association's settings with which pods act as another role, or cannot meet our trust policy."""
    settings = [name for name in ("targetRoleArn", "disableSessionTags", "policy") if association.get(name)]
    return settings + (["workloadIdentityConfig"] if dig(association, "workloadIdentityConfig", "enabled") else [])


def _has_credentials(pod: Object) -> bool:
    """Return whether EKS's webhook has injected credentials into the pod.

    A pod can ask the webhook to skip containers, but it gets the token's volume all the same.
    """
    volumes = [volume.get("name") for volume in mappings(dig(pod, "spec", "volumes"))]
    variables = [item.get("name") for each in pod["spec"]["containers"] for item in mappings(each.get("env"))]
    return _TOKEN_VOLUME in volumes or _CREDENTIALS_VARIABLE in variables


def _document(statements: list[Reply]) -> Reply:
    return {"Version": "2012-10-17", "Statement": statements}


def _normalized(part: Any) -> frozenset[Any]:
    """Return a policy in a form for comparing, in which order is ignored and a list of one item equals that item."""
    return frozenset(
        frozenset((key, _normalized(value)) for key, value in item.items()) if isinstance(item, dict) else repr(item)
        for item in (part if isinstance(part, list) else [part])
    )
