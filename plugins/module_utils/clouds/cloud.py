"""The base class of the clouds' adapters, through which the tasks of a run share the cluster's endpoint."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from ..cluster.auth.logins import SharedLogin, login_key
from ..cluster.connection import Connection
from ..cluster.settings import Settings
from .platform import Platform

# How long a looked-up endpoint is shared. It is short, because a cluster that is being deleted goes on answering for
# minutes.
_ENDPOINT_SECONDS = 60


class Cloud(Platform, ABC):
    """A cluster whose endpoint and token come from a cloud. The tasks of a run share both."""

    has_identities = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        key = login_key(["endpoint", settings.auth, settings.host])
        self._shared_endpoint = SharedLogin(key, self._look_up, settings.request_timeout)

    def connect(self) -> Connection:
        if self.settings.locates_the_server:
            return Connection({}, auth_headers=self._auth_headers)
        self.has_earlier_endpoint = True
        cluster, name = self._shared_endpoint.current()
        return Connection(cluster, auth_headers=self._auth_headers, name=name)

    def forget_endpoint(self) -> None:
        self._shared_endpoint.forget()

    def check_existence(self) -> None:
        self.forget_endpoint()
        _ = self._cluster

    def _look_up(self, _rejected: bool) -> tuple[tuple[dict[str, Any], str], float]:
        self.has_earlier_endpoint = False
        return self._endpoint(), _ENDPOINT_SECONDS

    @property
    @abstractmethod
    def _cluster(self) -> dict[str, Any]:
        """The cloud's description of the cluster, read once for the task. Raises ClusterGone if the cluster is gone."""

    @abstractmethod
    def _endpoint(self) -> tuple[dict[str, Any], str]:
        """Return the cluster as a kubeconfig would have it, and its name."""

    @abstractmethod
    def _auth_headers(self, rejected: bool) -> dict[str, str]: ...
