"""Real image registries, and the settings with which the builders run anywhere."""

import contextlib
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.integration.support.kubectl import address_for_the_lab, eventually
from tests.lab import image
from tests.lab.settings import REGISTRY

USERS, PASSWORD = ("builder", "AWS", "oauth2accesstoken"), "registry-pass-7"
_PASSWORD_HASH = "$2b$04$G1DAFAcjLDH7usNiimcxQuXWwE5BmX7EfIyi.8db7kdtJLBl5bKJC"


@dataclass
class Registry:
    host: str
    folder: Path

    @property
    def url(self):
        return f"http://{self.host}"

    @property
    def busybox(self):
        return f"{self.host}/library/busybox:stable"

    @property
    def env(self):
        return {
            "BUILDAH_ISOLATION": "chroot",
            "CONTAINERS_STORAGE_CONF": str(self.folder / "storage.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(self.folder / "registries.conf"),
            "REGISTRY_AUTH_FILE": str(self.folder / "no-logins.json"),
        }

    def tags(self, name):
        return sorted(path.name for path in self.folder.glob(f"data/docker/*/*/repositories/{name}/_manifests/tags/*"))

    def skopeo(self, *arguments):
        return subprocess.run(["skopeo", *arguments], check=True, capture_output=True).stdout

    def inspect(self, reference, *options):
        login = f"--creds={USERS[0]}:{PASSWORD}"
        return json.loads(self.skopeo("inspect", "--tls-verify=false", login, *options, f"docker://{reference}"))


@contextlib.contextmanager
def running(folder, address="127.0.0.1", private=False):
    """It starts with the lab's busybox in it."""
    if not REGISTRY.exists():
        pytest.skip("The tests of images need Linux.")
    (folder / "htpasswd").write_text("".join(f"{user}:{_PASSWORD_HASH}\n" for user in USERS))
    login = {"auth": {"htpasswd": {"realm": "lab", "path": str(folder / "htpasswd")}}} if private else {}
    storage = {"filesystem": {"rootdirectory": str(folder / "data")}}
    config = {"version": "0.1", "storage": storage, "http": {"addr": f"{address}:0"}, **login}
    (folder / "config.yml").write_text(json.dumps(config))
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([REGISTRY, "serve", folder / "config.yml"], stdout=log, stderr=log)
    try:
        registry = Registry(
            eventually(lambda: re.search(r"listening on ([\d.:]+)", (folder / "log").read_text()))[1], folder
        )
        # The second entry keeps any build from reaching out.
        (folder / "registries.conf").write_text(
            f'[[registry]]\nlocation = "{registry.host}"\ninsecure = true\n'
            '[[registry]]\nlocation = "docker.io"\nblocked = true\n'
        )
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/images"\nrootless_storage_path = "{folder}/images"\n'
            f'runroot = "{folder}/run"\n'
        )
        (folder / "no-logins.json").write_text('{"auths": {}}')
        image.write_archive(folder / "busybox.tar")
        access = ["--dest-tls-verify=false", f"--dest-creds={USERS[0]}:{PASSWORD}"]
        registry.skopeo("copy", *access, f"docker-archive:{folder}/busybox.tar", f"docker://{registry.busybox}")
        yield registry
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def for_the_lab(folder, kubeconfig, server):
    with running(folder, address_for_the_lab(kubeconfig, server)) as registry:
        settings = kubeconfig.with_name("registries") / registry.host
        settings.mkdir(parents=True, exist_ok=True)
        (settings / "hosts.toml").write_text(f'server = "{registry.url}"\n[host."{registry.url}"]\n')
        yield registry
