"""The chart repositories that Helm knows on this host."""

from __future__ import annotations

import re
from urllib.parse import unquote

from ..errors import Failure
from ..kube.objects import Object, dig, mappings
from ..libraries import yaml, yaml_loader
from ..text import hide
from .runner import Helm, HelmOutput

REPOSITORY_CONFIG = "HELM_REPOSITORY_CONFIG"
# These map Helm's flags to the keys of an entry in repositories.yaml.
FILE_KEYS = {"ca-file": "caFile", "cert-file": "certFile", "key-file": "keyFile"}
SWITCH_KEYS = {"insecure-skip-tls-verify": "insecure_skip_tls_verify", "pass-credentials": "pass_credentials_all"}


def without_login(address: str) -> tuple[str, tuple[str, str] | None]:
    """Split a URL into the URL without its login, and the (user, password) or None.

    That keeps the login off the command line. The password is hidden in later messages.
    """
    found = re.fullmatch(r"(\w+://)([^/:]*):?([^/]*)@(.*)", address)
    if not found:
        return address, None
    hide([found[3], unquote(found[3])])
    return found[1] + found[4], (unquote(found[2]), unquote(found[3]))


def configured(helm: Helm) -> dict[str, Object]:
    """Return the entries of Helm's repositories.yaml, by name.

    `helm repo list` would leave out the login and the TLS settings.
    """
    path = helm.paths[REPOSITORY_CONFIG]
    try:
        entries = mappings(dig(yaml.load(path.read_bytes(), yaml_loader()), "repositories"))
    except FileNotFoundError:
        return {}
    except (OSError, yaml.YAMLError) as error:
        raise Failure(
            "LocalFile", f"Cannot read {path}: {getattr(error, 'strerror', 'it is not valid YAML')}."
        ) from None
    hide(str(entry.get("password") or "") for entry in entries)
    return {str(entry.get("name")): entry for entry in entries}


def update(helm: Helm, variables: dict[str, str] | None = None) -> HelmOutput:
    """Run `helm repo update`, and return its output with the causes of any failure as stderr.

    Helm 3 needs a flag to fail when a repository does, and both versions print the cause on stdout.
    """
    strictly = ["--fail-on-repo-update-fail"] if helm.version < (4,) else []
    output = helm.attempt(["repo", "update", *strictly], variables=variables)
    causes = [line.strip() for line in output.stdout.splitlines() if line.startswith("\t")]
    return HelmOutput(output.command, output.rc, output.stdout, "; ".join(causes) or output.stderr)


def update_all(helm: Helm) -> None:
    """Update the index of every configured repository. A failure only gives a warning."""
    with helm.lock(REPOSITORY_CONFIG):
        if configured(helm) and (output := update(helm)).rc:
            helm.warn(helm.failure("update every repository", output, advice="The old index is used.").msg)
