"""Resolve a chart reference to a local folder or archive, so that the compared chart is the one that is installed."""

from __future__ import annotations

import contextlib
import difflib
import json
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import Failure, InvalidArguments
from ..http.transport import basic_auth
from ..text import join_some
from . import repositories
from .repositories import REPOSITORY_CONFIG
from .runner import Helm, HelmOutput, flags

_OWN_REPOSITORY = "repository"
_OWN_REPOSITORIES, _OWN_REGISTRIES = "repositories.yaml", "registries.json"
_NOT_FOUND = re.compile(
    "not found|no chart (name|version) found|404|could not locate a version|name unknown", re.IGNORECASE
)


class UnknownRepository(Failure):
    """The failure for a repository name that Helm does not know on this host."""


@dataclass(frozen=True, repr=False)
class RemoteChart:
    """A chart in a repository, in an OCI registry or at a URL.

    `options` are flags of `helm pull`. A login goes into a private file, never onto the command line.
    """

    reference: str
    version: str | None = None
    repository_url: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    login: tuple[str, str] | None = None
    # Tells the module's user how to refresh the repository's index.
    refresh_advice: str = "run helm repo update"

    def pull(self, helm: Helm, folder: Path) -> HelmOutput:
        """Create `folder` and run `helm pull` into it. Fail with ChartNotFound if the chart or version is missing."""
        folder.mkdir()
        try:
            return self._pull(helm, folder)
        finally:
            # Remove the logins at once, so that not even SIGKILL during a long upgrade leaves one on the disk.
            for name in (_OWN_REPOSITORIES, _OWN_REGISTRIES):
                (helm.folder / name).unlink(missing_ok=True)

    def _pull(self, helm: Helm, folder: Path) -> HelmOutput:
        with self._located(helm) as (reference, variables):
            options = flags({**self.options, "version": self.version, "destination": folder})
            output = helm.attempt(["pull", *options, "--", reference], variables=variables)
            if not output.rc:
                return output
            action = f"fetch the chart {repositories.without_login(self.reference)[0]}"
            if not _NOT_FOUND.search(output.stderr):
                raise helm.failure(action, output)
            failure = helm.failure(action, output, "ChartNotFound")
            if existing := self._describe_available(helm, reference, variables):
                failure.msg = f"Cannot {action}: {existing}."
            raise failure

    @contextlib.contextmanager
    def _located(self, helm: Helm) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the reference to pull, and any environment variables that point Helm to a private configuration."""
        base, name = self.repository_url, self.reference
        if "://" in name or (base or "").startswith("oci://"):
            base, name = None, name if "://" in name else f"{str(base).rstrip('/')}/{name}"
        address, login = repositories.without_login(base or name)
        login = self.login or login
        if address.startswith("oci://") and login:
            auths = {address.split("/")[2]: {"auth": basic_auth(*login).removeprefix("Basic ")}}
            (helm.folder / _OWN_REGISTRIES).write_text(json.dumps({"auths": auths}))
            yield address, {"HELM_REGISTRY_CONFIG": str(helm.folder / _OWN_REGISTRIES)}
        elif base:
            variables = self._own_repository(helm, address, login)
            if (output := repositories.update(helm, variables)).rc:
                raise helm.failure(
                    f"read the repository {address}", output, "ChartNotFound", "Check its URL and login."
                )
            yield f"{_OWN_REPOSITORY}/{name}", variables
        elif login and "://" in address:
            # Helm sends a repository's login to the URLs in its index.
            variables = self._own_repository(helm, address.rpartition("/")[0], login)
            entry = {"apiVersion": "v2", "name": "chart", "version": "0.0.0", "urls": [address]}
            index = {"apiVersion": "v1", "entries": {"chart": [entry]}}
            (helm.folder / f"{_OWN_REPOSITORY}-index.yaml").write_text(json.dumps(index))
            yield address, variables
        else:
            with helm.lock(REPOSITORY_CONFIG, shared=True):
                yield name, {}

    def _own_repository(self, helm: Helm, url: str, login: tuple[str, str] | None) -> dict[str, str]:
        keys = {**repositories.FILE_KEYS, **repositories.SWITCH_KEYS}
        entry = {key: self.options[flag] for flag, key in keys.items() if self.options.get(flag)}
        entry.update(zip(("username", "password"), login or ()), name=_OWN_REPOSITORY, url=url)
        path = helm.folder / _OWN_REPOSITORIES
        path.write_text(json.dumps({"repositories": [entry]}, ensure_ascii=False))
        return {REPOSITORY_CONFIG: str(path), "HELM_REPOSITORY_CACHE": str(helm.folder)}

    def _describe_available(self, helm: Helm, reference: str, variables: dict[str, str]) -> str | None:
        if reference.startswith("oci://"):
            options = flags(
                {name: self.options.get(name) for name in ("plain-http", "insecure-skip-tls-verify", "ca-file")}
            )
            shown = helm.attempt(["show", "chart", *options, "--", reference], variables=variables).stdout
            newest = re.search(r"^version: (.+)", shown, re.MULTILINE)
            return newest and f"it has no version {self.version}. The newest is {newest[1]}"
        if "://" in reference:
            return None
        repository, _slash, name = reference.partition("/")
        if not variables and repository not in (known := repositories.configured(helm)):
            msg = f"There is no path {reference}, and no repository {repository}."
            raise UnknownRepository("ChartNotFound", f"{msg} Helm has: {join_some(list(known), 10) or 'none'}.")
        found = helm.attempt(["search", "repo", "--versions", "--devel", "--output=json"], variables=variables)
        versions: dict[str, list[str]] = {}
        for entry in [] if found.rc else json.loads(found.stdout):
            if entry["name"].startswith(f"{repository}/"):
                versions.setdefault(entry["name"].partition("/")[2], []).append(entry["version"])
        advice = "" if variables else f". If it is new, {self.refresh_advice}"
        if name not in versions:
            closest = difflib.get_close_matches(name, versions, n=len(versions) or 1, cutoff=0)
            return f"the repository has no such chart. It has: {join_some(closest, 10) or 'none'}{advice}"
        if self.version in versions[name]:
            return None
        return f"it has no version {self.version or 'that is stable'}. It has: {join_some(versions[name], 10)}{advice}"


def local_chart(helm: Helm, params: dict[str, Any], skip_tls_verify: bool) -> Path:
    """Return the local path of the chart that `chart_ref` names.

    A remote chart is pulled first. With `dependency_update`, a chart folder is copied and the copy is updated.
    """
    reference, url = params["chart_ref"], params["chart_repo_url"]
    if not reference:
        raise InvalidArguments("chart_ref is empty.")
    options = {"plain-http": params["plain_http"], "insecure-skip-tls-verify": skip_tls_verify}
    is_path = os.path.exists(reference) or reference.startswith((".", "/")) or "/" not in reference
    if url or "://" in reference or not is_path:
        version, advice = params["chart_version"] or None, "set update_repo_cache"
        RemoteChart(reference, version, url or None, options, refresh_advice=advice).pull(helm, helm.folder / "pulled")
        return next((helm.folder / "pulled").glob("*.tgz"))
    path = Path(reference).absolute()
    if not (path.is_file() or (path / "Chart.yaml").is_file()):
        folder = path if path.is_dir() else path.parent
        charts = sorted(
            [
                *(found.parent.name for found in folder.glob("*/Chart.yaml")),
                *(found.name for found in folder.glob("*.tgz")),
            ]
        )
        advice = (
            f"{folder} has: {join_some(charts, 10)}." if charts else "Give a path, REPOSITORY/NAME, or chart_repo_url."
        )
        raise Failure("ChartNotFound", f"There is no chart at {path}. {advice}")
    return _with_dependencies(helm, path, options) if params["dependency_update"] and path.is_dir() else path


def _with_dependencies(helm: Helm, chart: Path, options: dict[str, Any]) -> Path:
    """Return a copy of the chart with its dependencies updated.

    The copy keeps check mode from writing to the chart, and Ansible's forks from sharing a folder.
    """
    copy = helm.folder / "chart"
    try:
        shutil.copytree(chart, copy, ignore=shutil.ignore_patterns(".git"), copy_function=shutil.copyfile)
    except OSError as error:
        raise Failure("LocalFile", f"Cannot copy {chart}: {error}.") from None
    for folder, _folders, _files in os.walk(copy):
        os.chmod(folder, 0o700)
    lists = {path: path.read_bytes() for path in (copy / "Chart.yaml", copy / "requirements.yaml") if path.exists()}
    for path, content in lists.items():
        path.write_bytes(re.sub(rb"file://(?!/)", lambda _found: b"file://%b/" % bytes(chart), content))
    with helm.lock(REPOSITORY_CONFIG):
        helm.run(f"update the dependencies of {chart}", ["dependency", "update", *flags(options), "--", str(copy)])
    for path, content in lists.items():
        path.write_bytes(content)
    return copy
