"""Turn a task's `definition`, `src` or `template` into a checked list of objects."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..errors import InvalidArguments, InvalidManifest
from ..kube.objects import Object, dig, group_and_kind
from . import documents, sources

SECRET = ("", "Secret")
_TEXT_FIELDS = [
    ("apiVersion",),
    ("kind",),
    ("metadata", "name"),
    ("metadata", "generateName"),
    ("metadata", "namespace"),
]
_TEXT_MAPS = [("metadata", "labels"), ("metadata", "annotations")]
_DATA_MAPS = [("data",), ("binaryData",), ("stringData",)]


@dataclass(frozen=True)
class Manifest:
    """An object as the user gave it, and its `origin`, such as "app.yml, line 3".

    An `inline` manifest is the single object that the task's own options give, so the server's error about it needs no
    `location`.
    """

    origin: str
    obj: Object
    inline: bool = False

    @property
    def location(self) -> str | None:
        """The file and line to put before the server's error about this object."""
        return None if self.inline else self.origin


def from_options(params: dict[str, Any]) -> list[Manifest] | None:
    """Return the manifests in `definition`, `src` or `template`.

    Return None if none of these options is set, and an empty list if the option holds no objects.
    """
    if params.get("resource_definition") is not None:
        return from_definition(params["resource_definition"])
    if params.get("src") is not None:
        return list(from_text(sources.read(params["src"], params["request_timeout"]), params["src"]))
    if params.get("template") is not None:
        return [
            manifest
            for item in rendered_templates(params["template"])
            for manifest in from_text(item["text"], item["path"])
        ]
    return None


def manifests_of(params: dict[str, Any]) -> list[Manifest]:
    """Return the task's manifests, or else the one object that `kind` and `name` describe."""
    given = from_options(params)
    is_named = params["kind"] and params["name"] is not None
    if given is None or (is_named and params["resource_definition"] in ({}, [], "")):
        if not params["kind"]:
            raise InvalidArguments("Give definition, src or template, or kind and name.")
        given = [Manifest("options", {}, inline=True)]
    return [with_option_defaults(manifest, params) for manifest in given]


def from_text(text: str, origin: str, last_key_wins: bool = False) -> Iterator[Manifest]:
    """Yield the manifests in YAML or JSON text, with each List replaced by its items."""
    sources.check_size(len(text), origin)
    for line, value in documents.parse(text.removeprefix("\ufeff"), origin, last_key_wins):
        yield from _flattened(value, f"{origin}, line {line}")


def with_option_defaults(manifest: Manifest, params: dict[str, Any]) -> Manifest:
    """Return the manifest with its missing kind, apiVersion, namespace and names filled in from the task's options.

    Raises InvalidManifest if it still has no kind, or if a name, label or annotation is not text.
    """
    obj = dict(manifest.obj)
    if not isinstance(obj.get("metadata") or {}, dict):
        raise InvalidManifest(manifest.origin, "metadata must be a mapping.")
    metadata = obj["metadata"] = dict(obj.get("metadata") or {})
    for holder, key, option in (
        (obj, "kind", "kind"),
        (obj, "apiVersion", "api_version"),
        (metadata, "namespace", "namespace"),
        (metadata, "name", "name"),
        (metadata, "generateName", "generate_name"),
    ):
        if holder.get(key) in (None, "") and params.get(option) is not None:
            holder[key] = params[option]
    if metadata.get("namespace") == "" and params.get("namespace") != "":
        del metadata["namespace"]
    _check_text(obj, _TEXT_FIELDS, _TEXT_MAPS, manifest.origin)
    if not obj.get("kind"):
        raise InvalidManifest(manifest.origin, "it has no kind.")
    return replace(manifest, obj=obj)


def with_checked_data(manifest: Manifest) -> Manifest:
    """Check the data of a Secret or ConfigMap, and return the manifest with a Secret's stringData moved into data.

    Call it once the kind is resolved. Only in `data` can the server see that a key was removed.
    """
    obj = manifest.obj
    if group_and_kind(obj) in (SECRET, ("", "ConfigMap")):
        _check_text(obj, [], _DATA_MAPS, manifest.origin)
    if group_and_kind(obj) != SECRET:
        return manifest
    for key, value in (obj.get("data") or {}).items():
        try:
            base64.b64decode((value or "").replace("\n", "").replace("\r", ""), validate=True)
        except ValueError:
            raise InvalidManifest(manifest.origin, f"data.{key} is not base64. Put plain text in stringData.") from None
    obj = dict(obj)
    if plain := obj.pop("stringData", None):
        encoded = {key: value and base64.b64encode(value.encode()).decode() for key, value in plain.items()}
        obj["data"] = {**(obj.get("data") or {}), **encoded}
    return replace(manifest, obj=obj)


def rendered_templates(template: Any) -> list[dict[str, Any]]:
    """Return the templates that the action plugin has rendered, or raise InvalidArguments if it did not run."""
    if isinstance(template, list) and all(isinstance(item, dict) and "text" in item for item in template):
        return template
    raise InvalidArguments("template is rendered by the action plugin, which did not run. Call the module by its name.")


def from_definition(value: Any) -> list[Manifest]:
    """Return the manifests of the option `definition`."""
    return [replace(manifest, inline=manifest.obj is value) for manifest in from_value(value, "definition")]


def from_value(value: Any, origin: str) -> Iterator[Manifest]:
    """Yield the manifests in a mapping, in YAML or JSON text, or in a list of these."""
    if isinstance(value, str):
        yield from from_text(value, origin)
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from from_value(item, f"{origin}, item {number}")
    else:
        documents.check_depth(value, origin)
        yield from _flattened(value, origin)


def _flattened(value: Any, origin: str) -> Iterator[Manifest]:
    if value is None or value == {}:
        return
    if isinstance(value, list):
        value = {"kind": "List", "items": value}
    if not isinstance(value, dict):
        raise InvalidManifest(origin, "an object must be a mapping with apiVersion, kind and metadata.")
    kind = str(value.get("kind"))
    is_list = kind == "List" or (kind.endswith("List") and "items" in value and not dig(value, "metadata", "name"))
    if not is_list:
        yield Manifest(origin, value)
        return
    if not isinstance(value.get("items") or [], list):
        raise InvalidManifest(origin, "items must be a list.")
    implied = {} if kind == "List" else {"kind": kind.removesuffix("List"), "apiVersion": value.get("apiVersion")}
    for number, item in enumerate(value.get("items") or [], 1):
        yield from _flattened({**implied, **item} if isinstance(item, dict) else item, f"{origin}, item {number}")


def _check_text(obj: Object, fields: list[Any], maps: list[Any], origin: str) -> None:
    values = {".".join(path): dig(obj, *path) for path in fields}
    for path in maps:
        mapping = dig(obj, *path) or {}
        if not isinstance(mapping, dict):
            raise InvalidManifest(origin, f"{'.'.join(path)} must be a mapping.")
        values.update({f"{'.'.join(path)}.{key}": value for key, value in mapping.items()})
    for field, value in values.items():
        if value is not None and not isinstance(value, str):
            found = {bool: "a boolean", int: "a number", float: "a number", list: "a list"}.get(
                type(value), "a mapping"
            )
            raise InvalidManifest(origin, f"{field} must be text, but YAML reads it as {found}. Put it in quotes.")
