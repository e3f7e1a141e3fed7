"""Hide the values of the Secrets that a pod uses, before its output is quoted."""

from __future__ import annotations

import functools

from ..cluster.client import Client
from ..errors import ApiError, Failure
from ..health.containers import containers_of
from ..kube.objects import SECRETS, Object, Ref, mappings
from ..manifests.config_hash import references
from ..manifests.redact import secret_parts, secret_values
from ..text import hide


class PodSecrets:
    """Reads the Secrets that pods use, and registers their values for masking.

    A log, a termination message and a probe's output come from the container, and may quote its Secrets.
    Each Secret is read once. A Secret that RBAC forbids reading stays unknown, and so is not masked.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._values = functools.cache(self._read)

    def hide(self, pod: Object | None) -> bool:
        """Mask the pod's Secrets in every later message.

        Return False if a read failed other than by being forbidden, in which case the pod's log must not be quoted.
        """
        if not (pod and pod["kind"] == "Pod" and any(container.has_run for container in containers_of(pod))):
            return True
        metadata, spec = pod["metadata"], pod["spec"]
        found = [self._values(metadata["namespace"], name) for kind, name in set(references(spec)) if kind == "Secret"]
        # A user's or a database's name is often the app's. Masking that would give it away, and garble every message.
        images = [str(container.get("image")) for container in mappings(spec.get("containers"))]
        public = " ".join([metadata["namespace"], metadata["name"], *images])
        hide(value for values in found for value in values or () if value not in public)
        return None not in found

    def _read(self, namespace: str, name: str) -> set[str] | None:
        try:
            secret = self._client.get(Ref(SECRETS, namespace, name))
        except Failure as failure:
            return set() if isinstance(failure, ApiError) and failure.reason == "Forbidden" else None
        return secret_values(secret) | secret_parts(secret)
