"""The pods that route NetBird's traffic into a cluster, and the Secret with their setup key."""

from __future__ import annotations

import base64
from dataclasses import replace
from typing import Any

from ..apply.context import ApplyContext
from ..apply.delete import Deleter
from ..apply.options import declarative_options
from ..apply.pipeline import Pipeline
from ..cluster.session import Session
from ..errors import Failure
from ..http.retry import Deadline
from ..kube.objects import DEPLOYMENT, POD, SECRETS, Object, dig, is_terminating
from ..manifests.load import Manifest
from ..text import hide
from ..wait.goals import Ready
from ..wait.options import WaitOptions
from ..workloads.manifests import merged_template
from ..write.report import Report
from ..write.waiting import wait_for_changes
from .account import GROUPS, PEERS, NetBirdAccount, ids_of

_CONTAINER = "netbird"
_KEY = "setup-key"


class RoutingPeers:
    """The NetBird clients that route into the cluster: a Deployment and the Secret with its setup key."""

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
            restart_on_config_change=True,
            foreground_deletion=True,
        )
        self._context = ApplyContext(session, choices, report)

    def check_ownership(self) -> None:
        """Fail if the routers' Secret or Deployment exists outside their ApplySet."""
        for ref in (self._secret, self.deployment):
            if (live := self._session.client.get(ref)) and not self._context.is_member(live):
                raise Failure("NotOwned", f"{ref} was not made by netbird_expose. Choose another netbird_expose_name.")

    def stored_key(self) -> str:
        key = base64.b64decode(dig(self._session.client.get(self._secret), "data", _KEY) or "").decode(errors="replace")
        hide([key])
        return key

    def deploy(self, key: str, management_url: str) -> None:
        """Apply the Secret with the setup key, and the routers' Deployment."""
        metadata = {"name": self.deployment.name, "namespace": self.deployment.namespace, "labels": self._labels}
        secret = {"apiVersion": "v1", "kind": "Secret", "data": {_KEY: base64.b64encode(key.encode()).decode()}}
        template = merged_template(self._pod_template(management_url), self._params["pod_template"], _CONTAINER)
        spec = {"replicas": self._params["replicas"], "selector": {"matchLabels": self._labels}, "template": template}
        deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec}
        Pipeline(self._context).apply(
            [Manifest("netbird_expose", {**obj, "metadata": metadata}) for obj in (secret, deployment)]
        )

    def remove(self) -> None:
        """Delete the routers' ApplySet with its members, if there is one."""
        if self._context.apply_set and self._context.apply_set.read():
            Deleter(self._context).delete([])

    def wait(self, account: NetBirdAccount, group: Object) -> list[str]:
        """The pods that are connected peers of the group. A peer is named after its pod, and outlives it."""
        deadline = Deadline(self._wait_options.timeout)
        wait_for_changes(self._session, self._report, Ready(), self._wait_options, self._report.changes)
        selector = ",".join(f"{name}={value}" for name, value in self._labels.items())
        while True:
            pods = self._session.client.list(POD, self.deployment.namespace, selector).objects
            for collection in (GROUPS, PEERS):
                account.forget(collection)
            members = ids_of(dig(account.get(GROUPS, group["id"]), "peers"))
            connected = {peer["hostname"] for peer in account.all(PEERS) if peer["id"] in members and peer["connected"]}
            if names := connected & {pod["metadata"]["name"] for pod in pods if not is_terminating(pod)}:
                return sorted(names)
            if not deadline.pause():
                raise Failure(
                    "Timeout",
                    f"No pod of {self.deployment} is a connected peer of the group {group['name']} after "
                    f"{deadline.seconds:g} s. Read their logs. If their peers were deleted, restart them.",
                )

    def _pod_template(self, management_url: str) -> Object:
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
            # Its identity, so that a restarted container is the same peer.
            "volumeMounts": [{"name": "state", "mountPath": "/var/lib/netbird"}],
        }
        spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
        spec = {
            "automountServiceAccountToken": False,
            "containers": [container],
            "volumes": [{"name": "state", "emptyDir": {}}],
            "topologySpreadConstraints": [{**spread, "labelSelector": {"matchLabels": self._labels}}],
        }
        return {"metadata": {"labels": self._labels}, "spec": spec}
