"""The content of the files that the role writes on a host."""

from __future__ import annotations

import base64
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ...module_utils.errors import Failure
from ...module_utils.files import to_yaml
from ...module_utils.k3s.layout import CONFIG, DEFAULT_DATA_DIR, REGISTRIES, TEMPLATE_V2, TEMPLATE_V3, Layout
from ...module_utils.k3s.releases import Version
from ...module_utils.k3s.schema import FileWrite
from . import addresses, config, labels
from .config import Config
from .hosts import HEADER, Host
from .settings import ContainerdTemplate
from .topology import Cluster

_UNIT = """\
[Unit]
Description=k3s {role}
Wants=network-online.target
After=network-online.target

[Service]
Type=notify
EnvironmentFile=-/etc/default/{service}
EnvironmentFile=-/etc/sysconfig/{service}
EnvironmentFile=-{environment}
ExecStartPre=-/sbin/modprobe br_netfilter
ExecStartPre=-/sbin/modprobe overlay
ExecStart={binary} {role}
SyslogIdentifier=k3s
Restart=always
RestartSec=5s
TimeoutStartSec=0
KillMode=process
Delegate=yes
User=root
LimitNOFILE=1048576
LimitNPROC=infinity
LimitCORE=infinity
TasksMax=infinity

[Install]
WantedBy=multi-user.target
"""
# The default policy logs who did what, but no bodies, which would hold Secrets.
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "nonResourceURLs": ["/healthz*", "/livez*", "/readyz*"]},
        {"level": "None", "resources": [{"group": "coordination.k8s.io", "resources": ["leases"]}]},
        {"level": "Metadata"},
    ],
}
# What containerd 2 ignores in a file of format 3.
_FORMAT_2 = re.compile(r"^version\s*=\s*2\b|\.grpc\.v1\.cri['\"]\.(containerd|registry|cni)\b", re.MULTILINE)
_FIRST_WITH_CONTAINERD_2 = {31: Version.parse("v1.31.6+k3s1"), 32: Version.parse("v1.32.2+k3s1")}


@dataclass(frozen=True, repr=False)
class File:
    """The wanted text and mode of a file on a host."""

    text: str
    mode: int = 0o600
    # False for a user's template that the role only updates. It is not removed when no variable names it.
    is_managed: bool = True

    def at(self, path: str) -> FileWrite:
        """Return the instruction to write this file at `path`."""
        content = base64.b64encode(self.text.encode(errors="surrogateescape")).decode()
        return {"path": path, "mode": self.mode, "content": content}


def uses_selinux(host: Host) -> bool:
    """Return whether the role sets up k3s for SELinux on the host.

    An adopted host without the policy gets it only if its options ask for SELinux.
    """
    status = host.facts["selinux"]
    is_wanted = not host.is_adopted or status["has_policy"] or config.is_on(host.desired, "selinux")
    return host.settings["selinux"] and status["on"] and is_wanted


def reachable_address(host: Host) -> str:
    """Return the address at which users reach the server's API: k3s_install_address, or else its own."""
    return host.settings["address"] or host.address


def options_for(host: Host, cluster: Cluster) -> Config:
    """Return the options for the host's config.yaml: the user's, and those that the role adds."""
    settings, layout = host.settings, host.layout
    given = {
        name: value for name, value in settings["config"].items() if name not in ("token", "server", "cluster-init")
    }
    options: Config = {"selinux": True} if uses_selinux(host) and not host.is_adopted else {}
    options = {**options, **given, **addresses.pinned_node_ip(host, cluster), **cluster.join_options(host)}
    if on_the_node := labels.forbidden_for_kubelet(all_labels := config.items(options, "node-label")):
        options["node-label"] = [label for label in all_labels if label not in on_the_node]
    taints = config.items(options, "node-taint")
    if len(set(taints)) < len(taints):
        options["node-taint"] = list(dict.fromkeys(taints))
    if host.is_server:
        shared = urlsplit(host.desired.get("server", "")).hostname
        implied = [settings["address"]] if host.is_adopted else [reachable_address(host), shared]
        if names := list(dict.fromkeys(filter(None, [*config.items(options, "tls-san"), *implied]))):
            options["tls-san"] = names
    if host.is_server and settings["audit"]:
        audit = {"policy-file": layout.audit_policy, "log-path": layout.audit_log}
        audit.update({"log-maxage": "30", "log-maxbackup": "10", "log-maxsize": "100"})
        own = options.get("kube-apiserver-arg", [])
        named = {argument.lstrip("-").partition("=")[0] for argument in own}
        options["kube-apiserver-arg"] = [
            *own,
            *(f"audit-{name}={value}" for name, value in audit.items() if f"audit-{name}" not in named),
        ]
    return options


