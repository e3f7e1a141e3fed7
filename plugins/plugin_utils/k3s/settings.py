"""Validate a host's role variables, and read the controller's files that they name."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Collection
from typing import Any, TypedDict, cast
from urllib.parse import urlsplit

from ...module_utils.errors import InvalidArguments
from ...module_utils.files import to_yaml
from ...module_utils.k3s.layout import CONFIG, DEFAULT_DATA_DIR, DROP_INS, STATE_FILE, Layout
from ...module_utils.k3s.releases import Version
from ...module_utils.k3s.schema import LayoutFields
from ...module_utils.manifests import load
from ...module_utils.nodes.taints import check_one_value_each
from ...module_utils.options import string_values
from ..controller_files import ControllerFiles
from . import config, labels

SYSCTL_FILE = "/etc/sysctl.d/99-windlass-k3s.conf"
MODULES_FILE = "/etc/modules-load.d/windlass-k3s.conf"
MANIFEST_ENDINGS = (".yaml", ".yml", ".json")
# k3s writes these at each start, unless they are disabled.
_PACKAGED = re.compile(
    "ccm|coredns|local-storage|rolebindings|runtimes|traefik|aggregated-metrics-reader|auth-(delegator|reader)"
    "|metrics-apiservice|metrics-server-(deployment|service)|resource-reader"
)
_SYSCTL_MODULES = {"net.bridge.": "br_netfilter", "net.netfilter.nf_conntrack": "nf_conntrack"}
_TAINT_PARTS = r"(?P<key>[^=:]+)(=(?P<value>[^:]*))?:(?P<effect>\w+)"
_REGISTRY_KEYS: dict[str, Any] = {
    "mirrors": {"endpoint": None, "rewrite": None},
    "configs": {
        "auth": ("username", "password", "auth", "identity_token"),
        "tls": ("ca_file", "cert_file", "key_file", "insecure_skip_verify"),
    },
}
_MIRROR = re.compile(r"(https?://)?([\w.-]+(?::\d+)?|\[[0-9a-fA-F:]+\](?::\d+)?)((?:/[a-z0-9._-]+)*)/?")


class ContainerdTemplate(TypedDict):
    """The file name and text of the user's containerd template."""

    name: str
    text: str


class ExtraFile(TypedDict):
    """The text and mode of one entry of k3s_install_files."""

    text: str
    mode: int


class HostSettings(TypedDict, total=False):
    """The role's variables that the plan reads, without their prefix, as `validate` leaves them."""

    state: str
    server_group: str
    agent_group: str
    adopt: bool
    layout: LayoutFields
    version: str
    channel: str
    upgrade: bool
    release_url: str
    channel_url: str
    airgap_dir: str
    selinux: bool
    config: config.Config  # all layers, merged
    registries: dict[str, Any]
    proxy: str
    no_proxy: list[str]
    environment: dict[str, str]
    audit: bool
    audit_policy: dict[str, Any]
    containerd_template: ContainerdTemplate | None
    manifests: dict[str, str]  # each manifest's text by its file name
    files: dict[str, ExtraFile]  # by their path on the host
    sysctls: dict[str, str]
    kernel_modules: list[str]
    enable_memory_cgroup: bool
    disable_swap: bool
    firewall: str
    firewall_sources: list[str]
    sync_labels_and_taints: bool
    reboot: str
    agent_batch_size: int
    timeout: int
    snapshot: bool
    snapshot_keep: int
    drain: bool
    address: str
    context: str
    namespace: str
    is_controller: bool  # not a role variable: whether the host's connection is local


def check_names(names: Collection[str], known: Collection[str], operation: str) -> None:
    """Refuse an unknown variable with a prefix that this run reads, because a default would take its place."""
    for part in ("install", operation, *(["backup"] if operation == "rotate" else [])):
        prefix = f"k3s_{part}_"
        if unknown := sorted(name for name in names if name.startswith(prefix) and name not in known):
            endings = [name.removeprefix(prefix) for name in known if name.startswith(prefix)]
            near = difflib.get_close_matches(unknown[0].removeprefix(prefix), endings, 1, 0.8)
            advice = f"Did you mean {prefix}{near[0]}? " if near else ""
            raise InvalidArguments(f"k3s_{part} has no variable {unknown[0]}. {advice}If it is your own, rename it.")


def role_of(host: str, groups: dict[str, list[str]], given: dict[str, Any], is_alone: bool) -> str:
    """Return "server" or "agent" by the host's inventory groups, or raise InvalidArguments.

    A play's only host needs no group, if the server group is empty.
    """
    server, agent = given["server_group"], given["agent_group"]
    is_server, is_agent = (host in groups.get(name, []) for name in (server, agent))
    if is_server and is_agent:
        raise InvalidArguments(
            f"it is in both {server} and {agent}. A server runs workloads too; keep it in one group."
        )
    if not (is_server or is_agent) and (groups.get(server) or not is_alone):
        raise InvalidArguments(f"it is in neither of the groups {server} and {agent}.")
    return "agent" if is_agent else "server"


