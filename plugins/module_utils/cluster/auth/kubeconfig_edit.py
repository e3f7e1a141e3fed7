"""Change the entries of a kubeconfig file, and keep all the others."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import Failure, InvalidKubeconfig
from ...files import replace_file, to_yaml
from ...locks import locked
from ...text import HIDDEN_VALUE, mask_address
from .kubeconfig_files import SECTIONS, parse

Kubeconfig = dict[str, Any]

_LOCK_SECONDS = 30
# Pairs of keys that exclude each other. Given both, kubectl refuses the entry or prefers the old value.
_ALTERNATIVES = [
    *((key, f"{key}-data") for key in ("certificate-authority", "client-certificate", "client-key")),
    ("certificate-authority", "insecure-skip-tls-verify"),
    ("certificate-authority-data", "insecure-skip-tls-verify"),
    ("token", "tokenFile"),
]
_PUBLIC_USER_KEYS = (
    *("username", "tokenFile", "client-certificate", "client-certificate-data", "client-key", "as", "as-groups"),
    *("name", "apiVersion", "command", "interactiveMode", "provideClusterInfo", "installHint"),
)


@dataclass(frozen=True, repr=False)
class KubeconfigEdit:
    """A kubeconfig file's content before and after an edit. `changed` also covers creating it or changing its mode."""

    before: Kubeconfig
    after: Kubeconfig
    changed: bool


def with_entry(config: Kubeconfig, section: str, entry: dict[str, Any], behavior: str) -> Kubeconfig:
    """Return the kubeconfig with a cluster, context or user added, changed or removed.

    `behavior` says what becomes of an entry of the same name: merge, replace, keep or remove.
    """
    noun, items = SECTIONS[section], config.get(section) or []
    old = next((item for item in items if str(item["name"]) == entry["name"]), None)
    if behavior == "remove":
        return {**config, section: [item for item in items if str(item["name"]) != entry["name"]]} if old else config
    if old is None:
        return {**config, section: [*items, entry]}
    if behavior == "merge":
        given = entry[noun]
        outdated = {one for pair in _ALTERNATIVES for one, other in (pair, pair[::-1]) if given.get(other)}
        kept = {key: value for key, value in (old.get(noun) or {}).items() if not (key in outdated and value)}
        entry = {**old, noun: {**kept, **given}}
    return {**config, section: [entry if item is old and behavior != "keep" else item for item in items]}


def edit_file(
    source: Path,
    destination: Path,
    change: Callable[[Kubeconfig], Kubeconfig],
    check_mode: bool,
    mode: int | None = None,
) -> KubeconfigEdit:
    """Apply `change` to the kubeconfig in `source`, and write the result to `destination` if it differs.

    The edit holds a lock, because the tasks of several hosts may edit one file at once. Check mode writes nothing.
    """
    folder = destination.resolve().parent
    try:
        if not check_mode:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        with contextlib.nullcontext() if check_mode else locked(folder, _LOCK_SECONDS):
            # In another folder, a relative path would mean another file.
            moves = source.absolute().parent != destination.absolute().parent
            before, base = _read(destination, anchored=False), _read(source, anchored=moves)
            after = change(base)
            if before and not any(map(base.get, SECTIONS)) and source != destination and after != change(before):
                state = "has no entries" if source.exists() else "does not exist"
                advice = "Correct path, or set it to dest to edit that."
                raise InvalidKubeconfig(f"{source} {state}, so {destination} would lose what it has. {advice}")
            changed = (
                after != before or not destination.exists() or mode not in (None, destination.stat().st_mode & 0o777)
            )
            if changed and not check_mode:
                replace_file(destination, to_yaml(after).encode(), mode)
    except OSError as error:
        cause = error.strerror or "another process holds its folder's lock"
        raise Failure("LocalFile", f"Cannot update {destination}: {cause}.") from None
    return KubeconfigEdit(before, after, changed)


def without_credentials(config: Kubeconfig) -> Kubeconfig:
    """Return the kubeconfig with its users' secrets, and the passwords in its clusters' URLs, masked."""

    def hidden(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: hidden(child, name) for name, child in value.items()}
        if isinstance(value, list):
            return [hidden(child, key) for child in value]
        return value if key in _PUBLIC_USER_KEYS or value is None else HIDDEN_VALUE

    def without_logins(item: dict[str, Any]) -> dict[str, Any]:
        cluster = item.get("cluster") or {}
        urls = {key: mask_address(str(cluster[key])) for key in ("server", "proxy-url") if cluster.get(key)}
        return {**item, "cluster": {**cluster, **urls}}

    clusters = list(map(without_logins, config.get("clusters") or []))
    return {**config, "clusters": clusters, "users": hidden(config.get("users") or [])}


def _read(path: Path, anchored: bool) -> Kubeconfig:
    return parse(path.read_bytes(), path, anchored) if path.exists() else {}
