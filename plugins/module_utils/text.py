"""Make text fit for a message or a result, and read the timestamps in it."""

from __future__ import annotations

import base64
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

HIDDEN = "********"
# The masks in an object of a result or a diff. Their letters are no valid base64, and no real value has them.
HIDDEN_VALUE, CHANGED_VALUE = f"{HIDDEN} (hidden)", f"{HIDDEN} (changed)"
# After the colon, digits before a slash or a comma are a port. $(NAME) is a variable, and @sha256: begins a digest.
_URL_PASSWORD = re.compile(
    r"""(://[^/:\s\["]{0,256}:)(?!\d{1,5}[/,]|\$[({]\w+[)}][@/])([^\s"]{1,1024})(@)(?!sha256:)"""
)
_QUERY_PASSWORD = re.compile(r"""([?&;](?:password|passwd|pwd)=)(?!\$[({])([^\s&;"']+)()""", re.IGNORECASE)
# A URL ends at a quote or an angle bracket, as in a log line in JSON, and before the punctuation of a sentence.
_URL_USER = re.compile(r"""://[^/\s"<>]{1,1024}@(?!sha256:)""")
_URL_QUERY = re.compile(r"""(://[^?\s"<>]{1,2048}\?)[^\s"<>]*[^\s"<>.,:;)']""")
# A noncharacter, so that one secret's mask is never taken for a part of another secret.
_PLACEHOLDER = "\uffff"
# The first of the private-use characters that stand in, during masking, for the names to keep readable.
_FIRST_NAME_PLACEHOLDER = 0xF0000
SHORTEST_MASKED = 4
_LONGEST_PATH = 1024
# A result also holds its text as a list of lines, each of which costs about 150 bytes however short it is.
MAX_LINES = 1_000_000
_LINE_BREAKS = (b"\n", b"\r", b"\v", b"\f", b"\x1c", b"\x1d", b"\x1e", *(sign.encode() for sign in "\x85\u2028\u2029"))

# The registered secrets, indexed by their first characters. They belong to the process and not to a task, so that no
# text can be clipped before it is masked.
_secrets: dict[str, set[str]] = {}
_names: set[str] = set()


def hide(secrets: Iterable[str]) -> None:
    """Register secrets to mask in every later message, except those so short that masking would garble the text."""
    for secret in (secret for secret in secrets if len(secret) >= SHORTEST_MASKED):
        _secrets.setdefault(secret[:SHORTEST_MASKED], set()).add(secret)


def keep_readable(names: Iterable[str]) -> None:
    """Register names to leave unmasked in every later message, even if they contain a secret such as a user name."""
    _names.update(names)


def mask(text: str, also: Iterable[str] = (), sign: str = HIDDEN, public: str = "") -> str:
    """Return the text with `sign` in place of each registered secret and each password in a URL.

    `also` has more secrets, for this call only. A secret that occurs in the text `public` is not masked.
    """
    # Many texts are masked with many secrets, so the loop is over whichever is shorter.
    if len(text) < len(_secrets):
        starts = {text[at : at + SHORTEST_MASKED] for at in range(len(text))}
    else:
        starts = {start for start in [*_secrets] if start in text}
    candidates = [*(secret for start in starts for secret in [*_secrets.get(start, ())]), *also]
    found = [secret for secret in candidates if len(secret) >= SHORTEST_MASKED and secret in text]
    placeholders = {secret: _PLACEHOLDER for secret in found if secret not in public}
    names = [name for name in ([*_names] if placeholders else ()) if name in text]
    names = [name for name in names if any(secret in name for secret in placeholders)]
    placeholders.update((name, chr(code)) for code, name in enumerate(names, _FIRST_NAME_PLACEHOLDER))
    for word in sorted(placeholders, key=len, reverse=True):
        text = text.replace(word, placeholders[word])
    text = text.translate(dict(enumerate(names, _FIRST_NAME_PLACEHOLDER))) if names else text
    for pattern in _password_patterns(text):
        text = pattern.sub(rf"\1{_PLACEHOLDER}\3", text)
    return text.replace(_PLACEHOLDER, sign)


def mask_message(text: str) -> str:
    """Return a message masked as by `mask`, and also without the user information and the query of each URL.

    Either may hold a token, and no rule can tell a token from other text.
    """
    return _URL_QUERY.sub(rf"\1{HIDDEN}", _URL_USER.sub(f"://{HIDDEN}@", mask(text)))


