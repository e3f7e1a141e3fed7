"""See to it that a workload's pods have the credentials that a cloud puts into them as they are admitted.

The cloud's webhook hears of a grant some seconds late, and lets a pod pass unchanged if it fails. Such a pod never
gets credentials, and may act as its node instead.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ..apply.context import ApplyContext
from ..errors import ApiError, Failure, Unavailable
from ..health.revisions import current_replica_set
from ..health.status import condition
from ..http.retry import Deadline
from ..kube.objects import (
    POD,
    REPLICA_SET,
    APIResource,
    Object,
    Ref,
    controller_of,
    dig,
    has_ended,
    is_terminating,
    uid_of,
)
from ..text import some
from ..write.report import Change
from ..write.waiting import wait_for_changes
from ..write.writer import Attempt
from .manifests import IDENTITY, SELECTOR, pod_template_in

ADMISSION_SECONDS = 60
POLL_SECONDS = 1


class PodCredentials:
    def __init__(self, context: ApplyContext, ref: Ref, has_credentials: Callable[[Object], bool]) -> None:
        self._context = context
        self._session = context.session
        self._ref = ref
        self._has_credentials = has_credentials
        self._next_look = Deadline(0)
        self._lacking: list[Object] = []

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
                raise Failure("IdentityUnavailable", f"{problem}. Check its pod identity webhook, and run again.")

    def wait(self) -> None:
        """Wait as the options say, and meanwhile replace a Deployment's pods that lack credentials."""
        context, changes = self._context, self._context.report.changes
        change = next(change for change in changes if change.ref == self._ref)
        if self._session.check_mode:
            self._look(change)
            return
        wait_options = context.options.wait_options
        deadline = Deadline(wait_options.timeout)

        def on_round() -> None:
            # The waiter outlasts an outage, and the last look is still to come.
            with contextlib.suppress(Unavailable):
                if not self._next_look.remaining:
                    self._look(change)

        self._look(change)
        # Pods are replaced one by one, so that takes a wait even if the task asks for none.
        is_waiting = context.options.wait or bool(self._lacking)
        while is_waiting:
            try:
                wait_for_changes(
                    self._session, context.report, context.options.goal, wait_options, changes, (), on_round
                )
            except Failure as failure:
                if self._lacking and failure.reason != "IdentityUnavailable":
                    failure.msg += f"\n{self._problem(self._lacking)}"
                raise
            self._look(change)
            is_waiting = bool(self._lacking)
            if is_waiting and not deadline.pause():
                raise Failure("IdentityUnavailable", f"{self._problem(self._lacking)} Run again to replace more.")

    def _look(self, change: Change) -> None:
        self._next_look = Deadline(POLL_SECONDS)
        workload = change.after or {}
        if self._ref.kind == "CronJob" or dig(workload, "spec", "replicas") == 0 or not uid_of(workload):
            return
        # Pods from before the identity are on their way out.
        principal = dig(pod_template_in(workload), "metadata", "annotations", IDENTITY)
        pods = [pod for pod in self._list(POD) if dig(pod, "metadata", "annotations", IDENTITY) == principal]
        pods = [pod for pod in pods if not is_terminating(pod)]
        lacking = [pod for pod in pods if not self._has_credentials(pod)]
        if self._ref.kind == "Job":
            self._check_job(change, [pod for pod in lacking if controller_of(pod).get("uid") == uid_of(workload)])
        else:
            self._replace(workload, [pod for pod in pods if not has_ended(pod)], lacking)

    def _check_job(self, change: Change, lacking: list[Object]) -> None:
        """Whether a Job that has started is safe to repeat is not for us to guess."""
        if change.changed and self._session.check_mode:
            return
        if any(change.changed or dig(pod, "status", "phase") != "Succeeded" for pod in lacking):
            advice = f"It may have done a part of its work. To run it again, delete {self._ref}."
            raise Failure("IdentityUnavailable", f"{self._problem(lacking)} {advice}")

    def _replace(self, deployment: Object, pods: list[Object], lacking: list[Object]) -> None:
        """Delete the current pods that lack credentials. Ready ones go one at a time, and only while all are ready."""
        owned = [each for each in self._list(REPLICA_SET) if _is_of(each, deployment)] if lacking else []
        current = current_replica_set(deployment, owned)
        self._lacking = [pod for pod in lacking if current and _is_of(pod, current) and not has_ended(pod)]
        due = [pod for pod in self._lacking if self._session.check_mode or not condition(pod, "Ready")]
        if current and not due and sum(bool(condition(pod, "Ready")) for pod in pods) >= current["spec"]["replicas"]:
            due = self._lacking[:1]
        if due and not self._session.check_mode:
            self.await_admission(deployment)
        for pod in due:
            ref = self._pod_ref(pod["metadata"]["name"])
            self._session.progress(f"replacing {ref}, which was admitted without credentials")
            self._context.report.add(self._context.writer.delete(ref, {}))

    def _list(self, resource: APIResource) -> list[Object]:
        return self._session.client.list(resource, self._ref.namespace, f"{SELECTOR}={self._ref.name}").objects

    def _pod_ref(self, name: str) -> Ref:
        return Ref(POD, self._ref.namespace, name)

    def _problem(self, lacking: list[Object]) -> str:
        names = some([pod["metadata"]["name"] for pod in lacking])
        return f"The cluster admitted pods of {self._ref} without cloud credentials: {names}."


def _is_of(obj: Object, controller: Object) -> bool:
    return controller_of(obj).get("uid") == uid_of(controller)
