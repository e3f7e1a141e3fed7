"""Rewrite the text of a playbook, a role's file or a template from kubernetes.core to this collection."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .libraries import yaml

PREFIX = "windlass.cluster."
_OLD = r"(?:kubernetes\.core|community\.kubernetes)"
_MODULES = (
    "k8s(?:_(?:cluster_info|cp|drain|exec|info|json_patch|log|rollback|scale|service|taint))?"
    "|helm(?:_(?:info|plugin_info|plugin|pull|registry_auth|repository|template))?"
)
_FILTER = "k8s_config_resource_name"
# What comes before a name that means kubernetes.core wherever it stands, and that name.
_ANYWHERE = [
    (rf"(?<![\w.])(?<!plugin: ){_OLD}\.", f"{_MODULES}|kustomize|kubectl|{_FILTER}"),
    (r"""(\b(?:lookup|query|q)\(\s*\\?["']{1,2})""", r"""(?:k8s|kustomize)(?=\\?["'])"""),
    (r"(\|\s*)", _FILTER),
    (r"""((?<![\w./-])group/)""", r"""(?:k8s|helm)(?=["']?\s*:)"""),
    (r"""(\bansible_connection["']?\s*[:=]\s*["']?)""", "kubectl"),
]
_TASK_LISTS = ("tasks", "pre_tasks", "post_tasks", "handlers", "block", "rescue", "always")
_ACTIONS = ("action", "local_action")
# Anything else that names it needs a person: a requirement, the inventory plugin, or a module that is no longer in it.
_LEFTOVER = re.compile(rf"(?<![\w.]){_OLD}\b|^[\s-]*k8s_(?:facts|raw|auth):")

# The place and the new text of a change.
_Edit = tuple[int, int, str]


def migrated(text: str, has_tasks: bool, is_role_meta: bool) -> str:
    """Return the text with our names. It is parsed only to find them, so comments and layout stay."""
    if has_tasks or is_role_meta:
        documents = yaml.compose_all(text, Loader=yaml.SafeLoader)
        edits = {edit for root in documents for edit in (_in_keywords(root) if is_role_meta else _in_list(root))}
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
    for before, name in _ANYWHERE:
        kept = r"\1" if re.compile(before).groups else ""
        text = re.sub(rf"{before}(?=(?:{name})\b)", f"{kept}{PREFIX}", text)
    return text


def leftovers(text: str) -> list[int]:
    """Return the numbers of the lines that still name kubernetes.core, comments aside."""
    lines = enumerate(text.splitlines(), 1)
    return [number for number, line in lines if _LEFTOVER.search(line) and not line.lstrip().startswith("#")]


def _in_list(node: Any) -> Iterator[_Edit]:
    """Yield the edits in a list of plays or tasks. A variable that is named like a module is left alone."""
    for item in node.value if isinstance(node, yaml.SequenceNode) else ():
        yield from _in_keywords(item)
        for key, value in _pairs(item):
            yield from _prefixed(key, f"(?:{_MODULES})$")
            yield from _replaced(key, "with_(?=(?:k8s|kustomize)$)", f"with_{PREFIX}")
            if key.value in _TASK_LISTS:
                yield from _in_list(value)
            elif key.value in _ACTIONS:
                named = next((inner for name, inner in _pairs(value) if name.value == "module"), value)
                yield from _prefixed(named, rf"(?:{_MODULES})(?:\s|$)")
            elif key.value == "<<":
                yield from _in_list(value if isinstance(value, yaml.SequenceNode) else yaml.SequenceNode("", [value]))


def _in_keywords(node: Any) -> Iterator[_Edit]:
    """Yield the edits in the keywords of a play, a task or a role's metadata."""
    for key, value in _pairs(node):
        if key.value == "collections":
            for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                yield from _replaced(item, f"{_OLD}$", PREFIX.rstrip("."))
        elif key.value == "connection":
            yield from _prefixed(value, "kubectl$")
        elif key.value == "module_defaults":
            for defaults in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                for name, _options in _pairs(defaults):
                    yield from _prefixed(name, f"(?:{_MODULES})$")


def _pairs(node: Any) -> list[tuple[Any, Any]]:
    return list(node.value) if isinstance(node, yaml.MappingNode) else []


def _prefixed(node: Any, pattern: str) -> Iterator[_Edit]:
    return _replaced(node, f"(?={pattern})", PREFIX)


def _replaced(node: Any, pattern: str, new: str) -> Iterator[_Edit]:
    """Yield the edit of a scalar that begins with the pattern."""
    if isinstance(node, yaml.ScalarNode) and (found := re.match(pattern, node.value)):
        # The node's span includes its anchor and its quotes.
        source = str(node.start_mark.buffer)[node.start_mark.index : node.end_mark.index]
        if first_word := re.search(rf"(?<![&\w]){re.escape(node.value.split()[0])}", source):
            start = node.start_mark.index + first_word.start()
            yield start, start + found.end(), new
