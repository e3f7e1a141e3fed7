#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: volume_backup
short_description: Save the files of a PersistentVolumeClaim to a tar archive, or restore them
version_added: 0.3.0
author: Windlass contributors (@windlass)
description:
  - Saves the files of a PersistentVolumeClaim to a tar archive, or restores them from one. A short-lived helper pod
    mounts the claim, on the node that has the volume.
  - The archive is an ordinary tar file with owners, modes, timestamps, links and hidden files. It is verified before it
    is moved into place, and gets mode 0600.
  - A restore checks the whole archive, unpacks it next to the old data, verifies the files, and then swaps the old data
    for the new. So the volume needs room for both, and keeps the old data if anything fails.
  - Nothing is written if the volume and the archive have the same contents. A difference in timestamps alone does not
    count.
  - A save fails if a file changes while it is being saved. For a running database, use O(stop) or the database's own
    dump tool.
notes:
  - Extended attributes, ACLs, sockets and the C(lost+found) folder at the root of the volume are not saved.
  - The helper pod runs as root. If the namespace does not admit root pods, it runs as the app's user, and can then read
    and restore only that user's files.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.wait.only
  - windlass.cluster.wait.stable_for
  - windlass.cluster.wait.fail_fast
attributes:
  check_mode:
    description: Starts no pod and stops no workload.
    support: partial
    details:
      - Check mode compares the files through a running pod that mounts the whole volume. If there is no such pod, it
        assumes a change and warns.
  diff_mode:
    description: Lists the paths that differ but not their content.
    support: partial
    details: Only paths are shown.
options:
  claim:
    description: The name of the PersistentVolumeClaim.
    type: str
    required: true
  namespace:
    description: The namespace of the claim. Defaults to the namespace of the kubeconfig context.
    type: str
  path:
    description:
      - The path of the archive, on the host that runs the task. Missing folders are created.
      - With O(state=saved), it must end in C(.tar.gz), C(.tgz) or C(.tar).
    type: path
    required: true
  state:
    description: V(saved) copies the volume's files to the archive, and V(restored) copies them back to the volume.
    type: str
    choices: [saved, restored]
    default: saved
  stop:
    description:
      - The Deployments and StatefulSets to scale down during the copy, such as V(deploy/web). Scaling them down counts
        as a change.
      - They are scaled up again even if the task fails. If the run is killed, the next run of this module in the
        namespace scales them up.
    type: list
    elements: str
    default: []
  replace:
    description:
      - With O(state=restored), allow the restore to delete data in the volume that differs from the archive.
      - With O(state=saved), allow the save to overwrite any file at O(path). By default a file that was not saved from
        this claim is kept under another name, and the task fails rather than replace an archive that has files with an
        archive of an empty volume.
    type: bool
    default: false
  image:
    description:
      - The image of the helper pod. It needs C(/bin/sh), C(tar), C(find), C(stat), C(md5sum) and the usual file
        commands.
    type: str
    default: docker.io/library/busybox:stable
  wait:
    description: Wait until the workloads that the task scaled up again are ready.
    type: bool
    default: true
  copy_timeout:
    description: How many seconds each pass that reads or writes the whole volume may take.
    type: int
    default: 21600
"""

EXAMPLES = r"""
- name: Save a volume while its app is stopped
  windlass.cluster.volume_backup:
    namespace: shop
    claim: data
    path: "{{ playbook_dir }}/backups/data.tar.gz"
    stop: [deploy/web]

- name: Restore a volume from its archive, replacing the current data
  windlass.cluster.volume_backup:
    namespace: shop
    claim: data
    path: "{{ playbook_dir }}/backups/data.tar.gz"
    state: restored
    replace: true
    stop: [deploy/web]
"""

RETURN = r"""
path: {description: The path of the archive., returned: always, type: str}
files: {description: The number of files and links in the archive., returned: success, type: int}
bytes:
  description: The total size of the archive's files in bytes, before compression.
  returned: success
  type: int
kept:
  description:
    - The new path of the file that was at O(path), if it was renamed because it was not this claim's archive. Otherwise
      null.
  returned: success
  type: str
stopped:
  description: The workloads that were scaled down, or in check mode would be, in the form C(Deployment shop/web).
  returned: always
  type: list
  elements: str
started:
  description: The workloads that were scaled up again, including any that a killed run had left scaled down.
  returned: always
  type: list
  elements: str
node:
  description: The name of the node on which the volume was mounted.
  returned: once the helper pod has run
  type: str
diagnosis:
  description: What is wrong with the pods, in the same form as M(windlass.cluster.wait_ready) returns.
  returned: when a wait fails
  type: list
  elements: dict
