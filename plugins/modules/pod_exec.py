#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pod_exec
short_description: Run a command in a pod
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Runs a command in a container, and fails if its exit code is not zero. Also answers to C(windlass.cluster.k8s_exec).
  - A cut stream or a time-out fails without RV(rc), and keeps the output so far. A command that may have started is
    never run again.
  - Output is returned exactly, with its last newline, up to 64 MiB for each of stdout and stderr.
notes:
  - The command and its arguments travel in the request's URL, which audit logs keep. Pass secrets through O(stdin).
  - Before Kubernetes 1.30, O(stdin) and O(stdin_src) need C(sh) and C(head) in the container.
  - If a command ends with megabytes of input unread, the node may never report its exit code, and the task ends
    at O(timeout). kubectl hangs there too.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
attributes:
  check_mode: {description: Runs nothing but the O(creates) and O(removes) tests., support: full}
  diff_mode: {description: Shows no diff., support: none}
options:
  namespace:
    description: The namespace. By default the context's.
    type: str
  pod:
    description: A pod's name. Or a workload or Service, such as V(deploy/web), to use one of its ready pods.
    type: str
    aliases: [name]
  label_selectors:
    description: Use a ready pod that matches all of these.
    type: list
    elements: str
  container:
    description: By default the one in the annotation C(kubectl.kubernetes.io/default-container), or else the first.
    type: str
  command:
    description: The command, split into words as a shell would, but run without one.
    type: str
  argv:
    description: The command as a list of words.
    type: list
    elements: str
  shell:
    description: A script for the container's C(/bin/sh).
    type: str
  stdin:
    description: Text for the command's input, exactly as given. Pass data through C(to_json) first.
    type: raw
  stdin_src:
    description:
      - A file to stream to the command's input, on the host that runs the task.
      - On a local connection it is also searched for in C(files/).
    type: path
  stdout_dest:
    description:
      - A file to stream the output to, on the host that runs the task. A new one gets mode 0600.
      - It is replaced only if the command succeeds. Otherwise the output so far is beside it, in C(NAME.partial).
    type: path
  tty:
    description:
      - Give the command a terminal, which merges stderr into stdout and ends lines with CR LF.
      - Not with input, because its end would hang up the terminal and lose output.
    type: bool
    default: false
  timeout:
    description: Seconds after which the task fails. That does not stop the command.
    type: float
    default: 3600
  creates:
    description: Do not run if this path exists in the container. No wildcards; needs the program C(test) there.
    type: str
  removes:
    description: Run only if this path exists in the container. No wildcards; needs the program C(test) there.
    type: str
"""

EXAMPLES = r"""
- name: Run a command in one of a Deployment's pods
  windlass.cluster.pod_exec:
    namespace: shop
    pod: deploy/web
    command: cat /etc/hostname
  changed_when: false

- name: Write a file once
  windlass.cluster.pod_exec:
    namespace: shop
    label_selectors: [app=web]
    shell: cat > /tmp/motd
    stdin: Welcome
    creates: /tmp/motd

- name: Fetch a folder as an archive
  windlass.cluster.pod_exec:
    namespace: shop
    pod: deploy/web
    argv: [tar, -C, /tmp, -c, .]
    stdout_dest: "{{ playbook_dir }}/web.tar"
"""

RETURN = r"""
rc:
  description: The exit code. As with ssh it is 255 if the container was not reached, so that C(until) can retry.
  returned: unless the command could not start or did not end
  type: int
