"""Do the file work that only the controller can: search a role's folders, decrypt vaults and render templates."""

from __future__ import annotations

import glob
import os
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.vault import is_encrypted_file

from ..module_utils.cluster.auth import kubeconfig_files
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.manifests import sources, trees
from ..module_utils.options import Options, declared
from ..module_utils.text import is_path
from . import compat, templates


class ControllerFiles:
    """A task's files on the controller, found as Ansible's own modules find theirs.

    `are_local` says whether the module runs on the controller too, and so can open the paths.
    """

    def __init__(
        self, loader: Any, templar: Any, variables: dict[str, Any], search_path: list[str], local: bool
    ) -> None:
        self._loader = loader
        self._templar = templar
        self._search_path = search_path
        self._variables = variables
        self.are_local = local

    def prepare_arguments(
        self, arguments: dict[str, Any], options: Options, has_tunnel: bool = False
    ) -> dict[str, Any]:
        """Return the arguments with each option that is declared as a file resolved, decrypted or rendered.

        Templates are always on the controller. If the module runs on another host, the other files are paths on that
        host and stay as they are. With the SSH tunnel, only the kubeconfig is a path on the host.
        """
        given = {name: kind for name, kind in declared(options, "file").items() if arguments.get(name) is not None}
        # Templates come first, because vaulted manifests are added to the rendered `template` list.
        for name, kind in sorted(given.items(), key=lambda item: item[1] != "template"):
            value = arguments[name]
            items = value if isinstance(value, list) else [value]
            paths = (item.get("path", "") if kind == "template" and isinstance(item, dict) else item for item in items)
            if kind != "kubeconfig" and not all(map(is_path, paths)):
                instead = "stdin" if kind == "stdin" else "definition"
                raise InvalidArguments(f"{name} takes the path of a file, not its content. Use {instead} for that.")
            if kind == "template":
                arguments[name] = list(map(self.rendered, items))
            elif not (self.are_local and value):
                continue
            elif kind == "kubeconfig":
                arguments[name] = value if has_tunnel else self._kubeconfig(value)
            elif kind == "manifest_tree":
                arguments[name] = [self._tree(item, arguments) for item in items]
            elif isinstance(value, str) and not sources.is_url(value):
                arguments[name] = self.find_path("files", value)
                if kind == "manifest" and _is_vaulted(arguments[name]):
                    self._inline_vaulted(arguments, name, options)
        return arguments

    def _inline_vaulted(self, arguments: dict[str, Any], name: str, options: Options) -> None:
        """Decrypt a vaulted manifest, and move it from the option `name` to an option that takes text.

        If such an option is already set, nothing is moved, and the module refuses the combination.
        """
        others = ["template", "resource_definition", *options["resource_definition"].get("aliases", ())]
        if all(arguments.get(other) is None for other in others):
            item = self._decrypted(arguments.pop(name))
            arguments.update({"template": [item]} if "template" in options else {"resource_definition": item["text"]})

    def _tree(self, item: str, arguments: dict[str, Any]) -> str:
        """Return the path of a file, folder or glob of manifests, and add its vaulted files' text to `template`."""
        found = self.find_path("files", item)
        if item and not (sources.is_url(item) or os.path.isabs(found)):
            bases = [glob.escape(base) for base in self._search_path]
            places = (os.path.join(base, folder, item) for base in bases for folder in ("files", ""))
            found = next(filter(trees.glob_paths, places), item)
        paths = trees.expand(found) if os.path.exists(found) or trees.glob_paths(found) else []
        if vaulted := [{**self._decrypted(path), "in_src": True} for path in paths if _is_vaulted(path)]:
            arguments["template"] = [*(arguments.get("template") or []), *vaulted]
        return found

    def rendered(self, item: Any) -> dict[str, Any]:
        """Render one item of the option `template`, and return its text and path in the form that modules take."""
        name, settings = templates.parse_item(item)
        path = self.find_path("templates", name)
        if not os.path.isfile(path):
            raise Failure("UnreadableSource", f"There is no template {name} in templates/ or beside the playbook.")
        source = self._text(path)
        text = templates.render(source, path, settings, self._templar, self._variables)
        return {"path": f"{path} (as rendered)", "text": text, "file": path, "is_blank": not source.strip()}

    def read(self, name: str) -> str:
        """Return the text of a file from files/ or beside the playbook, decrypted if it is vaulted."""
        path = self.find_path("files", name)
        if not os.path.isfile(path):
            raise Failure("UnreadableSource", f"There is no file {name} in files/ or beside the playbook.")
        return self._text(path)

    def path_or_text(self, name: str) -> str | dict[str, str]:
        """Return a file's path for the module to read or, if it is vaulted, a dict of its `path` and `text`."""
        path = self.find_path("files", name)
        return self._decrypted(path) if _is_vaulted(path) else path

    def _decrypted(self, path: str) -> dict[str, str]:
        """Return a vaulted file in the form of a rendered template."""
        return {"path": path, "text": self._text(path)}

    def _kubeconfig(self, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        found: list[Any] = [
            item if isinstance(item, dict) else self.find_path("files", item) for item in kubeconfig_files.split(given)
        ]
        opened = [
            kubeconfig_files.parse(self._bytes(item), Path(item)) if _is_vaulted(item) else item for item in found
        ]
        return os.pathsep.join(map(str, opened)) if all(isinstance(item, str) for item in opened) else opened

    def find_path(self, folder: str, name: str) -> str:
        """Return the path of `name` on the task's search path, looking in subfolders called `folder` too.

        If nothing is found, return `name` unchanged, so that the module reports the missing file.
        """
        try:
            return str(self._loader.path_dwim_relative_stack(self._search_path, folder, name)) if name else name
        except AnsibleError:
            return name

    def _text(self, path: str) -> str:
        sources.check_size(os.path.getsize(path), path)
        return sources.decoded(self._bytes(path), path)

    def _bytes(self, path: str) -> bytes:
        try:
            return compat.file_contents(self._loader, path)
        except AnsibleError as error:
            raise Failure("UnreadableSource", f"Cannot read {path}: {error.message}") from None


def _is_vaulted(path: Any) -> bool:
    if not isinstance(path, str) or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return bool(is_encrypted_file(file, count=len("$ANSIBLE_VAULT")))
