"""Server-side apply, after whatever the server needs first for the apply to give what the manifest says."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from http import HTTPStatus

from ..errors import ApiError
from ..kube.messages import FIELDS_OF_OLD_VERSION
from ..kube.objects import Object, uid_of
from ..manifests.fields import ABSENT, ItemPath, with_item
from ..manifests.ownership import ROLLBACK_MANAGER, Ownership, our_fields
from ..manifests.three_way import merge_patch
from .special_cases import Adjustment
from .strategies import Strategy, is_invalid, patch_without_clashes, without_nulls
from .writer import Attempt


@dataclass(frozen=True)
class ServerSideApply(Strategy):
    """With `take_over`, the manifest is the truth whoever made the object: what earlier tools set becomes ours."""

    method = "apply"

    force_conflicts: bool = False
    take_over: bool = False

    def create(self, attempt: Attempt, desired: Object) -> Object:
        # A version that no object has lets it create, and keeps it from updating what another has just created.
        return self._apply(replace(attempt, version="1"), without_nulls(desired))

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        desired = without_nulls(desired)
        for adjustment in adjustments:
            desired = with_item(desired, adjustment.path, ABSENT)
        try:
            return self._prepare_and_apply(attempt, desired, adjustments)
        except ApiError as error:
            if FIELDS_OF_OLD_VERSION.search(error.explanation):
                return self._prepare_and_apply(attempt, desired, adjustments, migrate=True)
            patch = self._patch_without_clashes(attempt, desired, adjustments) if is_invalid(error) else None
            if not patch:
                raise
        patched = self._patch(attempt, patch)
        return patched if attempt.dry_run else self._prepare_and_apply(attempt.after(patched), desired, adjustments)

    def removes(self, desired: Object, live: Object, path: ItemPath) -> bool:
        return self._ownership(live).is_only_ours(path)

    def predict(self, desired: Object, live: Object) -> Object:
        return self._ownership(live).after_applying(without_nulls(desired))

    def is_no_op(self, live: Object, predicted: Object) -> bool:
        same_owners = our_fields(live, self.field_manager) == our_fields(predicted, self.field_manager)
        return same_owners and not self._ownership(live).inherited and super().is_no_op(live, predicted)

    def _ownership(self, live: Object, adjustments: Sequence[Adjustment] = ()) -> Ownership:
        """An apply leaves alone what we do not own, and removes what only we own."""
        ownership = Ownership(live, self.field_manager, self.take_over)
        for path, keep in adjustments:
            (ownership.release if keep else ownership.claim)(path)
        return ownership

    def _prepare_and_apply(
        self, attempt: Attempt, desired: Object, adjustments: list[Adjustment], migrate: bool = False
    ) -> Object:
        live = attempt.existing()
        ownership = self._ownership(live, adjustments)
        if migrate:
            ownership.migrate()
        if not ownership.needs_writing:
            return self._apply(attempt, desired)
        if not (self.force_conflicts or ownership.inherited):
            self._check_conflicts(attempt, desired)
        if attempt.dry_run:
            # Two dry runs do not add up, so the outcome of both steps is worked out here and tried as one.
            return self._patch(attempt, merge_patch(live, ownership.after_applying(desired)))
        prepared = self._patch(attempt, {"metadata": {"managedFields": ownership.managed_fields()}})
        return self._apply(attempt.after(prepared), desired)

    def _check_conflicts(self, attempt: Attempt, desired: Object) -> None:
        """Fail before the owners are rewritten. The server looks for conflicts before it validates."""
        try:
            self._apply(attempt.as_dry_run(), desired)
        except ApiError as error:
            if error.status == HTTPStatus.CONFLICT:
                raise

    def _patch_without_clashes(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object | None:
        ownership = self._ownership(attempt.existing(), adjustments)
        may_be_drift = self.take_over and self.force_conflicts and ownership.other_writers
        return (
            patch_without_clashes(attempt, ownership.after_applying(desired), desired, self._patch)
            if may_be_drift
            else None
        )

    def _apply(self, attempt: Attempt, desired: Object) -> Object:
        # With the UID, an object that has been deleted since it was read is a conflict, and is not created.
        body = with_item(desired, ("metadata", "uid"), uid_of(attempt.live) or ABSENT)
        verb = "update" if attempt.live else "create"
        return attempt.patch(body, "apply", verb, **self.query, force=self.force_conflicts)

    def _patch(self, attempt: Attempt, patch: Object) -> Object:
        """The next apply takes over whatever this manager owns."""
        return attempt.patch(patch, fieldManager=ROLLBACK_MANAGER, fieldValidation=self.validation)
