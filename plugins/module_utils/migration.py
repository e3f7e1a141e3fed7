"""Rewrite the text of a playbook, a role's file or a template from kubernetes.core to this collection."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .libraries import yaml

PREFIX = "windlass.cluster."
_OLD_COLLECTION = r"(?:kubernetes\.core|community\.kubernetes)"
_MODULES = (
    "k8s(?:_(?:cluster_info|cp|drain|exec|info|json_patch|log|rollback|scale|service|taint))?"
    "|helm(?:_(?:info|plugin_info|plugin|pull|registry_auth|repository|template))?"
)
_FILTER = "k8s_config_resource_name"
_LOOKUPS = "k8s|kustomize"
# Names that refer to kubernetes.core anywhere in a file, as pairs of patterns: the text before the name, and the name.
# Of the text before it, only the captured group is kept.
_ANYWHERE = [
    (rf"((?<![\w.])(?<!plugin: )(?:with_)?){_OLD_COLLECTION}\.", f"{_MODULES}|kustomize|kubectl|{_FILTER}"),
    (r"((?<![\w.])(?:with_)?)ansible\.(?:builtin|legacy)\.", f"(?=k8s)(?:{_MODULES})|kubectl"),
    (r"""(\b(?:lookup|query|q)\s*\(\s*\\?["']{1,2})""", rf"""(?:{_LOOKUPS})(?=\\?["'])"""),
    (r"""(\|\s*|\bmap\(\s*\\?["']{1,2})""", _FILTER),
    (r"""(\bansible_connection["']?\s*[:=]\s*["']?)""", "kubectl"),
]
_TASK_LISTS = ("tasks", "pre_tasks", "post_tasks", "handlers", "block", "rescue", "always")
_ACTIONS = ("action", "local_action")
# Any other mention of kubernetes.core must be edited by hand: a requirement, the inventory plugin, or a module that
# kubernetes.core has removed.
_LEFTOVER = re.compile(
    rf"(?<![a-z.]){_OLD_COLLECTION}\b|^[\s-]*k8s_(?:facts|raw|auth):|^[\s-]*group/(?:k8s|helm):\s*($|[{{&*])"
)

# The start offset, the end offset and the new text of one replacement.
_Edit = tuple[int, int, str]


def migrated(text: str, has_tasks: bool, is_role_meta: bool) -> str:
    """Return the text with this collection's names in place of those of kubernetes.core.

    The YAML is parsed only to find the names, so comments and layout stay.
    """
    if has_tasks or is_role_meta:
        documents = yaml.compose_all(text, Loader=yaml.SafeLoader)
        edits = {edit for root in documents for edit in (_in_keywords(root) if is_role_meta else _in_list(root))}
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
    for before, name in _ANYWHERE:
        text = re.sub(rf"{before}(?=(?:{name})\b)", rf"\1{PREFIX}", text)
    return text


def is_our_module(name: str) -> bool:
    """Return whether a short module name is among those that the migration rewrites."""
    return bool(re.fullmatch(_MODULES, name))


def leftovers(text: str) -> list[int]:
    """Return the numbers of the lines that still name kubernetes.core, comments aside."""
    lines = enumerate(text.splitlines(), 1)
    return [number for number, line in lines if _LEFTOVER.search(line) and not line.lstrip().startswith("#")]


def _in_list(node: Any) -> Iterator[_Edit]:
    """Yield the edits in a list of plays or tasks. A variable that is named like a module is left alone."""
    for item in node.value if isinstance(node, yaml.SequenceNode) else ():
        yield from _in_keywords(item)
        for key, value in _pairs(item):
            if _may_be_arguments(value):
                yield from _prefixed(key, f"(?:{_MODULES})$")
            yield from _replaced(key, f"with_(?=(?:{_LOOKUPS})$)", f"with_{PREFIX}")
            if key.value in _TASK_LISTS:
                yield from _in_list(value)
            elif key.value in _ACTIONS:
                named = next((inner for name, inner in _pairs(value) if name.value == "module"), value)
                yield from _prefixed(named, rf"(?:{_MODULES})(?:\s|$)")
                yield from _replaced(named, rf"module=(?=(?:{_MODULES})(?:\s|$))", f"module={PREFIX}")
            elif key.value == "<<":
                yield from _in_list(yaml.SequenceNode("", _items(value)))


def _in_keywords(node: Any) -> Iterator[_Edit]:
    """Yield the edits in the keywords of a play, a task or a role's metadata."""
    for key, value in _pairs(node):
        if key.value == "collections":
            for item in _items(value):
                yield from _replaced(item, f"{_OLD_COLLECTION}$", PREFIX.rstrip("."))
        elif key.value == "connection":
            yield from _prefixed(value, "kubectl$")
        elif key.value == "module_defaults":
            for defaults in _items(value):
                for name, _options in _pairs(defaults):
                    yield from _prefixed(name, f"(?:{_MODULES})$")
                    yield from _replaced(name, "group/(?=(?:k8s|helm)$)", f"group/{PREFIX}")
        elif re.fullmatch(r"roles|dependencies|apply|(ansible\.\w+\.)?include_(role|tasks)", str(key.value)):
            for item in _items(value):
                yield from _in_keywords(item)


def _may_be_arguments(node: Any) -> bool:
    is_text = isinstance(node, yaml.ScalarNode) and (node.tag.endswith(":null") or re.search("=|{{", node.value))
    return bool(is_text) or isinstance(node, yaml.MappingNode)


def _items(node: Any) -> list[Any]:
    return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]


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
