"""Make the plan for all hosts from their facts and settings, or refuse the run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypedDict

from ...module_utils.errors import Failure
from ...module_utils.k3s.layout import DEFAULT_DATA_DIR, DROP_INS
from ...module_utils.k3s.releases import Version
from ...module_utils.k3s.schema import HostPlan
from ...module_utils.text import join_some
from . import (
    addresses,
    adoption,
    archives,
    backup,
    batches,
    changes,
    config,
    files,
    preflight,
    preparation,
    quorum,
    removal,
)
from .backup import ArchivePlan
from .batches import Batch
from .hosts import Host
from .topology import Cluster

Warn = Callable[[str], None]


class ClusterPlan(TypedDict):
    """The plan for all hosts, which the role's tasks know as `_k3s_install_plan`."""

    batches: list[list[str]]
    hosts: dict[str, dict[str, Any]]  # each host's HostPlan, as a dict
    kubeconfig_from: str | None
    archive_before: ArchivePlan | None
    archive_after: ArchivePlan | None


def refuse(errors: Iterable[str]) -> None:
    """Raise Refused with the errors, if there are any."""
    if found := list(dict.fromkeys(errors)):
        raise Failure("Refused", f"Nothing was changed.\n{join_some(found, 10, chr(10))}")


def plan_for(cluster: Cluster, resolve_channel: Callable[[Host], str], warn: Warn) -> ClusterPlan:
    """Check the cluster, and return the plan that installs, changes or removes k3s on the run's hosts."""
    check_readable(cluster)
    check_hosts(cluster)
    plans: dict[Host, HostPlan] = {}
    ordered: list[Batch] = []
    if cluster.hosts:
        refuse(preflight.check_cluster(cluster))
        chosen = _choose_versions(cluster, resolve_channel)
        refuse(preflight.check_versions(cluster, chosen))
        plans = install_plans(cluster, chosen, warn)
        ordered = batches.without_idle_hosts(cluster, checked_batches(cluster, plans), plans)
        for warning in (*quorum.warnings(cluster), *_warnings(cluster, chosen)):
            warn(warning)

    leaving = removal.plans_for(cluster, warn)
    refuse([*removal.check_last_server(cluster, leaving), *quorum.check_removals(cluster, leaving)])
    return cluster_plan(cluster, [*ordered, *removal.batches_of(leaving)], {**plans, **leaving})


def plan_backup(cluster: Cluster, given: Mapping[str, Any], warn: Warn) -> ClusterPlan:
    """Return the plan of k3s_backup, whose variables are in `given`.

    A backup only reads, so it skips the role's other checks.
    """
    check_readable(cluster)
    plan = backup.archive_plan(cluster, given, {})
    if cluster.unreachable_servers:
        # Only the older archives have that server's configuration.
        plan["keep"] = None
    plans = {host: changes.empty_plan(host) for host in cluster.members if host.in_run}
    source = next(host for host in plans if host.name == plan["snapshot"]["host"])
    for host, own in plans.items():
        own.summary = f"server {host.facts['version']}. Back up its configuration."
    plans[source].summary = (
        f"server {source.facts['version']}. Back up {'etcd' if source.has_etcd else 'SQLite'}, the token and "
        f"the configuration, but no volumes, into {plan['folder']}."
    )
    if old := archives.outdated(plan, None):
        plans[source].summary += f" Then delete {join_some([path.name for path in old], 3)}."
    for name in cluster.unreachable_servers:
        warn(f"The server {name} cannot be reached, so the archive lacks its configuration, and none is pruned.")
    return {**cluster_plan(cluster, [[source]], plans), "archive_before": plan}


def check_readable(cluster: Cluster) -> None:
    """Refuse the run if its hosts name different server groups, or a host's options or version cannot be parsed."""
    refuse(preflight.check_groups([host for host in cluster.all_hosts if host.in_run]))
    refuse(check_each(cluster.all_hosts, _check_parsable))


def check_hosts(cluster: Cluster, restoring: bool = False) -> None:
    """Refuse the run if a host fails one of the checks for single hosts.

    `restoring` skips the checks that depend on the data, because a restore replaces the data and has its own.
    """

    def check(host: Host) -> Iterator[str]:
        yield from preflight.check_host(host, cluster)
        yield from adoption.check_unit(host)
        if host.datastore and not restoring:
            yield from preflight.check_against_datastore(host, cluster)

    refuse([] if restoring else preflight.check_no_restore(cluster))
    in_run = [host for host in cluster.all_hosts if host.in_run]
    refuse([*check_each(in_run, preflight.check_ownership), *check_each(cluster.hosts, check)])


def install_plans(
    cluster: Cluster, chosen: dict[Host, Version], warn: Warn, causes: Sequence[str] = ()
) -> dict[Host, HostPlan]:
    """Return the plans of the hosts that stay, or refuse the run. `causes` are reasons to restart every host."""
    plans: dict[Host, HostPlan] = {}

    def plan_host(host: Host) -> Iterator[str]:
        options = files.options_for(host, cluster)
        desired = files.desired_files(host, options, chosen[host])
        yield from adoption.check_files(host, options, desired)
        yield from preflight.check_cgroup(host, chosen[host], desired)
        plan = plans[host] = changes.install_plan(host, cluster, options, desired, chosen[host], causes)
        preparation.prepare(plan, host, cluster)
        # After a reboot, a service that was not enabled has to be started.
        plan.restart = plan.restart or (plan.reboot and not host.facts["enabled"])
        yield from addresses.check_start(host, plan, cluster)
        if not plan.has_work:
            plan.summary += " No change."
        for warning in (*_host_warnings(host, options), *preparation.warnings(host, cluster)):
            warn(f"{host.name}: {warning}")

    refuse(check_each(cluster.hosts, plan_host))
    return plans


