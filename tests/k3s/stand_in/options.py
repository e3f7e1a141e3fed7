"""config.yaml and its drop-ins, read as k3s reads them."""

import os
from pathlib import Path

import yaml

from . import flags
from .world import Fatal

CONFIG = Path(os.environ.get("K3S_CONFIG_FILE", "/etc/rancher/k3s/config.yaml"))
VARIABLES = {"K3S_TOKEN": "token", "K3S_URL": "server", "K3S_NODE_NAME": "node-name"}
EXCLUSIVE = [("cluster-reset", "server"), ("datastore-endpoint", "disable-etcd")]


class Options(dict):
    """Each option has a list of texts, as on the command line that k3s makes of the file."""

    def one(self, name, default=""):
        return self.get(name, [default])[-1]

    def is_on(self, name):
        return self.one(name) == "true"

    def all(self, name):
        return [part for item in self.get(name, []) for part in item.split(",")]


def read(role, arguments):
    options = Options({name: [os.environ[variable]] for variable, name in VARIABLES.items() if variable in os.environ})
    drop_ins = sorted(path for path in Path(f"{CONFIG}.d").glob("*") if path.suffix.lower() in (".yaml", ".yml"))
    for path in filter(Path.exists, [CONFIG, *drop_ins]):
        for key, value in (yaml.safe_load(path.read_text()) or {}).items():
            earlier = options.get(key[:-1], []) if key.endswith("+") else []
            options[key.rstrip("+")] = earlier + [
                _text(item) for item in (value if isinstance(value, list) else [value])
            ]
    for argument, following in zip(arguments, [*arguments[1:], "--"]):
        if argument.startswith("--"):
            name, equals, value = argument.removeprefix("--").partition("=")
            options.setdefault(name, []).append(
                value if equals else "true" if following.startswith("--") else following
            )

    for name in set(options) - (flags.SERVER | {"etcd-token"} if role == "server" else flags.AGENT):
        if role == "agent":
            raise Fatal(f"flag provided but not defined: -{name}")
        print(f"Unknown flag --{name} found in config.yaml, skipping", flush=True)
        del options[name]
    for first, second in EXCLUSIVE:
        if options.one(first) and options.one(second):
            raise Fatal(f"invalid flag use; cannot use --{first} with --{second}")
    for name in ("token", "agent-token"):
        if f"{name}-file" in options:
            options[name] = [Path(options.one(f"{name}-file")).read_text().strip()]
    if role == "agent" and not (options.one("server") and options.one("token")):
        raise Fatal("--server and --token are required")
    _check_files(options)
    return options


def _text(value):
    if isinstance(value, dict):
        raise Fatal(f"a mapping is no value for a flag: {value}")
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _check_files(options):
    for name, _equals, value in (argument.partition("=") for argument in options.get("kube-apiserver-arg", [])):
        if name == "audit-policy-file" and yaml.safe_load(Path(value).read_text())["kind"] != "Policy":
            raise Fatal(f"{value} is no audit policy")
        if name == "audit-log-path":
            Path(value).touch()
    registries = Path(options.one("private-registry", "/etc/rancher/k3s/registries.yaml"))
    if registries.exists() and not set(yaml.safe_load(registries.read_text())) <= {"mirrors", "configs"}:
        raise Fatal(f"{registries} has unknown keys")
