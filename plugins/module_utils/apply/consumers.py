"""Restart the workloads that use a ConfigMap or Secret whose content a task changes.

Before the write, each of them is marked with the object's version. The restart removes the mark, so one that is still
there tells the next run what an interrupted one has left undone. Nothing is derived from the content.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from functools import partial

from ..health.rollouts import ROLLING_KINDS
from ..kube.objects import APIResource, Object, Ref, dig, is_terminating
from ..manifests.config_hash import CONFIGS, VERSION_ANNOTATION, references
from ..parallel import in_parallel
from ..write.report import Change
from ..write.writer import Attempt, Writer
from .context import ApplyContext

# Not ours, so that no apply of the workload removes what it sets.
_MANAGER = "windlass-restart"
_MARK_PREFIX = "restart.windlass.cluster/"
_WORKLOADS = [APIResource("apps/v1", kind, f"{kind.lower()}s", namespaced=True) for kind in ROLLING_KINDS]


@dataclass(frozen=True)
class _Consumer:
    """`marks` has, for each object that it may have outdated content of, the version before the change."""

    ref: Ref
    obj: Object
    marks: dict[Ref, str]


def is_config(ref: Ref) -> bool:
    return (ref.group, ref.kind) in CONFIGS


class Consumers:
    """Marks the workloads that use a ConfigMap or Secret before it changes, and restarts the marked ones afterwards."""

    def __init__(self, context: ApplyContext) -> None:
        self._session = context.session
        self._writer = Writer(context.session.client, context.session.check_mode)
        self._in_order = not context.options.staged
        self._restarted = context.restarted
        self._consumers: list[_Consumer] = []
        self._coming: set[Ref] = set()

    def mark(self, coming: list[Change]) -> None:
        """Mark the consumers of these changes. A workload that may not be patched fails the task before any write."""
        configs = {
            (change.ref.kind, change.ref.namespace, change.ref.name): change
            for change in coming
            if is_config(change.ref)
        }
        self._coming = {
            change.ref
            for change in configs.values()
            if change.after and _content(change.before) != _content(change.after)
        }
        scopes = [(resource, namespace) for namespace in {key[1] for key in configs} for resource in _WORKLOADS]
        self._consumers = []
        for (resource, namespace), listing in zip(
            scopes, in_parallel(lambda scope: self._session.client.list(*scope), scopes)
        ):
            for obj in (obj for obj in listing.objects if not is_terminating(obj)):
                keys = {(kind, namespace, name) for kind, name in references(dig(obj, "spec", "template", "spec"))}
                used = [configs[key] for key in keys & configs.keys()]
                marks = {change.ref: _version(change.before) for change in used if change.ref in self._coming}
                marks.update(
                    {
                        change.ref: old
                        for change in used
                        if (old := dig(obj, "metadata", "annotations", _key(change.ref)))
                    }
                )
                if used:
                    self._consumers.append(_Consumer(Ref.of(resource, obj), obj, marks))
        if not self._session.check_mode:
            in_parallel(self._mark, [consumer for consumer in self._consumers if consumer.marks])

    def restart(self, written: list[Change]) -> list[Change]:
        """Restart the marked workloads. Return those to wait for, including the ones that an earlier run restarted."""
        configs = list({ref for consumer in self._consumers for ref in consumer.marks})
        found = in_parallel(partial(self._session.client.get, metadata_only=True), configs)
        versions = {ref: _version(obj) for ref, obj in zip(configs, found)}
        if self._session.check_mode:
            versions.update(dict.fromkeys(self._coming, "to come"))
        positions = {change.ref: position for position, change in enumerate(written)}
        rolled = {
            change.ref
            for change in written
            if dig(change.before, "spec", "template") != dig(change.after, "spec", "template")
        }

        def restart(consumer: _Consumer) -> Change:
            outdated = [ref for ref, old in consumer.marks.items() if versions[ref] not in (old, _version(None))]
            if consumer.ref in rolled:
                # Its new pods have what was written before it, which in stages is every ConfigMap and Secret.
                later = [ref for ref in outdated if positions.get(ref, 0) > positions[consumer.ref]]
                outdated = later if self._in_order else []
            return self._restart(consumer, sorted(versions[ref] for ref in outdated))

        return [
            change
            for change in in_parallel(restart, self._consumers)
            if dig(change.after, "spec", "template", "metadata", "annotations", VERSION_ANNOTATION)
            and not dig(change.after, "spec", "paused")
        ]

    def _mark(self, consumer: _Consumer) -> None:
        self._patch(
            consumer.ref, {"metadata": {"annotations": {_key(ref): old for ref, old in consumer.marks.items()}}}
        )

    def _restart(self, consumer: _Consumer, versions: list[str]) -> Change:
        ref, obj = consumer.ref, consumer.obj
        if not consumer.marks:
            return Change(ref, "", obj, obj)
        patch: Object = {"metadata": {"annotations": dict.fromkeys(map(_key, consumer.marks))}}
        if versions:
            # The same for two runs that write the same change, so that it rolls once.
            patch["spec"] = {
                "template": {"metadata": {"annotations": {VERSION_ANNOTATION: _short_hash(" ".join(versions))}}}
            }
        change = self._patch(ref, patch)
        if change.after and dig(change.before, "spec", "template") != dig(change.after, "spec", "template"):
            self._restarted.append(ref)
            if dig(obj, "spec", "paused") or dig(obj, "spec", "updateStrategy", "type") == "OnDelete":
                self._session.warn(
                    f"{ref} is paused or has the strategy OnDelete, so its pods stay as they are for now."
                )
        return change

    def _patch(self, ref: Ref, patch: Object) -> Change:
        def write(attempt: Attempt) -> Object | None:
            return attempt.live and replace(attempt, version=None).patch(patch, verb="restart", fieldManager=_MANAGER)

        return self._writer.retry_on_conflict(ref, write)


def _content(obj: Object | None) -> list[Object] | None:
    return [obj.get("data") or {}, obj.get("binaryData") or {}] if obj else None


def _version(obj: Object | None) -> str:
    return str(dig(obj, "metadata", "resourceVersion") or "absent")


def _key(config: Ref) -> str:
    return f"{_MARK_PREFIX}{config.kind.lower()}-{_short_hash(config.name)}"


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
