"""Requests to the API server."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from ..errors import ApiError, Failure
from ..http.client import JSON, HttpClient, Request, Response
from ..http.retry import Deadline
from ..kube.messages import is_retryable, refusal
from ..kube.objects import APIResource, Object, Ref
from .transport import Transport

PAGE_SIZE = 500
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"


@dataclass(frozen=True)
class Listing:
    objects: list[Object]
    resource_version: str


class Client(HttpClient):
    service = "the cluster"

    def __init__(self, transport: Transport, request_timeout: float) -> None:
        super().__init__(transport, request_timeout)
        self.default_namespace = transport.connection.namespace
        self.warn: Callable[[str], None] = lambda _warning: None

    def ref(self, resource: APIResource, namespace: str | None, name: str) -> Ref:
        return Ref(resource, self.scope(resource, namespace), name)

    def scope(self, resource: APIResource, namespace: str | None) -> str | None:
        """The namespace that a named object is in."""
        if not resource.namespaced:
            return None
        return self.default_namespace if namespace is None else namespace

    def get(self, ref: Ref, metadata_only: bool = False) -> Object | None:
        accept = _METADATA_ONLY.format("") if metadata_only else JSON
        try:
            found = self.json(Request("GET", ref.path, f"read {ref}", accept=accept))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise
        return _typed(found, ref.resource)

    def get_existing(self, ref: Ref) -> Object:
        found = self.get(ref)
        if found is None:
            raise Failure("NotFound", f"{ref} does not exist. Check the name and namespace.")
        return found

    def list(
        self,
        resource: APIResource,
        namespace: str | None,
        labels: str | None = None,
        fields: str | None = None,
        limit: int | None = None,
        metadata_only: bool = False,
    ) -> Listing:
        action = f"list {resource.plural}" + (f" in {namespace}" if namespace and resource.namespaced else "")
        accept = _METADATA_ONLY.format("List") if metadata_only else JSON
        query: dict[str, Any] = {
            "labelSelector": labels,
            "fieldSelector": fields,
            "limit": min(limit or PAGE_SIZE, PAGE_SIZE),
        }
        objects: list[Object] = []
        while True:
            try:
                page = self.json(Request("GET", resource.path(namespace), action, query, accept=accept))
            except ApiError as error:
                if error.status != HTTPStatus.GONE or not query.get("continue"):
                    raise
                # The snapshot behind the pages has expired. One unpaged list cannot lose that race again.
                objects, query = [], {**query, "continue": None, "limit": None}
                continue
            objects += [_typed(item, resource) for item in page.get("items") or []]
            metadata = page.get("metadata") or {}
            query["continue"] = metadata.get("continue")
            if not query["continue"] or (limit and len(objects) >= limit):
                return Listing(objects[:limit], metadata.get("resourceVersion", ""))

    def json(self, request: Request, deadline: Deadline | None = None) -> Object:
        content = self.send(request, deadline).content
        try:
            return dict(json.loads(content))
        except (ValueError, TypeError):
            problem = f"{self.transport.server} did not answer like a Kubernetes API server"
            raise Failure("UnexpectedReply", f"Cannot {request.action}: {problem}. Check the address.") from None

    def _refusal(self, response: Response, request: Request) -> ApiError:
        return refusal(response.status, response.content, request.action)

    def _is_retryable(self, error: ApiError) -> bool:
        return is_retryable(error)

    def _attempt(self, request: Request, deadline: Deadline, patience: float, rejected: bool) -> Response:
        response = super()._attempt(request, deadline, patience, rejected)
        for warning in response.headers.getlist("Warning"):
            self.warn(warning.partition(' "')[2].removesuffix('"').replace('\\"', '"'))
        return response


def _typed(obj: Object, resource: APIResource) -> Object:
    """The items of a list, and metadata-only replies, do not say what they are."""
    return {**obj, "apiVersion": resource.api_version, "kind": resource.kind}
