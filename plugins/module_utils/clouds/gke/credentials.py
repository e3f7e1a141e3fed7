"""OAuth tokens from Google's application default credentials."""

from __future__ import annotations

import functools
from datetime import datetime, timezone
from typing import Any

from ...cluster.auth.logins import SharedLogin, login_key, seconds_to_keep
from ...errors import Failure
from ...http.retry import Deadline, TransientError, retry
from ...libraries import optional
from ...parallel import call_with_timeout
from ...text import clip, hide

# With the second scope, the cluster knows a service account by its email address, which role bindings name.
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"]
# A shared token must have this long left, because the push of an image cannot switch to a new token.
_SECONDS_LEFT_OF_A_TOKEN = 1800


class Credentials:
    """The OAuth token that the tasks of a run share. Only the task that logs in imports google-auth."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._login = SharedLogin(login_key("google"), self._log_in, timeout)

    def token(self, rejected: bool = False) -> str:
        """Return a current access token. `rejected` says that a server has refused the previous one."""
        return self.headers(rejected)["authorization"].removeprefix("Bearer ")

    def headers(self, rejected: bool) -> dict[str, str]:
        """Return the headers for Google's APIs: the token, and the project whose quota is used."""
        headers = self._login.current(rejected)
        hide([headers["authorization"].removeprefix("Bearer ")])
        return headers

    def _log_in(self, _rejected: bool) -> tuple[dict[str, str], float]:
        auth, errors, transport = (
            optional(f"google.auth{part}", "'google-auth[requests]'")
            for part in ("", ".exceptions", ".transport.requests")
        )
        send, deadline = functools.partial(transport.Request(), timeout=self._timeout / 3), Deadline(self._timeout)

        def refreshed() -> Any:
            credentials = auth.default(scopes=_SCOPES, request=send)[0]
            credentials.refresh(send)
            return credentials

        def attempt() -> Any:
            try:
                return call_with_timeout(deadline.remaining, refreshed)
            except (errors.GoogleAuthError, TimeoutError, ValueError) as error:
                words = clip(str(error.args[0] if error.args else "no reply")).rstrip(".")
                msg = f"Cannot get a token from Google: {words}."
                if isinstance(error, (errors.TransportError, TimeoutError)) or getattr(error, "retryable", False):
                    raise TransientError(Failure("Unreachable", msg)) from None
                raise Failure("InvalidCredentials", f"{msg} Check GOOGLE_APPLICATION_CREDENTIALS, or log in.") from None

        found = retry(attempt, deadline)
        headers: dict[str, str] = {}
        found.apply(headers)
        now = datetime.now(timezone.utc)
        lifetime = found.expiry and (found.expiry.replace(tzinfo=timezone.utc) - now).total_seconds()
        return headers, seconds_to_keep(lifetime, margin=_SECONDS_LEFT_OF_A_TOKEN)
