"""Bring one NetBird object of any kind to what is wanted, with no write that is not needed and none made twice."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import quote

from ..errors import ApiError, Failure, ReplyLost
from ..http.retry import Deadline
from ..kube.objects import Object
from .account import Account, Collection
from .api import Api
from .lock import turn_at

if TYPE_CHECKING:
    from ..task import Task

UNBORN = "(known after creation)"


@dataclass(frozen=True)
class Form:
    """All that the reconciler knows of a kind. Its *fields* are what can be set, in one canonical spelling."""

    collection: Collection
    label: str
    fields: Callable[[Object], Object]
    # The request that replaces the stored object, if any, with these fields.
    body: Callable[[Object, Object], Object]
    # How the server would show an object with these fields.
    predicted: Callable[[Object, Account], Object]
    with_names: Callable[[Object, Account], Object]

    def describe(self, obj: Object) -> str:
        return f"{self.collection.noun} {obj[self.label]}"


@dataclass(frozen=True)
class Change:
    form: Form
    before: Object | None
    after: Object | None

    def diff(self, account: Account) -> Object:
        old, new = (
            self.form.with_names(self.form.fields(obj), account) if obj else {} for obj in (self.before, self.after)
        )
        differing = [key for key in {**old, **new} if old.get(key) != new.get(key) and (old.get(key) or new.get(key))]
        header = self.form.describe(self.after or self.before or {})
        before, after = ({key: side[key] for key in differing if key in side} for side in (old, new))
        return {"before_header": header, "after_header": header, "before": before, "after": after}


class Reconciler:
    def __init__(self, account: Account, check_mode: bool) -> None:
        self.account = account
        self.check_mode = check_mode
        self.changes: list[Change] = []

    @classmethod
    def for_task(cls, task: Task) -> Reconciler:
        api = Api.from_options(task.params)
        task.cleanup.callback(api.close)
        if not task.check_mode:
            task.cleanup.enter_context(turn_at(api.transport.server))
        return cls(Account(api), task.check_mode)

    def report_to(self, task: Task) -> None:
        task.partial_result["changed"] = bool(self.changes)
        if task.diff_mode and self.changes:
            try:
                task.partial_result["diff"] = [change.diff(self.account) for change in self.changes]
            except Failure as failure:
                task.warn(f"There is no diff. {failure.msg}")

    def put(self, form: Form, stored: Object | None, fields: Object) -> Object:
        if stored and form.fields(stored) == fields:
            return stored
        if self.check_mode:
            identifier = f"{fields[form.label]} {UNBORN}"
            written = {"id": identifier, **(stored or {}), **form.predicted(fields, self.account)}
        else:
            written = self._update(form, stored, fields) if stored else self._create(form, fields)
        self.account.remember(form.collection, written)
        kept = form.fields(written)
        if not stored or kept != form.fields(stored):
            self.changes.append(Change(form, stored, written))
        if ignored := [name for name, value in fields.items() if kept[name] != value]:
            msg = f"NetBird did not store the {', '.join(ignored)} of {form.describe(fields)}."
            raise Failure("NotStored", f"{msg} Check that the server is new enough to have that.")
        return written

    def delete(self, form: Form, stored: Object) -> None:
        def gone() -> Object | None:
            return None if self.account.get(form.collection, stored["id"]) else stored

        try:
            if not self.check_mode:
                self._write(form, "DELETE", stored, f"delete {form.describe(stored)}", None, gone)
        except ApiError as error:
            # A missing group is a 400, and a 404 can mean other things. Only the list says what is there.
            self.account.forget(form.collection)
            if error.reason not in ("NotFound", "Invalid") or not gone():
                raise
            return
        self.account.drop(form.collection, stored["id"])
        self.changes.append(Change(form, stored, None))

    def _update(self, form: Form, stored: Object, fields: Object) -> Object:
        def updated() -> Object | None:
            found = self.account.get(form.collection, stored["id"])
            return found if found and form.fields(found) != form.fields(stored) else None

        return self._write(form, "PUT", stored, f"update {form.describe(stored)}", form.body(fields, stored), updated)

    def _create(self, form: Form, fields: Object) -> Object:
        earlier = {obj["id"] for obj in self.account.all(form.collection)}
        lost_replies = 0

        def ours() -> list[Object]:
            return [
                obj
                for obj in self.account.all(form.collection)
                if obj["id"] not in earlier and form.fields(obj) == fields
            ]

        def created() -> Object | None:
            nonlocal lost_replies
            lost_replies += 1
            return next(iter(ours()), None)

        made = self._write(form, "POST", None, f"create {form.describe(fields)}", form.body(fields, {}), created)
        if lost_replies:
            # A request that was given up may have landed after the look that missed it.
            self.account.forget(form.collection)
            for twin in ours():
                if twin["id"] != made["id"]:
                    Reconciler(self.account, check_mode=False).delete(form, twin)
        return made

    def _write(
        self,
        form: Form,
        method: str,
        stored: Object | None,
        action: str,
        body: Object | None,
        landed: Callable[[], Object | None],
    ) -> Object:
        """After a lost reply, `landed` is asked whether the write happened before it is sent again."""
        path = form.collection.path + (f"/{quote(stored['id'], safe='')}" if stored else "")
        deadline = Deadline(self.account.api.request_timeout)
        while True:
            try:
                return self.account.api.write(method, path, action, body, deadline)
            except ReplyLost as lost:
                may_go_on = deadline.pause()
                self.account.forget(form.collection)
                try:
                    found = landed()
                except Failure:
                    raise ReplyLost(lost.reason, f"{lost.msg} It may have happened anyway.", changed=True) from None
                if found:
                    return found
                if not may_go_on:
                    raise
