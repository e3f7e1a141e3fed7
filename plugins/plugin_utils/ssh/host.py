"""The SSH host of a task with `windlass_ssh_tunnel`, which has the kubeconfig and can reach the API server."""

from __future__ import annotations

import errno
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils import run_cache
from ...module_utils.errors import Failure
from ...module_utils.machine import RemoteMachine, SettingsFile
from ...module_utils.text import join_some
from .channels import Channels
from .files import STAMPS, HostFiles
from .shell import HostShell

_SECONDS_FOR_SSH = 10
_NOT_FOUND, _TIMED_OUT = 127, 124
_EXPANDED = 'expanded() { case $1 in "~/"*) set -- "$HOME/${1#??}";; esac; printf %s "$1"; }'
# Prints the names of the K8S_AUTH_* variables that are set, and never their values.
_OWN_VARIABLES = r"env | sed -n 's/^\(K8S_AUTH_[A-Z_]*\)=..*/\1/p'"


class SshHost(RemoteMachine):
    """The SSH host as the Machine of one task.

    Create it before the task's `environment:` is applied to this process. `variables` are the values of that keyword.
    """

    def __init__(self, action: Any, connection: Any, variables: Mapping[str, str]) -> None:
        self._shell = shell = HostShell(action, connection)
        self._variables = variables
        self.name, self.network_key, self.key = shell.name, shell.network_key, shell.key
        self._files = HostFiles(shell)
        self._channels = Channels(shell)

    def close(self) -> None:
        """End the ssh processes that carry the task's connections."""
        self._channels.close()

    def route(self, pool_manager: Any) -> None:
        self._channels.route(pool_manager)

    def kubeconfig_variable(self) -> str | None:
        """Return the task's KUBECONFIG, or else the host's.

        In the second case, fail if the host sets K8S_AUTH_* variables that the task does not. They are not read, and
        might name another cluster.
        """
        if "KUBECONFIG" in self._variables:
            return self._variables["KUBECONFIG"]
        # This is not cached, because an earlier task may have set the variable.
        output = self._shell.run(f"printf '%s\\0' \"$KUBECONFIG\"; {_OWN_VARIABLES}").stdout
        path, _nul, names = os.fsdecode(output).partition("\0")
        if unread := [name for name in names.split() if name not in self._variables]:
            raise Failure(
                "TunnelFailed",
                f"{self.name} sets {join_some(unread)}, which a task with windlass_ssh_tunnel does not read. "
                "Set windlass_kubeconfig, and give the rest as options.",
            )
        return path

    def path(self, given: str) -> Path:
        if given.startswith("/"):
            return Path(given)
        home = re.match(r"~[\w.-]*(?=/|$)", given, re.ASCII)
        start = self._variables.get("HOME") if home and home[0] == "~" else None
        start = start or self._cached_output(f"printf %s {home[0]}" if home else 'printf %s "$PWD"')
        return Path(start, given[home.end() :].lstrip("/") if home else given)

    def read(self, path: Path) -> bytes | None:
        if "\0" in str(path):
            raise OSError(errno.EINVAL, "it has a NUL in its name")
        self._channels.open_ahead()
        return self._files.read(str(path))

    def run(
        self, command: list[str], timeout: float, variables: Mapping[str, str]
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a program on the host. The command is sent on stdin, as its arguments and variables may be secret."""
        limit = f"$(command -v timeout >/dev/null && echo timeout {timeout:.0f})"
        script = f"command -v {shlex.quote(command[0])} >/dev/null || exit {_NOT_FOUND}; "
        done = self._with_variables(f"{script}exec {limit} {shlex.join(command)}", variables, timeout)
        if done.returncode == _TIMED_OUT:
            raise subprocess.TimeoutExpired(command[0], timeout)
        if done.returncode == _NOT_FOUND and not done.stderr:
            raise OSError(errno.ENOENT, f"{self.name} has no such program")
        return done

    def change_times(self, program: str, files: Iterable[SettingsFile], variables: Mapping[str, str]) -> object:
        words = [f'"$(expanded "${{{file.variable}:-{file.default}}}")"{file.pattern}' for file in files]
        script = f'{STAMPS}; {_EXPANDED}; stamps "$(command -v {shlex.quote(program)})" {" ".join(words)}'
        return self._with_variables(script, variables, _SECONDS_FOR_SSH).stdout.decode(errors="replace")

    def _with_variables(
        self, script: str, variables: Mapping[str, str], timeout: float
    ) -> subprocess.CompletedProcess[bytes]:
        pairs = {**self._variables, **variables}.items()
        exports = [f"export {name}={shlex.quote(value)}" for name, value in pairs if str(name).isidentifier()]
        # In braces, so that none of it runs unless all of it has arrived.
        return self._shell.run("sh", "\n".join(["{", *exports, script, "} </dev/null", ""]), timeout + _SECONDS_FOR_SSH)

    def _cached_output(self, script: str) -> str:
        """Return the output of a script, which runs only once per Ansible run."""
        key = run_cache.key_of(self.key, script)
        if (output := run_cache.get(key)) is None:
            run_cache.put(key, output := os.fsdecode(self._shell.run(script).stdout))
        return str(output)
