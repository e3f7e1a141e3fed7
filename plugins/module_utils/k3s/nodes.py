"""Node operations and etcd snapshots, run on a server with its own k3s binary."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from ..errors import Failure
from ..health.status import conditions_of
from ..http.retry import Deadline
from ..kube.objects import dig
from . import system
from .layout import KUBECONFIG, Layout

# On a Node that we cordoned, so that even a later run uncordons it, and never one that somebody else cordoned.
CORDONED = "windlass.cluster/cordoned"
SNAPSHOT_NAME = "windlass"
REQUEST_SECONDS = 15
# The kubelet puts several complaints in brackets.
_ONLY_NETWORK = re.compile(r"[^\[].*NetworkPluginNotReady.*")

Node = dict[str, Any]


@dataclass(frozen=True)
class K3sServer:
    layout: Layout

    def kubectl(self, *arguments: str, timeout: float = REQUEST_SECONDS) -> str:
        return system.run(self.layout.binary, "kubectl", *arguments, f"--kubeconfig={KUBECONFIG}", timeout=timeout)

    def node(self, name: str) -> Node:
        found: Node = json.loads(self.kubectl("get", "node", name, "--ignore-not-found", "-o", "json") or "{}")
        return found

    def readiness(self) -> dict[str, bool]:
        nodes = json.loads(self.kubectl("get", "nodes", "-o", "json"))["items"]
        return {node["metadata"]["name"]: _ready(node).get("status") == "True" for node in nodes}

    def snapshot(self, timeout: float) -> None:
        options = [f"--name={SNAPSHOT_NAME}", f"--data-dir={self.layout.data_dir}"]
        # The command does not learn bind-address and https-listen-port from config.yaml.
        own = re.search(r"^\s*server: (\S+)", system.read_text(KUBECONFIG), re.MULTILINE)
        options += [f"--etcd-server={own[1]}"] if own and own[1] != "https://127.0.0.1:6443" else []
        system.run(self.layout.binary, "etcd-snapshot", "save", *options, timeout=timeout)

    def drain(self, name: str, timeout: float) -> None:
        node = self.node(name)
        if not node:
            return
        if not node["spec"].get("unschedulable"):
            self.kubectl("annotate", "node", name, "--overwrite", f"{CORDONED}=true")
        options = ["--ignore-daemonsets", "--delete-emptydir-data", f"--timeout={timeout:.0f}s"]
        try:
            self.kubectl("drain", name, *options, timeout=timeout + REQUEST_SECONDS)
        except Failure as failure:
            self._uncordon(self.node(name))
            raise Failure("DrainFailed", f"{name} was not drained, and stays as it was. {failure.msg}") from None

    def delete(self, name: str, deadline: Deadline) -> None:
        """Delete a Node, with retries: that also takes a server out of etcd, which may be electing a leader."""
        while True:
            try:
                self.kubectl("delete", "node", name, "--ignore-not-found", timeout=deadline.remaining)
                return
            except Failure:
                if not deadline.pause(at_least=0.5):
                    raise

    def wait_until_ready(self, name: str | None, version: str, needs_network: bool, deadline: Deadline) -> bool:
        """Wait for the API and the Node, and return whether it was uncordoned. An agentless server has no `name`."""
        while True:
            try:
                self.kubectl("get", "--raw=/readyz")
                return self._uncordon(self._ready_node(name, version, needs_network)) if name else False
            except Failure as failure:
                if not deadline.pause(at_least=0.5):
                    raise Failure("Timeout", f"Not ready in time: {failure.msg}") from None

    def _ready_node(self, name: str, version: str, needs_network: bool) -> Node:
        node = self.node(name)
        if not node:
            raise Failure("NotReady", f"the cluster has no Node {name}.")
        if _version(node) != version:
            raise Failure("NotReady", f"the Node {name} is at {_version(node)}, not {version}.")
        ready = _ready(node)
        if ready.get("status") != "True" and (needs_network or not _ONLY_NETWORK.fullmatch(ready.get("message", ""))):
            raise Failure("NotReady", f"the Node {name} says: {ready.get('message') or 'nothing yet'}")
        return node

    def _uncordon(self, node: Node) -> bool:
        if CORDONED not in (dig(node, "metadata", "annotations") or {}):
            return False
        self.kubectl("uncordon", node["metadata"]["name"])
        self.kubectl("annotate", "node", node["metadata"]["name"], f"{CORDONED}-")
        return True


def _version(node: Node) -> str:
    return str(dig(node, "status", "nodeInfo", "kubeletVersion") or "")


def _ready(node: Node) -> Node:
    return conditions_of(node.get("status")).get("Ready", {})
