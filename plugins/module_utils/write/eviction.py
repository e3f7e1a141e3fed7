"""The request that deletes a pod within its disruption budget."""

from __future__ import annotations

from http import HTTPStatus

from ..errors import ApiError
from ..http.client import Request
from ..kube.objects import POD, Object, Ref, uid_of


class _Eviction(Request):
    """A request to evict a pod. The statuses 429 and 503 mean that it was not carried out."""

    def had_no_effect(self, error: ApiError) -> bool:
        return error.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)


def eviction_of(pod: Object, delete_options: Object) -> Request:
    """Return the request that evicts this pod, and never a later pod of the same name."""
    ref = Ref.of(POD, pod)
    # The UID precondition makes the request safe to send again.
    options = {**delete_options, "preconditions": {"uid": uid_of(pod)}}
    metadata = {"name": ref.name, "namespace": ref.namespace}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
    return _Eviction("POST", f"{ref.path}/eviction", f"evict {ref}", body=body)
