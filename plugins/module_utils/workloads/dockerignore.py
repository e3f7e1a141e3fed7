"""The patterns of a .dockerignore file, each as a regular expression."""

from __future__ import annotations

import functools
import posixpath
import re

from ..errors import InvalidArguments

_TOKEN = re.compile(r"\*\*/?|\\.|\[\^?(?:\\.|[^\]\\])+\]|.")
_WILDCARDS = {"**": "(?:.*?/)??", "**/": "(?:.*?/)??", "*": "[^/]*?", "?": "[^/]"}


class DockerIgnore:
    """A .dockerignore file. Unlike git's, a pattern is anchored at the top, and can re-include anything."""

    def __init__(self, text: str = "", origin: str = ".dockerignore") -> None:
        self._rules: list[tuple[re.Pattern[str], bool]] = []
        self._exceptions: list[tuple[str, ...]] = []
        for line in filter(None, (line.strip() for line in text.splitlines() if not line.startswith("#"))):
            tokens = tuple(_TOKEN.findall(posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")))
            try:
                self._rules.append((_compiled(tokens), line.startswith("!")))
            except re.error:
                raise InvalidArguments(f"{origin}: {line} is not a valid pattern.") from None
            self._exceptions += [tokens] if line.startswith("!") else []

    def excludes(self, path: str) -> bool:
        """Whether the path is left out. The last rule that matches it, or a folder above it, decides."""
        return next((not is_exception for rule, is_exception in reversed(self._rules) if rule.match(f"{path}/")), False)

    def may_include_below(self, folder: str) -> bool:
        """Whether an exception could match something in the folder, judged by its part before any wildcard for /."""
        for tokens in self._exceptions:
            head = next(((*tokens[:at], "*") for at, token in enumerate(tokens) if _may_match_slash(token)), tokens)
            slashes = [at for at, token in enumerate(head) if token == "/"][folder.count("/") :]
            if _compiled(head[: slashes[0]] if slashes else head).match(f"{folder}/"):
                return True
        return False


def _may_match_slash(token: str) -> bool:
    """Whether the token is ** or a class such as [^x], which can stand for the slash between two names."""
    return token.startswith("**") or bool(token.startswith("[") and re.match(token, "/"))


@functools.cache
def _compiled(tokens: tuple[str, ...]) -> re.Pattern[str]:
    """Translate a pattern into an expression that matches a path with a final slash, and all that is below it."""
    # For Docker, ** is any text only at the end, or at the start before plain text. Elsewhere it is whole folders.
    is_suffix = re.fullmatch(r"\*\*[^*?\[\]\\]*", "".join(tokens))
    parts: list[str] = []
    # Where in `parts` the latest * and ** are.
    last_star: int | None = None
    last_folders: int | None = None
    for at, token in enumerate(tokens):
        # Where the next wildcard can make up for it, the first match of the one before is final. Otherwise the time
        # would grow exponentially with their number. Python 3.9 has no atomic groups, so a lookahead stands in.
        start = last_star if token == "*" else last_folders if token[:2] == "**" and tokens[at - 1][-1] == "/" else None
        if start is not None:
            parts[start:] = [f"(?=(?P<g{at}>{''.join(parts[start:])}))(?P=g{at})"]
        if token == "*":
            last_star = len(parts)
        elif token.startswith("**"):
            last_star, last_folders = None, len(parts)
        elif _may_match_slash(token):
            last_star = last_folders = None
        is_any_text = token == "**" and (is_suffix or at == len(tokens) - 1)
        parts.append(".*" if is_any_text else _WILDCARDS.get(token, token if token[0] == "[" else re.escape(token[-1])))
    return re.compile(f"{''.join(parts)}/", re.DOTALL)
