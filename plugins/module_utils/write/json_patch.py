"""Send a JSON patch exactly once, though such a patch is not safe to repeat."""

from __future__ import annotations

from ..errors import ApiError, Failure, ReplyLost
from ..kube.objects import Object, Ref
from ..manifests import json_patch
from ..manifests.compare import json_equal, object_content
from ..manifests.ownership import FIELD_MANAGER
from .report import Change
from .writer import PATCH_TYPES, Attempt, Writer


def apply_json_patch(writer: Writer, ref: Ref, operations: list[Object]) -> Change:
    """Apply the operations that are still needed, after a dry run, and return the change.

    After a lost reply, the live object shows whether the patch arrived. If the object matches neither its old nor its
    expected content, raise Conflict.
    """
    unanswered: list[tuple[Object, Object]] = []

    def send(attempt: Attempt, patch: list[Object]) -> Object:
        return attempt.send(
            "PATCH", "patch", patch, PATCH_TYPES["json"], fieldManager=FIELD_MANAGER, fieldValidation="Strict"
        )

    def write(attempt: Attempt) -> Object:
        live, trial = attempt.existing(), attempt.as_dry_run()
        for before, expected in unanswered:
            if json_equal(object_content(live), expected):
                return live
            if not json_equal(object_content(live), before):
                raise Failure(
                    "Conflict", f"The reply to a patch of {ref} was lost, and it has since changed. Check it."
                )

        def changes_nothing(operation: Object) -> bool:
            try:
                return json_equal(object_content(send(trial, [operation])), object_content(live))
            except ApiError as error:
                if error.reason != "Invalid":
                    raise
                return False

        remaining = json_patch.pending_operations(operations, live, changes_nothing)
        if not remaining:
            return live
        pinned = [
            *remaining,
            {"op": "replace", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]},
        ]
        try:
            predicted = send(trial, pinned)
        except ApiError as error:
            if error.reason == "Invalid" and (misfit := json_patch.first_failing_operation(remaining, live)):
                error.msg = f"Cannot patch {ref}: {misfit}."
            raise
        if writer.dry_run or json_equal(object_content(predicted), object_content(live)):
            return predicted
        try:
            return send(attempt, pinned)
        except ReplyLost:
            unanswered.append((object_content(live), object_content(predicted)))
            raise

    return writer.retry_on_conflict(ref, write)
