# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: plan
type: aggregate
short_description: Print a summary of a run's changes, for a person to approve
version_added: 0.3.0
author: Windlass contributors (@windlass)
description:
  - Prints one report at the end of the run. In check mode it lists what a real run would change, and after a real
    run it lists what was changed.
  - The report lists deletions, recreations and restarts first, then updates with a line for each changed field, then
    creations.
  - Without diff mode, the report shows the values of only the fields C(image) and C(replicas). It never shows a
    Secret's values.
  - The filter C(windlass.cluster.plan) makes the same report from registered results.
requirements:
  - Enable this callback with C(ANSIBLE_CALLBACKS_ENABLED=windlass.cluster.plan), or with C(callbacks_enabled) in
    C(ansible.cfg).
options:
  file:
    description:
      - The path of a file to which the report is also written, as Markdown of at most 60,000 bytes.
      - As soon as the playbook has loaded, the file is overwritten with a notice that there is no plan. The report
        replaces that notice when the run ends.
    type: str
    env: [{name: WINDLASS_PLAN_FILE}]
    ini: [{section: callback_windlass_plan, key: file}]
"""

import functools
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path
from typing import Any

from ansible import context
from ansible.plugins.callback import CallbackBase

from ..module_utils.task import Result
from ..module_utils.text import join_some
from ..plugin_utils import compat
from ..plugin_utils.plan.collect import Origin, RunPlan, is_empty_loop, plan_in
from ..plugin_utils.plan.render import as_markdown, as_text

_OURS = "windlass.cluster."
_K3S_TASKS = Path(__file__).resolve().parents[2] / "roles/k3s_install/tasks"
_K3S_ENTRY_POINTS = ("main", "backup", "restore", "rotate")
# Ansible's own actions that change nothing but the run itself.
_READ_ONLY_BUILTINS = (
    *("add_host", "assert", "debug", "fail", "gather_facts", "group_by", "include_vars", "meta", "pause"),
    *("set_fact", "set_stats", "setup", "validate_argument_spec", "wait_for", "wait_for_connection"),
)
_UNFINISHED = "## There is no plan\n\nThe run has not ended, or was interrupted.\n"


class CallbackModule(CallbackBase):
    """The callback that collects every task's result into a RunPlan, and prints it when the run ends."""

    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "windlass.cluster.plan"
    CALLBACK_NEEDS_ENABLED = True

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._plan = RunPlan(check_mode=bool(context.CLIARGS.get("check")))
        self._play = ""
        self._plays_without_hosts: dict[str, None] = {}
        self._skipped_others: dict[str, str] = {}
        # A `meta: end_*` task has no result unless it is skipped, so its starts are counted against its skips.
        self._endings: Counter[Origin] = Counter()
        self._items_seen: Counter[tuple[str, str]] = Counter()
        # The role k3s_install reports its plan when it is done. Until then, its changed steps are kept here by host, in
        # case it never finishes.
        self._k3s_steps: dict[str, list[tuple[Result, Origin]]] = defaultdict(list)

    def v2_playbook_on_start(self, playbook: Any) -> None:
        self._write(_UNFINISHED)

    def v2_playbook_on_play_start(self, play: Any) -> None:
        self._play = play.get_name()

    def v2_playbook_on_no_hosts_matched(self) -> None:
        self._plays_without_hosts[f'"{self._play}"'] = None

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        if _ends_early(task):
            self._endings[_origin(task, "", "")] += 1

    def v2_runner_on_ok(self, result: Any) -> None:
        self._add_task(result)

    def v2_runner_on_skipped(self, result: Any) -> None:
        if _ends_early(task := compat.task_host_and_result(result)[0]):
            self._endings[_origin(task, "", "")] -= 1
        self._add_task(result, skipped=True)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._add_task(result, failed=True)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._add_task(result, unreachable=True)

    def v2_runner_item_on_ok(self, result: Any) -> None:
        self._add_item(result)

    def v2_runner_item_on_skipped(self, result: Any) -> None:
        self._add_item(result, skipped=True)

    def v2_runner_item_on_failed(self, result: Any) -> None:
        self._add_item(result, failed=True)

    def v2_runner_retry(self, result: Any) -> None:
        """Add the changes of an attempt that is retried.

        A task's result is only that of its last attempt, which finds unchanged what an earlier attempt changed.
        """
        task, host, given = compat.task_host_and_result(result)
        self._plan.add_changes(given, _origin(task, host, ""))

    def v2_playbook_on_stats(self, stats: Any) -> None:
        plan = self._plan
        while self._k3s_steps:
            for step in self._k3s_steps.popitem()[1]:
                plan.add(*step)
        for origin in (origin for origin in +self._endings if origin.check_mode):
            plan.add_task("not_checked", origin, "It ends the play or role, so the tasks after it were not checked.")
        if names := list(self._skipped_others.values()):
            origin = Origin("other tasks that a condition skipped", "others", check_mode=True)
            plan.add_task("not_checked", origin, f"{join_some(names, 10)}.")
        stopped = sorted(host for host in stats.processed if stats.failures.get(host) or stats.dark.get(host))
        caveats = {
            "The run stopped early on {}, so later tasks are not in this report.": stopped,
            "No host matched the play {}.": list(self._plays_without_hosts),
            "What {} left out is not in this report.": _narrowing_flags(),
        }
        plan.caveats = [text.format(join_some(names)) for text, names in caveats.items() if names]
        self._display.display(as_text(plan))
        self._write(as_markdown(plan))

    def _add_task(self, outcome: Any, **flags: bool) -> None:
        """Add a task's result, unless it is a loop.

        A loop's items are added one by one, because the loop's own result may not say which of them failed.
        """
        task, host, given = compat.task_host_and_result(outcome)
        if not self._items_seen.pop((compat.task_id(task), host), 0) and not is_empty_loop({**given, **flags}):
            self._add(task, {**given, **flags}, _origin(task, host, ""))

    def _add_item(self, outcome: Any, **flags: bool) -> None:
        task, host, given = compat.task_host_and_result(outcome)
        key = compat.task_id(task), host
        self._items_seen[key] += 1
        self._add(task, {**given, **flags}, _origin(task, host, f", item {self._items_seen[key]}"))

    def _add(self, task: Any, result: Result, origin: Origin) -> None:
        action = str(task.resolved_action or task.action)
        is_ignored = task.ignore_unreachable if result.get("unreachable") else task.ignore_errors
        if (result.get("failed") or result.get("unreachable")) and not is_ignored:
            self._plan.add(result, origin)
        elif _is_k3s_step(task.get_path()):
            self._add_k3s_step(result, origin)
        elif _only_reads(action):
            return
        elif action.startswith(_OURS) or plan_in(result):
            self._plan.add(result, origin)
        else:
            self._add_other(task, result, origin)

    def _add_other(self, task: Any, result: Result, origin: Origin) -> None:
        """Add another collection's task. Tasks that a condition skips share one entry, because roles skip many."""
        if result.get("skipped") and not origin.check_mode:
            return
        if "false_condition" in result:
            self._skipped_others[compat.task_id(task)] = _title(task)
        elif any(map(result.get, ("changed", "failed", "unreachable", "skipped"))):
            self._plan.add(result, origin)

    def _add_k3s_step(self, result: Result, origin: Origin) -> None:
        plan = plan_in(result)
        if plan and plan["targets"]:
            for host in plan.get("hosts", ()):
                self._k3s_steps.pop(host, None)
            self._plan.add(result, origin)
        elif result.get("changed"):
            self._k3s_steps[origin.host].append(({"changed": True}, origin))

    def _write(self, markdown: str) -> None:
        if name := self.get_option("file"):
            try:
                Path(name).expanduser().write_text(markdown, encoding="utf-8")
            except OSError as error:
                self._display.error(f"The plan cannot be written to {name}: {error.strerror}.")


