"""The interface of the adapters that `auth` selects. Most of it applies only to a cluster in a cloud."""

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
    """The failure for a cluster that the cloud reports as deleted or being deleted, never for an unreachable one."""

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
    """The cloud identity that an app's pods will have, and what their manifests need for it.

    Nothing is written until `grant` is called. `propagation_delay` is the seconds that a changed grant takes to come
    into effect. If the cloud injects credentials into a pod at admission, `has_credentials` tells whether a pod got
    them.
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
    """The platform's default class and annotations for a Service of the type LoadBalancer."""

    class_name: str | None = None
    annotations: dict[str, str] = field(default_factory=dict)


class Platform:
    """The adapter for a cluster that is in no cloud. A cloud's adapter overrides the methods for what it offers."""

    has_identities = False
    # Whether `connect` gave an endpoint that another task has looked up. The cluster may have been replaced since.
    has_earlier_endpoint = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def connect(self) -> Connection | None:
        """Return the connection to the cluster, or None to use the kubeconfig and the other connection options."""
        return None

    def forget_endpoint(self) -> None:
        """Discard the cached endpoint, so that the next `connect` asks the cloud."""

    def check_existence(self) -> None:
        """Raise ClusterGone if the cloud says that the cluster is deleted or being deleted."""

    def identity(self, account: ServiceAccount, desired: dict[str, Any], change_log: ChangeLog) -> CloudIdentity:
        """Return the cloud identity that the option `identity` asks for the ServiceAccount, without granting it yet."""
        raise InvalidArguments("identity needs a cloud's adapter in auth, and this cluster has none.")

    def revoke_identity(self, account: ServiceAccount, change_log: ChangeLog) -> None:
        """Revoke what was granted to the ServiceAccount. An override must work even if the cluster is gone."""

    def repository(self, name: str, change_log: ChangeLog) -> Repository:
        """Return the cloud's image repository for this image name, after creating it if it is missing."""
        raise InvalidArguments("Give registry, or a cloud's adapter in auth to use that cloud's registry.")

    def remove_repository(self, name: str, change_log: ChangeLog) -> None:
        """Delete the repository for this image name, if it was made for this cluster and no other cluster uses it."""
        raise InvalidArguments("Give the cloud's adapter in auth, through which the repository was made.")

    def load_balancer(self) -> LoadBalancer:
        """Return the defaults for a Service of the type LoadBalancer."""
        return LoadBalancer()

    def entry_point(self, generated: str) -> str:
        """Return the source of the program that calls a Python app's handler. By default, that is `generated`."""
        return generated


def unexpected_reply(action: str, writes: bool) -> Failure:
    """Return the failure for a reply that is not from the cloud's API. For a write, it is a ReplyLost.

    Such a reply shows neither that something is absent nor whether a write happened.
    """
    msg = f"Cannot {action}: the reply is not from the cloud's API. Check the endpoint and any proxy."
    return (ReplyLost if writes else Failure)("UnexpectedReply", msg)


def fingerprint(*parts: str) -> str:
    """Return a hash of the names, as 16 hex digits.

    The hash is stored in the cloud and must not change, because a later run finds by it what an earlier run made.
    """
    return hashlib.sha256("/".join(parts).encode()).hexdigest()[:16]
