"""Just enough of the Kubernetes API to list a cluster's nodes."""

import re

from . import world

NODES = {"name": "nodes", "singularName": "node", "kind": "Node", "namespaced": False, "verbs": ["get", "list"]}
NO_NETWORK = "container runtime network not ready: reason:NetworkPluginNotReady message:cni plugin not initialized"


def ready_condition(is_ready, is_alive=True):
    if not is_alive:
        return {"type": "Ready", "status": "Unknown", "message": "Kubelet stopped posting node status."}
    message = "kubelet is posting ready status" if is_ready else NO_NETWORK
    return {"type": "Ready", "status": str(is_ready), "message": message}


def node_object(name, node):
    taints = [re.fullmatch(r"(?P<key>[^=]+)(?:=(?P<value>.*))?:(?P<effect>\w+)", taint) for taint in node["taints"]]
    spec = {
        "unschedulable": node["cordoned"],
        "taints": [{key: value for key, value in taint.groupdict().items() if value} for taint in taints],
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "annotations": node["annotations"], "labels": node["labels"]},
        "spec": {key: value for key, value in spec.items() if value},
        "status": {
            **node["status"],
            "nodeInfo": {"kubeletVersion": node["version"], **node["status"]["nodeInfo"]},
            "conditions": [ready_condition(node["ready"], world.is_alive(node["host"]))],
        },
    }


def node_list(cluster):
    items = [node_object(name, node) for name, node in cluster["nodes"].items()]
    return {"apiVersion": "v1", "kind": "NodeList", "metadata": {}, "items": items}


def documents(cluster):
    return {
        "/api": {"kind": "APIVersions", "versions": ["v1"]},
        "/apis": {"kind": "APIGroupList", "groups": []},
        "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [NODES]},
        "/api/v1/nodes": node_list(cluster),
    }
