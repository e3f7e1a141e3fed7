"""Record in the cluster that a workload's cloud identity is being changed. docs/clouds.md has the format."""

from __future__ import annotations

import contextlib

from ..clouds.platform import ServiceAccount
from ..cluster.session import Session
from ..errors import Failure
from ..kube.objects import CONFIG_MAP, Object, Ref, dig
from ..manifests.ownership import FIELD_MANAGER
from ..write.writer import Attempt, Writer
from .manifests import SELECTOR


class IdentityRecord:
    """A ConfigMap that exists from before a change in the cloud until the change is complete and in effect.

    It tells the run after an interrupted one that there may be a grant to revoke or to wait for. The ServiceAccount
    cannot show this, because it is written after the grant and deleted before the revocation.
    """

    def __init__(self, session: Session, account: ServiceAccount) -> None:
        self._client = session.client
        self._check_mode = session.check_mode
        self._labels = {SELECTOR: account.name}
        self.ref = Ref(CONFIG_MAP, account.namespace, f"windlass-identity-{account.name}")
        self.is_open = self._is_stored = False
        self.read()

    def read(self) -> None:
        """Look for the ConfigMap in the cluster, and set `is_open` if it is there."""
        self._is_stored = self._is_ours(self._client.get(self.ref))
        self.is_open |= self._is_stored

    def open(self, is_required: bool) -> None:
        """Set `is_open` and, except in check mode, create the ConfigMap. Ignore a failure unless `is_required`.

        A revocation does not require the record, because a full quota or a terminating namespace must not keep a grant
        alive.
        """
        metadata = {"name": self.ref.name, "labels": self._labels}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}

        def create(attempt: Attempt) -> Object:
            if attempt.live and not self._is_ours(attempt.live):
                raise Failure("NotOwned", f"{self.ref} was not made by workload. Delete it, or choose another name.")
            return attempt.live or attempt.create(body, fieldManager=FIELD_MANAGER)

        self.is_open = True
        if not (self._is_stored or self._check_mode):
            with contextlib.suppress(*([] if is_required else [Failure])):
                Writer(self._client, dry_run=False).retry_on_conflict(self.ref, create)
                self._is_stored = True

    def close(self) -> None:
        """Clear `is_open` and, except in check mode, delete the ConfigMap."""
        if self._is_stored and not self._check_mode:
            Writer(self._client, dry_run=False).delete(self.ref, {}, self._is_ours)
        self.is_open = self._is_stored = False

    def _is_ours(self, live: Object | None) -> bool:
        return self._labels.items() <= (dig(live, "metadata", "labels") or {}).items()
