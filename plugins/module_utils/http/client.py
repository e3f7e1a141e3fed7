"""Requests to an HTTP API, retried within a deadline."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from ..cluster.transport import NetworkError, Transport
from ..errors import ApiError, Failure, ReplyLost, Unavailable
from .retry import RETRYABLE_STATUSES, Deadline, retry_after

JSON = "application/json"
READ_METHODS = ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True)
class Request:
    """`action` completes the sentence "Cannot ..." if the request fails."""

    method: str
    path: str
    action: str
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Any = None
    content_type: str = JSON
    accept: str = JSON
    # The answers after which a write is sent again without first looking whether it happened.
    resend_after: Collection[int] = (HTTPStatus.TOO_MANY_REQUESTS,)
    only_reads: bool = False

    @property
    def target(self) -> str:
        def text(value: Any) -> Any:
            return str(value).lower() if isinstance(value, bool) else value

        query = urlencode({name: text(value) for name, value in self.query.items() if value is not None}, doseq=True)
        return f"{self.path}{'&' if '?' in self.path else '?'}{query}" if query else self.path

    @property
    def writes(self) -> bool:
        return not (self.method in READ_METHODS or self.only_reads or self.query.get("dryRun"))


@dataclass(frozen=True)
class Response:
    status: int
    headers: Any
    content: bytes


class HttpClient(ABC):
    service: str

    def __init__(self, transport: Transport, request_timeout: float) -> None:
        self.transport = transport
        self.request_timeout = request_timeout

    def close(self) -> None:
        self.transport.close()

    def send(self, request: Request, deadline: Deadline | None = None) -> Response:
        """Retries passing faults, except that a write which may have happened raises ReplyLost."""
        deadline = deadline or Deadline(self.request_timeout)
        # A first attempt that meets silence is given up early, so that a dead connection leaves time for another.
        patience = deadline.remaining / 3 if deadline.elapsed < deadline.seconds / 3 else deadline.remaining
        rejected = renewed = False
        while True:
            pause = 0.0
            try:
                response = self._attempt(request, deadline, patience, rejected)
            except NetworkError as fault:
                msg = f"Cannot {request.action}: {fault} from {self.transport.server}"
                failure: Failure = Failure("Unreachable", f"{msg}. Check that {self.service} is up and reachable.")
                may_have_happened, rejected = fault.sent, False
            else:
                if response.status < HTTPStatus.MULTIPLE_CHOICES:
                    return response
                failure = error = self._refusal(response, request)
                rejected = error.status == HTTPStatus.UNAUTHORIZED and not renewed
                if rejected:
                    renewed = True
                    continue
                if not self._is_retryable(error):
                    raise error
                may_have_happened = error.status not in request.resend_after
                pause = min(retry_after(response.headers.get("Retry-After")), deadline.remaining / 2)
            if request.writes and may_have_happened:
                raise ReplyLost(failure.reason, failure.msg, **failure.details)
            if not deadline.pause(pause):
                msg = f"{failure.msg} Tried for {deadline.seconds:g} s (request_timeout)."
                raise Unavailable(failure.reason, msg, **failure.details)
            patience = deadline.remaining

    @abstractmethod
    def _refusal(self, response: Response, request: Request) -> ApiError: ...

    def _is_retryable(self, error: ApiError) -> bool:
        return error.status in RETRYABLE_STATUSES

    def _attempt(self, request: Request, deadline: Deadline, patience: float, rejected: bool) -> Response:
        headers = [*self.transport.headers(rejected), ("Accept", request.accept), ("Accept-Encoding", "gzip")]
        body = request.body
        if body is not None:
            headers.append(("Content-Type", request.content_type))
            body = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
        reply = self.transport.send(request.method, request.target, headers, body, max(patience, 0.1))
        content = bytearray()
        for chunk in self.transport.chunks(reply):
            content += chunk
            if not deadline.remaining:
                raise NetworkError("too slow a reply", sent=True)
        return Response(reply.status, reply.headers, bytes(content))
