"""Write strategies that imitate Helm for check mode, and those that correct drift under Helm's field manager."""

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
from ..manifests.compare import object_content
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
# The statuses with which the server refuses an apply because of others' edits.
OBSTRUCTED = (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)


@dataclass(frozen=True)
class HelmWrite(Strategy):
    """A write strategy that sends just what Helm would, without our special cases.

    A kind in `new_resources` is validated strictly.
    """

    method = "apply"

    field_manager: str = HELM_MANAGER
    validation: str = "Ignore"
    new_resources: frozenset[APIResource] = frozenset()

    def create(self, attempt: Attempt, desired: Object) -> Object:
        return attempt.create(desired, **self._query(attempt))

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        """Replace the object, as Helm does with --force."""
        return attempt.send("PUT", "update", attempt.at_version(desired), **self._query(attempt))

    def removes(self, desired: Object, live: Object, path: ItemPath) -> bool:
        return False

    def _query(self, attempt: Attempt) -> dict[str, str]:
        """Return the query of a write, with strict validation for a kind whose CRD is about to change.

        The old schema would silently drop a new field. After a refusal, the outcome can be computed locally instead.
        """
        return {**self.query, "fieldValidation": "Strict"} if attempt.ref.resource in self.new_resources else self.query


@dataclass(frozen=True)
class HelmPatch(HelmWrite):
    """The write strategy of Helm 3, which patches.

    `previous` has the last revision's manifests, and `corrected` the live objects with their drift corrected. Both are
    keyed by identity.
    """

    previous: Mapping[Hashable, Object] = field(default_factory=dict)
    corrected: Mapping[Hashable, Object] = field(default_factory=dict)

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        live, identity = attempt.existing(), attempt.ref.identity
        # If an earlier release left the object, Helm assumes that its previous manifest was the desired one.
        previous = self.previous.get(identity) or (desired if release_of(live) else None)
        if previous and is_patched_two_way(attempt.ref):
            correction = three_way.merge_patch(object_content(live), object_content(self.corrected.get(identity, live)))
            patch = dict_merge(correction, three_way.merge_patch(previous, desired))
        else:
            patch = three_way.merge_patch(live, three_way.merged(desired, live, previous))
        return attempt.patch(patch, **self._query(attempt)) if patch else live


@dataclass(frozen=True)
class HelmApply(HelmWrite):
    """The write strategy of Helm 4, server-side apply.

    After a refusal, `over_edits` returns the outcome if only edits by hand caused it, and otherwise None.
    """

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
    """A write strategy that merges a manifest into the live object, and removes others' fields that make it invalid."""

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        def send(trial: Attempt, patch: Object) -> Object:
            return trial.patch(patch, **self.query)

        # A null in a template means that the field is unset, not that it is to be removed.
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
    """A forced server-side apply under Helm's field manager, so that Helm's next apply meets no conflict."""

    field_manager: str = HELM_MANAGER
    validation: str = "Ignore"
    force_conflicts: bool = True
    take_over: bool = True

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        return super().update(attempt, _with_empty_texts(desired), adjustments)


def correction_strategy(revision: Revision) -> Strategy:
    """Return the write strategy that corrects a revision's drift: an apply if Helm applied it, or else a patch."""
    return CorrectingApply() if revision.is_server_side else _CorrectingPatch(HELM_MANAGER, "Ignore")


def special_cases(ref: Ref, desired: Object, live: Object) -> list[Adjustment]:
    """Return the fields to keep or remove in a write that otherwise keeps the fields which the manifest lacks."""
    update = Update(ref, desired, live, HELM_MANAGER, lambda _path: False, null_removes=False, keeps_undeclared=True)
    return adjustments_for(update)


def as_stored(obj: Object) -> Object:
    """Return a manifest with a Secret's stringData in data, where the server keeps it."""
    return with_checked_data(Manifest("release", obj)).obj


def is_patched_two_way(ref: Ref) -> bool:
    """Return whether Helm 3 patches this kind with only what the chart has changed, and so leaves all drift."""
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
    """Return the object with "" for each null label, annotation or data value.

    The server stores such a null as "", and an apply without that value would remove the key.
    """
    for path in shared_maps(obj):
        if isinstance(entries := item_at(obj, path), dict):
            obj = with_item(obj, path, {key: "" if value is None else value for key, value in entries.items()})
    return obj
