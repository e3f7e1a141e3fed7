"""Whether a task's inputs are those of a stored revision, without being misled by what is random in the templates."""

from __future__ import annotations

import base64
import json
import re
import time
from collections.abc import Iterable, Sequence
from typing import Any

from ansible.module_utils.common.dict_transformations import dict_merge

from ..kube.objects import Object, dig
from ..manifests.compare import same
from .chart_files import Chart
from .storage import Revision

SUBCHARTS_LABEL = "windlass.cluster/subcharts"
POST_RENDERER_LABEL = "windlass.cluster/post-renderer"
# What lets a rendering change though all that is stored is the same: the cluster, a subchart's file that its hash
# leaves out, and a number so large that a template prints it differently if it comes from a flag.
_UNSTORED_INPUT = re.compile(rb"\blookup\b|Capabilities")
_NO_TEMPLATE = re.compile(r"(charts/[^/]+/)*crds/.*|.*\.md")
_FILE_INPUT = re.compile(rb"\.Files\b")
_LARGE_NUMBER = re.compile(r"[\[ ]-?\d{7,}[],}]")


def labels_for(chart: Chart, has_post_renderer: bool) -> dict[str, str]:
    """The inputs that Helm does not store, as labels for a revision."""
    return {SUBCHARTS_LABEL: chart.subcharts_hash, POST_RENDERER_LABEL: str(has_post_renderer).lower()}


def differences(
    stored: Revision, proposed: Revision, chart: Chart, has_post_renderer: bool, renderings: Iterable[Revision]
) -> list[str]:
    """Return the names of what differs. `renderings` are further ones, made only if the inputs cannot tell."""
    old, new = stored.body["chart"], proposed.body["chart"]
    # With --reuse-values, Helm folds the previous values into the chart's own.
    defaults = [
        without_nulls(dict_merge(found.body["chart"].get("values") or {}, proposed.values))
        for found in (stored, proposed)
    ]
    is_same_values, labels = same(stored.values, proposed.values), labels_for(chart, has_post_renderer)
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
    values, sources = json.dumps(proposed.values), _sources(chart, proposed)
    subchart_templates = (content for name, content in chart.files.items() if name.startswith("charts/"))
    has_unstored_input = (
        has_post_renderer
        or not all(map(stored.label, labels))
        or any(map(_UNSTORED_INPUT.search, [*sources, values.encode()]))
        or any(map(_FILE_INPUT.search, subchart_templates))
        or _LARGE_NUMBER.search(values)
    )
    uses_clock = any(re.search(rb"\bnow\b", source) for source in [*sources, values.encode()])
    return ["chart"] if has_unstored_input and _renders_otherwise(stored, proposed, renderings, uses_clock) else []


def differs_in_stable_fields(stored: Any, renderings: Sequence[Any], dates: Sequence[str] = ()) -> bool:
    """Whether the renderings agree on something that the stored one has otherwise, other than a text with a date."""
    first = renderings[0]
    if all(isinstance(value, dict) for value in (stored, *renderings)):
        shared = set(first).intersection(*renderings)
        # A name with a random part is another in each rendering, and stands for one that seems to be dropped.
        renamed = min(len(rendering) for rendering in renderings) - len(shared)
        return len(set(stored).difference(*renderings)) > renamed or any(
            key not in stored or differs_in_stable_fields(stored[key], [found[key] for found in renderings], dates)
            for key in shared
        )
    if all(isinstance(value, list) and len(value) == len(first) for value in renderings) and isinstance(stored, list):
        return len(stored) != len(first) or any(
            differs_in_stable_fields(item, others, dates) for item, *others in zip(stored, *renderings)
        )
    is_stable = all(same(first, other) for other in renderings) and not any(date in str(first) for date in dates)
    return is_stable and not same(stored, first)


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(child) for key, child in value.items() if child is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def _renders_otherwise(stored: Revision, proposed: Revision, others: Iterable[Revision], uses_clock: bool) -> bool:
    """Whether a difference from the stored objects is in every rendering."""
    year = time.localtime().tm_year
    # The renderings are only a second apart, so a date is known by its year. The next is that of an expiry.
    dates = [str(year), str(year + 1)] if uses_clock else []
    old, renderings, others = _by_name(stored), [_by_name(proposed)], iter(others)
    while differs_in_stable_fields(old, renderings, dates):
        if (other := next(others, None)) is None:
            return True
        renderings.append(_by_name(other))
    return False


def _by_name(revision: Revision) -> Object:
    objects = (*revision.objects, *revision.hooks)
    return {f"{obj['kind']} {dig(obj, 'metadata', 'namespace')} {dig(obj, 'metadata', 'name')}": obj for obj in objects}


def _sources(chart: Chart, revision: Revision) -> list[bytes]:
    """All that may be run as a template: any file but CRDs and documentation."""
    own = {file["name"]: base64.b64decode(file["data"] or "") for file in revision.body["chart"].get("files") or []}
    return [text for name, text in {**own, **chart.files}.items() if not _NO_TEMPLATE.fullmatch(name)]


def _content(chart: Object) -> tuple[Any, ...]:
    """Helm 4 adds the files' times, and a lock file has one of its own."""
    files = {file["name"]: file["data"] or "" for key in ("templates", "files") for file in chart.get(key) or []}
    files.pop("requirements.lock", None)
    return {**chart["metadata"], "version": None}, chart.get("schema"), files
