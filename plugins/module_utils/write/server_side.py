"""Server-side apply, preceded by any patch that is needed for the outcome to match the manifest."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus
from typing import Any

from ..errors import ApiError
from ..kube.messages import FIELDS_OF_OLD_VERSION, REFUSED_NULL, WRONG_TYPE_AT_FIELD
from ..kube.objects import Object, dig, is_built_in, uid_of
from ..manifests.fields import ABSENT, ItemPath, Named, item_at, shared_maps, with_item
from ..manifests.ownership import PREPARING_MANAGER, ROLLBACK_MANAGER, Ownership, our_fields
from ..manifests.three_way import merge_patch
from .special_cases import Adjustment
from .strategies import Strategy, is_invalid, patch_without_clashes, without_nulls
from .writer import Attempt


@dataclass(frozen=True)
class ServerSideApply(Strategy):
    """The write strategy that uses server-side apply.

    With `take_over`, the manifest is authoritative whoever made the object: we take over what earlier tools set.
    """

    method = "apply"

    force_conflicts: bool = False
    take_over: bool = False

    def create(self, attempt: Attempt, desired: Object) -> Object:
        # With a resourceVersion that no object has, the apply can create the object, but cannot update one that someone
        # else has just created.
        apply = partial(self._apply, replace(attempt, version="1"))
        return self._without_refused_nulls(_without_empty_maps(without_nulls(desired)), apply)

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        desired = _without_empty_maps(without_nulls(desired))
        if is_built_in(attempt.ref.group):
            desired = _without_null_collections(desired, attempt.existing())
        for adjustment in adjustments:
            desired = with_item(desired, adjustment.path, ABSENT)
        return self._without_refused_nulls(desired, lambda body: self._update(attempt, body, adjustments))

    def removes(self, desired: Object, live: Object, path: ItemPath) -> bool:
        return self._ownership(live, desired).is_only_ours(path)

    def predict(self, desired: Object, live: Object) -> Object:
        desired = _without_empty_maps(without_nulls(desired))
        return self._ownership(live, desired).after_applying(desired)

    def is_no_op(self, live: Object, predicted: Object) -> bool:
        same_owners = our_fields(live, self.field_manager) == our_fields(predicted, self.field_manager)
        inherits = Ownership(live, self.field_manager, self.take_over, desired=live).inherited
        return same_owners and not inherits and super().is_no_op(live, predicted)

    def _ownership(self, live: Object, desired: Object, adjustments: Sequence[Adjustment] = ()) -> Ownership:
        """Return the object's field ownership, adjusted so that an apply keeps and removes the right fields.

        An apply leaves alone what we do not own, and removes what only we own.
        """
        ownership = Ownership(live, self.field_manager, self.take_over, desired)
        for path, keep in adjustments:
            (ownership.disown if keep else ownership.claim)(path)
        if self.keeps_undeclared:
            ownership.protect_unowned_keys()
        return ownership

    def _without_refused_nulls(self, desired: Object, write: Callable[[Object], Object]) -> Object:
        """Call `write`, and retry without the nulls that a custom resource's schema refuses.

        For every write but an apply, the server drops these nulls itself.
        """
        try:
            return write(desired)
        except ApiError as error:
            accepted = _without_nulls_at(desired, _refused_nulls(error))
            if accepted == desired:
                raise
        return self._without_refused_nulls(accepted, write)

    def _update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        """Apply, after a patch if the apply alone cannot reach the outcome."""
        live = attempt.existing()
        ownership = self._ownership(live, desired, adjustments)
        if not is_built_in(attempt.ref.group) and _empties_a_collection(desired, live):
            # The server would turn the emptied collection into null, and only a second apply would make it what the
            # manifest says.
            self._check_manifest(attempt, desired, ownership)
            patch: Object | None = merge_patch(live, ownership.after_applying(desired))
        else:
            try:
                return self._prepare_and_apply(attempt, desired, adjustments)
            except ApiError as error:
                if FIELDS_OF_OLD_VERSION.search(error.explanation):
                    return self._prepare_and_apply(attempt, desired, adjustments, migrate=True)
                may_be_drift = self.take_over and self.force_conflicts and ownership.other_writers
                if not (may_be_drift and is_invalid(error)) or _has_refused_null(desired, error):
                    raise
                patch = patch_without_clashes(attempt, ownership.after_applying(desired), desired, self._patch)
                if not patch:
                    raise
        if not patch:
            return self._prepare_and_apply(attempt, desired, adjustments)
        patched = self._patch(attempt, patch)
        if attempt.dry_run:
            return patched
        return replace(self, force_conflicts=True)._prepare_and_apply(attempt.after(patched), desired, adjustments)

    def _prepare_and_apply(
        self, attempt: Attempt, desired: Object, adjustments: list[Adjustment], migrate: bool = False
    ) -> Object:
        """Apply, after rewriting the field owners if the apply would otherwise keep or remove the wrong fields."""
        live = attempt.existing()
        ownership = self._ownership(live, desired, adjustments)
        if migrate:
            ownership.migrate()
        if not ownership.needs_writing:
            return self._apply(attempt, desired)
        self._check_manifest(attempt, desired, ownership)
        if attempt.dry_run:
            # Two dry runs do not add up, so the outcome of both steps is worked out here and tried as one.
            return self._patch(attempt, merge_patch(live, ownership.after_applying(desired)))
        prepared = self._patch(attempt, {"metadata": {"managedFields": ownership.managed_fields()}})
        return self._apply(attempt.after(prepared), desired)

    def _check_manifest(self, attempt: Attempt, desired: Object, ownership: Ownership) -> None:
        """Dry-run the apply before a preparing patch, and raise any error that the patch would not mend."""
        trial = replace(self, force_conflicts=self.force_conflicts or bool(ownership.inherited))
        try:
            trial._apply(attempt.as_dry_run(), desired)
        except ApiError as error:
            # Any other refusal is about the outcome, which the first write may mend.
            is_malformed = WRONG_TYPE_AT_FIELD.search(error.explanation) or _has_refused_null(desired, error)
            if is_malformed or error.status == HTTPStatus.CONFLICT:
                raise

    def _apply(self, attempt: Attempt, desired: Object) -> Object:
        # With the UID, an object that has been deleted since it was read is a conflict, and is not created.
        body = with_item(desired, ("metadata", "uid"), uid_of(attempt.live) or ABSENT)
        verb = "update" if attempt.live else "create"
        return attempt.patch(body, "apply", verb, **self.query, force=self.force_conflicts)

    def _patch(self, attempt: Attempt, patch: Object) -> Object:
        """Send a merge patch under a field manager whose fields the next apply takes over."""
        manager = ROLLBACK_MANAGER if self.take_over else PREPARING_MANAGER
        return attempt.patch(patch, fieldManager=manager, fieldValidation=self.validation)


def _without_empty_maps(obj: Object) -> Object:
    """Return the object without its empty maps of labels, annotations and data.

    Applying an empty map would make us own it whole, and a later apply would then remove other writers' keys too.
    """
    for path in shared_maps(obj):
        if item_at(obj, path, ABSENT) in (None, {}):
            obj = with_item(obj, path, ABSENT)
    return obj


def _without_null_collections(desired: Any, live: Any) -> Any:
    """Leave out each null that stands for a live map or list, which the server would remove in two steps or never."""
    if isinstance(desired, list):
        return [_without_null_collections(item, item_at(live, (Named(dig(item, "name")),))) for item in desired]
    if not isinstance(desired, dict):
        return desired
    return {
        key: _without_null_collections(value, dig(live, key))
        for key, value in desired.items()
        if value is not None or not isinstance(dig(live, key), (dict, list))
    }


def _empties_a_collection(desired: Any, live: Any) -> bool:
    """Return whether the manifest has an empty list or map, or a map of nulls, where the live object has entries."""
    if isinstance(desired, dict) and isinstance(live, dict):
        inner = (_empties_a_collection(value, live.get(key)) for key, value in desired.items())
        return any(inner) or (bool(live) and all(value is None for value in desired.values()))
    if isinstance(desired, list) and isinstance(live, list):
        return any(map(_empties_a_collection, desired, live)) or (bool(live) and not desired)
    return False


def _refused_nulls(error: ApiError) -> set[str]:
    """Return the paths at which the server refused a null, without list indexes, which a merge may shift."""
    return {re.sub(r"\[\d+\]", "", path) for path in REFUSED_NULL.findall(error.explanation)}


def _has_refused_null(desired: Object, error: ApiError) -> bool:
    return bool(_without_nulls_at(desired, _refused_nulls(error)) != desired)


def _without_nulls_at(value: Any, paths: set[str], prefix: str = "") -> Any:
    if isinstance(value, list):
        return [_without_nulls_at(item, paths, prefix) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_nulls_at(child, paths, f"{prefix}{key}.")
        for key, child in value.items()
        if child is not None or f"{prefix}{key}" not in paths
    }
