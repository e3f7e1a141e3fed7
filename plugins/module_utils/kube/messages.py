"""The patterns in Kubernetes' error messages and events, and the short message that we make of a Status.

A message can quote a whole object, so no pattern may take more than linear time.
"""

from __future__ import annotations

import json
import re
from http import HTTPStatus
from typing import Any

from ..errors import ApiError
from ..http.retry import RETRYABLE_STATUSES
from ..text import clip, join_some, mask
from .objects import dig, mappings

# Messages of the API server.
IMMUTABLE = re.compile(
    r"is immutable|updates to statefulset spec|updates to \w{1,63} are forbidden|may not change|may not be changed"
    "|cannot change roleRef"
)
APPLY_CONFLICT = re.compile("^Apply failed")
APPLY_CONFLICT_IN_HELM = re.compile(r"Apply failed with \d+ conflict")
UNKNOWN_FIELD = re.compile("unknown field|not declared in schema")
DUPLICATE_ENTRIES = re.compile("duplicate entries for key")
ANNOTATIONS_TOO_LONG = re.compile("metadata.annotations: Too long")
WRONG_TYPE_SOMEWHERE = re.compile("unrecognized type|cannot restore|cannot convert")
WRONG_TYPE_AT_FIELD = re.compile("typed patch")
# These errors are about the stored object. A mistake in the manifest starts with "failed to create typed patch object".
FIELDS_OF_OLD_VERSION = re.compile(
    r"failed to (prune fields|convert (pruned|new|old|merged) object)|^(errors:\s+)?\.\S+: field not declared in schema"
)
DEFAULT_ACCOUNT_MISSING = re.compile('serviceaccount "default" not found')
QUOTA_NEEDS_RESOURCES = re.compile("failed quota: .{0,999}must specify")
MISSING_PREREQUISITE = re.compile(
    r'^namespaces "(?P<Namespace>[^"]+)" not found|serviceaccount "(?P<ServiceAccount>[^"]+)" not found'
    r'|no PriorityClass with name (?P<PriorityClass>\S+)|RuntimeClass "(?P<RuntimeClass>[^"]+)" not found'
    r'|\broles\.rbac\S{1,30} "(?P<Role>[^"]+)" not found|clusterroles\.rbac\S{1,30} "(?P<ClusterRole>[^"]+)" not found'
)
ALREADY_ALLOCATED = re.compile(r"(?<!\S)(\S+): provided \w+ is already allocated")
NOT_ABOUT_THE_MANIFEST = re.compile("denied|already allocated")
INVALID_FIELD = re.compile(
    r"(?<![\w.\]])(\w+(?:\.\w+|\[\d+\])+): (?:Duplicate value|Required value|Invalid value|Forbidden)"
)
REFUSED_NULL = re.compile(r'(?<![^\s\[])([^\s\[]\S{0,999}): Invalid value: "?null\b')
BLOCKED_BY_BUDGET = re.compile("violate the pod's disruption budget|more than one PodDisruptionBudget")
# Mistakes in a request that the API server reports as its own failure, with status 500.
_BAD_REQUEST_AS_500 = re.compile(
    "failed to create typed|declared merge key|unable to find api field|cannot restore|unrecognized type"
    "|cannot unmarshal|doesn't match|does not match|resourceVersion should not be set|expected a slice"
    f"|({FIELDS_OF_OLD_VERSION.pattern})(?!.{{0,999}}webhook)"
)

# Messages of the kubelet and the container runtime.
DIAL_ERROR = re.compile("error dialing backend|: dial tcp ")
EXEC_NOT_STARTED = re.compile(f"unable to start container process|unable to upgrade connection|{DIAL_ERROR.pattern}")
EXEC_PREAMBLE = re.compile("^.*unable to start container process: |: unknown$", re.DOTALL)
EXEC_NO_PROGRAM = re.compile("executable file .{0,999}not found|no such file or directory", re.IGNORECASE)
LOG_IS_GONE = b"unable to retrieve container logs for "
MISSING_VOLUME_SOURCE = re.compile(r'(secret|configmap) "([^"]+)" not found|references non-existent')
RUNTIME_PREAMBLE = re.compile(
    r'[fF]ailed to (pull( and unpack)? image|resolve reference) "[^"]*": |rpc error: code = \w+ desc = '
    r'|Failed to create pod sandbox: | for sandbox "\w+"'
)
UNBOUND_PVC = re.compile("persistentvolumeclaim|persistent volumes", re.IGNORECASE)

