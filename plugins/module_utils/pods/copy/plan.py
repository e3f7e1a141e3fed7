"""Plan where a copy goes and what it has to write, in the same way for uploads and downloads."""

from __future__ import annotations

import posixpath
import stat
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ...errors import Failure, InvalidArguments
from ...text import join_some, printable
from .files import LOST_AND_FOUND, Files, FileStatus, FileSystem, with_parents, without_spare_slashes

# The umask of a new file whose mode is not preserved.
_UMASK = 0o022


@dataclass
class CopyPlan:
    """The folders, files, links and modes that a copy has to write, by their real paths at the destination.

    `root` is the copy's path as the task spells it, and `sources` has the source path of each destination path.
    `scratch` is the nearest existing folder, where files wait until they are verified. `existing` has the folders that
    are there already, and `overwritten` the paths that would be replaced. `clashes` has the type of each existing path
    that cannot be replaced.
    """

    root: str
    scratch: str
    folders: Files = field(default_factory=dict)
    files: Files = field(default_factory=dict)
    links: Files = field(default_factory=dict)
    modes: Files = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    existing: list[str] = field(default_factory=list)
    overwritten: list[str] = field(default_factory=list)
    clashes: dict[str, str] = field(default_factory=dict)

    @property
    def paths(self) -> list[str]:
        """All destination paths that differ from the source, sorted, including the clashes."""
        return sorted({*self.folders, *self.files, *self.links, *self.modes, *self.clashes})


@dataclass(frozen=True)
class _Source:
    """A file or a folder with its content. `path` is its real path."""

    path: str
    top: FileStatus
    content: Files


