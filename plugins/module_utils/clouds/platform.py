"""What an adapter can offer. Most of it is for clusters with a cloud around them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..cluster.connection import Connection
from ..cluster.settings import Settings
from ..errors import Failure, InvalidArguments, ReplyLost
from ..kube.objects import Object
from .change_log import ChangeLog


class ClusterGone(Failure):
    """The cloud says that the cluster is deleted or being deleted. An unreachable one is never gone."""

    def __init__(self, title: str, is_being_deleted: bool) -> None:
        state = "is being deleted." if is_being_deleted else "does not exist. If it should, check auth."
        super().__init__("ClusterGone", f"{title} {state}")


@dataclass(frozen=True)
class ServiceAccount:
    """A Kubernetes ServiceAccount."""

    namespace: str
    name: str


@dataclass(frozen=True)
class CloudIdentity:
    """Who the pods will be, and what they need for it. Nothing is written before `grant` is called.

    `propagation_delay` is the seconds that a changed grant takes to come into effect. Where a cloud puts the
    credentials into a pod as it is admitted, `has_credentials` tells whether a pod got them.
    """

    principal: str
    grant: Callable[[], None]
    variables: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    node_selector: dict[str, str] = field(default_factory=dict)
    propagation_delay: float = 0
    has_credentials: Callable[[Object], bool] | None = None


@dataclass(frozen=True)
class Repository:
    """An image repository. `login` returns a current user and password; without it, the host's login is used."""

    address: str
    login: Callable[[], tuple[str, str]] | None = None
    exists: bool = True


@dataclass(frozen=True)
class LoadBalancer:
    class_name: str | None = None
    annotations: dict[str, str] = field(default_factory=dict)


class Platform:
    """A cluster with no cloud around it. A cloud's adapter overrides what it offers."""

    has_identities = False
    # Whether `connect` gave an endpoint that another task has looked up. The cluster may have been replaced since.
    has_earlier_endpoint = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def connect(self) -> Connection | None:
        """None leaves it to the kubeconfig and the other connection options."""
        return None

    def forget_endpoint(self) -> None:
        """Have the next `connect` ask the cloud."""

    def check_existence(self) -> None:
        """Raise ClusterGone if the cloud says so."""

    def identity(self, account: ServiceAccount, desired: dict[str, Any], change_log: ChangeLog) -> CloudIdentity:
        raise InvalidArguments("identity needs a cloud's adapter in auth, and this cluster has none.")

    def revoke_identity(self, account: ServiceAccount, change_log: ChangeLog) -> None:
        """Remove what `identity` granted. It must work without the cluster."""

    def repository(self, name: str, change_log: ChangeLog) -> Repository:
        raise InvalidArguments("Give registry, or a cloud's adapter in auth to use that cloud's registry.")

    def remove_repository(self, name: str, change_log: ChangeLog) -> None:
        raise InvalidArguments("Give the cloud's adapter in auth, through which the repository was made.")

    def load_balancer(self) -> LoadBalancer:
        return LoadBalancer()

    def entry_point(self, generated: str) -> str:
        """The source of the program that calls a Python app's handler."""
        return generated


def unexpected_reply(action: str, writes: bool) -> Failure:
    """The failure for a reply that is not the cloud's own. It shows neither absence nor whether a write happened."""
    msg = f"Cannot {action}: the reply is not from the cloud's API. Check the endpoint and any proxy."
    return (ReplyLost if writes else Failure)("UnexpectedReply", msg)


def fingerprint(*parts: str) -> str:
    """A short hash of names. It is a stored format: a later run finds by it what an earlier one made."""
    return hashlib.sha256("/".join(parts).encode()).hexdigest()[:16]
