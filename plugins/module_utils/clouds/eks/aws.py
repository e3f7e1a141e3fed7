"""Calls to AWS through botocore, with our deadlines, retries and messages."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar

from ...cluster.auth.logins import SharedLogin, login_key, seconds_to_keep
from ...errors import ApiError, Failure, InvalidArguments, unless_not_found
from ...http.retry import RETRYABLE_STATUSES, Deadline, TransientError, retry
from ...libraries import optional
from ...parallel import within
from ...text import clip
from ..platform import unexpected_reply

Outcome = TypeVar("Outcome")
Reply = dict[str, Any]

OWNER_TAG = "windlass.cluster/owner"
# A token that they sign is used for five minutes.
_SECONDS_LEFT_OF_KEYS = 600
_REASONS = {
    "TooManyRequests": "Throttl|TooManyRequests|RequestLimitExceeded",
    "Unauthorized": "ExpiredToken|InvalidClientTokenId|UnrecognizedClient|Signature",
    "Forbidden": "AccessDenied",
    "NotFound": "NoSuchEntity|(Resource|Repository)NotFound",
    "Conflict": "AlreadyExists|ResourceInUse|ConcurrentModification|DeleteConflict",
}


class Aws:
    """An `operation` is a service and a method, as in "iam.get_role". An `action` completes "Cannot ..."."""

    def __init__(self, region: str | None, profile: str | None, timeout: float) -> None:
        self._errors, self._config, self._parsers, self._credentials, self._sessions = (
            optional(f"botocore.{part}", "botocore")
            for part in ("exceptions", "config", "parsers", "credentials", "session")
        )
        self._timeout, self._profile = timeout, profile
        self._clients: dict[str, Any] = {}
        # botocore reads only AWS_DEFAULT_REGION, and AWS's other tools prefer this one.
        self.region: str = (
            region
            or os.environ.get("AWS_REGION")
            or self.locally(
                "read AWS's settings", lambda: self._sessions.Session(profile=profile).get_config_variable("region")
            )
        )
        if not self.region:
            raise InvalidArguments("auth needs region, because neither the AWS profile nor AWS_REGION gives one.")
        self.keys = SharedLogin(login_key(["keys", self.region, profile]), self._log_in, timeout)
        self._session = self._new_session()
        self._session.register_component("credential_provider", self)
        self._session.register("after-call.eks.DescribePodIdentityAssociation", _keep_unknown_fields)

    def load_credentials(self) -> Any:
        """Called by botocore. Keys that seem about to expire make it ask for each request, and `keys` decides."""

        def current() -> dict[str, str]:
            return {**self.keys.current(), "expiry_time": time.strftime("%FT%TZ", time.gmtime(time.time() + 60))}

        return self._credentials.DeferredRefreshableCredentials(current, "windlass")

    def _new_session(self) -> Any:
        session = self._sessions.Session(profile=self._profile)
        session.set_config_variable("region", self.region)
        session.set_config_variable("sts_regional_endpoints", "regional")
        return session

    def _log_in(self, _rejected: bool) -> tuple[dict[str, str], float]:
        """Get keys from AWS's usual chain, which may run a program, assume a role or use single sign-on."""

        def log_in() -> tuple[Any, Any]:
            if not (found := self._new_session().get_credentials()):
                raise self._errors.NoCredentialsError
            return found, found.get_frozen_credentials()

        (found, keys), lifetime = self.locally("log in to AWS", log_in), None
        if isinstance(found, self._credentials.RefreshableCredentials):
            # botocore does not tell when they expire, only whether that is within a given time.
            lifetime = 0
            for step in (2**power for power in range(16, -1, -1)):
                lifetime += 0 if found.refresh_needed(lifetime + step) else step
        return keys._asdict(), seconds_to_keep(lifetime, margin=_SECONDS_LEFT_OF_KEYS)

    def client(self, service: str) -> Any:
        if service not in self._clients:
            timeout = self._timeout / 3
            config = self._config.Config(
                connect_timeout=timeout, read_timeout=timeout, retries={"total_max_attempts": 1}
            )
            self._clients[service] = self._session.create_client(service, config=config)
        return self._clients[service]

    def read(self, action: str, operation: str, **arguments: Any) -> Reply:
        return self._call(action, operation, arguments, writes=False)

    def read_pages(self, action: str, operation: str, key: str, **arguments: Any) -> list[Any]:
        """The items under `key` on every page. A page may be short, or even empty, and still not be the last."""
        items, token = [], "Marker" if operation.startswith("iam.") else "nextToken"
        while True:
            page = self.read(action, operation, **arguments)
            items += page[key]
            if not page.get(token):
                return items
            if page[token] == arguments.get(token):
                raise unexpected_reply(action, writes=False)
            arguments[token] = page[token]

    def find(self, action: str, operation: str, **arguments: Any) -> Reply | None:
        return unless_not_found(lambda: self.read(action, operation, **arguments))

    def writing(self, operation: str, **arguments: Any) -> Callable[[str], Reply]:
        """A write to pass to `ChangeLog.change`."""

        def write(action: str) -> Reply:
            try:
                return self._call(action, operation, arguments, writes=True)
            except ApiError as error:
                # It was there when we read it, so another run is removing it too.
                if error.reason == "NotFound" and operation.partition(".")[2].startswith(("delete", "detach")):
                    error.reason = "Conflict"
                raise

        return write

    def locally(self, action: str, work: Callable[[], Outcome]) -> Outcome:
        """Run work that sends nothing itself, but may have to fetch credentials."""
        return self._retried(action, work, writes=False)

    def _call(self, action: str, operation: str, arguments: dict[str, Any], writes: bool) -> Reply:
        service, method = operation.split(".")

        def call() -> Reply:
            client = self.client(service)
            try:
                reply = dict(getattr(client, method)(**arguments))
            except (self._parsers.ResponseParserError, KeyError, AttributeError):
                # How botocore's parsers end on a body of another format or shape.
                raise unexpected_reply(action, writes) from None
            output = client.meta.service_model.operation_model(client.meta.method_to_api_mapping[method]).output_shape
            if output and output.members and reply.keys().isdisjoint(output.members):
                raise unexpected_reply(action, writes)
            return reply

        try:
            return self._retried(action, call, writes)
        except ApiError as error:
            if error.reason != "Unauthorized":
                raise
        # An earlier task's keys may have ended before their time. A rejected call has had no effect.
        self.keys.forget()
        return self._retried(action, call, writes)

    def _retried(self, action: str, call: Callable[[], Outcome], writes: bool) -> Outcome:
        errors, deadline = self._errors, Deadline(self._timeout)

        def attempt() -> Outcome:
            try:
                return within(deadline.remaining, call)
            except errors.ClientError as error:
                failure = _api_error(error.response, action)
                if failure.reason in ("TooManyRequests", "ServerError"):
                    raise TransientError(failure, may_have_happened=failure.reason == "ServerError") from None
                raise failure from None
            except errors.SSLError as error:
                raise Failure("TLSError", f"Cannot {action}: {clip(str(error))}. Check AWS_CA_BUNDLE.") from None
            except (errors.ConnectionError, errors.HTTPClientError, TimeoutError) as error:
                message = clip(str(error)) or "no reply from AWS or from the source of its credentials"
                unreachable = Failure("Unreachable", f"Cannot {action}: {message.rstrip('.')}.")
                raise TransientError(unreachable, not isinstance(error, errors.ConnectionError)) from None
            except (errors.ParamValidationError, errors.InvalidRegionError) as error:
                raise InvalidArguments(f"Cannot {action}: {clip(' '.join(str(error).split()))}") from None
            except (errors.BotoCoreError, OSError, ValueError) as error:
                advice = "Check auth.profile, its credential_process and the AWS_* variables, or log in."
                raise Failure("InvalidCredentials", f"Cannot {action}: {clip(str(error))}. {advice}") from None

        return retry(attempt, deadline, writes)


