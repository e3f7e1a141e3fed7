"""k3s's options: which exist, how users type them, and how k3s merges them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils.errors import InvalidArguments

Config = dict[str, Any]
# What YAML makes of 0400, 0440, 0444, 0600, 0640, 0644, 0660, 0664, 0700, 0750 and 0755.
_OCTAL_MODES = (256, 288, 292, 384, 416, 420, 432, 436, 448, 488, 493)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The options that k3s is known to take. Its versions differ, so an unlisted one gets only a warning.
SHARED = _words("""
    airgap-extra-registry alsologtostderr bind-address config container-runtime-endpoint data-dir debug
    default-runtime disable-default-registry-endpoint docker enable-pprof flannel-cni-conf flannel-conf
    flannel-iface image-credential-provider-bin-dir image-credential-provider-config image-service-endpoint
    kube-proxy-arg kubelet-arg lb-server-port log node-external-dns node-external-ip node-internal-dns node-ip
    node-label node-name node-taint nonroot-devices pause-image prefer-bundled-bin private-registry
    protect-kernel-defaults resolv-conf rootless selinux server snapshotter token token-file v vmodule vpn-auth
    vpn-auth-file with-node-id
""")
SERVER_ONLY = _words("""
    advertise-address advertise-port agent-token agent-token-file apiserver-bind-address apiserver-port cluster-cidr
    cluster-dns cluster-domain cluster-init cluster-reset cluster-reset-restore-path datastore-cafile
    datastore-certfile datastore-endpoint datastore-keyfile default-local-storage-path disable disable-agent
    disable-apiserver disable-cloud-controller disable-controller-manager disable-etcd disable-helm-controller
    disable-kube-proxy disable-network-policy disable-scheduler egress-selector-mode embedded-registry etcd-arg
    etcd-disable-snapshots etcd-expose-metrics etcd-s3 etcd-s3-access-key etcd-s3-bucket etcd-s3-bucket-lookup-type
    etcd-s3-config-secret etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-insecure etcd-s3-proxy
    etcd-s3-region etcd-s3-retention etcd-s3-secret-key etcd-s3-session-token etcd-s3-skip-ssl-verify
    etcd-s3-timeout etcd-snapshot-compress etcd-snapshot-dir etcd-snapshot-name etcd-snapshot-reconcile-interval
    etcd-snapshot-restrictions etcd-snapshot-retention etcd-snapshot-schedule-cron flannel-backend
    flannel-external-ip flannel-ipv6-masq helm-controller-arg helm-job-image https-listen-port kine-tls
    kube-apiserver-arg kube-cloud-controller-arg kube-cloud-controller-manager-arg kube-controller-arg
    kube-controller-manager-arg kube-scheduler-arg secrets-encryption secrets-encryption-provider service-cidr
    service-node-port-range servicelb-namespace supervisor-metrics supervisor-port system-default-registry tls-san
    tls-san-security write-kubeconfig write-kubeconfig-group write-kubeconfig-mode write-kubeconfig-name
""")
AGENT_ONLY = frozenset({"disable-apiserver-lb"})
KNOWN = SHARED | SERVER_ONLY | AGENT_ONLY

LISTS = _words("""
    airgap-extra-registry cluster-cidr cluster-dns disable etcd-arg etcd-snapshot-restrictions helm-controller-arg
    kube-apiserver-arg kube-cloud-controller-arg kube-cloud-controller-manager-arg kube-controller-arg
    kube-controller-manager-arg kube-proxy-arg kube-scheduler-arg kubelet-arg node-external-dns node-external-ip
    node-internal-dns node-ip node-label node-taint service-cidr tls-san
""")
BOOLEANS = _words("""
    alsologtostderr cluster-init debug disable-agent disable-apiserver disable-apiserver-lb disable-cloud-controller
    disable-controller-manager disable-default-registry-endpoint disable-etcd disable-helm-controller
    disable-kube-proxy disable-network-policy disable-scheduler docker embedded-registry enable-pprof
    etcd-disable-snapshots etcd-expose-metrics etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify
    etcd-snapshot-compress flannel-external-ip flannel-ipv6-masq kine-tls nonroot-devices prefer-bundled-bin
    protect-kernel-defaults rootless secrets-encryption selinux supervisor-metrics tls-san-security with-node-id
""")
SECRETS = _words("""
    agent-token datastore-endpoint etcd-s3-access-key etcd-s3-secret-key etcd-s3-session-token token vpn-auth
