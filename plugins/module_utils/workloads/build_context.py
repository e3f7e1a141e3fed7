"""Make a build context from a folder or from one Python file. The builder gets a copy of the hashed files."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import Failure, InvalidArguments
from ..files import sha256
from ..manifests import sources
from ..text import join_some, printable
from . import references
from .dockerignore import BUILDAH, BUILDX, IGNORE_FILES, LEGACY_DOCKER, Dialect, DockerIgnore

MAX_FILES = 200_000
MAX_BYTES = 4 * 2**30
BASE_IMAGE = "docker.io/library/python:3.13-slim"
_ENTRY_FILE = "windlass_entry_point.py"
# Checkouts made under the usual umasks differ only in these bits, so the hash and the copy leave them out.
_SHARED_WRITE = stat.S_IWGRP | stat.S_IWOTH


@dataclass(frozen=True)
class BuildContext:
    """The Dockerfile's text and the files of one build.

    `paths` are relative to `root`, with each folder before its content. `generated` has the content of generated files
    by name.

    The builder also gets the ignore patterns in `ignored`, so it excludes whatever it would in a manual build. If it
    may exclude some of `paths`, the patterns affect the image, and `hashes_ignored` makes them part of the digest.
    """

    dockerfile: str
    root: Path = field(default_factory=Path)
    paths: list[str] = field(default_factory=list)
    generated: dict[str, bytes] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    hashes_ignored: bool = False

    def digest(self) -> str:
        """Return a SHA-256 of the Dockerfile and of the files' names, types, modes and content."""
        with _reading():
            found = [(path, *_hashed_attributes(self.root / path)) for path in self.paths]
        made = [(name, hashlib.sha256(content).hexdigest()) for name, content in sorted(self.generated.items())]
        patterns = [self.ignored] if self.hashes_ignored else []
        return hashlib.sha256(json.dumps([self.dockerfile, found, made, *patterns]).encode()).hexdigest()

    def copy_to(self, folder: Path) -> BuildContext:
        """Create `folder`, write the files and the ignore patterns into it, and return the context of that copy."""
        folder.mkdir()
        with _reading():
            for path in self.paths:
                _copy(self.root / path, folder / path)
        for name, content in self.generated.items():
            (folder / name).write_bytes(content)
            (folder / name).chmod(0o644)
        if self.ignored:
            # Every builder reads .dockerignore. The space keeps a pattern that starts with # from being a comment.
            lines = [f" {line}" if line.startswith("#") else line for line in [*self.ignored, ".dockerignore"]]
            (folder / ".dockerignore").write_bytes("\n".join(lines).encode())
        return replace(self, root=folder)


def of_folder(folder: str, dockerfile: str | None, dialect: Dialect) -> BuildContext:
    """Return the build context of a folder. `dockerfile` is a path, the Dockerfile's text, or None for the default.

    Fail with AmbiguousIgnoreFile if the context would have files that another ignore file is meant to exclude.
    """
    root = Path(folder)
    if not folder or not root.is_dir():
        raise Failure("UnreadableSource", f"context must be a folder, and there is none at {folder!r}.")
    if dockerfile and ("\n" in dockerfile or dockerfile.upper().startswith("FROM ")):
        path, text = None, dockerfile.replace("\r\n", "\n")
    else:
        path = _dockerfile_in(root, dockerfile)
        text = _text_of(path)
    with _reading():
        # The legacy builder does not read Dockerfile.dockerignore, but its author wants it applied.
        used = (BUILDX if dialect == LEGACY_DOCKER else dialect).ignore_file(root, path)
        ignore = _patterns_in(used)
        paths = _included_paths(root, ignore)
        own = path if dockerfile else next(filter(Path.is_file, map(root.joinpath, dialect.dockerfiles)), path)
        by_hand = dialect.ignore_file(root, own)
        if by_hand != used and (problem := _left_out_by(by_hand, root, paths)):
            if own == path:
                cause = f"Docker's legacy builder reads only that file. Add its patterns to {used}."
            else:
                cause = f"The builder reads it for {own}, which it prefers to {path}. Set dockerfile to one of them."
            raise Failure("AmbiguousIgnoreFile", f"{problem}. {cause}")
        _check_unread_files(root, path, used, paths)
    hashes_ignored = not dialect.follows_the_documented_rules and ignore.may_leave_out_more(paths)
    return BuildContext(text, root, paths, ignored=ignore.lines, hashes_ignored=hashes_ignored)


def _patterns_in(ignore_file: Path | None) -> DockerIgnore:
    return DockerIgnore(_text_of(ignore_file), str(ignore_file)) if ignore_file else DockerIgnore()


def _check_unread_files(root: Path, dockerfile: Path | None, used: Path | None, paths: list[str]) -> None:
    """Fail if the context has files that are excluded by an ignore file which this builder does not read.

    That is usually a .containerignore. A push cannot be taken back, so a warning would not do.
    """
    # Every builder prefers this file, so the other ignore files do not matter if it is used.
    decisive = Path(f"{dockerfile}.dockerignore") if dockerfile else None
    if decisive and used == decisive:
        return
    for unread in dict.fromkeys([BUILDAH.ignore_file(root, dockerfile), root / ".containerignore"]):
        if unread != used and (problem := _left_out_by(unread, root, paths)):
            advice = f"Put its patterns into {used or root / '.dockerignore'}."
            if decisive:
                advice += f" To ship those files, write the patterns that you want into {decisive}."
            raise Failure("AmbiguousIgnoreFile", f"{problem}, but the builder does not read it. {advice}")


