"""Make a server's kubeconfig usable remotely, and merge it into a user's."""

from __future__ import annotations

from ...module_utils.cluster.auth.kubeconfig_edit import Kubeconfig, with_entry
from ...module_utils.cluster.auth.kubeconfig_files import SECTIONS
from ...module_utils.errors import InvalidKubeconfig


def for_remote_use(local: Kubeconfig, server: str, context: str, namespace: str) -> Kubeconfig:
    """Return a server's own kubeconfig with `server` as its URL, and with all entries named after `context`."""
    entries = {
        "cluster": {**local["clusters"][0]["cluster"], "server": server},
        "user": local["users"][0]["user"],
        "context": {"cluster": context, "user": context, "namespace": namespace},
    }
    sections = {section: [{"name": context, noun: entries[noun]}] for section, noun in SECTIONS.items()}
    return {"apiVersion": "v1", "kind": "Config", "current-context": context, **sections}


def merged(existing: Kubeconfig, new: Kubeconfig, path: str) -> Kubeconfig:
    """Return `existing` with the entries of `new` merged in.

    Raise InvalidKubeconfig unless entries of the same name belong to this cluster, judged by address or CA.
    """
    name, cluster = new["current-context"], new["clusters"][0]["cluster"]
    taken = {
        noun: item.get(noun) or {}
        for section, noun in SECTIONS.items()
        for item in existing.get(section) or []
        if item["name"] == name
    }
    is_same_cluster = any(
        taken.get("cluster", {}).get(key) == cluster[key] for key in ("server", "certificate-authority-data")
    )
    if taken and not (is_same_cluster and taken.get("context", {}).get("cluster", name) == name):
        raise InvalidKubeconfig(f"{path} uses the name {name} for another cluster. Set k3s_install_context.")
    result = {**new, **existing, "current-context": existing.get("current-context") or name}
    # What the user added to the cluster or the context, such as a proxy, stays.
    for section in SECTIONS:
        result = with_entry(result, section, new[section][0], "replace" if section == "users" else "merge")
    return result
