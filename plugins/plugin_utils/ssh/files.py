"""Read an SSH host's files once per run. Each later task asks the host only whether they have changed."""

from __future__ import annotations

import base64
import errno
import shlex
import threading
from typing import Optional, TypedDict

from ...module_utils import run_cache
from .shell import COMMAND_SECONDS, HostShell, last_lines

MAX_BYTES = 2**24
_UNSEEN = "unseen"
# A shell function that prints a stamp for each file: one line that changes when the file does. It falls back to cksum,
# because BSD's stat has other options.
STAMPS = (
    'stamps() { for f; do { stat -L -c "%d %i %s %y %z" -- "$f" || cksum <"$f"; } 2>/dev/null'
    f" || echo {_UNSEEN}; done; }}"
)


class _File(TypedDict):
    """One cached file. `stamp` is what STAMPS printed for it."""

    stamp: str
    content: Optional[str]  # noqa: UP045 - in base64, or None if it is missing


class _CachedFiles(TypedDict):
    """The cached files of one host and user, by path, as the workers share them."""

    files: dict[str, _File]
    # Whether the login user cannot even stat one of the files.
    needs_become: bool


class HostFiles:
    """The files of an SSH host, read with the task's `become` and kept in the run's cache."""

    def __init__(self, shell: HostShell) -> None:
        self._shell, self._key = shell, run_cache.key_of("files", shell.key)
        self._known = self._from_cache()
        # The paths that were found unchanged and not read since. One check serves all the files of a kubeconfig. A file
        # is read a second time only for a renewed token, and is then checked again.
        self._checked: set[str] = set()
        self._lock = threading.Lock()

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file. Any other error is an OSError."""
        with self._lock:
            if not (path in self._checked or (path in self._known["files"] and self._check())):
                self._load(path)
            self._checked.discard(path)
            content = self._known["files"][path]["content"]
        return None if content is None else base64.b64decode(content)

    def _from_cache(self) -> _CachedFiles:
        return run_cache.get(self._key) or _CachedFiles(files={}, needs_become=False)

    def _load(self, path: str) -> None:
        """Read a file that is new or has changed, unless another worker has just done that."""
        # Log in before taking the lock, so that the workers for a host that is down do not fail one after another.
        self._shell.log_in()
        with run_cache.one_at_a_time(self._key, COMMAND_SECONDS):
            self._known = self._from_cache()
            if not (self._known["files"] and self._check()):
                self._known["files"], self._checked = {}, set()
            if path not in self._known["files"]:
                self._known["files"][path] = self._fetch(path)
                run_cache.put(self._key, self._known)

    def _check(self) -> bool:
        self._checked = set(self._known["files"] if self._are_unchanged() else ())
        return bool(self._checked)

    def _are_unchanged(self) -> bool:
        """Return whether all cached files still have their stamps.

        The check runs as the login user if possible, because `become` is slow and is logged.
        """
        shell, known = self._shell, self._known
        stamps = [file["stamp"] for file in known["files"].values()]
        # On one line, since the login shell may be one that cannot quote a line break.
        script = f'{STAMPS}; [ "$(echo $(stamps {shlex.join(known["files"])}))" = {shlex.quote(" ".join(stamps))} ]'
        if known["needs_become"] or _UNSEEN in stamps:
            return shell.succeeds(script, become=True)
        if shell.succeeds(script, become=False):
            return True
        if not (shell.has_become and shell.succeeds(script, become=True)):
            return False
        known["needs_become"] = True
        run_cache.put(self._key, known)
        return True

    def _fetch(self, path: str) -> _File:
        """Read a file from the host. Its stamp is taken first, so the next check notices a concurrent write."""
        word = shlex.quote(path)
        done = self._shell.run(f"{STAMPS}; echo $(stamps {word}); LC_ALL=C head -c {MAX_BYTES + 1} -- {word}")
        stamp, _newline, content = done.stdout.partition(b"\n")
        if len(content) > MAX_BYTES:
            raise OSError(errno.EFBIG, f"it is larger than {MAX_BYTES // 2**20} MiB")
        if not done.returncode:
            return {"stamp": stamp.decode(errors="replace"), "content": base64.b64encode(content).decode()}
        cause = last_lines(done.stderr.decode(errors="replace")).rpartition(": ")[2]
        if cause in ("No such file or directory", "Not a directory"):
            return {"stamp": _UNSEEN, "content": None}
        advice = "" if self._shell.has_become or cause != "Permission denied" else ". Set become: true"
        raise OSError(errno.EIO, f"{cause} on {self._shell.name}{advice}")
