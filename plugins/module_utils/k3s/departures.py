"""Remove a node from the cluster and from etcd. This runs on a server that stays."""

from __future__ import annotations

import json
from collections.abc import Callable

from ..errors import Failure
from ..http.retry import Deadline
from . import system
from .nodes import ETCD_LABEL, ETCD_PREFIX, K3sServer, runs_on
from .schema import Departure, MemberFacts
from .supervisor import K3sSupervisor

_PLACEHOLDER = "windlass-removing-etcd-member"


def carry_out(server: K3sServer, departure: Departure, deadline: Deadline, warn: Callable[[str], None]) -> None:
    """Delete a departure's Nodes and remove its etcd member.

    A Node that belongs to another machine stays, with a warning. If the departure names no machine, the server must be
    dead.
    """
    machine = departure["machine"]
    if not machine:
        system.retrying(lambda: _require_dead(server, departure), deadline)
    nodes = system.retrying(server.nodes, deadline)
    for name in (name for name in departure["nodes"] if name in nodes):
        if not machine or runs_on(nodes[name], machine):
            server.delete(name, deadline)
        else:
            warn(f"The Node {name} stays, because another machine has it.")
    # k3s reports no error if it finds no member for a deleted Node, so check that the member is gone.
    if departure["member"] and (member := system.retrying(lambda: _member(server, departure), deadline)):
        _remove_without_node(server, departure, member, deadline)


def _member(server: K3sServer, departure: Departure) -> MemberFacts | None:
    members = K3sSupervisor(server.layout).members()
    return next((member for member in members if member["name"] == departure["member"]), None)


def _require_dead(server: K3sServer, departure: Departure) -> None:
    """Raise Refused if the departing server still answers or its Node is Ready.

    A Node stays Ready for most of a minute after its host has died.
    """
    member, nodes = _member(server, departure), server.nodes()
    if (member and member["answers"]) or any(nodes[name]["ready"] for name in departure["nodes"] if name in nodes):
        raise Failure("Refused", f"The server {departure['member']} still lives, so it stays. Put it in the inventory.")


def _remove_without_node(server: K3sServer, departure: Departure, member: MemberFacts, deadline: Deadline) -> None:
    """Remove an etcd member through a placeholder Node.

    k3s ships no etcdctl, and removes a member only for a Node that names it.
    """
    annotations = {"node-name": member["name"], "node-address": member["address"], "remove": "true"}
    metadata = {
        "name": _PLACEHOLDER,
        "labels": {ETCD_LABEL: "true"},
        "annotations": {f"{ETCD_PREFIX}/{key}": value for key, value in annotations.items()},
    }
    node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"unschedulable": True}}

    def require_gone() -> None:
        if _member(server, departure):
            raise Failure("Timeout", f"k3s has not taken {member['name']} out of etcd.")

    server.delete(_PLACEHOLDER, deadline)
    system.retrying(lambda: server.kubectl("create", "--filename=-", stdin=json.dumps(node)), deadline)
    system.retrying(require_gone, deadline)
    server.delete(_PLACEHOLDER, deadline)
