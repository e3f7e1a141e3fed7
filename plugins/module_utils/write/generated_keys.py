"""The write strategy for a Secret with generated keys: a key that exists keeps its value, unless it is rotated."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..errors import Failure
from ..kube.objects import Object, describe_object, dig
from ..manifests.naming import short_hash
from ..manifests.ownership import SECRET_MANAGER, generated_keys, owners_of
from .special_cases import Adjustment
from .strategies import Patch
from .writer import Attempt

# Holds KEY=HASH for each of the last rotations, with the hash of its ID.
ROTATED = "windlass.cluster/rotated"
_ROTATIONS_KEPT = 200


@dataclass(frozen=True)
class GenerateOnce(Patch):
    """A patch that writes a generated key only if the Secret lacks it or its rotation is due.

    The manifest has a new value for every key in `generated`. Each write drops the values that are not needed then.
    """

    # A separate field manager, so that another module's apply of the same Secret does not treat the keys as its own.
    field_manager: str = SECRET_MANAGER
    generated: frozenset[str] = frozenset()
    rotate: frozenset[str] = frozenset()
    rotation_id: str = ""

    def create(self, attempt: Attempt, desired: Object) -> Object:
        return super().create(attempt, self._with_due_keys_only(desired, {}))

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        live = attempt.existing()
        # Always send the resourceVersion, however many conflicts there were: without it, another writer's new value
        # could be lost.
        pinned = replace(attempt, version=live["metadata"]["resourceVersion"])
        written = super().update(pinned, self._with_due_keys_only(desired, live), adjustments)
        for key in self._only_applied_by_others(written):
            written = self._adopt(pinned.after(written), key)
        return written

    def is_no_op(self, live: Object, predicted: Object) -> bool:
        return super().is_no_op(live, predicted) and not self._only_applied_by_others(live)

    def _only_applied_by_others(self, live: Object) -> list[str]:
        owners = {key: owners_of(live, ("data", key)) for key in sorted(self.generated - generated_keys(live))}
        return [key for key, entries in owners.items() if any(entry.get("operation") == "Apply" for entry in entries)]

    def _adopt(self, attempt: Attempt, key: str) -> Object:
        """Share ownership of a key with whoever applied it, so that it stays when it leaves their manifest.

        Only an apply can share ownership. Each key has its own field manager, because an apply removes its manager's
        fields that it does not name.
        """
        live = attempt.existing()
        if attempt.dry_run:
            return live
        body = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": attempt.ref.name}}
        manager = f"{self.field_manager}-{short_hash(key)}"
        return attempt.patch({**body, "data": {key: live["data"][key]}}, "apply", fieldManager=manager)

    def _with_due_keys_only(self, desired: Object, live: Object) -> Object:
        """Return the manifest without the generated keys that stay as they are, and with the record of a rotation."""
        stored, words = live.get("data") or {}, (dig(live, "metadata", "annotations", ROTATED) or "").split()
        mark = short_hash(self.rotation_id)
        rotating = {key for key in self.rotate if f"{key}={mark}" not in words}
        staying = (self.generated & stored.keys()) - rotating
        if empty := sorted(key for key in staying if not stored[key]):
            raise Failure(
                "Conflict",
                f"{describe_object(live)} has the key {empty[0]}, but it is empty, and an app may have been set up "
                "with that. To generate it, name it in rotate. To keep it empty, take it out of generate.",
            )
        metadata = dict(desired["metadata"])
        if rotating:
            text = " ".join([*words[-_ROTATIONS_KEPT:], *(f"{key}={mark}" for key in sorted(rotating))])
            metadata["annotations"] = {**metadata.get("annotations", {}), ROTATED: text}
        data = {key: value for key, value in desired["data"].items() if key not in staying}
        return {**desired, "metadata": metadata, "data": data}
