"""One host's plan: the difference between what it has and what it should have."""

from __future__ import annotations

import base64
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...module_utils.errors import Failure
from ...module_utils.k3s.releases import Assets, Version, asset_url, checksum_in
from ...module_utils.manifests.sources import decoded
from ...module_utils.text import some
from . import config, files, redact
from .hosts import Host

Plan = dict[str, Any]
Upload = dict[str, Any]


def for_host(host: Host, options: config.Config, version: Version) -> Plan:
    layout, on_disk = host.layout, host.facts["files"]
    wanted = files.desired_files(host, options, version)
    release = _release(host, version)
    owned = [*(path for path, file in wanted.items() if file.is_managed), *release.pop("bundles")]
    edited = [path for path, file in wanted.items() if host.text(path) != file.text]
    writes = [path for path, file in wanted.items() if path in edited or on_disk[path]["mode"] != file.mode]
    stale = {*host.install_state.get("files", []), *_outdated_bundles(host, release)}
    removals = sorted(path for path in stale if path in on_disk and path not in (*wanted, *owned))

    # k3s watches its manifests, and an image that it has imported stays.
    unwatched = [
        path for path in (*edited, *removals) if not path.startswith((layout.manifest(""), layout.image_bundle("")))
    ]
    reasons = [
        *([f"{host.facts['version'] or 'nothing'} to {version}"] if release["binary"] else []),
        *(["SELinux policy"] if release["selinux_policy"] else []),
        *(upload["name"] for upload in release["uploads"] if upload["install_as"]),
        *map(os.path.basename, unwatched),
    ]
    if not reasons and host.install_state.get("restart_pending"):
        reasons = ["an earlier run stopped before its restart"]
    restart = bool(reasons) or not host.running
    quiet = [*map(os.path.basename, (*writes, *removals)), *([] if host.facts["enabled"] else ["start at boot"])]
    verb = "Restart" if host.running else "Start" if host.versions else "Install"
    secrets = redact.secrets_of(host, options)
    shown = [path for path in (*edited, *removals) if not path.startswith(layout.image_bundle(""))]
    texts = {path: file.text for path, file in wanted.items()}
    return {
        **common(host),
        **release,
        "version": version.tag,
        "installed_version": host.facts["version"],
        "prepare": not host.install_state or bool(release["binary"] or release["uploads"]),
        "install": restart or bool(quiet) or not set(owned) <= set(host.install_state.get("files", [])),
        "restart": restart,
        "summary": f"{verb}: {some(reasons, 8) or 'it is not running'}." if restart else f"No restart: {some(quiet)}.",
        "owned": owned,
        "writes": [_encoded(path, wanted[path]) for path in writes],
        "removals": removals,
        "diff": [redact.diff(path, host.text(path), texts.get(path), layout, secrets) for path in shown],
        "secrets": secrets,
        "selinux": files.uses_selinux(host),
        "with_node_id": config.is_on(host.desired, "with-node-id") and host.base_name(host.desired),
        "kubeconfig": {
            "server": host.url(files.reachable_address(host)),
            "context": host.settings["context"],
            "namespace": host.settings["namespace"],
        }
        if host.has_api
        else None,
    }


def common(host: Host) -> Plan:
    settings = {name: host.settings[name] for name in ("state", "timeout", "proxy", "no_proxy")}
    return {**settings, "layout": asdict(host.layout), "node": host.node}


def _release(host: Host, version: Version) -> Plan:
    """The binary, the images and the policy that the host lacks, and where they come from."""
    settings, assets = host.settings, Assets.for_machine(host.facts["machine"])
    needs_binary = host.facts["version"] != version.tag
    needs_policy = files.uses_selinux(host) and not host.facts["selinux"]["has_policy"]
    binary: Plan = {"name": assets.binary, "url": None}
    uploads, bundles = [], []
    if not settings["airgap_dir"]:
        binary["url"] = asset_url(settings["release_url"], version.tag, assets.binary)
        binary["checksums_url"] = asset_url(settings["release_url"], version.tag, assets.checksums)
    else:
        folder = AirgapDir(settings["airgap_dir"], assets)
        uploads += [folder.binary()] if needs_binary else []
        uploads += folder.packages(host.facts["machine"]) if needs_policy else []
        if bundle := folder.bundle():
            bundles.append(path := host.layout.image_bundle(bundle["name"]))
            is_there = host.facts["files"].get(path, {}).get("sha256") == bundle["sha256"]
            uploads += [] if is_there else [{**bundle, "install_as": path}]
    return {
        "binary": binary if needs_binary else None,
        "uploads": uploads,
        "bundles": bundles,
        "selinux_policy": needs_policy,
    }


def _outdated_bundles(host: Host, release: Plan) -> list[str]:
    names = Assets.for_machine(host.facts["machine"]).bundles
    return list(map(host.layout.image_bundle, names)) if release["binary"] and host.settings["airgap_dir"] else []


def _encoded(path: str, file: files.File) -> Plan:
    content = base64.b64encode(file.text.encode(errors="surrogateescape")).decode()
    return {"path": path, "mode": file.mode, "content": content}


class AirgapDir:
    def __init__(self, path: str, assets: Assets) -> None:
        self._path = Path(path)
        self._assets = assets

    def binary(self) -> Upload:
        return self._with_checksum(self._assets.binary)

    def bundle(self) -> Upload | None:
        return next((self._with_checksum(name) for name in self._assets.bundles if (self._path / name).is_file()), None)

    def packages(self, machine: str) -> list[Upload]:
        found = sorted(path for ending in ("noarch", machine) for path in self._path.glob(f"*.{ending}.rpm"))
        if not any(path.name.startswith("k3s-selinux") for path in found):
            raise Failure("MissingFile", f"SELinux is on, and {self._path} has no k3s-selinux package.")
        return [{"src": str(path), "name": path.name, "sha256": None, "install_as": None} for path in found]

    def _with_checksum(self, name: str) -> Upload:
        listing = self._path / self._assets.checksums
        for path in (self._path / name, listing):
            if not os.access(path, os.R_OK):
                raise Failure("MissingFile", f"k3s_install_airgap_dir needs the release's file {path}.")
        checksum = checksum_in(decoded(listing.read_bytes(), str(listing)), name, str(listing))
        return {"src": str(self._path / name), "name": name, "sha256": checksum, "install_as": None}
