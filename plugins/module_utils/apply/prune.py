"""Delete objects of a release, last stage first, sparing those that hold data."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from ..cluster.discovery import defined_by
from ..errors import ApiError
from ..kube.objects import CONFIG_MAP, CRD, Object, Ref
from ..parallel import in_parallel
from .apply_set import ID, ApplySetScope
from .change import Change
from .order import holds_data, in_stages
from .plan import FOUNDATIONS
from .writer import FOREGROUND, Writer

Found = tuple[Ref, Object]


@dataclass(frozen=True)
class Remover:
    writer: Writer
    prune_data: bool
    own_set: str | None
    warn: Callable[[str], None]
    pods_first: bool

    def split(self, candidates: list[Found], staying: list[Ref]) -> tuple[list[Found], list[Ref]]:
        """Those to delete and those to keep. Deleting a namespace or a definition takes all that is in it."""
        to_delete, kept = [], []
        other_sets = functools.cache(self._other_sets)
        for ref, obj in candidates:
            if why := self._why_kept(ref, obj, staying, other_sets):
                self.warn(f"{ref} is kept: {why}.")
                kept.append(ref)
            else:
                to_delete.append((ref, obj))
        return to_delete, kept

    def delete(
        self, to_delete: list[Found], done: list[Change], only_if: Callable[[Object], bool], last: Ref | None = None
    ) -> None:
        """The namespace of the record `last` goes after all else, because the record must outlive the members."""

        def delete_one(found: Found) -> None:
            ref, obj = found
            options = FOREGROUND if self.pods_first and ref.group in ("apps", "batch") else {}
            done.append(
                self.writer.delete(
                    ref, options, lambda live: live["metadata"]["uid"] == obj["metadata"]["uid"] and only_if(live)
                )
            )

        home = [found for found in to_delete if last and is_namespace_of(found[0], last)]
        others = [found for found in to_delete if found not in home]
        for stage in (*reversed(in_stages(others, lambda found: found[0].resource)), home):
            in_parallel(delete_one, stage)

    def _why_kept(
        self, ref: Ref, obj: Object, staying: list[Ref], other_sets: Callable[[], dict[Ref, ApplySetScope]]
    ) -> str | None:
        if not holds_data(obj):
            return None
        if not self.prune_data:
            return "it may hold data, and prune_data is not set"
        if ref.kind not in FOUNDATIONS:
            return None
        defined = defined_by(obj) if ref.kind == CRD else []
        for other in staying:
            if is_namespace_of(ref, other) or any(ApplySetScope.of([other]).has_kind(kind) for kind in defined):
                return f"{other} would go with it"
        try:
            extents = other_sets()
        except ApiError as error:
            return f"other sets may have members that would go with it. {error.msg.rstrip('.')}"
        for place, extent in extents.items():
            is_inside = ref.kind != CRD and ref.name in (place.namespace, *extent.namespaces)
            if is_inside or any(map(extent.has_kind, defined)):
                return f"members of the set of {place} would go with it"
        return None

    def _other_sets(self) -> dict[Ref, ApplySetScope]:
        return {
            Ref.of(CONFIG_MAP, record): ApplySetScope.recorded_in(record)
            for record in self.writer.client.list(CONFIG_MAP, None, ID, metadata_only=True).objects
            if record["metadata"]["labels"][ID] != self.own_set
        }


def is_namespace_of(candidate: Ref, ref: Ref) -> bool:
    return (candidate.resource.group, candidate.kind, candidate.name) == ("", "Namespace", ref.namespace)
