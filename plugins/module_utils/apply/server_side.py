"""Apply one object on the server's side so that the source is the truth, whoever made the object first."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from http import HTTPStatus

from ..cluster.client import Client
from ..errors import ApiError, Failure
from ..http.retry import Deadline
from ..kube.messages import IMMUTABLE
from ..kube.objects import APIResource, Object, Ref, dig, group_and_kind
from ..manifests import ownership, three_way
from ..manifests.clashes import without_clash
from ..manifests.ownership import ROLLBACK_MANAGER
from .apply_set import PART_OF, as_member, set_of
from .change import Change
from .order import may_hold_data
from .plan import Planned
from .present import Excuse, with_prerequisites
from .recreate import RECREATE, Recreator, try_creating
from .writer import PATCH_TYPES, Writer, as_sent, at_version, clearing_rolling_update

# Refusals in another namespace that say nothing about the manifest itself.
_CIRCUMSTANTIAL = re.compile("denied|already allocated")


@dataclass(frozen=True)
class Applier:
    client: Client
    force_conflicts: bool
    recreate_immutable: bool
    warn: Callable[[str], None]

    def preview(self, planned: Planned, new_kinds: list[APIResource], is_coming: Excuse) -> Change:
        writer = Writer(self.client, dry_run=True)
        # The version that was refused: by now another run may have recreated the object.
        tried: list[Object | None] = []
        try:
            change = with_prerequisites(
                writer, planned, new_kinds, lambda: self._apply(writer, planned, tried.append), is_coming
            )
        except Failure as error:
            is_immutable = isinstance(error, ApiError) and IMMUTABLE.search(error.explanation)
            is_being_recreated = error.reason == "Terminating" and planned.ref.kind == "Job"
            live = tried[-1] if tried and (is_immutable or (is_being_recreated and self.recreate_immutable)) else None
            if live is None:
                raise
            if may_hold_data(live):
                error.msg = f"{error.msg} It may hold data, so it is never recreated."
                raise
            if not self.recreate_immutable:
                error.msg = f"{error.msg} recreate_immutable does that."
                raise
            return Recreator(writer, self.warn).preview(planned.ref, planned.obj, live)
        if change.method == "update" and change.before:
            change = replace(change, after=ownership.after_applying(_desired(planned, change.before), change.before))
        is_unchecked = change.after is planned.obj and planned.served and planned.ref.resource not in new_kinds
        if is_unchecked and planned.ref.namespace:
            self._try_elsewhere(writer, planned)
        self._warn_of_takeovers(change)
        return change

    def write(self, planned: Planned, preview: Change, new_kinds: list[APIResource]) -> Change:
        writer = Writer(self.client, dry_run=False)

        def apply() -> Change:
            return with_prerequisites(writer, planned, new_kinds, lambda: self._apply(writer, planned))

        if preview.method == RECREATE and preview.before:
            return Recreator(writer, self.warn).replace(planned.ref, planned.obj, preview.before, apply)
        is_settled = (
            preview.before and not ownership.inherited(preview.before) and planned.ref.resource not in new_kinds
        )
        same_owners = ownership.our_fields(preview.before) == ownership.our_fields(preview.after)
        if is_settled and same_owners and not preview.changed:
            return replace(preview, after=preview.before)
        change = apply()
        # A new schema hides the fields that it has dropped, which a rollback needs.
        is_untouched = _version(change.before) == _version(preview.before)
        return replace(change, before=preview.before) if is_untouched else change

    def _apply(
        self, writer: Writer, planned: Planned, on_read: Callable[[Object | None], None] = lambda _live: None
    ) -> Change:
        ref = planned.ref
        # Before and after each write that prepares the apply. A race would otherwise hide what those did.
        steps: list[Change] = []

        def prepare(live: Object, patch: Object, version: str | None, deadline: Deadline) -> Object:
            patched = _patch(writer, ref, patch, version, deadline)
            if not writer.dry_run:
                steps.append(Change(ref, "update", live, patched))
            return patched

        def take_over_and_apply(live: Object | None, version: str | None, deadline: Deadline) -> Object:
            desired = _desired(planned, live)
            # The server's own default stands in the way of Recreate, and no apply can remove what nobody owns.
            unblocking = clearing_rolling_update({}, desired) if dig(live, "spec", "strategy", "rollingUpdate") else {}
            if live and (ownership.inherited(live) or unblocking):
                if writer.dry_run:
                    # Two dry runs do not add up, so the outcome of both steps is worked out here and tried as one.
                    return prepare(
                        live, _patch_to(ownership.after_applying(desired, live), live, desired), version, deadline
                    )
                patch = {**unblocking, "metadata": {"managedFields": ownership.taken_over(live)}}
                version = _version(prepare(live, patch, version, deadline))
            return writer.apply(ref, desired, live, version, deadline, force=self.force_conflicts)

        def attempt(live: Object | None, version: str | None, deadline: Deadline) -> Object:
            on_read(live)
            if live and dig(live, "metadata", "deletionTimestamp"):
                raise Failure("Terminating", f"{ref} is being deleted. Run again when it is gone.")
            try:
                return take_over_and_apply(live, version, deadline)
            except ApiError as error:
                may_be_drift = self.force_conflicts and _is_invalid(error) and ownership.other_writers(live)
                patch = (
                    self._past_clashes(ref, _desired(planned, live), live, deadline) if live and may_be_drift else None
                )
                if not (live and patch):
                    raise
            patched = prepare(live, patch, version, deadline)
            return patched if writer.dry_run else take_over_and_apply(patched, _version(patched), deadline)

        try:
            before, after = writer.retry_on_conflict(ref, attempt)
        except Failure as failure:
            if any(step.changed for step in steps):
                failure.details["changed"] = True
            raise
        return Change(ref, "apply", steps[0].before if steps else before, after)

    def _past_clashes(self, ref: Ref, desired: Object, live: Object, deadline: Deadline) -> Object | None:
        """A patch that the server accepts, found by dry runs. None if the source itself is at fault."""
        outcome: Object | None = ownership.after_applying(desired, live)
        while outcome:
            patch = _patch_to(outcome, live, desired)
            try:
                _patch(Writer(self.client, dry_run=True), ref, patch, None, deadline)
            except ApiError as error:
                outcome = without_clash(outcome, desired, error.explanation) if _is_invalid(error) else None
            else:
                return patch
        return None

    def _try_elsewhere(self, writer: Writer, planned: Planned) -> None:
        """Its namespace is still to come. Another one can at least tell whether the manifest is valid."""
        place = replace(planned.ref, namespace="default")
        try:
            try_creating(writer, place, planned.obj)
        except ApiError as error:
            is_invalid = error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
            if is_invalid and not _CIRCUMSTANTIAL.search(error.explanation):
                error.msg = error.msg.replace(str(place), str(planned.ref))
                raise

    def _warn_of_takeovers(self, change: Change) -> None:
        old_set, new_set = (dig(obj, "metadata", "labels", PART_OF) for obj in (change.before, change.after))
        if old_set and old_set != new_set:
            self.warn(f"{change.ref} was a member of another set, and moves to this one.")
        old, new = (dig(obj, "spec", "replicas") for obj in (change.before, change.after))
        if not change.before or old == new or new is None:
            return
        owners = [
            entry
            for entry in ownership.entries_of(change.before)
            if dig(entry, "fieldsV1", "f:spec", "f:replicas") is not None
        ]
        ours = [entry for entry in owners if ownership.is_ours(entry) or entry in ownership.inherited(change.before)]
        # The server records no owner when a count that nobody owned is scaled. Its default is 1.
        if not ours and (owners or old != 1):
            self.warn(
                f"{change.ref}: replicas goes from {old} to {new}, "
                f"taken from {owners[0].get('manager') if owners else 'whoever scaled it'}. "
                "If an autoscaler is to decide, leave replicas out of the manifest."
            )


def _desired(planned: Planned, live: Object | None) -> Object:
    desired = as_sent(planned.obj)
    if group_and_kind(desired) == ("rbac.authorization.k8s.io", "ClusterRole") and desired.get("aggregationRule"):
        # A controller fills in the rules. Manifests customarily have an empty list there.
        desired.pop("rules", None)
    # An apply without set_name would otherwise take the object out of its set, for nothing to prune ever again.
    set_id = set_of(live)
    return as_member(desired, set_id, override=False) if set_id else desired


def _patch_to(outcome: Object, live: Object, desired: Object) -> Object:
    return clearing_rolling_update(three_way.merge_patch(live, outcome), desired)


def _patch(writer: Writer, ref: Ref, patch: Object, version: str | None, deadline: Deadline) -> Object:
    query = {"fieldManager": ROLLBACK_MANAGER, "fieldValidation": "Strict"}
    return writer.send(ref, "PATCH", "update", at_version(patch, version), PATCH_TYPES["merge"], deadline, **query)


def _is_invalid(error: ApiError) -> bool:
    return error.status == HTTPStatus.UNPROCESSABLE_ENTITY and not IMMUTABLE.search(error.explanation)


def _version(obj: Object | None) -> str | None:
    version: str | None = dig(obj, "metadata", "resourceVersion")
    return version
