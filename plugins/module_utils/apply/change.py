"""One object's way from before to after, and how it is shown."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..health.rollouts import REVISION
from ..kube.objects import Object, Ref, dig
from ..manifests.compare import LAST_APPLIED, content, differences, same
from ..manifests.fields import FieldPath, field_path, without_fields
from ..manifests.redact import CHANGED, without_secrets


@dataclass(frozen=True)
class Change:
    ref: Ref
    method: str
    before: Object | None
    after: Object | None

    @cached_property
    def changed(self) -> bool:
        replaced = self.method == "recreate" or dig(self.before, "metadata", "uid") != dig(
            self.after, "metadata", "uid"
        )
        return replaced or not same(content(self.before), content(self.after))


@dataclass(frozen=True)
class View:
    """What a task lets its results show."""

    hidden_fields: list[FieldPath]
    show_secrets: bool

    @classmethod
    def from_options(cls, params: dict[str, Any]) -> View:
        return cls([field_path(text) for text in params.get("hidden_fields") or []], params.get("show_secrets", False))

    def shown(self, obj: Object | None, previous: Object | None = None) -> Object:
        if obj and not self.show_secrets:
            obj = without_secrets(obj, previous)
        visible: Object = without_fields(obj or {}, self.hidden_fields)
        return visible

    def diff(self, change: Change) -> Object:
        before, after = content(change.before), content(change.after)
        # One repeats the whole object on a line. A controller writes the other, at times between two writes of ours.
        brief: list[FieldPath] = [("metadata", "annotations", name) for name in (LAST_APPLIED, REVISION)]
        old, new = differences(
            without_fields(self.shown(before), brief), without_fields(self.shown(after, before), brief)
        )
        if not (old or new):
            new = {"hidden fields": CHANGED}
        return {"before_header": str(change.ref), "after_header": str(change.ref), "before": old, "after": new}
