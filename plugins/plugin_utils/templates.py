"""Parse and render the items of the `template` option."""

from __future__ import annotations

import json
import os
from typing import Any

from ..module_utils.errors import Failure
from ..module_utils.options import validated
from . import compat
from .arguments import as_plain_data

_OPTIONS: dict[str, Any] = {
    "path": {"type": "str", "required": True},
    "newline_sequence": {"type": "str", "choices": ["\n", "\r", "\r\n", r"\n", r"\r", r"\r\n"]},
    **{
        f"{part}_{end}_string": {"type": "str"} for part in ("variable", "block", "comment") for end in ("start", "end")
    },
    "trim_blocks": {"type": "bool", "default": True},
    "lstrip_blocks": {"type": "bool", "default": False},
}


def parse_item(item: Any) -> tuple[str, dict[str, Any]]:
    """Validate one item of the `template` option, and return its path and its settings for Jinja."""
    given = validated("template", _OPTIONS, item if isinstance(item, dict) else {"path": item})
    settings = {name: value for name, value in given.items() if value is not None}
    if "newline_sequence" in settings:
        settings["newline_sequence"] = settings["newline_sequence"].replace(r"\n", "\n").replace(r"\r", "\r")
    return settings.pop("path"), settings


def render(text: str, path: str, settings: dict[str, Any], templar: Any, variables: dict[str, Any]) -> str:
    """Render a template's text. Ansible's `template` lookup is not used, as older versions lack several settings."""
    folders = [*variables.get("ansible_search_path", []), os.path.dirname(path)]
    environment = {
        "searchpath": [place for folder in folders for place in (os.path.join(folder, "templates"), folder)],
        "available_variables": {
            "ansible_managed": "Ansible managed",
            **variables,
            "template_path": path,
            "template_fullpath": os.path.abspath(path),
        },
    }
    try:
        rendered = compat.render(templar, text, settings, **environment)
    except Exception as error:  # noqa: BLE001 - before 2.19, whatever a filter raises comes through as it is
        # Older versions append the template's whole text.
        cause = str(getattr(error, "message", None) or error).partition(". String: ")[0]
        raise Failure("TemplateError", f"Cannot render {path}: {cause}") from None
    value = as_plain_data(rendered)
    # A template that is one expression gives that expression's value, which may be a whole object.
    return value if isinstance(value, str) else json.dumps(value)