def validate(given: dict[str, Any], role: str, files: ControllerFiles, warn: Callable[[str], None]) -> HostSettings:
    """Validate a host's role variables, and return them with the options merged and the named files read.

    For `state: absent`, only the options and the layout are processed.
    """
    token = {"token": given["token"]} if given["token"] else {}
    layers = [token, given["config"], given[f"{role}_config"], given["host_config"]]
    options = config.for_role(config.merged(layers), role, warn)
    folders = {"bin_dir": given["bin_dir"], "data_dir": options.get("data-dir", DEFAULT_DATA_DIR)}
    settings = cast(HostSettings, dict(given))
    settings["config"] = options
    settings["layout"] = {"role": role, **{name: _folder(name, path) for name, path in folders.items()}}
    if given["state"] == "absent":
        return settings
    if given["kubeconfig"] and not given["kubeconfig"].startswith(("/", "~")):
        raise InvalidArguments("k3s_install_kubeconfig must start with / or ~, such as ~/.kube/config.")
    for name in ("timeout", "agent_batch_size", "snapshot_keep"):
        if given[name] <= 0:
            raise InvalidArguments(f"k3s_install_{name} must be more than 0.")
    for error in labels.check_syntax(options):
        raise InvalidArguments(error)
    taints = (re.fullmatch(_TAINT_PARTS, item) for item in config.items(options, "node-taint"))
    check_one_value_each([taint.groupdict("") for taint in taints if taint])
    if given["airgap_dir"] and not given["version"]:
        raise InvalidArguments("k3s_install_airgap_dir needs k3s_install_version, to say which version its files are.")
    if not re.fullmatch(r"[\w.:-]*", given["address"]) or given["address"].count(":") == 1:
        raise InvalidArguments("k3s_install_address is a name or an IP address, without a scheme or a port.")
    if "server" in options and not str(options["server"]).startswith("https://"):
        raise InvalidArguments("The k3s option server is a URL such as https://k3s.example.com:6443.")
    template = given["containerd_template"]
    return {
        **settings,
        "version": given["version"] and Version.parse(given["version"]).tag,
        "environment": _environment(given),
        "registries": registries_config(given["registries"], given["docker_mirror"]),
        "airgap_dir": given["airgap_dir"] and files.find_path("files", os.path.expanduser(given["airgap_dir"])),
        "containerd_template": {"name": os.path.basename(template), "text": files.read(template)} if template else None,
        "manifests": _manifests(given["manifests"], options, files) if role == "server" else {},
        "files": _extra_files(given["files"], Layout(**settings["layout"]), files),
        **_kernel_settings(given),
    }


def _folder(name: str, path: str) -> str:
    path = re.sub("^/+", "/", os.path.normpath(str(path)))
    # The binary's folder goes into a unit file, so it allows fewer characters.
    if not re.fullmatch(r"(/[\w.+@-]+)+" if name == "bin_dir" else r"(/[^/\n]+)+", path):
        option = "k3s_install_bin_dir" if name == "bin_dir" else "data-dir"
        raise InvalidArguments(f"{option} must be a plain absolute path below /, and not {path!r}.")
    return path


def _environment(given: dict[str, Any]) -> dict[str, str]:
    variables = {name: str(value) for name, value in given["environment"].items()}
    if given["proxy"] and urlsplit(given["proxy"]).scheme not in ("http", "https"):
        raise InvalidArguments("k3s_install_proxy is a URL such as http://proxy.example.com:3128.")
    for name, value in {**variables, "HTTP_PROXY": given["proxy"], "NO_PROXY": "".join(given["no_proxy"])}.items():
        if name in config.VARIABLES:
            raise InvalidArguments(f"Give {name} as an option in k3s_install_config, where the role can see it.")
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or not value.isprintable():
            raise InvalidArguments(f"The service's variable {name!r} needs a plain name and a value of one line.")
    return variables


def _kernel_settings(given: dict[str, Any]) -> HostSettings:
    numbered = {name: int(value) if isinstance(value, bool) else value for name, value in given["sysctls"].items()}
    sysctls = {name: " ".join(value.split()) for name, value in string_values(numbered, "k3s_install_sysctls").items()}
    implied = [module for start, module in _SYSCTL_MODULES.items() if any(name.startswith(start) for name in sysctls)]
    modules = list(dict.fromkeys(filter(None, map(str.strip, [*given["kernel_modules"], *implied]))))
    for names, pattern in ((sysctls, r"\w+([./][\w-]+)+"), (modules, r"\w[\w-]*")):
        if wrong := [name for name in names if not re.fullmatch(pattern, name, re.ASCII)]:
            raise InvalidArguments(f"{wrong[0]!r} is not the name of a sysctl or a kernel module.")
    return {"sysctls": sysctls, "kernel_modules": modules}


def addon_name(path: str) -> str:
    """Return the name under which k3s deploys a manifest: its file name up to the first dot."""
    return os.path.basename(path).partition(".")[0]


