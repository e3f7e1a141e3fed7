"""Find where the cluster differs from a revision's manifest, and restore what was deleted or edited by hand."""

from __future__ import annotations

import contextlib
import json
import re
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus

from ..apply.recreate import RUN_WHEN_CREATED
from ..cluster.session import Session
from ..errors import ApiError, Failure
from ..kube.objects import APIResource, Object, Ref, dig, is_terminating
from ..manifests import three_way
from ..manifests.compare import json_equal
from ..manifests.field_changes import FieldChange, field_changes
from ..manifests.fields import ABSENT, item_at, with_item
from ..manifests.ownership import HELM_MANAGER
from ..parallel import in_parallel
from ..text import clip, join_some
from ..write.report import Change, Report
from ..write.scale import is_autoscaled
from ..write.writer import PATCH_TYPES, Attempt, Writer
from .compare import without_nulls
from .ignore_drift import IgnoreRule
from .objects import Objects, ReleaseObjects, release_of
from .proxy import ProxiedReply, ProxiedRequest, Send
from .storage import ReleaseStorage, Revision
from .strategies import (
    OBSTRUCTED,
    CorrectingApply,
    HelmApply,
    HelmWrite,
    as_stored,
    correction_strategy,
    special_cases,
    write_all,
)

# An annotation on a revision's record. For each object, it lists the fields that differed after the hooks had run. ""
# stands for the whole object.
HOOK_CHANGES = "windlass.cluster/hook-changes"
# The field managers of tools that people edit with. Lens is node-fetch, and a console in a browser is Mozilla.
_BY_HAND = re.compile(r"kubectl([-.].*)?|(oc|k9s)(\.exe)?|node-fetch|Mozilla|headlamp.*|dashboard(-api)?")
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
_MOST_SINGLE_TRIALS = 20
_HOOK = "a hook changed it"
# The reason given for a difference that is not drift, and so is not reported.
_EXPECTED = "expected"


@dataclass
class Findings:
    """The drift that one check has found.

    `fields` has the live value of each field to restore, and `missing` the objects to create again. `left` describes
    the drift that stays uncorrected. `excused` objects are absent for a good reason.
    """

    changes: list[Change] = field(default_factory=list)
    fields: dict[tuple[Ref, str], object] = field(default_factory=dict)
    missing: Objects = field(default_factory=dict)
    left: dict[Ref, list[str]] = field(default_factory=dict)
    excused: set[Ref] = field(default_factory=set)

    @property
    def correctable(self) -> list[Ref]:
        """The objects that have fields to restore, or that are to be created again."""
        return [*(change.ref for change in self.changes if change.changed), *self.missing]

    def leave(self, ref: Ref, what: object, reason: str) -> None:
        """Record that the field `what`, or the whole object if that is empty, stays as it is for `reason`.

        An expected difference is not recorded.
        """
        if reason != _EXPECTED:
            self.left.setdefault(ref, []).append(f"{what}: {reason}" if what else reason)


