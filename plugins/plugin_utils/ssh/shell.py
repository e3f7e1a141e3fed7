"""Run a shell script on a task's SSH host, through Ansible's own connection and `become`. It needs no Python there."""

from __future__ import annotations

import base64
import contextlib
import json
import multiprocessing
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ...module_utils.errors import Failure
from ...module_utils.http.retry import Deadline
from ...module_utils.parallel import call_with_timeout
from ...module_utils.run_cache import key_of
from ...module_utils.text import clip
from .. import compat

COMMAND_SECONDS = 60
_SECONDS_STILL_CONNECTED = 1
_SECONDS_TO_REFUSE = 3
# Our ssh must not become the ControlMaster, or the shared connection would end with it.
_OPTIONS = ("-o", "ControlMaster=no", "-o", "BatchMode=yes", "-o", "LogLevel=INFO", "-o", "PermitLocalCommand=no")
# With these, ssh fails at once unless there is a shared connection.
ONLY_IF_CONNECTED = ["-o", "ProxyCommand=false"]
_MARK = "@windlass@"
# Wraps a script so that its stdout, exit code and stderr arrive in base64 between marks. A terminal would mix the two
# outputs and change their line ends, and a login script may print text of its own.
_ENCODED = (
    "base64 </dev/null >/dev/null || exit; echo {mark}; "
    "{{ complaint=$( {{ {{ ( {script} ) 3>&-; printf '\\n%d' $?; }} | base64 >&3; }} 2>&1 ); }} 3>&1; "
    'echo {mark}; printf %s "$complaint" | base64; echo {mark}'
)


class HostUnreachable(Failure):
    """The failure when Ansible cannot connect to the host, or a command there does not end in time."""

    def __init__(self, msg: str) -> None:
        super().__init__("Unreachable", msg, unreachable=True)


