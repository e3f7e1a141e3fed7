"""Requests to an HTTP API, retried within a deadline."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlencode

from ..errors import ApiError, Failure
from .retry import RETRYABLE_STATUSES, Deadline, TransientError, retry, retry_after
from .transport import NetworkError, Transport

Outcome = TypeVar("Outcome")

JSON = "application/json"
READ_METHODS = ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True)
class Request:
    """One API call. `action` completes the sentence "Cannot ..." if it fails."""

    method: str
    path: str
    action: str
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Any = None
    content_type: str = JSON
    accept: str = JSON
    only_reads: bool = False
    # Set for a request that is relayed for another program: the seconds for which the server may be silent.
    # That program gets any error status as it is, and decides whether to try again.
    relay_timeout: float | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def target(self) -> str:
        """The path with its query string. Parameters that are None are left out."""

        def text(value: Any) -> Any:
            return str(value).lower() if isinstance(value, bool) else value

        query = urlencode({name: text(value) for name, value in self.query.items() if value is not None}, doseq=True)
        return f"{self.path}{'&' if '?' in self.path else '?'}{query}" if query else self.path

    @property
    def writes(self) -> bool:
        """Whether the request may change something. A dry run does not, nor does a request marked `only_reads`."""
        return not (self.method in READ_METHODS or self.only_reads or self.query.get("dryRun"))

    def had_no_effect(self, error: ApiError) -> bool:
        """Return whether a write that got this transient error certainly did nothing, and so can be sent again."""
        return error.status == HTTPStatus.TOO_MANY_REQUESTS

    def on_error(self, error: ApiError, response: Response) -> None:
        """Handle an error status, before any retry. An override may add to the error, or raise it to make it final."""


@dataclass(frozen=True)
class Response:
    """An HTTP response whose body has been read."""

    status: int
    headers: Any
    content: bytes


class HttpClient(ABC):
    """The base of every API's client, with retries, deadlines and the renewal of credentials.

    `service` names the API in messages, and `check_address` is the advice when something else answers.
    """

    service: str
    check_address = "Check the address."

    def __init__(self, transport: Transport, request_timeout: float) -> None:
        self.transport = transport
        self.request_timeout = request_timeout

    def close(self) -> None:
        """Close the transport's kept connections."""
        self.transport.close()

    def send(self, request: Request, deadline: Deadline | None = None) -> Response:
        """Send a request and return the successful response.

        Transient errors are retried, but a write that may have happened raises ReplyLost.
        """
        return self.exchange(request, self.read, deadline)

    def parse(self, request: Request, is_valid: Callable[[Any], bool], deadline: Deadline | None = None) -> Any:
        """Send a request and return the response's JSON. Fail with UnexpectedReply if `is_valid` rejects it."""

        def parsed(reply: Any, deadline: Deadline) -> Any:
            content, unexpected = self.read(reply, deadline).content, self.unexpected_reply(request)
            try:
                value = json.loads(content)
            except ValueError:
                if content.startswith((b"{", b"[")):
                    raise NetworkError("a cut reply", sent=True) from None
            else:
                if is_valid(value):
                    return value
            raise TransientError(unexpected, may_have_happened=True) if request.writes else unexpected

        return self.exchange(request, parsed, deadline)

    def exchange(
        self, request: Request, handle: Callable[[Any, Deadline], Outcome], deadline: Deadline | None = None
    ) -> Outcome:
        """Send a request, with retries and one renewal of a rejected token, and pass the unread reply to `handle`."""
        limit = deadline or Deadline(self.request_timeout)
        headers = {"Accept": request.accept, "Accept-Encoding": "gzip", **request.headers}
        body = request.body
        if body is not None:
            headers["Content-Type"] = request.content_type
            body = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
        is_read = request.method in READ_METHODS and not request.writes
        is_first, renewed = limit.elapsed < limit.seconds / 3, False

        def attempt(rejected: bool = False) -> Outcome:
            nonlocal is_first, renewed
            # Each attempt at a write gets the full time, because a write that is cut short has an unknown outcome.
            own = Deadline(limit.seconds) if request.writes else limit
            # The first attempt at a read gets a third of the time, so that a dead connection leaves time for a retry.
            timeout, is_first = max(own.remaining / (3 if is_read and is_first else 1), 0.1), False
            timeout = request.relay_timeout or timeout
            try:
                reply = self.transport.open(request.method, request.target, headers, body, timeout, rejected)
                is_relayed = request.relay_timeout and (renewed or reply.status != HTTPStatus.UNAUTHORIZED)
                if reply.status < HTTPStatus.MULTIPLE_CHOICES or is_relayed:
                    return handle(reply, own)
                response = self.read(reply, own)
            except NetworkError as error:
                # Admission webhooks can make a write slow, so this attempt used the whole deadline. A retry needs more.
                if error.timed_out and error.sent and not is_read:
                    limit.extend_once()
                msg = f"Cannot {request.action}: {error} from {self.transport.server}."
                unreachable = Failure("Unreachable", f"{msg} Check that {self.service} is up and reachable.")
                raise TransientError(unreachable, may_have_happened=error.sent) from None
            failure = self._api_error(response, request)
            request.on_error(failure, response)
            if response.status == HTTPStatus.UNAUTHORIZED and not renewed:
                renewed = True
                return attempt(rejected=True)
            if not self._is_retryable(failure):
                raise failure
            pause = retry_after(response.headers.get("Retry-After"))
            raise TransientError(failure, not request.had_no_effect(failure), pause)

        return retry(attempt, limit, request.writes)

    def read(self, reply: Any, deadline: Deadline) -> Response:
        """Read the whole body of a reply. Raise NetworkError if the deadline passes first."""
        content = bytearray()
        for chunk in self.transport.chunks(reply):
            content += chunk
            if not deadline.remaining:
                raise NetworkError("too slow a reply", sent=True)
        return Response(reply.status, reply.headers, bytes(content))

    def unexpected_reply(self, request: Request) -> Failure:
        """Return the failure for a reply that does not look like this API's."""
        problem = f"{self.transport.server} did not answer like {self.service}"
        return Failure("UnexpectedReply", f"Cannot {request.action}: {problem}. {self.check_address}")

    @abstractmethod
    def _api_error(self, response: Response, request: Request) -> ApiError: ...

    def _is_retryable(self, error: ApiError) -> bool:
        return error.status in RETRYABLE_STATUSES
