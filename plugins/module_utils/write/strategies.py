"""The write strategies patch, replace and client-side apply. server_side.py has the fourth."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any, ClassVar

from ..cluster.client import Client
from ..errors import ApiError
from ..http.retry import Deadline
from ..kube.messages import IMMUTABLE, WRONG_TYPE_AT_FIELD, WRONG_TYPE_SOMEWHERE
from ..kube.objects import Object, Ref, group_and_kind
from ..manifests import three_way
from ..manifests.clashes import without_clash
from ..manifests.compare import contains, json_equal, object_content, without_bookkeeping
from ..manifests.fields import ABSENT, ItemPath, item_at, shared_maps, with_empty_maps, with_item
from ..manifests.ownership import FIELD_MANAGER, owners_of
from .special_cases import Adjustment, adjusted, ambiguous_lists
from .writer import Attempt


@dataclass(frozen=True)
class Strategy(ABC):
    """The base of the write strategies, which create or update one object from its manifest.

    `method` is what a task's result calls an update. `null_removes` is true for a patch, where null removes a field.
    """

    method: ClassVar[str]
    null_removes: ClassVar[bool] = False

    field_manager: str = FIELD_MANAGER
    validation: str = "Strict"

    @property
    def keeps_undeclared(self) -> bool:
        """Whether the replica count and other writers' keys are kept, where the API server alone would drop them."""
        return True

    @property
    def query(self) -> dict[str, Any]:
        """The query parameters of a write: its field manager and its field validation."""
        return {"fieldManager": self.field_manager, "fieldValidation": self.validation}

    def create(self, attempt: Attempt, desired: Object) -> Object:
        """Create the object, and return it as the server stored it."""
        return attempt.create(without_nulls(desired), **self.query)

    @abstractmethod
    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        """Update the object and return it as written, or return the live object if it is certain not to change."""

    @abstractmethod
    def removes(self, desired: Object, live: Object, path: ItemPath) -> bool:
        """Return whether an update removes the field at `path`, to which the manifest gives no value."""

    def predict(self, desired: Object, live: Object) -> Object:
        """Return roughly what an update would give, for when the server cannot dry-run it."""
        return three_way.merged(desired, live)

    def is_no_op(self, live: Object, predicted: Object) -> bool:
        """Return whether a write whose dry run gave `predicted` can be skipped, because it changes nothing."""
        return json_equal(object_content(live), object_content(predicted))


@dataclass(frozen=True)
class Patch(Strategy):
    """Merges the manifest into the live object, and removes only what it sets to null."""

    method = "update"
    null_removes = True

    merge_types: tuple[str, ...] = ("strategic-merge", "merge")

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        live = attempt.existing()
        patch = self._without_null_maps(adjusted(desired, live, adjustments), live)
        if contains(live, patch):
            return live
        *preferred, last = self.merge_types
        for merge_type in preferred:
            try:
                return self._send(attempt, patch, merge_type)
            except ApiError as error:
                if error.status != HTTPStatus.UNSUPPORTED_MEDIA_TYPE:
                    raise _error_with_field(error, attempt, desired) from None
        return self._send(attempt, patch, last)

    def removes(self, desired: Object, live: Object, path: ItemPath) -> bool:
        return _is_null(desired, path)

    def _without_null_maps(self, patch: Object, live: Object) -> Object:
        """Make a null in place of a shared map remove only the keys that our patches set."""
        for path in (path for path in shared_maps(live) if item_at(patch, path, ABSENT) is None):
            ours = [key for key in item_at(live, path) or () if self._is_ours(live, (*path, key))]
            patch = with_item(patch, path, dict.fromkeys(ours) or ABSENT)
        return patch

    def _is_ours(self, live: Object, path: ItemPath) -> bool:
        owners = {(entry.get("manager"), entry.get("operation")) for entry in owners_of(live, path)}
        return owners == {(self.field_manager, "Update")}

    def _send(self, attempt: Attempt, patch: Object, merge_type: str) -> Object:
        """Send the patch. The lists that a strategic merge would get wrong are merged here."""
        live = attempt.existing()
        lists = dict(ambiguous_lists(patch, live)) if merge_type == "strategic-merge" else {}
        if not lists:
            return attempt.patch(patch, merge_type, **self.query)
        for path, items in lists.items():
            patch = with_item(patch, path, [*items, {"$patch": "replace"}])
        # The server sorts even a replaced list by its merge key, so the outcome is put back in order and sent whole.
        outcome = attempt.as_dry_run().patch(patch, merge_type, **self.query)
        for path, items in lists.items():
            outcome = with_item(outcome, path, items)
        return attempt.patch(three_way.merge_patch(object_content(live), object_content(outcome)), **self.query)


