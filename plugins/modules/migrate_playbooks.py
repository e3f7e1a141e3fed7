#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: migrate_playbooks
short_description: Migrate playbooks and roles from kubernetes.core to this collection
version_added: 0.3.0
author: Windlass contributors (@windlass)
description:
  - Edits files in place so that they use this collection instead of kubernetes.core. It replaces the fully qualified
    and short names of modules, lookups, the filter, the connection plugin and the action groups, and the entries of the
    C(collections) keyword.
  - Comments and layout are preserved. The module does not connect to a cluster.
  - It reads YAML and INI files, templates, and files without a suffix. It skips hidden folders, symbolic links,
    installed collections, virtualenvs and files that are encrypted with Ansible Vault.
attributes:
  check_mode: {description: Lists the files that would change., support: full}
  diff_mode: {description: Shows the changed lines., support: full}
options:
  path:
    description:
      - The file to migrate, or a folder whose files to migrate at any depth. The path is on the host that runs the
        task.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: List the files that still use kubernetes.core
  windlass.cluster.migrate_playbooks:
    path: "{{ playbook_dir }}"
  check_mode: true
"""

RETURN = r"""
files:
  description: The paths of the files that were changed, or would be in check mode.
  returned: always
  type: list
  elements: str
remaining:
  description:
    - The places that you need to check or migrate yourself. Each item names a file, and either a line number or the
      reason why the file was not fully migrated.
  returned: always
  type: list
  elements: str
"""

import os
from collections.abc import Iterator
from pathlib import Path

from ..module_utils.errors import Failure
from ..module_utils.files import replace_file
from ..module_utils.libraries import yaml
from ..module_utils.manifests.sources import MAX_BYTES, VAULT_HEADER
from ..module_utils.migration import is_our_module, leftovers, migrated
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import printable

OPTIONS = {"path": {"type": "path", "required": True}}
_YAML = (".yml", ".yaml")
_SUFFIXES = (*_YAML, ".j2", ".jinja", ".jinja2", ".tpl", ".ini", "")
_DATA_NAMES = {"vars", "defaults", "group_vars", "host_vars", "files", "templates"}
_PLUGIN_FOLDERS = ("library", "action_plugins")


def run(task: Task) -> Result:
    """Rewrite each file, and report what is left to do by hand."""
    top = Path(task.params["path"])
    if not (task.params["path"] and top.exists()):
        raise Failure("LocalFile", f"There is no file or folder {task.params['path']!r}.")
    result = task.partial_result = {"changed": False, "files": [], "remaining": []}
    paths = list(_files(top, result["remaining"]))
    own = [path for path in paths if path.parent.name in _PLUGIN_FOLDERS and is_our_module(path.stem)]
    if own:
        result["remaining"].append(f"{own[0]}: short names may mean this plugin, so none was changed")
    for path in paths:
        if path != top and path.suffix not in _SUFFIXES and "templates" not in _folders(path, top):
            continue
        try:
            old, new = _migrated_file(path, () if own else _folders(path, top), result["remaining"])
        except OSError as error:
            result["remaining"].append(_unreadable(error))
            continue
        try:
            if new != old and not task.check_mode:
                replace_file(path, new.encode(errors="surrogateescape"), None)
        except OSError as error:
            raise Failure("LocalFile", f"Cannot update {path}: {error.strerror}.") from None
        if new != old:
            result.update(changed=True, files=[*result["files"], str(path)])
            task.plan.host.add("update", printable(str(path)))
            if task.diff_mode:
                result.setdefault("diff", []).append(_diff(path, old, new))
    return {}


def _files(top: Path, remaining: list[str]) -> Iterator[Path]:
    """Yield the project's own files, and add unreadable folders and links that lead out of `top` to `remaining`."""
    if top.is_file():
        yield top
        return
    for folder, folders, names in os.walk(top, onerror=lambda error: remaining.append(_unreadable(error))):
        others = [name for name in folders if name.startswith(".") or os.path.exists(f"{folder}/{name}/pyvenv.cfg")]
        folders[:] = sorted(set(folders) - {*others, "ansible_collections"})
        for path in (Path(folder, name) for name in (*sorted(names), *folders)):
            if os.path.islink(path):
                if os.path.exists(path) and not path.resolve().is_relative_to(top.resolve()):
                    remaining.append(f"{path}: it is a link that leads out of {top}")
            # What cannot even be looked at is yielded too, so that reading it reports the error.
            elif os.path.isfile(path) or (path.name in names and not os.path.exists(path)):
                yield path


def _unreadable(error: OSError) -> str:
    return f"{error.filename}: it cannot be read ({error.strerror})"


def _folders(path: Path, top: Path) -> tuple[str, ...]:
    """Return the names of the folders that hold the file, from `top` down.

    A file that is `top` itself gets two, to recognise one in a folder such as vars/main or group_vars/all.
    """
    if path == top:
        return path.resolve().parent.parts[-2:]
    return (top.resolve().name, *path.relative_to(top).parent.parts)


def _migrated_file(path: Path, folders: tuple[str, ...], remaining: list[str]) -> tuple[str, str]:
    """Return the file's text before and after migration, and add what is left to do by hand to `remaining`.

    `folders` shows whether the file may hold tasks. If it is empty, short module names are not changed.
    """
    if path.stat().st_size > MAX_BYTES:
        remaining.append(f"{path}: it is larger than {MAX_BYTES // 2**20} MiB")
        return "", ""
    content = path.read_bytes()
    if content.startswith(VAULT_HEADER):
        remaining.append(f"{path}: it is vaulted")
    if b"\0" in content:
        remaining += [f"{path}: it is not UTF-8"] if path.suffix in _YAML else []
        return "", ""
    old = content.decode(errors="surrogateescape")
    if folders and "community.okd" in old:
        remaining.append(f"{path}: short names may mean community.okd, so none was changed")
        folders = ()
    is_yaml = bool(folders) and path.suffix in _YAML
    in_tasks = bool({"tasks", "handlers"} & set(folders)) and path.suffix in (*_YAML, "")
    has_tasks = in_tasks or (is_yaml and not _DATA_NAMES & {*folders, path.stem})
    try:
        new = migrated(old, has_tasks, is_role_meta=is_yaml and (folders[-1], path.stem) == ("meta", "main"))
    except yaml.YAMLError:
        remaining.append(f"{path}: it is not valid YAML, so short names were not looked for")
        new = migrated(old, has_tasks=False, is_role_meta=False)
    remaining += [f"{path}, line {number}" for number in leftovers(new)]
    return old, new


def _diff(path: Path, old: str, new: str) -> Result:
    """Return a diff of the changed lines without context, because neighbouring lines may hold secrets."""
    pairs = enumerate(zip(old.splitlines(), new.splitlines()), 1)
    lines = [f"@@ line {number} @@\n-{before}\n+{after}\n" for number, (before, after) in pairs if before != after]
    return {"prepared": printable(f"--- {path}\n{''.join(lines)}")}


MODULE = Module(run, OPTIONS, libraries=("yaml",), on_failure={"files": [], "remaining": []})


if __name__ == "__main__":
    MODULE.main()
