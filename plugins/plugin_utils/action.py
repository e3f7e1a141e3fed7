"""The action behind every module: prepare the controller's files, then call the module in the worker or ship it.

Each module has its own small subclass, which imports the module. Ansible loads the subclass once, before it forks any
worker.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.errors import UnsupportedError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase

from ..module_utils import libraries
from ..module_utils.errors import Failure
from ..module_utils.plan import TaskPlan
from ..module_utils.run_cache import key_of
from ..module_utils.task import Module, Result, Task, failed, invalid_arguments
from . import compat
from .arguments import as_plain_data, environment_with, wants_tunnel, with_connection_variables
from .controller_files import ControllerFiles
from .preload import preload
from .ssh.host import SshHost


def run_id() -> str:
    """Return an ID that all tasks and hosts of one Ansible run share, from the run's random temporary folder."""
    return key_of(constants.DEFAULT_LOCAL_TMP)[:16]


class TaskAction(ActionBase):
    """The base of the modules' action plugins.

    A subclass sets `module`. It sets `stays_on_the_host` if the module must ignore `windlass_ssh_tunnel`.
    """

    module: Module
    _supports_check_mode = True
    _supports_async = True
    stays_on_the_host = False
    _has_tunnel = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if hasattr(cls, "module"):
            preload(cls.module)

    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> Result:
        """Prepare the task's arguments, run the module in this worker or on the host, and return its result."""
        variables = task_vars or {}
        result: Result = super().run(tmp, variables)
        try:
            self._has_tunnel = self._uses_tunnel(variables)
            in_worker = self._has_tunnel or self._runs_in_worker(variables)
            is_local = in_worker or self._is_local()
            files = ControllerFiles(self._loader, self._templar, variables, self._task.get_search_path(), is_local)
            arguments = with_connection_variables(
                as_plain_data(self._task.args), self.module.options, variables, self._templar
            )
            arguments = self._adjust_arguments(
                files.prepare_arguments(arguments, self.module.options, self._has_tunnel), files
            )
        except Failure as failure:
            return {**result, **self._failed(failure.reason, failure.msg)}
        return {**result, **(self._call_in_worker if in_worker else self._ship)(arguments, variables)}

    def _adjust_arguments(self, arguments: dict[str, Any], files: ControllerFiles) -> dict[str, Any]:
        """Return the arguments with any changes that only this module needs. Subclasses override this."""
        return arguments

    def _failed(self, reason: str, msg: str) -> Result:
        """Return the result of a task that fails on the controller, without a change."""
        result = {"changed": False, **self.module.on_failure, **failed(reason, msg)}
        plan = TaskPlan().result(bool(self._task.check_mode), bool(self._task.no_log), result)
        return result if self.module.read_only else {**result, "plan": plan}

    def _is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    def _uses_tunnel(self, variables: dict[str, Any]) -> bool:
        """Return whether the task runs through the SSH tunnel. Fail if it asks for the tunnel and cannot have it.

        Running without the tunnel instead would read other files, and might reach another cluster.
        """
        if self.stays_on_the_host or not wants_tunnel(variables, self._templar):
            return False
        if self._is_local() and "kubernetes" not in self.module.libraries:
            return False
        advice = "Set windlass_ssh_tunnel: false in the task's vars, if it is to run there with that machine's files."
        if (transport := self._connection.transport) != "ssh":
            msg = f"windlass_ssh_tunnel needs the connection ssh, and this task's is {transport}. {advice}"
            raise Failure("TunnelFailed", msg)
        if self._task.async_val:
            raise Failure("TunnelFailed", f"windlass_ssh_tunnel does not go with async, which needs the host. {advice}")
        return True

    def _runs_in_worker(self, variables: dict[str, Any]) -> bool:
        if self._task.async_val:
            return False
        if "windlass_in_worker" in variables:
            return bool(boolean(self._templar.template(variables["windlass_in_worker"])))
        # On macOS, the system's proxy look-up crashes in a forked process.
        possible = self._is_local() and not self._connection.become and sys.platform != "darwin"
        return possible and self._wants_this_python(variables) and not libraries.missing(self.module.libraries)

    def _wants_this_python(self, variables: dict[str, Any]) -> bool:
        if self._task.delegate_to:
            variables = variables.get("ansible_delegated_vars", {}).get(self._task.delegate_to, variables)
        wanted = str(
            self._templar.template(constants.config.get_config_value("INTERPRETER_PYTHON", variables=variables))
        )
        return wanted.startswith("auto") or (os.path.isabs(wanted) and _resolved(wanted) == _resolved(sys.executable))

    def _ship(self, arguments: dict[str, Any], variables: dict[str, Any]) -> Result:
        result: Result = self._execute_module(None, arguments, task_vars=variables, wrap_async=self._task.async_val)
        if self._connection.transport == "ssh" and self._lacks_software(result) and not self.stays_on_the_host:
            result["msg"] += (
                " Or set windlass_ssh_tunnel: true in the vars of the play or the task, which then runs on the "
                "controller and needs nothing installed on the host."
            )
        return result

    def _lacks_software(self, result: Result) -> bool:
        """Return whether the machine that ran the task lacks a library or Helm.

        Other missing programs do not count, because they may be missing in a container.
        """
        lacks_helm = result.get("reason") == "MissingProgram" and "binary_path" in self.module.options
        return lacks_helm or result.get("reason") == "MissingLibrary"

    def _may_lack_a_file(self, result: Result) -> bool:
        reasons = ("UnreadableSource", "LocalFile", "ChartNotFound", "InvalidCredentials")
        # pod_copy returns `pod` once it has found the pod, so a NotFound after that is about a file.
        is_copy = "local_path" in self.module.options and "pod" in result
        return result.get("reason") in reasons or (is_copy and result.get("reason") == "NotFound")

    def _call_in_worker(self, arguments: dict[str, Any], variables: dict[str, Any]) -> Result:
        def progress(line: str) -> None:
            # On stdout it would corrupt the JSON callback's output.
            if not self._task.no_log:
                self._display.display(f"[{variables.get('inventory_hostname')}] {line}", stderr=True)

        warnings: list[str] = []
        modes = bool(self._task.check_mode), bool(self._task.diff)
        task = Task(arguments, *modes, warnings.append, progress, no_log=bool(self._task.no_log))
        wanted = {name: str(value) for name, value in as_plain_data(compat.task_environment(self)).items()}
        with contextlib.ExitStack() as stack:
            if self._has_tunnel:
                task.tunnel = stack.enter_context(contextlib.closing(SshHost(self, self._connection, wanted)))
            stack.enter_context(self._as_a_module_would_run(wanted))
            result = self._validate_and_run(task)
        if result.pop("unreachable", False) and not result["changed"]:
            raise AnsibleConnectionFailure(result["msg"])
        if self._has_tunnel and (self._lacks_software(result) or self._may_lack_a_file(result)):
            result["msg"] += (
                " With windlass_ssh_tunnel, the task runs on the controller, with its `environment:`. Only the "
                "kubeconfig and what it names are the host's."
            )
        if warnings:
            result["warnings"] = warnings
        if not compat.injects_invocation(variables):
            del result["invocation"]
        return {key: _as_shipped(value) for key, value in result.items()}

    def _validate_and_run(self, task: Task) -> Result:
        """Validate the arguments, run the module and mask `no_log` values, as AnsibleModule does when shipped."""
        validation = ArgumentSpecValidator(self.module.options, **self.module.rules).validate(task.params)
        task.params = validation.validated_parameters
        if validation.error_messages:
            msg = validation.errors.msg
            if isinstance(validation.errors[0], UnsupportedError):
                msg = f"Unsupported parameters for ({self._task.action}) module: {msg}"
            result = {
                "failed": True,
                "msg": msg,
                **invalid_arguments(self.module.options, task.params, task.check_mode),
            }
        else:
            result = self.module.run(task)
        return compat.without_no_log_values(result, validation)

    @contextlib.contextmanager
    def _as_a_module_would_run(self, wanted: dict[str, str]) -> Iterator[None]:
        """Apply the task's `environment:` and change to the playbook's folder, until the block ends.

        Both are undone, so that neither reaches the next loop item.
        """
        folder = os.getcwd()
        # These variables describe the controller's cluster. Through a tunnel, its credentials would be sent to the
        # host's cluster.
        ambient = [name for name in os.environ if name.startswith("K8S_AUTH_") and self._has_tunnel]
        try:
            os.chdir(self._loader.get_basedir())
            with environment_with(wanted, without=ambient):
                yield
        finally:
            os.chdir(folder)


def _resolved(interpreter: str) -> tuple[str, str]:
    """Return the real folder and the real file. The folder matters too, because virtualenvs link to one binary."""
    return os.path.realpath(os.path.dirname(interpreter)), os.path.realpath(interpreter)


def _as_shipped(value: Any) -> Any:
    """Return the value after a round trip through JSON. Text, which can be very large, is not copied."""
    is_text = all(type(item) is str for item in (value if isinstance(value, list) else [value]))
    return value if is_text else json.loads(json.dumps(value))