class Replace(Strategy):
    """Replaces the whole object with a PUT, which removes what the manifest does not set."""

    method = "replace"

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        body = without_nulls(adjusted(desired, attempt.existing(), adjustments))
        return attempt.send("PUT", "update", attempt.at_version(body), **self.query)

    def removes(self, desired: Object, live: Object, path: ItemPath) -> bool:
        return True


class ClientSideApply(Strategy):
    """A three-way merge with the last-applied annotation, as in `kubectl apply`."""

    method = "apply"

    def create(self, attempt: Attempt, desired: Object) -> Object:
        return super().create(attempt, self._with_record(desired, None))

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        live = attempt.existing()
        patch = three_way.merge_patch(live, self._outcome(desired, live, adjustments))
        return attempt.patch(patch, **self.query) if patch else live

    def removes(self, desired: Object, live: Object, path: ItemPath) -> bool:
        return _is_null(desired, path) or item_at(self._last_applied(live), path) is not None

    def _outcome(self, desired: Object, live: Object, adjustments: list[Adjustment]) -> Object:
        desired = self._with_record(desired, live)
        if self.keeps_undeclared:
            desired = with_empty_maps(desired, live)
        merged = three_way.merged(desired, live, self._last_applied(live))
        return adjusted(merged, live, adjustments)

    def _with_record(self, desired: Object, live: Object | None) -> Object:
        return three_way.with_last_applied(desired, live)

    def _last_applied(self, live: Object) -> Object:
        return three_way.last_applied(live)


def without_nulls(obj: Object) -> Object:
    """Return the object for a write that is not a patch: without bookkeeping or null labels, annotations and data.

    In a patch, null removes a key. In any other write it would become an empty string.
    """

    def cleaned(holder: Object, *keys: str) -> Object:
        maps = {key: holder[key] for key in keys if isinstance(holder.get(key), dict)}
        return {**holder, **{key: {k: v for k, v in entries.items() if v is not None} for key, entries in maps.items()}}

    data_keys = ("data", "binaryData") if group_and_kind(obj)[0] == "" else ()
    return {
        **cleaned(obj, *data_keys),
        "metadata": cleaned(without_bookkeeping(obj)["metadata"], "labels", "annotations"),
    }


def patch_without_clashes(
    attempt: Attempt, outcome: Object | None, desired: Object, send: Callable[[Attempt, Object], Object]
) -> Object | None:
    """Return a patch to `outcome` that the server accepts in a dry run, or None if the manifest is at fault.

    Other writers' fields that make the object invalid are removed from the outcome until the dry run passes.
    """
    while outcome:
        patch: Object = three_way.merge_patch(attempt.existing(), outcome)
        try:
            send(replace(attempt, dry_run=True, version=None), patch)
        except ApiError as error:
            outcome = without_clash(outcome, desired, error.explanation) if is_invalid(error) else None
        else:
            return patch
    return None


def is_invalid(error: ApiError) -> bool:
    """Return whether the server refused an object as invalid (422), other than for an immutable field."""
    return error.status == HTTPStatus.UNPROCESSABLE_ENTITY and not IMMUTABLE.search(error.explanation)


def try_creating(client: Client, ref: Ref, obj: Object) -> None:
    """Dry-run a creation, and raise any error but a conflict with an existing object.

    The server finds the name taken only after it has accepted the object.
    """
    body = without_nulls({**obj, "metadata": {**obj["metadata"], "namespace": ref.namespace}})
    try:
        Attempt(client, ref, Deadline(client.request_timeout), dry_run=True).create(body, **Patch().query)
    except ApiError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise


def _is_null(desired: Object, path: ItemPath) -> bool:
    return any(item_at(desired, path[:length], ABSENT) is None for length in range(1, len(path) + 1))


def _error_with_field(error: ApiError, attempt: Attempt, desired: Object) -> ApiError:
    """Return an error that names the field with the wrong type if possible, and otherwise the given error.

    A strategic merge says that a type is wrong, but not where. The dry run of an apply does.
    """
    if WRONG_TYPE_SOMEWHERE.search(error.explanation):
        try:
            attempt.as_dry_run().patch(desired, "apply", fieldManager=FIELD_MANAGER, force=True)
        except ApiError as precise:
            return precise if WRONG_TYPE_AT_FIELD.search(precise.explanation) else error
    return error
