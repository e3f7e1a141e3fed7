"""Argument specs that several modules share, and what a spec declares beyond Ansible's own keys."""

from __future__ import annotations

from typing import Any, Literal

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.parameters import env_fallback

from .errors import InvalidArguments

Options = dict[str, dict[str, Any]]
# What a result's `invocation` shows of an option. `no_log` is no use for a manifest, because Ansible would blank every
# occurrence of each of its values in the result. A payload is shown only with `show_secrets`, and a credential never.
# A path is hidden if it is a file's content instead, and an address is shown without its password.
Visibility = Literal["shown", "payload", "credential", "path", "address"]
# The kinds of file that the controller finds, decrypts or renders before the module runs.
ControllerFile = Literal["kubeconfig", "manifest", "manifest_tree", "template", "stdin"]


def declare(visibility: Visibility, file: ControllerFile | None = None, variable: str | None = None) -> dict[str, Any]:
    """Return this collection's additions to an option's spec.

    `variable` is the Ansible variable whose value is used if the option is unset.
    """
    return {"context": {"visibility": visibility, "file": file, "variable": variable}}


def declared(options: Options, key: str) -> dict[str, Any]:
    """Return the visibility, file or variable of each option that declares one."""
    return {name: spec["context"][key] for name, spec in options.items() if spec.get("context", {}).get(key)}


SHOWN, PAYLOAD, CREDENTIAL, ADDRESS = declare("shown"), declare("payload"), declare("credential"), declare("address")


def validated(title: str, options: Options, given: dict[str, Any] | None) -> dict[str, Any]:
    """Validate a dict against a spec, and return it with its defaults. Raise InvalidArguments, prefixed by `title`.

    This is for a dict inside an option, where Ansible cannot know which spec applies.
    """
    validation = ArgumentSpecValidator(options).validate(given)
    if validation.error_messages:
        raise InvalidArguments(f"{title}: {validation.errors.msg}")
    return dict(validation.validated_parameters)


def string_values(given: dict[str, Any] | None, option: str) -> dict[str, str]:
    """Return the dict with string values, converting the numbers and booleans that YAML makes of unquoted text."""
    for key, value in (given or {}).items():
        if not isinstance(value, (str, int, float)):
            raise InvalidArguments(f"{option}: {key} must be text, a number or a boolean.")
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in (given or {}).items()}


CONNECTION: Options = {
    "kubeconfig": {"type": "raw", **declare("path", "kubeconfig", "windlass_kubeconfig")},
    "context": {"type": "str", **declare("shown", variable="windlass_context")},
    "host": {"type": "str", **ADDRESS},
    "api_key": {"type": "str", "no_log": True},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "client_cert": {"type": "path", "aliases": ["cert_file"]},
    "client_key": {"type": "path", "aliases": ["key_file"], "no_log": False},
    "ca_cert": {"type": "path", "aliases": ["ssl_ca_cert"]},
    "validate_certs": {"type": "bool", "aliases": ["verify_ssl"]},
    "proxy": {"type": "str", **ADDRESS},
    "no_proxy": {"type": "str"},
    "proxy_headers": {
        "type": "dict",
        **CREDENTIAL,
        "options": {
            "proxy_basic_auth": {"type": "str", "no_log": True},
            "basic_auth": {"type": "str", "no_log": True},
            "user_agent": {"type": "str"},
        },
    },
    "persist_config": {"type": "bool"},
    "impersonate_user": {"type": "str"},
    "impersonate_groups": {"type": "list", "elements": "str"},
    "auth": {"type": "dict", **CREDENTIAL},
    "request_timeout": {"type": "float", "default": 30},
}

NETBIRD: Options = {
    "api_url": {
        "type": "str",
        "required": True,
        "fallback": (env_fallback, ["NETBIRD_API_URL", "NETBIRD_URL"]),
        **ADDRESS,
    },
    "api_token": {
        "type": "str",
        "required": True,
        "no_log": True,
        "fallback": (env_fallback, ["NETBIRD_API_TOKEN", "NETBIRD_API_KEY"]),
    },
    "validate_certs": {"type": "bool", "default": True},
    "ca_cert": {"type": "path"},
    "request_timeout": {"type": "float", "default": 30},
}

# Here validate_certs and ca_cert apply to NetBird, so the cluster's settings use the aliases verify_ssl and
# ssl_ca_cert.
CLUSTER_AND_NETBIRD: Options = {
    **CONNECTION,
    **NETBIRD,
    "verify_ssl": {"type": "bool"},
    "ssl_ca_cert": {"type": "path"},
    "namespace": {"type": "str"},
}

STATE: Options = {"state": {"type": "str", "default": "present", "choices": ["present", "absent"]}}