def _manifests(paths: list[str], options: config.Config, files: ControllerFiles) -> dict[str, str]:
    texts: dict[str, str] = {}
    for path in filter(None, map(str.strip, paths)):
        name, addon = os.path.basename(path).removesuffix(".j2"), addon_name(path)
        if not name.endswith(MANIFEST_ENDINGS):
            raise InvalidArguments(f"The manifest {path} needs a name that ends in .yaml, .yml or .json.")
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", addon):
            raise InvalidArguments(f"k3s deploys only a name of lower-case letters, digits and hyphens. Rename {path}.")
        if addon in map(addon_name, texts):
            raise InvalidArguments(
                f"k3s reads a name up to its first dot, so two manifests are {addon}. Rename {path}."
            )
        if _PACKAGED.fullmatch(addon) or addon in config.items(options, "disable"):
            raise InvalidArguments(f"k3s has its own use for the name {addon}. Rename {path}.")
        texts[name] = _text_of(path, files)
        list(load.from_text(texts[name], path))
    return texts


def _text_of(path: str, files: ControllerFiles) -> str:
    return files.rendered(path)["text"] if path.endswith(".j2") else files.read(path)


def _extra_files(given: list[dict[str, Any]], layout: Layout, files: ControllerFiles) -> dict[str, ExtraFile]:
    found: dict[str, ExtraFile] = {}
    for item in given:
        path, content = re.sub("^/+", "/", os.path.normpath(item["dest"])), item["content"]
        if not path.startswith("/") or item["dest"].endswith("/") or path in found:
            raise InvalidArguments(f"In k3s_install_files, {item['dest']} must be a file's full path, given once.")
        if path in (CONFIG, STATE_FILE, layout.binary) or path.startswith((f"{DROP_INS}/", layout.manifest(""))):
            raise InvalidArguments(
                f"{path} cannot be in k3s_install_files. Options and manifests have their variables."
            )
        if (item["src"] is None) == (content is None):
            raise InvalidArguments(f"In k3s_install_files, {path} needs either src or content.")
        if item["src"] is not None:
            content = _text_of(item["src"], files)
        text = to_yaml(content) if isinstance(content, (dict, list)) else str(content)
        found[path] = {"text": text, "mode": int(config.file_mode(f"The mode of {path}", item["mode"]), 8)}
    return found


def registries_config(given: dict[str, Any], docker_mirror: str) -> dict[str, Any]:
    """Return the content of registries.yaml, validated because k3s silently ignores unknown keys."""
    _checked_mapping(given, _REGISTRY_KEYS, "k3s_install_registries")
    content: dict[str, Any] = {}
    for section, entries in given.items():
        for name, entry in _checked_mapping(entries or {}, None, section).items():
            if section == "configs" and "/" in name:
                raise InvalidArguments(f"The registry config {name} must be named by host and port alone.")
            entry = dict(_checked_mapping(entry or {}, _REGISTRY_KEYS[section], f"{section}.{name}"))  # noqa: PLW2901
            for key in ("auth", "tls") & entry.keys():
                _checked_mapping(entry[key], _REGISTRY_KEYS[section][key], f"{section}.{name}.{key}")
            if "auth" in entry:
                entry["auth"] = {key: str(value) for key, value in entry["auth"].items() if value is not None}
            if (skips := entry.get("tls", {}).get("insecure_skip_verify")) is not None:
                if not isinstance(config.as_boolean(skips), bool):
                    raise InvalidArguments(f"{section}.{name}.tls.insecure_skip_verify is true or false.")
                entry["tls"] = {**entry["tls"], "insecure_skip_verify": config.as_boolean(skips)}
            if isinstance(entry.get("endpoint"), str):
                entry["endpoint"] = [entry["endpoint"]]
            content.setdefault(section, {})[name] = entry
    if docker_mirror:
        if "docker.io" in content.setdefault("mirrors", {}):
            raise InvalidArguments("Give docker.io in k3s_install_registries or k3s_install_docker_mirror, not both.")
        content["mirrors"]["docker.io"] = _mirror(docker_mirror.strip())
    return content


def _mirror(address: str) -> dict[str, Any]:
    found = _MIRROR.fullmatch(address)
    if not found:
        raise InvalidArguments("k3s_install_docker_mirror is an address such as harbor.example.com:8443/dockerhub.")
    scheme, host, path = found.groups()
    # A path in the endpoint would replace the API's root, while a project's name belongs in front of the image's.
    project = re.sub("^/v2(?=/|$)", "", path).strip("/")
    return {
        "endpoint": [f"{scheme or 'https://'}{host}"],
        **({"rewrite": {"^(.*)$": f"{project}/$1"}} if project else {}),
    }


def _checked_mapping(mapping: Any, allowed: Any, place: str) -> dict[str, Any]:
    if not isinstance(mapping, dict):
        raise InvalidArguments(f"{place} must be a mapping.")
    if unknown := [key for key in mapping if allowed and key not in allowed]:
        raise InvalidArguments(f"{place} has no key {unknown[0]}. It takes {', '.join(allowed)}.")
    return mapping
