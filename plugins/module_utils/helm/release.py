"""Bring one release to what a task asks for."""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..cluster.session import Session
from ..errors import ApiError, ExternalError, Failure, InvalidArguments
from ..manifests.redact import text_leaves
from ..task import Task
from ..text import clip, mask, parse_timestamp, some
from ..wait.options import WaitOptions
from ..wait.waiter import Waiter
from ..write.report import Report
from ..write.writer import Writer
from . import compare
from .charts import UnknownRepository, local_chart
from .objects import ReleaseObjects, is_kept
from .proxy import proxy_to
from .runner import Helm, flags, named_as_flags
from .storage import ReleaseStorage, Revision
from .supervisor import Supervisor, targets_of, workloads_of
from .values import Values

_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
# Helm gets this much longer than our waiter, which can say why time ran out.
_SECONDS_FOR_DIAGNOSIS = 5
_NEEDED_VERSIONS = {
    "reset_then_reuse_values": (3, 14),
    "skip_schema_validation": (3, 16),
    "take_ownership": (3, 17),
    "server_side": (4, 0),
    "force_conflicts": (4, 0),
}


class Release:
    """Installs, upgrades or uninstalls one Helm release. `result` is right at any moment, also after a failure."""

    def __init__(self, task: Task, session: Session, helm: Helm) -> None:
        self._params = params = task.params
        self._session = session
        self._helm = helm
        self._storage = ReleaseStorage(session.client, params["release_namespace"], params["release_name"])
        self._objects = ReleaseObjects(session, self._storage)
        self._report = Report(params, task.diff_mode)
        timeout = seconds_in(params["timeout"] or params["wait_timeout"] or "5m")
        self._wait_options = WaitOptions.from_options({**params, "wait_timeout": timeout})
        self._waits = params["wait"] or params["atomic"]
        self._changed = False
        self._revision: Revision | None = None
        self._keys: dict[str, Any] = {**helm.not_run([]), "differences": [], "drift": []}

    @property
    def result(self) -> dict[str, Any]:
        objects = self._report.by_outcome()
        status = self._revision and self._revision.summary(self._params["show_secrets"])
        return {**objects, **self._keys, "changed": self._changed or objects["changed"], "status": status}

    def deploy(self) -> None:
        params, helm = self._params, self._helm
        helm.require((3, 13), "The module helm")
        for option in filter(params.get, _NEEDED_VERSIONS):
            helm.require(_NEEDED_VERSIONS[option], option)
        values = Values.from_options(params, params["request_timeout"])
        self._hide(values.tree)
        newest = self._read()
        self._check_not_pending(newest)
        try:
            chart = local_chart(helm, params, params["insecure_skip_tls_verify"])
        except UnknownRepository as unknown:
            if not self._session.check_mode:
                raise
            self._session.warn(f"{unknown.msg} A real run fails unless an earlier task adds it.")
            self._changed = True
            return
        subcharts = compare.subcharts_of(chart)
        label = compare.subcharts_label(subcharts, newest.number + 1 if newest else 1)
        is_reinstall = bool(newest and newest.status == "uninstalled")
        arguments = self._upgrade_arguments(chart, values, label, is_reinstall)
        self._keys.update(helm.not_run(arguments))

        proposed, current = None, None if is_reinstall else newest
        if newest and newest.status == "deployed":
            proposed = self._dry_run(arguments, values)
            self._keys["differences"] = self._differences(
                newest, proposed, subcharts, lambda: self._dry_run(arguments, values)
            )
            if not (self._keys["differences"] or params["force"]):
                self._keep(newest)
                return
        elif current:
            current = self._storage.newest("deployed") or current
        if self._session.check_mode:
            self._predict(current, proposed or self._first_rendering(newest, arguments, chart, values))
            return
        if newest and newest.is_pending:
            # Only now, so that a bad chart changes nothing.
            self._template(chart, values)
            self._storage.fail_if_pending(newest.number, "Interrupted")
            self._changed = True
        with self._reporting_changes(current):
            self._upgrade(arguments, values, is_first=current is None)

    def remove(self) -> None:
        params, newest = self._params, self._read()
        arguments = self._uninstall_arguments(params["wait"], keep_history=not params["purge"])
        self._keys.update(self._helm.not_run(arguments))
        if not newest or (newest.status == "uninstalled" and not params["purge"]):
            return
        current = None if newest.status == "uninstalled" else newest
        if self._session.check_mode:
            self._predict(current, None)
            return
        with self._reporting_changes(current):
            self._run(self._supervisor(), f"uninstall {self._storage}", arguments)

    def _read(self) -> Revision | None:
        self._revision = revision = self._storage.newest()
        if revision:
            revision.hide_secrets()
            self._hide(revision.values)
        return revision

    def _hide(self, values: Any) -> None:
        if not self._params["show_secrets"]:
            self._helm.secrets |= text_leaves(values)

    def _check_not_pending(self, newest: Revision | None) -> None:
        """Fail if another Helm operation is pending, unless it is older than `recover_pending_after`."""
        if not (newest and newest.is_pending):
            return
        since = newest.body["info"].get("deleted") or newest.body["info"]["last_deployed"]
        began = parse_timestamp(since)
        age, limit = max(time.time() - began.timestamp(), 0), self._params["recover_pending_after"]
        if limit is None or age < limit:
            raise Failure(
                "ReleasePending",
                f"The {self._storage} has been {newest.status} since {began.isoformat()}, for {age:.0f} s. If no Helm "
                "is at work on it, set recover_pending_after to fewer seconds than that.",
            )

    def _differences(
        self, stored: Revision, proposed: Revision, subcharts: dict[str, str], render: Callable[[], Revision]
    ) -> list[str]:
        if found := compare.differences(stored, proposed):
            return found
        label = stored.labels.get(compare.SUBCHARTS_LABEL, "")
        is_recorded = label.startswith(f"{stored.number}-")
        if is_recorded and label != compare.subcharts_label(subcharts, stored.number):
            return ["chart"]
        has_subcharts = subcharts or re.search(
            r"^# Source: [^/]+/charts/", stored.body.get("manifest", ""), re.MULTILINE
        )
        if not (self._params["post_renderer"] or (has_subcharts and not is_recorded)):
            return []
        # Only the output can tell, less what is random in it or follows the clock.
        old, first = compare.rendered(stored), compare.rendered(proposed)
        if old == first:
            return []
        time.sleep(1)
        return ["chart"] if compare.differs_beyond_chance(old, first, compare.rendered(render())) else []

    def _keep(self, revision: Revision) -> None:
        params, corrects = self._params, self._params["correct_drift"]
        report = self._report if corrects else Report(params, diff_mode=False)
        try:
            self._objects.correct_drift(revision, report, dry_run=self._session.check_mode or not corrects)
        except ApiError as error:
            if corrects:
                raise
            self._session.warn(f"The {self._storage} may have drifted further. {error.msg}")
        finally:
            self._keys["drift"] = drift = sorted(str(change.ref) for change in report.changes if change.changed)
        if drift and not corrects:
            self._session.warn(f"The {self._storage} has drifted, and correct_drift is off: {some(drift)}.")
        elif self._waits and not self._session.check_mode:
            workloads = workloads_of(self._objects.of(revision), params["wait_for_jobs"])
            if existing := list(self._objects.live(workloads)):
                Waiter(self._session, self._wait_options).wait(targets_of(existing))

    def _predict(self, current: Revision | None, proposed: Revision | None) -> None:
        """Report what an upgrade from `current` to `proposed` would do to the objects. This is check mode's result."""
        forces = self._params["force_conflicts"] or self._params["force"]
        self._objects.predict(current, proposed, self._report, forces, self._params["create_namespace"])
        self._changed = True
        if proposed and proposed.number and not self._revision:
            self._revision = proposed

    def _dry_run(self, arguments: list[str], values: Values) -> Revision:
        separator = arguments.index("--")
        options = [
            "--dry-run=server",
            "--output=json",
            *([] if self._session.check_mode else ["--disable-openapi-validation"]),
        ]
        with proxy_to(self._session.client) as variables:
            arguments = [*arguments[:separator], *options, *arguments[separator:]]
            output = self._helm.run(f"render {self._storage}", arguments, values.stdin, variables)
        revision = Revision(json.loads(output.stdout[output.stdout.find("{") :]))
        revision.hide_secrets()
        return revision

    def _first_rendering(
        self, newest: Revision | None, arguments: list[str], chart: Path, values: Values
    ) -> Revision | None:
        """Render the chart by Helm's dry run, or offline where that refuses: a pending release, or a missing CRD."""
        try:
            return self._dry_run(arguments, values)
        except Failure as failure:
            lacks_crd = isinstance(failure, ExternalError) and "ensure CRDs are installed first" in failure.explanation
            if not (lacks_crd or (newest and newest.is_pending)):
                raise
        self._session.warn(f"Helm cannot dry-run the {self._storage} yet, so it was rendered without the cluster.")
        return self._template(chart, values)

    def _template(self, chart: Path, values: Values) -> Revision:
        storage, version = self._storage, self._session.client.server_version()["gitVersion"]
        options = {
            "namespace": storage.namespace,
            "kube-version": version,
            "no-hooks": True,
            **self._rendering_options(),
        }
        arguments = ["template", *flags(options), *values.flags, "--", storage.name, str(chart)]
        manifest = self._helm.run(f"render {storage}", arguments, values.stdin).stdout
        revision = Revision({"name": storage.name, "version": 0, "manifest": manifest})
        revision.hide_secrets()
        return revision

    def _upgrade(self, arguments: list[str], values: Values, is_first: bool) -> None:
        params, supervisor = self._params, self._supervisor()
        try:
            self._run(supervisor, f"{'install' if is_first else 'upgrade'} {self._storage}", arguments, values.stdin)
        except Failure as failure:
            if supervisor.revision:
                try:
                    if params["cleanup_on_fail"] and not is_first:
                        self._delete_created(supervisor)
                    failure.msg += f"\n{self._undo(is_first) if params['atomic'] else 'The release is left as failed.'}"
                except Failure as second:
                    failure.msg += f"\nUndoing it failed too. {' '.join(second.msg.splitlines()[:2])}"
            raise

    def _undo(self, is_first: bool) -> str:
        """Not left to Helm, whose interrupted upgrade would go on beside its own rollback."""
        self._session.progress(f"undoing the failed {self._storage}")
        good = None if is_first else self._storage.newest("deployed", "superseded")
        if good:
            options = {**self._writing_options(wait=True), **self._conflict_options()}
            options.update({"wait-for-jobs": self._params["wait_for_jobs"], "history-max": self._params["history_max"]})
            self._run(
                self._supervisor(),
                "roll back",
                ["rollback", *flags(options), "--", self._storage.name, str(good.number)],
            )
            return f"Rolled back to revision {good.number}."
        if not is_first:
            return "The release is left as failed, since no revision of it has succeeded."
        self._run(self._supervisor(), "uninstall", self._uninstall_arguments(wait=True, keep_history=False))
        return "The release was uninstalled."

    def _delete_created(self, supervisor: Supervisor) -> None:
        """Helm does this only after a failure of its own."""
        writer = Writer(self._session.client, dry_run=False)
        for ref, obj in self._objects.of(supervisor.revision).items():
            if ref.path in supervisor.created and not is_kept(obj):
                writer.delete(ref, {})

    def _supervisor(self) -> Supervisor:
        return Supervisor(self._session, self._storage, self._wait_options, self._waits, self._params["wait_for_jobs"])

    def _run(self, supervisor: Supervisor, action: str, arguments: list[str], stdin: bytes = b"") -> None:
        description = "Interrupted"
        try:
            self._keys.update(self._helm.result(supervisor.run(self._helm, action, arguments, stdin)))
        except Failure as failure:
            description = clip(mask(failure.msg, self._helm.secrets).partition("\n")[0])
            raise
        finally:
            self._changed |= supervisor.changed
            if supervisor.revision:
                with contextlib.suppress(Failure):
                    self._storage.fail_if_pending(supervisor.revision.number, description)

    @contextlib.contextmanager
    def _reporting_changes(self, current: Revision | None) -> Iterator[None]:
        def report() -> None:
            newest = self._read()
            self._objects.report_changes(
                before, newest if newest and newest.status != "uninstalled" else None, self._report
            )

        before = self._objects.live(list(self._objects.of(current)))
        try:
            yield
        except Failure:
            with contextlib.suppress(Failure):
                if self._changed:
                    report()
            raise
        report()

    def _upgrade_arguments(self, chart: Path, values: Values, label: str, is_reinstall: bool) -> list[str]:
        params = self._params
        options = {
            **self._writing_options(self._waits),
            **self._conflict_options(),
            **self._rendering_options(),
            **named_as_flags(params, "create_namespace", "skip_crds", "take_ownership"),
            "wait-for-jobs": self._waits and params["wait_for_jobs"],
            "labels": f"{compare.SUBCHARTS_LABEL}={label}",
        }
        if is_reinstall:
            verb = ["install", "--replace"]
        else:
            verb = ["upgrade", "--install"]
            names = ("reset_values", "reuse_values", "reset_then_reuse_values", "history_max", "cleanup_on_fail")
            options.update(named_as_flags(params, *names))
        return [*verb, *flags(options), *values.flags, "--", self._storage.name, str(chart)]

    def _uninstall_arguments(self, wait: bool, keep_history: bool) -> list[str]:
        return [
            "uninstall",
            *flags({**self._writing_options(wait), "keep-history": keep_history}),
            "--",
            self._storage.name,
        ]

    def _writing_options(self, wait: bool) -> dict[str, Any]:
        timeout = f"{self._wait_options.timeout + _SECONDS_FOR_DIAGNOSIS:.0f}s"
        return {
            "namespace": self._storage.namespace,
            "wait": wait,
            "timeout": timeout,
            "no-hooks": self._params["disable_hook"],
        }

    def _conflict_options(self) -> dict[str, Any]:
        params = self._params
        if params["force"]:
            return {"force": True} if self._helm.version < (4,) else {"force-replace": True, "server-side": "false"}
        return {"server-side": params["server_side"], "force-conflicts": params["force_conflicts"]}

    def _rendering_options(self) -> dict[str, Any]:
        return named_as_flags(self._params, "post_renderer", "skip_schema_validation")


def seconds_in(duration: str) -> float:
    """A Go duration, or a plain number of seconds."""
    parts = re.findall(r"(\d*\.?\d+)(ms|h|m|s|$)", duration := duration.strip())
    if not parts or "".join(map("".join, parts)) != duration:
        raise InvalidArguments(f"The timeout {duration!r} must be a duration such as 90s, 5m or 1h30m.")
    return sum(float(number) * _UNITS.get(unit, 1) for number, unit in parts)