def _api_error(response: Reply, action: str) -> ApiError:
    status, error = response["ResponseMetadata"]["HTTPStatusCode"], response.get("Error", {})
    code = error.get("Code") or str(status)
    reasons = [reason for reason, codes in _REASONS.items() if re.search(codes, code)]
    if status in RETRYABLE_STATUSES:
        reasons.append("TooManyRequests" if status == HTTPStatus.TOO_MANY_REQUESTS else "ServerError")
    elif status == HTTPStatus.NOT_FOUND and code == str(status):
        reasons.append("UnexpectedReply")
    # The lines after the first can quote the signed request, with its session token.
    message = (error.get("Message") or "").strip().partition("\n")[0]
    msg = f"Cannot {action}: AWS answered {code}: {clip(message)}".rstrip(".: ") + "."
    return ApiError(reasons[0] if reasons else "Invalid", msg, status, message, error)


def _keep_unknown_fields(http_response: Any, parsed: Reply, **_context: Any) -> None:
    """botocore drops the fields that are newer than itself, and some of those change whom a pod acts as."""
    if "association" in parsed:
        parsed["association"] = {**json.loads(http_response.content)["association"], **parsed["association"]}


def tag_list(tags: dict[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def tags_in(listed: list[dict[str, str]] | None) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in listed or []}
