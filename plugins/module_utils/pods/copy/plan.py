"""What a copy has to write, worked out in the same way for both directions."""

from __future__ import annotations

import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ...errors import Failure, InvalidArguments
from ...text import printable, some

MAX_FILES = 200_000
# What a new file gets when it does not take the source's mode.
_UMASK = 0o022


@dataclass(frozen=True)
class FileStatus:
    """`mode` includes the type. `target` is that of a link."""

    mode: int
    size: int = 0
    owner: str = ""
    target: str = ""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def permissions(self) -> int:
        return stat.S_IMODE(self.mode)


Files = dict[str, FileStatus]


class FileSystem(ABC):
    """The local one, or a container's. No method follows a link at the end of a path unless it says so."""

    @abstractmethod
    def status(self, paths: Sequence[str], follow: bool = False) -> Files:
        """Of those that exist."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """What is directly in the folder."""

    @abstractmethod
    def walk(self, folder: str) -> Files:
        """What is in the folder, by relative path, each folder before its content."""

    @abstractmethod
    def checksums(self, paths: Sequence[str]) -> dict[str, str]:
        """The SHA-256 of the files that can be read."""


@dataclass
class CopyPlan:
    """By destination path. `scratch` is the nearest existing folder, where files wait until they are verified."""

    root: str
    scratch: str
    folders: Files = field(default_factory=dict)
    files: Files = field(default_factory=dict)
    links: Files = field(default_factory=dict)
    modes: Files = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)

    @property
    def paths(self) -> list[str]:
        return sorted({*self.folders, *self.files, *self.links, *self.modes})


@dataclass(frozen=True)
class CopyPlanner:
    """Without `is_trusted`, the source chooses no owner or set-ID bit, and no link leads out of the destination."""

    source: FileSystem
    destination: FileSystem
    preserve: bool
    is_trusted: bool
    warn: Callable[[str], None]

    def plan(self, origin: str, target: str) -> CopyPlan:
        """As `cp -r`. An `origin` that ends in a slash stands for the folder's content."""
        wants_folder, only_content = target.endswith("/"), posixpath.basename(origin) in ("", ".", "..")
        origin, target = (re.sub("/+", "/", path).rstrip("/") or "/" for path in (origin, target))
        top = self.source.status([origin], follow=True).get(origin)
        if top is None:
            raise Failure("NotFound", f"There is no {origin} {self.source}.")
        if not (top.is_file or top.is_folder):
            raise InvalidArguments(f"{origin} {self.source} is neither a file nor a folder.")
        content = self._copyable(origin, self.source.walk(origin)) if top.is_folder else {}
        existing = self.destination.status(_with_parents(target), follow=True)
        name, root = posixpath.basename(origin), target
        is_folder = target in existing and existing[target].is_folder
        if top.is_file and (is_folder or wants_folder):
            if not name:
                raise InvalidArguments(f"{target} is a folder. Give content the path of a file.")
            root = posixpath.join(target, name)
        elif top.is_folder and is_folder and not only_content:
            root = self._root_in(target, name, origin, content)
        scratch = next((path for path in _with_parents(target) if path in existing and existing[path].is_folder), None)
        above = _with_parents(posixpath.dirname(root) or ".")
        if scratch is None or any(path in existing and not existing[path].is_folder for path in above):
            raise Failure("CopyFailed", f"Cannot write {root} {self.destination}: a part of that path is no folder.")

        plan = CopyPlan(root, scratch)
        plan.folders = {path: FileStatus(stat.S_IFDIR | 0o755) for path in reversed(above) if path not in existing}
        wanted = {root: top, **{posixpath.join(root, path): status for path, status in content.items()}}
        plan.sources = {root: origin, **{posixpath.join(root, path): posixpath.join(origin, path) for path in content}}
        # The folder that the task names is used as it is, with its mode, and also through a link.
        if root == target and is_folder:
            del wanted[root]
        self._compare(plan, wanted)
        return plan

    def _copyable(self, origin: str, content: Files) -> Files:
        def is_copied(path: str, status: FileStatus) -> bool:
            if status.is_link and not self.is_trusted:
                return not _leads_out(path, status.target, content)
            return status.is_file or status.is_folder or status.is_link

        if skipped := [printable(path) for path, status in content.items() if not is_copied(path, status)]:
            kinds = (
                "devices, pipes and sockets" if self.is_trusted else "devices, pipes, sockets and links that lead out"
            )
            self.warn(f"Left out of {origin}, as all {kinds} are: {some(skipped)}.")
        return {path: status for path, status in content.items() if is_copied(path, status)}

    def _root_in(self, folder: str, name: str, origin: str, content: Files) -> str:
        """Inside the existing folder, unless it is itself the copy that an earlier run made."""
        inside, names = posixpath.join(folder, name), {path for path in content if "/" not in path}
        present = set(self.destination.names(folder))
        if not names & present:
            return folder if not (names or present) else inside
        if name in present and (name not in names or self._shares_a_file(inside, origin, content)):
            return inside
        if names == present or self._shares_a_file(folder, origin, content):
            return folder
        self.warn(f"{folder} exists, so the copy goes to {inside}. To update {folder} itself, end the source with /.")
        return inside

    def _shares_a_file(self, root: str, origin: str, content: Files) -> bool:
        files = {posixpath.join(root, path): path for path, status in content.items() if status.is_file and status.size}
        found = self.destination.status(list(files))
        alike = [path for path, status in found.items() if status.is_file and status.size == content[files[path]].size]
        alike.sort(key=lambda path: found[path].size)
        # The smallest will do as evidence, and the comparison reads them all anyway.
        return bool(self._identical({path: posixpath.join(origin, files[path]) for path in alike[:100]}))

    def _identical(self, sources: dict[str, str]) -> set[str]:
        ours, theirs = self.source.checksums(list(sources.values())), self.destination.checksums(list(sources))
        return {path for path, checksum in theirs.items() if checksum == ours.get(sources[path])}

    def _compare(self, plan: CopyPlan, wanted: Files) -> None:
        found = self.destination.status(list(wanted))
        if self.is_trusted:
            linked = [path for path, status in found.items() if status.is_link and wanted[path].is_folder]
            found.update(self.destination.status(linked, follow=True))
        for path, old in found.items():
            if old.is_folder != wanted[path].is_folder or not (old.is_folder or old.is_file or old.is_link):
                kind = "folder" if old.is_folder else "link" if old.is_link else "file" if old.is_file else "device"
                problem = f"{printable(path)} {self.destination} is a {kind}, and its source is not"
                raise Failure("CopyFailed", f"Nothing was copied: {problem}. Remove it first.")
        alike = [
            path
            for path, old in found.items()
            if old.is_file and wanted[path].is_file and old.size == wanted[path].size
        ]
        identical = self._identical({path: plan.sources[path] for path in alike})
        for path, status in wanted.items():
            had = found.get(path)
            new = self._as_written(status, had)
            if status.is_link:
                if not (had and had.target == status.target):
                    plan.links[path] = new
            elif status.is_file and path not in identical:
                plan.files[path] = new
            elif had is None:
                plan.folders[path] = new
            elif had.permissions != new.permissions:
                plan.modes[path] = new

    def _as_written(self, status: FileStatus, old: FileStatus | None) -> FileStatus:
        if self.preserve and self.is_trusted:
            return status
        if self.preserve:
            return replace(status, mode=status.mode & ~(stat.S_ISUID | stat.S_ISGID), owner="")
        if old and not old.is_link:
            return replace(status, mode=stat.S_IFMT(status.mode) | old.permissions, owner=old.owner)
        return replace(status, mode=stat.S_IFMT(status.mode) | (status.mode & 0o777 & ~_UMASK), owner="")


def check_count(count: int, folder: str) -> None:
    if count > MAX_FILES:
        raise Failure("TooLarge", f"{folder} holds more than {MAX_FILES:,} files. Copy an archive of it instead.")


def _with_parents(path: str) -> list[str]:
    parent = posixpath.dirname(path) or "."
    return [path] if parent == path else [path, *_with_parents(parent)]


def _leads_out(link: str, target: str, content: Files) -> bool:
    """Whether a link may end outside its tree. After another link, nothing tells where `..` is."""
    parts, has_passed_a_link = link.split("/")[:-1], False
    for part in target.split("/"):
        if part == "..":
            if has_passed_a_link or not parts:
                return True
            parts.pop()
        elif part not in ("", "."):
            parts.append(part)
            status = content.get("/".join(parts))
            has_passed_a_link = has_passed_a_link or not (status and status.is_folder)
    return target.startswith("/")