"""

import os
import stat
from typing import Any

from ..module_utils import options
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.kube.objects import CLAIM, dig
from ..module_utils.libraries import FOR_CLUSTERS
from ..module_utils.plan import Action
from ..module_utils.pods.copy.local import local_errors
from ..module_utils.signals import unwinding_on_signals
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import abridged, join_some, printable
from ..module_utils.volumes.archive import COMPRESSED_SUFFIXES
from ..module_utils.volumes.backup import VolumeBackup
from ..module_utils.volumes.claims import Claim
from ..module_utils.volumes.downtime import Downtime
from ..module_utils.volumes.helper_pod import HelperPod
from ..module_utils.wait.options import WaitOptions

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.WAIT_ONLY,
    "claim": {"type": "str", "required": True},
    "namespace": {"type": "str"},
    "path": {"type": "path", "required": True},
    "state": {"type": "str", "choices": ["saved", "restored"], "default": "saved"},
    "stop": {"type": "list", "elements": "str", "default": []},
    "replace": {"type": "bool", "default": False},
    "image": {"type": "str", "default": "docker.io/library/busybox:stable"},
    "wait": {"type": "bool", "default": True},
    "copy_timeout": {"type": "int", "default": 21600},
}


def run(task: Task) -> Result:
    """Save or restore the volume, and scale the stopped workloads up again even after a failure."""
    params = task.params
    _check_options(params)
    task.partial_result["path"] = params["path"]
    task.cleanup.enter_context(unwinding_on_signals(task.is_shipped))
    session, waiting = open_session(task), WaitOptions.from_options(params)
    claim = Claim(session, session.client.ref(CLAIM, params["namespace"], params["claim"]))
    helper, downtime = HelperPod(claim, params["image"], waiting), Downtime(claim, waiting)
    backup = VolumeBackup(
        claim, helper, downtime, params["path"], params["replace"], params["copy_timeout"], task.note_change
    )
    had_archive = os.path.exists(params["path"])
    try:
        _save_or_restore(task, backup)
        _add_to_plan(task, backup, had_archive)
    finally:
        _clean_up(task, backup)
    if params["wait"]:
        downtime.wait_until_ready()
    files = [entry for entry in backup.listing.values() if not stat.S_ISDIR(entry.mode)]
    diff = (
        {"diff": {"prepared": join_some(backup.differences, 50, "\n")}} if task.diff_mode and backup.differences else {}
    )
    return {"files": len(files), "bytes": sum(entry.size for entry in files), "kept": backup.kept, **diff}


def _check_options(params: dict[str, Any]) -> None:
    if not params["path"] or "\0" in params["path"] or not params["image"]:
        raise InvalidArguments("path and image cannot be empty, and path cannot hold a NUL.")
    if params["state"] == "saved" and not params["path"].endswith((*COMPRESSED_SUFFIXES, ".tar")):
        raise InvalidArguments("path must end in .tar.gz, .tgz or .tar.")
    if params["copy_timeout"] <= 0:
        raise InvalidArguments("copy_timeout must be more than 0.")


def _save_or_restore(task: Task, backup: VolumeBackup) -> None:
    if not task.check_mode and backup.helper.wait_for_other_runs():
        task.note_change()
    try:
        backup.downtime.read_workloads(task.params["stop"] or [])
        with local_errors():
            backup.save() if task.params["state"] == "saved" else backup.restore()
    except Failure as failure:
        if not (task.check_mode and failure.reason == "NotFound"):
            raise
        task.warn(f"{failure.msg} A real run fails unless an earlier task makes it.")
        task.note_change()
        backup.assumption = failure.msg


def _add_to_plan(task: Task, backup: VolumeBackup, had_archive: bool) -> None:
    changed, path, claim = bool(task.partial_result.get("changed")), printable(backup.path), backup.claim
    is_saved = task.params["state"] == "saved"
    target = task.plan.host if is_saved else claim.session.plan
    name = f"{path}, the archive of {claim.ref}" if is_saved else f"the files of {claim.ref}"
    if backup.assumption:
        target.add("not_checked", name, notes=[backup.assumption])
    elif not had_archive:
        target.add("create", name)
    elif backup.differences and not is_saved:
        action: Action = "recreate" if backup.replaces_data else "update"
        target.add(action, name, abridged(backup.differences), [f"They are replaced by those in {path}."])
    else:
        target.add_outcome(changed, "update", name, abridged(backup.differences))
    if backup.kept:
        target.add("keep", printable(backup.kept), notes=[f"It is the file that was at {path}."])


def _clean_up(task: Task, backup: VolumeBackup) -> None:
    """Scale the stopped workloads up again, report them, and delete the helper pod.

    The pod is deleted last, because it is the lock that keeps other runs out.
    """
    helper, downtime = backup.helper, backup.downtime
    try:
        downtime.start(helper.is_ours)
    finally:
        stopped, started = downtime.stopped, downtime.started
        task.partial_result.update(stopped=list(map(str, stopped)), started=list(map(str, started)))
        if node := dig(helper.pod, "spec", "nodeName"):
            task.partial_result["node"] = node
        for ref in dict.fromkeys(stopped + started):
            why = "It is stopped while its volume is copied." if ref in stopped else "An earlier run left it stopped."
            backup.claim.session.plan.add("restart", str(ref), notes=[why], new_pods=True)
        if stopped or started:
            task.note_change()
        helper.delete()


MODULE = Module(run, OPTIONS, libraries=(*FOR_CLUSTERS, "websocket"), on_failure={"stopped": [], "started": []})


if __name__ == "__main__":
    MODULE.main()
