"""Set how many replicas an object wants."""

from __future__ import annotations

from dataclasses import dataclass
from http import HTTPStatus

from ..cluster.client import Client
from ..errors import ApiError, Failure, InvalidArguments
from ..http.client import Request
from ..kube.objects import APIResource, Object, Ref, dig
from ..manifests.ownership import FIELD_MANAGER
from .report import Change
from .writer import Attempt, Writer

_AUTOSCALER = APIResource("autoscaling/v1", "HorizontalPodAutoscaler", "horizontalpodautoscalers", namespaced=True)


@dataclass(frozen=True)
class Scaling:
    """A replica count to set, with optional preconditions on the current count and the resourceVersion.

    The preconditions apply only if there is something to change, so that a second run succeeds.
    """

    replicas: int
    current_replicas: int | None
    resource_version: str | None

    def apply(self, writer: Writer, ref: Ref) -> Change:
        """Scale the object, and return the change. Raise Conflict if a precondition does not hold."""
        # A Job has no scale subresource. It is scaled by how many pods it runs at once.
        field, subresource = ("parallelism", "") if is_job(ref) else ("replicas", "/scale")

        def scale(attempt: Attempt) -> Object:
            live = attempt.existing()
            current = dig(live if is_job(ref) else _scale_of(writer, ref), "spec", field) or 0
            if current == self.replicas:
                return live
            if self.current_replicas not in (None, current):
                raise Failure(
                    "Conflict", f"{ref} was not scaled: it has {current} replicas, not {self.current_replicas}."
                )
            if self.resource_version not in (None, live["metadata"]["resourceVersion"]):
                raise Failure(
                    "Conflict", f"{ref} was not scaled: it has changed since version {self.resource_version}."
                )
            attempt.patch(
                {"spec": {field: self.replicas}}, verb="scale", subresource=subresource, fieldManager=FIELD_MANAGER
            )
            return {**live, "spec": {**live.get("spec", {}), field: self.replicas}}

        return writer.retry_on_conflict(ref, scale)


def is_autoscaled(client: Client, ref: Ref) -> bool:
    """Return whether a HorizontalPodAutoscaler targets the object."""
    targets = (dig(obj, "spec", "scaleTargetRef") for obj in client.list(_AUTOSCALER, ref.namespace).objects)
    return any((dig(target, "kind"), dig(target, "name")) == (ref.kind, ref.name) for target in targets)


def is_job(ref: Ref) -> bool:
    """Return whether the reference is to a Job of the API group `batch`."""
    return (ref.group, ref.kind) == ("batch", "Job")


def _scale_of(writer: Writer, ref: Ref) -> Object:
    try:
        return writer.client.json(Request("GET", f"{ref.path}/scale", f"read the scale of {ref}"))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND and writer.client.get(ref):
            raise InvalidArguments(f"A {ref.kind} cannot be scaled: it has no scale subresource.") from None
        raise
