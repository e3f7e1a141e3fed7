# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: plan
short_description: Summarize the changes in registered results, for a person to approve
version_added: 0.3.0
author: Windlass contributors (@windlass)
description:
  - Makes one report from registered results. In check mode it lists what a real run would change, and after a real
    run it lists what was changed.
  - The report lists deletions, recreations and restarts first, then updates with a line for each changed field, then
    creations.
  - Without diff mode, the report shows the values of only the fields C(image) and C(replicas). It never shows a
    Secret's values.
  - The callback C(windlass.cluster.plan) makes the same report for a whole run.
options:
  _input:
    description:
      - A registered result, or a list of registered results in the order in which their tasks ran.
      - The registered result of a task with a loop is accepted too.
    type: raw
    required: true
"""

EXAMPLES = r"""
- name: Preview what applying a ConfigMap would change
  windlass.cluster.k8s_apply:
    namespace: shop
    definition: {apiVersion: v1, kind: ConfigMap, metadata: {name: planned}, data: {level: debug}}
  check_mode: true
  diff: true
  register: apps

- name: Keep the report as an artifact of the AWX job
  ansible.builtin.set_stats:
    data:
      plan: "{{ [apps] | windlass.cluster.plan }}"

- name: Continue only if everything was checked and nothing would be deleted
  ansible.builtin.assert:
    that: plan.counts.delete == 0 and plan.counts.not_checked == 0
    fail_msg: "{{ plan.text }}"
  vars:
    plan: "{{ apps | windlass.cluster.plan }}"
"""

RETURN = r"""
_value:
  description: The report as plain text and as Markdown, and the number of changes of each type.
  type: dict
  contains:
    text: {description: The whole report as plain text., type: str}
    markdown: {description: "The report as Markdown, cut to at most 60,000 bytes to fit a pull request.", type: str}
    counts:
      description:
        - The number of objects or tasks under each of the keys C(create), C(update), C(delete), C(restart),
          C(unchanged) and C(not_checked).
        - A recreated object counts in both C(delete) and C(create). A command counts in C(update).
      type: dict
"""

from collections.abc import Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleFilterError

from ..module_utils.kube.objects import mappings
from ..plugin_utils.arguments import as_plain_data
from ..plugin_utils.plan.collect import Origin, RunPlan, is_empty_loop, plan_in
from ..plugin_utils.plan.render import as_markdown, as_text

# Only these are read. The rest of a result may be large, and reading a deprecated value would print a warning.
_KEYS = ("plan", "changed", "failed", "skipped", "unreachable", "reason", "false_condition")


def plan(results: Any) -> dict[str, Any]:
    """Return the report of registered results, as `text`, `markdown` and `counts`."""
    found: dict[str, dict[str, Any]] = {}
    for number, result in enumerate(_flattened(results), 1):
        if not (isinstance(result, Mapping) and any(key in result for key in ("changed", "failed", "skipped"))):
            raise AnsibleFilterError(
                f"plan takes registered results, such as [apps, ingress], and number {number} is not one. "
                "Give the whole result, without quotes."
            )
        for suffix, item in _items(result):
            found[f"result {number}{suffix}"] = as_plain_data({key: item[key] for key in _KEYS if key in item})
    # Only this collection's results say whether they come from check mode.
    modes = {own.get("check_mode") for own in map(plan_in, found.values()) if own}
    merged = RunPlan(check_mode=False not in modes)
    for label, result in found.items():
        merged.add(result, Origin(label, label, check_mode=modes != {False}))
    return {"text": as_text(merged), "markdown": as_markdown(merged), "counts": merged.counts}


def _items(result: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """Return a loop's results, or else the result itself, each with a suffix for its label.

    A loop item is labelled by its position, because its value may be a secret.
    """
    items = [item for item in mappings(result.get("results")) if "ansible_loop_var" in item]
    if items or is_empty_loop(result):
        return [(f", item {number}", item) for number, item in enumerate(items, 1)]
    return [("", result)]


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _flattened(item)
    else:
        yield value


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"plan": plan}
