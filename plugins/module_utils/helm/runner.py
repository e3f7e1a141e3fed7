"""Run the `helm` program, version 3 or 4."""

from __future__ import annotations

import contextlib
import functools
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import programs, run_cache
from ..errors import ExternalError, Failure
from ..locks import locked
from ..task import Task
from ..text import HIDDEN, clip, mask_message
from .masks import OutputMask

COMMAND_SECONDS = 600
# A program up to this many bytes is taken for a shim. Helm itself has about 50 MB.
_LARGEST_SHIM = 10**7


@dataclass(frozen=True)
class HelmOutput:
    """The command line, exit code and output of one run of Helm, not yet masked."""

    command: list[str]
    rc: int
    stdout: str
    stderr: str

    @classmethod
    def of(cls, command: list[str], rc: int, stdout: bytes, stderr: bytes) -> HelmOutput:
        """Build the output from bytes, replacing any that are not valid UTF-8."""
        return cls(command, rc, stdout.decode(errors="replace"), stderr.decode(errors="replace"))


class Helm:
    """The `helm` program of this host. Its output passes through `mask` before it is reported.

    `folder` is a private folder that is removed when the task ends.
    """

    def __init__(self, task: Task) -> None:
        given = task.params["binary_path"]
        found = shutil.which(given or "helm")
        if not found:
            advice = "Correct binary_path" if given else "Install Helm there, or set binary_path"
            raise Failure("MissingProgram", f"The host that runs this task has no program {given or 'helm'}. {advice}.")
        self._path = found
        self.warn = task.warn
        self.mask = OutputMask(task.params.get("show_secrets", False))
        self.folder = task.private_folder()
        self.variables = {
            "KUBECONFIG": str(self.folder / "none"),
            "KUBECACHEDIR": str(self.folder / "discovery"),
            "HELM_DEBUG": "false",
            # Whatever a killed Helm or plugin leaves behind, such as decrypted values, is removed with the folder.
            "TMPDIR": str(self.folder),
        }

    @functools.cached_property
    def version(self) -> tuple[int, ...]:
        """Helm's major and minor version.

        It is cached for the Ansible run, unless the program is a shim, which may start another Helm each time.
        """
        program = Path(self._path).resolve()
        key = run_cache.key_of(program, program.stat().st_ino, program.stat().st_ctime_ns)
        if (words := run_cache.get(key)) is None:
            words = self.run("read Helm's version", ["version", "--short"]).stdout
            if program.name.startswith("helm") and program.stat().st_size > _LARGEST_SHIM:
                run_cache.put(key, words)
        return tuple(map(int, re.findall(r"\d+", words)[:2]))

    def require(self, version: tuple[int, int], needed_by: str) -> None:
        """Fail with MissingProgram if Helm is older than `version`. `needed_by` names the feature in the message."""
        if self.version < version:
            found, needed = (".".join(map(str, numbers)) for numbers in (self.version, version))
            raise Failure("MissingProgram", f"{needed_by} needs Helm {needed} or newer, and {self._path} is {found}.")

    @functools.cached_property
    def paths(self) -> dict[str, Path]:
        """Helm's own folders and files, by the names of their variables."""
        lines = self.run("read Helm's settings", ["env"]).stdout.splitlines()
        return {name: Path(value[1:-1]) for name, _equals, value in (line.partition("=") for line in lines)}

    @contextlib.contextmanager
    def lock(self, variable: str, shared: bool = False) -> Iterator[None]:
        """Lock the folder that contains the path which a variable of `helm env` names. Readers pass `shared`.

        Helm rewrites its files in place, so a read must not overlap a write.
        """
        folder = self.paths[variable].parent
        with contextlib.ExitStack() as stack:
            try:
                if folder.exists() or not shared:
                    folder.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(locked(folder, COMMAND_SECONDS, shared))
            except OSError as error:
                raise Failure(
                    "LocalFile", f"Cannot lock {folder}: {error.strerror or 'another task holds it'}."
                ) from None
            yield

    def command(self, arguments: list[str]) -> list[str]:
        """Return the whole command line: Helm's path, then the arguments."""
        return [self._path, *arguments]

    def attempt(
        self, arguments: list[str], stdin: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> HelmOutput:
        """Run Helm and return its output, whatever the exit code. Fail only if it cannot start or times out."""
        command = self.command(arguments)
        try:
            done = programs.run(command, COMMAND_SECONDS, {**self.variables, **(variables or {})}, stdin)
        except subprocess.TimeoutExpired:
            raise Failure("Timeout", f"helm {arguments[0]} did not end in {COMMAND_SECONDS} s.") from None
        except OSError as error:
            raise Failure("MissingProgram", f"Cannot run {self._path}: {error.strerror}.") from None
        return HelmOutput.of(command, done.returncode, done.stdout, done.stderr)

    def run(
        self, action: str, arguments: list[str], stdin: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> HelmOutput:
        """Run Helm and return its output, or fail if it fails. `action` completes the message "Cannot ..."."""
        output = self.attempt(arguments, stdin, variables)
        if output.rc:
            raise self.failure(action, output)
        return output

    def failure(self, action: str, output: HelmOutput, reason: str = "HelmFailed", advice: str = "") -> Failure:
        """Build the failure for a Helm command that exited with an error, with the values masked in its message."""
        words = self.mask(output.stderr or output.stdout)
        words = re.sub(r"^(\w+ FAILED: )+|\s*Use --debug flag.*", "", words.partition("Error: ")[2] or words)
        words = clip(words.replace(f"{self.folder}/", "").strip().rstrip("."), 1000, keep_end=True)
        sentences = [f"Cannot {action}: {words}.", self.mask.explanation(output.stderr or output.stdout), advice]
        return ExternalError(reason, " ".join(filter(None, sentences)), output.stderr, **self.result(output))

    def result(self, output: HelmOutput) -> dict[str, Any]:
        """Return the result keys for one run, masked: command, rc, stdout, stderr and their lines."""
        # Some servers take a token as the user's name.
        command = [re.sub(r"^(--set=.*=|--username=)\S+$", rf"\1{HIDDEN}", word) for word in output.command]
        result: dict[str, Any] = {"command": mask_message(shlex.join(command)), "rc": output.rc}
        for name, text in (("stdout", output.stdout), ("stderr", output.stderr)):
            # An error may quote a URL with a token. The URLs in a chart's notes are meant to be used.
            result[name] = mask_message(self.mask(text)) if output.rc else self.mask(text)
            result[f"{name}_lines"] = result[name].splitlines()
        return result

    def result_without_run(self, arguments: list[str]) -> dict[str, Any]:
        """Return the keys of `result` for a command that was not needed, or that check mode left out."""
        return self.result(HelmOutput(self.command(arguments), 0, "", ""))


def flags(values: Mapping[str, object]) -> list[str]:
    """Return the values as command-line flags. True gives a bare flag, and False and None give none.

    Each flag is one word, `--name=value`, so that no value can pass for another flag.
    """
    given = {name: value for name, value in values.items() if value is not None and value is not False}
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]


def named_as_flags(params: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """Return the named module options under the names of Helm's flags, which have hyphens for underscores."""
    return {name.replace("_", "-"): params[name] for name in names}
