"""Run the user's image tools: a builder, and skopeo for everything that touches a registry."""

from __future__ import annotations

import base64
import contextlib
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import uuid
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import programs
from ..clouds.platform import Repository
from ..errors import ExternalError, Failure, ReplyLost, unless_not_found
from ..http.retry import Deadline
from ..kube.objects import Object, dig
from ..text import clip, hide, mask
from . import dockerignore, references

BUILDERS = ("buildah", "podman", "docker")
_CLEANUP_SECONDS = 60
_CHECK_THE_ADDRESS = "That is not a registry's answer. Check the address and any proxy."
# The token is valid, but not for this repository. Docker Hub also says this before a repository's first push.
_INSUFFICIENT_SCOPE = "requested access to the resource is denied"
_SKOPEO_ERRORS = {
    "Unauthorized": ("unauthorized|authentication required|denied|forbidden", "Check the name and the login."),
    "UnexpectedReply": (r"parsing HTTP 404 response|StatusCode: 404", _CHECK_THE_ADDRESS),
    # Quay says "was deleted or has expired" of a tag that it once had.
    "NotFound": (
        "manifest unknown|name unknown|(artifact|repository|image|unknown:) not found|was deleted or has expired",
        "Check the name and tag.",
    ),
    "TLSError": (
        "x509|HTTP response to HTTPS",
        "Trust its CA on this host. For plain HTTP, start registry with http://, or list a source in registries.conf.",
    ),
    "RegistryError": ("manifest invalid", "If the registry refuses the image's format, convert the source first."),
    "Unreachable": (r"refused|reset|timeout|\bEOF\b|too ?many ?requests|(status|code|from registry):? (429|5\d\d)", ""),
}


@dataclass(frozen=True)
class Recipe:
    """The inputs of one build, as the builder gets them."""

    dockerfile: Path
    context: Path
    platform: str
    arguments: dict[str, str]
    labels: dict[str, str]


@dataclass(frozen=True)
class Builder:
    """The program that builds a context into an image archive: buildah, podman or docker."""

    candidates: tuple[str, ...]
    timeout: float
    variables: dict[str, str] = field(default_factory=dict)

    @functools.cached_property
    def program(self) -> str:
        """The first candidate that is installed, or else the first one. A builder is required only for a build."""
        return next(filter(shutil.which, self.candidates), self.candidates[0])

    @functools.cached_property
    def dialect(self) -> dockerignore.Dialect:
        """The builder's rules for ignore files. For docker, `docker build --help` shows which builder it uses."""
        if self.program != "docker":
            return dockerignore.BUILDAH
        if not shutil.which("docker") or b"--load" in self._docker_usage:
            return dockerignore.BUILDX
        return dockerignore.EARLY_BUILDKIT if b"--secret" in self._docker_usage else dockerignore.LEGACY_DOCKER

    @functools.cached_property
    def _docker_usage(self) -> bytes:
        return _run(["docker", "build", "--help"], self.timeout, "build_timeout", self.variables).stdout

    def require(self) -> None:
        """Fail with MissingProgram if the builder is not installed."""
        if not shutil.which(self.program):
            raise _missing(" or ".join(self.candidates))

    def with_login(self, login: Path | None, bases: list[str], platform: str, verify: bool) -> Builder:
        """Pull the base images `bases` from the target's registry, and return a builder that can use them.

        The returned builder still has the user's own logins.
        """
        variables = {"REGISTRY_AUTH_FILE": str(login)} if login else {}
        options = [f"--platform={platform}", *([] if verify or self.program == "docker" else ["--tls-verify=false"])]
        builder = self
        if login and self.program == "docker":
            # A builder in a container does not see pulled images, so the build needs the login too.
            builder = replace(self, variables={"DOCKER_CONFIG": str(_docker_config_with(login))})
        for base in bases:
            # A failed pull is ignored here, because the build reports it.
            command = [self.program, "pull", *options, base]
            _run(command, self.timeout, "build_timeout", {**variables, **builder.variables})
        return builder

    def build(self, recipe: Recipe, archive: Path) -> None:
        """Build the image, save it to `archive` in Docker's format, and remove it from the builder's storage."""
        name = f"localhost/windlass-build:{uuid.uuid4().hex}"
        options = [f"--file={recipe.dockerfile}", f"--platform={recipe.platform}", f"--tag={name}"]
        options += [f"--build-arg={key}={value}" for key, value in recipe.arguments.items()]
        options += [f"--label={key}={value}" for key, value in recipe.labels.items()]
        if self.program != "docker":
            # In their default OCI format, buildah and podman ignore SHELL and HEALTHCHECK.
            options.append("--format=docker")
        elif b"--load" in self._docker_usage:
            # Without --load, most buildx drivers do not export the image. The legacy builder refuses the flag.
            options.append("--load")
        is_buildah = self.program == "buildah"
        try:
            self._run(["build", *options, str(recipe.context)], _printed_forms(recipe.arguments.values()))
            self._run(["push", name, f"docker-archive:{archive}"] if is_buildah else ["save", "-o", str(archive), name])
        finally:
            # Any cached layers stay for the next build.
            with contextlib.suppress(subprocess.TimeoutExpired):
                programs.run([self.program, "rmi", *([] if is_buildah else ["--no-prune"]), name], _CLEANUP_SECONDS)

    def _run(self, arguments: list[str], hidden: Collection[str] = ()) -> None:
        done = _run([self.program, *arguments], self.timeout, "build_timeout", self.variables)
        if done.returncode:
            lines = [line for output in (done.stdout, done.stderr) for line in _text(output).splitlines()[-8:]]
            tail = "".join(f"\n  {_shortened(mask(line, hidden))}" for line in lines if line.strip())
            raise Failure("BuildFailed", f"`{self.program} {arguments[0]}` failed. Its last lines:{tail}")


