"""Create, keep alive and delete the short-lived pod that mounts a claim for a backup or a restore."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
import uuid
from dataclasses import replace
from http import HTTPStatus

from ..errors import ApiError, Failure
from ..health.status import condition
from ..http.retry import Deadline
from ..kube.messages import QUOTA_NEEDS_RESOURCES
from ..kube.objects import POD, Object, dig, has_ended, is_terminating, uid_of
from ..pods.command import Container
from ..wait.goals import Goal, Gone, Ready
from ..wait.options import WaitOptions
from ..wait.targets import Target
from ..wait.waiter import Waiter
from ..write.writer import Attempt, Writer
from .claims import Claim
from .pod_manifest import ANY_TAINT, HEARTBEAT, PodManifest

HEARTBEAT_SECONDS = 3
ABANDONED_SECONDS = 15
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


class HelperPod:
    """The pod through which this task reads and writes a claim's volume.

    Its name depends only on the claim, so it is also the claim's lock. A heartbeat annotation shows that the run which
    created it is still alive.
    """

    def __init__(self, claim: Claim, image: str, waiting: WaitOptions) -> None:
        self._claim, self._image, self._session = claim, image, claim.session
        self._waiting = replace(waiting, stable_for=0, checks_new_containers=False)
        self._ref = claim.helper_pod()
        self._client = claim.session.client.without_warnings()
        # The container's name is random, so a command can never reach the pod of another run that has taken over.
        self._container = f"backup-{uuid.uuid4().hex[:8]}"
        self._is_over = threading.Event()
        self._was_requested = False
        self.pod: Object = {}

    def is_ours(self, pod: Object) -> bool:
        """Return whether this task created `pod`, judging by its container's random name."""
        return any(container["name"] == self._container for container in pod["spec"]["containers"])

    def wait_for_other_runs(self) -> bool:
        """Wait until another run's pod is gone, or delete it if that run is dead. Return whether one was deleted."""
        deadline, silence, last = Deadline(self._waiting.timeout), Deadline(ABANDONED_SECONDS), None
        while pod := self._client.get(self._ref):
            beat = uid_of(pod), dig(pod, "metadata", "annotations", HEARTBEAT)
            if beat[1] is None:
                raise Failure("NotOwned", f"{self._ref} is not a helper pod, but has its name. Delete it or rename it.")
            if last not in (None, beat):
                if not deadline.remaining:
                    raise Failure("InUse", f"Another run is still saving or restoring {self._claim.ref}.")
                silence = Deadline(ABANDONED_SECONDS)
            elif last is None:
                self._session.progress(f"Waiting for the run that has made {self._ref}.")
            last = beat
            if has_ended(pod) or is_terminating(pod) or not silence.remaining:
                self._delete(pod)
                return not is_terminating(pod)
            time.sleep(0.5)
        return False

    def create(self, app: Object | None, read_only: bool) -> None:
        """Create the pod and start its heartbeat. It runs as root or, if root is refused, as the app's user."""
        manifest, self._was_requested = PodManifest(self._claim, self._image, self._container, read_only, app), True
        while not (self.pod and self.is_ours(self.pod)):
            if self.pod:
                self.wait_for_other_runs()
            try:
                self.pod = self._create_or_get(manifest.rendered())
            except ApiError as error:
                if QUOTA_NEEDS_RESOURCES.search(error.explanation) and not manifest.with_resources:
                    manifest = replace(manifest, with_resources=True)
                elif error.status in _REFUSALS and manifest.as_root:
                    manifest = replace(manifest, as_root=False)
                else:
                    raise
        if not self._session.check_mode:
            threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def running(self, is_bound: bool) -> Container:
        """Wait until the pod is ready, and return its container.

        A bound volume may be on a tainted node. So if `is_bound` and the pod cannot be scheduled, it is patched to
        tolerate all taints.
        """
        waiter, may_widen = Waiter(self._session, self._waiting), is_bound

        def tolerate_taints() -> None:
            nonlocal may_widen
            for pod in waiter.objects:
                if may_widen and condition(pod, "PodScheduled", "False"):
                    tolerations, may_widen = pod["spec"].get("tolerations") or [], False
                    if ANY_TAINT not in tolerations:
                        self._patch({"spec": {"tolerations": [*tolerations, ANY_TAINT]}})

        waiter.wait([self._target(self.pod, Ready())], tolerate_taints)
        self.pod = waiter.objects[0]
        return Container(self._session, self._ref, self._container)

    def delete(self) -> None:
        """Stop the heartbeat. If this task created the pod, delete it and wait until it is gone."""
        self._is_over.set()
        pod = self._client.get(self._ref) if self._was_requested and not self._session.check_mode else None
        if pod and self.is_ours(pod):
            self._delete(pod)

    def _create_or_get(self, body: Object) -> Object:
        """Create the pod and return it. If another run created its pod first, return that pod instead."""

        def create(attempt: Attempt) -> Object:
            if attempt.live and attempt.dry_run:
                return body
            return attempt.live or attempt.create(body)

        return Writer(self._client, self._session.check_mode).retry_on_conflict(self._ref, create).after or {}

    def _delete(self, pod: Object) -> None:
        Writer(self._client, dry_run=False).delete(self._ref, {}, lambda live: uid_of(live) == uid_of(pod))
        Waiter(self._session, self._waiting).wait([self._target(pod, Gone())])

    def _target(self, pod: Object, goal: Goal) -> Target:
        return Target(POD, self._ref.namespace, self._ref.name, goal=goal, uid=uid_of(pod))

    def _send_heartbeats(self) -> None:
        for count in itertools.count(1):
            if self._is_over.wait(HEARTBEAT_SECONDS):
                return
            with contextlib.suppress(Failure):
                self._patch({"metadata": {"annotations": {HEARTBEAT: str(count)}}})

    def _patch(self, patch: Object) -> None:
        """Patch the pod. The patch has its UID, so the server refuses it for a later pod of the same name."""
        body = {**patch, "metadata": {**patch.get("metadata", {}), "uid": uid_of(self.pod)}}
        Attempt(self._client, self._ref, Deadline(self._client.request_timeout), dry_run=False).patch(body)
