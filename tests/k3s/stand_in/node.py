"""`k3s server` and `k3s agent`."""

import os
import secrets
import socket
import tempfile
import time
from pathlib import Path

from . import addons, certificates, footprint, imitated, machine, world
from . import options as configuration
from .real import node as real
from .real import reset
from .world import Fatal, write_private

NODE_DIR = Path("/etc/rancher/node")
SECONDS_TO_READY = 0.7


def run(role, arguments, version):
    if "--cluster-reset" not in arguments:
        world.record("start", version=version)
    options = configuration.read(role, arguments)
    data = Path(options.one("data-dir", "/var/lib/rancher/k3s"))
    if options.is_on("cluster-reset"):
        reset.run(options, data / "server")
        return
    if world.has_fault("crash"):
        raise Fatal(f"crashing as told, with the token {options.one('token')}")
    machine.check(options, version)
    footprint.leave(data, version)
    parts = real if world.has_real_parts() else imitated
    node = parts.Server(options, data / "server", version) if role == "server" else parts.Agent(options)
    world.beat()
    name = None if options.is_on("disable-agent") else _name(options)
    is_admitted = not name or node.register(name, _stored("password"))
    # A server checks its own password only later, as that needs its API.
    if not is_admitted and role == "agent":
        raise Fatal("Node password rejected, duplicate hostname")
    if name:
        _issue_kubelet_certificate(node.cluster, data, name)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
    while not is_admitted:
        print("Node password rejected, duplicate hostname", flush=True)
        time.sleep(1)
        is_admitted = node.register(name, _stored("password"))
    # Meanwhile a Node that was there before shows its old version, and its old Ready.
    time.sleep(SECONDS_TO_READY)
    world.record("ready", version=version)
    if name:
        has_network = node.cluster["agreed"].get("flannel-backend") != ["none"]
        node.report(name, version, has_network and not world.has_fault("not-ready"))
    if role == "server":
        addons.deploy(data / "server/manifests")
    while True:
        node.tick()
        time.sleep(1)


def _name(options):
    return machine.base_name(options) + (f"-{_stored('id').strip()}" if options.is_on("with-node-id") else "")


def _stored(name):
    if not (NODE_DIR / name).exists():
        write_private(NODE_DIR / name, secrets.token_hex(4) + "\n")
    return (NODE_DIR / name).read_text()


def _issue_kubelet_certificate(cluster, data, name):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "server-ca.crt").write_text(cluster["ca"])
        Path(folder, "server-ca.key").write_text(cluster["ca_key"])
        certificates.issue(Path(folder), data / "agent/client-kubelet", f"/O=system:nodes/CN=system:node:{name}")
