"""A claim, and the pods that use it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import PurePosixPath

from ..cluster.session import Session
from ..kube.objects import POD, Object, Ref, dig, has_ended, mappings

_POD_PREFIX = "windlass-backup-"


@dataclass(frozen=True)
class Claim:
    session: Session
    ref: Ref

    @property
    def key(self) -> str:
        """Stands for the claim in a label's name and a pod's, where its own may be too long."""
        name = self.ref.name
        return f"{name[:36].replace('.', '-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"

    def helper_pod(self, key: str | None = None) -> Ref:
        """This claim's helper pod, or that of the claim with another key."""
        return Ref(POD, self.ref.namespace, f"{_POD_PREFIX}{key or self.key}")

    def users(self) -> list[Object]:
        """Return the other pods that have the volume on their node, the running ones first."""
        pods = self.session.client.list(POD, self.ref.namespace).objects
        placed = [pod for pod in pods if pod["spec"].get("nodeName") and not has_ended(pod)]
        users = [pod for pod in placed if self.volumes_in(pod) and pod["metadata"]["name"] != self.helper_pod().name]
        return sorted(users, key=lambda pod: dig(pod, "status", "phase") != "Running")

    def volumes_in(self, pod: Object) -> list[Object]:
        def claim_of(volume: Object) -> str | None:
            ephemeral = f"{dig(pod, 'metadata', 'name')}-{volume['name']}" if "ephemeral" in volume else None
            return dig(volume, "persistentVolumeClaim", "claimName") or ephemeral

        return [volume for volume in mappings(pod["spec"].get("volumes")) if claim_of(volume) == self.ref.name]

    def survives_exchange(self, pod: Object) -> bool:
        """Whether the pod only reads, and would see new data. A subPath stays bound to the folder that it was."""
        mounts = [mount for _container, mount in self.mounts_in(pod)]
        is_read_only = all(dig(volume, "persistentVolumeClaim", "readOnly") for volume in self.volumes_in(pod))
        return all((is_read_only or mount.get("readOnly")) and not _is_part(mount) for mount in mounts)

    def mounts_in(self, pod: Object) -> list[tuple[Object, Object]]:
        """Return each container that mounts the volume, with its mount."""
        names = [volume["name"] for volume in self.volumes_in(pod)]
        return [
            (container, mount)
            for container in (*pod["spec"]["containers"], *mappings(pod["spec"].get("initContainers")))
            for mount in mappings(container.get("volumeMounts"))
            if mount["name"] in names
        ]


def shows_whole_volume(container: Object, mount: Object) -> bool:
    """Whether the mount has all the volume's files, and no other mount lies over some of them."""
    folder = PurePosixPath(mount["mountPath"])
    is_covered = any(folder in PurePosixPath(other["mountPath"]).parents for other in container["volumeMounts"])
    return not (_is_part(mount) or is_covered)


def _is_part(mount: Object) -> bool:
    return bool(mount.get("subPath") or mount.get("subPathExpr"))
