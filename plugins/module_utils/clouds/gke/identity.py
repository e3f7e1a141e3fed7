"""IAM role bindings for one ServiceAccount: in the project, and on the service account that it acts as."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...errors import ApiError, InvalidArguments, unless_not_found
from ...http.client import Request
from ...options import validated
from ...steps import Step, independent_steps
from ..change_log import ChangeLog
from ..platform import CloudIdentity, ServiceAccount, unexpected_reply
from .api import GoogleClient, Reply
from .policy import Grant, Policy, WantedGrants

IMPERSONATION_ROLE = "roles/iam.workloadIdentityUser"
_ACCOUNTS = "/v1/projects/-/serviceAccounts/"
_EMAIL = re.compile(r"[-a-z0-9]+@[-a-z0-9.]+\.gserviceaccount\.com")
_PROJECT_IN_EMAIL = re.compile(r"@([-a-z0-9]+)\.iam\.gserviceaccount\.com$")
_IDENTITY_OPTIONS: dict[str, Any] = {
    "roles": {"type": "list", "elements": "str", "default": []},
    "service_account": {},
    "propagation_delay": {"type": "float", "default": 120},
}


@dataclass
class _Resource:
    """A project or a service account, with its policy as it was last read or written."""

    api: GoogleClient
    path: str
    title: str
    policy: Policy


class WorkloadIdentity:
    """The IAM grants of one Kubernetes ServiceAccount. `owner` is the hash that identifies it in its marks."""

    def __init__(
        self,
        projects: GoogleClient,
        iam: GoogleClient,
        project: str,
        account: ServiceAccount,
        owner: str,
        change_log: ChangeLog,
    ) -> None:
        self._projects = projects
        self._iam = iam
        self._project = project
        self._account = account
        self._change_log = change_log
        self._owner = owner

    def plan(self, desired: dict[str, Any], pool: str) -> CloudIdentity:
        """Validate the option `identity`, and return the identity whose `grant` writes the role bindings."""
        desired = validated("identity", _IDENTITY_OPTIONS, desired)
        roles, email = desired["roles"] or [], desired["service_account"]
        for role in roles:
            if role == "roles/owner":
                raise InvalidArguments(
                    "identity.roles: Google gives roles/owner to no principal of a pool. Use another."
                )
            if not re.fullmatch(r"((projects|organizations)/[^/]+/)?roles/[\w.]+", role):
                raise InvalidArguments(f"identity.roles takes full names such as roles/pubsub.viewer, not {role!r}.")
        if email is not None and not _EMAIL.fullmatch(email):
            raise InvalidArguments(f"identity.service_account must be a service account's address, not {email!r}.")
        namespace, name, subjects = self._account.namespace, self._account.name, self._subject_prefix(pool)
        member = f"serviceAccount:{email}" if email else f"{subjects}/ns/{namespace}/sa/{name}"
        in_project = WantedGrants(frozenset(Grant(role, member) for role in roles), email, subjects)
        impersonation = Grant(IMPERSONATION_ROLE, f"serviceAccount:{pool}[{namespace}/{name}]")
        grant = partial(self._grant, in_project, WantedGrants(frozenset([impersonation]), subjects=subjects))
        return CloudIdentity(
            member,
            lambda: self._change_log.retry_on_conflict(grant, partial(_says_missing, email)),
            {"GOOGLE_CLOUD_PROJECT": self._project},
            {"iam.gke.io/gcp-service-account": email} if email else {},
            propagation_delay=desired["propagation_delay"] or 0,
        )

    def revoke(self) -> None:
        """Revoke the workload's grants on each noted service account and in the project."""

        def revoke() -> None:
            project = self._read_project()
            with independent_steps() as step:
                self._leave_other_accounts(project, WantedGrants(), step)

        self._change_log.retry_on_conflict(revoke)

    def _grant(self, in_project: WantedGrants, on_account: WantedGrants) -> None:
        """Write the wanted grants on the service account and in the project, and revoke the workload's others.

        The service account is noted in the project before the grant on it is made. Until then, the pods keep the grants
        that they have.
        """
        project, email = self._read_project(), in_project.account
        if email:
            account, policy = self._read_account(email), project.policy
            if email not in policy.noted_accounts:
                self._set_policy(
                    project, replace(in_project, grants=in_project.grants | policy.own_grants), policy.noted_accounts
                )
            self._set_policy(account, on_account)
        with independent_steps() as step:
            self._leave_other_accounts(project, in_project, step)

    def _leave_other_accounts(self, project: _Resource, in_project: WantedGrants, step: Step) -> None:
        """Revoke the grants on each noted service account that is not wanted, and then write the project's policy.

        An account's note is dropped only if revoking on it has worked.
        """
        still_noted = project.policy.noted_accounts - {in_project.account}
        for email in sorted(still_noted):
            with step():
                if account := unless_not_found(partial(self._read_account, email)):
                    self._set_policy(account, WantedGrants())
                still_noted.remove(email)
        self._set_policy(project, in_project, still_noted)

    def _set_policy(self, resource: _Resource, wanted: WantedGrants, still_noted: Collection[str] = ()) -> None:
        old, new = resource.policy, resource.policy.with_only(wanted, still_noted)
        if not new.differs_from(old):
            return
        granted, revoked = new.grants - old.grants, old.grants - new.grants
        steps = [f"grant {grant.role}{_member_phrase('to', grant)}" for grant in sorted(granted)]
        steps += [f"revoke {grant.role}{_member_phrase('from', grant)}" for grant in sorted(revoked)]
        steps += [f"drop our condition from {grant.role}" for grant in sorted(old.conditional_grants & new.grants)]
        action = f"{', '.join(steps) or self._describe_mark_change(old, new)} on {resource.title}"

        def write(action: str) -> Reply:
            # The etag makes the write fail if anyone has written since our read.
            request = Request("POST", f"{resource.path}:setIamPolicy", action, body={"policy": new.reply})
            return call_expecting(resource.api, request, "etag")

        # A grant that another workload has just made takes as long to come into effect as one of ours.
        if (gained := new.own_grants - old.own_grants) or revoked:
            written = self._change_log.change_permissions(
                action, write, "delete" if revoked else "create", bool(gained)
            )
        else:
            written = self._change_log.change(action, write)
        resource.policy = replace(new, reply=written or new.reply)

    def _describe_mark_change(self, old: Policy, new: Policy) -> str:
        verb = "add" if new.entries - old.entries else "remove"
        return f"{verb} marks of {self._account.namespace}/{self._account.name}"

    def _read_project(self) -> _Resource:
        path, title = f"/v3/projects/{self._project}", f"project {self._project}"
        body = {"options": {"requestedPolicyVersion": 3}}
        request = Request("POST", f"{path}:getIamPolicy", f"read the policy of {title}", body=body, only_reads=True)
        return _Resource(
            self._projects, path, title, Policy(call_expecting(self._projects, request, "etag"), self._owner)
        )

    def _read_account(self, email: str) -> _Resource:
        action, query = f"read the policy of {email}", {"options.requestedPolicyVersion": 3}
        request = Request("POST", f"{_ACCOUNTS}{email}:getIamPolicy", action, query, only_reads=True)
        try:
            return _Resource(
                self._iam, _ACCOUNTS + email, email, Policy(call_expecting(self._iam, request, "etag"), self._owner)
            )
        except ApiError as error:
            if error.reason == "Forbidden" and self._is_missing(email):
                error.reason, error.msg = "NotFound", f"Cannot {action}: there is no such service account."
            raise

    def _is_missing(self, email: str) -> bool:
        """Return whether the service account's own project says that the account does not exist.

        Under the wildcard project `-`, Google answers 403 for a missing account.
        """
        if home := _PROJECT_IN_EMAIL.search(email):
            try:
                self._iam.call(Request("GET", f"/v1/projects/{home[1]}/serviceAccounts/{email}", f"look up {email}"))
            except ApiError as error:
                return error.reason == "NotFound"
        return False

    def _subject_prefix(self, pool: str) -> str:
        request = Request("GET", f"/v3/projects/{self._project}", f"look up project {self._project}")
        numbered = call_expecting(self._projects, request, "name")["name"]
        return f"principal://iam.googleapis.com/{numbered}/locations/global/workloadIdentityPools/{pool}/subject"


def call_expecting(api: GoogleClient, request: Request, *keys: str) -> Reply:
    """Send the request and return its reply, which must have one of the `keys`.

    Any other JSON would pass for an empty policy or a finished write.
    """
    reply = api.call(request)
    if reply.keys().isdisjoint(keys):
        raise unexpected_reply(request.action, request.writes)
    return reply


def _member_phrase(preposition: str, grant: Grant) -> str:
    """Return " to MEMBER" or " from MEMBER" for a message, or "" for the workload's own ServiceAccount."""
    return f" {preposition} {grant.member.removeprefix('serviceAccount:')}" if "@" in grant.member else ""


def _says_missing(email: str | None, error: ApiError) -> bool:
    """Return whether the error says that Google does not know the service account.

    Google says so of a new account for a while, and each API learns of the account at its own time.
    """
    is_refused_member = error.reason == "Invalid" and f"{email} does not exist" in error.explanation
    return bool(email) and (is_refused_member or error.reason == "NotFound")