def checked_batches(cluster: Cluster, plans: dict[Host, HostPlan]) -> list[Batch]:
    """Return the batches and fill in each plan's delegates, or refuse the run if etcd would lose its quorum."""
    ordered = batches.install_batches(cluster, plans)
    refuse(list(quorum.check_restarts(cluster, plans)) or batches.assign_servers(cluster, ordered, plans))
    return ordered


def cluster_plan(cluster: Cluster, ordered: list[Batch], plans: dict[Host, HostPlan]) -> ClusterPlan:
    """Combine the batches and the hosts' plans into the plain data that the role's tasks read."""
    is_merged = any(host.has_api and host.name in cluster.finished for host in cluster.members)
    in_run = [host for host in cluster.all_hosts if host.in_run]
    return {
        "batches": [[host.name for host in batch] for batch in ordered],
        "hosts": {host.name: asdict(plans.get(host) or changes.empty_plan(host)) for host in in_run},
        "kubeconfig_from": next((host.name for host in plans if plans[host].kubeconfig and not is_merged), None),
        "archive_before": None,
        "archive_after": None,
    }


def variables_to_keep(cluster: Cluster) -> Iterator[str]:
    """Yield, as advice to go with a refusal, the YAML variables that would keep each host as it is."""
    for host in cluster.hosts:
        with contextlib.suppress(Failure):
            if text := adoption.variables_to_keep(host):
                secrets = " Define each vault_ variable as the secret that it has now." if "vault_" in text else ""
                yield f"# These variables keep {host.name} as it is.{secrets}\n{text}"


def check_each(hosts: list[Host], check: Callable[[Host], Iterable[str]]) -> Iterator[str]:
    """Run a check on each host, and yield its errors and any Failure's message, prefixed with the host's name."""
    for host in hosts:
        try:
            yield from (f"{host.name}: {error}" for error in check(host))
        except Failure as failure:
            yield f"{host.name}: {failure.msg}"


def _check_parsable(host: Host) -> list[str]:
    """Parse the host's files and its version early, while a failure can still name the host."""
    _ = host.current, host.desired, host.versions
    return []


def _host_warnings(host: Host, options: config.Config) -> Iterator[str]:
    if not host.facts["has_default_route"]:
        yield addresses.NO_DEFAULT_ROUTE
    for expiry in (expiry for expiry in host.expiring if not expiry.is_renewable):
        advice = "See k3s's `certificate rotate-ca`." if expiry.is_authority else "If it is in use, run k3s_rotate."
        yield f"{expiry.path} is valid until {expiry.date}, and a restart does not renew it. {advice}"
    if overridden := _overridden(host, options):
        yield f"{DROP_INS} overrides {join_some(overridden)}. A key that ends in + would add to a list."
    old, new = (set(config.items(own, "node-taint")) for own in (host.current, host.desired))
    if old != new and host.facts["has_joined"] and not host.settings["sync_labels_and_taints"]:
        yield "k3s sets node-taint only on a new Node. k3s_install_sync_labels_and_taints: true sets it on this one."


def _overridden(host: Host, options: config.Config) -> list[str]:
    """Return the options that the variables ask for and a drop-in overrides."""
    implied = {"tls-san": host.settings["address"], "kube-apiserver-arg": host.settings["audit"]}
    asked = [name for name in options if name != "token" and (name in host.settings["config"] or implied.get(name))]
    effective = host.with_drop_ins(options)
    return [name for name in asked if not set(config.items(options, name)) <= set(config.items(effective, name))]


def _warnings(cluster: Cluster, chosen: dict[Host, Version]) -> Iterator[str]:
    if cluster.awaits_cni:
        yield "With flannel-backend: none, the Nodes are not Ready until you install a CNI plugin."
    for name in cluster.unreachable_servers:
        yield f"The server {name} cannot be reached, and is left as it is."
    for host, version in chosen.items():
        if host.datastore == "etcd" and host.versions and host.versions[0].minor < 34 <= version.minor:
            yield "v1.34 has etcd 3.6, which needs 3.5.26 or later before it. Come from the last patch of v1.33."
        if files.uses_selinux(host) and host.layout.data_dir != DEFAULT_DATA_DIR:
            yield "k3s does not support a custom data-dir under SELinux."


def _choose_versions(cluster: Cluster, resolve_channel: Callable[[Host], str]) -> dict[Host, Version]:
    running = [host.versions[-1] for host in cluster.members if host.versions]
    chosen: dict[Host, Version] = {}
    for host in sorted(cluster.hosts, key=lambda host: not host.is_server):
        servers = [version for server, version in chosen.items() if server.is_server]
        if host.settings["version"]:
            chosen[host] = Version.parse(host.settings["version"])
        elif host.settings["upgrade"]:
            chosen[host] = Version.parse(resolve_channel(host))
        elif host.versions:
            limit = cluster.restored_version if not host.is_server else None
            is_ahead = limit and host.versions[-1].minor > limit.minor
            chosen[host] = limit if limit and is_ahead else host.versions[-1]
        else:
            chosen[host] = min(servers or running, default=None) or Version.parse(resolve_channel(host))
    return chosen
