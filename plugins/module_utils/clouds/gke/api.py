"""Requests to Google's APIs."""

from __future__ import annotations

import json
import os
from http import HTTPStatus
from typing import Any

from ...errors import ApiError, unless_not_found
from ...http.client import HttpClient, Request, Response
from ...http.retry import RETRYABLE_STATUSES
from ...http.transport import RequestsTransport, requests_session
from ...kube.objects import dig
from ...text import clip
from .credentials import Credentials

Reply = dict[str, Any]

_REASONS = {
    "UNAUTHENTICATED": "Unauthorized",
    "PERMISSION_DENIED": "Forbidden",
    "NOT_FOUND": "NotFound",
    "ALREADY_EXISTS": "Conflict",
    "ABORTED": "Conflict",
    "RESOURCE_EXHAUSTED": "TooManyRequests",
}


class GoogleClient(HttpClient):
    """An HTTP client for the one of Google's APIs that `name` names, such as "iam"."""

    service = "Google's API"

    def __init__(self, name: str, credentials: Credentials, timeout: float) -> None:
        url = os.environ.get(f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{name.upper()}") or f"https://{name}.googleapis.com"
        super().__init__(RequestsTransport(url, credentials.headers, requests_session()), timeout)

    def call(self, request: Request) -> Reply:
        """Send the request and return its reply, which must be a JSON object."""
        return dict(self.parse(request, lambda reply: isinstance(reply, dict)))

    def find(self, request: Request) -> Reply | None:
        """Return the reply as `call` does, or None if Google says that the resource does not exist."""
        return unless_not_found(lambda: self.call(request))

    def _api_error(self, response: Response, request: Request) -> ApiError:
        """Return the ApiError for an error reply.

        Only Google's own NOT_FOUND becomes NotFound, because a proxy's 404 must not pass for a deleted cluster.
        """
        try:
            error = dig(json.loads(response.content), "error")
        except ValueError:
            error = None
        words = str(dig(error, "message") or f"{self.transport.server} answered {response.status}")
        if response.status in RETRYABLE_STATUSES:
            otherwise = "ServerError"
        else:
            otherwise = "Invalid" if response.status == HTTPStatus.BAD_REQUEST else "UnexpectedReply"
        msg = f"Cannot {request.action}: {clip(words).rstrip('.')}."
        return ApiError(_REASONS.get(dig(error, "status"), otherwise), msg, response.status, words)
