"""Make the plan for all hosts from their facts and settings, or refuse the run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from typing import Any, TypedDict

from ...module_utils.errors import Failure
from ...module_utils.k3s.layout import DEFAULT_DATA_DIR, DROP_INS
from ...module_utils.k3s.releases import Version
from ...module_utils.k3s.schema import HostPlan
from ...module_utils.text import some
from . import adoption, batches, changes, config, files, preflight, preparation
from .hosts import Host
from .topology import Cluster


class ClusterPlan(TypedDict):
    """The plan for all hosts, which the role's tasks know as `_k3s_install_plan`."""

    batches: list[list[str]]
    hosts: dict[str, dict[str, Any]]  # each one's HostPlan
    kubeconfig_from: str | None


def refuse(errors: Iterable[str]) -> None:
    if found := list(dict.fromkeys(errors)):
        raise Failure("Refused", f"Nothing was changed.\n{some(found, 10, chr(10))}")


def plan_for(cluster: Cluster, resolve_channel: Callable[[Host], str], warn: Callable[[str], None]) -> ClusterPlan:
    in_run = [host for host in cluster.all_hosts if host.in_run]
    refuse(preflight.check_groups(in_run))
    refuse(_check_each(cluster.all_hosts, _check_parsable))
    errors = _check_each(in_run, preflight.check_ownership)
    refuse(
        [*errors, *_check_each(cluster.hosts, preflight.check_host), *_check_each(cluster.hosts, adoption.check_unit)]
    )

    plans: dict[Host, HostPlan] = {}
    ordered: list[batches.Batch] = []
    if cluster.hosts:
        refuse(preflight.check_cluster(cluster))
        chosen = _choose_versions(cluster, resolve_channel)
        refuse(preflight.check_versions(cluster, chosen))

        def plan_host(host: Host) -> Iterator[str]:
            options = files.options_for(host, cluster.join_options(host))
            desired = files.desired_files(host, options, chosen[host])
            yield from adoption.check_files(host, options, desired)
            yield from preflight.check_cgroup(host, chosen[host], desired)
            plan = plans[host] = changes.install_plan(host, options, desired, chosen[host])
            plan.needs_network = not cluster.awaits_cni
            changes.plan_labels_and_taints(plan, host, cluster.nodes.get(host.node or ""))
            preparation.prepare(plan, host, cluster)
            # After a reboot, a service that was not enabled has to be started.
            plan.restart = plan.restart or (plan.reboot and not host.facts["enabled"])
            if not plan.has_work:
                plan.summary += " No change."
            for warning in (*_host_warnings(host, options), *preparation.warnings(host, cluster)):
                warn(f"{host.name}: {warning}")

        refuse(_check_each(cluster.hosts, plan_host))
        ordered = batches.install_batches(cluster, plans)
        refuse(list(batches.check_quorum(cluster, plans)) or batches.assign_servers(cluster, ordered, plans))
        ordered = batches.without_idle_hosts(cluster, ordered, plans)
        for warning in _warnings(cluster, chosen):
            warn(warning)

    leaving = batches.removal_plans(cluster, warn)
    refuse(batches.plan_etcd_removal(cluster, leaving))
    ordered += batches.removal_batches(leaving)
    plans.update(leaving)
    is_merged = any(host.has_api and host.name in cluster.finished for host in cluster.members)
    return {
        "batches": [[host.name for host in batch] for batch in ordered],
        "hosts": {host.name: asdict(plans.get(host) or changes.empty_plan(host)) for host in in_run},
        "kubeconfig_from": next((host.name for host in plans if plans[host].kubeconfig and not is_merged), None),
    }


def variables_to_keep(cluster: Cluster) -> Iterator[str]:
    """The advice that goes with a refusal."""
    for host in cluster.hosts:
        with contextlib.suppress(Failure):
            if text := adoption.variables_to_keep(host):
                secrets = " Define each vault_ variable as the secret that it has now." if "vault_" in text else ""
                yield f"# These variables keep {host.name} as it is.{secrets}\n{text}"


def _check_each(hosts: list[Host], check: Callable[[Host], Iterable[str]]) -> Iterator[str]:
    for host in hosts:
        try:
            yield from (f"{host.name}: {error}" for error in check(host))
        except Failure as failure:
            yield f"{host.name}: {failure.msg}"


def _check_parsable(host: Host) -> list[str]:
    """Parse its files and its version now, while a failure can still name the host."""
    _ = host.current, host.desired, host.versions
    return []


def _host_warnings(host: Host, options: config.Config) -> Iterator[str]:
    if overridden := _overridden(host, options):
        yield f"{DROP_INS} overrides {some(overridden)}. A key that ends in + would add to a list."
    old, new = (set(config.items(own, "node-taint")) for own in (host.current, host.desired))
    if old != new and host.facts["has_joined"] and not host.settings["sync_labels_and_taints"]:
        yield "k3s sets node-taint only on a new Node. k3s_install_sync_labels_and_taints: true sets it on this one."


def _overridden(host: Host, options: config.Config) -> list[str]:
    """The options that the variables ask for and a drop-in overrides."""
    implied = {"tls-san": host.settings["address"], "kube-apiserver-arg": host.settings["audit"]}
    asked = [name for name in options if name != "token" and (name in host.settings["config"] or implied.get(name))]
    effective = host.with_drop_ins(options)
    return [name for name in asked if not set(config.items(options, name)) <= set(config.items(effective, name))]


def _warnings(cluster: Cluster, chosen: dict[Host, Version]) -> Iterator[str]:
    if cluster.datastore == "etcd" and (count := cluster.server_count) % 2 == 0:
        yield f"{count} etcd servers survive no more failures than {count - 1}. Use an odd number."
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
            chosen[host] = host.versions[-1]
        else:
            chosen[host] = min(servers or running, default=None) or Version.parse(resolve_channel(host))
    return chosen
