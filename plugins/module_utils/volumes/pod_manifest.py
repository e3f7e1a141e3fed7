"""Build the manifest of the helper pod that mounts a PersistentVolumeClaim."""

from __future__ import annotations

from dataclasses import dataclass

from ..kube.objects import Object, dig
from .claims import Claim
from .listing import OLD

MOUNT_PATH = "/volume"
HEARTBEAT = "windlass.cluster/heartbeat"
LABELS = {"app.kubernetes.io/name": "volume-backup", "app.kubernetes.io/managed-by": "windlass"}
ANY_TAINT = {"operator": "Exists"}
_NOBODY = 65534
_RESOURCES = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}}
# The pod's command. It exits once the heartbeat has not changed for three minutes. If a restore is exchanging the data
# at that moment, it gets time to finish.
_IDLE = f"""
trap 'quiet=180' TERM
quiet=0
while [ $quiet -lt 180 ]; do
  read -r beat < /heartbeat/beat
  [ "$beat" = "$last" ] || quiet=0
  last=$beat quiet=$((quiet + 1))
  sleep 1 & wait $!
done
for try in 1 2 3 4 5; do [ ! -e {MOUNT_PATH}/{OLD} ] || sleep 1; done
"""


@dataclass(frozen=True)
class PodManifest:
    """The settings from which the helper pod's manifest is built.

    `app` supplies the placement, security settings and pull secrets. It is a pod that uses the claim, or else the pod
    template of a workload to stop, or else None.
    """

    claim: Claim
    image: str
    container: str
    read_only: bool
    app: Object | None
    as_root: bool = True
    with_resources: bool = False

    def rendered(self) -> Object:
        """Return the helper pod's manifest. The pod idles with the volume at MOUNT_PATH."""
        ref, app = self.claim.helper_pod(), dig(self.app, "spec") or {}
        mounts = [
            {"name": "volume", "mountPath": MOUNT_PATH, "readOnly": self.read_only},
            {"name": "heartbeat", "mountPath": "/heartbeat"},
        ]
        container = {
            "name": self.container,
            "image": self.image,
            "command": ["/bin/sh", "-c", _IDLE],
            "volumeMounts": mounts,
            "resources": _RESOURCES if self.with_resources else {},
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                **({} if self.as_root else {"capabilities": {"drop": ["ALL"]}}),
            },
        }
        beat = {"path": "beat", "fieldRef": {"fieldPath": f"metadata.annotations['{HEARTBEAT}']"}}
        spec = {
            "containers": [container],
            "volumes": [
                {"name": "volume", "persistentVolumeClaim": {"claimName": self.claim.ref.name}},
                {"name": "heartbeat", "downwardAPI": {"items": [beat]}},
            ],
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "imagePullSecrets": app.get("imagePullSecrets") or [],
            "securityContext": self._security_context(),
            **_placement(app),
        }
        metadata = {
            "name": ref.name,
            "namespace": ref.namespace,
            "labels": {**LABELS, "sidecar.istio.io/inject": "false"},
            "annotations": {HEARTBEAT: "0", "linkerd.io/inject": "disabled"},
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _security_context(self) -> Object:
        """Return the pod's security context, for root or for the app's user.

        It never sets fsGroup, because the kubelet would then change every file's group and mode.
        """
        mounting = [container for container, _mount in self.claim.mounts_in(self.app)] if self.app else []
        container = (mounting or dig(self.app, "spec", "containers") or [{}])[0]
        app = {**(dig(self.app, "spec", "securityContext") or {}), **(container.get("securityContext") or {})}
        # With another SELinux level, the volume would be relabelled, and the app locked out of it.
        shared = {"seccompProfile": {"type": "RuntimeDefault"}, "seLinuxOptions": app.get("seLinuxOptions")}
        if self.as_root:
            return {**shared, "runAsUser": 0, "runAsGroup": 0}
        groups = [*(app.get("supplementalGroups") or []), *([app["fsGroup"]] if "fsGroup" in app else [])]
        user = {"runAsUser": app.get("runAsUser") or _NOBODY, "runAsGroup": app.get("runAsGroup")}
        return {**shared, **user, "runAsNonRoot": True, "supplementalGroups": groups}


def _placement(app: Object) -> Object:
    """Return the fields that schedule the helper pod on the node of the app's pod, which has the volume.

    Without such a pod, allow the nodes on which the app may run, because a new volume is provisioned there.
    """
    if node := app.get("nodeName"):
        terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
        affinity = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        return {"affinity": {"nodeAffinity": affinity}, "tolerations": [ANY_TAINT]}
    return {
        "affinity": {"nodeAffinity": dig(app, "affinity", "nodeAffinity")},
        "nodeSelector": app.get("nodeSelector"),
        "tolerations": app.get("tolerations"),
    }
