"""Dry runs of an object that needs another one, such as its Namespace, which does not exist yet."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from http import HTTPStatus

from ..cluster.client import Client
from ..cluster.session import Session
from ..errors import ApiError
from ..kube.messages import MISSING_PREREQUISITE, NOT_ABOUT_THE_MANIFEST
from ..kube.objects import Object, Ref, describe
from .strategies import try_creating


def lacks_prerequisite(session: Session, error: ApiError, ref: Ref, planned: Container[object] = ()) -> bool:
    """Return whether a dry run failed only for the lack of an object that a real run would have by then.

    `planned` has the kind, namespace and name of each object that the task itself creates. In check mode, any other
    missing object counts too, with a warning.
    """
    if not (missing := _missing_kind_and_name(error)):
        return False
    kind, name = missing
    keys = [
        (kind, ref.namespace, name),
        (kind, None, name),
        *([("Project", None, name)] if kind == "Namespace" else []),
    ]
    if (kind, name) == ("ServiceAccount", "default") or any(key in planned for key in keys):
        return True
    # In check mode an earlier task may only have pretended to create it.
    if session.check_mode:
        session.warn(f"There is no {kind} {name}. A real run fails unless an earlier task creates it.")
    return session.check_mode


def describe_prerequisite(error: ApiError, ref: Ref) -> str:
    """Name the missing object that made a dry run fail. Return an empty string if nobody has to create one."""
    kind, name = _missing_kind_and_name(error) or ("", "")
    if not kind or (kind, name) == ("ServiceAccount", "default"):
        return ""
    return describe(kind, ref.namespace if kind in ("ServiceAccount", "Role") else None, name)


def _missing_kind_and_name(error: ApiError) -> tuple[str, str] | None:
    found = MISSING_PREREQUISITE.search(error.explanation)
    return (found.lastgroup, found[found.lastgroup]) if found and found.lastgroup else None


def validate_in_default_namespace(client: Client, ref: Ref, obj: Object) -> None:
    """Dry-run a creation in the namespace `default`, and raise only an error that is about the manifest itself."""
    elsewhere = replace(ref, namespace="default")
    try:
        try_creating(client, elsewhere, obj)
    except ApiError as error:
        is_invalid = error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
        if is_invalid and not NOT_ABOUT_THE_MANIFEST.search(error.explanation):
            error.msg = error.msg.replace(str(elsewhere), str(ref))
            raise