def _origin(task: Any, host: str, suffix: str) -> Origin:
    return Origin(f"task {_title(task)}{suffix}", (compat.task_id(task), suffix), bool(task.check_mode), host)


def _title(task: Any) -> str:
    """Return a task's quoted name or, with `no_log`, its location, because the name may hold a variable's value."""
    return f"at {Path(task.get_path()).name}" if task.no_log else f'"{task.get_name()}"'


def _ends_early(task: Any) -> bool:
    return _short_name(task.action) == "meta" and str(task.args.get("_raw_params")).startswith("end_")


def _short_name(action: str) -> str:
    return action.removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")


@functools.cache
def _only_reads(action: str) -> bool:
    if not action.startswith(_OURS):
        return _short_name(action) in _READ_ONLY_BUILTINS
    module = getattr(import_module(f"..modules.{action.removeprefix(_OURS)}", __package__), "MODULE", None)
    return bool(module and module.read_only)


@functools.cache
def _is_k3s_step(location: str) -> bool:
    path = Path(location.rpartition(":")[0]).resolve()
    return path.parent == _K3S_TASKS and path.stem not in _K3S_ENTRY_POINTS


def _narrowing_flags() -> list[str]:
    given = context.CLIARGS
    flags = {
        "--tags": set(given.get("tags") or ()) - {"all"},
        "--skip-tags": given.get("skip_tags"),
        "--limit": given.get("subset"),
        "--start-at-task": given.get("start_at_task"),
    }
    return [flag for flag, value in flags.items() if value]
