"""Get tokens for a service account, and read their claims."""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass
from typing import Any

from ..cluster.session import Session
from ..http.client import Request
from ..kube import selectors
from ..kube.objects import SECRETS, Object, Ref, dig, is_terminating, uid_of
from ..manifests import naming
from ..manifests.ownership import FIELD_MANAGER
from ..text import hide
from ..wait.goals import Field
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from ..write.writer import Writer

# The label on the Secret of a long-lived token. Its value is the UID of the service account.
_TOKEN_OF = "windlass.cluster/token-of"
_SECRET_TYPE = "kubernetes.io/service-account-token"


@dataclass(frozen=True, repr=False)
class Token:
    """A token and its claims, which are not verified here. `claims` is None if the text is no JWT."""

    text: str
    claims: Any

    @classmethod
    def parsed(cls, text: str) -> Token:
        """Return the token with its decoded claims, and register its text as a secret."""
        hide([text])
        try:
            return cls(text, json.loads(base64.urlsafe_b64decode(f"{text.split('.')[1]}==")))
        except (IndexError, ValueError):
            return cls(text, None)

    @property
    def expiry(self) -> int | None:
        """When the token expires, in seconds since the epoch, or None if it has no expiry."""
        expiry: int | None = dig(self.claims, "exp")
        return expiry

    @property
    def lifetime(self) -> int:
        """The seconds from the token's issue to its expiry, or 0 if it has neither."""
        return int((self.expiry or 0) - (dig(self.claims, "iat") or 0))

    @property
    def secret_name(self) -> str | None:
        """The name of a long-lived token's Secret, or None for any other token."""
        name: str | None = dig(self.claims, "kubernetes.io/serviceaccount/secret.name")
        return name

    def belongs_to(self, account: Object) -> bool:
        """Return whether the token's claims have the UID of this service account.

        Asking the server is not enough, because it goes on accepting a deleted account's token for some seconds.
        """
        uid = dig(self.claims, "kubernetes.io", "serviceaccount", "uid")
        return str(uid or dig(self.claims, "kubernetes.io/serviceaccount/service-account.uid")) == uid_of(account)


def request_token(session: Session, account: Ref, seconds: int) -> Token | None:
    """Return a new token that expires, or None in check mode.

    The server stores nothing, so the request is simply repeated if its reply is lost.
    """
    body = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": seconds}}
    query = {"dryRun": "All" if session.check_mode else None}
    request = Request("POST", f"{account.path}/token", f"get a token of {account}", query, body, only_reads=True)
    token = Token.parsed(dig(session.client.json(request), "status", "token") or "")
    return None if session.check_mode else token


def token_secrets(session: Session, account: Object) -> list[Object]:
    """Return the Secrets that hold our long-lived tokens of the account, the oldest first."""
    labels, fields = f"{_TOKEN_OF}={uid_of(account)}", selectors.field_is("type", _SECRET_TYPE)
    found = session.client.list(SECRETS, account["metadata"]["namespace"], labels, fields).objects
    staying = [secret for secret in found if not is_terminating(secret)]
    return sorted(staying, key=lambda secret: (secret["metadata"]["creationTimestamp"], secret["metadata"]["name"]))


def create_token_secret(session: Session, account: Object) -> Object:
    """Create and return the Secret for a long-lived token.

    Its name is random. Such a token has no time in it, so a new Secret with the name of an earlier one would make the
    revoked token valid again.
    """
    name, uid = account["metadata"]["name"], uid_of(account)
    ref = Ref(SECRETS, account["metadata"]["namespace"], naming.generated_name(f"{name[:40].rstrip('.')}-token-"))
    annotations = {"kubernetes.io/service-account.name": name, "kubernetes.io/service-account.uid": uid}
    body = {
        "metadata": {"name": ref.name, "labels": {_TOKEN_OF: uid}, "annotations": annotations},
        "type": _SECRET_TYPE,
    }
    change = Writer(session.client, session.check_mode).retry_on_conflict(
        ref, lambda attempt: attempt.live or attempt.create(body, fieldManager=FIELD_MANAGER)
    )
    return change.after or {}


def token_in(session: Session, secret: Object) -> Token | None:
    """Return the Secret's token once the controller has filled it in. Check mode does not wait, and may return None."""
    if not (dig(secret, "data", "token") or session.check_mode):
        ref = Ref.of(SECRETS, secret)
        waiter = Waiter(session, WaitOptions(session.client.request_timeout, None, timeout_option="request_timeout"))
        waiter.wait([Target(SECRETS, ref.namespace, ref.name, goal=Field("data.token", None), uid=uid_of(secret))])
        secret = waiter.objects[0]
    encoded = dig(secret, "data", "token")
    return Token.parsed(base64.b64decode(encoded).decode()) if encoded else None
