"""The rules of the option `ignore_drift`, which exempt objects and fields from drift correction."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from ..kube.objects import Ref
from ..manifests.field_changes import FieldChange, field_at
from ..manifests.fields import FieldPath, field_path
from ..text import join_some
from .objects import Objects
from .strategies import as_stored


@dataclass(frozen=True)
class IgnoreRule:
    """An item of `ignore_drift`.

    Without `fields` it covers the whole object, and without `name` every object of its kind.
    """

    kind: str
    name: str | None
    namespace: str | None
    fields: list[FieldPath]

    @classmethod
    def from_option(cls, item: dict[str, Any]) -> IgnoreRule:
        """Build a rule from one item of the option."""
        # A Secret's stringData is stored in its data.
        paths = [field_path(re.sub(r"^stringData\b", "data", text)) for text in item["fields"] or ()]
        return cls(item["kind"], item["name"], item["namespace"], paths)

    def covers(self, ref: Ref, change: FieldChange) -> bool:
        """Return whether the rule is for this object, and the change is within one of the rule's fields."""
        return self.is_for(ref) and any(map(change.is_within, self.fields))

    def is_for(self, ref: Ref) -> bool:
        """Return whether the object has the rule's kind, name and namespace. The kind may be a plural or short name."""
        kind, _dot, group = self.kind.lower().partition(".")
        resource = ref.resource
        is_kind = kind in (ref.kind.lower(), resource.plural, *resource.short_names) and group in ("", ref.group)
        return is_kind and self.name in (None, ref.name) and self.namespace in (None, ref.namespace)

    def unmatched_warning(self, objects: Objects) -> str | None:
        """Return a warning if the rule, or one of its fields, matches nothing in these objects."""
        title = f"{self.kind} {self.name or ''}".rstrip()
        manifests = [as_stored(obj) for ref, obj in objects.items() if self.is_for(ref)]
        if not manifests:
            return f"ignore_drift names {title}, which the release does not have."
        unset = [".".join(path) for path in self.fields if all(field_at(obj, path) is None for obj in manifests)]
        return f"ignore_drift names {join_some(unset)} of {title}, which the chart does not set." if unset else None
