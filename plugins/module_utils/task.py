"""Run a module's function, with the same result whether it was shipped to a host or called in the worker."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common import parameters
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.errors import UnsupportedError

from . import libraries
from .errors import Failure
from .text import HIDDEN, mask

Result = dict[str, Any]

# Options that can carry a Secret or a credential anywhere inside. They cannot be `no_log`, which would blank
# every occurrence of every leaf in the result, so the invocation leaves them out instead.
_PAYLOAD_OPTIONS = frozenset(
    {
        "resource_definition",
        "template",
        "objects",
        "body",
        "patch",
        "stdin",
        "value",
        "env",
        "pod_template",
        "build_args",
    }
)
_CREDENTIAL_OPTIONS = frozenset(
    {"auth", "proxy_headers", "api_key", "api_token", "password", "registry_password", "plan"}
)


@dataclass
class Task:
    """What a module's function gets. What it puts in `partial_result` is reported even if it then fails."""

    params: dict[str, Any]
    check_mode: bool
    diff_mode: bool
    warn: Callable[[str], None]
    progress: Callable[[str], None] = lambda _line: None
    partial_result: Result = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set)
    cleanup: ExitStack = field(default_factory=ExitStack)


@dataclass(frozen=True)
class Module:
    function: Callable[[Task], Result]
    options: dict[str, Any]
    rules: dict[str, Any] = field(default_factory=dict)
    needs_libraries: bool = True

    def main(self) -> None:
        """The entry point of the shipped module."""
        shipped = _ShippedModule(argument_spec=self.options, supports_check_mode=True, **self.rules)
        result = self._run(Task(shipped.params, shipped.check_mode, shipped._diff, shipped.warn))
        if result.pop("failed", False):
            shipped.fail_json(**result)
        shipped.exit_json(**result)

    def call(self, name: str, task: Task) -> Result:
        """The entry point in the worker, where `task.params` are not validated yet."""
        validation = ArgumentSpecValidator(self.options, **self.rules).validate(task.params)
        task.params = validation.validated_parameters
        if validation.error_messages:
            msg = validation.errors.msg
            if isinstance(validation.errors[0], UnsupportedError):
                msg = f"Unsupported parameters for ({name}) module: {msg}"
            result = {"failed": True, "msg": msg, **_invalid_arguments(self.options, task.params)}
        else:
            result = self._run(task)
        # From ansible-core 2.22, the validation has registered them, and Ansible masks them wherever it writes.
        if validation._no_log_values and not find_spec("ansible.module_utils.secrets"):
            return dict(parameters.remove_values(result, validation._no_log_values))
        return result

    def _run(self, task: Task) -> Result:
        warn = task.warn
        task.warn = functools.cache(lambda warning: warn(mask(warning, task.secrets)))  # Each one once.
        try:
            with task.cleanup:
                if self.needs_libraries:
                    libraries.require()
                outcome = self.function(task)
        except Failure as failure:
            changed = task.partial_result.get("changed", False) or failure.details.get("changed", False)
            outcome = {**failure.details, **_failed(failure.reason, failure.msg, task), "changed": changed}
        except Exception as error:  # noqa: BLE001 - the one place that turns a bug into a result
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{frame.filename.rpartition('/')[2]}, line {frame.lineno}"
            outcome = _failed(
                "UnexpectedError", f"{type(error).__name__} in {place}: {error}. Please report this.", task
            )
        return {
            "changed": False,
            **task.partial_result,
            **outcome,
            "invocation": _invocation(self.options, task.params),
        }


class _ShippedModule(AnsibleModule):
    def _log_invocation(self) -> None:
        """Ansible would write every argument, manifests included, to the host's syslog."""

    def fail_json(self, msg: str, **result: Any) -> None:
        super().fail_json(msg, **(result or _invalid_arguments(self.argument_spec, self.params)))


def _failed(reason: str, msg: str, task: Task) -> Result:
    return {"failed": True, "reason": reason, "msg": mask(msg, task.secrets)}


def _invalid_arguments(options: dict[str, Any], params: dict[str, Any]) -> Result:
    return {"changed": False, "reason": "InvalidArguments", "invocation": _invocation(options, params)}


def _invocation(options: dict[str, Any], params: dict[str, Any]) -> Result:
    hidden = _CREDENTIAL_OPTIONS if params.get("show_secrets") is True else _CREDENTIAL_OPTIONS | _PAYLOAD_OPTIONS

    def shown(name: str, value: Any) -> Any:
        is_path = isinstance(value, str) and not set(value) & set("\n{")
        if name in hidden or (name == "kubeconfig" and not is_path):
            return HIDDEN
        if isinstance(value, list):
            return [shown("", item) for item in value]
        return mask(value) if isinstance(value, str) else value

    return {"module_args": {name: shown(name, params[name]) for name in options if params.get(name) is not None}}
