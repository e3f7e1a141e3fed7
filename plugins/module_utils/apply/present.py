"""Write planned objects, also where one of them depends on another that is only now being created."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus

from ..errors import ApiError, Failure
from ..health.check import health_of
from ..http.retry import Deadline
from ..kube.objects import CRD, APIResource, dig, is_built_in
from ..manifests import three_way
from .change import Change
from .plan import Planned
from .writer import Strategy, Writer

_SCHEMA_LAG_SECONDS = 1
_MISSING_PREREQUISITE = re.compile(
    r'^namespaces "(?P<Namespace>[^"]+)" not found|serviceaccount "(?P<ServiceAccount>[^"]+)" not found'
    r'|no PriorityClass with name (?P<PriorityClass>\S+)|RuntimeClass "(?P<RuntimeClass>[^"]+)" not found'
    r'|(?:\broles\.rbac\S+ "(?P<Role>[^"]+)"|clusterroles\.rbac\S+ "(?P<ClusterRole>[^"]+)") not found'
)

# Whether a dry run may pass over the lack of this kind and name.
Excuse = Callable[[str, str], bool]


def write_planned(writer: Writer, planned: Planned, strategy: Strategy, new_kinds: list[APIResource]) -> Change:
    change = with_prerequisites(writer, planned, new_kinds, lambda: writer.write(planned.ref, planned.obj, strategy))
    return change if strategy.may_create or change.before else replace(change, after=None)


def with_prerequisites(
    writer: Writer,
    planned: Planned,
    new_kinds: list[APIResource],
    write: Callable[[], Change],
    is_coming: Excuse = lambda _kind, _name: True,
) -> Change:
    """`new_kinds` are those whose definitions this task creates or changes."""
    is_new_kind = planned.ref.resource in new_kinds
    deadline = Deadline(writer.client.request_timeout)
    while planned.served:
        try:
            return write()
        except ApiError as error:
            missing = _MISSING_PREREQUISITE.search(error.explanation)
            lacks_prerequisite = (
                missing and missing.lastgroup and is_coming(missing.lastgroup, missing[missing.lastgroup])
            )
            # A definition is served a moment after it is made, also when another run made it.
            is_custom = is_new_kind or not is_built_in(planned.ref.group)
            lacks_kind = is_custom and error.status == HTTPStatus.NOT_FOUND and not missing
            old_schema = is_new_kind and error.reason in ("BadRequest", "Invalid")
            if writer.dry_run and (lacks_prerequisite or (lacks_kind and is_new_kind) or old_schema):
                break
            if not ((lacks_kind or (old_schema and deadline.elapsed < _SCHEMA_LAG_SECONDS)) and deadline.pause()):
                raise
    # The server cannot dry-run what rests on a change that this same check run has only pretended to make.
    if live := planned.served and writer.client.get(planned.ref):
        return Change(planned.ref, "update", live, three_way.merged(planned.obj, live))
    return Change(planned.ref, "create", None, planned.obj)


def await_established(writer: Writer, change: Change) -> None:
    """A definition's resources can be written only once it is established."""
    if change.ref.kind != CRD or writer.dry_run:
        return
    deadline, definition = Deadline(writer.client.request_timeout), change.after
    while definition and not dig(definition, "metadata", "deletionTimestamp"):
        health = health_of(definition)
        if health.state == "ready":
            return
        if health.state == "failed" or not deadline.pause():
            raise Failure(health.reason, f"{change.ref} is not established: {health.message}")
        definition = writer.client.get(change.ref)
