"""Whether a chart and its values are those of a stored revision, without trusting what the templates make of them."""

from __future__ import annotations

import hashlib
import io
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.module_utils.common.dict_transformations import dict_merge

from ..errors import Failure
from ..kube.objects import Object, dig
from ..manifests.compare import same
from .storage import Revision

SUBCHARTS_LABEL = "windlass.cluster/subcharts"


def differences(stored: Revision, proposed: Revision) -> list[str]:
    """What differs, of all that Helm stores. That leaves out subcharts."""
    old, new = stored.body["chart"], proposed.body["chart"]
    # With --reuse-values, Helm folds the previous values into the chart's own.
    defaults = [
        without_nulls(dict_merge(found.body["chart"].get("values") or {}, proposed.values))
        for found in (stored, proposed)
    ]
    is_same_values = same(stored.values, proposed.values)
    checks = {
        "version": old["metadata"]["version"] == new["metadata"]["version"],
        "chart": _content(old) == _content(new) and (same(*defaults) or not is_same_values),
        "values": is_same_values,
    }
    return [name for name, is_same in checks.items() if not is_same]


def subcharts_of(chart: Path) -> dict[str, str]:
    """The hash of each file under charts/, whatever its time or the archives around it."""
    try:
        files = list(_in_folder(chart / "charts") if chart.is_dir() else _in_archive(chart.read_bytes(), "charts/"))
    except (OSError, EOFError, tarfile.TarError) as error:
        raise Failure("UnreadableSource", f"Cannot read the chart {chart.name}: {error}.") from None
    hashes = {}
    while files:
        name, content = files.pop()
        if name.endswith(".tgz") and tarfile.is_tarfile(io.BytesIO(content)):
            files += [(f"{name}/{inner}", data) for inner, data in _in_archive(content)]
        elif not name.endswith(".lock"):
            hashes[name] = hashlib.sha256(content).hexdigest()
    return hashes


def subcharts_label(subcharts: dict[str, str], revision: int) -> str:
    """A stored format. It includes the revision, because Helm copies labels into an upgrade that someone else makes."""
    listing = "".join(f"{digest} {name}\n" for name, digest in sorted(subcharts.items()))
    return f"{revision}-{hashlib.sha256(os.fsencode(listing)).hexdigest()[:32]}"


def rendered(revision: Revision) -> Object:
    def key(obj: Object) -> str:
        return "/".join(
            str(part) for part in (obj.get("kind"), dig(obj, "metadata", "namespace"), dig(obj, "metadata", "name"))
        )

    return {key(obj): obj for obj in (*revision.objects, *revision.hooks)}


def differs_beyond_chance(stored: Any, first: Any, second: Any) -> bool:
    """Whether two renderings agree on something that the stored one has otherwise."""
    if same(first, second):
        return not same(stored, first)
    if all(isinstance(value, dict) for value in (stored, first, second)):
        keys = first.keys() & second.keys()
        is_dropped = first.keys() == second.keys() and stored.keys() - keys
        return bool(is_dropped) or any(differs_beyond_chance(stored.get(key), first[key], second[key]) for key in keys)
    if all(isinstance(value, list) for value in (stored, first, second)):
        return len(stored) != len(first) == len(second) or any(map(differs_beyond_chance, stored, first, second))
    return False


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(child) for key, child in value.items() if child is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def _content(chart: Object) -> tuple[Any, ...]:
    """Helm 4 adds the files' times, and a lock file has one of its own."""
    files = {file["name"]: file["data"] or "" for key in ("templates", "files") for file in chart.get(key) or []}
    files.pop("requirements.lock", None)
    return {**chart["metadata"], "version": None}, chart.get("schema"), files


def _in_folder(folder: Path) -> Iterator[tuple[str, bytes]]:
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        is_new = os.path.realpath(parent) not in seen
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        for path in (Path(parent, name) for name in files if not name.startswith(".")):
            if path.is_file():
                yield str(path.relative_to(folder)), path.read_bytes()


def _in_archive(content: bytes, folder: str = "") -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        for member in archive:
            name = member.name.partition("/")[2]
            if name.startswith(folder) and member.isfile() and (file := archive.extractfile(member)):
                yield name.removeprefix(folder), file.read()