def masked(value: Any, sign: str = HIDDEN, public: str = "") -> Any:
    """Return a copy of nested dicts and lists with every string masked. Keys are left as they are."""
    if isinstance(value, dict):
        return {key: masked(child, sign, public) for key, child in value.items()}
    if isinstance(value, list):
        return [masked(item, sign, public) for item in value]
    return mask(value, sign=sign, public=public) if isinstance(value, str) else value


def url_passwords(text: str) -> list[str]:
    """Return the passwords in the text's URLs, both from the user information and from the query."""
    return [found[2] for pattern in _password_patterns(text) for found in pattern.finditer(text)]


def _password_patterns(text: str) -> tuple[re.Pattern[str], ...]:
    return (_QUERY_PASSWORD, _URL_PASSWORD) if "://" in text else ()


def clip(text: str, limit: int = 400, keep_end: bool = False) -> str:
    """Return the text, masked and cut to `limit` characters at its end or, with `keep_end`, in its middle."""
    text = mask_message(text)
    if len(text) <= limit:
        return text
    tail = text[-(limit // 2) :] if keep_end else ""
    return f"{text[: limit - 3 - len(tail)]}...{tail}"


def join_some(items: Sequence[str], shown: int = 5, separator: str = ", ") -> str:
    """Join the first `shown` items for a message, followed by "and N more" if any are left out."""
    return separator.join(abridged(items, shown))


def abridged(items: Sequence[str], shown: int = 20) -> list[str]:
    """Return the first `shown` items, followed by an item "and N more" if any are left out."""
    rest = [f"and {len(items) - shown} more"] if len(items) > shown else []
    return [*items[:shown], *rest]


def printable(path: str) -> str:
    """Return a file name with its bytes that are not UTF-8 written as \\xNN."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def parse_timestamp(text: str) -> datetime:
    """Parse an RFC 3339 time, without its fraction of a second: Go prints more digits than Python reads."""
    return datetime.strptime(re.sub(r"\.\d+", "", text), "%Y-%m-%dT%H:%M:%S%z")


def is_path(value: object) -> bool:
    """Return whether a value looks like a path or a URL, as opposed to a file's content, which must not be shown."""
    return (
        isinstance(value, str)
        and (len(value) <= _LONGEST_PATH or re.fullmatch(r"https?://\S+", value) is not None)
        and "\n" not in value.strip()
        and value.lstrip()[:1] != "{"
    )


def mask_address(address: str) -> str:
    """Mask the password, a lone user name and the query of a value that is an address, even if it has no scheme."""
    address = re.sub(r"^((?:\w+://)?[^:@]*:)(?!//).*@", rf"\1{HIDDEN}@", address, flags=re.DOTALL)
    address = re.sub(r"^((?:\w+://)?)[^:/@]+@", rf"\1{HIDDEN}@", address)
    return re.sub(r"\?.+", f"?{HIDDEN}", address, flags=re.DOTALL)


def count_lines(content: bytes) -> int:
    """Count the line breaks at which `str.splitlines` would split the content."""
    return sum(map(content.count, _LINE_BREAKS)) - content.count(b"\r\n")


def first_lines(content: bytes) -> bytes:
    """Return the first MAX_LINES lines of content that has more."""
    breaks = re.finditer(b"|".join((b"\r\n", *_LINE_BREAKS)), content)
    return content[: next(itertools.islice(breaks, MAX_LINES - 1, None)).end()]


def verbatim(key: str, content: bytes, warn: Callable[[str], None]) -> dict[str, str]:
    """Return result keys with the content as unmasked text under `key`.

    If the content is not UTF-8, warn, and add the exact bytes under `<key>_base64`.
    """
    try:
        return {key: content.decode()}
    except UnicodeDecodeError:
        warn(f"{key} is not UTF-8, so it shows some bytes as \\xNN. The exact bytes are in {key}_base64.")
        return {key: content.decode(errors="backslashreplace"), f"{key}_base64": base64.b64encode(content).decode()}


def whitespace_hint(text: str, line: int) -> str:
    """Return a hint if a tab or a no-break space may have caused a YAML error, or else an empty string.

    `line` is the line of the error, counted from 1.
    """
    lines = text.split("\n")[max(line - 2, 0) : line]
    if any(re.match(r" *\t", found) for found in lines[-1:]):
        return " Indent with spaces, not tabs."
    return " There is a no-break space where a plain one may be meant." if "\xa0" in "".join(lines) else ""