def environment_for(host: Host, options: Config) -> dict[str, str]:
    """Return the service's environment variables, including those for the proxy."""
    settings = host.settings
    if not settings["proxy"]:
        return dict(settings["environment"])
    # k3s adds the cluster's own ranges, but not the nodes' addresses.
    direct = [*settings["no_proxy"], host.address, *filter(None, [urlsplit(options.get("server", "")).hostname])]
    proxies = {"HTTP_PROXY": settings["proxy"], "HTTPS_PROXY": settings["proxy"]}
    return {**proxies, "NO_PROXY": ",".join(dict.fromkeys(direct)), **settings["environment"]}


def config_file(options: Config) -> File:
    """Return config.yaml with these options, under the role's header."""
    return File(HEADER + to_yaml(options))


def desired_files(host: Host, options: Config, version: Version) -> dict[str, File]:
    """Return k3s's files as the host should have them, by path."""
    settings, layout = host.settings, host.layout
    unit = _UNIT.format(role=layout.role, service=layout.service, environment=layout.environment, binary=layout.binary)
    variables = "".join(f"{name}={_quoted(value)}\n" for name, value in environment_for(host, options).items())
    files = {
        CONFIG: config_file(options),
        layout.environment: File(HEADER + variables),
        layout.unit: File(HEADER + unit, 0o644),
        **{layout.manifest(name): File(text) for name, text in settings["manifests"].items()},
    }
    if settings["registries"]:
        files[options.get("private-registry", REGISTRIES)] = File(HEADER + to_yaml(settings["registries"]))
    if host.is_server and settings["audit"]:
        files[layout.audit_policy] = File(HEADER + to_yaml(settings["audit_policy"] or _AUDIT_POLICY))
    for path in map(layout.template, (TEMPLATE_V2, TEMPLATE_V3)):
        text = host.text(path)
        if text and path not in host.managed_files and (updated := with_current_paths(text, layout)) != text:
            files[path] = File(updated, host.facts["files"][path]["mode"], is_managed=False)
    if template := settings["containerd_template"]:
        files[layout.template(template_name(template, version))] = File(with_current_paths(template["text"], layout))
    for path, extra in settings["files"].items():
        if path in files and files[path].is_managed:
            raise Failure("Refused", f"the role writes {path} from its other variables. Take it out of files.")
        files[path] = File(extra["text"], extra["mode"])
    return files


def template_name(template: ContainerdTemplate, version: Version) -> str:
    """Return the file name for a containerd template, by the template's format and the k3s version's containerd."""
    has_containerd_2 = version.minor > 32 or version >= _FIRST_WITH_CONTAINERD_2.get(
        version.minor, _FIRST_WITH_CONTAINERD_2[31]
    )
    is_format_2 = template["name"] == TEMPLATE_V2 or _FORMAT_2.search(template["text"])
    return TEMPLATE_V3 if has_containerd_2 and not is_format_2 else TEMPLATE_V2


def with_current_paths(template: str, layout: Layout) -> str:
    """Return the template with data/<hash> replaced by data/current, which survives upgrades.

    Image digests are left alone.
    """
    folders = "|".join(map(re.escape, (layout.data_dir, DEFAULT_DATA_DIR)))
    return re.sub(rf"((?:{folders})/data/)[0-9a-f]{{64}}\b", r"\1current", template)


def _quoted(value: str) -> str:
    return '"' + re.sub(r'(["\\$`])', r"\\\1", value) + '"'
