"""The ways in which Helm writes an object, to predict it, and the ways in which drift is corrected under its name."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from ansible.module_utils.common.dict_transformations import dict_merge

from ..apply.context import ApplyContext
from ..apply.options import ApplyOptions
from ..apply.pipeline import Pipeline
from ..cluster.session import Session
from ..errors import ApiError
from ..kube.messages import APPLY_CONFLICT
from ..kube.objects import APIResource, Object, Ref, is_built_in
from ..manifests import three_way
from ..manifests.compare import content
from ..manifests.fields import ItemPath, item_at, shared_maps, with_item
from ..manifests.load import Manifest, with_checked_data
from ..manifests.ownership import HELM_MANAGER
from ..wait.options import WaitOptions
from ..write.report import Report
from ..write.server_side import ServerSideApply
from ..write.special_cases import Adjustment, Update, adjustments_for
from ..write.strategies import ClientSideApply, Strategy, is_invalid, patch_without_clashes
from ..write.writer import Attempt
from .compare import without_nulls
from .objects import release_of
from .storage import Revision

CONFLICT_ADVICE = "Set force_conflicts to take those fields over."
# What an apply is refused with if others' edits are in its way.
OBSTRUCTED = (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)


@dataclass(frozen=True)
class HelmWrite(Strategy):
    """Sends just what Helm would, without our special cases. A kind in `new_resources` is validated strictly."""

    method = "apply"

    field_manager: str = HELM_MANAGER
    validation: str = "Ignore"
    new_resources: frozenset[APIResource] = frozenset()

    def create(self, attempt: Attempt, desired: Object) -> Object:
        return attempt.create(desired, **self._query(attempt))

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        """Replace it, as with --force."""
        return attempt.send("PUT", "update", attempt.at_version(desired), **self._query(attempt))

    def removes(self, desired: Object, live: Object, path: ItemPath) -> bool:
        return False

    def _query(self, attempt: Attempt) -> dict[str, str]:
        """The old schema would drop a new field silently, where a refusal lets the outcome be worked out here."""
        return {**self.query, "fieldValidation": "Strict"} if attempt.ref.resource in self.new_resources else self.query


@dataclass(frozen=True)
class HelmPatch(HelmWrite):
    """As Helm 3 writes. By identity, `previous` has the last manifests, and `corrected` objects without their drift."""

    previous: Mapping[Hashable, Object] = field(default_factory=dict)
    corrected: Mapping[Hashable, Object] = field(default_factory=dict)

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        live, identity = attempt.existing(), attempt.ref.identity
        # Helm takes an object that it finds from an earlier release for one that it wrote like this.
        previous = self.previous.get(identity) or (desired if release_of(live) else None)
        if previous and is_patched_blindly(attempt.ref):
            correction = three_way.merge_patch(content(live), content(self.corrected.get(identity, live)))
            patch = dict_merge(correction, three_way.merge_patch(previous, desired))
        else:
            patch = three_way.merge_patch(live, three_way.merged(desired, live, previous))
        return attempt.patch(patch, **self._query(attempt)) if patch else live


@dataclass(frozen=True)
class HelmApply(HelmWrite):
    """As Helm 4 writes. `over_edits` gives the outcome if only edits by hand are in the way, and otherwise None."""

    force_conflicts: bool = False
    over_edits: Callable[[Attempt, Object], Object | None] = field(default=lambda _attempt, _desired: None)

    def create(self, attempt: Attempt, desired: Object) -> Object:
        return self._apply(attempt, desired, "create")

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        try:
            return self._apply(attempt, desired, "update")
        except ApiError as error:
            with contextlib.suppress(ApiError):
                if error.status in OBSTRUCTED and (outcome := self.over_edits(attempt, desired)):
                    return outcome
            raise

    def _apply(self, attempt: Attempt, desired: Object, verb: str) -> Object:
        return attempt.patch(desired, "apply", verb, **self._query(attempt), force=self.force_conflicts)


class _CorrectingPatch(ClientSideApply):
    """Merges a manifest into the live object, less the fields of others that it could not stand beside."""

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        def send(trial: Attempt, patch: Object) -> Object:
            return trial.patch(patch, **self.query)

        # A null in a template is a field that it leaves empty, and not one to remove.
        desired = without_nulls(desired)
        try:
            return super().update(attempt, desired, adjustments)
        except ApiError as error:
            outcome = self._outcome(desired, attempt.existing(), adjustments)
            patch = is_invalid(error) and patch_without_clashes(attempt, outcome, desired, send)
            if not patch:
                raise
        return send(attempt, patch)

    def _with_record(self, desired: Object, live: Object | None) -> Object:
        return desired

    def _last_applied(self, live: Object) -> Object:
        return {}


@dataclass(frozen=True)
class CorrectingApply(ServerSideApply):
    """Applies under Helm's name, so that its next apply meets no conflict."""

    field_manager: str = HELM_MANAGER
    validation: str = "Ignore"
    force_conflicts: bool = True
    take_over: bool = True

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        return super().update(attempt, _with_empty_texts(desired), adjustments)


def correcting(revision: Revision) -> Strategy:
    return CorrectingApply() if revision.is_server_side else _CorrectingPatch(HELM_MANAGER, "Ignore")


def special_cases(ref: Ref, desired: Object, live: Object) -> list[Adjustment]:
    """Return the fields to keep or remove in a write that drops nothing which the manifest lacks."""
    update = Update(ref, desired, live, HELM_MANAGER, lambda _path: False, null_removes=False, keeps_undeclared=True)
    return adjustments_for(update)


def as_stored(obj: Object) -> Object:
    """Return a manifest with a Secret's stringData in data, where the server keeps it."""
    return with_checked_data(Manifest("release", obj)).obj


def is_patched_blindly(ref: Ref) -> bool:
    """Whether Helm's patch for it has only what the chart has changed, and so leaves all drift."""
    return not is_built_in(ref.group) or ref.group.startswith(("apiextensions.", "apiregistration."))


def write_all(
    session: Session,
    strategy: Strategy,
    objects: list[Object],
    report: Report,
    new_namespace: str | None = None,
    new_resources: frozenset[APIResource] = frozenset(),
) -> None:
    """Dry-run objects of a chart and, except in check mode, write them. Waiting and deleting are left to the caller."""
    options = ApplyOptions(
        strategy,
        WaitOptions(0, None),
        wait=False,
        dry_run_first=True,
        staged=True,
        protect_data=True,
        owns_objects=True,
        check_resource_version=False,
        new_namespace=new_namespace,
        new_resources=new_resources,
        verbatim=True,
        advice={APPLY_CONFLICT: CONFLICT_ADVICE},
    )
    Pipeline(ApplyContext(session, options, report)).apply([Manifest("chart", obj, inline=True) for obj in objects])


def _with_empty_texts(obj: Object) -> Object:
    """The server stores a null label, annotation or data key as empty text, which an apply without it removes."""
    for path in shared_maps(obj):
        if isinstance(entries := item_at(obj, path), dict):
            obj = with_item(obj, path, {key: "" if value is None else value for key, value in entries.items()})
    return obj
