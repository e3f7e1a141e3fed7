"""What only the controller can do for a task: search the role's folders, open vaults, render templates."""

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
from ..module_utils.text import is_path
from . import compat, templates


class ControllerFiles:
    def __init__(
        self, loader: Any, templar: Any, variables: dict[str, Any], search_path: list[str], local: bool
    ) -> None:
        self._loader = loader
        self._templar = templar
        self._search_path = search_path
        self._variables = variables
        self.are_local = local

    def prepared(self, arguments: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
        """On another host, `src` and `kubeconfig` are paths there and stay as they are."""
        given = {name: value for name, value in arguments.items() if name in options and value is not None}
        for name in given.keys() & {"src", "template", "stdin_src"}:
            for item in given[name] if isinstance(given[name], list) else [given[name]]:
                if not is_path(item.get("path", "") if name == "template" and isinstance(item, dict) else item):
                    instead = "stdin" if name == "stdin_src" else "definition"
                    raise InvalidArguments(f"{name} takes the path of a file, not its content. Use {instead} for that.")
        if "template" in given:
            items = given["template"] if isinstance(given["template"], list) else [given["template"]]
            arguments["template"] = [self.rendered(item) for item in items]
        if self.are_local and given.get("kubeconfig"):
            arguments["kubeconfig"] = self._kubeconfig(given["kubeconfig"])
        if self.are_local and given.get("stdin_src"):
            arguments["stdin_src"] = self.found("files", given["stdin_src"])
        if self.are_local and "src" in given and options["src"]["type"] == "raw":
            self._prepare_trees(arguments)
        elif self.are_local and isinstance(given.get("src"), str) and not sources.is_url(given["src"]):
            path = arguments["src"] = self.found("files", given["src"])
            if _is_vaulted(path) and "template" in options and "template" not in given:
                del arguments["src"]
                arguments["template"] = [{"path": path, "text": self._text(path)}]
            elif _is_vaulted(path) and "resource_definition" in options and "resource_definition" not in given:
                del arguments["src"]
                arguments["resource_definition"] = self._text(path)
        return arguments

    def _prepare_trees(self, arguments: dict[str, Any]) -> None:
        """For a `src` of many files. The vaulted ones travel as text, like rendered templates."""
        given = arguments["src"] if isinstance(arguments["src"], list) else [arguments["src"]]
        arguments["src"] = []
        for item in map(str, given):
            places = [
                os.path.join(glob.escape(base), folder, item) for base in self._search_path for folder in ("files", "")
            ]
            found = self.found("files", item)
            if item and not (sources.is_url(item) or os.path.isabs(found)):
                found = next((place for place in places if trees.matching(place)), item)
            paths = trees.expand(found) if os.path.exists(found) or trees.matching(found) else []
            if vaulted := list(filter(_is_vaulted, paths)):
                arguments["template"] = [
                    *(arguments.get("template") or []),
                    *({"path": path, "text": self._text(path)} for path in vaulted),
                ]
            arguments["src"] += [path for path in paths if path not in vaulted] if vaulted else [found]

    def rendered(self, item: Any) -> dict[str, str]:
        name, settings = templates.parsed(item)
        path = self.found("templates", name)
        if not os.path.isfile(path):
            raise Failure("UnreadableSource", f"There is no template {name} in templates/ or beside the playbook.")
        text = templates.render(self._text(path), path, settings, self._templar, self._variables)
        return {"path": f"{path} (as rendered)", "text": text}

    def read(self, name: str) -> str:
        path = self.found("files", name)
        if not os.path.isfile(path):
            raise Failure("UnreadableSource", f"There is no file {name} in files/ or beside the playbook.")
        return self._text(path)

    def path_or_text(self, name: str) -> str | dict[str, str]:
        """A file's path for the module to read, or its text if it is vaulted."""
        path = self.found("files", name)
        return {"path": path, "text": self._text(path)} if _is_vaulted(path) else path

    def _kubeconfig(self, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        found: list[Any] = [
            item if isinstance(item, dict) else self.found("files", item) for item in kubeconfig_files.split(given)
        ]
        opened = [
            kubeconfig_files.parse(self._bytes(item), Path(item)) if _is_vaulted(item) else item for item in found
        ]
        return os.pathsep.join(map(str, opened)) if all(isinstance(item, str) for item in opened) else opened

    def found(self, folder: str, name: str) -> str:
        """The path as given if the search finds nothing, so that the module reports it."""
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
