"""Tests that need a lab of their own, because they disturb it."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.integration.conftest import IN_WORKER
from tests.integration.support.kubectl import Kubectl
from tests.integration.support.objects import config_map
from tests.integration.support.playbook import Player, descendants, task
from tests.integration.test_wait_ready import waiting
from tests.lab import cgroups
from tests.lab.settings import CHECKOUT

pytestmark = pytest.mark.collection


def test_a_wait_survives_a_restart_of_the_api_server_and_ctrl_c_leaves_nothing(only_in_the_lab, tmp_path):
    command = [sys.executable, "-m", "tests.lab", "up"]
    with subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True, preexec_fn=os.setpgrp) as lab:  # noqa: PLW1509
        try:
            kubeconfig = Path(next(line for line in lab.stdout if "LAB_KUBECONFIG=" in line).partition("=")[2].strip())
            kubectl, play = Kubectl(kubeconfig, "default"), Player(tmp_path, kubeconfig, IN_WORKER)
            link = "windlass" + kubectl.config()["clusters"][0]["cluster"]["server"].split(".")[2]
            processes = descendants(lab.pid)
            groups = [
                path
                for found in cgroups.hierarchies()
                for pid in processes
                for path in found.mount_point.glob(f"windlass-lab-{pid}")
            ]
            assert len(processes) > 6
            assert groups
            assert link in dict(socket.if_nameindex()).values()

            running = waiting(play, task("wait_ready", kind="cm", name="settings"))
            kubeconfig.with_name("restart").write_text("kube-apiserver\n")
            play(task("k8s_resource", definition=config_map(), request_timeout=120))
            assert running.results()[0]["objects"][0]["data"] == {"key": "value"}
            assert kubeconfig.with_name("kube-apiserver.log").read_text().count("Serving securely") == 2
        finally:
            os.killpg(lab.pid, signal.SIGINT)

    assert [pid for pid in processes if Path(f"/proc/{pid}").exists()] == []
    assert [path for path in (*groups, kubeconfig.parent) if path.exists()] == []
    assert link not in dict(socket.if_nameindex()).values()
    assert "/run/lab" not in Path("/proc/mounts").read_text()
