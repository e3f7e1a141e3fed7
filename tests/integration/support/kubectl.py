"""The tests' own view of the cluster, through kubectl, so that the product is never its own witness."""

import contextlib
import ipaddress
import json
import os
import shutil
import subprocess
import time
from urllib.parse import urlsplit

import pytest

from tests.lab.settings import CACHE, PROGRAMS


def eventually(probe, seconds=90):
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (outcome := probe()):
        assert time.monotonic() < deadline, "what the test waited for did not happen"
        time.sleep(pause := min(pause * 2, 0.4))
    return outcome


def address_for_the_lab(kubeconfig, server):
    """This end of the link, where the lab's node and API server reach a server of the tests."""
    if not kubeconfig.with_name("restart").exists():
        pytest.skip("Only the project's own lab can reach a server of the tests.")
    return str(ipaddress.ip_address(urlsplit(server).hostname) - 1)


class Kubectl:
    def __init__(self, kubeconfig, namespace):
        self.kubeconfig = kubeconfig
        self.namespace = namespace
        self._program = shutil.which("kubectl", path=f"{PROGRAMS / 'bin'}{os.pathsep}{os.environ['PATH']}")
        # Other threads call this while a task rewrites os.environ, and a child that inherits it then fails to start.
        self.env = dict(os.environ)

    def __call__(self, *arguments, stdin=None):
        command = self._command(*arguments)
        run = subprocess.run(command, env=self.env, input=stdin, capture_output=True, text=True, check=False)
        assert run.returncode == 0, run.stderr
        return run.stdout

    def _command(self, *arguments):
        common = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={CACHE}/kubectl", f"--namespace={self.namespace}"]
        return [self._program, *common, *arguments]

    @contextlib.contextmanager
    def forwarding(self, pod, port):
        command = self._command("port-forward", "--address=127.0.0.1", pod, f":{port}")
        with subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield int(process.stdout.readline().split()[2].partition(":")[2])
            finally:
                process.kill()

    def apply(self, *objects):
        self("apply", "--validate=false", "-f", "-", stdin="\n".join(map(json.dumps, objects)))

    def create(self, *objects):
        self("create", "--validate=false", "-f", "-", stdin="\n".join(map(json.dumps, objects)))

    def get(self, kind, name):
        return json.loads(
            self("get", kind, name, "--ignore-not-found", "--show-managed-fields", "-o", "json") or "null"
        )

    def list(self, kind, *options):
        return json.loads(self("get", kind, *options, "-o", "json"))["items"]

    def names(self, kind):
        return sorted({obj["metadata"]["name"] for obj in self.list(kind)} - {"kube-root-ca.crt"})

    def patch(self, kind, name, patch, *options):
        self("patch", kind, name, "--type=merge", "--patch", json.dumps(patch), *options)

    def set_status(self, kind, name, **status):
        self.patch(kind, name, {"status": status}, "--subresource=status")

    def start(self, *pods):
        self.create(*pods)
        self("wait", "--for=condition=Ready", "--timeout=120s", *(f"pod/{pod['metadata']['name']}" for pod in pods))

    def sh(self, pod, script):
        return self("exec", pod, "--", "sh", "-ec", script)

    def roll_out(self, workload):
        self.apply(workload)
        self("rollout", "status", f"{workload['kind']}/{workload['metadata']['name']}", "--timeout=120s")

    def await_restart(self):
        eventually(
            lambda: any(
                pod["status"].get("containerStatuses", [{}])[0].get("restartCount") for pod in self.list("pods")
            )
        )

    def define(self, definition):
        self.apply(definition)
        name = definition["metadata"]["name"]
        eventually(lambda: "Established" in json.dumps(self.get("crd", name)["status"]))
        eventually(lambda: definition["spec"]["group"] in self("get", "--raw", "/apis"))

    def await_api(self, api_version, without):
        eventually(lambda: {api_version, without} & set(self("api-versions").split()) == {api_version})

    def config(self):
        """The kubeconfig's one context, with everything embedded."""
        return json.loads(self("config", "view", "--minify", "--flatten", "-o", "json"))

    def account(self, name, *rules, cluster_wide=False):
        """A token of a new service account that may do only this. A rule is (group, resources, verbs)."""
        rbac, role = "rbac.authorization.k8s.io", "ClusterRole" if cluster_wide else "Role"
        metadata = {"name": f"{self.namespace}-{name}" if cluster_wide else name}
        granted = [
            {"apiGroups": [group], "resources": nouns.split(), "verbs": verbs.split()} for group, nouns, verbs in rules
        ]
        self.apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}},
            {"apiVersion": f"{rbac}/v1", "kind": role, "metadata": metadata, "rules": granted},
            {
                "apiVersion": f"{rbac}/v1",
                "kind": f"{role}Binding",
                "metadata": metadata,
                "roleRef": {"apiGroup": rbac, "kind": role, **metadata},
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.namespace}],
            },
        )
        return self("create", "token", name).strip()
