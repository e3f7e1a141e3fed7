"""Merge a task's values as Helm would merge its flags, so that they can be passed on Helm's standard input."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Union

from ansible.module_utils.common.dict_transformations import dict_merge

from ..errors import InvalidArguments, InvalidManifest
from ..kube.objects import Object
from ..manifests import documents, sources
from ..manifests.fields import value_at
from ..manifests.redact import refuse_masks, text_leaves
from ..text import HIDDEN
from .runner import Helm

KeyPath = tuple[Union[str, int], ...]

# Helm applies its flags in this order, whatever their order on the command line.
_TYPES = ("json", "raw", "string", "file")
_KEY = re.compile(r"((?:\\.|[^\\=,])+)=", re.DOTALL)
_STEP = re.compile(r"(?:^|\.)((?:\\.|[^\\.\[])+)|\[(\d{1,4})\]", re.DOTALL)
_LIST = re.compile(r"\{((?:\\.|[^\\}])*)\},?", re.DOTALL)
_ITEM = re.compile(r"((?:\\.|[^\\,])*)(?:,|\Z)", re.DOTALL)
_WORDS = {"true": True, "false": False, "null": None}
# YAML, unlike JSON, needs these characters escaped.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
# In a file, Helm reads every number as a float, and a template prints one of this size as 1e+06.
_LARGE = 10**6


@dataclass(frozen=True, repr=False)
class Values:
    """The merged values of a task, as a `tree`.

    `large_numbers` are --set flags for the large integers of `set_values`, which Helm would otherwise read as floats.
    """

    tree: Object
    large_numbers: list[str]

    @classmethod
    def from_options(cls, params: dict[str, Any], read: Callable[[str], str]) -> Values:
        """Merge `values_files`, `release_values` and `set_values`, each overriding the one before."""
        tree: Object = {}
        for item in params["values_files"]:
            path, text = (item["path"], item["text"]) if isinstance(item, dict) else (item, read(str(item)))
            for line, value in documents.parse(text, path, last_key_wins=True):
                if not isinstance(value or {}, dict):
                    raise InvalidManifest(f"{path}, line {line}", "values must be a mapping.")
                tree = dict_merge(tree, value or {})
        tree, numbers = dict_merge(tree, params["release_values"]), {}
        items = sorted(enumerate(params["set_values"] or [], 1), key=lambda item: _TYPES.index(item[1]["value_type"]))
        for number, item in items:
            try:
                if item["value_type"] == "json" and item["value"].lstrip().startswith("{"):
                    tree = dict_merge(tree, json.loads(item["value"]))
                    continue
                for key, value in _assignments(item["value"], item["value_type"], read):
                    tree = _with_value(tree, _key_path(key), value)
                    if item["value_type"] == "raw" and type(value) is int and abs(value) >= _LARGE:
                        numbers[key] = value
            except ValueError:
                example = (
                    'a.b={"c": 1} or {"a": 1}'
                    if item["value_type"] == "json"
                    else "a.b=1,c[0]=x, with \\, for a comma in a value"
                )
                raise InvalidArguments(f"set_values, item {number} must be like {example}.") from None
        refuse_masks(tree, "values")
        if HIDDEN in text_leaves(tree):
            raise InvalidArguments(f"A value is {HIDDEN}. To reuse a release's values, read them with show_secrets.")
        current = {
            key: value for key, value in numbers.items() if value_at(tree, (*map(str, _key_path(key)),)) is value
        }
        return cls(tree, [f"--set={key}={value}" for key, value in current.items()])

    def on_top_of(self, earlier: Object) -> Values:
        """Return these values merged over the `earlier` ones."""
        return Values(dict_merge(earlier, self.tree), self.large_numbers)

    @property
    def flags(self) -> list[str]:
        """The flags that make Helm read the values from `stdin`, followed by `large_numbers`."""
        return ["--values=-", *self.large_numbers]

    @property
    def stdin(self) -> bytes:
        """The values as one line of JSON.

        It ends in a newline, because Helm 4 drops an unterminated last line of 4096 bytes or a multiple of that.
        """
        text = json.dumps(self.tree, ensure_ascii=False) + "\n"
        return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def values_of(params: dict[str, Any], helm: Helm, timeout: float) -> Values:
    """Read and merge the task's values, and have them masked in Helm's output."""

    def read(source: str) -> str:
        is_for_plugin = re.match(r"[\w+.-]+://", source) and not sources.is_url(source)
        return _fetched_by_helm(helm, source) if is_for_plugin else sources.read(source, timeout)

    values = Values.from_options(params, read)
    helm.mask.add_values(values.tree)
    return values


def _fetched_by_helm(helm: Helm, url: str) -> str:
    """Return the text of a file that a downloader plugin, such as helm-secrets, fetches.

    Helm calls such a plugin only for a chart, so this renders a tiny chart that prints the file.
    """
    chart = helm.folder / "fetch"
    (chart / "templates").mkdir(parents=True, exist_ok=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: fetch, version: 1.0.0}")
    (chart / "templates/file.yaml").write_text("content: ={{ .Values.file | b64enc }}")
    setting = "--set-file=file=" + re.sub(r"[\\,]", r"\\\g<0>", url)
    stdout = helm.run(f"read {url}", ["template", setting, "--", str(chart)]).stdout
    return sources.decoded(base64.b64decode(stdout.partition("content: =")[2].strip()), url)


def _assignments(text: str, value_type: str, read: Callable[[str], str]) -> Iterator[tuple[str, Any]]:
    def typed(escaped: str) -> Any:
        word = _unescaped(escaped)
        if value_type != "raw":
            return read(word) if value_type == "file" else word
        is_integer = re.fullmatch(r"0|[-+]\d{1,19}|[1-9]\d{0,18}", word, re.ASCII) and abs(int(word)) < 2**63
        return int(word) if is_integer else _WORDS.get(word.lower(), word)

    position = 0
    while position < len(text):
        if not (key := _KEY.match(text, position)):
            raise ValueError
        if value_type == "json":
            start = len(text) - len(text[key.end() :].lstrip())
            is_empty = text[start : start + 1] in ("", ",")
            value, position = (None, start) if is_empty else json.JSONDecoder().raw_decode(text, start)
            position = len(text) - len(text[position:].lstrip().removeprefix(",").lstrip())
        elif found := _LIST.match(text, key.end()):
            items = re.findall(r"((?:\\.|[^\\,])*),", f"{found[1]},", re.DOTALL)
            value, position = list(map(typed, items)), found.end()
        elif not text.startswith("{", key.end()) and (found := _ITEM.match(text, key.end())):
            value, position = typed(found[1]), found.end()
        else:
            raise ValueError
        yield key[1], value


def _key_path(key: str) -> KeyPath:
    steps = list(_STEP.finditer(key))
    if "".join(step[0] for step in steps) != key or key[0] in ".[" or len(steps) > documents.MAX_DEPTH:
        raise ValueError
    return tuple(_unescaped(step[1]) if step[1] else int(step[2]) for step in steps)


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)


def _with_value(holder: Any, path: KeyPath, value: Any) -> Any:
    if not path:
        return value
    step, deeper = path[0], path[1:]
    if isinstance(step, str):
        holder = holder if isinstance(holder, dict) else {}
        return {**holder, step: _with_value(holder.get(step), deeper, value)}
    items = list(holder) if isinstance(holder, list) else []
    items += [None] * (step + 1 - len(items))
    items[step] = _with_value(items[step], deeper, value)
    return items
