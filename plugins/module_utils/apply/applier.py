"""Dry-run or write one planned object, even if it depends on another object that the same task creates."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from dataclasses import replace
from functools import partial
from http import HTTPStatus

from ..cluster.discovery import resources_defined_by
from ..errors import ApiError, Failure, ReplyLost
from ..http.client import Request
from ..http.retry import Deadline
from ..kube.messages import IMMUTABLE, INVALID_FIELD, MISSING_PREREQUISITE
from ..kube.objects import CRD, APIResource, Object, Ref, dig, is_terminating
from ..manifests.compare import contains, without_bookkeeping
from ..manifests.marks import is_create_only
from ..manifests.ownership import HELM_MANAGER, HELM_RELEASE, Ownership, owners_of
from ..write.dry_run import describe_prerequisite, lacks_prerequisite, validate_in_default_namespace
from ..write.new_kinds import retry_until_served
from ..write.report import RECREATE, Change
from ..write.special_cases import Adjustment, Update, adjustments_for
from ..write.strategies import try_creating
from ..write.writer import Attempt, Writer
from .apply_set import PART_OF, apply_set_id_of, as_member
from .context import ApplyContext
from .plan import Planned
from .recreate import Recreator

MIN_OBJECTS_TO_LIST = 32
_UNCHECKED_WITHOUT_CRD = "The server cannot check it before its CRD is installed or upgraded."
_PROJECT_REQUEST = APIResource("project.openshift.io/v1", "ProjectRequest", "projectrequests", namespaced=False)


class Applier:
    """Dry-runs and writes the objects of a plan, one at a time, with the write strategy of the context's options."""

    def __init__(self, context: ApplyContext, plan: list[Planned]) -> None:
        self._session, self._options, self._writer = context.session, context.options, context.writer
        self._client = context.session.client
        self._context = context
        self._strategy = context.options.strategy
        self._planned_names = {(planned.ref.kind, planned.ref.namespace, planned.ref.name) for planned in plan}
        if context.options.new_namespace:
            self._planned_names.add(("Namespace", None, context.options.new_namespace))
        # The resources whose CRDs this task creates or changes.
        self._new_resources: set[APIResource] = set(context.options.new_resources)
        self._listed: dict[Ref, Change] = {}

    def read_ahead(self, plan: list[Planned]) -> None:
        """List each large group of objects of one kind and namespace, which saves each preview a request."""
        groups: dict[tuple[APIResource, str | None], set[str]] = defaultdict(set)
        for ref in (planned.ref for planned in plan if planned.served):
            groups[ref.resource, ref.namespace].add(ref.name)
        for (resource, namespace), names in groups.items():
            # Others' Secrets are not ours to read, and CRDs are large.
            if len(names) >= MIN_OBJECTS_TO_LIST and resource.kind not in ("Secret", CRD):
                with contextlib.suppress(ApiError):
                    self._list(resource, namespace, names)

    def _list(self, resource: APIResource, namespace: str | None, names: set[str]) -> None:
        limit = 2 * len(names)
        objects = self._client.list(
            resource, namespace, limit=limit, trim=lambda obj: obj if obj["metadata"]["name"] in names else {}
        ).objects
        found = {obj["metadata"]["name"]: obj for obj in objects if obj}
        for name in names if len(objects) < limit else found:
            ref = Ref(resource, namespace, name)
            self._listed[ref] = Change(ref, "", found.get(name), None)

    def preview(self, planned: Planned) -> Change:
        """Dry-run one object, and return what writing it would change."""
        ref = planned.ref
        if not planned.served:
            self._session.warn(f"The cluster has no kind {ref.kind} yet, so {ref} was not checked.")
            return self._with_method(Change(ref, "", None, planned.obj, unchecked=_UNCHECKED_WITHOUT_CRD))
        # The live objects are recorded as they are read, because by the time of an error another run may have recreated
        # the object.
        reads: list[Object | None] = []
        listed = self._listed.pop(ref, None)
        write = partial(self._write, Writer(self._client, dry_run=True), planned, reads, listed)
        try:
            change = (
                write() if ref.resource in self._new_resources else retry_until_served(self._client, ref, False, write)
            )
        except Failure as failure:
            live = reads[-1] if reads else None
            if not (isinstance(failure, ApiError) and self._dry_run_lacks_prerequisite(failure, ref)):
                return self._preview_recreation_or_raise(failure, planned, live)
            unchecked = _UNCHECKED_WITHOUT_CRD if ref.resource in self._new_resources else ""
            change = replace(
                self._predicted(planned, live), unchecked=unchecked, needs=describe_prerequisite(failure, ref)
            )
        if not self._is_create_only(planned):
            self._warn_of_takeovers(change)
            self._warn_of_helm(change)
        self._note_new_resources(change, planned)
        # If nothing differs, share one copy of the object to save memory.
        return replace(change, after=change.before) if change.after == change.before else change

    def write(self, planned: Planned, preview: Change | None) -> Change:
        """Write or recreate one object. Nothing is sent if its preview shows that nothing would change."""
        ref, is_new = planned.ref, planned.ref.resource in self._new_resources
        if preview and preview.before and preview.after:
            if preview.method == RECREATE:
                recreator = Recreator(self._writer, self._session.warn)
                return recreator.replace(ref, planned.obj, preview.before, lambda: self.write(planned, None))
            if not is_new and self._strategy.is_no_op(preview.before, preview.after):
                return replace(preview, after=preview.before)
        reads: list[Object | None] = []
        try:
            change = retry_until_served(
                self._client, ref, is_new, lambda: self._write(self._writer, planned, reads, preview)
            )
        except ApiError as error:
            self._add_advice(error, planned, reads[-1] if reads else None)
            raise
        self._note_new_resources(change, planned)
        return change

    def _write(
        self, writer: Writer, planned: Planned, reads: list[Object | None], preview: Change | None = None
    ) -> Change:
        def write(attempt: Attempt) -> Object | None:
            reads.append(attempt.live)
            if attempt.live:
                return self._update(attempt, planned, is_previewed=attempt.dry_run or preview is not None)
            return self._strategy.create(attempt, planned.obj) if self._options.may_create else None

        ref = planned.ref
        if ref.resource.is_review:
            return self._review(planned)
        try:
            return self._with_method(writer.retry_on_conflict(ref, write, preview=preview))
        except ApiError as error:
            is_project = (ref.group, ref.kind) == (_PROJECT_REQUEST.group, "Project")
            if not (is_project and error.reason == "Forbidden" and self._options.may_create and not any(reads)):
                raise
            return self._with_method(Change(ref, "", None, self._request_project(writer, planned, error)))

    def _review(self, planned: Planned) -> Change:
        """Send a review, such as a SelfSubjectAccessReview, and return its answer as an unchanged object.

        A review changes nothing, so it is sent in check mode too, and again after a lost reply.
        """
        ref, query = planned.ref, {"fieldValidation": self._strategy.validation}
        request = Request(
            "POST", ref.resource.path(ref.namespace), f"create a {ref.kind}", query, planned.obj, only_reads=True
        )
        answer = self._client.json(request)
        return Change(ref, "create", answer, answer)

    def _update(self, attempt: Attempt, planned: Planned, is_previewed: bool) -> Object:
        """Update an object that exists, and return it as it is afterwards."""
        ref, live, strategy = planned.ref, attempt.existing(), self._strategy
        if self._is_create_only(planned):
            if is_terminating(live):
                raise _terminating(ref)
            return live
        desired, pinned = self._desired(planned, live), dig(planned.obj, "metadata", "resourceVersion")
        is_stale = pinned and pinned != live["metadata"]["resourceVersion"]
        if self._options.check_resource_version and is_stale and not contains(live, desired):
            raise Failure(
                "Conflict", f"{ref} has changed since resourceVersion {pinned}. Read it again, or leave that out."
            )

        removes = partial(strategy.removes, desired, live)
        update = Update(
            ref, desired, live, strategy.field_manager, removes, strategy.null_removes, strategy.keeps_undeclared
        )
        adjustments = adjustments_for(update)
        if is_terminating(live) and self._options.may_create and not self._options.verbatim:
            self._check_edits_finalizers(attempt, desired, adjustments)
        # Even a write that changes nothing can raise the generation, and only the server knows its defaults.
        if not is_previewed and strategy.is_no_op(live, strategy.update(attempt.as_dry_run(), desired, adjustments)):
            return live
        return strategy.update(attempt, desired, adjustments)

    def _check_edits_finalizers(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> None:
        """Fail on an object that is being deleted, unless the task is there to take out a finalizer."""
        held, advice = set(dig(attempt.live, "metadata", "finalizers") or ()), ""
        if "finalizers" in desired["metadata"]:
            predicted = self._strategy.update(attempt.as_dry_run(), desired, adjustments)
            has_none_to_take = not (held or desired["metadata"]["finalizers"])
            if has_none_to_take or held - set(predicted["metadata"].get("finalizers") or ()):
                return
            advice = " The manifest takes out none of its finalizers; a patch with finalizers: null takes out all."
        raise _terminating(attempt.ref, advice)

    def _is_create_only(self, planned: Planned) -> bool:
        """Return whether an existing object must be left as it is, because of an option or the manifest's annotation.

        The annotation does not count in a patch, which may be there to set it, nor in what Helm will write.
        """
        options = self._options
        return options.create_only or (options.may_create and not options.verbatim and is_create_only(planned.obj))

    def _desired(self, planned: Planned, live: Object) -> Object:
        """Return the object to send. It keeps its ApplySet label, without which nothing would ever prune it."""
        desired, set_id = without_bookkeeping(planned.obj), apply_set_id_of(live)
        return as_member(desired, set_id, override=False) if set_id and self._options.owns_objects else desired

    def _with_method(self, change: Change) -> Change:
        is_creation = change.after and not change.before and self._strategy.method != "apply"
        return replace(change, method="create" if is_creation else self._strategy.method)

    def _note_new_resources(self, change: Change, planned: Planned) -> None:
        if change.ref.kind == CRD and dig(change.before, "spec") != dig(change.after, "spec"):
            self._new_resources.update(resources_defined_by(planned.obj))

    def _dry_run_lacks_prerequisite(self, error: ApiError, ref: Ref) -> bool:
        """Return whether a dry run failed only for the lack of an object or a CRD that a real run would write first."""
        if ref.resource in self._new_resources and not MISSING_PREREQUISITE.search(error.explanation):
            return error.status == HTTPStatus.NOT_FOUND or error.reason in ("BadRequest", "Invalid")
        return lacks_prerequisite(self._session, error, ref, self._planned_names)

    def _predicted(self, planned: Planned, live: Object | None) -> Change:
        """Work out a change that the server cannot dry-run.

        Where possible, a new object is at least validated in the namespace `default`.
        """
        ref = planned.ref
        if live:
            return self._with_method(Change(ref, "", live, self._strategy.predict(self._desired(planned, live), live)))
        if ref.namespace and ref.resource not in self._new_resources and self._strategy.validation == "Strict":
            try:
                validate_in_default_namespace(self._client, ref, planned.obj)
            except ApiError as error:
                self._add_advice(error, planned, None)
                raise
        return self._with_method(Change(ref, "", None, planned.obj))

    def _preview_recreation_or_raise(self, failure: Failure, planned: Planned, live: Object | None) -> Change:
        """Preview recreating an object whose update was refused. If that is not allowed or no help, raise `failure`."""
        is_immutable = isinstance(failure, ApiError) and IMMUTABLE.search(failure.explanation)
        is_being_recreated = failure.reason == "Terminating" and planned.ref.kind == "Job"
        would_help = self._options.recreate_immutable and (is_immutable or is_being_recreated)
        if live and would_help and not self._context.guard.why_not_recreated(planned, live):
            return Recreator(self._writer, self._session.warn).preview(planned.ref, planned.obj, live)
        if isinstance(failure, ApiError):
            self._add_advice(failure, planned, live)
        raise failure

    def _add_advice(self, error: ApiError, planned: Planned, live: Object | None) -> None:
        """Add the module's advice to the error of a write that the server refused."""
        advice = next((text for sign, text in self._options.advice.items() if sign.search(error.explanation)), "")
        is_invalid = error.status == HTTPStatus.UNPROCESSABLE_ENTITY and INVALID_FIELD.search(error.explanation)
        if live and IMMUTABLE.search(error.explanation):
            if reason := self._context.guard.why_not_recreated(planned, live):
                advice = f"It is never recreated, because {reason}."
        elif live and is_invalid and self._options.clash_advice:
            with contextlib.suppress(Failure):
                try_creating(self._client, planned.ref, planned.obj)
                advice = self._options.clash_advice
        error.msg = f"{error.msg} {advice}".rstrip()

    def _request_project(self, writer: Writer, planned: Planned, forbidden: ApiError) -> Object:
        """Create an OpenShift Project through a ProjectRequest.

        Only an administrator may create a Project directly, or learn that it does not exist.
        """
        if writer.dry_run:
            return planned.obj  # Nothing promises that a request honours a dry run.
        annotations = dig(planned.obj, "metadata", "annotations")
        body = {
            "apiVersion": _PROJECT_REQUEST.api_version,
            "kind": _PROJECT_REQUEST.kind,
            "metadata": {"name": planned.ref.name},
            "displayName": dig(annotations, "openshift.io/display-name"),
            "description": dig(annotations, "openshift.io/description"),
        }
        request = Ref(_PROJECT_REQUEST, None, planned.ref.name)
        try:
            return Attempt(self._client, request, Deadline(self._client.request_timeout), dry_run=False).create(body)
        except ApiError as error:
            raise (forbidden if error.status == HTTPStatus.CONFLICT else error) from None
        except ReplyLost as lost:
            lost.details["changed"] = True
            raise

    def _warn_of_helm(self, change: Change) -> None:
        """Warn of writing an object that belongs to a Helm release."""
        if self._strategy.field_manager == HELM_MANAGER or not change.after:
            return
        release = dig(change.before, "metadata", "annotations", HELM_RELEASE)
        if self._options.owns_objects and release and HELM_MANAGER in Ownership(change.before or {}).other_writers:
            self._session.warn(
                f"{change.ref} belongs to the Helm release {release}. What Helm set stays though the source lacks it, "
                "and Helm may overwrite or delete the object."
            )

    def _warn_of_takeovers(self, change: Change) -> None:
        """Warn of taking an object from another ApplySet, or its replica count from whoever scaled it."""
        if not (change.before and self._options.owns_objects):
            return
        old_set, new_set = (dig(obj, "metadata", "labels", PART_OF) for obj in (change.before, change.after))
        if old_set and old_set != new_set:
            self._session.warn(f"{change.ref} was a member of another set, and moves to this one.")
        old, new = (dig(obj, "spec", "replicas") for obj in (change.before, change.after))
        if old == new or new is None:
            return
        owners, others = owners_of(change.before, ("spec", "replicas")), Ownership(change.before).others
        # The server records no owner when a count that nobody owned is scaled. Its default is 1.
        if all(entry in others for entry in owners) and (owners or old != 1):
            self._session.warn(
                f"{change.ref}: replicas goes from {old} to {new}, "
                f"taken from {owners[0].get('manager') if owners else 'whoever scaled it'}. "
                "If an autoscaler is to decide, leave replicas out of the manifest."
            )


def _terminating(ref: Ref, advice: str = "") -> Failure:
    return Failure("Terminating", f"{ref} is being deleted, so it would not stay. Run again when it is gone.{advice}")
