"""The manifests that k3s deploys by itself. The only one with an effect is kube-vip's, whose address comes up."""

import re
import subprocess
import time

import yaml

from . import world


def deploy(folder):
    by_name = {path.name.partition(".")[0]: path for path in sorted(folder.glob("*.yaml"))}
    for name, path in by_name.items():
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", name):
            print(f'Addon.k3s.cattle.io "{name}" is invalid', flush=True)
            continue
        for obj in yaml.safe_load_all(path.read_text()):
            for container in obj["spec"]["template"]["spec"]["containers"] if obj["kind"] == "DaemonSet" else []:
                if "kube-vip" in container["image"]:
                    _announce({item["name"]: item["value"] for item in container["env"]})


def _announce(settings):
    while world.has_fault("pulling"):
        time.sleep(0.2)
    if not (leader := world.LAB / "vip").exists():
        leader.touch()
        subprocess.run(["ip", "address", "add", settings["address"], "dev", settings["vip_interface"]], check=True)
