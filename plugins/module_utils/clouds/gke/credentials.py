"""OAuth tokens from Google's application default credentials."""

from __future__ import annotations

import functools
import threading
from typing import Any

from ...cluster.connection import bearer
from ...errors import Failure
from ...http.retry import Deadline, TransientError, retry
from ...http.transport import requests_session
from ...libraries import optional, requests
from ...parallel import within
from ...text import clip, hide

# With the second, the cluster knows a service account by its address, which is what role bindings name.
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"]


class Credentials:
    def __init__(self, timeout: float) -> None:
        self._auth, self._errors, self._transport = (
            optional(f"google.auth{part}", "'google-auth[requests]'")
            for part in ("", ".exceptions", ".transport.requests")
        )
        self._send = functools.partial(self._transport.Request(), timeout=timeout / 3)
        self._timeout = timeout
        self._lock = threading.Lock()
        self._found: Any = None

    def token(self, rejected: bool = False) -> str:
        with self._lock:
            if rejected or self._found is None or not self._found.valid:
                self._renew()
            hide([self._found.token])
            return str(self._found.token)

    def for_cluster(self, rejected: bool) -> dict[str, str]:
        return bearer(self.token(rejected))

    def session(self) -> requests.Session:
        """A session that signs requests to Google's APIs. `before_request` renews its token, within our deadline."""
        self.token()
        return requests_session(session=self._transport.AuthorizedSession(self._found, max_refresh_attempts=0))

    def before_request(self, rejected: bool) -> dict[str, str]:
        self.token(rejected)
        return {}

    def _renew(self) -> None:
        deadline = Deadline(self._timeout)

        def attempt() -> None:
            try:
                within(deadline.remaining, self._refresh)
            except (self._errors.GoogleAuthError, TimeoutError, ValueError) as error:
                words = clip(str(error.args[0] if error.args else "no reply")).rstrip(".")
                msg = f"Cannot get a token from Google: {words}."
                if isinstance(error, (self._errors.TransportError, TimeoutError)) or getattr(error, "retryable", False):
                    raise TransientError(Failure("Unreachable", msg)) from None
                raise Failure("InvalidCredentials", f"{msg} Check GOOGLE_APPLICATION_CREDENTIALS, or log in.") from None

        retry(attempt, deadline)

    def _refresh(self) -> None:
        self._found = self._found or self._auth.default(scopes=_SCOPES, request=self._send)[0]
        self._found.refresh(self._send)
