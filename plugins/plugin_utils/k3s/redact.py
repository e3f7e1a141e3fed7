"""Hide secrets in the diffs of a host's files, and collect the secrets to keep out of its log."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from ...module_utils.files import to_yaml
from ...module_utils.k3s.layout import CONFIG, REGISTRIES
from ...module_utils.k3s.tokens import password_of
from ...module_utils.libraries import yaml
from ...module_utils.text import HIDDEN, mask
from . import config
from .hosts import Host
from .topology import given_token

_SECRET_NAME = re.compile(
    r"token$|password|passwd|secret$|secret.?key|access.?key|api.?key|^auth$|^authorization$|credential", re.IGNORECASE
)
_ASSIGNMENT = re.compile(r"^(\W*)([\w.-]+)(['\"]?\s*=\s*)(\S.*)$", re.MULTILINE)


def diff(host: Host, path: str, after: str | None, secrets: list[str]) -> dict[str, str]:
    """Return an Ansible diff of a host's file with its secrets hidden. `after` is None if the file is removed."""
    before = host.text(path)
    old, new = (mask(_redacted_text(host, path, text), secrets) if text else "" for text in (before, after))
    if old == new and before != after:
        new += "# What is hidden here, a comment or the layout changes.\n"
    return {"before_header": path, "after_header": path, "before": old, "after": new}


def is_public(name: Any, text: str, secrets: list[str]) -> bool:
    """Return whether a named value may be shown: its name does not suggest a secret, and its text holds none."""
    return not _is_secret(name) and mask(_without_assigned_secrets(text), secrets) == text


def with_vault_variables(value: Any, secrets: list[str], path: tuple[str, ...] = ()) -> Any:
    """Return role variables with a Jinja variable `vault_...` in place of each secret.

    Ansible refuses to run until the user defines those variables.
    """
    if isinstance(value, dict):
        return {name: with_vault_variables(inner, secrets, (*path, str(name))) for name, inner in value.items()}
    if isinstance(value, list):
        return [with_vault_variables(inner, secrets, (*path, str(number))) for number, inner in enumerate(value)]
    name = re.sub(r"\W+", "_", "_".join(path[1:]), flags=re.ASCII).lower()
    return value if not value or is_public(path[-1], str(value), secrets) else f"{{{{ vault_{name} }}}}"


def secrets_of(host: Host, options: dict[str, Any]) -> list[str]:
    """Return the tokens, passwords and keys in the host's facts, its settings and `options`."""
    sources = [options, host.current, host.environment, host.settings["environment"], host.settings["registries"]]
    sources += [host.main_options]
    found = {*_secret_values(sources), host.facts["token"], host.facts["agent_token"], *host.rotation.values()}
    found |= {given_token(host, name) or "" for name in ("token", "agent-token")}
    found |= {*re.findall(r"(?:joinKey|password)=([^,&\s]+)", " ".join(found))}
    urls = " ".join([*found, host.settings["proxy"], host.settings["release_url"], *host.environment.values()])
    passwords = re.findall(r"://[^/:@\s]*:(\S+)@", urls)
    return sorted({*found, *map(password_of, found), *passwords, *map(unquote, passwords)} - {""})


def _is_secret(name: Any) -> bool:
    return name in config.SECRETS or (name not in config.KNOWN and bool(_SECRET_NAME.search(str(name))))


def _secret_values(value: Any) -> Iterator[str]:
    for name, inner in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        if isinstance(inner, (dict, list)):
            yield from _secret_values(inner)
        elif _is_secret(name):
            yield str(inner)


def _redacted_text(host: Host, path: str, text: str) -> str:
    layout = host.layout
    registries = [options.get("private-registry", REGISTRIES) for options in (host.current, host.desired)]
    is_yaml = path in (CONFIG, layout.audit_policy, *registries)
    if not (is_yaml or path in (layout.unit, layout.environment) or path.startswith(layout.template(""))):
        # A manifest, a chart's values or any other file can hold a password under any name.
        return f"# A file of {len(text.splitlines())} lines, not shown.\n"
    if is_yaml:
        try:
            return to_yaml(_redacted(yaml.safe_load(text)))
        except yaml.YAMLError:
            return "# Not valid YAML, and not shown.\n"
    return _without_assigned_secrets(text.encode(errors="replace").decode())


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: HIDDEN if _is_secret(name) and not isinstance(inner, dict) else _redacted(inner)
            for name, inner in value.items()
        }
    if isinstance(value, list):
        return list(map(_redacted, value))
    return _without_assigned_secrets(value) if isinstance(value, str) else value


def _without_assigned_secrets(text: str) -> str:
    return _ASSIGNMENT.sub(
        lambda found: "".join([*found.groups()[:3], HIDDEN]) if _is_secret(found[2]) else found[0], text
    )
