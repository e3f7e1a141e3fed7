"""From files, folders, globs and kustomizations to manifests."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence

from .. import programs
from ..errors import Failure, InvalidArguments
from ..text import clip
from . import load, sources
from .load import Manifest

SUFFIXES = (".yaml", ".yml", ".json")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
KUSTOMIZE_SECONDS = 120


def expand(source: str, warn: Callable[[str], None] = lambda _warning: None) -> list[str]:
    """The files, URLs and kustomization folders that one `src` stands for, in name order."""
    if not source:
        raise InvalidArguments("src has an empty item.")
    if sources.is_url(source):
        return [source]
    source = os.path.expanduser(source)
    is_literal = os.path.lexists(source)
    paths = [source] if is_literal else matching(source)
    if not paths:
        raise Failure("UnreadableSource", f"Cannot read {source}: nothing there matches.")
    kustomizations = [os.path.dirname(path) or "." for path in paths if os.path.basename(path) in KUSTOMIZATIONS]
    # A kustomization's own files are its to read.
    owned = tuple(os.path.join(os.path.abspath(folder), "") for folder in kustomizations)
    found = list(kustomizations)
    seen: set[str] = set()
    for path in (path for path in paths if not os.path.abspath(path).startswith(owned)):
        if os.path.isdir(path):
            found += _in_folder(path, warn, seen)
        elif is_literal or path.lower().endswith(SUFFIXES):
            found.append(path)
    if not found:
        warn(f"{source} has no manifests.")
    return found


def manifests_in(given: list[str], timeout: float, warn: Callable[[str], None]) -> dict[str, list[Manifest]]:
    """By file, URL or kustomization. An item that stands for none of these has an empty list of its own."""
    found: dict[str, list[Manifest]] = {}
    for item in given:
        paths = [path if sources.is_url(path) else os.path.abspath(path) for path in expand(item, warn)]
        if not paths:
            found[item] = []
        for path in (path for path in paths if path not in found):
            is_built = os.path.isdir(path)
            text = kustomized(path) if is_built else sources.read(path, timeout)
            found[path] = list(load.from_text(text, f"{path} (as built)" if is_built else path))
            if not found[path]:
                warn(f"{path} has no objects.")
    return found


def matching(pattern: str) -> list[str]:
    """The paths that a glob matches. Python's own `**` would follow a loop of links for ever."""
    before, stars, after = pattern.partition("**")
    if not (stars and before[-1:] in ("", "/") and after[:1] in ("", "/")):
        return sorted(glob.glob(pattern))
    seen: set[str] = set()
    folders = [folder for top in (sorted(glob.glob(before)) if before else [""]) for folder in _folders(top, seen)]
    rest = after.lstrip("/") or "*"
    return sorted({path for folder in folders for path in matching(os.path.join(glob.escape(folder), rest))})


def _folders(top: str, seen: set[str]) -> Iterator[str]:
    if _is_first_visit(top, seen):
        yield top
        for name in _names_in(top or "."):
            if os.path.isdir(os.path.join(top, name)):
                yield from _folders(os.path.join(top, name), seen)


def _in_folder(folder: str, warn: Callable[[str], None], seen: set[str]) -> Iterator[str]:
    names = _names_in(folder) if _is_first_visit(folder, seen) else []
    if set(names) & set(KUSTOMIZATIONS):
        yield folder
        return
    for path in (os.path.join(folder, name) for name in names):
        if os.path.isdir(path):
            yield from _in_folder(path, warn, seen)
        elif path.lower().endswith(SUFFIXES):
            yield path
        elif path.endswith(".j2"):
            warn(f"{path} is left out. Give templates in the option template.")


def _is_first_visit(folder: str, seen: set[str]) -> bool:
    """Links can lead to a folder again."""
    count = len(seen)
    seen.add(os.path.realpath(folder))
    return len(seen) > count


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError as error:
        # Skipping it would let its objects be pruned.
        raise Failure("UnreadableSource", f"Cannot read {folder}: {error.strerror}.") from None


def kustomized(
    folder: str, program: str | None = None, flags: Sequence[str] = (), variables: Mapping[str, str] | None = None
) -> str:
    """What kustomize or kubectl builds from a folder or a URL."""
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
