"""Build Helm's command lines from the options of the module `helm`."""

from __future__ import annotations

import re
from typing import Any

from ..errors import InvalidArguments
from . import compare
from .chart_files import Chart
from .runner import Helm, flags, named_as_flags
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


class ReleaseCommands:
    """A builder of the arguments of each Helm command for one release. `timeout` is in seconds."""

    def __init__(self, helm: Helm, params: dict[str, Any]) -> None:
        self._helm, self._params = helm, params
        self._name = params["release_name"]
        self.timeout = seconds_in(params["timeout"] or params["wait_timeout"] or "5m")
        self.waits = params["wait"] or params["atomic"]

    def reuses(self, values: Values) -> bool:
        """Return whether an upgrade starts from the last revision's values.

        Without `reset_values`, Helm also does so when it is given no values.
        """
        params = self._params
        is_asked = params["reuse_values"] or params["reset_then_reuse_values"]
        return not params["reset_values"] and bool(is_asked or not values.tree)

    def check_version(self) -> None:
        """Fail if Helm is too old for this module, or for an option that the task sets."""
        self._helm.require((3, 13), "The module helm")
        for option in filter(self._params.get, _NEEDED_VERSIONS):
            self._helm.require(_NEEDED_VERSIONS[option], option)

    def deploy(self, chart: Chart, values: Values, number: int, reinstall: bool, **more: Any) -> list[str]:
        """Return the arguments that install or upgrade the release as revision `number`.

        With `reinstall`, the command is an install whatever the history holds. `more` are extra flags.
        """
        params = self._params
        labels = compare.labels_for(chart, bool(params["post_renderer"]))
        options = {
            **self._writing_options(self.waits),
            **self._conflict_options(),
            **self._rendering_options(),
            **named_as_flags(params, "create_namespace", "skip_crds", "take_ownership"),
            "wait-for-jobs": self.waits and params["wait_for_jobs"],
            "labels": ",".join(f"{key}={number}-{value}" for key, value in labels.items()),
        }
        if not reinstall:
            names = ("reset_values", "reuse_values", "reset_then_reuse_values", "history_max", "cleanup_on_fail")
            options.update(named_as_flags(params, *names))
        verb = ["install", "--replace"] if reinstall else ["upgrade", "--install"]
        return [*verb, *flags({**options, **more}), *values.flags, "--", self._name, str(chart.path)]

    def template(self, path: str, values: Values, **more: Any) -> list[str]:
        """Return the arguments of `helm template` for the chart at `path`. `more` are extra flags."""
        options = {"namespace": self._params["release_namespace"], **more}
        return ["template", *flags(options), *values.flags, "--", self._name, path]

    def rollback(self, number: int, wait: bool) -> list[str]:
        """Return the arguments of `helm rollback` to revision `number`."""
        options = {**self._writing_options(wait), **self._conflict_options()}
        options.update(named_as_flags(self._params, "wait_for_jobs", "history_max"))
        return ["rollback", *flags(options), "--", self._name, str(number)]

    def uninstall(self, wait: bool, keep_history: bool) -> list[str]:
        """Return the arguments of `helm uninstall`."""
        return ["uninstall", *flags({**self._writing_options(wait), "keep-history": keep_history}), "--", self._name]

    def _writing_options(self, wait: bool) -> dict[str, Any]:
        return {
            "namespace": self._params["release_namespace"],
            "wait": wait,
            "timeout": f"{self.timeout + _SECONDS_FOR_DIAGNOSIS:.0f}s",
            "no-hooks": self._params["disable_hook"],
        }

    def _conflict_options(self) -> dict[str, Any]:
        params = self._params
        if params["force"]:
            return {"force": True} if self._helm.version < (4,) else {"force-replace": True, "server-side": "false"}
        # "auto" is Helm's default, and `helm install` does not accept it as a value.
        server_side = None if params["server_side"] == "auto" else params["server_side"]
        return {"server-side": server_side, "force-conflicts": params["force_conflicts"]}

    def _rendering_options(self) -> dict[str, Any]:
        return named_as_flags(self._params, "post_renderer", "skip_schema_validation")


def seconds_in(duration: str) -> float:
    """Return the seconds in a Go duration such as 1h30m. A plain number counts as seconds."""
    parts = re.findall(r"(\d*\.?\d+)(ms|h|m|s|$)", duration := duration.strip())
    if not parts or "".join(map("".join, parts)) != duration:
        raise InvalidArguments(f"The timeout {duration!r} must be a duration such as 90s, 5m or 1h30m.")
    return sum(float(number) * _UNITS.get(unit, 1) for number, unit in parts)
