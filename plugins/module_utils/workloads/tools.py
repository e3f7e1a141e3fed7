"""The user's programs for images: a builder, and skopeo for all that touches a registry."""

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
# A token that was accepted, but not for this repository. Docker Hub says so of one that is yet to be pushed to.
_INSUFFICIENT_SCOPE = "requested access to the resource is denied"
_SKOPEO_ERRORS = {
    "Unauthorized": ("unauthorized|authentication required|denied|forbidden", "Check the name and the login."),
    "UnexpectedReply": (r"parsing HTTP 404 response|StatusCode: 404", _CHECK_THE_ADDRESS),
    # Quay says the last of a tag that it once had.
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
    """What a builder is told."""

    dockerfile: Path
    context: Path
    platform: str
    arguments: dict[str, str]
    labels: dict[str, str]


@dataclass(frozen=True)
class Builder:
    """Builds a context into an archive, with buildah, podman or docker."""

    candidates: tuple[str, ...]
    timeout: float
    variables: dict[str, str] = field(default_factory=dict)

    @functools.cached_property
    def program(self) -> str:
        """The first candidate that is installed. That there is none matters only once something has to be built."""
        return next(filter(shutil.which, self.candidates), self.candidates[0])

    @functools.cached_property
    def dialect(self) -> dockerignore.Dialect:
        if self.program != "docker":
            return dockerignore.BUILDAH
        if not shutil.which("docker") or b"--load" in self._docker_usage:
            return dockerignore.BUILDX
        return dockerignore.EARLY_BUILDKIT if b"--secret" in self._docker_usage else dockerignore.LEGACY_DOCKER

    @functools.cached_property
    def _docker_usage(self) -> bytes:
        return _run(["docker", "build", "--help"], self.timeout, "build_timeout", self.variables).stdout

    def require(self) -> None:
        if not shutil.which(self.program):
            raise _missing(" or ".join(self.candidates))

    def with_login(self, login: Path | None, bases: list[str], platform: str, verify: bool) -> Builder:
        """A builder that can use the base images on the target's host, and still has the user's own logins."""
        variables = {"REGISTRY_AUTH_FILE": str(login)} if login else {}
        options = [f"--platform={platform}", *([] if verify or self.program == "docker" else ["--tls-verify=false"])]
        builder = self
        if login and self.program == "docker":
            # A builder in a container does not see pulled images, so the build needs the login too.
            builder = replace(self, variables={"DOCKER_CONFIG": str(_docker_config_with(login))})
        for base in bases:
            # The build reports any error.
            command = [self.program, "pull", *options, base]
            _run(command, self.timeout, "build_timeout", {**variables, **builder.variables})
        return builder

    def build(self, recipe: Recipe, archive: Path) -> None:
        name = f"localhost/windlass-build:{uuid.uuid4().hex}"
        options = [f"--file={recipe.dockerfile}", f"--platform={recipe.platform}", f"--tag={name}"]
        options += [f"--build-arg={key}={value}" for key, value in recipe.arguments.items()]
        options += [f"--label={key}={value}" for key, value in recipe.labels.items()]
        if self.program != "docker":
            # In their own format, the others ignore SHELL and HEALTHCHECK.
            options.append("--format=docker")
        elif b"--load" in self._docker_usage:
            # Most of buildx's drivers keep the image to themselves without it. The legacy builder refuses it.
            options.append("--load")
        is_buildah = self.program == "buildah"
        try:
            self._run(["build", *options, str(recipe.context)], _spellings(recipe.arguments.values()))
            self._run(["push", name, f"docker-archive:{archive}"] if is_buildah else ["save", "-o", str(archive), name])
        finally:
            # Where layers were cached, they stay for the next build.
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
    """Reads and writes registries. The login and `verify` are for the host of `repository` alone."""

    repository: Repository
    verify: bool
    temp_dir: Path
    request_timeout: float
    copy_timeout: float
    warn: Callable[[str], None]

    def manifest(self, reference: str) -> tuple[str, Object]:
        """The digest and the content of an image's manifest, or of the index of its platforms."""
        raw = self._inspect(reference, "--raw")
        with contextlib.suppress(ValueError):
            if dig(manifest := json.loads(raw), "schemaVersion"):
                return f"sha256:{hashlib.sha256(raw).hexdigest()}", manifest
        raise Failure("UnexpectedReply", f"Cannot look up {reference}: the reply is no manifest. {_CHECK_THE_ADDRESS}")

    def digest_if_any(self, reference: str) -> str | None:
        """None if the tag is missing, or if only a push can tell whether its repository is missing or forbidden."""
        try:
            return unless_not_found(lambda: self.manifest(reference)[0]) if self.repository.exists else None
        except ExternalError as error:
            if _INSUFFICIENT_SCOPE not in error.explanation:
                raise
        self.warn(f"{self.repository.address} is taken to be new: the registry refuses to show it to this login.")
        return None

    def config(self, reference: str, platform: str) -> Object:
        """An image's configuration. `platform` picks one from an index, and otherwise has no effect."""
        return dict(json.loads(self._inspect(reference, "--config", *_platform_options(platform))))

    def image_ids(self, repository: str, digest: str) -> set[str]:
        """The digests of the configurations of an image, or of all in an index. Compression does not change them."""
        manifest = self.manifest(f"{repository}@{digest}")[1]
        if "manifests" not in manifest:
            return {dig(manifest, "config", "digest") or digest}
        return {found for entry in manifest["manifests"] for found in self.image_ids(repository, entry["digest"])}

    def push(self, archive: Path, target: str, replaced: str | None) -> str:
        return self._copy(f"push {target}", f"docker-archive:{archive}", target, replaced)

    def mirror(self, source: str, target: str, replaced: str | None, platform: str | None) -> str:
        options = [*self._registry_options(source, "src-"), *(_platform_options(platform) if platform else ["--all"])]
        # Otherwise skopeo compresses layers and converts formats as it sees fit. It has the option from version 1.6.
        if b"--preserve-digests" in _run(["skopeo", "copy", "--help"], self.request_timeout, "request_timeout").stdout:
            options.append("--preserve-digests")
        return self._copy(f"copy {source} to {target}", f"docker://{source}", target, replaced, *options)

    def _inspect(self, reference: str, *options: str) -> bytes:
        arguments = ["inspect", *options, *self._registry_options(reference, ""), f"docker://{reference}"]
        return self._run(f"look up {reference}", arguments, self.request_timeout, "request_timeout")

    def _copy(self, action: str, source: str, target: str, replaced: str | None, *options: str) -> str:
        """Return the new digest. `replaced` is the one that the target has now."""
        written = self.temp_dir / "digest"
        arguments = ["copy", "--quiet", f"--digestfile={written}", *options, *self._registry_options(target, "dest-")]
        try:
            self._run(action, [*arguments, source, f"docker://{target}"], self.copy_timeout, "build_timeout")
        except Failure as failure:
            may_have_landed = failure.reason in ("Unreachable", "Timeout", "RegistryError")
            if may_have_landed and (digest := self._landed(target, failure)) and digest != replaced:
                return digest
            raise
        return written.read_text().strip()

    def _landed(self, target: str, failure: Failure) -> str | None:
        """The digest of a push that failed only in its last reply."""
        try:
            return self.digest_if_any(target)
        except Failure:
            raise ReplyLost(failure.reason, f"{failure.msg} It may have happened anyway.") from None

    def login_file(self) -> Path | None:
        """An auth file with the login, in a private folder, because anyone on the host can read a command line."""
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
    """A private DOCKER_CONFIG beside the auth file: the user's settings, contexts and plugins, plus that login."""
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
        # With a helper of no name, docker reads this host's login from the file.
        config["credHelpers"] = {**(config.get("credHelpers") or {}), key: ""}
    (private / "config.json").write_text(json.dumps(config))
    return private


def _platform_options(platform: str) -> list[str]:
    return [f"--override-{key}={value}" for key, value in zip(("os", "arch", "variant"), platform.split("/"))]


def require_skopeo() -> None:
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


def _spellings(values: Iterable[str]) -> set[str]:
    """How a line of output can show the values: whole, in the pieces that a shell makes of them, or quoted."""
    plain = {text for value in values for text in (value, *value.splitlines(), *re.split(r"[\s'\"]+", value))}
    return plain | {json.dumps(text, ensure_ascii=False)[1:-1] for text in plain}


def _shortened(line: str) -> str:
    """A builder's error names the step first and the cause last."""
    return re.sub(r"(?<=^.{150}).{4,}(?=.{300}$)", "...", line)


def _text(output: bytes) -> str:
    return output.decode(errors="replace").strip()
