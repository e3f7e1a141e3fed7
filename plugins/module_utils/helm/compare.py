"""Compare a task's inputs with those of a stored revision, ignoring what is random in the templates."""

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
from ..manifests.compare import json_equal
from .chart_files import Chart
from .storage import Revision
from .volatile import VolatileParts

SUBCHARTS_LABEL = "windlass.cluster/subcharts"
POST_RENDERER_LABEL = "windlass.cluster/post-renderer"
# These patterns find inputs that can change a rendering although everything that is stored is the same: the cluster,
# a subchart's file that its hash leaves out, and a number so large that a template prints it differently from a flag.
_UNSTORED_INPUT = re.compile(rb"\blookup\b|Capabilities")
_NO_TEMPLATE = re.compile(r"(charts/[^/]+/)*crds/.*|.*\.md")
_FILE_INPUT = re.compile(rb"\.Files\b")
_FIXED_ZONE = re.compile(rb"[dD]ateInZone|date_in_zone|\.UTC\b")
_LARGE_NUMBER = re.compile(r"[\[ ]-?\d{7,}[],}]")


class Variation(NamedTuple):
    """An extra rendering of the chart, used to find its random parts. `is_install` if it was rendered as an install."""

    revision: Revision
    is_install: bool = False


def labels_for(chart: Chart, has_post_renderer: bool) -> dict[str, str]:
    """Return the labels that record on a revision the inputs which Helm does not store."""
    return {SUBCHARTS_LABEL: chart.subcharts_hash, POST_RENDERER_LABEL: str(has_post_renderer).lower()}


def differences(
    stored: Revision,
    proposed: Revision,
    chart: Chart,
    given_values: Object,
    has_post_renderer: bool,
    renderings: Iterable[Variation],
) -> list[str]:
    """Return which of version, chart, values and post_renderer differ between the stored and the proposed revision.

    `given_values` include any reused values. `renderings` is consumed only if comparing the inputs is not enough.
    """
    old, new = stored.body["chart"], proposed.body["chart"]
    # With --reuse-values, Helm folds the previous values into the chart's own, and Helm 3 drops a repeated null.
    is_same_values = json_equal(stored.values, proposed.values) or json_equal(stored.values, given_values)
    defaults = [
        without_nulls(dict_merge(found.body["chart"].get("values") or {}, stored.values))
        for found in (stored, proposed)
    ]
    labels = labels_for(chart, has_post_renderer)
    is_same = {key: stored.label(key) in (None, value) for key, value in labels.items()}
    checks = {
        "version": old["metadata"]["version"] == new["metadata"]["version"],
        "chart": _comparable_parts(old) == _comparable_parts(new)
        and is_same[SUBCHARTS_LABEL]
        and (json_equal(*defaults) or not is_same_values),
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
    return ["chart"] if has_unstored_input and _differs_in_stable_parts(stored, proposed, renderings, dates) else []


def _todays_dates() -> list[str]:
    """Return today's date in every time zone, in the common formats.

    No extra rendering can show that a date in a fixed zone changes, so the text is searched for such dates.
    """
    days = [time.gmtime(time.time() + hours * 3600) for hours in (-12, 0, 14)]
    return [time.strftime(f"%Y{sign}%m{sign}%d", day) for day in days for sign in ("", "-", "/", ".")]


def _differs_in_stable_parts(
    stored: Revision, proposed: Revision, renderings: Iterable[Variation], dates: list[str]
) -> bool:
    """Return whether the stored objects differ from the proposed ones in a part that all renderings agree on."""
    first, others = _by_name(proposed), iter(renderings)
    rest = VolatileParts(dates=dates).excuse(_by_name(stored), first, first)
    while not json_equal(rest, first):
        if not (other := next(others, None)):
            return True
        # A password that an upgrade keeps and an install lacks must not hide a change elsewhere in the same text.
        parts = VolatileParts(by_words=other.is_install, is_like_other=other.is_install and stored.is_install)
        rest = parts.excuse(rest, first, _by_name(other.revision))
    return False


def without_nulls(value: Any) -> Any:
    """Return a copy of the value without the mapping keys whose value is None, at any depth."""
    if isinstance(value, dict):
        return {key: without_nulls(child) for key, child in value.items() if child is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def _by_name(revision: Revision) -> Object:
    """Return the objects and hooks by kind, namespace and name, with the data of Secrets decoded."""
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
    """Return the content of each file that may be run as a template: any file but CRDs and documentation."""
    own = {file["name"]: base64.b64decode(file["data"] or "") for file in revision.body["chart"].get("files") or []}
    return [text for name, text in {**own, **chart.files}.items() if not _NO_TEMPLATE.fullmatch(name)]


def _comparable_parts(chart: Object) -> tuple[Any, ...]:
    """Return the parts of a stored chart to compare: its metadata without the version, its schema and its files.

    The files' times, which Helm 4 adds, are left out. So is the lock file, which contains a time.
    """
    files = {file["name"]: file["data"] or "" for key in ("templates", "files") for file in chart.get(key) or []}
    files.pop("requirements.lock", None)
    return {**chart["metadata"], "version": None}, chart.get("schema"), files
