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
from ...parallel import call_with_timeout
from ...text import clip
from ..platform import unexpected_reply

Outcome = TypeVar("Outcome")
Reply = dict[str, Any]

OWNER_TAG = "windlass.cluster/owner"
# Shared keys must have this long left, because a token that they sign is used for five minutes.
_SECONDS_LEFT_OF_KEYS = 600
_REASONS = {
    "TooManyRequests": "Throttl|TooManyRequests|RequestLimitExceeded",
    "Unauthorized": "ExpiredToken|InvalidClientTokenId|UnrecognizedClient|Signature",
    "Forbidden": "AccessDenied",
    "NotFound": "NoSuchEntity|(Resource|Repository)NotFound",
    "Conflict": "AlreadyExists|ResourceInUse|ConcurrentModification|DeleteConflict",
}


class Aws:
    """A client for AWS's APIs in one region, whose access keys the tasks of a run share.

    An `operation` is a service and a method, as in "iam.get_role". In a message, an `action` completes "Cannot ...".
    """

    def __init__(self, region: str | None, profile: str | None, timeout: float) -> None:
        self._errors, self._config, self._parsers, self._credentials, self._sessions = (
            optional(f"botocore.{part}", "botocore")
            for part in ("exceptions", "config", "parsers", "credentials", "session")
        )
        self._timeout, self._profile = timeout, profile
        self._clients: dict[str, Any] = {}
        # botocore reads only AWS_DEFAULT_REGION, but AWS's other tools prefer AWS_REGION.
        self.region: str = (
            region
            or os.environ.get("AWS_REGION")
            or self.run_locally(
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
        """Return the shared keys to botocore, which calls this method as its credential provider.

        The keys always seem about to expire, so botocore asks for them on each request, and `keys` decides when to
        renew them.
        """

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

        (found, keys), lifetime = self.run_locally("log in to AWS", log_in), None
        if isinstance(found, self._credentials.RefreshableCredentials):
            # botocore does not tell when keys expire, only whether they do within a given time. So bisect.
            lifetime = 0
            for step in (2**power for power in range(16, -1, -1)):
                lifetime += 0 if found.refresh_needed(lifetime + step) else step
        return keys._asdict(), seconds_to_keep(lifetime, margin=_SECONDS_LEFT_OF_KEYS)

    def client(self, service: str) -> Any:
        """Return botocore's client for the service, with our time-outs and without botocore's own retries."""
        if service not in self._clients:
            timeout = self._timeout / 3
            config = self._config.Config(
                connect_timeout=timeout, read_timeout=timeout, retries={"total_max_attempts": 1}
            )
            self._clients[service] = self._session.create_client(service, config=config)
        return self._clients[service]

    def read(self, action: str, operation: str, **arguments: Any) -> Reply:
        """Call an operation that changes nothing, and return its reply."""
        return self._call(action, operation, arguments, writes=False)

    def read_pages(self, action: str, operation: str, key: str, **arguments: Any) -> list[Any]:
        """Return the items under `key` from every page. A page may be short, or even empty, and not be the last."""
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
        """Return the reply as `read` does, or None if AWS says that the resource does not exist."""
        return unless_not_found(lambda: self.read(action, operation, **arguments))

    def prepare_write(self, operation: str, **arguments: Any) -> Callable[[str], Reply]:
        """Return a function that calls the writing operation, to pass to `ChangeLog.change`."""

        def write(action: str) -> Reply:
            try:
                return self._call(action, operation, arguments, writes=True)
            except ApiError as error:
                # The resource existed when we read it, so another run is removing it too.
                if error.reason == "NotFound" and operation.partition(".")[2].startswith(("delete", "detach")):
                    error.reason = "Conflict"
                raise

        return write

    def run_locally(self, action: str, work: Callable[[], Outcome]) -> Outcome:
        """Return the outcome of `work`, which sends no request itself but may have to fetch credentials."""
        return self._retried(action, work, writes=False)

    def _call(self, action: str, operation: str, arguments: dict[str, Any], writes: bool) -> Reply:
        service, method = operation.split(".")

        def call() -> Reply:
            client = self.client(service)
            try:
                reply = dict(getattr(client, method)(**arguments))
            except (self._parsers.ResponseParserError, KeyError, AttributeError):
                # botocore's parsers raise these for a body of another format or shape.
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
        # The keys of an earlier task may have become invalid early. A rejected call had no effect, so repeat it.
        self.keys.forget()
        return self._retried(action, call, writes)

    def _retried(self, action: str, call: Callable[[], Outcome], writes: bool) -> Outcome:
        errors, deadline = self._errors, Deadline(self._timeout)

        def attempt() -> Outcome:
            try:
                return call_with_timeout(deadline.remaining, call)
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
    """Restore the fields of an association that botocore dropped because they are newer than itself.

    Some of those fields change which role a pod acts as.
    """
    if "association" in parsed:
        parsed["association"] = {**json.loads(http_response.content)["association"], **parsed["association"]}


def tag_list(tags: dict[str, str]) -> list[dict[str, str]]:
    """Return the tags as the list of Key and Value that IAM and ECR take."""
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def tags_in(listed: list[dict[str, str]] | None) -> dict[str, str]:
    """Return AWS's list of Key and Value as a dict."""
    return {tag["Key"]: tag["Value"] for tag in listed or []}
