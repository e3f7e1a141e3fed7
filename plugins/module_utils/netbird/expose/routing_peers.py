"""The pods that route NetBird's traffic into a cluster, and the Secret with their setup key."""

from __future__ import annotations

import base64
import copy
from dataclasses import replace
from typing import Any

from ...apply.context import ApplyContext
from ...apply.delete import Deleter
from ...apply.options import declarative_options
from ...apply.pipeline import Pipeline
from ...cluster.session import Session
from ...errors import Failure, InvalidArguments
from ...kube.objects import DEPLOYMENT, POD, SECRETS, Object, Ref, dig, is_terminating, mappings, uid_of
from ...manifests.compare import json_equal
from ...manifests.config_hash import ANNOTATION
from ...manifests.load import Manifest
from ...text import hide
from ...wait.goals import Ready
from ...wait.options import WaitOptions
from ...workloads.manifests import merged_template
from ...write.report import Report
from ...write.waiting import wait_for_changes
from .identity import short_hash

_CONTAINER = "netbird"
_KEY = "setup-key"


class RoutingPeers:
    """The role's ApplySet: the Deployment of NetBird's clients, and the Secret with their key."""

    def __init__(self, session: Session, params: dict[str, Any], report: Report) -> None:
        self._session = session
        self._params = params
        self._report = report
        self.deployment = session.client.ref(DEPLOYMENT, params["namespace"], params["name"])
        self._secret = session.client.ref(SECRETS, params["namespace"], params["name"])
        self._labels = {"app.kubernetes.io/name": "netbird-router", "app.kubernetes.io/instance": params["name"]}
        self._wait_options = replace(
            WaitOptions.from_options(params), timeout_option="netbird_expose_timeout", offers_fail_after=False
        )
        choices = replace(
            declarative_options(self._wait_options, wait=params["state"] == "absent"),
            namespace=self.deployment.namespace,
            set_name=f"netbird-expose-{params['name']}",
            foreground_deletion=True,
        )
        self._context = ApplyContext(session, choices, report)

    def check(self) -> None:
        """Fail if the peers would not be named after their pods, or the routers' objects exist outside the ApplySet."""
        if any(dig(self._params["pod_template"], "spec", key) for key in ("hostname", "hostNetwork")):
            raise InvalidArguments(
                "netbird_expose_pod_template cannot set hostname or hostNetwork: a router is known by its pod's name."
            )
        for ref in (self._secret, self.deployment):
            if (live := self._session.client.get(ref)) and not self._context.is_member(live):
                raise Failure("NotOwned", f"{ref} was not made by netbird_expose. Choose another netbird_expose_name.")

    def stored_key(self) -> str:
        """Return the setup key in the routers' Secret, or "" if there is none, and register it as a secret."""
        key = base64.b64decode(dig(self._session.client.get(self._secret), "data", _KEY) or "").decode(errors="replace")
        hide([key])
        return key

    def pods(self) -> dict[str, Object]:
        """Return the router pods that are running or about to run, by name."""
        selector = ",".join(f"{name}={value}" for name, value in self._labels.items())
        return {
            pod["metadata"]["name"]: pod
            for pod in self._session.client.list(POD, self.deployment.namespace, selector).objects
            if not is_terminating(pod) and dig(pod, "status", "phase") not in ("Failed", "Succeeded")
        }

    def deploy(self, key: str, management_url: str, restart_for: str | None) -> None:
        """Apply the Secret and the Deployment.

        A container reads the key whenever it starts, so a new key alone does not replace the pods. To replace them,
        pass the key's id as `restart_for`.
        """
        secret = {"apiVersion": "v1", "kind": "Secret", "data": {_KEY: base64.b64encode(key.encode()).decode()}}
        live = dig(self._session.client.get(self.deployment), "spec", "template") or {}
        stamp = short_hash(restart_for) if restart_for else dig(live, "metadata", "annotations", ANNOTATION)
        template = self._pod_template(management_url, stamp)
        deployment = self._deployment(template)
        if live and not _has_liveness_probe(live) and _has_liveness_probe(deployment["spec"]["template"]):
            del template["spec"]["containers"][0]["livenessProbe"]
            # The probe alone is no reason to cut the connections that go through the routers.
            if self._keeps_its_pods(without_probe := self._deployment(template)):
                deployment = without_probe
                self._session.warn(
                    f"{self.deployment} gets its liveness probe when its pods are next replaced. To have that now, "
                    f"delete {self._secret} and run the role again."
                )
        objects = [{**secret, "metadata": deployment["metadata"]}, deployment]
        Pipeline(self._context).apply([Manifest("netbird_expose", obj) for obj in objects])

    def restart(self, pod: Object) -> None:
        """Delete a pod that has lost its peer, with a warning, so that the Deployment replaces it."""
        ref = Ref.of(POD, pod)
        self._session.warn(f"{ref} is not a peer of the routers' group, so it is replaced.")
        self._report.add(self._context.writer.delete(ref, {}, lambda live: uid_of(live) == uid_of(pod)))

    def remove(self) -> None:
        """Delete the routers' ApplySet with its members, if there is one."""
        if self._context.apply_set and self._context.apply_set.read():
            Deleter(self._context).delete([])

    def wait_until_ready(self) -> None:
        """Wait until the Deployment that `deploy` applied is ready."""
        changes = [change for change in self._report.changes if change.ref == self.deployment]
        wait_for_changes(self._session, self._report, Ready(), self._wait_options, changes)

    def _deployment(self, template: Object) -> Object:
        metadata = {"name": self.deployment.name, "namespace": self.deployment.namespace, "labels": self._labels}
        template = merged_template(copy.deepcopy(template), self._params["pod_template"], _CONTAINER)
        spec = {"replicas": self._params["replicas"], "selector": {"matchLabels": self._labels}, "template": template}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}

    def _keeps_its_pods(self, deployment: Object) -> bool:
        if _has_liveness_probe(deployment["spec"]["template"]):
            return False
        session, report = replace(self._session, check_mode=True), Report({}, diff_mode=False)
        context = ApplyContext(session, self._context.options, report)
        Pipeline(context).apply([Manifest("netbird_expose", deployment)])
        (change,) = report.changes
        return json_equal(*(dig(obj, "spec", "template") for obj in (change.before, change.after)))

    def _pod_template(self, management_url: str, stamp: str | None) -> Object:
        def probe(check: str, **timing: int) -> Object:
            return {"exec": {"command": ["netbird", "status", "--check", check]}, "timeoutSeconds": 5, **timing}

        settings = {"NB_MANAGEMENT_URL": management_url, "NB_LOG_FILE": "console", "NB_DISABLE_PROFILES": "true"}
        container = {
            "name": _CONTAINER,
            "image": self._params["image"],
            "env": [
                {"name": "NB_SETUP_KEY", "valueFrom": {"secretKeyRef": {"name": self._secret.name, "key": _KEY}}},
                *({"name": name, "value": value} for name, value in settings.items()),
            ],
            # The client switches on IP forwarding, which needs a writable /proc/sys.
            "securityContext": {"privileged": True},
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
            "startupProbe": probe("startup", periodSeconds=2, failureThreshold=60),
            "readinessProbe": probe("ready"),
            # This probe passes while the management server is down, and fails once it has forgotten the peer.
            "livenessProbe": probe("ready", periodSeconds=10, failureThreshold=6),
            # The volume holds the client's identity, so that a restarted container is the same peer.
            "volumeMounts": [{"name": "state", "mountPath": "/var/lib/netbird"}],
        }
        spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
        spec = {
            "automountServiceAccountToken": False,
            "containers": [container],
            "volumes": [{"name": "state", "emptyDir": {}}],
            "topologySpreadConstraints": [{**spread, "labelSelector": {"matchLabels": self._labels}}],
        }
        annotations = {"annotations": {ANNOTATION: stamp}} if stamp else {}
        return {"metadata": {"labels": self._labels, **annotations}, "spec": spec}


def has_started(pod: Object) -> bool:
    """Return whether the pod's NetBird client has enrolled. It enrols again only when its container restarts."""
    statuses = dig(pod, "status", "containerStatuses") or []
    return any(status["name"] == _CONTAINER and status.get("started") for status in statuses)


def _has_liveness_probe(template: Object) -> bool:
    containers = mappings(dig(template, "spec", "containers"))
    return any(container.get("name") == _CONTAINER and "livenessProbe" in container for container in containers)
