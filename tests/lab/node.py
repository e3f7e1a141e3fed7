"""The first process of the lab's namespaces: starts the cluster, and takes it all down by exiting.

It prints "ready", then runs until standard input closes. A program's name written to the state folder's `restart`
pipe kills that program and starts it again.
"""

import os
import select
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.lab import components, image, isolation
from tests.lab.components import ADMIN_KUBECONFIG, NODE_NAME, SCRATCH, SPARE_NODE
from tests.lab.settings import server_programs

START_SECONDS = 120
KUBECTL = ["kubectl", f"--kubeconfig={ADMIN_KUBECONFIG}", f"--cache-dir={SCRATCH}/kubectl"]


class Cluster:
    def __init__(self, state, address, version):
        def path(program):
            return server_programs(version) / "bin" / program if program.startswith("kube") else program

        self.state = state
        self.commands = {
            name: [path(name), *flags] for name, flags in components.control_plane_arguments(address).items()
        }
        self.entering = {NODE_NAME: [], SPARE_NODE: isolation.second_node_mounts()}
        for node, enter in self.entering.items():
            for program, flags in components.node_arguments(node, address).items():
                self.commands[f"{program}-{node}"] = [*enter, path(program), *flags]
        self.processes = {}

    def start(self, *programs):
        for program in programs:
            with (self.state / f"{program}.log").open("a") as log:
                # Collecting garbage less often saves the tests processor time, for a few hundred megabytes.
                command = ["env", "GOGC=400", *self.commands[program]]
                self.processes[program] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def restart(self, program):
        self.processes[program].kill()
        self.processes[program].wait()
        self.start(program)

    def until_it_succeeds(self, *command):
        deadline = time.monotonic() + START_SECONDS
        while (run := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
            for program, process in self.processes.items():
                if process.poll() is not None:
                    sys.exit(f"{program} stopped:\n{(self.state / f'{program}.log').read_text()[-2000:]}")
            if time.monotonic() > deadline:
                sys.exit(f"The lab did not start in {START_SECONDS} s: {run.stderr}")
            if select.select([sys.stdin], [], [], 0.2)[0]:
                sys.exit(0)

    def boot(self):
        self.start("etcd", "kube-apiserver", *(f"containerd-{node}" for node in self.entering))
        image.write_archive(SCRATCH / "image.tar")
        for enter in self.entering.values():
            self.until_it_succeeds(*enter, "ctr", "--namespace=k8s.io", "images", "import", SCRATCH / "image.tar")
        self.until_it_succeeds(*KUBECTL, "get", "--raw=/readyz")
        # kubeadm makes this binding in a later phase; the API server's certificate for the kubelet relies on it.
        binding = ["clusterrolebinding", "admins", "--clusterrole=cluster-admin", "--group=kubeadm:cluster-admins"]
        self.until_it_succeeds(*KUBECTL, "create", *binding)
        self.start("kube-controller-manager", "kube-scheduler", *(f"kubelet-{node}" for node in self.entering))
        self.until_it_succeeds(*KUBECTL, "wait", "--for=condition=Ready", "--timeout=1s", "node", *self.entering)
        self.start("kube-proxy")
        self.until_it_succeeds(*KUBECTL, "get", "serviceaccount", "default")

    def serve(self):
        kubeconfig, restart = self.state / "kubeconfig", self.state / "restart"
        kubeconfig.touch(0o600)
        kubeconfig.write_text(ADMIN_KUBECONFIG.read_text())
        os.mkfifo(restart, 0o600)
        for path in (kubeconfig, restart):
            os.chown(path, self.state.stat().st_uid, self.state.stat().st_gid)
        requests = os.open(restart, os.O_RDWR)
        print("ready", flush=True)
        while sys.stdin not in (readable := select.select([sys.stdin, requests], [], [], 1)[0]):
            for program in os.read(requests, 4096).decode().split() if readable else []:
                self.restart(program)
            reap_orphans()


def reap_orphans():
    while os.waitpid(-1, os.WNOHANG)[0]:
        pass


def main(link, address, state, version):
    socket.sethostname(NODE_NAME)
    isolation.isolate_mounts(SCRATCH)
    isolation.configure_network(link, address)
    # The machine has no route to the pods, which reach the tests' servers on the link.
    isolation.run("iptables", "-t", "nat", "-A", "POSTROUTING", "-o", link, "-j", "MASQUERADE")
    components.write_configuration(address, Path(state), version)
    cluster = Cluster(Path(state), address, version)
    cluster.boot()
    cluster.serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
