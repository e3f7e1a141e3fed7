"""Node operations, run on a server with its own k3s binary."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from ..errors import Failure
from ..health.status import conditions_of
from ..http.retry import Deadline
from ..kube.objects import dig
from . import network, system
from .layout import KUBECONFIG, Layout
from .schema import HostPlan, LabelsAndTaints, MachineIdentity, NodeFacts

# This annotation marks a Node that the role cordoned, so that even a later run uncordons it, and no other Node.
CORDONED = "windlass.cluster/cordoned"
ETCD_LABEL, ETCD_PREFIX = "node-role.kubernetes.io/etcd", "etcd.k3s.cattle.io"
_SERVER_LABELS = {ETCD_LABEL, "node-role.kubernetes.io/control-plane"}
REQUEST_SECONDS = 15
# Matches if the missing network plugin is the kubelet's only complaint. It puts several complaints in brackets.
_ONLY_NETWORK = re.compile(r"[^\[].*NetworkPluginNotReady.*")

Node = dict[str, Any]


@dataclass(frozen=True)
class K3sServer:
    """The Kubernetes API, reached with `k3s kubectl` on the server that this code runs on."""

    layout: Layout

    def kubectl(self, *arguments: str, timeout: float = REQUEST_SECONDS, stdin: str = "") -> str:
        """Run `k3s kubectl` with the server's admin kubeconfig, and return its output."""
        command = [self.layout.binary, "kubectl", *arguments, f"--kubeconfig={KUBECONFIG}"]
        return system.run(*command, timeout=timeout, stdin=stdin)

    def node(self, name: str) -> Node:
        """Return the Node object, or an empty dict if there is none."""
        found: Node = json.loads(self.kubectl("get", "node", name, "--ignore-not-found", "-o", "json") or "{}")
        return found

    def nodes(self) -> dict[str, NodeFacts]:
        """Return the facts of every Node, by name."""
        nodes = json.loads(self.kubectl("get", "nodes", "-o", "json"))["items"]
        return {node["metadata"]["name"]: _facts_of(node) for node in nodes}

    def cluster_id(self) -> str:
        """Return the UID of the namespace kube-system, which identifies the cluster."""
        return str(json.loads(self.kubectl("get", "namespace", "kube-system", "-o", "json"))["metadata"]["uid"])

    def update(self, name: str, node: Node, wanted: LabelsAndTaints) -> bool:
        """Give a Node the wanted labels and taints, and return whether any changed."""
        changes = label_and_taint_changes(_facts_of(node), wanted)
        for verb, arguments in changes.items():
            self.kubectl(verb, "node", name, "--overwrite", *arguments)
        return bool(changes)

    def drain(self, name: str, timeout: float) -> None:
        """Cordon and drain a Node, if it exists. On failure, undo the role's cordon and raise DrainFailed."""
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
        """Delete a Node, with retries. This also takes a server out of etcd, which may be electing a leader."""
        command = ["delete", "node", name, "--ignore-not-found"]
        system.retrying(lambda: self.kubectl(*command, timeout=deadline.remaining), deadline)

    def wait_until_ready(self, name: str | None, boot_id: str | None, plan: HostPlan, deadline: Deadline) -> bool:
        """Wait until the API and the Node are ready, then update and uncordon the Node.

        Return whether the Node was changed. `name` is None for a server without an agent. With a `boot_id`, the Node
        must have reported from that boot.
        """

        def attempt() -> bool:
            self.kubectl("get", "--raw=/readyz")
            if not name:
                return False
            node = self._ready_node(name, plan.version, boot_id, plan.needs_network)
            is_updated = bool(plan.labels_and_taints and self.update(name, node, plan.labels_and_taints))
            return self._uncordon(node) or is_updated

        try:
            return system.retrying(attempt, deadline)
        except Failure as failure:
            raise Failure("Timeout", f"Not ready in time: {failure.msg}") from None

    def _ready_node(self, name: str, version: str, boot_id: str | None, needs_network: bool) -> Node:
        node = self.node(name)
        if not node:
            raise Failure("NotReady", f"the cluster has no Node {name}.")
        if _version(node) != version:
            raise Failure("NotReady", f"the Node {name} is at {_version(node)}, not {version}.")
        if boot_id and dig(node, "status", "nodeInfo", "bootID") != boot_id:
            raise Failure("NotReady", f"the Node {name} has not reported since the reboot.")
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


def label_and_taint_changes(node: NodeFacts, wanted: LabelsAndTaints) -> dict[str, list[str]]:
    """Return the arguments that `kubectl label` and `kubectl taint` need to update a Node, by verb.

    A verb with nothing to do is left out. A taint is identified by its key and effect.
    """

    def identity(taint: str) -> str:
        return re.sub("=[^:]*", "", taint)

    labels = dict(label.partition("=")[::2] for label in wanted["labels"])
    dropped_labels = {label.partition("=")[0] for label in wanted["earlier_labels"]} - set(labels)
    taints = [taint.replace("=:", ":") for taint in wanted["taints"]]
    dropped_taints = set(map(identity, wanted["earlier_taints"])) - set(map(identity, taints))
    changes = {
        "label": [
            *(f"{key}={value}" for key, value in labels.items() if node["labels"].get(key) != value),
            *(f"{key}-" for key in sorted(dropped_labels & set(node["labels"]))),
        ],
        "taint": [
            *(taint for taint in taints if taint not in node["taints"]),
            *(f"{taint}-" for taint in sorted(dropped_taints & set(map(identity, node["taints"])))),
        ],
    }
    return {verb: arguments for verb, arguments in changes.items() if arguments}


def this_machine() -> MachineIdentity:
    """Return this host's machine ID, boot ID and addresses."""
    return {
        "machine_id": system.read_text("/etc/machine-id"),
        "boot_id": system.read_text("/proc/sys/kernel/random/boot_id"),
        "addresses": [item.partition("/")[0] for items in network.interfaces().values() for item in items],
    }


def runs_on(node: NodeFacts, machine: MachineIdentity) -> bool:
    """Return whether a Node belongs to the machine, from its current boot or an earlier one.

    Cloned machines share a machine ID, but no address.
    """
    theirs = node["machine"]
    is_alike = theirs["machine_id"] == machine["machine_id"] and set(theirs["addresses"]) & set(machine["addresses"])
    return theirs["boot_id"] == machine["boot_id"] or bool(is_alike and not node["ready"])


def _facts_of(node: Node) -> NodeFacts:
    labels, annotations = (dig(node, "metadata", name) or {} for name in ("labels", "annotations"))
    info = dig(node, "status", "nodeInfo") or {}
    addresses = [item["address"] for item in dig(node, "status", "addresses") or [] if item["type"] == "InternalIP"]
    return {
        "ready": _ready(node).get("status") == "True",
        "version": _version(node),
        "cordoned_by_us": CORDONED in annotations,
        "labels": labels,
        "is_server": bool(_SERVER_LABELS & set(labels)),
        "member": annotations.get(f"{ETCD_PREFIX}/node-name") if ETCD_LABEL in labels else None,
        "machine": {"machine_id": info.get("machineID", ""), "boot_id": info.get("bootID", ""), "addresses": addresses},
        "taints": [
            f"{taint['key']}={taint.get('value', '')}:{taint['effect']}".replace("=:", ":")
            for taint in dig(node, "spec", "taints") or []
        ],
    }


def _version(node: Node) -> str:
    return str(dig(node, "status", "nodeInfo", "kubeletVersion") or "")


def _ready(node: Node) -> Node:
    return conditions_of(node.get("status")).get("Ready", {})
