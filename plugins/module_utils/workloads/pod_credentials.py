"""Make sure that a workload's pods have the credentials that a cloud's webhook injects at admission.

The webhook learns of a grant some seconds late, and if it fails, the pod is admitted unchanged. Such a pod never gets
credentials, and may act with its node's identity instead.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from ..apply.context import ApplyContext
from ..errors import ApiError, Failure, Unavailable, unless_not_found
from ..health.revisions import current_replica_set
from ..http.retry import Deadline
from ..kube.messages import BLOCKED_BY_BUDGET
from ..kube.objects import (
    POD,
    REPLICA_SET,
    APIResource,
    Object,
    Ref,
    controller_of,
    dig,
    has_ended,
    is_controlled_by,
    is_terminating,
    uid_of,
)
from ..pods.choose import is_serving
from ..text import join_some
from ..write import rollout
from ..write.eviction import eviction_of
from ..write.report import Change
from ..write.waiting import wait_for_changes
from ..write.writer import Attempt
from .manifests import IDENTITY, SELECTOR, pod_template_in

ADMISSION_SECONDS = 60
POLL_SECONDS = 1
# After this many rounds in a row in which no replacement got credentials, the pods are left as they are.
MAX_FAILED_ROUNDS = 3
_ADVICE = "Check the cluster's pod identity webhook, and run again."


class PodCredentials:
    """The check that one workload's pods have cloud credentials.

    `deleted` lists the pods that it has deleted or evicted, or would have in check mode.
    """

    def __init__(self, context: ApplyContext, ref: Ref, has_credentials: Callable[[Object], bool]) -> None:
        self._context = context
        self._session = context.session
        self._ref = ref
        self._has_credentials = has_credentials
        self._next_check = Deadline(0)
        self._workload: Object = {}
        self._lacking: list[Object] = []
        self._seen: set[str | None] = set()
        self._replacements = self._failed_rounds = 0
        self.deleted: list[Change] = []

    def await_admission(self, workload: Object) -> bool:
        """Wait until a dry run of the workload's pod gets credentials. Return False if the dry run is refused."""
        client, template = self._session.client.without_warnings(), pod_template_in(workload)
        metadata = {**template["metadata"], "generateName": f"{self._ref.name}-"}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
        deadline = Deadline(min(ADMISSION_SECONDS, self._context.options.wait_options.timeout or ADMISSION_SECONDS))
        while True:
            attempt = Attempt(client, self._pod_ref(self._ref.name), Deadline(client.request_timeout), dry_run=True)
            try:
                if self._has_credentials(attempt.create(pod)):
                    return True
            except ApiError:
                return False
            if not deadline.pause():
                problem = (
                    f"After {deadline.seconds:g} s, the cluster still gives no credentials to a pod of {self._ref}"
                )
                raise Failure("IdentityUnavailable", f"{problem}. {_ADVICE}")

    def wait(self) -> None:
        """Wait for the workload as the task's options say, and replace a Deployment's pods that lack credentials."""
        context, changes, options = self._context, self._context.report.changes, self._context.options
        change = next(change for change in changes if change.ref == self._ref)
        self._workload, deadline = change.after or {}, Deadline(options.wait_options.timeout)
        # A Job that changes gets new pods.
        if not (self._session.check_mode and change.changed and self._ref.kind == "Job"):
            self._check_pods()

        def on_round() -> None:
            # An outage can be ignored here: the waiter retries, and the pods are checked again after the wait.
            with contextlib.suppress(Unavailable):
                if not self._next_check.remaining:
                    self._check_pods()

        # Pods are replaced one by one, which needs a wait even if the task asks for none.
        is_waiting = not self._session.check_mode and (options.wait or bool(self._lacking))
        while is_waiting:
            replaced_before = self._replacements
            try:
                wait_for_changes(
                    self._session, context.report, options.goal, options.wait_options, changes, (), on_round
                )
            except Failure as failure:
                if self._lacking and failure.reason != "IdentityUnavailable":
                    failure.msg += f"\n{self._problem()}"
                raise
            self._check_pods()
            is_waiting = bool(self._lacking) or self._replacements > replaced_before
            if self._lacking and not deadline.pause():
                raise Failure(
                    "IdentityUnavailable", f"{self._problem()} There was no time to replace all (wait_timeout)."
                )

    def _check_pods(self) -> None:
        self._next_check, workload = Deadline(POLL_SECONDS), self._workload
        if self._ref.kind == "CronJob" or dig(workload, "spec", "replicas") == 0 or not uid_of(workload):
            return
        if self._ref.kind == "Job":
            self._check_job()
            return
        due = self._pods_to_replace()
        if due and not self._session.check_mode:
            if self._failed_rounds >= MAX_FAILED_ROUNDS:
                raise Failure("IdentityUnavailable", f"{self._problem()} Replacing them did not help. {_ADVICE}")
            time.sleep(self._failed_rounds * POLL_SECONDS)
            self.await_admission(workload)
            # A pod may have become ready during that wait.
            due = self._pods_to_replace()
        for pod in due:
            self._replace(pod)

    def _pods(self) -> list[Object]:
        """Return the pods that should have the current identity. Pods of an earlier identity are being replaced."""
        principal = dig(pod_template_in(self._workload), "metadata", "annotations", IDENTITY)
        pods = [pod for pod in self._list(POD) if dig(pod, "metadata", "annotations", IDENTITY) == principal]
        return [pod for pod in pods if not is_terminating(pod)]

    def _check_job(self) -> None:
        """Fail if a pod of the Job lacks credentials. Only the user knows whether the Job is safe to run again."""
        self._lacking = [
            pod for pod in self._pods() if is_controlled_by(pod, self._workload) and not self._has_credentials(pod)
        ]
        if self._lacking:
            advice = f"To run it again, delete {self._ref}. To accept what it did, delete the pod once it has ended."
            raise Failure("IdentityUnavailable", f"{self._problem()} {advice}")

    def _pods_to_replace(self) -> list[Object]:
        """Return the Deployment's pods to replace next. Pods of an older template are left to the rollout."""
        pods = [pod for pod in self._pods() if not has_ended(pod)]
        pods = [pod for pod in pods if controller_of(pod).get("kind") == REPLICA_SET.kind]
        self._lacking = [pod for pod in pods if not self._has_credentials(pod)]
        if self._replacements and (new := [pod for pod in pods if uid_of(pod) not in self._seen]):
            self._failed_rounds = 0 if any(map(self._has_credentials, new)) else self._failed_rounds + 1
        self._seen.update(map(uid_of, pods))
        owned = (
            [each for each in self._list(REPLICA_SET) if is_controlled_by(each, self._workload)]
            if self._lacking
            else []
        )
        current = current_replica_set(self._workload, owned)
        if current is None:
            return []
        lacking = [pod for pod in self._lacking if is_controlled_by(pod, current)]
        if unready := [pod for pod in lacking if self._session.check_mode or not is_serving(pod)]:
            return unready
        # A ready pod is replaced only while all replicas are ready, and so one at a time.
        return lacking[:1] if sum(map(is_serving, pods)) >= current["spec"]["replicas"] else []

    def _replace(self, pod: Object) -> None:
        """Replace a pod without an outage.

        A ready pod is replaced by a rollout if it is the only replica, or else evicted, which respects its
        PodDisruptionBudget. A pod that is not ready is deleted.
        """
        ref, writer = self._pod_ref(pod["metadata"]["name"]), self._context.writer
        if not self._session.check_mode:
            self._session.progress(f"replacing {ref}, which was admitted without credentials")
        self._replacements += 1
        if is_serving(pod) and self._workload["spec"]["replicas"] == 1:
            restart = rollout.change_rollout(writer, self._ref, self._workload, "restarted")
            self._workload = restart.after or {}
            self._context.report.amend(restart)
        elif is_serving(pod):
            if not self._session.check_mode:
                self._evict(pod)
            self.deleted.append(Change(ref, "delete", pod, None))
        elif (deletion := writer.delete(ref, {}, lambda live: not is_serving(live))).changed:
            self.deleted.append(deletion)

    def _evict(self, pod: Object) -> None:
        client, deadline = self._session.client, Deadline(self._session.client.request_timeout)
        while True:
            try:
                unless_not_found(lambda: client.json(eviction_of(pod, {})))
                return
            except ApiError as error:
                # A PodDisruptionBudget counts the previous replacement only a moment after it is ready.
                if not (BLOCKED_BY_BUDGET.search(error.explanation) and deadline.pause()):
                    advice = f"To replace all of them, restart {self._ref}."
                    raise Failure("IdentityUnavailable", f"{self._problem()} {error.msg} {advice}") from None

    def _list(self, resource: APIResource) -> list[Object]:
        return self._session.client.list(resource, self._ref.namespace, f"{SELECTOR}={self._ref.name}").objects

    def _pod_ref(self, name: str) -> Ref:
        return Ref(POD, self._ref.namespace, name)

    def _problem(self) -> str:
        names = join_some([pod["metadata"]["name"] for pod in self._lacking])
        return f"The cluster admitted pods of {self._ref} without cloud credentials: {names}."