class HostShell:
    """The shell of one task's SSH host.

    `network_key` is a cache key for the host and its ssh command line. `key` also covers the become settings.
    """

    def __init__(self, action: Any, connection: Any) -> None:
        self._action, self._connection = action, connection
        # Saved for ssh, which must not see the task's `environment:` or the playbook's folder. Both are applied to this
        # process later.
        self._environment, self._folder = dict(os.environ), os.getcwd()
        self._ssh_command = _without_conflicting_flags(compat.ssh_command(connection))
        self.name = str(connection.host)
        become = connection.become
        names = ("become_user", "become_exe", "become_flags", "become_pass")
        self._recently_reached = Deadline(0)
        self.was_silent = False
        self.has_become = bool(become)
        self.network_key = key_of(self.name, self._ssh_command)
        self.key = key_of(self.network_key, become and [become.name, *map(action.get_become_option, names)])

    def log_in(self, is_in_doubt: bool = False) -> None:
        """Make sure that the shared connection is open, which works with a password too.

        Do nothing if the host was reached a moment ago, unless `is_in_doubt`.
        """
        if is_in_doubt or not self._recently_reached.remaining:
            self.succeeds(":", become=False)

    def succeeds(self, script: str, become: bool) -> bool:
        """Run a script, and return whether its exit code is 0."""
        if become and self.has_become:
            self.log_in()
        elif (code := self._run_if_connected(script)) in (0, 1):
            return not code
        return not self._in_child(lambda: compat.run_on_host(self._action, script, become), COMMAND_SECONDS)["rc"]

    def _run_if_connected(self, script: str) -> int | None:
        """Run a script with plain ssh over the shared connection, and return its exit code, or None on a timeout.

        This takes half as long as going through Ansible. A shared connection that does not answer is retired.
        """
        command = ["--", self.name, f"/bin/sh -c {shlex.quote(script)}"]
        code = self._exit_code(command, self._connection.get_option("timeout"))
        if code in (0, 1):
            self._recently_reached = Deadline(_SECONDS_STILL_CONNECTED)
        # A host that is only slow still refuses an unknown subsystem at once, but a dead connection stays silent.
        elif code is None and self._exit_code(["-s", "--", self.name, "windlass"], _SECONDS_TO_REFUSE) is None:
            # Sessions that still use the connection go on, and the next login opens a new one.
            self._exit_code(["-O", "stop", "--", self.name], _SECONDS_TO_REFUSE)
            self.was_silent = True
        return code

    def _exit_code(self, arguments: list[str], seconds: float) -> int | None:
        """Run ssh over the shared connection, and return its exit code, or None after `seconds`."""
        with self.start_ssh(ONLY_IF_CONNECTED, arguments, subprocess.DEVNULL, subprocess.DEVNULL) as process:
            try:
                # Popen.wait with a timeout polls, and would notice the exit late.
                return call_with_timeout(seconds, process.wait)
            except TimeoutError:
                return None
            finally:
                process.kill()

    def start_ssh(self, options: list[str], rest: list[str], stream: int, stderr: Any) -> subprocess.Popen[bytes]:
        """Start ssh with `stream` as its stdin and stdout. Our options come before Ansible's, and so override them."""
        program, *ansibles = self._ssh_command
        return subprocess.Popen(
            [program, *_OPTIONS, *options, *ansibles, *rest],
            stdin=stream,
            stdout=stream,
            stderr=stderr,
            env=self._environment,
            cwd=self._folder,
            # After Ctrl-C, a task may still need the cluster to clean up.
            start_new_session=True,
        )

    def run(self, script: str, stdin: str = "", seconds: float = COMMAND_SECONDS) -> subprocess.CompletedProcess[bytes]:
        """Run a script with the task's `become`. The host's users can see the script, but not its input."""
        command = _ENCODED.format(script=script, mark=_MARK)

        def run() -> dict[str, Any]:
            # A terminal that the user's options force would show the input, and never end it.
            self._add_options(after="-T" if stdin else "")
            return compat.run_on_host(self._action, command, stdin=stdin)

        self.log_in()
        done = self._in_child(run, seconds)
        preamble, *parts = done["stdout"].split(_MARK)
        try:
            output, complaint, _rest = parts[-3:]
            content, _newline, code = base64.b64decode(output).rpartition(b"\n")
            return subprocess.CompletedProcess(script, int(code), content, base64.b64decode(complaint))
        except ValueError:
            words = last_lines(f"{preamble}\n{done['stderr']}") or f"its shell exited with {done['rc']}"
            raise Failure("TunnelFailed", f"Cannot run a command on {self.name}: {words}.") from None

    def forwarding_error(self, address: str) -> str:
        """Return ssh's stderr for a forward to `address` over a new connection. A shared one gives no cause."""

        def forward() -> dict[str, Any]:
            self._add_options(f"-o ControlPath=none -W {shlex.quote(address)}", after="-v")
            self._connection.set_option("reconnection_retries", 0)
            return compat.run_on_host(self._action, ":", become=False, stdin="\n")

        try:
            return str(self._in_child(forward, COMMAND_SECONDS)["stderr"])
        except Failure as failure:
            return failure.msg

    def _add_options(self, before: str = "", after: str = "") -> None:
        """Add ssh options before and after the user's. Call this only in the forked process.

        Among ssh's -o options the first wins, and among its flags the last.
        """
        first, last = (self._connection.get_option(name) or "" for name in ("ssh_args", "ssh_extra_args"))
        self._connection.set_option("ssh_args", f"{before} {first}")
        self._connection.set_option("ssh_extra_args", f"{last} {after}")

    def _in_child(self, command: Callable[[], dict[str, Any]], seconds: float) -> dict[str, Any]:
        """Call Ansible in a forked process, which has its own environment and logging, and is killed on a timeout."""
        reader, writer = multiprocessing.Pipe(duplex=False)
        if not (child := os.fork()):
            try:
                writer.send_bytes(json.dumps(self._outcome_of(command)).encode())
            finally:
                os._exit(0)
        outcome: dict[str, Any] = {}
        try:
            writer.close()
            if not reader.poll(seconds):
                raise HostUnreachable(f"A command on {self.name} did not end in {seconds:g} s.")
            outcome.update(json.loads(reader.recv_bytes()))
        finally:
            reader.close()
            for process in (child, *([] if outcome else _children_of(child))):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            os.waitpid(child, 0)
        if "unreachable" in outcome:
            raise HostUnreachable(outcome["unreachable"])
        if "error" in outcome:
            raise Failure("TunnelFailed", f"Cannot run a command on {self.name}: {outcome['error'].rstrip('.')}.")
        self._recently_reached = Deadline(_SECONDS_STILL_CONNECTED)
        return outcome

    def _outcome_of(self, command: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        try:
            os.environ.clear()
            os.environ.update(self._environment)
            os.chdir(self._folder)
            compat.stop_logging()
            done = command()
        except AnsibleConnectionFailure as error:
            return {"unreachable": error.message.strip()}
        except Exception as error:  # noqa: BLE001 - raised again in the worker
            return {"error": str(error)}
        return {key: done[key] for key in ("rc", "stdout", "stderr")}


def _children_of(process: int) -> list[int]:
    """Return the IDs of a process's children, or none if /proc does not list them.

    A new process group would be simpler to kill. But only Ansible's own group may prompt at the terminal, for example
    about a new host key.
    """
    with contextlib.suppress(OSError):
        return list(map(int, Path(f"/proc/{process}/task/{process}/children").read_text().split()))
    return []


def _without_conflicting_flags(command: list[str]) -> list[str]:
    """Return ssh's command line without -q, which hides every cause, and -J, which forbids a ProxyCommand."""
    words = [word for word in command if word != "-q"]
    for position in reversed(range(len(words))):
        if words[position].startswith("-J"):
            end = position + (2 if words[position] == "-J" else 1)
            words[position:end] = ["-o", f"ProxyJump={''.join(words[position:end])[2:]}"]
    return words


def last_lines(output: str) -> str:
    """Return the last three lines of ssh's or a command's output as one, without ssh's debug and closing lines."""
    lines = [line.strip() for line in output.splitlines()]
    kept = [line for line in lines if line and not re.match(r"debug\d:|(Shared c|C)onnection to \S+ closed\.$", line)]
    return clip(" ".join(kept[-3:]), keep_end=True).rstrip(".")
