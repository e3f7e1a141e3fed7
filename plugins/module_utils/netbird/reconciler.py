"""Bring one NetBird object of any kind to its desired state, with no needless write and none made twice."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional
from urllib.parse import quote

from ..errors import ApiError, Failure, InvalidArguments, ReplyLost
from ..http.retry import Deadline
from ..kube.objects import Object
from ..locks import locked
from ..manifests.field_lines import field_lines
from ..plan import PlanTarget
from ..text import mask_address
from .account import Collection, NetBirdAccount
from .api import NetBirdClient

if TYPE_CHECKING:
    from ..task import Task

# The planned change to one resource, router or DNS record: the stored object, or None if there is none, and the desired
# fields, or None if the object is to be deleted.
PartStep = tuple[Optional[Object], Optional[Object]]

PENDING_ID = "(known after creation)"
LOCK_TIMEOUT = 600
_HOLDER = re.compile(r"(?:linked to|in use by) (.*)")


@dataclass(frozen=True)
class ResourceSpec:
    """The functions that compare, send and show one kind of NetBird object.

    An object's *fields* are the values that can be set, normalised so that they can be compared.
    """

    collection: Collection
    label: Callable[[Object], str]
    fields: Callable[[Object], Object]
    # Builds the request body from the fields and the stored object, which is {} for a creation.
    body: Callable[[Object, Object], Object]
    # Predicts, for check mode, how the server would show an object with these fields.
    predicted: Callable[[Object, NetBirdAccount], Object]
    with_names: Callable[[Object, NetBirdAccount], Object]
    # The fields by which a new object is recognised after a lost reply. By default, all.
    identity: tuple[str, ...] = ()
    # The fields that tell objects with the same label apart.
    distinguishing: tuple[str, ...] = ()

    def describe(self, obj: Object) -> str:
        """Return the object's kind and label for a message, such as "group admins"."""
        return f"{self.collection.noun} {self.label(obj)}"


def merged_over_stored(fields: Object, stored: Object) -> Object:
    """Return the usual request body: the stored object with `fields` merged over it.

    Fields that only a newer server knows are thus sent back unchanged.
    """
    return {**stored, **fields}


def as_given(fields: Object, _account: NetBirdAccount) -> Object:
    """Return the fields unchanged, for a kind whose `predicted` or `with_names` has nothing to do."""
    return fields


class NotStored(Failure):
    """The failure of a write that NetBird accepted without storing every field. `written` is what it stored."""

    def __init__(self, msg: str, written: Object) -> None:
        super().__init__("NotStored", msg)
        self.written = written


@dataclass(frozen=True)
class NetBirdChange:
    """One change to a NetBird object. `before` is None for a creation, and `after` for a deletion."""

    spec: ResourceSpec
    before: Object | None
    after: Object | None

    @property
    def title(self) -> str:
        """The kind and label of the changed object."""
        return self.spec.describe(self.after or self.before or {})

    def diff(self, account: NetBirdAccount | None) -> Object:
        """Return an Ansible diff of the fields that differ. With `account`, it shows names in place of ids."""
        old, new = (self.spec.fields(obj) if obj else {} for obj in (self.before, self.after))
        if account:
            old, new = (self.spec.with_names(fields, account) if fields else {} for fields in (old, new))
        differing = [key for key in {**old, **new} if old.get(key) != new.get(key) and (old.get(key) or new.get(key))]
        before, after = ({key: side[key] for key in differing if key in side} for side in (old, new))
        after_header = self.title if self.after else f"{self.title} (deleted)"
        return {"before_header": self.title, "after_header": after_header, "before": before, "after": after}

    def add_to(self, target: PlanTarget, diff: Object, with_values: bool) -> None:
        """Add this change to the plan. An update shows its fields' values only if `with_values` is true."""
        fields = self.spec.fields(self.before or self.after or {})
        # In check mode, a new object has no id yet.
        identifier = self.before["id"] if self.before else str([fields[key] for key in self.spec.distinguishing])
        if self.before and self.after:
            target.add("update", self.title, field_lines(diff["before"], diff["after"], with_values), id=identifier)
            return
        shown = {**diff["before"], **diff["after"]}
        lines = [f"{key}: {shown[key]}" for key in self.spec.distinguishing if shown.get(key)]
        target.add("create" if self.after else "delete", self.title, lines, id=identifier)


