"""`k3s kubectl`, `k3s etcd-snapshot` and `k3s certificate`. Any use of them that is not foreseen here fails."""

import base64
import contextlib
import hashlib
import json
import os
import re
from pathlib import Path

from . import certificates, sqlite, world
from .api import node_list, node_object
from .world import HOST, Fatal

KUBECONFIG = Path("/etc/rancher/k3s/k3s.yaml")
SERVER = Path("/var/lib/rancher/k3s/server")


@contextlib.contextmanager
def _own_cluster():
    if not world.holds(HOST, "api"):
        raise Fatal("The connection to the server 127.0.0.1:6443 was refused")
    if (admin := SERVER / "tls/client-admin.crt").exists() and not certificates.is_valid(admin):
        raise Fatal("You must be logged in to the server (Unauthorized)")
    authority = base64.b64decode(re.search(r"certificate-authority-data: (\S+)", KUBECONFIG.read_text())[1])
    with world.clusters() as clusters:
        cluster = clusters[hashlib.sha256(authority).hexdigest()]
        if not world.has_quorum(cluster):
            raise Fatal("Error from server: etcdserver: request timed out")
        yield cluster


def kubectl(arguments):
    if world.has_real_parts():
        os.execv(world.PROGRAMS / "kubectl", ["kubectl", f"--kubeconfig={KUBECONFIG}", *arguments])
    line = " ".join(word for word in arguments if word != f"--kubeconfig={KUBECONFIG}")
    with _own_cluster() as cluster:
        nodes = cluster["nodes"]
        if line == "get --raw=/readyz":
            print("ok")
        elif line == "get namespace kube-system -o json":
            print(json.dumps({"metadata": {"name": "kube-system", "uid": cluster["uid"]}}))
        elif (found := re.fullmatch(r"create configmap (\S+)", line)) and cluster["datastore"] == "sqlite":
            sqlite.put(sqlite.connect(SERVER), f"/registry/configmaps/default/{found[1]}")
        elif line == "get configmaps -o name" and cluster["datastore"] == "sqlite":
            for key in sqlite.under(sqlite.connect(SERVER), "/registry/configmaps/"):
                print(f"configmap/{key.rpartition('/')[2]}")
        elif found := re.fullmatch(r"delete secret --namespace=kube-system --ignore-not-found (.+)", line):
            for name in found[1].split():
                nodes.get(name.removesuffix(".node-password.k3s"), {}).pop("password", None)
        elif line == "get --raw=/db/info":
            print(json.dumps({"members": list(cluster["peers"].values())}))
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
            if host in cluster["members"] and len(cluster["members"]) > 2 and world.holds(host, "etcd"):
                raise Fatal("a server that is taken out while it runs would join again")
            cluster["members"] = [member for member in cluster["members"] if member != host]
            cluster["peers"].pop(host, None)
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
    from . import snapshots

    with contextlib.nullcontext() if world.has_real_parts() else _own_cluster() as cluster:
        snapshots.run(arguments, cluster)


def certificate(arguments):
    if not (found := re.fullmatch(r"rotate --data-dir=(.+)", " ".join(arguments))):
        raise Fatal(f"the stand-in does not know `certificate {' '.join(arguments)}`")
    if world.holds(HOST, "alive"):
        raise Fatal("a running k3s would go on with certificates that are deleted")
    certificates.rotate(Path(found[1]))
    world.record("rotate-certificates")
