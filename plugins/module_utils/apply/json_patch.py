"""Send a JSON patch exactly once, though such a patch is not safe to repeat."""

from __future__ import annotations

from ..errors import ApiError, Failure, ReplyLost
from ..http.retry import Deadline
from ..kube.objects import Object, Ref
from ..manifests import json_patch
from ..manifests.compare import content, same
from ..manifests.ownership import FIELD_MANAGER
from .change import Change
from .writer import PATCH_TYPES, Writer


def apply_json_patch(writer: Writer, ref: Ref, operations: list[Object]) -> Change:
    unanswered: list[tuple[Object, Object]] = []
    trial = Writer(writer.client, dry_run=True)

    def send(sender: Writer, patch: list[Object], deadline: Deadline) -> Object:
        query = {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict"}
        return sender.send(ref, "PATCH", "patch", patch, PATCH_TYPES["json"], deadline, **query)

    def attempt(live: Object | None, _version: str | None, deadline: Deadline) -> Object:
        live = live or writer.client.get_existing(ref)
        for before, expected in unanswered:
            if same(content(live), expected):
                return live
            if not same(content(live), before):
                raise Failure(
                    "Conflict", f"The reply to a patch of {ref} was lost, and it has since changed. Check it."
                )

        def changes_nothing(operation: Object) -> bool:
            try:
                return same(content(send(trial, [operation], deadline)), content(live))
            except ApiError as error:
                if error.reason != "Invalid":
                    raise
                return False

        remaining = json_patch.still_to_do(operations, live, changes_nothing)
        if not remaining:
            return live
        pinned = [
            *remaining,
            {"op": "replace", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]},
        ]
        try:
            predicted = send(trial, pinned, deadline)
        except ApiError as error:
            if error.reason == "Invalid" and (misfit := json_patch.first_misfit(remaining, live)):
                error.msg = f"Cannot patch {ref}: {misfit}."
            raise
        if writer.dry_run or same(content(predicted), content(live)):
            return predicted
        try:
            return send(writer, pinned, deadline)
        except ReplyLost:
            unanswered.append((content(live), content(predicted)))
            raise

    return Change(ref, "update", *writer.retry_on_conflict(ref, attempt))