@dataclass(frozen=True)
class Skopeo:
    """A registry client that runs skopeo. The login and `verify` apply only to the host of `repository`."""

    repository: Repository
    verify: bool
    temp_dir: Path
    request_timeout: float
    copy_timeout: float
    warn: Callable[[str], None]

    def manifest(self, reference: str) -> tuple[str, Object]:
        """Return the digest and the content of an image's manifest, or of its index if it has one."""
        raw = self._inspect(reference, "--raw")
        with contextlib.suppress(ValueError):
            if dig(manifest := json.loads(raw), "schemaVersion"):
                return f"sha256:{hashlib.sha256(raw).hexdigest()}", manifest
        raise Failure("UnexpectedReply", f"Cannot look up {reference}: the reply is no manifest. {_CHECK_THE_ADDRESS}")

    def digest_if_any(self, reference: str) -> str | None:
        """Return the digest of `reference`, or None if the tag is missing.

        Also return None, with a warning, if only a push can tell whether the repository is missing or forbidden.
        """
        try:
            return unless_not_found(lambda: self.manifest(reference)[0]) if self.repository.exists else None
        except ExternalError as error:
            if _INSUFFICIENT_SCOPE not in error.explanation:
                raise
        self.warn(f"{self.repository.address} is taken to be new: the registry refuses to show it to this login.")
        return None

    def config(self, reference: str, platform: str) -> Object:
        """Return an image's configuration. `platform` picks the image from an index, and otherwise has no effect."""
        return dict(json.loads(self._inspect(reference, "--config", *_platform_options(platform))))

    def image_ids(self, repository: str, digest: str) -> set[str]:
        """Return the configuration digests of an image, or of all images in an index. Compression keeps them."""
        manifest = self.manifest(f"{repository}@{digest}")[1]
        if "manifests" not in manifest:
            return {dig(manifest, "config", "digest") or digest}
        return {found for entry in manifest["manifests"] for found in self.image_ids(repository, entry["digest"])}

    def push(self, archive: Path, target: str, replaced: str | None) -> str:
        """Push an image archive to `target`, and return its digest. `replaced` is the target's old digest, if any."""
        return self._copy(f"push {target}", f"docker-archive:{archive}", target, replaced)

    def mirror(self, source: str, target: str, replaced: str | None, platform: str | None) -> str:
        """Copy one platform of `source` to `target`, or all if `platform` is None, and return the new digest."""
        options = [*self._registry_options(source, "src-"), *(_platform_options(platform) if platform else ["--all"])]
        # Without this flag, which skopeo has from version 1.6, it may compress layers and convert formats.
        if b"--preserve-digests" in _run(["skopeo", "copy", "--help"], self.request_timeout, "request_timeout").stdout:
            options.append("--preserve-digests")
        return self._copy(f"copy {source} to {target}", f"docker://{source}", target, replaced, *options)

    def _inspect(self, reference: str, *options: str) -> bytes:
        arguments = ["inspect", *options, *self._registry_options(reference, ""), f"docker://{reference}"]
        return self._run(f"look up {reference}", arguments, self.request_timeout, "request_timeout")

    def _copy(self, action: str, source: str, target: str, replaced: str | None, *options: str) -> str:
        """Run `skopeo copy`, and return the new digest. `replaced` is the target's digest before the copy, if any."""
        written = self.temp_dir / "digest"
        arguments = ["copy", "--quiet", f"--digestfile={written}", *options, *self._registry_options(target, "dest-")]
        try:
            self._run(action, [*arguments, source, f"docker://{target}"], self.copy_timeout, "build_timeout")
        except Failure as failure:
            may_have_landed = failure.reason in ("Unreachable", "Timeout", "RegistryError")
            if may_have_landed and (digest := self._digest_after_failure(target, failure)) and digest != replaced:
                return digest
            raise
        return written.read_text().strip()

    def _digest_after_failure(self, target: str, failure: Failure) -> str | None:
        """Return the target's digest after a failed push, which may have succeeded and only lost its last reply."""
        try:
            return self.digest_if_any(target)
        except Failure:
            raise ReplyLost(failure.reason, f"{failure.msg} It may have happened anyway.") from None

    def login_file(self) -> Path | None:
        """Write the registry login to an auth file in a private folder, and return its path, or None if no login.

        The login is not passed as an argument, because anyone on the host can read a command line.
        """
        if not self.repository.login:
            return None
        user, password = self.repository.login()
        encoded, path = base64.b64encode(f"{user}:{password}".encode()).decode(), self.temp_dir / "auth.json"
        hide((password, encoded))
        path.write_text(json.dumps({"auths": {references.host(self.repository.address): {"auth": encoded}}}))
        return path

    def _registry_options(self, reference: str, side: str) -> list[str]:
        if references.host(reference) != references.host(self.repository.address):
            return []
        options, login = [] if self.verify else [f"--{side}tls-verify=false"], self.login_file()
        return [*options, f"--{side}authfile={login}"] if login else options

    def _run(self, action: str, arguments: list[str], timeout: float, limit: str) -> bytes:
        """Run skopeo and return its output. A network fault is retried until request_timeout."""
        retries = Deadline(self.request_timeout)
        while (done := _run(["skopeo", *arguments], timeout, limit)).returncode:
            line = _text(done.stderr).rpartition("\n")[2]
            message = line.partition(' msg="')[2].removesuffix('"').replace('\\"', '"') or line
            # Names are left out, or an image called reset-password would be taken for a network fault.
            unnamed = " ".join(word for word in message.split() if not re.search("/|[0-9a-f]{32}", word))
            matching = (key for key, (pattern, _advice) in _SKOPEO_ERRORS.items() if re.search(pattern, unnamed, re.I))
            reason = next(matching, "RegistryError")
            if reason != "Unreachable" or not retries.pause():
                advice = _SKOPEO_ERRORS.get(reason, ("", ""))[1]
                msg = f"Cannot {action}: {clip(message, 600).rstrip('.')}. {advice}".strip()
                raise ExternalError(reason, msg, message)
        return done.stdout


