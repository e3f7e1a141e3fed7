"""Read manifests from files, folders, globs and kustomizations."""

from __future__ import annotations

import glob
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .. import programs
from ..errors import Failure, InvalidArguments
from ..kube.objects import dig
from ..text import clip
from . import documents, load, sources
from .load import Manifest

SUFFIXES = (".yaml", ".yml", ".json")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
KUSTOMIZE_SECONDS = 120
_HEAD_BYTES = 2**16
_COMMENT = re.compile(r"^(#.*|---.*)$", re.MULTILINE)
_KIND = re.compile(r"""(^|[{,])[- \t]{0,99}["']?kind["']? ?:""", re.MULTILINE)
_MANIFEST_START = re.compile(r"""\s*([{\[]|(- )?["']?\w+["']? ?:)""")
# The name of a backup by an editor, by patch or by Ansible's `backup`. The group is the original's name.
_BACKUP = re.compile(r"[.#]?(.+?)(?:\.(?:orig|bak|old|rej|sw[op])|(?:\.\d+\.[\d@:-]+)?~|#)")


@dataclass
class Tree:
    """The result of reading `src`: the manifests by origin, the sources without any, and the skipped files."""

    manifests: dict[str, list[Manifest]] = field(default_factory=dict)
    empty: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def expand(source: str, skip: Callable[[str], None] = lambda _path: None) -> list[str]:
    """Return the files, URLs and kustomization folders that one item of `src` stands for, in name order.

    `skip` is called with each other path that is found.
    """
    if not source:
        raise InvalidArguments("src has an empty item.")
    if sources.is_url(source):
        return [source]
    source = os.path.expanduser(source)
    is_literal = os.path.lexists(source)
    paths = [source] if is_literal else glob_paths(source)
    if not paths:
        raise Failure("UnreadableSource", f"Cannot read {source}: nothing there matches.")
    kustomizations = [os.path.dirname(path) or "." for path in paths if os.path.basename(path) in KUSTOMIZATIONS]
    # The files inside a kustomization's folder are left for kustomize to read.
    owned = tuple(os.path.join(os.path.abspath(folder), "") for folder in kustomizations)
    found = list(kustomizations)
    seen: set[str] = set()
    for path in (path for path in paths if not os.path.abspath(path).startswith(owned)):
        if os.path.isdir(path):
            found += _in_folder(path, skip, seen)
        elif is_literal or path.lower().endswith(SUFFIXES):
            found.append(path)
        else:
            skip(path)
    # The files that the glob would match with another suffix, or if they were not hidden.
    folder, name = os.path.split(source)
    stem = os.path.splitext(name)[0] if name.endswith(SUFFIXES) else name
    for pattern in () if is_literal else (f"{stem}.*", f".{stem}*"):
        for path in set(glob_paths(os.path.join(folder, pattern))) - set(paths):
            if not os.path.abspath(path).startswith(owned):
                skip(path)
    return found


def read(given: list[str], timeout: float, decrypted: Mapping[str, str]) -> Tree:
    """Read the items of `src`. `decrypted` has the text of the vaulted files, by absolute path."""
    tree = Tree()
    for item in given:
        paths = [path if sources.is_url(path) else os.path.abspath(path) for path in expand(item, tree.skipped.append)]
        tree.empty += [] if paths else [item]
        for path in (path for path in paths if path not in tree.manifests):
            if os.path.isdir(path):
                tree.manifests[path] = list(load.from_text(kustomized(path), f"{path} (as built)"))
                tree.empty += _empty_resources(path, set())
            else:
                text = decrypted[path] if path in decrypted else sources.read(path, timeout)
                tree.manifests[path] = list(load.from_text(text, path))
            tree.empty += [] if tree.manifests[path] else [path]
    return tree


def skipped_manifests(tree: Tree, templates: Collection[str]) -> list[str]:
    """Return the skipped files that look like manifests, except templates in use and backups beside their original."""
    used = {*tree.manifests, *map(os.path.abspath, templates)}
    used |= set(map(os.path.realpath, used))

    def is_used(path: str) -> bool:
        folder, name = os.path.split(path)
        original = _BACKUP.fullmatch(name)
        return os.path.realpath(path) in used or bool(original and os.path.join(folder, original[1]) in used)

    paths = sorted(set(map(os.path.abspath, tree.skipped)))
    # A hidden folder is looked into, but no deeper: it may be a repository or a cache.
    inside = [file for path in paths for file in glob.glob(f"{glob.escape(path)}/*") if file.endswith(SUFFIXES)]
    return [path for path in (*paths, *inside) if not is_used(path) and _looks_like_a_manifest(path)]


