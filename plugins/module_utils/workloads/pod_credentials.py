"""See to it that a workload's pods have the credentials that a cloud puts into them as they are admitted.

The cloud's webhook hears of a grant some seconds late, and lets a pod pass unchanged if it fails. Such a pod never
gets credentials, and may act as its node instead.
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
from ..text import some
from ..write import rollout
from ..write.eviction import eviction_of
from ..write.report import Change
from ..write.waiting import wait_for_changes
from ..write.writer import Attempt
from .manifests import IDENTITY, SELECTOR, pod_template_in

ADMISSION_SECONDS = 60
POLL_SECONDS = 1
# After this many rounds in a row in which no replacement got credentials, the pods are left as they are.
MAX_SETBACKS = 3
_ADVICE = "Check the cluster's pod identity webhook, and run again."


class PodCredentials:
    """Checks one workload's pods. `deleted` has those that it has deleted or evicted, or in check mode would."""

    def __init__(self, context: ApplyContext, ref: Ref, has_credentials: Callable[[Object], bool]) -> None:
        self._context = context
        self._session = context.session
        self._ref = ref
        self._has_credentials = has_credentials
        self._next_look = Deadline(0)
        self._workload: Object = {}
        self._lacking: list[Object] = []
        self._seen: set[str | None] = set()
        self._replacements = self._setbacks = 0
        self.deleted: list[Change] = []

    def await_admission(self, workload: Object) -> bool:
        """Wait until a dry run of the workload's pod gets credentials. False if the cluster refuses that dry run."""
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
        """Wait as the options say, and meanwhile replace a Deployment's pods that lack credentials."""
        context, changes, options = self._context, self._context.report.changes, self._context.options
        change = next(change for change in changes if change.ref == self._ref)
        self._workload, deadline = change.after or {}, Deadline(options.wait_options.timeout)
        # A Job that changes gets new pods.
        if not (self._session.check_mode and change.changed and self._ref.kind == "Job"):
            self._look()

        def on_round() -> None:
            # The waiter outlasts an outage, and the last look is still to come.
            with contextlib.suppress(Unavailable):
                if not self._next_look.remaining:
                    self._look()

        # Pods are replaced one by one, so that takes a wait even if the task asks for none.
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
            self._look()
            is_waiting = bool(self._lacking) or self._replacements > replaced_before
            if self._lacking and not deadline.pause():
                raise Failure(
                    "IdentityUnavailable", f"{self._problem()} There was no time to replace all (wait_timeout)."
                )

    def _look(self) -> None:
        self._next_look, workload = Deadline(POLL_SECONDS), self._workload
        if self._ref.kind == "CronJob" or dig(workload, "spec", "replicas") == 0 or not uid_of(workload):
            return
        if self._ref.kind == "Job":
            self._check_job()
            return
        due = self._due()
        if due and not self._session.check_mode:
            if self._setbacks >= MAX_SETBACKS:
                raise Failure("IdentityUnavailable", f"{self._problem()} Replacing them did not help. {_ADVICE}")
            time.sleep(self._setbacks * POLL_SECONDS)
            self.await_admission(workload)
            # That can take long enough for a pod to become ready.
            due = self._due()
        for pod in due:
            self._replace(pod)

    def _pods(self) -> list[Object]:
        """The pods that are meant to have the identity. Those from before it are on their way out."""
        principal = dig(pod_template_in(self._workload), "metadata", "annotations", IDENTITY)
        pods = [pod for pod in self._list(POD) if dig(pod, "metadata", "annotations", IDENTITY) == principal]
        return [pod for pod in pods if not is_terminating(pod)]

    def _check_job(self) -> None:
        """Whether a Job that has started is safe to repeat is not for us to guess."""
        self._lacking = [
            pod for pod in self._pods() if is_controlled_by(pod, self._workload) and not self._has_credentials(pod)
        ]
        if self._lacking:
            advice = f"To run it again, delete {self._ref}. To accept what it did, delete the pod once it has ended."
            raise Failure("IdentityUnavailable", f"{self._problem()} {advice}")

    def _due(self) -> list[Object]:
        """The Deployment's pods to replace now. Those of an older template are left to the rollout."""
        pods = [pod for pod in self._pods() if not has_ended(pod)]
        pods = [pod for pod in pods if controller_of(pod).get("kind") == REPLICA_SET.kind]
        self._lacking = [pod for pod in pods if not self._has_credentials(pod)]
        if self._replacements and (new := [pod for pod in pods if uid_of(pod) not in self._seen]):
            self._setbacks = 0 if any(map(self._has_credentials, new)) else self._setbacks + 1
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
        # A ready pod goes only while all are ready, so one at a time.
        return lacking[:1] if sum(map(is_serving, pods)) >= current["spec"]["replicas"] else []

    def _replace(self, pod: Object) -> None:
        """Replace a pod without an outage: the only one by a rollout, and another ready one within its budget."""
        ref, writer = self._pod_ref(pod["metadata"]["name"]), self._context.writer
        if not self._session.check_mode:
            self._session.progress(f"replacing {ref}, which was admitted without credentials")
        self._replacements += 1
        if is_serving(pod) and self._workload["spec"]["replicas"] == 1:
            restart = rollout.act(writer, self._ref, self._workload, "restarted")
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
                # A budget counts the last replacement a moment after that is ready.
                if not (BLOCKED_BY_BUDGET.search(error.explanation) and deadline.pause()):
                    advice = f"To replace all of them, restart {self._ref}."
                    raise Failure("IdentityUnavailable", f"{self._problem()} {error.msg} {advice}") from None

    def _list(self, resource: APIResource) -> list[Object]:
        return self._session.client.list(resource, self._ref.namespace, f"{SELECTOR}={self._ref.name}").objects

    def _pod_ref(self, name: str) -> Ref:
        return Ref(POD, self._ref.namespace, name)

    def _problem(self) -> str:
        names = some([pod["metadata"]["name"] for pod in self._lacking])
        return f"The cluster admitted pods of {self._ref} without cloud credentials: {names}."
