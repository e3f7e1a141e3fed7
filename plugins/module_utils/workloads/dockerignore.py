"""Find the ignore file that an image builder reads, and the paths that its patterns exclude."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import InvalidArguments

IGNORE_FILES = (".containerignore", ".dockerignore")
_TOKEN = re.compile(r"\*\*/?|\\.|\[\^?(?:\\.|[^\]\\])+\]|.")
# Only buildx handles these as documented: regular expression characters, a space after !, and ** before plain text.
_EXPRESSION_SIGN = re.compile(r"[+|(){}]|(?<!\[)\^")
_UNPORTABLE_EXCEPTION = re.compile(r"^!\s|\*\*[^/]")
_CACHED_TRANSITIONS = 50_000


@dataclass(frozen=True)
class Dialect:
    """The files that one builder looks for, each in its order of preference.

    `dockerfiles` are the default names of the Dockerfile. The ignore file is the Dockerfile's path plus one of
    `suffixes`, or else one of `names` at the top of the context.
    """

    dockerfiles: tuple[str, ...]
    suffixes: tuple[str, ...]
    names: tuple[str, ...]
    follows_the_documented_rules: bool = False

    def ignore_file(self, root: Path, dockerfile: Path | None) -> Path | None:
        """Return the ignore file that the builder would read for the context `root`, or None if there is none."""
        beside = [Path(f"{dockerfile}{suffix}") for suffix in self.suffixes if dockerfile]
        return next(filter(Path.is_file, [*beside, *(root / name for name in self.names)]), None)


BUILDAH = Dialect(("Containerfile", "Dockerfile"), (".dockerignore", ".containerignore"), IGNORE_FILES)
BUILDX = Dialect(("Dockerfile",), (".dockerignore",), (".dockerignore",), follows_the_documented_rules=True)
EARLY_BUILDKIT = Dialect(("Dockerfile",), (".dockerignore",), (".dockerignore",))
LEGACY_DOCKER = Dialect(("Dockerfile",), (), (".dockerignore",))


class _State(NamedTuple):
    """A position in a pattern, as a state of the automaton.

    A character that matches `takes` moves `advance` states ahead. `skips` are the moves that need no character.
    """

    takes: re.Pattern[str]
    advance: int = 1
    skips: tuple[int, ...] = ()


_ANY, _SLASH, _IN_NAME = re.compile(".", re.DOTALL), re.compile("/"), re.compile("[^/]")
_ANY_TEXT = _State(_ANY, 0, (1,))
_FOLDERS = [_State(_ANY, 1, (2, 3)), _ANY_TEXT, _State(_SLASH)]
_WILDCARDS = {"**": _FOLDERS, "**/": _FOLDERS, "*": [_State(_IN_NAME, 0, (1,))], "?": [_State(_IN_NAME)]}
_MATCHED = _State(_ANY, 0)


class DockerIgnore:
    """A parsed .dockerignore file.

    Unlike in .gitignore, a pattern is anchored at the top, and an exception (a line with !) can re-include anything.
    All patterns run as one automaton, because a regular expression's time grows exponentially with its wildcards.
    """

    def __init__(self, text: str = "", origin: str = ".dockerignore") -> None:
        self.lines = list(filter(None, (line.strip() for line in text.splitlines() if not line.startswith("#"))))
        self._exceptions = [f"{_pattern(line)}/" for line in self.lines if line.startswith("!")]
        self._states: list[_State] = []
        self._line_of: list[str] = []
        starts = []
        for line in self.lines:
            try:
                states = _states_of(_pattern(line))
            except re.error:
                raise InvalidArguments(f"{origin}: {line} is not a valid pattern.") from None
            starts.append(len(self._states))
            self._states += states
            self._line_of += [line] * len(states)
        self._start = self._with_skips(starts)
        self._next = functools.lru_cache(_CACHED_TRANSITIONS)(self._after_character)

    def excludes(self, path: str) -> bool:
        """Return whether the patterns exclude `path`, which is relative to the context."""
        line = self._deciding_line(path)
        return bool(line) and not line.startswith("!")

    def may_include_below(self, folder: str) -> bool:
        """Return whether an exception could match something in the folder."""
        return any(self._line_of[at].startswith("!") for at in self._states_after(folder))

    def may_leave_out_more(self, paths: list[str]) -> bool:
        """Return whether a builder other than buildx may exclude any of `paths`, which the documented rules include."""
        return any(map(_EXPRESSION_SIGN.search, self.lines)) or any(map(self._has_unportable_exception, paths))

    def _has_unportable_exception(self, path: str) -> bool:
        """Return whether `path` is included by an exception that only buildx is sure to apply.

        The other builders enter an excluded folder only if an exception starts with that folder's literal name.
        """
        line = self._deciding_line(path) if self._exceptions else ""
        if not line.startswith("!"):
            return False
        folders = [path[:at] for at, sign in enumerate(path) if sign == "/"]
        unnamed = (name for name in folders if not any(text.startswith(f"{name}/") for text in self._exceptions))
        return bool(_UNPORTABLE_EXCEPTION.search(line)) or any(map(self.excludes, unnamed))

    def _deciding_line(self, path: str) -> str:
        """Return the last line that matches the path or a folder above it, or "" if no line does."""
        matched = [at for at in self._states_after(path) if self._states[at] is _MATCHED]
        return self._line_of[max(matched)] if matched else ""

    def _states_after(self, path: str) -> frozenset[int]:
        return functools.reduce(self._next, f"{path}/", self._start)

    def _after_character(self, places: frozenset[int], character: str) -> frozenset[int]:
        states = self._states
        return self._with_skips(at + states[at].advance for at in places if states[at].takes.match(character))

    def _with_skips(self, places: Iterable[int]) -> frozenset[int]:
        found, pending = set(), list(places)
        while pending:
            if (at := pending.pop()) not in found:
                found.add(at)
                pending += [at + skip for skip in self._states[at].skips]
        return frozenset(found)


def _pattern(line: str) -> str:
    return posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")


def _states_of(pattern: str) -> list[_State]:
    """Translate a pattern into states. They match a path that ends in a slash, and everything below that path."""
    # For Docker, ** matches any text only at the end of a pattern, or at its start before plain text. Elsewhere it
    # matches whole folders.
    is_suffix = re.fullmatch(r"\*\*[^*?\[\]\\]*", pattern)
    tokens, states = _TOKEN.findall(pattern), []
    for number, token in enumerate(tokens, 1):
        if token == "**" and (is_suffix or number == len(tokens)):
            states.append(_ANY_TEXT)
        else:
            states += _WILDCARDS.get(token) or [_State(re.compile(token if token[0] == "[" else re.escape(token[-1])))]
    return [*states, _State(_SLASH), _MATCHED]
