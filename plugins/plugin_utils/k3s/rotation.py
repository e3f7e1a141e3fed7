"""Plan k3s_rotate, as the role's usual plan with new certificates or a new token as its only change."""

from __future__ import annotations

import base64
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.k3s.layout import CONFIG, DROP_INS
from ...module_utils.k3s.schema import HostPlan
from ...module_utils.k3s.tokens import ca_hash, is_plain_password, password_of, tokens_match
from ...module_utils.libraries import yaml
from ...module_utils.text import join_some
from . import archives, backup, batches, preflight, quorum
from .hosts import Host
from .plan import (
    ClusterPlan,
    check_each,
    check_hosts,
    check_readable,
    checked_batches,
    cluster_plan,
    install_plans,
    refuse,
)
from .topology import Cluster, given_token

_SAME_TOKEN = (
    "k3s_install_token is the token that the cluster has. Put a new one there first, or leave it out. "
    "If a rotation to it failed in its last restart or later, run the playbooks k3s and k3s_backup to finish it."
)


def plan_for(
    found: Cluster, what: str, for_backup: Mapping[str, Any] | None, warn: Callable[[str], None]
) -> ClusterPlan:
    """Return the plan that rotates `what`, which is "certificates" or "token", or refuse the run.

    `for_backup` holds the variables k3s_backup_*, or is None for no archives.
    """
    check_readable(found)
    check_hosts(found)
    refuse(f"{host.name}: it has no k3s yet. Run the playbook k3s first." for host in found.hosts if not host.versions)
    # The archives stand in for the snapshot.
    unchanged: Any = {"version": "", "upgrade": False, "reboot": "never", "snapshot": False}
    hosts = [
        replace(host, settings={**host.settings, **unchanged}) if host.in_run else host for host in found.all_hosts
    ]
    before = replace(found, all_hosts=hosts)
    refuse([] if before.hosts and before.existing_token else ["No server holds a cluster."])
    if for_backup and not any(host.is_server for host in before.hosts):
        refuse(["The archives come from a server. Include one in the run, or set k3s_rotate_backup: false."])
    new_token = _new_token(before) if what == "token" else None
    cluster = replace(before, chosen_token=new_token)
    refuse(preflight.check_cluster(cluster))

    causes = ["new certificates"] if what == "certificates" else []
    plans = install_plans(cluster, {host: host.versions[-1] for host in cluster.hosts}, warn, causes)
    refuse(check_each(cluster.hosts, lambda host: _check_no_other_changes(host, plans[host])))
    ordered = checked_batches(cluster, plans)
    for plan in plans.values():
        plan.rotate_certificates = bool(causes)
        plan.write_ahead = bool(plan.writes)
    if new_token:
        first = next(host for batch in ordered for host in batch if host.is_server)
        plans[first].new_token = new_token
        for host in (host for host in plans if host.is_server):
            plans[host].rotation = {"old": str(before.existing_token), "new": new_token}
            plans[host].secrets += [new_token, password_of(new_token)]
    elif what == "token":
        refuse([] if any(_awaits_token(host, plan, cluster) for host, plan in plans.items()) else [_SAME_TOKEN])
        warn("This run only finishes an earlier one, and makes no new token.")
    if what == "token":
        _warn_of_others(cluster, warn)

    result = cluster_plan(cluster, batches.without_idle_hosts(cluster, ordered, plans), plans)
    if for_backup:
        # Pruning could delete the archive from before the rotation.
        kept = {**for_backup, "keep": None}
        if new_token or what != "token":
            # Older snapshots need the old token, and only this archive has it.
            mark = archives.OLD_TOKEN if new_token else ""
            result["archive_before"] = {**backup.archive_plan(before, kept, {}), "mark": mark}
        result["archive_after"] = after = backup.archive_plan(cluster, kept, plans)
        after["snapshot"]["old_token"] = None
    return result


def _new_token(cluster: Cluster) -> str | None:
    """Return the token to rotate to, or None if the cluster already has it and at most its hosts lack it."""
    token, servers = str(cluster.existing_token), [host for host in cluster.hosts if host.is_server]
    wanted = next(filter(None, map(given_token, servers)), None)
    is_unfinished = any(map(cluster.lacks_token, servers))
    if tokens_match(wanted, token) if wanted else is_unfinished:
        return None
    refuse([*_check_servers(cluster), *check_each(cluster.hosts, lambda host: _check_token_is_ours(host, token))])
    if wanted and not is_plain_password(wanted):
        refuse(["The new token must be a plain password, not one that starts with K10 or a bootstrap token."])
    return f"K10{ca_hash(token)}::server:{wanted or secrets.token_hex(32)}"


def _awaits_token(host: Host, plan: HostPlan, cluster: Cluster) -> bool:
    """Return whether the host restarts to pick up the token, and not for another cause, such as being stopped."""
    is_pending = host.install_state and host.install_state.token_pending
    return plan.restart and bool(plan.writes or is_pending or (host.is_server and cluster.lacks_token(host)))


def _check_servers(cluster: Cluster) -> Iterator[str]:
    """Yield an error unless every server is running and in the run.

    A server that misses the new token does not start again.
    """
    missing = [*cluster.unreachable_servers, *(host.name for host in cluster.members if not host.will_stay_up)]
    missing += [member.label for member in quorum.voters(cluster) if not (member.host and member.is_up)]
    if missing:
        yield (
            f"A new token needs every server running and in the run, and {join_some(list(dict.fromkeys(missing)))} is "
            "not."
        )


def _check_token_is_ours(host: Host, token: str) -> Iterator[str]:
    if (host.is_server or tokens_match(given_token(host) or "", token)) and (
        "token-file" in host.desired or "token" in host.with_drop_ins({})
    ):
        yield f"its token is in a token-file or in {DROP_INS}, which are yours. Give it in k3s_install_token first."


def _check_no_other_changes(host: Host, plan: HostPlan) -> Iterator[str]:
    def but_token(options: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in options.items() if name != "token"}

    written = {file["path"]: base64.b64decode(file["content"]) for file in plan.writes}
    is_same = CONFIG not in written or but_token(yaml.safe_load(written[CONFIG])) == but_token(host.parsed(CONFIG))
    if not is_same or set(written) - {CONFIG} or plan.removals or plan.prepare or plan.reboot or plan.migrates:
        yield "the role has other changes for it. Make them first, with the playbook k3s and the token that it has."


def _warn_of_others(cluster: Cluster, warn: Callable[[str], None]) -> None:
    ours = {name for host in cluster.hosts for name in host.node_names}
    others = [name for name in cluster.nodes if name not in ours]
    if others and cluster.agent_token == cluster.token:
        warn(
            f"The Nodes {join_some(others)} are not in this run, and keep the old token until the playbook k3s runs on "
            "them."
        )
