"""Find the pods that use a PersistentVolumeClaim, and how they mount it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import PurePosixPath

from ..cluster.session import Session
from ..kube.objects import POD, Object, Ref, dig, has_ended, mappings

_POD_PREFIX = "windlass-backup-"


@dataclass(frozen=True)
class Claim:
    """A PersistentVolumeClaim, with the session through which its pods are found."""

    session: Session
    ref: Ref

    @property
    def key(self) -> str:
        """A short ID of the claim for label keys and pod names, for which the claim's name may be too long."""
        name = self.ref.name
        return f"{name[:36].replace('.', '-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"

    def helper_pod(self, key: str | None = None) -> Ref:
        """Return the reference of this claim's helper pod or, with `key`, of another claim's helper pod."""
        return Ref(POD, self.ref.namespace, f"{_POD_PREFIX}{key or self.key}")

    def users(self) -> list[Object]:
        """Return the scheduled, unfinished pods that use the claim, running ones first, without the helper pod."""
        pods = self.session.client.list(POD, self.ref.namespace).objects
        placed = [pod for pod in pods if pod["spec"].get("nodeName") and not has_ended(pod)]
        users = [pod for pod in placed if self.volumes_in(pod) and pod["metadata"]["name"] != self.helper_pod().name]
        return sorted(users, key=lambda pod: dig(pod, "status", "phase") != "Running")

    def volumes_in(self, pod: Object) -> list[Object]:
        """Return the volumes of a pod or pod template that refer to this claim, including ephemeral ones."""

        def claim_of(volume: Object) -> str | None:
            ephemeral = f"{dig(pod, 'metadata', 'name')}-{volume['name']}" if "ephemeral" in volume else None
            return dig(volume, "persistentVolumeClaim", "claimName") or ephemeral

        return [volume for volume in mappings(pod["spec"].get("volumes")) if claim_of(volume) == self.ref.name]

    def survives_exchange(self, pod: Object) -> bool:
        """Return whether the pod can keep running during a restore: it only reads, and would see the new data.

        A subPath mount would not see it, because it stays bound to the old folder.
        """
        mounts = [mount for _container, mount in self.mounts_in(pod)]
        is_read_only = all(dig(volume, "persistentVolumeClaim", "readOnly") for volume in self.volumes_in(pod))
        return all((is_read_only or mount.get("readOnly")) and not _has_sub_path(mount) for mount in mounts)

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
    """Return whether the mount shows all the volume's files: it has no subPath, and no other mount covers any."""
    folder = PurePosixPath(mount["mountPath"])
    is_covered = any(folder in PurePosixPath(other["mountPath"]).parents for other in container["volumeMounts"])
    return not (_has_sub_path(mount) or is_covered)


def _has_sub_path(mount: Object) -> bool:
    return bool(mount.get("subPath") or mount.get("subPathExpr"))
