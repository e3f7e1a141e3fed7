"""`k3s server` and `k3s agent`."""

import base64
import os
import secrets
import signal
import socket
import subprocess
import time
from pathlib import Path

import yaml

from . import addons, api, certificates, footprint, membership, world
from . import options as configuration
from .world import HOST, Fatal

NODE_DIR = Path("/etc/rancher/node")
SECONDS_TO_READY = 0.7


def run(role, arguments, version):
    world.record("start", version=version)
    options = configuration.read(role, arguments)
    if world.has_fault("crash"):
        raise Fatal(f"crashing as told, with the token {options.one('token')}")
    is_v1 = not Path("/sys/fs/cgroup/cgroup.controllers").exists()
    if is_v1 and int(version.split(".")[1]) >= 35 and "fail-cgroupv1=false" not in options.all("kubelet-arg"):
        raise Fatal("kubelet is configured to not run on a host using cgroup v1")
    data = Path(options.one("data-dir", "/var/lib/rancher/k3s"))
    footprint.leave(data, version)
    held = []
    key = _start_server(options, data / "server", held) if role == "server" else membership.as_agent(options)
    name = None if options.is_on("disable-agent") else _register(key, options)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
    # Meanwhile a Node that was there before shows its old version, and its old Ready.
    time.sleep(SECONDS_TO_READY)
    world.record("ready", version=version)
    with world.clusters() as clusters:
        if name:
            has_network = clusters[key]["agreed"].get("flannel-backend") != ["none"]
            node, boot = clusters[key]["nodes"][name], Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            node.update(version=version, boot=boot, ready=has_network and not world.has_fault("not-ready"))
    if role == "server":
        addons.deploy(data / "server/manifests")
    signal.pause()


def _start_server(options, folder, held):
    key = membership.as_server(options, folder)
    held.append(world.hold("etcd"))
    with world.clusters() as clusters:
        cluster = clusters[key]
    _write_files(key, cluster, options, folder)
    if cluster["datastore"] == "etcd":
        _check_peer_address(options, folder / "db/etcd/peer")
    while True:
        with world.clusters() as clusters:
            if world.has_quorum(clusters[key]):
                break
        print("Failed to get etcd status: no leader", flush=True)
        time.sleep(0.3)
    api.serve(key, folder / "tls", int(options.one("https-listen-port", "6443")))
    held.append(world.hold("api"))
    return key


def _check_peer_address(options, stored):
    link = options.one("flannel-iface", "eth0")
    listing = subprocess.run(
        ["ip", "-4", "-brief", "address", "show", link], capture_output=True, text=True, check=True
    )
    address = options.one("node-ip") or listing.stdout.split()[2].partition("/")[0]
    if stored.exists() and stored.read_text() != address:
        raise Fatal(f"this server is a not a member of the etcd cluster. Found {stored.read_text()}, expect {address}")
    stored.write_text(address)


def _write_files(key, cluster, options, folder):
    tls = folder / "tls"
    for path in (
        tls,
        folder / "manifests",
        folder / "db/etcd/member" if cluster["datastore"] == "etcd" else folder / "db",
    ):
        path.mkdir(parents=True, exist_ok=True)
    if cluster["datastore"] == "sqlite":
        (folder / "db/state.db").touch()
    agent_token = f"node:{cluster['agent_password']}" if cluster["agent_password"] else f"server:{cluster['password']}"
    for path, text in (
        (tls / "server-ca.crt", cluster["ca"]),
        (tls / "server-ca.key", cluster["ca_key"]),
        (folder / "token", f"K10{key}::server:{cluster['password']}\n"),
        (folder / "agent-token", f"K10{key}::{agent_token}\n"),
    ):
        _write_private(path, text)
    certificates.issue(tls, "serving", ["127.0.0.1", "localhost", HOST, *options.all("tls-san")])
    if not (tls / "client-admin.crt").exists():
        certificates.issue(tls, "client-admin")

    def embedded(name):
        return base64.b64encode((tls / name).read_bytes()).decode()

    supervisor = f"https://127.0.0.1:{options.one('https-listen-port', '6443')}"
    (folder / "supervisor").write_text(supervisor)
    # Without an API server of its own, it goes through its load balancer to another server.
    server = "https://127.0.0.1:6444" if options.is_on("disable-apiserver") else supervisor
    entries = {
        "cluster": {"server": server, "certificate-authority-data": embedded("server-ca.crt")},
        "user": {
            "client-certificate-data": embedded("client-admin.crt"),
            "client-key-data": embedded("client-admin.key"),
        },
        "context": {"cluster": "default", "user": "default"},
    }
    sections = {f"{noun}s": [{"name": "default", noun: entry}] for noun, entry in entries.items()}
    kubeconfig = Path("/etc/rancher/k3s/k3s.yaml")
    _write_private(
        kubeconfig, yaml.safe_dump({"apiVersion": "v1", "kind": "Config", "current-context": "default", **sections})
    )
    kubeconfig.chmod(int(options.one("write-kubeconfig-mode", "600"), 8))


def _register(key, options):
    NODE_DIR.mkdir(parents=True, exist_ok=True)
    for name in ("password", *(["id"] if options.is_on("with-node-id") else [])):
        if not (NODE_DIR / name).exists():
            _write_private(NODE_DIR / name, secrets.token_hex(4) + "\n")
    name = options.one("node-name", HOST).lower()
    if options.is_on("with-node-id"):
        name += f"-{(NODE_DIR / 'id').read_text().strip()}"
    password = (NODE_DIR / "password").read_text()
    new = {"host": HOST, "password": password, "version": "", "ready": False, "cordoned": False, "annotations": {}}
    new.update(boot="", labels={}, taints=options.all("node-taint"))
    with world.clusters() as clusters:
        node = clusters[key]["nodes"].setdefault(name, new)
        if node["password"] != password:
            raise Fatal("Node password rejected, duplicate hostname")
        node["labels"].update(label.split("=") for label in options.all("node-label"))
    return name


def _write_private(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(text)
