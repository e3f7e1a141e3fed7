"""Other Pythons, each with its own Ansible and libraries, for the version matrix and the benchmark."""

import subprocess
from dataclasses import dataclass

from tests.lab import programs
from tests.lab.settings import CACHE, CHECKOUT


@dataclass(frozen=True)
class Installation:
    name: str
    python: str
    packages: str

    def install(self):
        """Returns its Python. Running it again brings the unpinned packages up to date."""
        prefix = CACHE / "versions" / self.name
        programs.install_conda_packages([f"python {self.python}.*", "pip"], prefix)
        pip = [prefix / "bin/python", "-m", "pip", "install", "--quiet", "--upgrade", "--no-compile"]
        options = ["--root-user-action=ignore", "--no-warn-script-location", "-r", CHECKOUT / "requirements.txt"]
        subprocess.run([*pip, *options, *self.packages.split()], check=True)
        return prefix / "bin/python"


OLDEST = Installation("oldest", "3.10", "ansible-core==2.16.* kubernetes==36.0.0 botocore google-auth[requests]")
# The first to tag its data, and the last that runs on Debian 12's Python.
MIDDLE = Installation("middle", "3.11", "ansible-core==2.19.* kubernetes botocore google-auth[requests]")
OLD_HOST = Installation(
    "old-host",
    "3.9",
    "PyYAML==5.4.1 requests==2.25.* urllib3==1.26.* websocket-client==1.0.* kubernetes==26.1.0 "
    "botocore google-auth[requests]",
)
WITH_KUBERNETES_CORE = Installation("bench", "3.13", "ansible==15.* kubernetes")


@dataclass(frozen=True)
class Combination:
    controller: Installation
    host: Installation  # where modules are shipped to
    kubernetes: str
    # With LAB_WAYS set, every test that can runs in those ways instead.
    ways: str
    markers: str
    # The tests with this marker are the ones that the row's versions touch most, so a sample has them all.
    always: str


MATRIX = [
    Combination(OLDEST, OLD_HOST, "1.29.4", "ssh", "core or (ways and (main or shipped_too))", "core"),
    # The areas that are left out have little to do with Kubernetes' version, and run on an older and a newer Ansible.
    Combination(MIDDLE, MIDDLE, "1.25.3", "worker", "(core or main) and not (k3s or netbird or images)", "pods"),
]
