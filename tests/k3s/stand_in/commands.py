"""`k3s kubectl` and `k3s etcd-snapshot`. Any use of them that is not foreseen here fails."""

import base64
import contextlib
import hashlib
import json
import re
import time
from pathlib import Path

from . import world
from .api import node_list, node_object
from .world import HOST, Fatal

KUBECONFIG = Path("/etc/rancher/k3s/k3s.yaml")


@contextlib.contextmanager
def _own_cluster():
    if not world.holds(HOST, "api"):
        raise Fatal("The connection to the server 127.0.0.1:6443 was refused")
    authority = base64.b64decode(re.search(r"certificate-authority-data: (\S+)", KUBECONFIG.read_text())[1])
    with world.clusters() as clusters:
        cluster = clusters[hashlib.sha256(authority).hexdigest()]
        if not world.has_quorum(cluster):
            raise Fatal("Error from server: etcdserver: request timed out")
        yield cluster


def kubectl(arguments):
    line = " ".join(word for word in arguments if word != f"--kubeconfig={KUBECONFIG}")
    with _own_cluster() as cluster:
        nodes = cluster["nodes"]
        if line == "get --raw=/readyz":
            print("ok")
        elif line == "get nodes -o json":
            print(json.dumps(node_list(cluster)))
        elif found := re.fullmatch(r"get node (\S+) --ignore-not-found -o json", line):
            print(json.dumps(node_object(found[1], nodes[found[1]])) if found[1] in nodes else "", end="")
        elif found := re.fullmatch(r"annotate node (\S+) --overwrite (\S+)=(\S+)", line):
            nodes[found[1]]["annotations"][found[2]] = found[3]
        elif found := re.fullmatch(r"annotate node (\S+) (\S+)-", line):
            del nodes[found[1]]["annotations"][found[2]]
        elif found := re.fullmatch(r"(label|taint) node (\S+) --overwrite (.+)", line):
            for change in found[3].split():
                (_label if found[1] == "label" else _taint)(nodes[found[2]], change)
        elif found := re.fullmatch(r"(cordon|uncordon) (\S+)", line):
            nodes[found[2]]["cordoned"] = found[1] == "cordon"
            world.record(found[1], host=found[2])
        elif found := re.fullmatch(r"drain (\S+) --ignore-daemonsets --delete-emptydir-data --timeout=\d+s", line):
            nodes[found[1]]["cordoned"] = True
            world.record("drain", host=found[1])
        elif found := re.fullmatch(r"delete node (\S+) --ignore-not-found", line):
            host = nodes.pop(found[1], {}).get("host")
            if len(cluster["members"]) > 2 and world.holds(host, "etcd"):
                raise Fatal("a server that is taken out while it runs would join again")
            cluster["members"] = [member for member in cluster["members"] if member != host]
            world.record("delete", host=found[1])
        else:
            raise Fatal(f"the stand-in does not know `kubectl {line}`")
    if line.startswith("drain") and world.has_fault("budget"):
        raise Fatal("Cannot evict pod as it would violate the pod's disruption budget.")


def _label(node, change):
    if "=" in change:
        node["labels"].update([change.split("=")])
    else:
        del node["labels"][change.removesuffix("-")]


def _taint(node, change):
    identity = re.sub(r"=[^:]*|-$", "", change)
    others = [taint for taint in node["taints"] if re.sub("=[^:]*", "", taint) != identity]
    if change.endswith("-") and others == node["taints"]:
        raise Fatal(f"taint {identity} not found")
    node["taints"] = others if change.endswith("-") else [*others, change]


def etcd_snapshot(arguments):
    found = re.fullmatch(r"save --name=(\S+) --data-dir=(.+?)(?: --etcd-server=(\S+))?", " ".join(arguments))
    if found and (found[3] or "https://127.0.0.1:6443") != Path(found[2], "server/supervisor").read_text():
        raise Fatal("see server log for details: connection refused")
    with _own_cluster() as cluster:
        if not found or cluster["datastore"] != "etcd" or not Path(found[2], "server/token").exists():
            raise Fatal("etcd datastore disabled, or wrong arguments")
    folder = Path(found[2], "server/db/snapshots")
    folder.mkdir(exist_ok=True)
    (folder / f"{found[1]}-{HOST}-{time.time():.0f}").touch()
    world.record("snapshot")
