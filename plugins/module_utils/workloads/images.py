"""Build or copy an image into a repository, under a tag derived from its content, unless it is already there."""

from __future__ import annotations

import hashlib
import json
import platform as this_host
import re
from collections.abc import Callable
from dataclasses import dataclass

from ..clouds.change_log import ChangeLog
from ..errors import Failure, InvalidArguments, unless_not_found
from ..kube.objects import Object, dig, mappings
from . import references
from .build_context import BuildContext
from .tools import Builder, Recipe, Skopeo

TAG_LABEL = "windlass.cluster/tag"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm/v7", "i686": "386"}


@dataclass(frozen=True)
class Image:
    """An image in a repository. `digest` is None if check mode did not push the image and cannot predict it."""

    repository: str
    tag: str
    digest: str | None

    @property
    def reference(self) -> str:
        """The reference to pull the image by: with its digest if that is known, or else with its tag."""
        return f"{self.repository}@{self.digest}" if self.digest else f"{self.repository}:{self.tag}"


@dataclass(frozen=True)
class ImageBuild:
    """An image to build from a context.

    Two builds never give the same digest, so a label records which tag an image was built for.
    """

    context: BuildContext
    platform: str
    arguments: dict[str, str]
    builder: Builder

    def publish(self, skopeo: Skopeo, change_log: ChangeLog) -> Image:
        """Build and push the image, unless its tag already has an image built for that tag, and return it."""
        content, repository = self.context.digest(), skopeo.repository.address
        tag = _tag(content, self.platform, self.arguments)
        found = skopeo.digest_if_any(f"{repository}:{tag}")
        if found and not self._is_built_for_other_tag(skopeo, found, tag):
            return Image(repository, tag, found)
        self.builder.require()
        action = f"build and push {repository}:{tag}"
        return Image(
            repository,
            tag,
            _write_tag(change_log, action, found, lambda: self._build_and_push(skopeo, content, tag, found)),
        )

    def _is_built_for_other_tag(self, skopeo: Skopeo, digest: str, tag: str) -> bool:
        """Return whether an image was evidently not built for `tag`. Images from 0.1.0 and 0.2.0 have no label."""
        reference = f"{skopeo.repository.address}@{digest}"
        try:
            labels = dig(skopeo.config(reference, self.platform), "config", "Labels") or {}
        except Failure as failure:
            # Permission to push need not include permission to pull.
            if failure.reason == "Unauthorized":
                skopeo.warn(f"This login cannot pull {reference}, so its tag is taken to be right.")
                return False
            if failure.reason == "RegistryError" and "manifests" in skopeo.manifest(reference)[1]:
                return True
            raise
        return bool(labels.get(TAG_LABEL, tag) != tag)

    def _build_and_push(self, skopeo: Skopeo, content: str, tag: str, replaced: str | None) -> str:
        builder, copy = self.builder, self.context.copy_to(skopeo.temp_dir / "context")
        if copy.digest() != content:
            raise Failure("ContextChanged", f"Files in {self.context.root} changed while they were read. Run again.")
        dockerfile, archive = skopeo.temp_dir / "Dockerfile", skopeo.temp_dir / "image.tar"
        dockerfile.write_bytes(copy.dockerfile.encode())
        text = " ".join([copy.dockerfile, *self.arguments.values()])
        if bases := references.mentioned(references.host(skopeo.repository.address), text):
            builder = builder.with_login(skopeo.login_file(), bases, self.platform, skopeo.verify)
        builder.build(Recipe(dockerfile, copy.root, self.platform, self.arguments, {TAG_LABEL: tag}), archive)
        return skopeo.push(archive, f"{skopeo.repository.address}:{tag}", replaced)


@dataclass(frozen=True)
class ImageMirror:
    """An image to copy from another repository: one platform, or all its platforms if `platform` is None."""

    source: str
    platform: str | None

    def publish(self, skopeo: Skopeo, change_log: ChangeLog) -> Image:
        """Copy the source image, unless its tag in the repository already has it, and return the copy."""
        repository, reference = references.split(self.source)
        original, manifest = skopeo.manifest(reference)
        pinned, tag = f"{repository}@{original}", _tag(original, self.platform)
        target = f"{skopeo.repository.address}:{tag}"
        wanted = _digests_for(self.platform, manifest) if self.platform and "manifests" in manifest else [original]
        found = skopeo.digest_if_any(target)
        if found and (found in wanted or self._is_recompressed(skopeo, found, wanted)):
            return Image(skopeo.repository.address, tag, found)
        # skopeo would copy a single-platform image even if another platform was asked for.
        if self.platform and not (wanted and _matches_platform(self.platform, skopeo.config(pinned, self.platform))):
            raise Failure("NotFound", f"{self.source} has no image for {self.platform}.")
        action = f"copy {pinned} to {target}"
        digest = _write_tag(change_log, action, found, lambda: skopeo.mirror(pinned, target, found, self.platform))
        if digest and digest not in wanted:
            advice = "Another writer may have moved the tag, or skopeo before 1.6 has converted the image."
            raise Failure("RegistryError", f"{target} is {digest} after the copy, and not {wanted[0]}. {advice}")
        return Image(skopeo.repository.address, tag, digest or (wanted[0] if len(wanted) == 1 else None))

    def _is_recompressed(self, skopeo: Skopeo, found: str, wanted: list[str]) -> bool:
        """Return whether the image `found` is one of the `wanted` images under another digest.

        Versions 0.1.0 and 0.2.0 of this collection let skopeo compress the layers, which changes the digest.
        """
        ids = unless_not_found(lambda: skopeo.image_ids(skopeo.repository.address, found))
        return any(skopeo.image_ids(references.split(self.source)[0], digest) == ids for digest in wanted)


def _write_tag(change_log: ChangeLog, action: str, replaced: str | None, write: Callable[[], str]) -> str | None:
    """Write a tag through the change log, and return the new digest, or None in check mode.

    If the tag points to another image, that image stays in the repository under its digest, which the log names.
    """
    if replaced:
        return change_log.change(f"{action}, in place of {replaced}", lambda _action: write())
    return change_log.change(action, lambda _action: write(), "create")


def _digests_for(platform: str, index: Object) -> list[str]:
    """Return the digests in an image index from which skopeo would pick for `platform`.

    If the index lacks the requested variant, skopeo takes another variant.
    """
    entries = [
        entry for entry in mappings(index["manifests"]) if _matches_platform(platform, entry.get("platform") or {})
    ]
    variant = "".join(platform.split("/")[2:])
    exact = [entry for entry in entries if variant and entry["platform"].get("variant") == variant]
    return [entry["digest"] for entry in exact or entries]


def _matches_platform(platform: str, described: Object) -> bool:
    return platform.split("/")[:2] == [described.get("os"), described.get("architecture")]


def own_platform() -> str:
    """Return the Linux platform with this host's architecture, such as linux/amd64."""
    return f"linux/{_ARCHITECTURES.get(this_host.machine(), this_host.machine())}"


def checked_platform(text: str | None) -> str | None:
    """Return `text` unchanged. Raise InvalidArguments unless it is None or one platform, such as linux/arm64."""
    if text is not None and not re.fullmatch(r"[a-z]+/[a-z0-9]+(/v[\d.]+)?", text):
        raise InvalidArguments(f"platform must be one system and architecture, such as linux/arm64, not {text!r}.")
    return text


def _tag(*inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:32]
