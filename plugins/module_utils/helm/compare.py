"""Whether a task's inputs are those of a stored revision, without being misled by what is random in the templates."""

from __future__ import annotations

import base64
import contextlib
import json
import re
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from ansible.module_utils.common.dict_transformations import dict_merge

from ..kube.objects import Object, dig
from ..manifests.compare import same
from .chart_files import Chart
from .storage import Revision
from .volatile import VolatileParts

SUBCHARTS_LABEL = "windlass.cluster/subcharts"
POST_RENDERER_LABEL = "windlass.cluster/post-renderer"
# What lets a rendering change though all that is stored is the same: the cluster, a subchart's file that its hash
# leaves out, and a number so large that a template prints it differently if it comes from a flag.
_UNSTORED_INPUT = re.compile(rb"\blookup\b|Capabilities")
_NO_TEMPLATE = re.compile(r"(charts/[^/]+/)*crds/.*|.*\.md")
_FILE_INPUT = re.compile(rb"\.Files\b")
_FIXED_ZONE = re.compile(rb"[dD]ateInZone|date_in_zone|\.UTC\b")
_LARGE_NUMBER = re.compile(r"[\[ ]-?\d{7,}[],}]")


class Variation(NamedTuple):
    """A further rendering, which `is_install` if it is made as for a new install."""

    revision: Revision
    is_install: bool = False


def labels_for(chart: Chart, has_post_renderer: bool) -> dict[str, str]:
    """The inputs that Helm does not store, as labels for a revision."""
    return {SUBCHARTS_LABEL: chart.subcharts_hash, POST_RENDERER_LABEL: str(has_post_renderer).lower()}


def differences(
    stored: Revision,
    proposed: Revision,
    chart: Chart,
    given_values: Object,
    has_post_renderer: bool,
    renderings: Iterable[Variation],
) -> list[str]:
    """Return the names of what differs.

    `given_values` include any reused ones. `renderings` are further ones, made only if the inputs cannot tell.
    """
    old, new = stored.body["chart"], proposed.body["chart"]
    # With --reuse-values, Helm folds the previous values into the chart's own, and Helm 3 drops a repeated null.
    is_same_values = same(stored.values, proposed.values) or same(stored.values, given_values)
    defaults = [
        without_nulls(dict_merge(found.body["chart"].get("values") or {}, stored.values))
        for found in (stored, proposed)
    ]
    labels = labels_for(chart, has_post_renderer)
    is_same = {key: stored.label(key) in (None, value) for key, value in labels.items()}
    checks = {
        "version": old["metadata"]["version"] == new["metadata"]["version"],
        "chart": _content(old) == _content(new)
        and is_same[SUBCHARTS_LABEL]
        and (same(*defaults) or not is_same_values),
        "values": is_same_values,
        "post_renderer": is_same[POST_RENDERER_LABEL],
    }
    if found := [name for name, passes in checks.items() if not passes]:
        return found
    values = json.dumps(proposed.values)
    sources = [*_sources(chart, proposed), values.encode()]
    subchart_templates = (content for name, content in chart.files.items() if name.startswith("charts/"))
    has_unstored_input = (
        has_post_renderer
        or not all(map(stored.label, labels))
        or any(map(_UNSTORED_INPUT.search, sources))
        or any(map(_FILE_INPUT.search, subchart_templates))
        or _LARGE_NUMBER.search(values)
    )
    dates = _todays_dates() if any(map(_FIXED_ZONE.search, sources)) else []
    return ["chart"] if has_unstored_input and _renders_otherwise(stored, proposed, renderings, dates) else []


def _todays_dates() -> list[str]:
    """Today's date in every zone. No rendering can show that one in a fixed zone changes, so it is looked for."""
    days = [time.gmtime(time.time() + hours * 3600) for hours in (-12, 0, 14)]
    return [time.strftime(f"%Y{sign}%m{sign}%d", day) for day in days for sign in ("", "-", "/", ".")]


def _renders_otherwise(stored: Revision, proposed: Revision, renderings: Iterable[Variation], dates: list[str]) -> bool:
    """Whether some difference from the stored objects is in every rendering."""
    first, others = _by_name(proposed), iter(renderings)
    rest = VolatileParts(dates=dates).excuse(_by_name(stored), first, first)
    while not same(rest, first):
        if not (other := next(others, None)):
            return True
        # A kept password, which an install lacks, must not hide a change elsewhere in the same text.
        parts = VolatileParts(by_words=other.is_install, is_like_other=other.is_install and stored.is_install)
        rest = parts.excuse(rest, first, _by_name(other.revision))
    return False


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(child) for key, child in value.items() if child is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def _by_name(revision: Revision) -> Object:
    """The objects and hooks, with the data of Secrets as plain text."""
    found = {}
    for obj in (*revision.objects, *revision.hooks):
        name = f"{obj['kind']} {dig(obj, 'metadata', 'namespace')} {dig(obj, 'metadata', 'name')}"
        found[name] = obj
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            if obj["kind"] == "Secret":
                data = {
                    key: base64.b64decode(text or "").decode("latin-1") for key, text in (obj.get("data") or {}).items()
                }
                found[name] = {**obj, "data": data}
    return found


def _sources(chart: Chart, revision: Revision) -> list[bytes]:
    """All that may be run as a template: any file but CRDs and documentation."""
    own = {file["name"]: base64.b64decode(file["data"] or "") for file in revision.body["chart"].get("files") or []}
    return [text for name, text in {**own, **chart.files}.items() if not _NO_TEMPLATE.fullmatch(name)]


def _content(chart: Object) -> tuple[Any, ...]:
    """Helm 4 adds the files' times, and a lock file has one of its own."""
    files = {file["name"]: file["data"] or "" for key in ("templates", "files") for file in chart.get(key) or []}
    files.pop("requirements.lock", None)
    return {**chart["metadata"], "version": None}, chart.get("schema"), files