def _looks_like_a_manifest(path: str) -> bool:
    """Return whether the file begins as a manifest does. Where its content says nothing, its name decides."""
    name = os.path.basename(path).lower()
    is_hidden = name.startswith(".")
    if os.path.exists(path) and not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return not is_hidden
    if head.startswith(sources.VAULT_HEADER):
        return not is_hidden
    text = _COMMENT.sub("", head.decode(json.detect_encoding(head), errors="ignore").replace("\r", "\n"))
    if not text.strip():
        return not is_hidden and any(suffix in name for suffix in SUFFIXES)
    return bool(_KIND.search(text) and (name.endswith(".j2") or _MANIFEST_START.match(text)))


def _empty_resources(folder: str, seen: set[str]) -> Iterator[str]:
    """Yield the files without objects among a kustomization's resources, which kustomize accepts silently."""
    files = [os.path.join(folder, name) for name in KUSTOMIZATIONS] if _is_first_visit(folder, seen) else []
    for file in filter(os.path.isfile, files):
        for _line, settings in documents.parse(_text_of(file), file, last_key_wins=True):
            for entry in (entry for key in ("resources", "bases", "components") for entry in dig(settings, key) or ()):
                path = os.path.normpath(os.path.join(folder, str(entry)))
                if os.path.isdir(path):
                    yield from _empty_resources(path, seen)
                elif os.path.isfile(path) and not any(load.from_text(_text_of(path), path, last_key_wins=True)):
                    yield path


def _text_of(path: str) -> str:
    return sources.read(path, KUSTOMIZE_SECONDS)


def glob_paths(pattern: str) -> list[str]:
    """Return the sorted paths that a glob matches.

    `**` is expanded here, because Python's own would follow a loop of links for ever.
    """
    before, stars, after = pattern.partition("**")
    if not (stars and before[-1:] in ("", "/") and after[:1] in ("", "/")):
        return sorted(glob.glob(pattern))
    seen: set[str] = set()
    folders = [folder for top in (sorted(glob.glob(before)) if before else [""]) for folder in _folders(top, seen)]
    rest = after.lstrip("/") or "*"
    return sorted({path for folder in folders for path in glob_paths(os.path.join(glob.escape(folder), rest))})


def _folders(top: str, seen: set[str]) -> Iterator[str]:
    if _is_first_visit(top, seen):
        yield top
        for name in _names_in(top or "."):
            if os.path.isdir(os.path.join(top, name)) and not name.startswith("."):
                yield from _folders(os.path.join(top, name), seen)


def _in_folder(folder: str, skip: Callable[[str], None], seen: set[str]) -> Iterator[str]:
    """Yield the manifest files and kustomizations at any depth, and give all other paths to `skip`."""
    names = _names_in(folder) if _is_first_visit(folder, seen) else []
    if set(names) & set(KUSTOMIZATIONS):
        yield folder
        return
    for name, path in ((name, os.path.join(folder, name)) for name in names):
        if os.path.isdir(path) and not name.startswith("."):
            yield from _in_folder(path, skip, seen)
        elif name.lower().endswith(SUFFIXES) and not name.startswith("."):
            yield path
        else:
            skip(path)


def _is_first_visit(folder: str, seen: set[str]) -> bool:
    """Add the folder's real path to `seen`, and return whether it is new. Links can lead to a folder again."""
    count = len(seen)
    seen.add(os.path.realpath(folder))
    return len(seen) > count


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError as error:
        # Skipping it would let its objects be pruned.
        raise Failure("UnreadableSource", f"Cannot read {folder}: {error.strerror}.") from None


def kustomized(
    folder: str, program: str | None = None, flags: Sequence[str] = (), variables: Mapping[str, str] | None = None
) -> str:
    """Return the YAML that kustomize or kubectl builds from a folder or a URL, or fail with KustomizeFailed."""
    program = program or shutil.which("kustomize") or "kubectl"
    command = [program, "kustomize" if "kubectl" in os.path.basename(program) else "build", *flags, "--", folder]
    try:
        built = programs.run(command, KUSTOMIZE_SECONDS, variables)
    except OSError as error:
        advice = f"Cannot run {program} ({error.strerror}). Install kustomize or kubectl to build it."
        raise Failure("KustomizeFailed", f"{folder} is a kustomization. {advice}") from None
    except subprocess.TimeoutExpired:
        raise Failure("KustomizeFailed", f"Building {folder} took more than {KUSTOMIZE_SECONDS} s.") from None
    if built.returncode:
        raise Failure(
            "KustomizeFailed", f"Cannot build {folder}: {clip(built.stderr.decode(errors='replace').strip())}"
        )
    return sources.decoded(built.stdout, folder)