class Drift:
    """The drift of one revision, and its correction.

    `fresh` is a new rendering of the chart, which may have looked up the live objects. `new_resources` are the kinds
    whose CRDs check mode has only dry-run.
    """

    def __init__(
        self,
        session: Session,
        storage: ReleaseStorage,
        revision: Revision,
        rules: list[IgnoreRule],
        fresh: Revision | None = None,
        new_resources: frozenset[APIResource] = frozenset(),
    ) -> None:
        self._session, self._storage, self._revision, self._rules = session, storage, revision, rules
        self._release = ReleaseObjects(session, storage)
        self.objects = self._release.of(revision)
        self._fresh = self._release.of(fresh) if fresh else None
        self._new_resources = new_resources if session.check_mode else frozenset()
        self._hook_changes: dict[str, list[str]] = {}
        with contextlib.suppress(TypeError, ValueError):
            self._hook_changes.update(json.loads(dig(revision.record, "metadata", "annotations", HOOK_CHANGES)))
        self._is_noting_hook_changes = False
        self._earlier_fields: dict[tuple[Ref, str], object] = {}

    def check_coverage(self) -> None:
        """Warn of kinds that the cluster does not serve, and of `ignore_drift` rules that match nothing."""
        warn, release = self._session.warn, self._storage
        if unknown := {str(obj["kind"]) for obj in self._revision.objects} - {ref.kind for ref in self.objects}:
            warn(f"The cluster does not serve {', '.join(sorted(unknown))} of {release}.")
        for mistake in filter(None, (rule.unmatched_warning(self.objects) for rule in self._rules)):
            warn(mistake)

    def correct(self, report: Report | None, only: list[Ref] | None = None) -> Findings:
        """Correct the drift that may be corrected, add the changes to the report, and return the findings.

        Without a report, nothing is written. `only` limits the check to those objects.
        """
        findings, writer = Findings(), Writer(self._session.client, self._session.check_mode or not report)

        def correct_one(ref: Ref) -> None:
            change = writer.retry_on_conflict(ref, partial(self._correct, findings), "apply")
            if change.before:
                findings.changes.append(change)
            if change.before and report:
                report.add(change)

        in_parallel(correct_one, list(self.objects) if only is None else only)
        if findings.missing and report:
            strategy = HelmApply() if self._revision.is_server_side else HelmWrite()
            missing = list(findings.missing.values())
            write_all(self._session, strategy, missing, report, new_resources=self._new_resources)
        return findings

    def note_hook_changes(self, earlier: Findings) -> None:
        """Annotate the revision with what differs after Helm has run the hooks, and did not differ `earlier`.

        A later run could not tell those changes from drift.
        """
        self._is_noting_hook_changes, self._earlier_fields = True, earlier.fields
        self.correct(None)
        self._is_noting_hook_changes = False
        if self._hook_changes:
            self._storage.annotate(self._revision, HOOK_CHANGES, json.dumps(self._hook_changes))

    def apply_over_edits(self, attempt: Attempt, desired: Object) -> Object | None:
        """Apply a newer manifest of one of the objects by force, if that overwrites only edits by hand."""
        ref, live, strategy = attempt.ref, attempt.live, CorrectingApply()
        if not (live and self._release.is_own(live)):
            return None
        adjustments = [found for found in special_cases(ref, desired, live) if not found.keep]
        # An apply overwrites the keys of stringData without a conflict.
        unowned = {("data", key) for key in desired.get("stringData") or ()}
        for change in field_changes(live, strategy.update(attempt.as_dry_run(), desired, adjustments)):
            if _other_owners(change) and change.path not in unowned and self._reason_to_leave(ref, change):
                return None
        return strategy.update(attempt, desired, adjustments)

    def retry_apply_over_edits(self, send: Send, request: ProxiedRequest) -> ProxiedReply:
        """Send a request, and repeat an apply of Helm's that was refused only because of edits by hand.

        This is a middleware. It overwrites those edits before the second try.
        """
        reply = send(request)
        if reply.status in OBSTRUCTED and request.headers.get("Content-Type") == PATCH_TYPES["apply"]:
            with contextlib.suppress(Failure, ValueError):
                desired, writer = json.loads(request.body), Writer(self._session.client, not request.writes)
                ref = self._release.ref_to(desired)
                if ref and writer.retry_on_conflict(ref, partial(self.apply_over_edits, desired=desired)).after:
                    return send(request)
        return reply

    def _correct(self, findings: Findings, attempt: Attempt) -> Object | None:
        ref, live = attempt.ref, attempt.live
        findings.left.pop(ref, None)
        if any(rule.is_for(ref) and not rule.fields for rule in self._rules):
            findings.excused.update([] if live else [ref])
        elif not live:
            self._note_missing(ref, findings)
        elif is_terminating(live):
            findings.leave(ref, "", "it is being deleted")
        elif release_of(live) and not self._release.is_own(live):
            findings.leave(ref, "", f"it now belongs to the release {release_of(live)}")
        else:
            return self._correct_fields(attempt, findings)
        return live

    def _note_missing(self, ref: Ref, findings: Findings) -> None:
        # Creating a Job would run it again, and a finished one may remove itself.
        is_expected = ref.kind in RUN_WHEN_CREATED or self._is_no_longer_rendered(ref)
        if is_expected or self._is_hook_change(ref, ""):
            findings.excused.add(ref)
            findings.leave(ref, "", _EXPECTED if is_expected else "a hook deleted it")
        else:
            findings.missing[ref] = self.objects[ref]

    def _is_no_longer_rendered(self, ref: Ref) -> bool:
        """Return whether the new rendering lacks the object, as when the chart renders it only for an install.

        An object with a random name is never rendered again either. It does not count if a new one of its kind appears.
        """
        if self._fresh is None or ref in self._fresh:
            return False
        return not any(other.kind == ref.kind and other not in self.objects for other in self._fresh)

    def _correct_fields(self, attempt: Attempt, findings: Findings) -> Object:
        ref, live, strategy = attempt.ref, attempt.existing(), correction_strategy(self._revision)
        desired = as_stored(self.objects[ref])
        # Only the server knows which of these differences are just its normalization, or an empty value that it omits.
        suspects = field_changes(live, three_way.merged(without_nulls(desired), live))
        if not suspects:
            return live
        refusal = ""

        def write(to: Attempt, leaving: list[FieldChange]) -> Object:
            body = _keeping_live_values(desired, leaving)
            if ref.resource in self._new_resources:
                return three_way.merged(without_nulls(body), live)
            return strategy.update(to, body, special_cases(ref, body, live))

        def trial(leaving: list[FieldChange]) -> list[FieldChange] | None:
            """Return what a dry run changes, without side effects such as defaults, or None if it is refused."""
            nonlocal refusal
            try:
                changes = field_changes(live, write(attempt.as_dry_run(), leaving))
            except ApiError as error:
                if error.status not in _REFUSALS:
                    raise
                refusal = refusal or f"the server refuses to set it back: {clip(error.explanation, 200)}"
                return None
            return [change for change in changes if _other_owners(change) or item_at(desired, change.path) is not None]

        if (changes := trial([])) is None:
            changes = [
                change
                for change in suspects
                if _other_owners(change) or (change.new and (change.live is ABSENT or not change.owners))
            ]
        ignored = {change: _EXPECTED for change in changes if any(rule.covers(ref, change) for rule in self._rules)}
        reasons = {
            change: why for change in changes if (why := ignored.get(change) or self._reason_to_leave(ref, change))
        }

        def all_but(chosen: list[FieldChange]) -> list[FieldChange]:
            left_out = set(chosen)
            return [change for change in changes if change not in left_out]

        def is_possible(chosen: list[FieldChange]) -> bool:
            outcome, protected = trial(all_but(chosen)), {change.path for change in reasons}
            return outcome is not None and not any(change.path in protected for change in outcome)

        wanted = chosen = all_but(list(reasons))
        if wanted and (reasons or refusal) and not is_possible(wanted):
            chosen = []
            for change in wanted[:_MOST_SINGLE_TRIALS]:
                chosen += [change] if is_possible([*chosen, change]) else []
        findings.fields.update({(ref, str(change)): change.live for change in chosen})
        for change in all_but(chosen):
            findings.leave(ref, change, reasons.get(change) or refusal or "it goes with another field that stays")
        return write(attempt, all_but(chosen)) if chosen else live

    def _reason_to_leave(self, ref: Ref, change: FieldChange) -> str | None:
        """Return why a field keeps its live value, or None if it was deleted or edited by hand."""
        if change.path == ("spec", "replicas") and (reason := self._reason_to_keep_replicas(ref)):
            return reason
        if (ref.group, ref.kind, change.path[0]) == ("", "Secret", "data"):
            return "it is a Secret's data"
        fresh = (self._fresh or {}).get(ref)
        if fresh and item_at(self.objects[ref], change.path) is not None and _has_live_value(fresh, change):
            return "the chart itself keeps it"
        managers = {str(entry.get("manager")) for entry in _other_owners(change)}
        if programs := sorted(manager for manager in managers if not _BY_HAND.fullmatch(manager)):
            return f"{join_some(programs)} wrote it"
        if change.owners and not managers and change.live is not ABSENT:
            return "it was changed as Helm wrote it"
        began, ended = self._revision.period
        times = [entry.get("time", "") for entry in _other_owners(change)]
        is_during_hooks = self._revision.ran_post_hooks and any(began <= moment < ended for moment in times)
        # The times are in whole seconds, so an edit just before Helm began may seem to be later.
        key = (ref, str(change))
        is_earlier = key in self._earlier_fields and self._earlier_fields[key] == change.live
        return _HOOK if self._is_hook_change(*key) or (is_during_hooks and not is_earlier) else None

    def _reason_to_keep_replicas(self, ref: Ref) -> str | None:
        try:
            return _EXPECTED if is_autoscaled(self._session.client, ref) else None
        except ApiError:
            return "autoscalers may not be listed"

    def _is_hook_change(self, ref: Ref, path: str) -> bool:
        if self._is_noting_hook_changes and (ref, path) not in self._earlier_fields:
            self._hook_changes.setdefault(str(ref), []).append(path)
        return path in self._hook_changes.get(str(ref), ())


def _other_owners(change: FieldChange) -> list[Object]:
    return [entry for entry in change.owners if entry.get("manager") != HELM_MANAGER]


def _has_live_value(obj: Object, change: FieldChange) -> bool:
    """Return whether a manifest has the live value of the field."""
    return json_equal(item_at(obj, change.path, ABSENT), change.live)


def _keeping_live_values(desired: Object, changes: list[FieldChange]) -> Object:
    """Return a version of the manifest that leaves these fields at their live values.

    A field that another manager owns is omitted, so that Helm does not become its owner too.
    """
    for change in changes:
        is_helms = change.owners and not _other_owners(change)
        desired = with_item(desired, change.path, change.live if is_helms else ABSENT)
    return desired