return_code: {description: The same as RV(rc)., returned: with RV(rc), type: int}
stdout: {description: The output. Empty with O(stdout_dest)., returned: always, type: str}
stdout_lines: {description: The output's lines., returned: always, type: list, elements: str}
stdout_base64: {description: The output's exact bytes., returned: if it is not UTF-8, type: str}
stderr: {description: The error output., returned: always, type: str}
stderr_lines: {description: Its lines., returned: always, type: list, elements: str}
stderr_base64: {description: Its exact bytes., returned: if it is not UTF-8, type: str}
stdout_dest: {description: The file that holds the output., returned: with O(stdout_dest), type: str}
pod: {description: The pod that was used., returned: if one was found, type: str}
container: {description: The container that was used., returned: if a pod was found, type: str}
"""

import io
import shlex
from typing import Any, BinaryIO

from ..module_utils import options
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.kube import selectors
from ..module_utils.libraries import FOR_CLUSTERS
from ..module_utils.pods.choose import NoPod
from ..module_utils.pods.command import SHELL, Capture, Container, Destination, opened_input
from ..module_utils.task import NO_OUTPUT, Module, Result, Task
from ..module_utils.text import clip, verbatim

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.LABEL_SELECTORS,
    "namespace": {"type": "str"},
    "pod": {"type": "str", "aliases": ["name"]},
    "container": {"type": "str"},
    "command": {"type": "str"},
    "argv": {"type": "list", "elements": "str"},
    "shell": {"type": "str"},
    "stdin": {"type": "raw", **options.PAYLOAD},
    "stdin_src": {"type": "path", **options.declare("path", "stdin")},
    "stdout_dest": {"type": "path"},
    "tty": {"type": "bool", "default": False},
    "timeout": {"type": "float", "default": 3600},
    "creates": {"type": "str"},
    "removes": {"type": "str"},
}
ONE_OF = [("pod", "label_selectors"), ("command", "argv", "shell")]
RULES = {"required_one_of": ONE_OF, "mutually_exclusive": [*ONE_OF, ("stdin", "stdin_src")]}
NOT_RUN = {"rc": 0, "return_code": 0}
NOT_REACHED = {"rc": 255, "return_code": 255}


def run(task: Task) -> Result:
    _check(task.params)
    argv, task.partial_result = _argv(task.params), dict(NO_OUTPUT)
    try:
        return _run(task, argv)
    except Failure as failure:
        if not ("rc" in task.partial_result or failure.details.get("changed") or failure.reason == "ExecFailed"):
            failure.details.update(NOT_REACHED)
        raise


def _run(task: Task, argv: list[str]) -> Result:
    params = task.params
    would_run = {**NOT_RUN, "changed": True, "msg": "The command would run."}
    session = open_session(task)
    try:
        labels = selectors.for_labels(params["label_selectors"])
        container = Container.chosen(session, params["namespace"], params["pod"], labels, params["container"])
    except Failure as failure:
        # In check mode, the tasks that would have started the pod did nothing.
        if not (task.check_mode and isinstance(failure, NoPod)):
            raise
        task.warn(failure.msg)
        return would_run
    task.partial_result.update(pod=container.pod.name, container=container.name)
    if params["creates"] and container.has(params["creates"]):
        return {**NOT_RUN, "msg": f"Not run, because {params['creates']} exists."}
    if params["removes"] and not container.has(params["removes"]):
        return {**NOT_RUN, "msg": f"Not run, because {params['removes']} does not exist."}
    if task.check_mode:
        return would_run

    code = _execute(task, container, argv)
    task.partial_result.update(changed=True, rc=code, return_code=code)
    if code:
        complaint = "".join(f"\n{clip(line, 200)}" for line in task.partial_result["stderr_lines"][-5:])
        raise Failure("NonZeroExitCode", f"The command in {container} exited with {code}.{complaint}")
    return {}


def _check(params: dict[str, Any]) -> None:
    if params["timeout"] <= 0:
        raise InvalidArguments("timeout must be more than 0.")
    if params["tty"] and (params["stdin"] or params["stdin_src"]):
        raise InvalidArguments("tty does not go with input, whose end would hang up the terminal and lose output.")
    if isinstance(params["stdin"], (dict, list, bool)):
        raise InvalidArguments("stdin must be text. Quote it, or pass it through the filter to_json or string.")


def _argv(params: dict[str, Any]) -> list[str]:
    try:
        argv = (
            [SHELL, "-c", params["shell"]]
            if params["shell"]
            else params["argv"] or shlex.split(params["command"] or "")
        )
    except ValueError as error:
        raise InvalidArguments(f"command cannot be split into words: {error}. Use argv.") from None
    if not argv:
        raise InvalidArguments("The command is empty.")
    return argv


def _execute(task: Task, container: Container, argv: list[str]) -> int:
    params = task.params
    stdin: BinaryIO | None = None if params["stdin"] in (None, "") else io.BytesIO(str(params["stdin"]).encode())
    if params["stdin_src"]:
        stdin = task.cleanup.enter_context(opened_input(params["stdin_src"]))
    captured = {"stdout": Capture("Use stdout_dest for large output."), "stderr": Capture()}
    destination = Destination(params["stdout_dest"]) if params["stdout_dest"] else None
    stdout, code = destination.file if destination else captured["stdout"], None
    try:
        code = container.run(argv, stdin, stdout, captured["stderr"], params["timeout"], params["tty"])
    finally:
        for name, capture in captured.items():
            task.partial_result.update(verbatim(name, capture.getvalue(), task.warn))
            capture.close()
            task.partial_result[f"{name}_lines"] = task.partial_result[name].splitlines()
        if destination:
            task.partial_result["stdout_dest"] = destination.finish(succeeded=code == 0)
    return code


MODULE = Module(run, OPTIONS, RULES, (*FOR_CLUSTERS, "websocket"), on_failure=NO_OUTPUT)


if __name__ == "__main__":
    MODULE.main()
