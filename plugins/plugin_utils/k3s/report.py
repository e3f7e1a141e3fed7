"""The role's plan in the shape that the `plan` filter and callback read."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.k3s.schema import HostPlan
from ...module_utils.manifests.diffs import unified
from ...module_utils.plan import Action, TaskPlan
from ...module_utils.task import Result
from ...module_utils.text import mask
from . import archives
from .plan import ClusterPlan
from .topology import Cluster


def report_of(cluster: Cluster, plan: ClusterPlan, check_mode: bool, diff_mode: bool) -> Result:
    """Return a result's `plan`, with an entry for each host and for each archive."""
    report = TaskPlan()
    target = report.target("k3s")
    installed = {host.name for host in cluster.all_hosts if host.versions}
    for name, fields in plan["hosts"].items():
        own = HostPlan.from_dict(fields)
        if action := _action(own, name in installed):
            lines = list(_lines(own, diff_mode)) if action != "create" else []
            target.add(action, f"k3s on {name}", lines, [mask(own.summary, own.secrets)])
            if action != "delete":
                for node in (node for departure in own.departures for node in departure["nodes"]):
                    target.add("delete", f"Node {node}", notes=["Its server is dead."])
        else:
            target.add_unchanged(f"k3s on {name}")
    for name in cluster.unreachable_servers:
        target.add("not_checked", f"k3s on {name}", notes=["The host could not be reached."])
    for archive, moment in ((plan["archive_before"], "as it is"), (plan["archive_after"], "afterwards")):
        if archive:
            target.add("create", f"an archive of the cluster {moment}, in {archive['folder']} on the controller")
            for old in archives.outdated(archive, None):
                target.add("delete", f"the old archive {old} on the controller")
    return {**report.result(check_mode), "hosts": list(plan["hosts"])}


def _action(plan: HostPlan, is_installed: bool) -> Action | None:
    if plan.state == "absent":
        return "delete" if plan.uninstall or plan.departures else None
    if not is_installed:
        return "create" if plan.has_work else None
    if plan.restore and plan.layout.role == "server" and plan.restore["action"] != "reset":
        return "recreate"
    if plan.interrupts or plan.restore:
        return "restart"
    return "update" if plan.has_work or plan.new_token or plan.rotation else None


def _lines(plan: HostPlan, diff_mode: bool) -> Iterator[str]:
    """Yield the report's lines for a host's changed version and files. The plan's diffs are already redacted."""
    for diff in plan.diff:
        if diff["before_header"] == plan.layout.binary:
            yield f"version: {plan.installed_version} → {plan.version}"
            continue
        yield f"{diff['before_header']}: changed"
        if diff_mode:
            yield from (f"  {line}" for line in unified(diff["before"], diff["after"]))