NETBIRD_NAMED: Options = {**NETBIRD, **STATE, "name": {"type": "str", "required": True}}

OBJECT: Options = {
    "api_version": {"type": "str", "aliases": ["api", "version"]},
    "kind": {"type": "str"},
    "name": {"type": "str"},
    "namespace": {"type": "str"},
}

# For a module that has no use for a namespace, but gets one from its action group's defaults.
IGNORED_NAMESPACE: Options = {"namespace": {"type": "str"}}

LABEL_SELECTORS: Options = {"label_selectors": {"type": "list", "elements": "str"}}

MANIFESTS: Options = {
    "resource_definition": {"type": "raw", "aliases": ["definition", "inline"], **PAYLOAD},
    "src": {"type": "path", **declare("path", "manifest")},
}

TEMPLATE: Options = {"template": {"type": "raw", **declare("payload", "template")}}

UPDATING: Options = {
    "force": {"type": "bool", "default": False},
    "merge_type": {"type": "list", "elements": "str", "choices": ["merge", "strategic-merge"]},
    "apply": {"type": "bool", "default": False},
}

HIDING: Options = {
    "hidden_fields": {"type": "list", "elements": "str"},
    "show_secrets": {"type": "bool", "default": False},
}

CONDITION: Options = {
    "type": {"type": "str"},
    "status": {"type": "str", "default": "True", "choices": ["True", "False", "Unknown"]},
    "reason": {"type": "str"},
}

FAIL_FAST: Options = {
    "fail_fast": {"type": "bool", "default": True},
    "fail_after": {
        "type": "dict",
        **SHOWN,
        "apply_defaults": True,
        "options": {
            "restarts": {"type": "int", "default": 2},
            "image_pull": {"type": "float", "default": 20},
            "config": {"type": "float", "default": 20},
            "create": {"type": "float", "default": 20},
            "unschedulable": {"type": "float", "default": 60},
            "unbound_claim": {"type": "float", "default": 180},
        },
    },
}

STABLE_FOR: Options = {"stable_for": {"type": "float"}}

WAIT: Options = {
    "wait": {"type": "bool", "default": False},
    "wait_timeout": {"type": "int", "default": 120},
    "wait_sleep": {"type": "int", "default": 5},
    "wait_condition": {"type": "dict", "options": CONDITION, **SHOWN},
    **STABLE_FOR,
    **FAIL_FAST,
}

WAIT_ONLY: Options = {
    "wait_timeout": {"type": "int", "default": 600, "aliases": ["timeout"]},
    **STABLE_FOR,
    **FAIL_FAST,
}

WORKLOAD: Options = {
    **OBJECT,
    "kind": {"type": "str", "default": "Deployment"},
    "name": {"type": "str", "required": True},
    "wait": {"type": "bool", "default": True},
    **WAIT_ONLY,
}

HELM: Options = {"binary_path": {"type": "path"}}

HELM_CONNECTION: Options = {
    **CONNECTION,
    "kubeconfig": {**CONNECTION["kubeconfig"], "aliases": ["kubeconfig_path"]},
    "context": {**CONNECTION["context"], "aliases": ["kube_context"]},
}

HELM_RELEASE: Options = {
    **HELM,
    **HELM_CONNECTION,
    "release_name": {"type": "str", "required": True, "aliases": ["name"]},
    "release_namespace": {"type": "str", "required": True, "aliases": ["namespace"]},
    "show_secrets": HIDING["show_secrets"],
}

# For a module that reaches no cluster, but gets these options from its action group's defaults.
HELM_GROUP: Options = {
    **{name: spec for name, spec in HELM_RELEASE.items() if name != "release_name"},
    "release_namespace": {"type": "str", "aliases": ["namespace"]},
}

HELM_CHART: Options = {
    "chart_ref": {"type": "path"},
    "chart_repo_url": {"type": "str"},
    "chart_version": {"type": "str"},
    "dependency_update": {"type": "bool", "default": False, "aliases": ["dep_up"]},
    "update_repo_cache": {"type": "bool", "default": False},
    "plain_http": {"type": "bool", "default": False},
    "disable_hook": {"type": "bool", "default": False},
    "release_values": {"type": "dict", "default": {}, "aliases": ["values"], **PAYLOAD},
    "values_files": {"type": "list", "elements": "raw", "default": [], **declare("path")},
    "set_values": {
        "type": "list",
        "elements": "dict",
        **PAYLOAD,
        "options": {
            "value": {"type": "str", "required": True},
            "value_type": {"type": "str", "default": "raw", "choices": ["raw", "string", "json", "file"]},
        },
    },
}
