"""The user's programs for images: a builder, and skopeo for all that touches a registry."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import re
import shutil
import subprocess
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .. import programs
from ..clouds.platform import Repository
from ..errors import Failure, ReplyLost, unless_not_found
from ..http.retry import Deadline
from ..kube.objects import dig
from ..text import clip
from . import references

BUILDERS = ("buildah", "podman", "docker")
_CLEANUP_SECONDS = 60
_CHECK_THE_ADDRESS = "That is not a registry's answer. Check the address and any proxy."
# A token that was accepted, but not for this repository. Docker Hub says so of one that is yet to be pushed to.
_INSUFFICIENT_SCOPE = "requested access to the resource is denied"
_SKOPEO_ERRORS = {
    "Unauthorized": ("unauthorized|authentication required|denied|forbidden", "Check the name and the login."),
    "UnexpectedReply": (r"parsing HTTP 404 response|StatusCode: 404", _CHECK_THE_ADDRESS),
    "NotFound": ("manifest unknown|name unknown|(artifact|repository|image) not found", "Check the name and tag."),
    "TLSError": (
        "x509|HTTP response to HTTPS",
        "Trust its CA on this host. For plain HTTP, start registry with http://, or list a source in registries.conf.",
    ),
    "Unreachable": (r"refused|reset|timeout|\bEOF\b|too ?many ?requests|(status|code|from registry):? (429|5\d\d)", ""),
}


@dataclass(frozen=True)
class Builder:
    program: str
    timeout: float

    @classmethod
    def find(cls, wanted: str | None, timeout: float) -> Builder:
        candidates = [wanted] if wanted else BUILDERS
        program = next(filter(shutil.which, candidates), None)
        if program is None:
            raise _missing(" or ".join(candidates))
        return cls(program, timeout)

    def pull(self, reference: str, platform: str, verify: bool, login: Path | None) -> None:
        """Pull a base image with our login, which in the build would replace the user's. The build reports errors."""
        options = [f"--platform={platform}", *([] if verify or self.program == "docker" else ["--tls-verify=false"])]
        variables = {"REGISTRY_AUTH_FILE": str(login), "DOCKER_CONFIG": str(login.parent)} if login else {}
        _run([self.program, "pull", *options, reference], self.timeout, "build_timeout", variables)

    def build(self, dockerfile: Path, context: Path, platform: str, arguments: dict[str, str], archive: Path) -> None:
        name = f"localhost/windlass-build:{uuid.uuid4().hex}"
        options = [f"--file={dockerfile}", f"--platform={platform}", f"--tag={name}"]
        options += [f"--build-arg={key}={value}" for key, value in arguments.items()]
        # In their own format, the others ignore SHELL and HEALTHCHECK.
        options += [] if self.program == "docker" else ["--format=docker"]
        is_buildah = self.program == "buildah"
        try:
            self._run("build", *options, str(context))
            self._run(
                *(("push", name, f"docker-archive:{archive}") if is_buildah else ("save", "-o", str(archive), name))
            )
        finally:
            # Where layers were cached, they stay for the next build.
            with contextlib.suppress(subprocess.TimeoutExpired):
                programs.run([self.program, "rmi", *([] if is_buildah else ["--no-prune"]), name], _CLEANUP_SECONDS)

    def _run(self, *arguments: str) -> None:
        done = _run([self.program, *arguments], self.timeout, "build_timeout")
        if done.returncode:
            lines = [line for output in (done.stdout, done.stderr) for line in _text(output).splitlines()[-8:]]
            tail = "".join(f"\n  {_shortened(line)}" for line in lines if line.strip())
            raise Failure("BuildFailed", f"`{self.program} {arguments[0]}` failed. Its last lines:{tail}")


@dataclass(frozen=True)
class Skopeo:
    """Reads and writes registries. The login and `verify` are for the host of `repository` alone."""

    repository: Repository
    verify: bool
    temp_dir: Path
    request_timeout: float
    copy_timeout: float
    secrets: set[str]
    warn: Callable[[str], None]

    def digest(self, reference: str) -> str:
        manifest = self._inspect(reference, "--raw")
        with contextlib.suppress(ValueError):
            if dig(json.loads(manifest), "schemaVersion"):
                return f"sha256:{hashlib.sha256(manifest).hexdigest()}"
        raise Failure("UnexpectedReply", f"Cannot look up {reference}: the reply is no manifest. {_CHECK_THE_ADDRESS}")

    def digest_if_any(self, reference: str) -> str | None:
        """None if the tag is missing, or if only a push can tell whether its repository is missing or forbidden."""
        try:
            return unless_not_found(lambda: self.digest(reference)) if self.repository.exists else None
        except Failure as failure:
            if _INSUFFICIENT_SCOPE not in failure.msg:
                raise
        self.warn(f"{self.repository.address} is taken to be new: the registry refuses to show it to this login.")
        return None

    def platform_of(self, reference: str, preferred: str) -> str:
        config = json.loads(self._inspect(reference, "--config", *_platform_options(preferred)))
        return f"{config.get('os')}/{config.get('architecture')}"

    def push(self, archive: Path, target: str) -> str:
        return self._copy(f"push {target}", f"docker-archive:{archive}", target)

    def mirror(self, source: str, target: str, platform: str | None) -> str:
        options = [*self._registry_options(source, "src-"), *(_platform_options(platform) if platform else ["--all"])]
        return self._copy(f"copy {source} to {target}", f"docker://{source}", target, *options)

    def _inspect(self, reference: str, *options: str) -> bytes:
        arguments = ["inspect", *options, *self._registry_options(reference, ""), f"docker://{reference}"]
        return self._run(f"look up {reference}", arguments, self.request_timeout, "request_timeout")

    def _copy(self, action: str, source: str, target: str, *options: str) -> str:
        written = self.temp_dir / "digest"
        arguments = ["copy", "--quiet", f"--digestfile={written}", *options, *self._registry_options(target, "dest-")]
        try:
            self._run(action, [*arguments, source, f"docker://{target}"], self.copy_timeout, "build_timeout")
        except Failure as failure:
            if failure.reason in ("Unreachable", "Timeout", "RegistryError") and (
                digest := self._landed(target, failure)
            ):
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
        encoded, path = base64.b64encode(f"{user}:{password}".encode()).decode(), self.temp_dir / "config.json"
        self.secrets.update((password, encoded))
        path.write_text(json.dumps({"auths": {references.host(self.repository.address): {"auth": encoded}}}))
        return path

    def _registry_options(self, reference: str, side: str) -> list[str]:
        if references.host(reference) != references.host(self.repository.address):
            return []
        options, login = [] if self.verify else [f"--{side}tls-verify=false"], self.login_file()
        return [*options, f"--{side}authfile={login}"] if login else options

    def _run(self, action: str, arguments: list[str], timeout: float, limit: str) -> bytes:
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
                raise Failure(reason, f"Cannot {action}: {clip(message, 600).rstrip('.')}. {advice}".strip())
        return done.stdout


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


def _shortened(line: str) -> str:
    """A builder's error names the step first and the cause last."""
    return re.sub(r"(?<=^.{150}).{4,}(?=.{300}$)", "...", line)


def _text(output: bytes) -> str:
    return output.decode(errors="replace").strip()
