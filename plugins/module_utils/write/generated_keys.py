"""The write strategy for a Secret with generated keys: a key that exists keeps its value, unless it is rotated."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace

from ..errors import Failure
from ..kube.objects import Object, describe_object, dig
from .special_cases import Adjustment
from .strategies import Patch
from .writer import Attempt

# Holds KEY=HASH for each key that was rotated, with the hash of its last rotation's ID.
ROTATED = "windlass.cluster/rotated"


@dataclass(frozen=True)
class GenerateOnce(Patch):
    """The manifest has a new value for each of the `generated` keys. Each write keeps those that are due by then."""

    # Not that of the other modules, so that no apply of the same Secret takes the keys for its own.
    field_manager: str = "windlass-secret"
    generated: frozenset[str] = frozenset()
    rotate: frozenset[str] = frozenset()
    rotation_id: str = ""

    def create(self, attempt: Attempt, desired: Object) -> Object:
        return super().create(attempt, self._due(desired, {}))

    def update(self, attempt: Attempt, desired: Object, adjustments: list[Adjustment]) -> Object:
        live = attempt.existing()
        # Always with the version, however many conflicts there were: without it, another's new value could be lost.
        pinned = replace(attempt, version=live["metadata"]["resourceVersion"])
        return super().update(pinned, self._due(desired, live), adjustments)

    def _due(self, desired: Object, live: Object) -> Object:
        """Return the manifest without the generated keys that stay as they are, and with the record of a rotation."""
        stored, words = live.get("data") or {}, (dig(live, "metadata", "annotations", ROTATED) or "").split()
        record = dict(word.partition("=")[::2] for word in words)
        mark = hashlib.sha256(self.rotation_id.encode()).hexdigest()[:12]
        rotating = {key for key in self.rotate if record.get(key) != mark}
        staying = (self.generated & stored.keys()) - rotating
        if empty := sorted(key for key in staying if not stored[key]):
            raise Failure(
                "Conflict",
                f"{describe_object(live)} has the key {empty[0]}, but it is empty, and an app may have been set up "
                "with that. To generate it, name it in rotate. To keep it empty, take it out of generate.",
            )
        metadata = dict(desired["metadata"])
        if rotating:
            record.update(dict.fromkeys(rotating, mark))
            text = " ".join(map("=".join, sorted(record.items())))
            metadata["annotations"] = {**metadata.get("annotations", {}), ROTATED: text}
        data = {key: value for key, value in desired["data"].items() if key not in staying}
        return {**desired, "metadata": metadata, "data": data}
