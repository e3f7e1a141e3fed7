"""Find what adopting an existing k3s or file would lose, and the role variables that would keep it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ...module_utils.files import to_yaml
from ...module_utils.k3s import units
from ...module_utils.k3s.layout import CONFIG, REGISTRIES
from ...module_utils.text import join_some
from . import config, redact
from .config import Config
from .files import File, environment_for
from .hosts import Host

# The role works these options out from the cluster.
_JOIN_OPTIONS = ("token", "cluster-init")
# The directives that the role's own unit also has, or makes unnecessary.
_USUAL_DIRECTIVE = re.compile(
    r"(Description|Documentation|Type|Environment(File)?|ExecStart|KillMode|Delegate|Limit(NOFILE|NPROC|CORE)|TasksMax"
    r"|TimeoutStartSec|Restart(Sec)?|SyslogIdentifier)=.*|User=root|WantedBy=multi-user\.target"
    r"|(After|Wants)=network(-online)?\.target|ExecStartPre=.*(modprobe (br_netfilter|overlay)|nm-cloud-setup.*)"
)


def check_unit(host: Host) -> Iterator[str]:
    """Yield an error for each setting of an unmanaged systemd unit that no role variable can reproduce."""
    if not host.has_unmanaged_unit:
        return
    unit, *drop_ins = host.facts["unit_paths"]
    if not host.command:
        yield f"the role cannot tell its options from ExecStart in {unit}. Make that run k3s server or k3s agent."
    if host.current.get("config", CONFIG) != CONFIG:
        yield f"it reads its options from {host.current['config']}. Move them to {CONFIG} first."
    for path in drop_ins:
        if units.values(host.text(path) or "", "ExecStart"):
            yield f"{path} would go on replacing the command line. Move its ExecStart into {unit} first."
    kept = {pair for path in drop_ins for pair in units.directives(host.text(path) or "")}
    own = [pair for pair in units.directives(host.text(unit) or "") if pair not in kept]
    if lost := sorted({key for key, value in own if not _USUAL_DIRECTIVE.fullmatch(f"{key}={value}")}):
        yield (
            f"adopting it would drop {join_some(lost)} from {unit}. Copy that to a .conf file in {host.layout.unit}.d."
        )


def check_files(host: Host, options: Config, desired: dict[str, File]) -> Iterator[str]:
    """Yield an error for each file that the role may not replace, or whose replacement would lose settings."""
    layout, registries = host.layout, options.get("private-registry", REGISTRIES)
    if _is_being_adopted(host) and (lost := [*_lost_options(host, options), *_lost_variables(host, options)]):
        yield f"adopting it would lose {join_some(lost, 12)}. Put that in the role's variables first, as shown above."
    for path, file in desired.items():
        is_replaced = file.is_managed and host.is_foreign(path) and host.text(path) != file.text
        if not is_replaced or path in (CONFIG, layout.unit, layout.environment):
            continue
        if path == registries:
            if lost := sorted(set(_lost_values(host.parsed(path), host.settings["registries"]))):
                yield f"{path} would lose {join_some(lost)}. Put that in k3s_install_registries first, as shown above."
        elif path == layout.audit_policy and not host.settings["audit_policy"]:
            yield f"{path} would lose its rules. Put them in k3s_install_audit_policy first, as shown above."
        elif not host.settings["adopt"]:
            yield f"this role did not write {path}. Set k3s_install_adopt: true to back it up and replace it."


def variables_to_keep(host: Host) -> str | None:
    """Return the role variables that keep the host as it is, as YAML for its host_vars, or None if it needs none.

    Each secret is replaced by the name of a variable.
    """
    is_adopted, settings = _is_being_adopted(host), host.settings
    registries, policy = host.current.get("private-registry", REGISTRIES), host.layout.audit_policy
    variables: dict[str, Any] = {}
    if is_adopted:
        options = {name: value for name, value in host.main_options.items() if name not in (*_JOIN_OPTIONS, "config")}
        variables = {
            "adopt": True,
            "bin_dir": host.layout.bin_dir != settings["layout"]["bin_dir"] and host.layout.bin_dir,
            "host_config": {**dict.fromkeys(_switched_from_default(host, host.desired), ""), **options},
            "environment": _own_variables(host),
        }
    if host.is_foreign(registries) and settings["registries"]:
        variables["registries"] = host.parsed(registries)
    if host.is_foreign(policy) and settings["audit"] and not settings["audit_policy"]:
        variables["audit_policy"] = host.parsed(policy)
    shown = {f"k3s_install_{name}": value for name, value in variables.items() if value}
    return to_yaml(redact.with_vault_variables(shown, redact.secrets_of(host, {}))) if shown else None


def _is_being_adopted(host: Host) -> bool:
    """Return whether this run adopts the host's k3s, or continues an interrupted adoption."""
    return host.is_unmanaged or host.has_unmanaged_unit or host.is_foreign(CONFIG)


def _lost_options(host: Host, options: Config) -> Iterator[str]:
    after = host.with_drop_ins({**options, "node-label": config.items(host.settings["config"], "node-label")})
    for name in sorted(host.current.keys() - {*_JOIN_OPTIONS, "config"}):
        old, new = ([item.rstrip("/") for item in config.items(own, name)] for own in (host.current, after))
        if (lost := [item for item in old if item not in new]) and (name != "server" or new):
            shown = f"{name} {','.join(lost)}"
            yield shown if redact.is_public(name, ",".join(lost), redact.secrets_of(host, options)) else name
    for name in _switched_from_default(host, after):
        yield f"the default {name} {config.MUST_MATCH[name]}".strip()


def _switched_from_default(host: Host, after: Config) -> list[str]:
    """Return the options that a running cluster depends on and that `after` would change from their defaults."""
    return [
        name
        for name, default in config.MUST_MATCH.items()
        if host.datastore and name in after and name not in host.current and str(after[name]).lower() != default
    ]


def _own_variables(host: Host) -> dict[str, str]:
    read = {*config.VARIABLES, *host.argument_variables}
    return {name: value for name, value in host.environment.items() if name not in read}


def _lost_variables(host: Host, options: Config) -> list[str]:
    after = {name.upper(): set(value.split(",")) for name, value in environment_for(host, options).items()}
    own = _own_variables(host)
    return [name for name, value in own.items() if set(value.split(",")) - after.get(name.upper(), set())]


def _lost_values(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Yield the dotted path of each value that `old` has and `new` lacks.

    An entry without values counts too, because it turns a mirror on.
    """
    if isinstance(old, dict) and old:
        inner = new if isinstance(new, dict) else {}
        for key, value in old.items():
            place = f"{path}.{key}".lstrip(".")
            yield from _lost_values(value, inner.get(key), place) if value or key in inner or not path else [place]
    elif old and not set(_texts(old)) <= set(_texts(new)):
        yield path


def _texts(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value])]
