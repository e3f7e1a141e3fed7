"""Requests to NetBird's management API."""

from __future__ import annotations

import json
import re
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from ..errors import ApiError, Failure, InvalidArguments
from ..http.client import HttpClient, Request, Response
from ..http.retry import Deadline
from ..http.tls import read_credentials
from ..http.transport import RequestsTransport, requests_session
from ..text import clip, hide

_REASONS = {
    400: "Invalid",
    403: "Forbidden",
    404: "NotFound",
    409: "Conflict",
    412: "Invalid",
    422: "Invalid",
    429: "TooManyRequests",
}
_CHECK_THE_URL = "Check that api_url is the management server's address, not the dashboard's."


class NetBirdClient(HttpClient):
    """An HTTP client for NetBird's management API, which turns NetBird's refusals into ApiErrors."""

    service = "NetBird's API"
    check_address = _CHECK_THE_URL

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> NetBirdClient:
        """Return a client for a task's connection options. Check them, and register the token as a secret."""
        url, token = options["api_url"].strip(), options["api_token"].strip()
        if not url:
            raise InvalidArguments("api_url is empty. Give the address of NetBird's management server.")
        if not (token and token.isascii() and token.isprintable()):
            raise Failure("InvalidCredentials", "api_token is empty, or has a line break or another stray character.")
        if options["request_timeout"] <= 0:
            raise InvalidArguments("request_timeout must be more than 0.")
        hide([token])
        ca = read_credentials(options["ca_cert"], "CA certificate") if options["ca_cert"] else None
        transport = RequestsTransport(
            re.sub(r"(?<!/)/api/*$", "", url),
            lambda _rejected: {"Authorization": f"Token {token}"},
            requests_session(ca, options["validate_certs"]),
        )
        return cls(transport, options["request_timeout"])

    def list(self, path: str, noun: str) -> list[dict[str, Any]]:
        """Return the objects at `/api/<path>`. `noun` is their plural name, for messages."""

        def is_list(listed: Any) -> bool:
            return isinstance(listed, list) and all(isinstance(item, dict) and "id" in item for item in listed)

        request = Request("GET", f"/api/{path}", f"list NetBird's {noun}")
        return self.parse(request, lambda listed: listed is None or is_list(listed)) or []

    def write(self, method: str, path: str, action: str, body: Any, deadline: Deadline) -> dict[str, Any]:
        """Send a write to `/api/<path>` and return the reply. In a message, `action` completes "Cannot ..."."""
        request = Request(method, f"/api/{path}", action, body=body)
        return dict(self.parse(request, lambda written: isinstance(written, dict), deadline))

    def _api_error(self, response: Response, request: Request) -> ApiError:
        status, explanation = response.status, _explanation(response.content)
        reason, words = _REASONS.get(status, "ServerError"), clip(explanation).rstrip(".")
        if status < HTTPStatus.BAD_REQUEST:
            place = urlsplit(response.headers.get("Location", ""))._replace(query="").geturl()
            reason, words = "Redirected", f"the server redirects to {clip(place)}, and the token is not sent on"
            advice = "Set api_url to the final address."
        elif status == HTTPStatus.UNAUTHORIZED or "invalid token" in explanation:
            reason, words = "Unauthorized", f"{self.transport.server} rejected the token"
            advice = "Check that api_token was made on that server and has not expired."
        elif not explanation:
            words = f"{self.transport.server} answered {status}"
            is_lost = status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
            reason, advice = ("UnexpectedReply", _CHECK_THE_URL) if is_lost else (reason, "")
        else:
            advice = "Use a token of a user whose role allows it." if status == HTTPStatus.FORBIDDEN else ""
        return ApiError(reason, f"Cannot {request.action}: {words}. {advice}".strip(), status, explanation)


def _explanation(content: bytes) -> str:
    """Return the message of an error reply, or "" if the reply is not from NetBird itself."""
    try:
        body = json.loads(content)
    except ValueError:
        return ""
    return str(body.get("message", "")) if isinstance(body, dict) and "code" in body else ""
