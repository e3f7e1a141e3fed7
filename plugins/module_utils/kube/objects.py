"""API resources, references to objects, their paths, and readers for any object's metadata."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from ..errors import InvalidArguments

Object = dict[str, Any]

_BUILT_IN_GROUP = re.compile(
    r"[^.]*|(admissionregistration|apiextensions|apiregistration|authentication|authorization|certificates"
    r"|coordination|discovery|events|flowcontrol\.apiserver|networking|node|rbac\.authorization|resource"
    r"|scheduling|storage)\.k8s\.io"
)


def is_built_in(group: str) -> bool:
    """Return whether an API group is part of Kubernetes itself."""
    return bool(_BUILT_IN_GROUP.fullmatch(group))


def group_of(api_version: str) -> str:
    """Return the group of an apiVersion, which is empty for the core group."""
    return api_version.rpartition("/")[0]


def group_and_kind(obj: Object) -> tuple[str, str]:
    """Return an object's API group and kind, with an empty string for a missing value."""
    return group_of(str(obj.get("apiVersion", ""))), str(obj.get("kind", ""))


def path_segment(text: str, role: str) -> str:
    """Quote the text as exactly one URL path segment, so that it can never address anything wider.

    Raise InvalidArguments if it cannot be a segment. `role` says what the text is, for that message.
    """
    if not isinstance(text, str) or text.strip() in ("", ".", "..") or "/" in text or "%" in text:
        raise InvalidArguments(
            f"{text!r} is not a valid {role}: it must be text, not empty, '.' or '..', without '/' or '%'."
        )
    return quote(text, safe="")


def version_path(api_version: str) -> str:
    """Return the URL path of an API version, such as /api/v1 or /apis/apps/v1."""
    group, _slash, version = api_version.rpartition("/")
    prefix = f"/apis/{path_segment(group, 'API group')}" if group else "/api"
    return f"{prefix}/{path_segment(version, 'API version')}"


@dataclass(frozen=True)
class APIResource:
    """A kind in one API version, as discovery lists it."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool
    has_status: bool = field(default=True, compare=False)
    singular: str = field(default="", compare=False)
    short_names: tuple[str, ...] = field(default=(), compare=False)
    verbs: tuple[str, ...] = field(default=("get",), compare=False)

    @property
    def group(self) -> str:
        """The API group, which is empty for the core group."""
        return group_of(self.api_version)

    @property
    def readable(self) -> bool:
        """Whether the resource supports the verb `get`."""
        return "get" in self.verbs

    @property
    def is_review(self) -> bool:
        """Whether creating such an object only asks a question and stores nothing, as for a TokenReview."""
        return not self.readable and self.kind.endswith("Review")

    def path(self, namespace: str | None) -> str:
        """Return the URL path of the collection in a namespace, or in all namespaces for None."""
        scope = (
            f"/namespaces/{path_segment(namespace, 'namespace')}" if self.namespaced and namespace is not None else ""
        )
        return f"{version_path(self.api_version)}{scope}/{self.plural}"


CRD = "CustomResourceDefinition"
CONFIG_MAP = APIResource("v1", "ConfigMap", "configmaps", namespaced=True, has_status=False)
CONTROLLER_REVISION = APIResource("apps/v1", "ControllerRevision", "controllerrevisions", namespaced=True)
NODE = APIResource("v1", "Node", "nodes", namespaced=False)
CRON_JOB = APIResource("batch/v1", "CronJob", "cronjobs", namespaced=True)
JOB = APIResource("batch/v1", "Job", "jobs", namespaced=True)
POD = APIResource("v1", "Pod", "pods", namespaced=True)
SECRETS = APIResource("v1", "Secret", "secrets", namespaced=True)
SERVICE = APIResource("v1", "Service", "services", namespaced=True)
NAMESPACE = APIResource("v1", "Namespace", "namespaces", namespaced=False)
DEPLOYMENT = APIResource("apps/v1", "Deployment", "deployments", namespaced=True)
STATEFUL_SET = APIResource("apps/v1", "StatefulSet", "statefulsets", namespaced=True)
CLAIM = APIResource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
REPLICA_SET = APIResource("apps/v1", "ReplicaSet", "replicasets", namespaced=True)


@dataclass(frozen=True)
class Ref:
    """A reference to one object."""

    resource: APIResource
    namespace: str | None
    name: str

    def __post_init__(self) -> None:
        path_segment(self.name, "name")
        if self.resource.namespaced:
            path_segment(self.namespace or "", "namespace")

    @classmethod
    def of(cls, resource: APIResource, obj: Object) -> Ref:
        """Return a reference to an object, from the name and namespace in its metadata."""
        return cls(resource, obj["metadata"].get("namespace"), obj["metadata"]["name"])

    @property
    def kind(self) -> str:
        """The object's kind, such as Deployment."""
        return self.resource.kind

    @property
    def group(self) -> str:
        """The object's API group, which is empty for the core group."""
        return self.resource.group

    @property
    def identity(self) -> tuple[str, str, str | None, str]:
        """The group, kind, namespace and name: a key that is the same for every API version of the object."""
        return self.group, self.kind, self.namespace, self.name

    @property
    def path(self) -> str:
        """The object's URL path."""
        return f"{self.resource.path(self.namespace)}/{path_segment(self.name, 'name')}"

    def __str__(self) -> str:
        return describe(self.kind, self.namespace, self.name)


def describe(kind: str, namespace: str | None, name: str) -> str:
    """Return an object's name for a message: "Kind namespace/name", or "Kind name" without a namespace."""
    return f"{kind} {namespace}/{name}" if namespace else f"{kind} {name}"


def describe_object(obj: Object) -> str:
    """Return "Kind namespace/name" for a message, from the object's own fields."""
    return describe(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"])


def dig(obj: Any, *keys: str) -> Any:
    """Return the value at a path of keys in nested dicts, or None if a key is missing or a step is not a dict."""
    for key in keys:
        obj = obj.get(key) if isinstance(obj, dict) else None
    return obj


def mappings(value: Any) -> list[Object]:
    """Return the dicts in a list, or an empty list if the value is not a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def controller_of(obj: Object) -> Object:
    """Return the owner reference of the object's controller, or an empty dict if it has none."""
    return next((owner for owner in mappings(dig(obj, "metadata", "ownerReferences")) if owner.get("controller")), {})


def is_controlled_by(obj: Object, controller: Object | None) -> bool:
    """Return whether the object's controller reference has the UID of `controller`."""
    return controller_of(obj).get("uid") == uid_of(controller)


def has_ended(pod: Object) -> bool:
    """Return whether a pod's phase is Succeeded or Failed."""
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_terminating(obj: Object) -> bool:
    """Return whether the object is being deleted, that is, has a deletionTimestamp."""
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def uid_of(obj: Object | None) -> str | None:
    """Return the object's UID, or None if there is no object or it has no UID."""
    uid: str | None = dig(obj, "metadata", "uid")
    return uid