def _left_out_by(ignore_file: Path | None, root: Path, paths: list[str]) -> str | None:
    """Return a phrase that names the files in `paths` which an ignore file excludes, or None if it excludes none."""
    if not (ignore_file and ignore_file.is_file()):
        return None
    files = [
        printable(path) for path in filter(_patterns_in(ignore_file).excludes, paths) if not (root / path).is_dir()
    ]
    return f"{ignore_file} leaves out {join_some(files)}" if files else None


def _text_of(path: Path) -> str:
    return sources.decoded(_content_of(path), str(path)).replace("\r\n", "\n")


def _content_of(path: Path) -> bytes:
    with _reading():
        sources.check_size(path.stat().st_size, str(path))
        if not path.is_file():
            raise Failure("UnreadableSource", f"Cannot read {path}: it is not a regular file.")
        content = path.read_bytes()
    if content.startswith(b"$ANSIBLE_VAULT"):
        raise Failure("UnreadableSource", f"{path} is vaulted. Anyone who pulls an image can read it, so decrypt it.")
    return content


def _dockerfile_in(root: Path, given: str | None) -> Path:
    candidates = [root / given, Path(given).expanduser()] if given else [root / "Dockerfile", root / "Containerfile"]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise Failure("UnreadableSource", f"There is no {candidates[0]}. Set dockerfile to its path or its text.")


def _included_paths(root: Path, ignore: DockerIgnore) -> list[str]:
    paths: dict[str, None] = {}
    size, folders = 0, [""]
    while folders:
        prefix = folders.pop()
        for entry in list(os.scandir(root / prefix)):
            path, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
            # Ignore files are not copied, because `copy_to` writes the chosen patterns in their place.
            is_wanted = path not in IGNORE_FILES and not ignore.excludes(path)
            if is_folder and (is_wanted or ignore.may_include_below(path)):
                folders.append(f"{path}/")
            if is_wanted and (is_folder or entry.is_symlink() or entry.is_file()):
                paths[path] = None
                size += entry.stat(follow_symlinks=False).st_size
                while (path := path.rpartition("/")[0]) and path not in paths:
                    paths[path] = None
            if len(paths) > MAX_FILES or size > MAX_BYTES:
                limits = f"{MAX_FILES:,} files or {MAX_BYTES // 2**30} GiB"
                raise Failure("ContextTooLarge", f"{root} has more than {limits}. Leave some out in .dockerignore.")
    return sorted(paths)


def _mode(path: Path) -> int:
    mode = path.stat().st_mode & 0o777 & ~_SHARED_WRITE
    return mode | stat.S_IRWXU if path.is_dir() else mode


def _hashed_attributes(path: Path) -> tuple[str, int, str]:
    """Return a file's type, mode and checksum or link target.

    Times and owners are left out, because they differ between two checkouts of one commit.
    """
    if path.is_symlink():
        return "link", 0, os.readlink(path)
    if path.is_dir():
        return "folder", _mode(path), ""
    with path.open("rb") as file:
        return "file", _mode(path), sha256(file)


def _copy(source: Path, target: Path) -> None:
    if source.is_symlink():
        target.symlink_to(os.readlink(source))
        return
    if source.is_dir():
        target.mkdir()
    else:
        shutil.copyfile(source, target)
    target.chmod(_mode(source))


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure("UnreadableSource", f"Cannot read {error.filename}: {error.strerror}.") from None


def of_python_file(params: dict[str, Any], adapt_entry_point: Callable[[str], str]) -> BuildContext:
    """Return a build context, with a generated Dockerfile, that runs the Python file in the option `main`.

    With the option `handler`, the source of entry_point.py is added, after `adapt_entry_point` has adapted it to the
    cloud. That source is hashed, so any edit to it, even to a comment, rebuilds users' images.
    """
    files = {"main.py": _content_of(Path(params["main"]))}
    command = ["python", "main.py"]
    if (handler := params["handler"]) is not None:
        from . import entry_point

        if not handler.isidentifier():
            raise InvalidArguments(f"handler must be the name of a function in main, and {handler!r} is not.")
        files[_ENTRY_FILE] = adapt_entry_point(inspect.getsource(entry_point)).encode()
        command = ["python", _ENTRY_FILE, params["entry_point"] or "server", handler]
    lines = [f"FROM {references.checked(params['base_image'] or BASE_IMAGE, 'base_image')}", "WORKDIR /app"]
    copied = " ".join(files)
    if requirements := _requirements(params["requirements"]):
        files["requirements.txt"] = f"{requirements}\n".encode()
        install = ["python", "-m", "pip", "install", "--no-cache-dir", "--requirement", "requirements.txt"]
        lines += ["COPY requirements.txt ./", f"RUN {json.dumps(install)}"]
    lines += [f"COPY {copied} ./", "ENV PYTHONUNBUFFERED=1", "USER 65532:65532", f"CMD {json.dumps(command)}"]
    return BuildContext("\n".join(lines) + "\n", generated=files)


def _requirements(given: Any) -> str:
    if isinstance(given, str):
        return _text_of(Path(given).expanduser()).strip()
    if given is None or isinstance(given, list):
        return "\n".join(map(str, given or []))
    raise InvalidArguments("requirements must be the path of a file, or a list of packages.")
