"""A build context, from a folder or from one Python file. The builder gets a copy of exactly what was hashed."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import json
import os
import posixpath
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import Failure, InvalidArguments
from ..manifests import sources
from . import references

MAX_FILES = 200_000
MAX_BYTES = 4 * 2**30
IGNORE_FILES = (".containerignore", ".dockerignore")
BASE_IMAGE = "docker.io/library/python:3.13-slim"
_ENTRY_FILE = "windlass_entry_point.py"
# Checkouts under the usual umasks differ in these bits alone.
_SHARED_WRITE = stat.S_IWGRP | stat.S_IWOTH


@dataclass(frozen=True)
class BuildContext:
    """A build's files: `paths` under `root`, each folder before what it holds, and `generated` ones by name."""

    dockerfile: str
    root: Path = field(default_factory=Path)
    paths: list[str] = field(default_factory=list)
    generated: dict[str, bytes] = field(default_factory=dict)

    def digest(self) -> str:
        with _reading():
            found = [(path, *_hashed_attributes(self.root / path)) for path in self.paths]
        made = [(name, hashlib.sha256(content).hexdigest()) for name, content in sorted(self.generated.items())]
        return hashlib.sha256(json.dumps([self.dockerfile, found, made]).encode()).hexdigest()

    def copy_to(self, folder: Path) -> BuildContext:
        folder.mkdir()
        with _reading():
            for path in self.paths:
                _copy(self.root / path, folder / path)
        for name, content in self.generated.items():
            (folder / name).write_bytes(content)
            (folder / name).chmod(0o644)
        return BuildContext(self.dockerfile, folder, self.paths, self.generated)


def of_folder(folder: str, dockerfile: str | None) -> BuildContext:
    root = Path(folder)
    if not folder or not root.is_dir():
        raise Failure("UnreadableSource", f"context must be a folder, and there is none at {folder!r}.")
    candidates = [root / name for name in IGNORE_FILES]
    if dockerfile and ("\n" in dockerfile or dockerfile.upper().startswith("FROM ")):
        text = dockerfile.replace("\r\n", "\n")
    else:
        path = _dockerfile_in(root, dockerfile)
        text = _text_of(path)
        candidates.insert(0, Path(f"{path}.dockerignore"))
    ignore = next((DockerIgnore(_text_of(path), str(path)) for path in candidates if path.is_file()), DockerIgnore())
    with _reading():
        return BuildContext(text, root, _selected(root, ignore))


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


def _selected(root: Path, ignore: DockerIgnore) -> list[str]:
    paths: dict[str, None] = {}
    size, folders = 0, [""]
    while folders:
        prefix = folders.pop()
        for entry in list(os.scandir(root / prefix)):
            path, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
            # The builder would apply an ignore file again, perhaps another one than we did.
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
    """A file's type, mode and content. Times and owners differ between two checkouts of one commit."""
    if path.is_symlink():
        return "link", 0, os.readlink(path)
    if path.is_dir():
        return "folder", _mode(path), ""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return "file", _mode(path), digest.hexdigest()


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


@dataclass(frozen=True)
class _Step:
    """A position in a pattern. `character` moves it on by `advance`, and it may move by any of `skips` without one."""

    character: re.Pattern[str]
    advance: int = 1
    skips: tuple[int, ...] = ()


_TOKEN = re.compile(r"\*\*/?|\\.|\[\^?(?:\\.|[^\]\\])+\]|.")
_SLASH = _Step(re.compile("/"))
_ANYTHING = _Step(re.compile(".", re.DOTALL), advance=0, skips=(1,))
_ANY_FOLDERS = [_Step(re.compile("(?!)"), skips=(1, 3)), _ANYTHING, _SLASH]
_WILDCARDS = {
    "**": _ANY_FOLDERS,
    "**/": _ANY_FOLDERS,
    "*": [_Step(re.compile("[^/]"), advance=0, skips=(1,))],
    "?": [_Step(re.compile("[^/]"))],
}
# What follows a match is below a matched folder, and so matches too.
_MATCHED = _Step(_ANYTHING.character, advance=0)


class DockerIgnore:
    """A .dockerignore file. Unlike git's, a pattern is anchored at the top, and can re-include anything.

    All patterns advance together over a path, once. A regular expression would backtrack at each wildcard.
    """

    def __init__(self, text: str = "", origin: str = ".dockerignore") -> None:
        self._steps: list[_Step] = []
        self._is_exception: list[bool] = []
        starts = []
        for line in filter(None, (line.strip() for line in text.splitlines() if not line.startswith("#"))):
            starts.append(len(self._steps))
            steps = [*_steps_of(line, origin), _SLASH, _MATCHED]
            self._steps += steps
            self._is_exception += [line.startswith("!")] * len(steps)
        self._start = self._with_skips(starts)
        self._next = functools.lru_cache(maxsize=2**14)(self._advanced)

    def excludes(self, path: str) -> bool:
        """Whether the path is left out. The last rule that matches it, or a folder above it, decides."""
        matches = [position for position in self._positions_after(path) if self._steps[position] is _MATCHED]
        return bool(matches) and not self._is_exception[max(matches)]

    def may_include_below(self, folder: str) -> bool:
        return any(self._is_exception[position] for position in self._positions_after(folder))

    def _positions_after(self, path: str) -> frozenset[int]:
        return functools.reduce(self._next, f"{path}/", self._start)

    def _advanced(self, positions: frozenset[int], character: str) -> frozenset[int]:
        steps = self._steps
        return self._with_skips([at + steps[at].advance for at in positions if steps[at].character.match(character)])

    def _with_skips(self, positions: list[int]) -> frozenset[int]:
        reached, pending = set(), list(positions)
        while pending:
            if (position := pending.pop()) not in reached:
                reached.add(position)
                pending += [position + skip for skip in self._steps[position].skips]
        return frozenset(reached)


def _steps_of(line: str, origin: str) -> list[_Step]:
    pattern = posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")
    tokens, steps = _TOKEN.findall(pattern), []
    # For Docker, ** is any text only at the end, or at the start before plain text. Elsewhere it is whole folders.
    is_suffix = re.fullmatch(r"\*\*[^*?\[\]\\]*", pattern)
    for number, token in enumerate(tokens, 1):
        if token == "**" and (is_suffix or number == len(tokens)):
            steps.append(_ANYTHING)
        elif token in _WILDCARDS:
            steps += _WILDCARDS[token]
        else:
            try:
                steps.append(_Step(re.compile(token if token.startswith("[") else re.escape(token[-1]))))
            except re.error:
                raise InvalidArguments(f"{origin}: {line} is not a valid pattern.") from None
    return steps
