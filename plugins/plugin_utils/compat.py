"""Every use of Ansible's private API, and everything that depends on its version.

The attributes that Ansible documents for plugin authors, such as `_task`, `_loader` and `_templar`, are not private.
"""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import Any

from ansible import constants, template
from ansible.module_utils.common import parameters
from ansible.utils.display import Display


def without_no_log_values(result: dict[str, Any], validation: Any) -> dict[str, Any]:
    """Return the result with the `no_log` values that `validation` found masked, as a shipped module would."""
    # From 2.22, the validation has registered the values, and Ansible masks them wherever it writes.
    if not validation._no_log_values or find_spec("ansible.module_utils.secrets"):
        return result
    return dict(parameters.remove_values(result, validation._no_log_values))


def injects_invocation(variables: dict[str, Any]) -> bool:
    """Return whether a result should carry the task's arguments. In Ansible without that setting, it always does."""
    return not hasattr(constants, "INJECT_INVOCATION") or bool(
        constants.config.get_config_value("INJECT_INVOCATION", variables=variables)
    )


def task_environment(action: Any) -> dict[str, Any]:
    """Return the task's `environment:`, merged and templated."""
    environment: dict[str, Any] = {}
    action._compute_environment_string(environment)
    return environment


def task_id(task: Any) -> str:
    """Return an ID that is the same for all hosts of a task, and differs each time that its file is included."""
    return str(task._uuid)


def task_host_and_result(outcome: Any) -> tuple[Any, str, Any]:
    """Return the task, the host's name and the result from a callback's argument. They are public from 2.19."""
    if hasattr(outcome, "result"):
        return outcome.task, outcome.host.get_name(), outcome.result
    return outcome._task, outcome._host.get_name(), outcome._result


def run_on_host(action: Any, command: str, become: bool = True, stdin: str = "") -> dict[str, Any]:
    """Run a shell command where the task's module would run, and return its `rc`, `stdout` and `stderr`."""
    return dict(action._low_level_execute_command(command, sudoable=become, in_data=stdin.encode() or None))


def ssh_command(connection: Any) -> list[str]:
    """Return the program and options with which the `ssh` connection reaches its host, and set `connection.host`."""
    connection.host = connection.get_option("host") or connection._play_context.remote_addr
    program = connection.get_option("ssh_executable")
    command = list(map(os.fsdecode, connection._build_command(program, "ssh")))
    if command[0] == "sshpass" != program:
        # Before 2.19, a password makes Ansible put sshpass first and open a pipe for it, which is not used here.
        for descriptor in connection.sshpass_pipe:
            os.close(descriptor)
    return command[command.index(program) :]


def stop_logging() -> None:
    """Turn off Ansible's verbose and debug output for the rest of this process.

    With -vvv or ANSIBLE_DEBUG, a connection logs everything that a command prints.
    """
    display = Display()
    display.verbosity = display.log_verbosity = constants.DEFAULT_DEBUG = 0


def is_omitted(value: Any, variables: dict[str, Any]) -> bool:
    """Return whether the value is Ansible's `omit`. Before 2.19, that is a variable which holds a placeholder."""
    return bool(value == str(variables.get("omit", "<<Omit>>")))


def file_contents(loader: Any, path: str) -> bytes:
    """Return the content of a file on the controller, decrypted if it is vaulted."""
    return bytes(loader._get_file_contents(path)[0])


def render(templar: Any, text: str, overrides: dict[str, Any], **environment: Any) -> Any:
    """Render a template file's text, with the templating API from before or after its rewrite in 2.19."""
    if hasattr(template, "trust_as_template"):
        trusted = template.trust_as_template(text)
        return templar.copy_with_new_env(**environment).template(trusted, escape_backslashes=False, overrides=overrides)
    templar = templar.copy_with_new_env(environment_class=template.AnsibleEnvironment, **environment)
    return templar.do_template(text, escape_backslashes=False, overrides=overrides, convert_data=False)