@dataclass(frozen=True)
class CopyPlanner:
    """A planner that compares a source with a destination, and writes nothing.

    Without `is_trusted`, the source chooses no owner or set-ID bit, and no link leads out of the destination.
    `options` are the names of the task's options for the source path and the destination path. With `keeps_owners`, a
    file keeps its owner at the destination, and a new file gets its folder's owner.
    """

    source: FileSystem
    destination: FileSystem
    options: tuple[str, str]
    preserve: bool
    is_trusted: bool
    warn: Callable[[str], None]
    keeps_owners: bool = False

    def plan(self, origin: str, target: str) -> CopyPlan:
        """Return the plan for copying `origin` to `target`. Fail if the destination is ambiguous or has a clash.

        If `origin` ends in a slash, only its content is copied. If `target` does, the source is copied into it.
        """
        only_content, goes_inside = map(names_a_folder, (origin, target))
        origin, target = map(without_spare_slashes, (origin, target))
        source, name = self._read(origin, only_content), posixpath.basename(origin)
        inside = posixpath.join(target, name)
        if only_content:
            plan = self._plan_at(target, source)
            self._warn_of_nesting(plan, source, origin, target)
        elif goes_inside:
            plan = self._plan_at(inside, source)
        else:
            real = self.destination.real_path(target)
            found = self.destination.status([real], follow=True).get(real)
            if not (found and found.is_folder):
                plan = self._plan_at(target, source)
            elif source.top.is_file:
                plan = self._plan_at(inside, source)
            else:
                plan = self._plan_for_existing_folder(origin, target, source, self.destination.names(real), found)
        for path, kind in plan.clashes.items():
            problem = f"{printable(path)} {self.destination} is a {kind}, and its source is not"
            raise Failure("CopyFailed", f"Nothing was copied: {problem}. Choose another destination.")
        return plan

    def _warn_of_nesting(self, plan: CopyPlan, source: _Source, origin: str, target: str) -> None:
        """Warn if copying a folder's content makes a path such as data/data.

        The paths ask for that, but it is also what restoring a backup that has lost its origin attribute looks like.
        """
        name = posixpath.basename(target)
        nested = posixpath.join(source.path, name)
        if any(plan.sources[path] == nested for path in (*plan.folders, *plan.files) if path in plan.sources):
            advice = f"To copy only {name}, onto {target}, name it in {self.options[0]}."
            self.warn(printable(f"All of {origin} goes into {target}, which makes a {target}/{name}. {advice}"))

    def _read(self, origin: str, only_content: bool) -> _Source:
        real = self.source.real_path(origin)
        top = self.source.status([real], follow=True).get(real)
        if top is None:
            raise Failure("NotFound", f"There is no {origin} {self.source}.")
        if not (top.is_file or top.is_folder):
            raise InvalidArguments(f"{origin} {self.source} is neither a file nor a folder.")
        if top.is_file and only_content:
            raise InvalidArguments(f"{origin} {self.source} is a file, so {self.options[0]} cannot end in a slash.")
        return _Source(real, top, self._copyable(origin, self.source.walk(real)) if top.is_folder else {})

    def _copyable(self, origin: str, content: Files) -> Files:
        def is_copied(path: str, status: FileStatus) -> bool:
            if status.is_link and not self.is_trusted:
                return not _leads_out(path, status.target, content)
            return status.is_file or status.is_folder or status.is_link

        if skipped := [printable(path) for path, status in content.items() if not is_copied(path, status)]:
            kinds = (
                "devices, pipes and sockets" if self.is_trusted else "devices, pipes, sockets and links that lead out"
            )
            self.warn(f"Left out of {origin}, as all {kinds} are: {join_some(skipped)}.")
        return {path: status for path, status in content.items() if is_copied(path, status)}

    def _plan_for_existing_folder(
        self, origin: str, target: str, source: _Source, names: list[str], folder: FileStatus
    ) -> CopyPlan:
        """Plan the copy of a folder to an existing folder, where neither path ends in a slash.

        The target may be meant as the copy itself, or as the folder to put it in. If both folders have the same name,
        it is normally the copy. Otherwise nothing is overwritten, and nothing is mixed with other files.
        """
        name, present = posixpath.basename(origin), set(names) - {LOST_AND_FOUND}
        own, inside = {path for path in source.content if "/" not in path}, posixpath.join(target, name)
        if posixpath.basename(target) == name and name not in present - own:
            return self._plan_at(target, source)
        # An empty folder, such as a new volume, may be the copy, unless all users share it, as they do /tmp.
        may_be_the_copy = bool(own & present) or not (present or folder.mode & stat.S_ISVTX)
        plans = [self._plan_at(target, source)] if may_be_the_copy else []
        if name in present or not may_be_the_copy:
            plans.append(self._plan_at(inside, source))
        if done := next((plan for plan in plans if not plan.paths), None):
            return done
        overwritten = [printable(path) for plan in plans for path in plan.overwritten]
        doubt = printable(
            f"{target} {self.destination} exists, and the paths leave it open whether it is the copy of {name} or the "
            "folder to put that in."
        )
        spellings = printable(
            f"Write one of these:\n  {self.options[0]}: {origin}/ to copy the folder's content into {target}\n"
            f"  {self.options[1]}: {target}/ to copy the folder to {inside}"
        )
        if not overwritten and len(plans) == 1 and (not may_be_the_copy or present <= own):
            self.warn(f"{doubt} The copy is {printable(plans[0].root)}. {spellings}")
            return plans[0]
        risk = f"It could overwrite {join_some(overwritten, 3)}" if overwritten else "It has some of the source's names"
        raise Failure("AmbiguousDestination", f"Nothing was copied: {doubt} {risk}. {spellings}")

    def _plan_at(self, root: str, source: _Source) -> CopyPlan:
        """Plan the copy at the path `root`, following any link there. An existing folder there keeps its mode."""
        real = self.destination.real_path(root)
        path_up = with_parents(real)
        existing = self.destination.status(path_up, follow=True)
        folders = [path for path in path_up if path in existing and existing[path].is_folder]
        if not folders or any(path in existing and path not in folders for path in path_up[1:]):
            raise Failure("CopyFailed", f"Cannot write {root} {self.destination}: a part of that path is no folder.")
        plan = CopyPlan(root, folders[0], existing=folders)
        missing = [path for path in reversed(path_up[1:]) if path not in existing]
        plan.folders = dict.fromkeys(missing, FileStatus(stat.S_IFDIR | 0o755))
        wanted = {posixpath.normpath(posixpath.join(real, path)): path for path in source.content}
        if not (source.top.is_folder and real in folders):
            wanted = {real: "", **wanted}
        statuses = {"": source.top, **source.content}
        found = self.destination.status(list(wanted))
        if self.is_trusted and any(old.is_link and not statuses[wanted[path]].is_link for path, old in found.items()):
            wanted = self._through_links(wanted, statuses)
            found = self.destination.status(list(wanted))
        plan.sources = {
            path: posixpath.join(source.path, name) if name else source.path for path, name in wanted.items()
        }
        self._compare(plan, {path: statuses[name] for path, name in wanted.items()}, found, existing)
        return plan

    def _through_links(self, wanted: dict[str, str], statuses: Files) -> dict[str, str]:
        """Return `wanted` with each destination path resolved through the links at the destination.

        A link that leads to another file of the copy is replaced instead of followed.
        """
        real = self.destination.real_paths([path for path, name in wanted.items() if not statuses[name].is_link])
        moved: dict[str, str] = {}
        for path, name in wanted.items():
            parent, last = posixpath.split(path)
            unfollowed = posixpath.join(real.get(parent, parent), last)
            place = real.get(path, unfollowed)
            if statuses[name].is_file and (place in wanted or place in moved):
                place = unfollowed
            other = moved.setdefault(place, name)
            if other != name and not (statuses[other].is_folder and statuses[name].is_folder):
                problem = f"through a link {self.destination}, {other} and {name} would both be written to {place}"
                raise Failure("CopyFailed", f"Nothing was copied: {printable(problem)}. Remove the link first.")
        return moved

    def _compare(self, plan: CopyPlan, wanted: Files, found: Files, above: Files) -> None:
        """Fill in the plan with what differs between the wanted files and those found, below the folders `above`."""
        # Files such as those in /proc report a size of 0, whatever they hold.
        alike = [
            path
            for path, old in found.items()
            if old.is_file and wanted[path].is_file and wanted[path].size in (old.size, 0)
        ]
        ours, theirs = self.source.checksums([plan.sources[path] for path in alike]), self.destination.checksums(alike)
        identical = {path for path, checksum in theirs.items() if checksum == ours.get(plan.sources[path])}
        for path, status in wanted.items():
            old = found.get(path)
            parent = posixpath.dirname(path) or "."
            new = self._as_written(status, old, found.get(parent) or plan.folders.get(parent) or above.get(parent))
            if old and (old.is_folder != status.is_folder or not (old.is_folder or old.is_file or old.is_link)):
                plan.clashes[path] = (
                    "folder" if old.is_folder else "link" if old.is_link else "file" if old.is_file else "device"
                )
            elif status.is_link:
                if not (old and old.target == status.target):
                    plan.links[path] = new
            elif status.is_file and path not in identical:
                plan.files[path] = new
            elif old is None:
                plan.folders[path] = new
            elif old.permissions != new.permissions:
                plan.modes[path] = new
        plan.existing += [path for path, old in found.items() if old.is_folder]
        plan.overwritten = [path for path in plan.paths if path in found]

    def _as_written(self, status: FileStatus, old: FileStatus | None, parent: FileStatus | None) -> FileStatus:
        """Return the mode and owner that a file gets, given the one that it replaces and its folder."""
        if self.preserve and self.is_trusted:
            model = old if old and not old.is_link else parent or FileStatus(0)
            # The folders of a volume with an fsGroup pass their group on by this bit.
            mode = status.mode | (model.mode & stat.S_ISGID if status.is_folder else 0)
            return replace(status, mode=mode, owner=model.owner if self.keeps_owners else status.owner)
        if self.preserve:
            return replace(status, mode=status.mode & ~(stat.S_ISUID | stat.S_ISGID), owner="")
        if old and not old.is_link:
            return replace(status, mode=stat.S_IFMT(status.mode) | old.permissions, owner=old.owner)
        return replace(status, mode=stat.S_IFMT(status.mode) | (status.mode & 0o777 & ~_UMASK), owner="")


def names_a_folder(path: str) -> bool:
    """Return whether the path ends in a slash, or has "." or ".." as its last part."""
    return posixpath.basename(path) in ("", ".", "..")


def _leads_out(link: str, target: str, content: Files) -> bool:
    """Return whether a link may point outside its tree. A `..` after another link may lead anywhere."""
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
