"""One host's plan: the difference between what it has and what it should have."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ...module_utils.errors import Failure
from ...module_utils.k3s.layout import CONFIG
from ...module_utils.k3s.nodes import label_and_taint_changes
from ...module_utils.k3s.releases import Assets, Version, asset_url, checksum_in
from ...module_utils.k3s.schema import AirgapFile, HostPlan, NodeFacts
from ...module_utils.manifests.sources import decoded
from ...module_utils.text import join_some
from . import config, files, labels, redact
from .hosts import Host
from .topology import Cluster


def empty_plan(host: Host) -> HostPlan:
    """Return a plan that does nothing on the host."""
    settings = host.settings
    plan = HostPlan(
        settings["state"], host.layout, host.node, settings["timeout"], settings["proxy"], settings["no_proxy"]
    )
    plan.summary = f"{host.layout.role} {host.versions[-1]}. No change." if host.versions else "no k3s. No change."
    return plan


def install_plan(
    host: Host,
    cluster: Cluster,
    options: config.Config,
    desired: dict[str, files.File],
    version: Version,
    causes: Sequence[str],
) -> HostPlan:
    """Return the plan that takes a host to the given options, files and k3s version.

    `causes` are further reasons to restart it, worded for the summary.
    """
    plan, node = empty_plan(host), cluster.nodes.get(host.node or "")
    plan.adopted, plan.needs_network = host.is_adopted, not cluster.awaits_cni
    plan.registered = {"name": host.base_name(host.desired), "address": host.node_ip(host.desired) or ""}
    plan.node_labels = labels.forbidden_for_kubelet(config.items(host.settings["config"], "node-label"))
    if host.is_server and cluster.datastore == "etcd" and "etcd-snapshot-dir" in host.desired:
        plan.folders = sorted({host.snapshot_folder(host.desired)} - set(host.facts["folders"]))
    plan.managed_files = [path for path, file in desired.items() if file.is_managed]
    plan.secrets = redact.secrets_of(host, options)
    _plan_binary_and_images(plan, host, version)
    changed = _plan_files(plan, host, desired)
    if cluster.nodes and host.running and host.node in host.registered_nodes and not node:
        # This happens after a restore that the host missed. A kubelet registers only when it starts.
        causes = [*causes, "the cluster lacks its Node"]
    has_new_token = not host.is_foreign(CONFIG) and "token" in host.parsed(CONFIG)
    names = {CONFIG: "new token"} if has_new_token and _changed_options(host, options) == {"token"} else {}
    changed = [path for path in changed if _needs_restart(host, path, options, node)]
    _plan_restart(
        plan, host, [*(names.get(path) or os.path.basename(path) for path in changed), *causes, *_renewals(host)]
    )
    _plan_migration(plan, host, cluster)
    _plan_labels_and_taints(plan, host, node)
    plan.prepare = not host.install_state or bool(plan.binary or plan.uploads)
    if not (host.datastore or (host.running and host.facts["has_joined"])):
        plan.joins = options.get("server")
    if config.is_on(host.desired, "with-node-id"):
        plan.node_prefix = host.base_name(host.desired)
    if host.has_api:
        server = host.url(files.reachable_address(host))
        plan.kubeconfig = {
            "server": server,
            "context": host.settings["context"],
            "namespace": host.settings["namespace"],
        }
    return plan


def _renewals(host: Host) -> list[str]:
    """Return a reason to restart if a renewable certificate expires soon. k3s renews them only when it starts."""
    return [f"certificates valid until {expiry.date}" for expiry in host.expiring if expiry.is_renewable][:1]


def _plan_migration(plan: HostPlan, host: Host, cluster: Cluster) -> None:
    is_unchecked = host.has_unchecked_migration
    plan.migrates = is_unchecked or (host.datastore == "sqlite" and cluster.datastore == "etcd")
    if not plan.migrates:
        return
    plan.summary += " Check the move from SQLite to etcd." if is_unchecked else " Move from SQLite to etcd."
    # The fallback is built from the host's options, because an adoption may have left the earlier file incomplete.
    if "cluster-init" not in host.with_drop_ins({}):
        options = files.options_for(host, cluster)
        plan.sqlite_config = files.config_file({k: v for k, v in options.items() if k != "cluster-init"}).at(CONFIG)


def _plan_labels_and_taints(plan: HostPlan, host: Host, node: NodeFacts | None) -> None:
    """Fill in the labels and taints to set on the Node, and whether an existing Node needs an update.

    An existing Node is updated before config.yaml and the state file are, since they record what the role set on it.
    """
    if host.settings["sync_labels_and_taints"]:
        recorded = host.install_state.node_labels if host.install_state else []
        plan.labels_and_taints = {
            "labels": config.items(host.desired, "node-label"),
            "taints": config.items(host.desired, "node-taint"),
            "earlier_labels": [*config.items(host.current, "node-label"), *recorded],
            "earlier_taints": config.items(host.current, "node-taint"),
        }
    elif plan.node_labels:
        plan.labels_and_taints = {"labels": plan.node_labels, "taints": [], "earlier_labels": [], "earlier_taints": []}
    else:
        return
    if node and (changes := label_and_taint_changes(node, plan.labels_and_taints)):
        plan.update_node = True
        plan.summary += (
            f" Node: {join_some([f'{verb} {item}' for verb, items in changes.items() for item in items], 8)}."
        )


def _plan_binary_and_images(plan: HostPlan, host: Host, version: Version) -> None:
    """Fill in the binary, the images and the SELinux policy that the host lacks, and where they come from."""
    settings, assets = host.settings, Assets.for_machine(host.facts["machine"])
    plan.version, plan.installed_version = version.tag, host.facts["version"]
    plan.selinux = files.uses_selinux(host)
    plan.selinux_policy = plan.selinux and not host.facts["selinux"]["has_policy"]
    if plan.installed_version != plan.version:
        is_previous = host.facts["previous_version"] == plan.version
        plan.binary = {"name": assets.binary, "url": "", "checksums_url": "", "is_previous": is_previous}
        if host.versions and host.versions[0] < version:
            plan.advice = f"To go back to {host.versions[0]}, run windlass.cluster.k3s_restore. It lists the backups."
    lacking = plan.binary if plan.binary and not plan.binary["is_previous"] else None
    if host.keeps_images:
        plan.managed_files += [path for path in host.managed_files if path.startswith(host.layout.image_bundle(""))]
    elif settings["airgap_dir"]:
        folder = AirgapDir(settings["airgap_dir"], assets)
        plan.uploads += [folder.binary()] if lacking else []
        plan.uploads += folder.packages(host.facts["machine"]) if plan.selinux_policy else []
        if bundle := folder.bundle():
            plan.managed_files.append(path := host.layout.image_bundle(bundle["name"]))
            if host.facts["files"].get(path, {}).get("sha256") != bundle["sha256"]:
                plan.uploads.append({**bundle, "install_as": path})
    elif lacking:
        lacking["url"] = asset_url(settings["release_url"], version.tag, assets.binary)
        lacking["checksums_url"] = asset_url(settings["release_url"], version.tag, assets.checksums)


def _plan_files(plan: HostPlan, host: Host, desired: dict[str, files.File]) -> list[str]:
    """Fill in the writes, the removals and the diff, and return the edited or removed paths, except image bundles."""
    layout, on_disk = host.layout, host.facts["files"]
    edited = [path for path, file in desired.items() if host.text(path) != file.text]
    for path, file in desired.items():
        if path in edited or on_disk[path]["mode"] != file.mode:
            plan.writes.append(file.at(path))
    plan.backups = [path for path in desired if host.is_foreign(path)]
    stale = set(host.managed_files)
    if plan.binary and host.settings["airgap_dir"] and not host.keeps_images:
        stale.update(map(layout.image_bundle, Assets.for_machine(host.facts["machine"]).bundles))
    plan.removals = sorted(path for path in stale if path in on_disk and path not in (*desired, *plan.managed_files))
    # An image that k3s has imported stays, so removing its bundle needs no restart.
    changed = [path for path in (*edited, *plan.removals) if not path.startswith(layout.image_bundle(""))]
    texts = {path: file.text for path, file in desired.items()}
    plan.diff = [redact.diff(host, path, texts.get(path), plan.secrets) for path in changed]
    if plan.binary:
        before, after = (f"{version}\n" if version else "" for version in (plan.installed_version, plan.version))
        plan.diff.insert(
            0, {"before_header": layout.binary, "after_header": layout.binary, "before": before, "after": after}
        )
    return changed


def _needs_restart(host: Host, path: str, options: config.Config, node: NodeFacts | None) -> bool:
    """Return whether a change to this file needs a restart.

    k3s watches its manifests. It reads some options only once, and others only state what it does anyway.
    """
    if path != CONFIG or host.is_foreign(CONFIG):
        return not path.startswith(host.layout.manifest(""))
    old = host.parsed(CONFIG)
    harmless = {
        "node-taint": True,
        "node-label": host.settings["sync_labels_and_taints"] or _kubelet_labels(old) == _kubelet_labels(options),
        # A node that is in the cluster knows all servers.
        "server": "server" in old and (host.datastore or ("server" not in host.desired and node and node["ready"])),
        "node-ip": "node-ip" not in (*old, *host.desired),
    }
    differing = _changed_options(host, options)
    return not (differing and all(map(harmless.get, differing)))


def _changed_options(host: Host, options: config.Config) -> set[str]:
    old = host.parsed(CONFIG)
    return {name for name in (*old, *options) if old.get(name) != options.get(name)}


def _kubelet_labels(options: config.Config) -> list[str]:
    return [label for label in config.items(options, "node-label") if not labels.forbidden_for_kubelet([label])]


def _plan_restart(plan: HostPlan, host: Host, causes: list[str]) -> None:
    """Fill in whether the host is touched and restarted, and the summary that says why."""
    reasons = [
        *(["new version"] if plan.binary else []),
        *(["SELinux policy"] if plan.selinux_policy else []),
        *(upload["name"] for upload in plan.uploads if upload["install_as"]),
        *causes,
    ]
    if not reasons and host.node and host.registered_nodes[:1] not in ([], [host.node]):
        reasons = [f"the new name {host.node}"]
    if not reasons and host.install_state and host.install_state.restart_pending:
        reasons = ["an earlier run stopped before its restart"]
    paths = [*(file["path"] for file in plan.writes), *plan.removals]
    paths += [path for path in plan.managed_files if path not in (*host.managed_files, *paths)]
    updates = [*map(os.path.basename, paths), *plan.folders, *([] if host.facts["enabled"] else ["start at boot"])]
    if (state := host.install_state) and state.node_labels != plan.node_labels:
        updates.append("the record of its labels")
    if state and state.registered.get("name") not in (None, plan.registered["name"]):
        updates.append("the record of its name")
    plan.restart = bool(reasons) or not host.running
    plan.install = plan.restart or bool(updates)
    earlier = f"{host.versions[0]} to " if host.versions and host.versions[0].tag != plan.version else ""
    plan.summary = f"{host.layout.role} {earlier}{plan.version}."
    if plan.restart and not host.versions:
        plan.summary += " Install."
    elif plan.restart:
        plan.summary += f" {'Restart' if host.running else 'Start'}: {join_some(reasons, 8) or 'it is not running'}."
    elif updates:
        plan.summary += f" Without a restart: {join_some(updates)}."
    if plan.backups:
        plan.summary += f" Back up: {join_some(list(map(os.path.basename, plan.backups)))}."


class AirgapDir:
    """A folder on the controller with the files of one k3s version."""

    def __init__(self, path: str, assets: Assets) -> None:
        self._path = Path(path)
        self._assets = assets

    def binary(self) -> AirgapFile:
        """Return the upload of the k3s binary, or raise MissingFile."""
        return self._with_checksum(self._assets.binary)

    def bundle(self) -> AirgapFile | None:
        """Return the upload of the image bundle, or None if the folder has none."""
        return next((self._with_checksum(name) for name in self._assets.bundles if (self._path / name).is_file()), None)

    def packages(self, machine: str) -> list[AirgapFile]:
        """Return the uploads of the RPMs for this machine type. Raise MissingFile if k3s-selinux is not among them."""
        found = sorted(path for ending in ("noarch", machine) for path in self._path.glob(f"*.{ending}.rpm"))
        if not any(path.name.startswith("k3s-selinux") for path in found):
            raise Failure("MissingFile", f"SELinux is on, and {self._path} has no k3s-selinux package.")
        return [{"src": str(path), "name": path.name, "sha256": None, "install_as": None} for path in found]

    def _with_checksum(self, name: str) -> AirgapFile:
        listing = self._path / self._assets.checksums
        for path in (self._path / name, listing):
            if not os.access(path, os.R_OK):
                raise Failure("MissingFile", f"k3s_install_airgap_dir needs this version's file {path}.")
        checksum = checksum_in(decoded(listing.read_bytes(), str(listing)), name, str(listing))
        return {"src": str(self._path / name), "name": name, "sha256": checksum, "install_as": None}
