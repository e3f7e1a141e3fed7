"""Run a module's function, with the same result whether it was shipped to a host or called in the worker."""

from __future__ import annotations

import functools
import tempfile
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .errors import Failure
from .libraries import FOR_CLUSTERS, require
from .machine import RemoteMachine
from .options import declared
from .plan import TaskPlan
from .signals import unwinding_on_signals
from .text import HIDDEN, is_path, mask_address, mask_message

Result = dict[str, Any]
NO_OUTPUT: Result = {"stdout": "", "stdout_lines": [], "stderr": "", "stderr_lines": []}


@dataclass
class Task:
    """The parameters, modes and callbacks that a module's function gets for one run.

    Whatever the function puts in `partial_result` is reported even if it then fails.
    """

    params: dict[str, Any]
    check_mode: bool
    diff_mode: bool
    warn: Callable[[str], None]
    progress: Callable[[str], None] = lambda _line: None
    partial_result: Result = field(default_factory=dict)
    cleanup: ExitStack = field(default_factory=ExitStack)
    is_shipped: bool = False
    no_log: bool = False
    plan: TaskPlan = field(default_factory=TaskPlan)
    # With `windlass_ssh_tunnel`, the host that has the kubeconfig and from which the API server is reached.
    tunnel: RemoteMachine | None = None

    def note_change(self) -> None:
        """Mark the task as changed, so that the result says so even if the task then fails."""
        self.partial_result["changed"] = True

    def private_folder(self) -> Path:
        """Make a folder that is removed when the task ends, also by Ctrl-C or SIGTERM."""
        self.cleanup.enter_context(unwinding_on_signals(self.is_shipped))
        return Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="windlass-")))


@dataclass(frozen=True)
class Module:
    """A module's function and what it needs, so that it can be shipped to a host or called in the worker.

    The specs in `options` also declare what is hidden and what is a file of the controller: see `options.declare`.
    `rules` are AnsibleModule's arguments about how options combine.
    `on_failure` has the keys that an `until:` reads, so that it goes on retrying instead of ending in an error.
    Unless it is `read_only`, the function adds what it changes to the task's plan.
    """

    function: Callable[[Task], Result]
    options: dict[str, Any]
    rules: dict[str, Any] = field(default_factory=dict)
    libraries: tuple[str, ...] = FOR_CLUSTERS
    on_failure: Result = field(default_factory=dict)
    read_only: bool = False

    def main(self) -> None:
        """Run as a shipped module: parse the arguments, call the function, and exit with its result."""
        shipped = _ShippedModule(argument_spec=self.options, supports_check_mode=True, **self.rules)
        modes = shipped.check_mode, shipped._diff
        result = self.run(Task(shipped.params, *modes, shipped.warn, is_shipped=True, no_log=shipped.no_log))
        if result.pop("failed", False):
            shipped.fail_json(**result)
        shipped.exit_json(**result)

    def run(self, task: Task) -> Result:
        """Call the module's function with validated parameters, and return the task's result.

        An error is never raised: it becomes a failed result.
        """
        warn = task.warn
        task.warn = functools.cache(lambda warning: warn(mask_message(warning)))  # Each one once.
        try:
            with task.cleanup:
                require(self.libraries)
                outcome = self.function(task)
        except Failure as failure:
            changed = task.partial_result.get("changed", False) or failure.details.get("changed", False)
            outcome = {**failure.details, **failed(failure.reason, failure.msg), "changed": changed}
        except Exception as error:  # noqa: BLE001 - the one place that turns a bug into a result
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{frame.filename.rpartition('/')[2]}, line {frame.lineno}"
            outcome = failed("UnexpectedError", f"{type(error).__name__} in {place}: {error}. Please report this.")
        return {
            "changed": False,
            **(self.on_failure if outcome.get("failed") else {}),
            **task.partial_result,
            **outcome,
            **({} if self.read_only else {"plan": task.plan.result(task.check_mode, task.no_log, outcome)}),
            "invocation": _invocation(self.options, task.params),
        }


class _ShippedModule(AnsibleModule):
    """An AnsibleModule that logs nothing, and reports invalid arguments as this collection's other failures."""

    def log(self, msg: str, log_args: Any = None) -> None:
        """Log nothing. Ansible would write every argument, manifests included, to the host's syslog."""

    def fail_json(self, msg: str, **result: Any) -> None:
        """Exit with a failure. A call with only a message, as from Ansible's validation, is InvalidArguments."""
        super().fail_json(msg, **(result or invalid_arguments(self.argument_spec, self.params, self.check_mode)))


def failed(reason: str, msg: str) -> Result:
    """Return the result keys of a failed task, with the message masked."""
    return {"failed": True, "reason": reason, "msg": mask_message(msg)}


def invalid_arguments(options: dict[str, Any], params: dict[str, Any], check_mode: bool) -> Result:
    """Return the result keys, other than `msg` and `failed`, of a task whose arguments Ansible rejected."""
    # Ansible's own message may quote an argument.
    plan = TaskPlan().result(check_mode, outcome=failed("InvalidArguments", "Its arguments are not valid."))
    return {"changed": False, "reason": "InvalidArguments", "plan": plan, "invocation": _invocation(options, params)}


def _invocation(options: dict[str, Any], params: dict[str, Any]) -> Result:
    """Return the task's arguments as a result may show them, by the visibility that each option declares."""
    visibilities = declared(options, "visibility")

    def shown(name: str, value: Any) -> Any:
        visibility = visibilities.get(name, "path" if options[name].get("type") == "path" else "shown")
        is_withheld = visibility == "payload" and params.get("show_secrets") is not True
        if options[name].get("no_log") or visibility == "credential" or is_withheld:
            return HIDDEN
        if isinstance(value, list):
            return [shown(name, item) for item in value]
        if visibility == "path" and not is_path(value):
            return HIDDEN
        if visibility == "address":
            return mask_address(str(value))
        return mask_message(value) if isinstance(value, str) else value

    return {"module_args": {name: shown(name, params[name]) for name in options if params.get(name) is not None}}
