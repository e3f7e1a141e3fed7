"""The files of a chart and its subcharts, whether those are folders or archives."""

from __future__ import annotations

import hashlib
import io
import os
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import Failure

_FOLDERS = ("charts", "crds", "templates")
_TOP_FILES = ("Chart.yaml", "requirements.yaml", "values.yaml", "values.schema.json", ".helmignore")


@dataclass(frozen=True, repr=False)
class Chart:
    """A local chart, with the content of its files.

    `files` maps each path in charts/, crds/ and templates/, and each file that describes the chart, to its content. The
    path of a file in a packaged subchart includes the archive's name.
    """

    path: Path
    files: dict[str, bytes]

    @classmethod
    def read(cls, path: Path) -> Chart:
        """Read a chart from a folder or an archive, and unpack its packaged subcharts in memory."""
        files = {}
        try:
            unread = list(_in_chart_folder(path) if path.is_dir() else _in_archive(path.read_bytes()))
            while unread:
                name, content = unread.pop()
                if name.startswith("charts/") and name.endswith(".tgz") and tarfile.is_tarfile(io.BytesIO(content)):
                    unread += [(f"{name}/{inner}", data) for inner, data in _in_archive(content)]
                elif name in _TOP_FILES or name.partition("/")[0] in _FOLDERS:
                    files[name] = content
        except (OSError, EOFError, tarfile.TarError) as error:
            raise Failure("UnreadableSource", f"Cannot read the chart {path.name}: {error}.") from None
        return cls(path, files)

    def matching(self, pattern: str) -> dict[str, bytes]:
        """Return the files whose path matches the regular expression, in the chart or in a subchart."""
        regex = re.compile(rf"(charts/[^/]+/)*({pattern})")
        return {name: content for name, content in self.files.items() if regex.fullmatch(name)}

    def copy(self, pattern: str, folder: Path) -> Path:
        """Write a chart that has only the matching files, and return its path.

        Files that came from an archive go into an archive again, since .helmignore does not apply there.
        """
        top = "chart" if self.path.is_dir() else "chart.tgz"
        files: dict[str, bytes] = {}
        archives: dict[str, dict[str, bytes]] = {}
        for name, content in self.matching(pattern).items():
            outer, is_packaged, inner = f"{top}/{name}".partition(".tgz/")
            if is_packaged:
                archives.setdefault(f"{outer}.tgz", {})[inner.replace(".tgz/", "-tgz/")] = content
            else:
                files[outer] = content
        files.update((name, _packaged(members)) for name, members in archives.items())
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder / top

    @property
    def public_text(self) -> str:
        """The text that needs no masking: the templates, Chart.yaml and schemas, with their paths.

        Anyone who has the chart can read it, and it holds no user's values.
        """
        files = self.matching(r"templates/.+|Chart\.yaml|values\.schema\.json")
        return "\n".join([*files, *(content.decode(errors="replace") for content in files.values())])

    @property
    def subcharts_hash(self) -> str:
        """A hash of the subcharts' files. It is stored with each revision, so its format must not change.

        It leaves out the files' times, and the lock files, which contain a time.
        """
        listing = "".join(
            f"{hashlib.sha256(content).hexdigest()} {name.removeprefix('charts/')}\n"
            for name, content in sorted(self.files.items())
            if name.startswith("charts/") and not name.endswith(".lock")
        )
        return hashlib.sha256(os.fsencode(listing)).hexdigest()[:32]


def _in_chart_folder(chart: Path) -> Iterator[tuple[str, bytes]]:
    yield from ((name, (chart / name).read_bytes()) for name in _TOP_FILES if (chart / name).is_file())
    for top in _FOLDERS:
        seen = set()
        for parent, folders, files in os.walk(chart / top, followlinks=True):
            is_new = os.path.realpath(parent) not in seen
            seen.add(os.path.realpath(parent))
            folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
            for path in (Path(parent, name) for name in files if not name.startswith(".")):
                if path.is_file():
                    yield str(path.relative_to(chart)), path.read_bytes()


def _packaged(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"chart/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def _in_archive(content: bytes) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield member.name.partition("/")[2], file.read()
