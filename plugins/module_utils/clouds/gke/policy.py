"""One workload's grants in an IAM policy, and the marks that record them. docs/clouds.md has the stored format.

A *mark* is one more principal of the granted role: a ServiceAccount in a namespace whose name has a dot, which
Kubernetes never allows. So it is written in the same request as the grant, outlives the cluster, and gives nobody
anything. A condition could record a grant too, but one condition makes gcloud refuse every other script's change to the
policy.

A *note* is a mark in the project's policy that names a service account whose own policy has a grant of ours.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from ...kube.objects import dig
from ..platform import fingerprint
from .api import Reply

# The role in which notes are stored.
NOTE_ROLE = "roles/serviceusage.serviceUsageViewer"
_MARK = re.compile(r"principal://.*/subject/ns/windlass\.(?P<owner>[0-9a-f]{16})/sa/(?P<name>[-a-z0-9.]+)")
_DELETED = re.compile(r"deleted:(serviceAccount:.+)\?uid=\d+")
# The condition of a note in format version 1.
_NEVER = 'request.time < timestamp("2000-01-01T00:00:00Z")'


class Grant(NamedTuple):
    """One member in one role of an IAM policy."""

    role: str
    member: str


class _OwnerMark(NamedTuple):
    """A parsed mark. `owner` is the hash of the workload that it belongs to.

    `name` is the hash of the member that has the role. In a note, it is an email address with a dot in place of the @.
    """

    entry: Grant
    owner: str
    name: str


@dataclass(frozen=True)
class WantedGrants:
    """The grants that a workload is to have in one policy, and the service account to note there, if any.

    `subjects` is the prefix of the principals in the workload identity pool.
    """

    grants: frozenset[Grant] = frozenset()
    account: str | None = None
    subjects: str = ""


@dataclass(frozen=True)
class Policy:
    """An IAM policy as Google sent it, seen by the workload whose hash is `owner`."""

    reply: Reply
    owner: str

    @property
    def entries(self) -> set[Grant]:
        """Each role and member without a condition, marks included."""
        return _entries([binding for binding in self._bindings if not binding.get("condition")])

    @property
    def grants(self) -> set[Grant]:
        """The grants that are in force, without the marks and without grants that have someone else's condition."""
        return {entry for entry in self.entries if not _MARK.fullmatch(entry.member)} | self.conditional_grants

    @property
    def own_grants(self) -> set[Grant]:
        """The grants that this workload has marked as its own, in either format version."""
        marked = {(mark.entry.role, mark.name) for mark in self._marks if mark.owner == self.owner}
        return {
            grant for grant in self.entries if (grant.role, fingerprint(grant.member)) in marked
        } | self.conditional_grants

    @property
    def conditional_grants(self) -> set[Grant]:
        """This workload's grants in format version 1, whose mark is the title of a condition that always holds."""
        return _entries([each for each in self._bindings if self._has_our_title(each) and not _is_note(each)])

    @property
    def noted_accounts(self) -> set[str]:
        """The email addresses of the service accounts in this workload's notes, in either format version."""
        notes = [binding for binding in self._bindings if self._has_our_title(binding)]
        marked = {_account_of(mark) for mark in self._marks if mark.owner == self.owner}
        return {account for account in (*marked, *map(_account_in, notes)) if account}

    def differs_from(self, other: Policy) -> bool:
        """Return whether the policies differ in a role's members or in their conditional bindings."""
        return (self.entries, self._conditional) != (other.entries, other._conditional)

    def with_only(self, wanted: WantedGrants, still_noted: Collection[str] = ()) -> Policy:
        """Return the policy in which the workload has only what is wanted, and its notes of `still_noted` accounts.

        A grant without a mark is someone else's, and is neither marked nor revoked. A marked grant is revoked when its
        last mark is removed.
        """
        entries = self.entries
        marks: dict[tuple[str, str], set[_OwnerMark]] = defaultdict(set)
        for mark in self._marks:
            marks[mark.entry.role, mark.name].add(mark)

        def marks_of(grant: Grant) -> set[_OwnerMark]:
            return marks[grant.role, fingerprint(grant.member)]

        for grant in self._repeated:
            # Someone else has granted it too, in a binding of their own. This write merges the two.
            entries -= {mark.entry for mark in marks_of(grant)}
            marks_of(grant).clear()
        for entry in self.entries:
            if deleted := _DELETED.fullmatch(entry.member):
                # The marks belong to the deleted account, and must not claim a grant to a new account of that name.
                grant = Grant(entry.role, deleted[1])
                is_replaced = grant in wanted.grants and (marks_of(grant) or grant not in entries)
                if is_replaced or any(mark.owner == self.owner for mark in marks_of(grant)):
                    entries -= {entry, *(mark.entry for mark in marks_of(grant))}
                    marks_of(grant).clear()
        for grant in self.entries - wanted.grants:
            if {mark.owner for mark in marks_of(grant)} == {self.owner}:
                entries.remove(grant)
        entries -= {
            mark.entry for mark in self._marks if mark.owner == self.owner and _account_of(mark) not in still_noted
        }
        for grant in wanted.grants:
            if marks_of(grant) or grant not in entries:
                entries |= {grant, self._mark(wanted, grant.role, fingerprint(grant.member))}
        if wanted.account:
            entries.add(self._mark(wanted, NOTE_ROLE, wanted.account.replace("@", ".")))
        kept = [each for each in self._conditional if not self._has_our_title(each) or _account_in(each) in still_noted]
        return Policy({"version": 3, "etag": self.reply["etag"], "bindings": _bindings_of(entries) + kept}, self.owner)

    def _mark(self, wanted: WantedGrants, role: str, name: str) -> Grant:
        return Grant(role, f"{wanted.subjects}/ns/windlass.{self.owner}/sa/{name}")

    @property
    def _marks(self) -> list[_OwnerMark]:
        return [
            _OwnerMark(entry, *found.groups()) for entry in self.entries if (found := _MARK.fullmatch(entry.member))
        ]

    @property
    def _repeated(self) -> list[Grant]:
        plain = [binding for binding in self._bindings if not binding.get("condition")]
        counts = Counter(entry for binding in plain for entry in _entries([binding]))
        return [entry for entry, count in counts.items() if count > 1]

    @property
    def _bindings(self) -> list[Reply]:
        return self.reply.get("bindings") or []

    @property
    def _conditional(self) -> list[Reply]:
        return [binding for binding in self._bindings if binding.get("condition")]

    def _has_our_title(self, binding: Reply) -> bool:
        return bool(dig(binding, "condition", "title") == f"windlass-{self.owner}")


def _entries(bindings: list[Reply]) -> set[Grant]:
    return {Grant(binding["role"], member) for binding in bindings for member in binding.get("members") or []}


def _bindings_of(entries: set[Grant]) -> list[Reply]:
    members = defaultdict(list)
    for role, member in sorted(entries):
        members[role].append(member)
    return [{"role": role, "members": listed} for role, listed in members.items()]


def _account_of(mark: _OwnerMark) -> str | None:
    return mark.name.replace(".", "@", 1) if "." in mark.name else None


def _is_note(binding: Reply) -> bool:
    return bool(binding["condition"]["expression"] == _NEVER)


def _account_in(binding: Reply) -> str | None:
    """Return the service account that a note in format version 1 names, or None for any other binding.

    A deleted account also gives None, because its member starts with `deleted:`.
    """
    kind, _colon, account = binding["members"][0].partition(":")
    return account if _is_note(binding) and kind == "serviceAccount" else None