# This advice names no option, because every module shares it.
_ADVICE = {
    IMMUTABLE.pattern: "That cannot be changed in place: delete the object and create it again.",
    FIELDS_OF_OLD_VERSION.pattern: "Its fields were last written in another API version.",
    UNKNOWN_FIELD.pattern: "The manifest has a field that this kind lacks: check its spelling and indentation.",
    DUPLICATE_ENTRIES.pattern: "Remove one of them.",
    "cannot unmarshal": "Check the field's type; text such as on, 0644 or 1.10 needs quotes.",
    "expected string": "Text such as on, 0644 or 1.10 needs quotes.",
    "is already allocated": "Another Service has it: choose another, or delete that Service first.",
    " in API group ": "Grant that permission, or use other credentials.",
    '^namespaces ".*" not found': "Create the namespace first.",
}
# The server quotes the offending value, which can be a whole pod template or a whole Secret.
_QUOTED_VALUE = re.compile(r'(?:"(?:\{|map\[)(?:[^"\\]|\\.)*"|[\w.&\[\]]*\{.*\}|\[.{80,}\]): ', re.DOTALL)
_PREAMBLES = re.compile(
    r"(?<=expected string), got &value[^}]*\}?|failed to create typed patch object \(.{0,999}?\): "
    r'|\b\w{1,63} in version "\w{1,63}" cannot be handled as a \w{1,63}: ',
    re.DOTALL,
)
_REASONS = {401: "Unauthorized", 422: "Invalid", 429: "TooManyRequests", 500: "InternalError", 504: "Timeout"}


def api_error(status: int, content: bytes, action: str) -> ApiError:
    """Build the ApiError for an error response, with a short message that gives the cause and the next step.

    `action` completes the phrase "Cannot ...".
    """
    body = _status_object(content)
    phrase = next((known.phrase for known in HTTPStatus if known == status), "Error")
    reason = body.get("reason") or _REASONS.get(status) or phrase.replace(" ", "")
    explanation = str(body.get("message") or f"the server answered {status} {phrase}")
    if status == HTTPStatus.INTERNAL_SERVER_ERROR and _BAD_REQUEST_AS_500.search(explanation):
        reason = "Invalid"

    causes = dig(body, "details", "causes") if reason == "Invalid" else None
    parts = [f"{cause.get('field', '')}: {cause.get('message', '')}".removeprefix(": ") for cause in mappings(causes)]
    words = join_some([_shortened(part) for part in parts or [explanation]], 3, "; ")
    advice = next((advice for sign, advice in _ADVICE.items() if re.search(sign, explanation)), "")
    if status == HTTPStatus.UNAUTHORIZED:
        words, advice = "the server rejected the credentials", "Renew them."
    elif status == HTTPStatus.NOT_FOUND and not body:
        reason, advice = "UnexpectedReply", "That is not the API server's own answer. Check the address."
    return ApiError(reason, f"Cannot {action}: {words.rstrip('.')}. {advice}".strip(), status, explanation, body)


def is_retryable(error: ApiError) -> bool:
    """Return whether the error is transient. A bad request or a refused eviction is not, whatever its status."""
    is_verdict = _BAD_REQUEST_AS_500.search(error.explanation) or BLOCKED_BY_BUDGET.search(error.explanation)
    return error.status in RETRYABLE_STATUSES and not is_verdict


def _shortened(message: str) -> str:
    # Masked first, since removing a part of a secret would hide the rest from the mask.
    message = mask(message)
    before, marker, rest = message.partition("Invalid value: ")
    if marker and (value := _QUOTED_VALUE.match(rest)):
        message = before + rest[value.end() :]
    return clip(_PREAMBLES.sub("", message), 600)


def _status_object(content: bytes) -> dict[str, Any]:
    try:
        body = json.loads(content)
    except ValueError:
        return {}
    return body if isinstance(body, dict) and body.get("kind") == "Status" else {}