""")
# The options that all servers must agree on, with k3s's defaults.
MUST_MATCH = {
    "agent-token": "",
    "cluster-cidr": "10.42.0.0/16",
    "cluster-dns": "",
    "cluster-domain": "cluster.local",
    "datastore-endpoint": "",
    "disable-cloud-controller": "false",
    "disable-helm-controller": "false",
    "disable-network-policy": "false",
    "egress-selector-mode": "agent",
    "embedded-registry": "false",
    "flannel-backend": "vxlan",
    "flannel-external-ip": "false",
    "flannel-ipv6-masq": "false",
    "secrets-encryption": "false",
    "secrets-encryption-provider": "aescbc",
    "service-cidr": "10.43.0.0/16",
    "supervisor-metrics": "false",
}
# The environment variables that k3s reads as options.
VARIABLES = {
    "K3S_URL": "server",
    "K3S_CONFIG_FILE": "config",
    "K3S_KUBECONFIG_OUTPUT": "write-kubeconfig",
    **{f"K3S_KUBECONFIG_{part.upper()}": f"write-kubeconfig-{part}" for part in ("group", "mode", "name")},
    **{
        f"K3S_{name.upper().replace('-', '_')}": name
        for name in _words("""
            agent-token agent-token-file apiserver-bind-address apiserver-port cluster-init cluster-reset data-dir
            datastore-cafile datastore-certfile datastore-endpoint datastore-keyfile debug lb-server-port node-name
            resolv-conf selinux supervisor-port system-default-registry token token-file vpn-auth vpn-auth-file
        """)
    },
}
# k3s exits if it is given both options of one of these pairs.
EXCLUSIVE = (
    ("datastore-endpoint", "disable-etcd"),
    ("datastore-endpoint", "disable-apiserver"),
    ("embedded-registry", "docker"),
    ("embedded-registry", "container-runtime-endpoint"),
)
ALIASES = {
    "c": "config",
    "d": "data-dir",
    "i": "node-ip",
    "l": "log",
    "o": "write-kubeconfig",
    "s": "server",
    "t": "token",
}
REMOVED = {"cluster-secret": "token", "disable-selinux": "selinux", "no-flannel": "flannel-backend: none"}
COMMAND_LINE_ONLY = frozenset({"cluster-reset", "cluster-reset-restore-path", "config"})


def merged(layers: Iterable[Config]) -> Config:
    """Merge layers of options into one, normalizing names and values.

    A later value replaces an earlier one, a key that ends in + appends, and null or empty text removes the option.
    """
    config: Config = {}
    for layer in layers:
        for key, value in layer.items():
            name = _name(str(key).removesuffix("+"))
            is_blank, appends = value is None or not str(value).strip(), str(key).endswith("+")
            if is_blank and not appends:
                config.pop(name, None)
            elif not is_blank:
                read = _value(name, value)
                config[name] = [*_listed(config.get(name, [])), *_listed(read)] if appends else read
    return config


def for_role(config: Config, role: str, warn: Callable[[str], None]) -> Config:
    """Validate the options, and return those that apply to a server or an agent.

    Warn about unknown and removed options.
    """
    for name in config:
        if name in COMMAND_LINE_ONLY:
            raise InvalidArguments(f"{name} is for one run of k3s by hand, and cannot be in its configuration.")
        if name in BOOLEANS and not isinstance(config[name], bool):
            raise InvalidArguments(f"The k3s option {name} is true or false.")
        if name in REMOVED:
            warn(f"k3s no longer has the option {name}. Use {REMOVED[name]}.")
        elif name not in KNOWN:
            guess = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, KNOWN, 1, 0.8))
            warn(f"{name} is no k3s option that the role knows. An agent does not start with an unknown one.{guess}")
    other_role_only = SERVER_ONLY if role == "agent" else AGENT_ONLY
    return {name: value for name, value in config.items() if name not in other_role_only}


def from_arguments(words: list[str]) -> Config:
    """Return the options on a command line as a layer for `merged`. Its lists add to those of config.yaml."""
    config: Config = {}
    rest = words[::-1]
    while rest:
        if not (word := rest.pop()).startswith("-"):
            continue
        key, equals, text = word.partition("=")
        name = _name(key)
        takes_next = rest and name not in BOOLEANS and (name in KNOWN or not rest[-1].startswith("-"))
        value = text if equals else rest.pop() if takes_next else True
        if name in LISTS:
            config.setdefault(f"{name}+", []).append(value)
        else:
            config[name] = value
    return config


def file_mode(name: str, value: Any) -> str:
    """Return a file mode as four octal digits, however it was typed. `name` is for the error message."""
    digits = f"{value:o}" if value in _OCTAL_MODES else str(value)
    if not re.fullmatch("0?[0-7]{3}", digits):
        raise InvalidArguments(f'{name} must be quoted octal digits, such as "0640".')
    return digits.zfill(4)


def items(config: Config, name: str) -> list[str]:
    """Return an option's values as a flat list, split at commas. The list is empty if the option is not set."""
    return [part.strip() for item in _listed(config.get(name, [])) for part in str(item).split(",") if part.strip()]


def is_on(config: Config, name: str) -> bool:
    """Return whether a boolean option is set to true."""
    return config.get(name) is True


def as_boolean(value: Any) -> Any:
    """Return the boolean that `value` spells, or else `value`. INI inventories give text, and k3s rejects "yes"."""
    try:
        return boolean(value)
    except TypeError:
        return value


def _name(key: str) -> str:
    name = key.strip().lstrip("-").replace("_", "-")
    return ALIASES.get(name, name)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _value(name: str, value: Any) -> Any:
    if isinstance(value, dict) and name in LISTS:
        return [f"{key}={str(item).lower() if isinstance(item, bool) else item}" for key, item in value.items()]
    if any(isinstance(item, (dict, list)) for item in _listed(value)):
        raise InvalidArguments(f"The k3s option {name} takes a value or a list of values, such as a=b, and no mapping.")
    if name == "write-kubeconfig-mode":
        return file_mode(name, value)
    if name in LISTS:
        return [str(item) for item in _listed(value) if item not in (None, "")]
    if name in BOOLEANS:
        return as_boolean(value)
    return str(value).strip() if name in SECRETS else value
