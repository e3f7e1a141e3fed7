#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pod_exec
short_description: Run a command in a pod
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Runs a command in a container, and fails if its exit code is not zero. This module is also available as
    C(windlass.cluster.k8s_exec).
  - If the connection is lost or the command times out, the task fails without RV(rc), and returns the output so far. A
    command that may have started is never retried.
  - Output is returned exactly, including its last newline. Standard output and standard error are each limited to 64
    MiB and a million lines. Beyond that, the task fails with V(TooLarge), and the command may still be running.
notes:
  - The command and its arguments are sent in the request's URL, which audit logs record. Pass secrets through O(stdin).
  - O(stdin) and O(stdin_src) need C(sh) in the container, and before Kubernetes 1.30 also C(head).
  - With O(debug_image), the command comes from the debug image, and sees that image's files and the container's
    volumes. The container's own files are under C($TARGET_ROOT), which is C(/proc/1/root) unless the pod shares its
    process namespace. O(creates) and O(removes) are still paths in the container.
  - All input is sent, even if the command exits without reading it.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.debug_image
attributes:
  check_mode:
    description: Does not run the command, only checks such as those for O(creates) and O(removes).
    support: full
  diff_mode: {description: Shows no diff., support: none}
options:
  namespace:
    description: The namespace of the pod. Defaults to the namespace of the kubeconfig context.
    type: str
  pod:
    description:
      - The name of the pod.
      - Give a workload or Service instead, such as V(deploy/web), to use one of its ready pods.
    type: str
    aliases: [name]
  label_selectors:
    description: Run in a ready pod that matches all of these label selectors, instead of giving O(pod).
    type: list
    elements: str
  all_pods:
    description:
      - Run the command in every pod of the workload or selector, one after another, whether the pod is ready or not.
        Pods that have finished or are being deleted are skipped.
      - If the command fails in one pod, the task continues with the others and fails at the end.
      - Cannot be combined with O(stdout_dest).
    type: bool
    default: false
    version_added: 0.3.0
  container:
    description:
      - The container to use.
      - Defaults to the one that the pod's annotation C(kubectl.kubernetes.io/default-container) names, or else the
        first.
    type: str
  command:
    description: The command to run. It is split into words as a shell would split it, but is run without a shell.
    type: str
  argv:
    description: The command to run, as a list of the program and its arguments.
    type: list
    elements: str
  shell:
    description: A script to run with the container's C(/bin/sh).
    type: str
  stdin:
    description:
      - Text to send to the command's standard input, exactly as given. Convert lists and dicts with C(to_json) first.
    type: raw
  stdin_src:
    description:
      - A file to stream to the command's standard input. The file is on the host that runs the task.
      - On a local connection, it is also searched for in C(files/).
    type: path
  unguarded_stdin:
    description:
      - Send input even if the container has no C(sh).
      - Normally a shell holds the command's output open. Without that shell, a program that closes its output early, as
        C(dd of=FILE) does, loses the rest of its input and still succeeds.
    type: bool
    default: false
    version_added: 0.3.0
  stdout_dest:
    description:
      - A file to stream the command's standard output to. The file is on the host that runs the task, and a new file
        gets mode 0600.
      - The file is replaced only if the command succeeds. Otherwise the output so far is saved next to it, as
        C(NAME.partial), which the next success deletes.
    type: path
  tty:
    description:
      - Give the command a terminal, which merges stderr into stdout and ends lines with CR LF.
      - Cannot be combined with O(stdin) or O(stdin_src), because the end of the input would hang up the terminal and
        lose output.
    type: bool
    default: false
  timeout:
    description: How many seconds to wait for the command. After that the task fails, but the command is not stopped.
    type: float
    default: 3600
  creates:
    description:
      - Skip the command if this path exists in the container.
      - Wildcards are not supported, and the container needs the program C(test).
    type: str
  removes:
    description:
      - Run the command only if this path exists in the container.
      - Wildcards are not supported, and the container needs the program C(test).
    type: str
"""

EXAMPLES = r"""
- name: Run a command in one of a Deployment's pods
  windlass.cluster.pod_exec:
    namespace: shop
    pod: deploy/web
    command: cat /etc/hostname
  changed_when: false

- name: Write a file unless it exists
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

- name: Run a command in every pod of a Deployment
  windlass.cluster.pod_exec:
    namespace: shop
    pod: deploy/web
    all_pods: true
    command: rm -f /tmp/cache

- name: Inspect a container that has no tools
  windlass.cluster.pod_exec:
    namespace: shop
    pod: deploy/web
    debug_image: docker.io/library/busybox:stable
    shell: ps; ls $TARGET_ROOT/tmp
"""

RETURN = r"""
rc:
  description:
    - The command's exit code. As with ssh, it is 255 if the container could not be reached, so that C(until) can retry.
  returned: unless the command could not start or did not finish
  type: int
return_code:
  description: The command's exit code, the same as RV(rc).
  returned: with RV(rc)
  type: int
