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
from .policy import Grant, Policy, Wanted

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
    """`owner` is the hash in this ServiceAccount's marks."""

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
        namespace, name, subjects = self._account.namespace, self._account.name, self._subjects(pool)
        member = f"serviceAccount:{email}" if email else f"{subjects}/ns/{namespace}/sa/{name}"
        in_project = Wanted(frozenset(Grant(role, member) for role in roles), email, subjects)
        impersonation = Grant(IMPERSONATION_ROLE, f"serviceAccount:{pool}[{namespace}/{name}]")
        grant = partial(self._grant, in_project, Wanted(frozenset([impersonation]), subjects=subjects))
        return CloudIdentity(
            member,
            lambda: self._change_log.retry_on_conflict(grant, partial(_says_missing, email)),
            {"GOOGLE_CLOUD_PROJECT": self._project},
            {"iam.gke.io/gcp-service-account": email} if email else {},
            propagation_delay=desired["propagation_delay"] or 0,
        )

    def revoke(self) -> None:
        def revoke() -> None:
            project = self._read_project()
            with independent_steps() as step:
                self._leave_other_accounts(project, Wanted(), step)

        self._change_log.retry_on_conflict(revoke)

    def _grant(self, in_project: Wanted, on_account: Wanted) -> None:
        """A service account is noted before the grant on it. Until that is made, the pods keep what they have."""
        project, email = self._read_project(), in_project.account
        if email:
            account, policy = self._read_account(email), project.policy
            if email not in policy.noted_accounts:
                self._set(
                    project, replace(in_project, grants=in_project.grants | policy.own_grants), policy.noted_accounts
                )
            self._set(account, on_account)
        with independent_steps() as step:
            self._leave_other_accounts(project, in_project, step)

    def _leave_other_accounts(self, project: _Resource, in_project: Wanted, step: Step) -> None:
        """Revoke on each noted service account that is not wanted, and then drop the notes of those that are done."""
        still_noted = project.policy.noted_accounts - {in_project.account}
        for email in sorted(still_noted):
            with step():
                if account := unless_not_found(partial(self._read_account, email)):
                    self._set(account, Wanted())
                still_noted.remove(email)
        self._set(project, in_project, still_noted)

    def _set(self, resource: _Resource, wanted: Wanted, still_noted: Collection[str] = ()) -> None:
        old, new = resource.policy, resource.policy.with_only(wanted, still_noted)
        if not new.differs_from(old):
            return
        granted, revoked = new.grants - old.grants, old.grants - new.grants
        steps = [f"grant {grant.role}{_account_after('to', grant)}" for grant in sorted(granted)]
        steps += [f"revoke {grant.role}{_account_after('from', grant)}" for grant in sorted(revoked)]
        steps += [f"drop our condition from {grant.role}" for grant in sorted(old.conditional_grants & new.grants)]
        action = f"{', '.join(steps) or self._bookkeeping(old, new)} on {resource.title}"

        def write(action: str) -> Reply:
            # The etag makes the write fail if anyone has written since our read.
            request = Request("POST", f"{resource.path}:setIamPolicy", action, body={"policy": new.reply})
            return call(resource.api, request, "etag")

        # A grant that another workload has just made takes as long to come into effect as one of ours.
        if (gained := new.own_grants - old.own_grants) or revoked:
            written = self._change_log.change_rights(action, write, "delete" if revoked else "create", bool(gained))
        else:
            written = self._change_log.change(action, write)
        resource.policy = replace(new, reply=written or new.reply)

    def _bookkeeping(self, old: Policy, new: Policy) -> str:
        verb = "add" if new.entries - old.entries else "remove"
        return f"{verb} marks of {self._account.namespace}/{self._account.name}"

    def _read_project(self) -> _Resource:
        path, title = f"/v3/projects/{self._project}", f"project {self._project}"
        body = {"options": {"requestedPolicyVersion": 3}}
        request = Request("POST", f"{path}:getIamPolicy", f"read the policy of {title}", body=body, only_reads=True)
        return _Resource(self._projects, path, title, Policy(call(self._projects, request, "etag"), self._owner))

    def _read_account(self, email: str) -> _Resource:
        action, query = f"read the policy of {email}", {"options.requestedPolicyVersion": 3}
        request = Request("POST", f"{_ACCOUNTS}{email}:getIamPolicy", action, query, only_reads=True)
        try:
            return _Resource(self._iam, _ACCOUNTS + email, email, Policy(call(self._iam, request, "etag"), self._owner))
        except ApiError as error:
            if error.reason == "Forbidden" and self._is_missing(email):
                error.reason, error.msg = "NotFound", f"Cannot {action}: there is no such service account."
            raise

    def _is_missing(self, email: str) -> bool:
        """Whether the account's own project says so. Under the project `-`, Google answers 403 for a missing one."""
        if home := _PROJECT_IN_EMAIL.search(email):
            try:
                self._iam.call(Request("GET", f"/v1/projects/{home[1]}/serviceAccounts/{email}", f"look up {email}"))
            except ApiError as error:
                return error.reason == "NotFound"
        return False

    def _subjects(self, pool: str) -> str:
        request = Request("GET", f"/v3/projects/{self._project}", f"look up project {self._project}")
        numbered = call(self._projects, request, "name")["name"]
        return f"principal://iam.googleapis.com/{numbered}/locations/global/workloadIdentityPools/{pool}/subject"


def call(api: GoogleClient, request: Request, *keys: str) -> Reply:
    """The reply, which must have one of the keys. Other JSON would pass for an empty policy or a finished write."""
    reply = api.call(request)
    if reply.keys().isdisjoint(keys):
        raise unexpected_reply(request.action, request.writes)
    return reply


def _account_after(preposition: str, grant: Grant) -> str:
    """Name the member unless it is the workload's own ServiceAccount."""
    return f" {preposition} {grant.member.removeprefix('serviceAccount:')}" if "@" in grant.member else ""


def _says_missing(email: str | None, error: ApiError) -> bool:
    """Whether Google does not know the service account. Of a new one it says so for a while, and each API by itself."""
    is_refused_member = error.reason == "Invalid" and f"{email} does not exist" in error.explanation
    return bool(email) and (is_refused_member or error.reason == "NotFound")
