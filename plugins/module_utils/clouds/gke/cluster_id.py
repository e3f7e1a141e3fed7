"""Which GKE cluster a task means."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..platform import fingerprint


@dataclass(frozen=True)
class ClusterId:
    project: str
    location: str
    cluster: str

    @property
    def region(self) -> str:
        return re.sub(r"-[a-z]$", "", self.location)

    def mark(self, *names: str) -> str:
        return f"windlass-{fingerprint(self.project, self.location, self.cluster, *names)}"

    def __str__(self) -> str:
        return f"The GKE cluster {self.cluster} in {self.project}, {self.location}"
