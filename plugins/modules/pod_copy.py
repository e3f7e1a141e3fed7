#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pod_copy
short_description: Copy files to or from a pod
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Copies a file, a folder or text to a pod, or a file or folder from a pod. Only files whose checksum or mode differs
    are copied, and nothing is deleted. This module is also available as C(windlass.cluster.k8s_cp).
  - Files are streamed, verified and then renamed into place, so an interrupted or failed copy leaves the old files.
  - The destination is the path of the copy itself. If the destination ends in C(/), the source is copied into that
    folder instead. If the source ends in C(/), only its contents are copied. Missing parent folders are created.
  - If neither path ends in C(/) and the destination is an existing folder with another name than the source, it could
    be either the copy or the copy's parent. The task then overwrites nothing. If it would have to, it fails with
    V(AmbiguousDestination) and shows how to write the paths for each meaning. A single file is copied into such a
    folder.
  - To restore what you fetched, copy it to the pod with the same O(local_path) and O(remote_path). Existing files then
    keep their owners in the pod, and new files get the owner of their folder.
  - If the destination is a symbolic link, the task writes to the link's target. Links inside the source are copied as
    links.
  - In a copy from a pod, links that point outside the copied folder are skipped, no file is written through a link
    inside the destination, and files lose their setuid and setgid bits.
  - If a file changes while it is being read, the task reads it again or fails.
  - A C(lost+found) folder that cannot be read is skipped.
notes:
  - The container needs C(/bin/sh), C(stat), C(readlink), C(sha256sum), C(md5sum) and C(cat). A copy to the pod also
    needs C(tar) and the usual file commands. Busybox has them all, and O(debug_image) provides them for any container.
  - A file that is itself a mount point, such as C(/etc/hosts), cannot be replaced.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.debug_image
attributes:
  check_mode: {description: Compares the files but writes nothing., support: full}
  diff_mode:
    description: Lists the paths that differ but not their content.
    support: partial
    details: Only paths are shown.
options:
  namespace:
    description: The namespace of the pod. Defaults to the namespace of the kubeconfig context.
    type: str
  pod:
    description:
      - The name of the pod.
      - Give a workload or Service instead, such as V(deploy/web), to use one of its ready pods.
    type: str
    required: true
  container:
    description:
      - The container to use.
      - Defaults to the one that the pod's annotation C(kubectl.kubernetes.io/default-container) names, or else the
        first.
    type: str
  state:
    description: The direction of the copy.
    type: str
    choices: [to_pod, from_pod]
    default: to_pod
  remote_path:
    description: The path of the file or folder in the container.
    type: str
    required: true
  local_path:
    description:
      - The path of the file or folder on the host that runs the task. A file that is encrypted with Ansible Vault is
        copied without being decrypted.
      - On a local connection, a source is also searched for in C(files/).
    type: path
  content:
    description:
      - Text to write to O(remote_path), instead of copying O(local_path).
      - An existing file keeps its mode and owner, and a new file gets mode 0600.
    type: str
  no_preserve:
    description:
      - Do not give files in the pod the mode and owner of their source. An existing file then keeps its own, and a new
        file belongs to the container's user.
      - By default a file in the pod gets the source's mode and, if the container runs as root, the source's owner.
    type: bool
    default: false
  allow_growing:
    description:
      - Allow fetching a file that is being appended to, such as a log. It is copied up to its end at that moment.
      - By default a growing file fails the task, because it could be a half-written dump.
    type: bool
    default: false
    version_added: 0.3.0
  copy_timeout:
    description: How many seconds the transfer may take. Defaults to 300 for a copy to a pod, and 3600 from a pod.
    type: int
"""

EXAMPLES = r"""
- name: Copy the contents of a folder to a pod
  windlass.cluster.pod_copy:
    namespace: shop
    pod: deploy/web
    local_path: manifests/
    remote_path: /tmp/manifests

- name: Write text to a file in a pod
  windlass.cluster.pod_copy:
    namespace: shop
    pod: deploy/web
    content: "Welcome\n"
    remote_path: /tmp/motd

- name: Fetch a file from a pod
  windlass.cluster.pod_copy:
    namespace: shop
    pod: deploy/web
    state: from_pod
    remote_path: /tmp/motd
    local_path: "{{ playbook_dir }}/fetched/"

- name: Fetch from a container that has no shell
  windlass.cluster.pod_copy:
    namespace: shop
    pod: deploy/web
    state: from_pod
    remote_path: /tmp/manifests
    local_path: "{{ playbook_dir }}/fetched/"
    debug_image: docker.io/library/busybox:stable
"""

RETURN = r"""
result:
  description: A sentence that says whether the copy was made or was already up to date.
  returned: success
  type: str
dest: {description: The path of the copy at the destination., returned: success, type: str}
files:
  description: The paths that were written or whose mode was changed. In check mode, the paths that would be.
  returned: always
  type: list
  elements: str
