"""Choose a task's cloud, if it has one, and open its session."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from typing import Any

from .clouds.platform import ClusterGone, Platform
from .cluster.client import Client
from .cluster.discovery import Discovery
from .cluster.session import Session, client_for
from .cluster.settings import Settings
from .errors import ApiError, Failure, InvalidArguments
from .task import Task
from .text import mask_address

AUTH_TYPES = ("eks", "exec", "gke", "in_cluster")
_SECONDS_TO_ANSWER = 3


def platform_of(options: dict[str, Any]) -> Platform:
    """Return the platform for the task's `auth.type`: EKS, GKE or a plain cluster.

    The platform reads and sends nothing until it is used.
    """
    settings = Settings.from_options(options)
    auth_type = None if settings.auth is None else str(settings.auth.get("type"))
    if auth_type == "eks":
        from .clouds.eks.adapter import Eks

        return Eks(settings)
    if auth_type == "gke":
        from .clouds.gke.adapter import Gke

        return Gke(settings)
    if auth_type not in (None, *AUTH_TYPES):
        raise InvalidArguments(f"auth.type is {auth_type}; the known types are {', '.join(AUTH_TYPES)}.")
    return Platform(settings)


def open_session(task: Task, platform: Platform | None = None) -> Session:
    """Return a session with the task's cluster, which is closed when the task ends.

    If a cloud's endpoint is known from earlier and does not answer, it is looked up again.
    """
    platform = platform or platform_of(task.params)
    client = client_for(platform.settings, task.warn, platform.connect(), task.tunnel)
    if platform.has_earlier_endpoint and not _server_answers(client):
        platform.forget_endpoint()
        client = client_for(platform.settings, task.warn, platform.connect(), task.tunnel)
    task.cleanup.callback(client.close)
    transport = client.transport
    # On its own server, every k3s cluster has the same context and address. Only the CA differs.
    identifier = hashlib.sha256(transport.ca).hexdigest()[:8] if transport.ca else ""
    plan = task.plan.cluster(transport.connection.name, mask_address(transport.server), identifier)
    return Session(client, Discovery(client), task.check_mode, task.warn, task.progress, plan)


def _server_answers(client: Client) -> bool:
    try:
        client.with_timeout(min(client.request_timeout, _SECONDS_TO_ANSWER)).server_version()
    except Failure as failure:
        client.close()
        # The token has been renewed in vain, and another try would only log in once more.
        if failure.reason == "Unauthorized":
            raise
        return False
    return True


def open_beside_netbird(task: Task) -> Session:
    """Open a cluster session for a task whose `validate_certs` and `ca_cert` options apply to NetBird.

    The cluster's TLS settings come from `verify_ssl` and `ssl_ca_cert` instead.
    """
    params = {**task.params, "validate_certs": task.params["verify_ssl"], "ca_cert": task.params["ssl_ca_cert"]}
    session = open_session(replace(task, params=params))
    session.client.transport.ca_option = "ssl_ca_cert"
    return session


def open_unless_gone(task: Task, platform: Platform | None = None, state: str | None = None) -> Session | None:
    """Open a session, or warn and return None if the task's `state` is absent and the whole cluster is gone."""
    platform = platform or platform_of(task.params)
    if (state or task.params["state"]) == "absent":
        try:
            platform.check_existence()
        except ClusterGone as gone:
            task.warn(f"Counted as absent. {gone.msg}")
            return None
        except ApiError as error:
            if not (error.reason == "Forbidden" and platform.settings.locates_the_server):
                raise
    return open_session(task, platform)
