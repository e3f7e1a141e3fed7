"""Write and delete single objects, knowing exactly what changed even across races and lost replies."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from ..cluster.client import Client
from ..errors import ApiError, Failure, ReplyLost
from ..http.client import JSON, Request
from ..http.retry import Deadline
from ..kube.objects import Object, Ref, dig, group_and_kind, is_built_in
from ..manifests import three_way
from ..manifests.compare import BOOKKEEPING, contains
from ..manifests.ownership import FIELD_MANAGER
from .change import Change

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic-merge": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
    "json": "application/json-patch+json",
}
FOREGROUND = {"propagationPolicy": "Foreground"}
# A write names the version that was read, so that another's change is never reported as ours. An object that
# changes faster than a round trip would starve it, so after this many conflicts it goes without.
_CONFLICTS_BEFORE_UNCONDITIONAL = 12
_WRONG_TYPE_SOMEWHERE = re.compile("unrecognized type|cannot restore|cannot convert")
_ACCOUNT_NOT_YET_THERE = re.compile(r'serviceaccount "default" not found')


@dataclass(frozen=True)
class Strategy:
    """How an existing object is updated: `patch`, `replace`, `apply` or `server-side`."""

    update: str = "patch"
    merge_types: tuple[str, ...] = ()
    field_manager: str = FIELD_MANAGER
    force_conflicts: bool = False
    validation: str = "Strict"
    may_create: bool = True


class Writer:
    def __init__(self, client: Client, dry_run: bool) -> None:
        self.client = client
        self.dry_run = dry_run

    def write(self, ref: Ref, desired: Object, strategy: Strategy) -> Change:
        pinned = dig(desired, "metadata", "resourceVersion")
        desired = _without_bookkeeping(desired)

        def attempt(live: Object | None, version: str | None, deadline: Deadline) -> Object | None:
            if live is None:
                return self._create(ref, desired, strategy, deadline) if strategy.may_create else None
            if pinned and pinned != live["metadata"]["resourceVersion"] and not contains(live, desired):
                raise Failure(
                    "Conflict", f"{ref} has changed since resourceVersion {pinned}. Read it again, or leave that out."
                )
            return self._update(ref, desired, live, version, strategy, deadline)

        before, after = self.retry_on_conflict(ref, attempt)
        if strategy.update in ("apply", "server-side"):
            return Change(ref, "apply", before, after)
        method = "replace" if strategy.update == "replace" else "update"
        return Change(ref, "create" if before is None and after else method, before, after)

    def delete(self, ref: Ref, options: Object, only_if: Callable[[Object], bool] = lambda _live: True) -> Change:
        first_seen: list[str] = []

        def attempt(live: Object | None, _version: str | None, deadline: Deadline) -> Object | None:
            if live is None or not only_if(live):
                return live
            metadata = live["metadata"]
            first_seen.append(metadata["uid"])
            grace = options.get("gracePeriodSeconds")
            hastened = grace is not None and grace < metadata.get("deletionGracePeriodSeconds", 0)
            if metadata["uid"] != first_seen[0] or (metadata.get("deletionTimestamp") and not hastened):
                return live
            for key, value in options.get("preconditions", {}).items():
                if metadata.get(key) != value:
                    raise Failure("Conflict", f"{ref} was not deleted: its {key} is {metadata.get(key)}, not {value}.")
            preconditions = {"uid": metadata["uid"], **options.get("preconditions", {})}
            body = {"propagationPolicy": "Background", **options, "preconditions": preconditions}
            if self.dry_run:
                body["dryRun"] = ["All"]  # With a body, the server ignores the query's.
            self.send(ref, "DELETE", "delete", body, JSON, deadline)
            return None

        return Change(ref, "delete", *self.retry_on_conflict(ref, attempt))

    def apply(
        self, ref: Ref, desired: Object, live: Object | None, version: str | None, deadline: Deadline, **query: Any
    ) -> Object:
        """One server-side apply, which conflicts if the object is no longer as it was read."""
        # A version that no object has lets it create, and keeps it from updating what another has just created.
        body = at_version(desired, version if live else "1")
        query = {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict", **query}
        return self.send(ref, "PATCH", "update" if live else "create", body, PATCH_TYPES["apply"], deadline, **query)

    def merge(self, ref: Ref, verb: str, patch: Object, **query: Any) -> Change:
        """A merge patch, whatever the object is by now."""

        def attempt(_live: Object | None, _version: str | None, deadline: Deadline) -> Object:
            return self.send(ref, "PATCH", verb, patch, PATCH_TYPES["merge"], deadline, **query)

        return Change(ref, "update", *self.retry_on_conflict(ref, attempt))

    def retry_on_conflict(
        self, ref: Ref, attempt: Callable[[Object | None, str | None, Deadline], Object | None]
    ) -> tuple[Object | None, Object | None]:
        """Read, attempt, and after a race or a lost reply do both again. Returns the object before and after."""
        before = live = self.client.get(ref)
        deadline = Deadline(self.client.request_timeout)
        conflicts, uncertain = 0, False
        while True:
            version = dig(live, "metadata", "resourceVersion") if conflicts < _CONFLICTS_BEFORE_UNCONDITIONAL else None
            try:
                return before, attempt(live, version, deadline)
            except Failure as failure:
                lost = isinstance(failure, ReplyLost)
                uncertain = uncertain or lost
                if not (lost or self._is_race(failure, live)) or not deadline.pause():
                    raise (self._after_looking(failure, ref, before) if uncertain else failure) from None
                conflicts += not lost
            try:
                live = self.client.get(ref)
            except Failure as failure:
                raise (_possibly_changed(failure, ref) if uncertain else failure) from None
            if not uncertain:
                before = live

    def send(
        self,
        ref: Ref,
        method: str,
        verb: str,
        body: Any,
        content_type: str,
        deadline: Deadline,
        subresource: str = "",
        **query: Any,
    ) -> Object:
        path = ref.resource.path(ref.namespace) if method == "POST" else ref.path + subresource
        query["dryRun"] = "All" if self.dry_run else None
        return self.client.json(Request(method, path, f"{verb} {ref}", query, body, content_type), deadline)

    def _create(self, ref: Ref, desired: Object, strategy: Strategy, deadline: Deadline) -> Object:
        query = {"fieldManager": strategy.field_manager, "fieldValidation": strategy.validation}
        if strategy.update == "server-side":
            return self.apply(ref, as_sent(desired), None, None, deadline, force=strategy.force_conflicts, **query)
        body = three_way.with_last_applied(desired) if strategy.update == "apply" else desired
        return self.send(ref, "POST", "create", as_sent(body), JSON, deadline, **query)

    def _update(
        self, ref: Ref, desired: Object, live: Object, version: str | None, strategy: Strategy, deadline: Deadline
    ) -> Object:
        def send(method: str, body: Object, content_type: str, **query: Any) -> Object:
            query.update(fieldManager=strategy.field_manager, fieldValidation=strategy.validation)
            return self.send(ref, method, "update", at_version(body, version), content_type, deadline, **query)

        if strategy.update == "server-side":
            return send("PATCH", as_sent(desired), PATCH_TYPES["apply"], force=strategy.force_conflicts)
        if strategy.update == "replace":
            return send("PUT", as_sent(desired), JSON)
        if strategy.update == "apply":
            patch = three_way.patch_for(desired, live)
            return send("PATCH", clearing_rolling_update(patch, desired), PATCH_TYPES["merge"]) if patch else live
        if contains(live, desired):
            return live
        default = ("strategic-merge", "merge") if is_built_in(ref.group) else ("merge",)
        *preferred, last = strategy.merge_types or default
        patch = clearing_rolling_update(desired, desired)
        for merge_type in preferred:
            try:
                return send("PATCH", patch, PATCH_TYPES[merge_type])
            except ApiError as error:
                if error.status != HTTPStatus.UNSUPPORTED_MEDIA_TYPE:
                    raise self._naming_the_field(error, ref, desired, deadline) from None
        return send("PATCH", patch, PATCH_TYPES[last])

    def _naming_the_field(self, error: ApiError, ref: Ref, desired: Object, deadline: Deadline) -> ApiError:
        """A strategic merge says that a type is wrong, but not where. The dry run of an apply does."""
        if _WRONG_TYPE_SOMEWHERE.search(error.explanation):
            try:
                probe = Writer(self.client, dry_run=True)
                probe.send(
                    ref,
                    "PATCH",
                    "update",
                    desired,
                    PATCH_TYPES["apply"],
                    deadline,
                    fieldManager=FIELD_MANAGER,
                    force=True,
                )
            except ApiError as precise:
                return precise if "typed patch" in precise.explanation else error
        return error

    def _is_race(self, failure: Failure, live: Object | None) -> bool:
        if not isinstance(failure, ApiError):
            return False
        if failure.status == HTTPStatus.CONFLICT:
            return not failure.explanation.startswith("Apply failed")
        if failure.status == HTTPStatus.NOT_FOUND:
            return live is not None
        return not self.dry_run and bool(_ACCOUNT_NOT_YET_THERE.search(failure.explanation))

    def _after_looking(self, failure: Failure, ref: Ref, before: Object | None) -> Failure:
        try:
            failure.details["changed"] = Change(ref, "", before, self.client.get(ref)).changed
        except Failure:
            return _possibly_changed(failure, ref)
        return failure


def _possibly_changed(failure: Failure, ref: Ref) -> Failure:
    msg = f"The reply to a write of {ref} was lost, so it may have changed. {failure.msg}"
    return Failure(failure.reason, msg, **{**failure.details, "changed": True})


def _without_bookkeeping(obj: Object) -> Object:
    return {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if key not in BOOKKEEPING}}


def at_version(body: Object, version: str | None) -> Object:
    """With a version, the write conflicts if the object has changed since."""
    return {**body, "metadata": {**body.get("metadata", {}), "resourceVersion": version}} if version else body


def as_sent(obj: Object) -> Object:
    """For anything but a patch. There null removes a key, and elsewhere it would become an empty string."""
    obj = _without_bookkeeping(obj)

    def cleaned(holder: Object, *keys: str) -> Object:
        maps = {key: holder[key] for key in keys if isinstance(holder.get(key), dict)}
        return {**holder, **{key: {k: v for k, v in entries.items() if v is not None} for key, entries in maps.items()}}

    data_keys = ("data", "binaryData") if group_and_kind(obj)[0] == "" else ()
    return {**cleaned(obj, *data_keys), "metadata": cleaned(obj["metadata"], "labels", "annotations")}


def clearing_rolling_update(patch: Object, desired: Object) -> Object:
    """The server filled in rollingUpdate itself, and refuses Recreate for as long as it is there."""
    strategy = dig(desired, "spec", "strategy")
    if group_and_kind(desired) != ("apps", "Deployment") or strategy != {"type": "Recreate"}:
        return patch
    return {**patch, "spec": {**patch.get("spec", {}), "strategy": {**strategy, "rollingUpdate": None}}}