class Reconciler:
    """The writer of a task's NetBird objects, which records each change. In check mode it only predicts them."""

    def __init__(self, account: NetBirdAccount, check_mode: bool) -> None:
        self.account = account
        self.check_mode = check_mode
        self.changes: list[NetBirdChange] = []
        self.obstacles: list[Failure] = []
        self._unchanged: list[str] = []
        self._lock = contextlib.ExitStack()

    @classmethod
    def for_task(cls, task: Task) -> Reconciler:
        """Return a reconciler that holds the write lock, and reports its changes however the task ends."""
        client = NetBirdClient.from_options(task.params)
        task.cleanup.callback(client.close)
        reconciler = cls(NetBirdAccount(client), task.check_mode)
        task.cleanup.callback(reconciler.unlock)
        reconciler.lock()
        task.cleanup.callback(reconciler._report_to, task)
        return reconciler

    def lock(self) -> None:
        """Take this machine's lock for writing to the NetBird server, except in check mode."""
        if not self.check_mode:
            self._lock.enter_context(_write_lock(self.account.client.transport.server))

    def unlock(self) -> None:
        """Give up the write lock, if it is held."""
        self._lock.close()

    def _report_to(self, task: Task) -> None:
        result = task.partial_result
        result["changed"] = result.get("changed", False) or bool(self.changes)
        changes = _with_updates_merged(self.changes)
        diffs = [change.diff(None) for change in changes]
        if task.diff_mode and changes:
            try:
                diffs = [change.diff(self.account) for change in changes]
                result["diff"] = [*diffs, *result.get("diff", [])]
            except Failure as failure:
                task.warn(f"There is no diff. {failure.msg}")
        target = task.plan.target("NetBird", mask_address(self.account.client.transport.server))
        for change, diff in zip(changes, diffs):
            change.add_to(target, diff, task.diff_mode)
        for title in sorted(set(self._unchanged) - {change.title for change in self.changes}):
            target.add_unchanged(title)

    def refuse_or_defer(self, failure: Failure) -> None:
        """Raise a failure that other objects of the account cause, or in check mode add it to `obstacles`.

        In check mode, an earlier task may only have predicted the change that removes the cause.
        """
        if not self.check_mode:
            raise failure
        self.obstacles.append(failure)

    def put(self, spec: ResourceSpec, stored: Object | None, fields: Object) -> Object:
        """Create the object, or update `stored` if its fields differ, and return the result.

        Raise NotStored if the server accepts the write but does not keep every field.
        """
        if stored and spec.fields(stored) == fields:
            self._unchanged.append(spec.describe(stored))
            return stored
        if self.check_mode:
            identifier = f"{spec.label(fields)} {PENDING_ID}"
            written = {"id": identifier, **(stored or {}), **spec.predicted(fields, self.account)}
        else:
            written = self._update(spec, stored, fields) if stored else self._create(spec, fields)
        self.account.remember(spec.collection, written)
        kept = spec.fields(written)
        if not stored or kept != spec.fields(stored):
            self.changes.append(NetBirdChange(spec, stored, written))
        if ignored := [name for name, value in fields.items() if kept[name] != value]:
            msg = f"NetBird did not store the {', '.join(ignored)} of {spec.describe(fields)}."
            raise NotStored(f"{msg} Check that the server is new enough to have that.", written)
        return written

    def delete(self, spec: ResourceSpec, stored: Object) -> None:
        """Delete the object unless it is already gone. Fail with InUse if NetBird says that it is still linked."""

        def gone() -> Object | None:
            return None if self.account.get(spec.collection, stored["id"]) else stored

        try:
            if not self.check_mode:
                self._write(spec, "DELETE", stored, f"delete {spec.describe(stored)}", None, gone)
        except ApiError as error:
            # NetBird answers 400 for a missing group, and a 404 can mean other things. Only a new list shows whether
            # the object is gone.
            self.account.forget(spec.collection)
            if holder := _HOLDER.search(error.explanation):
                raise in_use_error(spec.describe(stored), holder[1]) from None
            if error.reason not in ("NotFound", "Invalid") or not gone():
                raise
            return
        self.account.drop(spec.collection, stored["id"])
        self.changes.append(NetBirdChange(spec, stored, None))

    def _update(self, spec: ResourceSpec, stored: Object, fields: Object) -> Object:
        def updated() -> Object | None:
            found = self.account.get(spec.collection, stored["id"])
            return found if found and spec.fields(found) != spec.fields(stored) else None

        return self._write(spec, "PUT", stored, f"update {spec.describe(stored)}", spec.body(fields, stored), updated)

    def _create(self, spec: ResourceSpec, fields: Object) -> Object:
        earlier = {obj["id"] for obj in self.account.all(spec.collection)}
        lost_replies = 0

        def ours() -> list[Object]:
            return [
                obj
                for obj in self.account.all(spec.collection)
                if obj["id"] not in earlier
                and all(spec.fields(obj)[name] == fields[name] for name in spec.identity or fields)
            ]

        def created() -> Object | None:
            nonlocal lost_replies
            lost_replies += 1
            return next(iter(ours()), None)

        made = self._write(spec, "POST", None, f"create {spec.describe(fields)}", spec.body(fields, {}), created)
        if lost_replies:
            # A request whose reply was lost may have taken effect after we looked, and left a duplicate.
            self.account.forget(spec.collection)
            try:
                for duplicate in ours():
                    if duplicate["id"] != made["id"]:
                        Reconciler(self.account, check_mode=False).delete(spec, duplicate)
            except Failure as failure:
                msg = f"The {spec.describe(made)} was created, perhaps twice. {failure.msg}"
                raise ReplyLost(failure.reason, msg, changed=True) from None
        return made

    def _write(
        self,
        spec: ResourceSpec,
        method: str,
        stored: Object | None,
        action: str,
        body: Object | None,
        landed: Callable[[], Object | None],
    ) -> Object:
        """Send a write and return the written object.

        After a lost reply, `landed` looks for the write's result before the write is sent again.
        """
        path = spec.collection.path + (f"/{quote(stored['id'], safe='')}" if stored else "")
        deadline = Deadline(self.account.client.request_timeout)
        may_have_landed = False
        while True:
            try:
                reply = self.account.client.write(method, path, action, body, deadline)
                # NetBird answers a deletion with {}, and any other write with the object.
                if not (reply == {} if method == "DELETE" else "id" in reply):
                    raise ReplyLost("UnexpectedReply", f"Cannot {action}: the reply is not NetBird's. Check any proxy.")
                return reply
            except Failure as failure:
                is_lost = isinstance(failure, ReplyLost)
                # A second attempt may be refused only because the first has taken effect meanwhile.
                if not (is_lost or may_have_landed):
                    raise
                may_have_landed, may_go_on = True, is_lost and deadline.pause()
                self.account.forget(spec.collection)
                try:
                    found = landed()
                except Failure:
                    raise ReplyLost(
                        failure.reason, f"{failure.msg} It may have happened anyway.", changed=True
                    ) from None
                if found:
                    return found
                if not may_go_on:
                    raise