stdout: {description: The command's standard output. Empty with O(stdout_dest)., returned: always, type: str}
stdout_lines: {description: The lines of RV(stdout)., returned: always, type: list, elements: str}
stdout_base64:
  description: The exact bytes of the standard output, encoded as base64.
  returned: if the standard output is not UTF-8
  type: str
stderr: {description: The command's standard error., returned: always, type: str}
stderr_lines: {description: The lines of RV(stderr)., returned: always, type: list, elements: str}
stderr_base64:
  description: The exact bytes of the standard error, encoded as base64.
  returned: if the standard error is not UTF-8
  type: str
stdout_dest:
  description: The path of the file that holds the standard output.
  returned: with O(stdout_dest)
  type: str
pods:
  description:
    - The result for each pod. It has the same keys as the task's result, plus C(changed) and C(failed), and after a
      failure also C(reason) and C(msg).
    - The task's own RV(stdout) and RV(stderr) are the output of all pods, concatenated. Its RV(rc) and RV(pod) are
      those of the first pod that failed or, if none failed, of the first pod.
  returned: with O(all_pods), if the pods were found
  type: list
  elements: dict
pod: {description: The name of the pod that was used., returned: if a pod was found, type: str}
container: {description: The name of the container that was used., returned: if a pod was found, type: str}
"""

import io
import os
import shlex
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, BinaryIO

from ..module_utils import options
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments, NoSuchProgram
from ..module_utils.kube import selectors
from ..module_utils.libraries import FOR_CLUSTERS
from ..module_utils.pods.choose import NoPod, current_pods, running_pod
from ..module_utils.pods.command import SHELL, Capture, Container, Destination, NoShellForInput, opened_input
from ..module_utils.pods.copy.container import ContainerFiles
from ..module_utils.pods.debug import with_tools
from ..module_utils.task import NO_OUTPUT, Module, Result, Task, failed
from ..module_utils.text import clip, join_some, mask_message, verbatim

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
    "all_pods": {"type": "bool", "default": False},
    "debug_image": {"type": "str"},
    "unguarded_stdin": {"type": "bool", "default": False},
}
ONE_OF = [("pod", "label_selectors"), ("command", "argv", "shell")]
RULES = {"required_one_of": ONE_OF, "mutually_exclusive": [*ONE_OF, ("stdin", "stdin_src")]}
NOT_RUN = {"rc": 0, "return_code": 0}
WOULD_RUN = {**NOT_RUN, "changed": True, "msg": "The command would run."}
NOT_REACHED = {"rc": 255, "return_code": 255}


def run(task: Task) -> Result:
    """Run the command in one pod, or with `all_pods` in each. In check mode, a missing pod is only a warning."""
    params = task.params
    _check_options(params)
    command, task.partial_result = _Command(task, _argv(params)), dict(NO_OUTPUT)
    try:
        session, labels = open_session(task), selectors.for_labels(params["label_selectors"])
        choice = (session, params["namespace"], params["pod"], labels)
        pods = current_pods(*choice) if params["all_pods"] else [running_pod(*choice)]
        containers = [Container.of(session, pod, params["container"]) for pod in pods]
    except Failure as failure:
        # In check mode, the tasks that would have started the pod did nothing.
        if task.check_mode and isinstance(failure, NoPod):
            task.warn(f"{failure.msg} A real run fails unless an earlier task starts the pod.")
            session.plan.add(
                "run", f"a command in {params['pod'] or labels}", notes=[mask_message(failure.msg)], is_command=True
            )
            return {**WOULD_RUN, **({"pods": []} if params["all_pods"] else {})}
        failure.details.update(NOT_REACHED)
        raise
    if params["all_pods"]:
        _run_in_all(task, command, containers)
    else:
        command.run(containers[0], task.partial_result)
    return {}


def _run_in_all(task: Task, command: _Command, containers: list[Container]) -> None:
    """Run the command in each container in turn, even after a failure, and combine the results."""
    results: list[Result] = []
    for container in containers:
        results.append({**NO_OUTPUT, "changed": False, "failed": False})
        try:
            command.run(container, results[-1])
        except Failure as failure:
            results[-1].update(failed(failure.reason, failure.msg))
            # The limit is for all pods together, so each later command would be cut off too.
            if failure.reason == "TooLarge":
                untried = len(containers) - len(results)
                results[-1]["msg"] += f" That was in {container}, and {untried} more pods were not tried."
                break
    failures = [result for result in results if result["failed"]]
    first = (failures or results)[0]
    task.partial_result.update({key: first[key] for key in ("pod", "container", "rc", "return_code") if key in first})
    task.partial_result.update(pods=results, changed=any(result["changed"] for result in results))
    for name in ("stdout", "stderr"):
        task.partial_result[name] = "".join(result[name] for result in results)
        task.partial_result[f"{name}_lines"] = [line for result in results for line in result[f"{name}_lines"]]
    if failures:
        causes = join_some([result["msg"] for result in failures], 3, "\n")
        raise Failure(first["reason"], f"The command failed in {len(failures)} of {len(containers)} pods.\n{causes}")


class _Command:
    """The task's command. The output limits apply to the total of all its runs."""

    def __init__(self, task: Task, argv: list[str]) -> None:
        self._task = task
        self._argv = argv
        self._captured = {"stdout": Capture(), "stderr": Capture()}

    def run(self, target: Container, result: Result) -> None:
        """Run the command in one container, and fill in `result` even if the command fails."""
        result.update(pod=target.pod.name, container=target.name)
        try:
            with with_tools(
                target, self._task.params["debug_image"], partial(result.update, changed=True)
            ) as container:
                self._run_unless_skipped(container, result)
        except Failure as failure:
            if self._task.check_mode and isinstance(failure, NoPod):
                self._task.warn(f"{failure.msg} A real run fails unless an earlier task starts the pod.")
                result.update(WOULD_RUN)
                return
            if isinstance(failure, NoSuchProgram) and not self._task.params["debug_image"]:
                failure.msg += " The command then runs in that image, and the container's own files are under"
                failure.msg += " $TARGET_ROOT, which is usually /proc/1/root: put that before each path."
            if isinstance(failure, NoShellForInput):
                failure.msg += " If the program keeps its output open, set unguarded_stdin instead."
            if failure.details.get("changed"):
                result["changed"] = True
            elif "rc" not in result and failure.reason not in ("ExecFailed", "MissingProgram"):
                result.update(NOT_REACHED)
            raise
        finally:
            # The command itself is left out, because it may hold a password.
            if result.get("changed"):
                target.session.plan.add("run", f"a command in {target}", is_command=True)

    def _run_unless_skipped(self, container: Container, result: Result) -> None:
        params = self._task.params
        if params["creates"] and _exists(container, params["creates"]):
            result.update(NOT_RUN, msg=f"Not run, because {params['creates']} exists.")
        elif params["removes"] and not _exists(container, params["removes"]):
            result.update(NOT_RUN, msg=f"Not run, because {params['removes']} does not exist.")
        elif self._task.check_mode:
            if params["stdin_src"] or params["stdin"] not in (None, ""):
                container.shell_for("sh", is_needed=not params["unguarded_stdin"])
            result.update(WOULD_RUN)
        else:
            code = self._execute(container, result)
            result.update(changed=True, rc=code, return_code=code)
            if code:
                complaint = "".join(f"\n{clip(line, 200)}" for line in result["stderr_lines"][-5:])
                raise Failure("NonZeroExitCode", f"The command in {container} exited with {code}.{complaint}")

    def _execute(self, container: Container, result: Result) -> int:
        """Execute the command, put its output into `result`, and return its exit code."""
        params, argv = self._task.params, self._argv
        if container.debug:
            argv = [SHELL, "-c", 'export TARGET_ROOT="$1"; shift; exec "$@"', "sh", container.debug.root, *argv]
        captured = self._captured = {
            "stdout": Capture(
                "" if params["all_pods"] else "Use stdout_dest for large output.", self._captured["stdout"]
            ),
            "stderr": Capture(earlier=self._captured["stderr"]),
        }
        with _open_stdin(params) as stdin:
            destination = Destination(params["stdout_dest"]) if params["stdout_dest"] else None
            stdout, code = destination.file if destination else captured["stdout"], None
            try:
                code = container.run(
                    argv, stdin, stdout, captured["stderr"], params["timeout"], params["tty"], params["unguarded_stdin"]
                )
            finally:
                for name, capture in captured.items():
                    result.update(verbatim(name, capture.getvalue(), self._task.warn))
                    capture.close()
                    result[f"{name}_lines"] = result[name].splitlines()
                if destination:
                    result["stdout_dest"] = destination.finish(succeeded=code == 0)
        return code


def _open_stdin(params: dict[str, Any]) -> AbstractContextManager[BinaryIO | None]:
    if params["stdin_src"]:
        return opened_input(params["stdin_src"])
    return nullcontext(None if params["stdin"] in (None, "") else io.BytesIO(str(params["stdin"]).encode()))


def _exists(container: Container, path: str) -> bool:
    """Return whether the path exists in the container.

    From a debug container, only ContainerFiles resolves the target's symbolic links correctly.
    """
    try:
        if container.debug:
            files = ContainerFiles(container, container.session.client.request_timeout)
            return bool(files.status([files.real_path(path)], follow=True))
        code = container.run_read_only(["test", "-e", path])
    except Failure as failure:
        failure.msg = f"Cannot test for {path}. {failure.msg}"
        raise
    if code not in (0, 1):
        raise Failure("ExecFailed", f"Cannot test for {path} in {container}: `test` exited with {code}.")
    return code == 0


def _check_options(params: dict[str, Any]) -> None:
    """Raise InvalidArguments if an option is invalid or conflicts with another."""
    if params["all_pods"] and params["stdout_dest"]:
        raise InvalidArguments("stdout_dest holds the output of one pod. Loop over the pods instead of all_pods.")
    source = params["stdin_src"]
    if params["all_pods"] and source and os.path.exists(source) and not os.path.isfile(source):
        raise InvalidArguments("With all_pods, stdin_src is read once for each pod, so it must be a regular file.")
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


MODULE = Module(run, OPTIONS, RULES, (*FOR_CLUSTERS, "websocket"), on_failure=NO_OUTPUT)


if __name__ == "__main__":
    MODULE.main()
