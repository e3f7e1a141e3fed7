"""An SSH server on loopback that lets in the current user with a key made for the occasion."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.integration.support.kubectl import eventually
from tests.integration.support.playbook import descendants
from tests.lab.programs import SYSTEM_PATH


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def home_of(variables):
    return Path(variables["ansible_ssh_private_key_file"]).parent


def connections(variables):
    """The processes that serve the open connections."""
    return descendants(int((home_of(variables) / "pid").read_text()))


def end_shared_connection(variables, how="exit"):
    """With "stop", the sessions that use it go on."""
    command = ["ssh", "-F", os.devnull, "-S", home_of(variables) / "control", "-O", how, "127.0.0.1"]
    subprocess.run(command, capture_output=True, check=False)


@contextlib.contextmanager
def running(*more_settings):
    """Yields the inventory variables of a host behind it. Its home folder has its key, and its `log`."""
    # Not under pytest's folder, whose path is too long for a control socket.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        with socket.create_server(("127.0.0.1", 0)) as reserved:
            port = reserved.getsockname()[1]
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        settings = [
            *more_settings,
            f"ListenAddress=127.0.0.1:{port}",
            f"HostKey={folder}/host",
            f"AuthorizedKeysFile={folder}/user.pub",
            f"SetEnv=HOME={folder}",
            "Subsystem=sftp internal-sftp",
            "PasswordAuthentication=no",
            f"PidFile={folder}/pid",
            "StrictModes=no",
        ]
        command = [shutil.which("sshd", path=SYSTEM_PATH), "-D", "-f", os.devnull, "-E", folder / "log"]
        (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
        client = f"-F {os.devnull} -o UserKnownHostsFile={folder}/known -o ControlPath={folder}/control"
        variables = {
            "ansible_host": "127.0.0.1",
            "ansible_port": port,
            "ansible_user": getpass.getuser(),
            "ansible_ssh_private_key_file": str(folder / "user"),
            "ansible_ssh_args": f"{client} -o ControlMaster=auto -o ControlPersist=60",
            "ansible_remote_tmp": str(folder / "remote"),
        }
        with subprocess.Popen([*command, *(f"-o{setting}" for setting in settings)]) as server:
            try:
                eventually(lambda: _accepts(port), seconds=20)
                yield variables
            finally:
                end_shared_connection(variables)
                server.terminate()
