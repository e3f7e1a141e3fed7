"""The machine that has a task's kubeconfig, with the files and the credential plugin that it names."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from . import programs


class SettingsFile(NamedTuple):
    """The location of a program's settings file.

    The path is in the environment variable `variable`, or else is `default`. `pattern` is a glob to append to it.
    """

    variable: str
    default: str
    pattern: str = ""


class Machine:
    """The machine on which this code runs. `key` tells one machine and user from another in the run's cache."""

    name = "the host that runs this task"
    key = ""

    def kubeconfig_variable(self) -> str | None:
        """Return the value of KUBECONFIG."""
        return os.environ.get("KUBECONFIG")

    def path(self, given: str) -> Path:
        """Return a path with its `~` expanded."""
        return Path(given).expanduser()

    def read(self, path: Path) -> bytes | None:
        """Return a file's content, or None if there is no such file. Any other error is an OSError."""
        return path.read_bytes() if os.path.exists(path) else None

    def run(
        self, command: list[str], timeout: float, variables: Mapping[str, str]
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a program without a terminal. It raises what `subprocess.run` does."""
        return programs.run(command, timeout, variables)

    def change_times(self, program: str, files: Iterable[SettingsFile], variables: Mapping[str, str]) -> object:
        """Return the modification times of the program and the files, to compare with those of a later call."""
        variables = {**os.environ, **variables}
        patterns = [
            glob.escape(os.path.expanduser(os.path.expandvars(variables.get(file.variable) or file.default)))
            + file.pattern
            for file in files
        ]
        paths = [shutil.which(program) or "", *(path for item in patterns for path in sorted(glob.glob(item)))]
        return [(path, os.stat(path).st_mtime_ns) for path in paths if os.path.exists(path)]


class RemoteMachine(Machine, ABC):
    """Another machine, which has the kubeconfig and also connects to the API server.

    Unlike `key`, `network_key` is the same for all users of the machine.
    """

    network_key: str

    @abstractmethod
    def route(self, pool_manager: Any) -> None:
        """Make a pool manager of urllib3 open each of its connections from this machine."""
