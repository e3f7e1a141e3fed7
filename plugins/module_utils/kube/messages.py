"""Turn the server's error replies into short messages that name the cause and the next step."""

from __future__ import annotations

import json
import re
from http import HTTPStatus
from typing import Any

from ..errors import ApiError
from ..http.retry import RETRYABLE_STATUSES
from ..text import clip, some

_REASONS = {401: "Unauthorized", 422: "Invalid", 429: "TooManyRequests", 500: "InternalError", 504: "Timeout"}

# The API server reports these mistakes in a request as its own failure, with status 500.
_LASTING_SERVER_ERRORS = re.compile(
    "failed to create typed|declared merge key|unable to find api field|cannot restore|unrecognized type"
    "|cannot unmarshal|doesn't match|does not match|resourceVersion should not be set|expected a slice"
)

IMMUTABLE = re.compile(
    r"is immutable|updates to statefulset spec|updates to \w+ are forbidden|may not change|may not be changed"
    "|cannot change roleRef"
)

_ADVICE = {
    IMMUTABLE.pattern: "That cannot be changed in place: delete the object and create it again.",
    "unknown field": "Check the spelling and the indentation.",
    "not declared in schema": "Check the spelling and the indentation.",
    "Apply failed with": "Set force_conflicts to take those fields over.",
    "cannot unmarshal": "Check the field's type; text such as on, 0644 or 1.10 needs quotes.",
    "expected string": "Text such as on, 0644 or 1.10 needs quotes.",
    "is already allocated": "Another Service has it: choose another, or delete that Service first.",
    " in API group ": "Grant that permission, or use other credentials.",
    '^namespaces ".*" not found': "Create the namespace first.",
}

_NOISE = re.compile(
    # The server quotes the offending value, which can be a whole pod template or a whole Secret.
    r'Invalid value: (?:"(?:\{|map\[)(?:[^"\\]|\\.)*"|[\w.&\[\]]*\{.*\}|\[.{80,}\]): '
    r"|(?<=expected string), got &value[^}]*\}|failed to create typed patch object \(.*?\): "
    r'|\w+ in version "\w+" cannot be handled as a \w+: ',
    re.DOTALL,
)


def refusal(status: int, content: bytes, action: str) -> ApiError:
    return refusal_from({**_status_object(content), "code": status}, action)


def refusal_from(body: dict[str, Any], action: str) -> ApiError:
    """The error that a Status object describes."""
    status = body.get("code") or 500
    phrase = next((known.phrase for known in HTTPStatus if known == status), "Error")
    reason = body.get("reason") or _REASONS.get(status) or phrase.replace(" ", "")
    explanation = str(body.get("message") or f"the server answered {status} {phrase}")
    if status == HTTPStatus.INTERNAL_SERVER_ERROR and _LASTING_SERVER_ERRORS.search(explanation):
        reason = "Invalid"
    if status == HTTPStatus.UNAUTHORIZED:
        return ApiError(
            reason, f"Cannot {action}: the server rejected the credentials. Renew them.", status, explanation
        )

    causes = (body.get("details") or {}).get("causes") if reason == "Invalid" else None
    parts = [f"{cause.get('field', '')}: {cause.get('message', '')}".removeprefix(": ") for cause in causes or []]
    words = some([clip(_NOISE.sub("", part), 600) for part in parts or [explanation]], 3, "; ")
    advice = next((advice for sign, advice in _ADVICE.items() if re.search(sign, words)), "")
    return ApiError(reason, f"Cannot {action}: {words.rstrip('.')}. {advice}".strip(), status, explanation)


def is_retryable(error: ApiError) -> bool:
    return error.status in RETRYABLE_STATUSES and not _LASTING_SERVER_ERRORS.search(error.explanation)


def _status_object(content: bytes) -> dict[str, Any]:
    try:
        body = json.loads(content)
    except ValueError:
        return {}
    return body if isinstance(body, dict) and body.get("kind") == "Status" else {}
