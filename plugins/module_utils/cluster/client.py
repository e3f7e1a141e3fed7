"""Requests to the API server."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from ..errors import ApiError, Failure
from ..http.client import JSON, HttpClient, Request, Response
from ..http.retry import Deadline
from ..kube import messages
from ..kube.objects import APIResource, Object, Ref, dig, version_path
from .transport import ClusterTransport

PAGE_SIZE = 500
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"
# For this long after a CRD has come or gone, discovery and the resource's own path may disagree.
_DISCOVERY_LAG_SECONDS = 2


@dataclass(frozen=True)
class Listing:
    """The objects of a list request, and the resourceVersion from which a watch can continue."""

    objects: list[Object]
    resource_version: str


class Client(HttpClient):
    """A client for the Kubernetes API server.

    A 404 counts as "absent" only if the API server itself confirms it, since a gateway in front can also answer 404.
    """

    service = "the cluster's API server"
    transport: ClusterTransport

    def __init__(
        self, transport: ClusterTransport, request_timeout: float, default_namespace: str, warn: Callable[[str], None]
    ) -> None:
        super().__init__(transport, request_timeout)
        self.default_namespace = default_namespace
        self._warn = warn

    def with_timeout(self, request_timeout: float) -> Client:
        """Return a client on the same transport with another request timeout, in seconds."""
        return Client(self.transport, request_timeout, self.default_namespace, self._warn)

    def without_warnings(self) -> Client:
        """Return a client on the same transport that drops the server's Warning headers."""
        return Client(self.transport, self.request_timeout, self.default_namespace, lambda _warning: None)

    def ref(self, resource: APIResource, namespace: str | None, name: str) -> Ref:
        """Return a reference to a named object, in the namespace that `scope` chooses."""
        return Ref(resource, self.scope(resource, namespace), name)

    def scope(self, resource: APIResource, namespace: str | None) -> str | None:
        """Return the namespace of a named object: the given one, else the default. None for a cluster-scoped kind."""
        if not resource.namespaced:
            return None
        return self.default_namespace if namespace is None else namespace

    def get(self, ref: Ref, metadata_only: bool = False) -> Object | None:
        """Return the object, or None if it does not exist or its kind is not served."""
        request = Request("GET", ref.path, f"read {ref}", accept=_METADATA_ONLY.format("") if metadata_only else JSON)

        def is_absent(error: ApiError) -> bool:
            return str(dig(error.body, "details", "name")).rpartition("/")[2] == ref.name or not self._serves(
                ref.resource
            )

        found = self._unless_absent(request, lambda reply: bool(dig(reply, "metadata", "name")), is_absent)
        return found and _with_kind(found, ref.resource)

    def get_existing(self, ref: Ref) -> Object:
        """Return the object, or raise the failure NotFound."""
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
        trim: Callable[[Object], Object] = lambda obj: obj,
    ) -> Listing:
        """List up to `limit` objects, following all pages. A `namespace` of None means all namespaces.

        `trim` is applied page by page, to save memory. A resource whose CRD has just been deleted has no objects.
        """
        action = f"list {resource.plural}" + (f" in {namespace}" if namespace and resource.namespaced else "")
        accept = _METADATA_ONLY.format("List") if metadata_only else JSON
        query: dict[str, Any] = {
            "labelSelector": labels,
            "fieldSelector": fields,
            "limit": min(limit or PAGE_SIZE, PAGE_SIZE),
        }
        objects: list[Object] = []
        while True:
            request = Request("GET", resource.path(namespace), action, query, accept=accept)
            try:
                page = self._unless_absent(request, _is_list, lambda _error: not self._serves(resource)) or {}
            except ApiError as error:
                if error.status != HTTPStatus.GONE or not query.get("continue"):
                    raise
                # The snapshot behind the pages has expired. One unpaged list cannot lose that race again.
                objects, query = [], {**query, "continue": None, "limit": None}
                continue
            objects += [trim(_with_kind(item, resource)) for item in page.get("items") or []]
            metadata = page.get("metadata") or {}
            query["continue"] = metadata.get("continue")
            if not query["continue"] or (limit and len(objects) >= limit):
                return Listing(objects[:limit], metadata.get("resourceVersion", ""))

    def api_resources(self, api_version: str, deadline: Deadline | None = None) -> Sequence[Object]:
        """Return the items of an API version's APIResourceList, or no items if the cluster lacks that version."""

        def is_absent(_error: ApiError) -> bool:
            # Every cluster has v1, so a 404 for it means a wrong address.
            return api_version != "v1" and not any(
                version["groupVersion"] == api_version
                for group in self.api_groups()["groups"]
                for version in group["versions"]
            )

        request = Request("GET", version_path(api_version), f"discover the kinds of {api_version}")
        found = self._unless_absent(request, lambda reply: dig(reply, "kind") == "APIResourceList", is_absent, deadline)
        return dig(found, "resources") or []

    def api_groups(self, accept: str = JSON) -> Object:
        """Return an APIGroupList or, if `accept` asks for it and the server has it, an APIGroupDiscoveryList."""
        request = Request("GET", "/apis", "discover the cluster's kinds", accept=accept)
        kinds = ("APIGroupList", "APIGroupDiscoveryList")
        return self._unless_absent(request, lambda reply: dig(reply, "kind") in kinds, lambda _error: False) or {}

    def server_version(self) -> Object:
        """Return the server's reply to /version, which has `gitVersion`."""
        request = Request("GET", "/version", "read the cluster's version")
        return dict(self.parse(request, lambda reply: bool(dig(reply, "gitVersion"))))

    def json(self, request: Request, deadline: Deadline | None = None) -> Object:
        """Send a request and return the object in the reply, which for a deletion may be a Status."""

        def is_valid(reply: Any) -> bool:
            is_object = dig(reply, "kind") and isinstance(dig(reply, "metadata"), dict)
            return bool(is_object) and (reply["kind"] != "Status" or reply.get("status") == "Success")

        return dict(self.parse(request, is_valid, deadline))

    def read(self, reply: Any, deadline: Deadline) -> Response:
        """Read the reply, and pass each of its Warning headers to `warn`."""
        for warning in reply.headers.getlist("Warning"):
            self._warn(warning.partition(' "')[2].removesuffix('"').replace('\\"', '"'))
        return super().read(reply, deadline)

    def _unless_absent(
        self,
        request: Request,
        is_valid: Callable[[Any], bool],
        is_absent: Callable[[ApiError], bool],
        deadline: Deadline | None = None,
    ) -> Object | None:
        """Return the parsed reply, or None after a 404 that `is_absent` confirms."""
        lag = Deadline(min(_DISCOVERY_LAG_SECONDS, self.request_timeout))
        while True:
            try:
                return dict(self.parse(request, is_valid, deadline))
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
                if is_absent(error):
                    return None
                if not (request.path.startswith("/apis/") and lag.pause()):
                    unexpected = self.unexpected_reply(request)
                    raise Failure(
                        unexpected.reason, f"{unexpected.msg} It answered 404.", status=error.status
                    ) from None

    def _serves(self, resource: APIResource) -> bool:
        return any(listed["name"] == resource.plural for listed in self.api_resources(resource.api_version))

    def _api_error(self, response: Response, request: Request) -> ApiError:
        return messages.api_error(response.status, response.content, request.action)

    def _is_retryable(self, error: ApiError) -> bool:
        return messages.is_retryable(error)


def _is_list(reply: Any) -> bool:
    return str(dig(reply, "kind")).endswith("List") and "metadata" in reply


def _with_kind(obj: Object, resource: APIResource) -> Object:
    """Return the object with apiVersion and kind, which list items and metadata-only replies do not tell."""
    return {**obj, "apiVersion": resource.api_version, "kind": resource.kind}