def _with_updates_merged(changes: list[NetBirdChange]) -> list[NetBirdChange]:
    """Return the changes with the updates of each object merged into one, unless they cancel each other out.

    An object is updated twice when its access is first narrowed and then widened.
    """
    merged: list[NetBirdChange] = []
    positions: dict[tuple[Collection, str], int] = {}
    for change in changes:
        if change.before and change.after:
            position = positions.setdefault((change.spec.collection, change.before["id"]), len(merged))
            if position < len(merged):
                whole = replace(merged[position], after=change.after)
                if change.spec.fields(whole.before or {}) != change.spec.fields(change.after):
                    merged[position] = whole
                    continue
        merged.append(change)
    return merged


def in_use_error(described: str, holder: str) -> Failure:
    """Return the InUse failure for an object that cannot be deleted because `holder` refers to it."""
    return Failure("InUse", f"Cannot delete {described}: it is linked to {holder.strip()}. Undo that link first.")


def given_options(options: dict[str, Any], names: Iterable[str]) -> Object:
    """Return the options among `names` that the task has set, which are those that are not None."""
    return {name: options[name] for name in names if options.get(name) is not None}


def refuse_empty(options: dict[str, Any], *names: str) -> None:
    """Raise InvalidArguments if one of the named options is an empty list or a blank string."""
    for name in names:
        if options.get(name) == [] or (isinstance(options.get(name), str) and not options[name].strip()):
            raise InvalidArguments(f"{name} is empty. Give it a value, or leave it out (`omit`).")


@contextlib.contextmanager
def _write_lock(server: str) -> Iterator[None]:
    """Hold the lock that excludes this user's other tasks on this machine from writing to the server.

    NetBird has no conditional write, so Ansible's forks would otherwise overwrite each other's changes.
    """
    name = hashlib.sha256(server.encode()).hexdigest()[:16]
    path = Path(tempfile.gettempdir(), f"windlass-netbird-{os.getuid()}-{name}.lock")
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(path, LOCK_TIMEOUT, temporary=True))
        except TimeoutError:
            msg = f"Another task has been writing to {server} for {LOCK_TIMEOUT} s. It holds {path}."
            raise Failure("Timeout", msg) from None
        yield
