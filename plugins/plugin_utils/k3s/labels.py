"""The options node-label and node-taint: their syntax, and the labels that a kubelet may not give itself."""

from __future__ import annotations

import re
from collections.abc import Iterator

from . import config

_NAME = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_LABEL = rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}(=({_NAME})?)?"
_SYNTAX = {"node-label": _LABEL, "node-taint": f"{_LABEL}:(NoSchedule|PreferNoSchedule|NoExecute)"}
_OF_KUBERNETES = re.compile(r"([^/]*\.)?(kubernetes|k8s)\.io/.*")
_FOR_KUBELETS = re.compile(
    r"([^/]*\.)?(kubelet|node)\.kubernetes\.io/.*|kubernetes\.io/(hostname|os|arch)"
    r"|beta\.kubernetes\.io/(instance-type|os|arch)|(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)"
)


def check_syntax(options: config.Config) -> Iterator[str]:
    """Yield an error for each malformed node-label or node-taint."""
    for name, pattern in _SYNTAX.items():
        for item in config.items(options, name):
            if not re.fullmatch(pattern, item, re.ASCII):
                yield f"{item!r} is no {name}. A label is key=value, and a taint key=value:NoSchedule."


def forbidden_for_kubelet(labels: list[str]) -> list[str]:
    """Return the labels that a kubelet may not give itself. It would exit with them, so they are set on the Node."""
    keys = {label: label.partition("=")[0] for label in labels}
    return [label for label, key in keys.items() if _OF_KUBERNETES.fullmatch(key) and not _FOR_KUBELETS.fullmatch(key)]