def _docker_config_with(login: Path) -> Path:
    """Create a private DOCKER_CONFIG folder beside the auth file `login`, and return its path.

    It has the user's settings, contexts and plugins, plus that login.
    """
    original = Path(os.environ.get("DOCKER_CONFIG") or "~/.docker").expanduser().absolute()
    private = login.with_name("docker")
    private.mkdir()
    config: dict[str, Any] = {}
    # docker itself goes on without settings that it cannot read.
    with contextlib.suppress(OSError, ValueError, TypeError):
        for entry in original.iterdir():
            if entry.name != "config.json":
                (private / entry.name).symlink_to(entry)
        config = dict(json.loads((original / "config.json").read_bytes()))
    ((host, auth),) = json.loads(login.read_text())["auths"].items()
    key = "https://index.docker.io/v1/" if host in ("docker.io", "index.docker.io") else host
    config["auths"] = {**(config.get("auths") or {}), key: auth}
    if config.get("credsStore") or config.get("credHelpers"):
        # An empty helper name makes docker read this host's login from config.json.
        config["credHelpers"] = {**(config.get("credHelpers") or {}), key: ""}
    (private / "config.json").write_text(json.dumps(config))
    return private


def _platform_options(platform: str) -> list[str]:
    return [f"--override-{key}={value}" for key, value in zip(("os", "arch", "variant"), platform.split("/"))]


def require_skopeo() -> None:
    """Fail with MissingProgram if skopeo is not installed."""
    if not shutil.which("skopeo"):
        raise _missing("skopeo")


def _missing(what: str) -> Failure:
    return Failure("MissingProgram", f"Install {what} on the host that runs this task.")


def _run(
    command: list[str], timeout: float, limit: str, variables: dict[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    try:
        return programs.run(command, timeout, variables)
    except subprocess.TimeoutExpired:
        raise Failure("Timeout", f"`{command[0]} {command[1]}` did not end in {timeout:g} s ({limit}).") from None


def _printed_forms(values: Iterable[str]) -> set[str]:
    """Return the forms in which a line of output can show the values: whole, split by a shell, or quoted."""
    plain = {text for value in values for text in (value, *value.splitlines(), *re.split(r"[\s'\"]+", value))}
    return plain | {json.dumps(text, ensure_ascii=False)[1:-1] for text in plain}


def _shortened(line: str) -> str:
    """Cut the middle out of a long line, because a builder's error names the step first and the cause last."""
    return re.sub(r"(?<=^.{150}).{4,}(?=.{300}$)", "...", line)


def _text(output: bytes) -> str:
    return output.decode(errors="replace").strip()