pod: {description: The name of the pod that was used., returned: if a pod was found, type: str}
container: {description: The name of the container that was used., returned: if a container was found, type: str}
"""

from typing import Any

from ..module_utils import options
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.libraries import FOR_CLUSTERS
from ..module_utils.pods.choose import NoPod
from ..module_utils.pods.command import Container
from ..module_utils.pods.copy.container import ContainerFiles
from ..module_utils.pods.copy.download import download
from ..module_utils.pods.copy.files import without_spare_slashes
from ..module_utils.pods.copy.local import LocalFiles, Text, local_errors
from ..module_utils.pods.copy.origin import note_origin, restoring_paths
from ..module_utils.pods.copy.plan import CopyPlanner, names_a_folder
from ..module_utils.pods.copy.upload import upload
from ..module_utils.pods.debug import with_tools
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import abridged, join_some, printable

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    "namespace": {"type": "str"},
    "pod": {"type": "str", "required": True},
    "container": {"type": "str"},
    "state": {"type": "str", "choices": ["to_pod", "from_pod"], "default": "to_pod"},
    "remote_path": {"type": "str", "required": True},
    "local_path": {"type": "path"},
    "content": {"type": "str", **options.PAYLOAD},
    "no_preserve": {"type": "bool", "default": False},
    "copy_timeout": {"type": "int"},
    "allow_growing": {"type": "bool", "default": False},
    "debug_image": {"type": "str"},
}
SOURCES = [("local_path", "content")]
RULES = {
    "required_one_of": SOURCES,
    "mutually_exclusive": SOURCES,
    "required_if": [("state", "from_pod", ["local_path"])],
}


def run(task: Task) -> Result:
    """Copy to or from the container. In check mode, a missing pod or source is only a warning."""
    params = task.params
    if any(path == "" or "\0" in (path or "") for path in (params["local_path"], params["remote_path"])):
        raise InvalidArguments("local_path and remote_path cannot be empty, or hold a NUL.")
    if params["copy_timeout"] is not None and params["copy_timeout"] <= 0:
        raise InvalidArguments("copy_timeout must be more than 0.")
    if params["content"] is not None and names_a_folder(params["remote_path"]):
        raise InvalidArguments("content needs the path of a file, and remote_path is that of a folder.")
    session = open_session(task)
    try:
        target = Container.chosen(session, params["namespace"], params["pod"], None, params["container"])
        task.partial_result.update(pod=target.pod.name, container=target.name)
        with local_errors(), with_tools(target, params["debug_image"], task.note_change) as container:
            return _copy(task, container)
    except Failure as failure:
        # In check mode, the tasks that would have started the pod or made the source did nothing.
        is_to_come = isinstance(failure, NoPod) or (failure.reason == "NotFound" and "pod" in task.partial_result)
        if not (task.check_mode and is_to_come):
            raise
        task.warn(f"{failure.msg} A real run fails unless an earlier task creates it.")
        session.plan.add("not_checked", f"{printable(params['remote_path'])} in {params['pod']}", notes=[failure.msg])
        return {"changed": True, "files": [], "result": "It would be copied."}


def _copy(task: Task, container: Container) -> Result:
    """Plan the copy, remove the leftovers of an interrupted copy, and write the files that differ."""
    params, to_pod = task.params, task.params["state"] == "to_pod"
    remote = ContainerFiles(container, params["copy_timeout"] or (300 if to_pod else 3600))
    local = LocalFiles() if params["content"] is None else Text(params["content"])
    if to_pod:
        preserve = not params["no_preserve"] and params["content"] is None
        restoring = params["local_path"] and restoring_paths(params["local_path"], params["remote_path"])
        planner = CopyPlanner(
            local, remote, ("local_path", "remote_path"), preserve, True, task.warn, keeps_owners=bool(restoring)
        )
        plan = planner.plan(*restoring or (params["local_path"] or "content", params["remote_path"]))
    else:
        planner = CopyPlanner(remote, local, ("remote_path", "local_path"), True, is_trusted=False, warn=task.warn)
        plan = planner.plan(params["remote_path"], params["local_path"])
    if params["content"] is not None and plan.root != without_spare_slashes(params["remote_path"]):
        raise InvalidArguments(f"{params['remote_path']} is a folder. Give content the path of a file.")

    if planner.destination.remove_abandoned(plan.existing, dry_run=task.check_mode):
        task.note_change()
    paths, root = list(map(printable, plan.paths)), printable(plan.root)
    if paths and task.check_mode:
        task.note_change()
    elif paths and to_pod:
        upload(plan, local, remote, task.note_change)
    elif paths:
        download(plan, remote, task.note_change, params["allow_growing"])
    if not (to_pod or task.check_mode):
        note_origin(plan.root, params["remote_path"])
    target, name = (container.session.plan, f"{root} in {container}") if to_pod else (task.plan.host, root)
    target.add_outcome(
        bool(task.partial_result.get("changed")), "update", name, abridged([] if paths == [root] else paths)
    )
    outcome = "is up to date" if not paths else "would be copied" if task.check_mode else "was successfully copied"
    result = {"dest": root, "files": paths, "result": f"{root} {outcome}."}
    return {**result, "diff": {"prepared": join_some(paths, 50, "\n")}} if task.diff_mode and paths else result


MODULE = Module(run, OPTIONS, RULES, (*FOR_CLUSTERS, "websocket"), on_failure={"files": []})


if __name__ == "__main__":
    MODULE.main()
