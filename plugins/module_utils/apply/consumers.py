"""Restart the workloads that use a ConfigMap or Secret whose content a task changes.

Before the write, each such workload gets a mark: an annotation that identifies the content that its pods have. The
restart removes the mark, so a mark that remains tells the next run which restart an interrupted run left undone.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..errors import Failure
from ..kube.objects import Object, Ref, dig, is_terminating, uid_of
from ..manifests.config_hash import CONFIGS, MARK_PREFIX, ROLLING_RESOURCES, VERSION_ANNOTATION, references
from ..manifests.fields import with_item
from ..manifests.naming import short_hash
from ..manifests.ownership import owners_of
from ..manifests.three_way import canonical
from ..parallel import in_parallel
from ..write.report import Change
from ..write.writer import Attempt, Writer
from .context import ApplyContext

# A separate field manager, so that applying the workload does not remove the annotations that a restart sets.
_MANAGER = "windlass-restart"
_MARK_COPIES_ANNOTATION = f"{MARK_PREFIX}due"


class _Mark(NamedTuple):
    """A ConfigMap or Secret as it was before a change. docs/operating.md describes this stored format.

    `template` is the hash of the workload's pod template at that time. Once that differs, new pods have the change.
    """

    version: str
    content: str = ""
    template: str = ""

    @classmethod
    def of(cls, config: Object | None) -> _Mark:
        """Return the mark for a ConfigMap or Secret as it is, or for a missing one.

        The UID goes into the hash, so that someone who may read only the workload cannot guess the content from it.
        """
        if not config:
            return cls("absent")
        return cls(
            str(dig(config, "metadata", "resourceVersion")), short_hash(canonical([uid_of(config), _content(config)]))
        )

    def is_outdated_by(self, config: Object | None) -> bool:
        """Return whether the ConfigMap or Secret exists, and differs from this mark in both version and content."""
        now = _Mark.of(config)
        return config is not None and now.version != self.version and now.content != self.content


@dataclass(frozen=True)
class _Consumer:
    """A workload that uses some of the task's ConfigMaps or Secrets.

    `marks` has those whose content may be outdated in its pods. `keys` are all the annotations to remove from it.
    """

    ref: Ref
    obj: Object
    marks: dict[Ref, _Mark]
    keys: list[str]


class Consumers:
    """Marks the workloads that use a ConfigMap or Secret before it changes, and restarts the marked ones afterwards."""

    def __init__(self, context: ApplyContext) -> None:
        self._session = context.session
        self._writer = Writer(context.session.client, context.session.check_mode)
        self._in_order = not context.options.staged
        self._restarted = context.restarted
        self._finished: set[Ref] = set()
        self._consumers: list[_Consumer] = []
        self._coming: dict[Ref, Change] = {}
        self._copies: dict[Ref, str] = {}

    def mark(self, coming: list[Change]) -> None:
        """Mark the consumers of these changes. A workload that may not be patched fails the task before any write."""
        configs = {
            (change.ref.kind, change.ref.namespace, change.ref.name): change.ref
            for change in coming
            if (change.ref.group, change.ref.kind) in CONFIGS
        }
        self._coming = {
            change.ref: change
            for change in coming
            if change.after and (change.ref.group, change.ref.kind) in CONFIGS
            if _content(change.before) != _content(change.after)
        }
        self._copies = {
            change.ref: copy
            for change in coming
            if (copy := dig(change.before, "metadata", "annotations", _MARK_COPIES_ANNOTATION))
        }
        scopes = [(resource, namespace) for namespace in {key[1] for key in configs} for resource in ROLLING_RESOURCES]
        listings = in_parallel(lambda scope: self._session.client.list(*scope), scopes)
        rollouts, self._consumers, self._finished = _Rollouts(coming, self._in_order), [], set()
        for (resource, namespace), listing in zip(scopes, listings):
            for obj in (obj for obj in listing.objects if not is_terminating(obj)):
                keys = {(kind, namespace, name) for kind, name in references(dig(obj, "spec", "template", "spec"))}
                if used := [configs[key] for key in keys & configs.keys()]:
                    self._consumers.append(self._consumer(Ref.of(resource, obj), obj, used, rollouts))
        if not self._session.check_mode:
            in_parallel(self._mark, [consumer for consumer in self._consumers if consumer.marks])
            for ref in self._copies:
                self._patch(ref, {"metadata": {"annotations": {_MARK_COPIES_ANNOTATION: None}}})

    def save_marks(self, written: list[Change]) -> None:
        """After a failure, copy the marks of the pending restarts to their ConfigMaps and Secrets.

        The copy is needed because `kubectl replace` drops the marks on a workload.
        """
        marks = defaultdict(list)
        for consumer in (consumer for consumer in self._consumers if consumer.ref not in self._finished):
            for ref, mark in consumer.marks.items():
                marks[ref].append(f"{uid_of(consumer.obj)}={'/'.join(mark)}")
        for ref in {*self._copies, *(change.ref for change in written if change.changed)} & marks.keys():
            with contextlib.suppress(Failure):
                self._patch(ref, {"metadata": {"annotations": {_MARK_COPIES_ANNOTATION: " ".join(marks[ref])}}})

    def restart(self, written: list[Change]) -> list[Change]:
        """Restart the marked workloads. Return the workloads to wait for, also any that an earlier run restarted."""
        refs = list({ref for consumer in self._consumers for ref in consumer.marks})
        configs = dict(zip(refs, in_parallel(self._session.client.get, refs)))
        if self._session.check_mode:
            for ref, change in self._coming.items():
                configs[ref] = with_item(change.after, ("metadata", "resourceVersion"), "to come")
        rollouts = _Rollouts(written, self._in_order)

        def restart(consumer: _Consumer) -> Change:
            outdated = [
                _Mark.of(configs[ref]).version
                for ref, mark in consumer.marks.items()
                if mark.is_outdated_by(configs[ref]) and not rollouts.is_after(consumer.ref, ref)
            ]
            return self._restart(consumer, sorted(outdated))

        return [
            change
            for change in in_parallel(restart, self._consumers)
            if dig(change.after, "spec", "template", "metadata", "annotations", VERSION_ANNOTATION)
            and not dig(change.after, "spec", "paused")
        ]

    def _consumer(self, ref: Ref, obj: Object, used: list[Ref], rollouts: _Rollouts) -> _Consumer:
        """Work out a workload's marks. A mark left by an interrupted run wins, since it says what the pods have."""
        marks = {}
        for config in used:
            change = self._coming.get(config)
            if mark := _due_mark(obj, config, self._copies.get(config, "")) or (change and _Mark.of(change.before)):
                # A template that the task writes before the change proves nothing.
                marks[config] = mark._replace(template="" if rollouts.is_before(ref, config) else _template_hash(obj))
        stored = dig(obj, "metadata", "annotations") or {}
        keys = [_key(config) for config in used if config in marks or _key(config) in stored]
        return _Consumer(ref, obj, marks, keys)

    def _mark(self, consumer: _Consumer) -> None:
        annotations = {_key(ref): "/".join(mark) for ref, mark in consumer.marks.items()}
        self._patch(consumer.ref, {"metadata": {"annotations": annotations}})

    def _restart(self, consumer: _Consumer, versions: list[str]) -> Change:
        """Remove the workload's marks and, in the same write, restart it if any of these versions is new to it."""
        ref, obj = consumer.ref, consumer.obj
        if not consumer.keys:
            return Change(ref, "", obj, obj)
        patch: Object = {"metadata": {"annotations": dict.fromkeys(consumer.keys)}}
        if versions:
            # The value is the same for two runs that write the same change, so that the workload rolls only once.
            patch["spec"] = {
                "template": {"metadata": {"annotations": {VERSION_ANNOTATION: short_hash(" ".join(versions))}}}
            }
        change = self._patch(ref, patch)
        self._finished.add(ref)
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


class _Rollouts:
    """The workloads to which a task gives a new pod template, and whether it does so before or after a config.

    A config is a ConfigMap or Secret. When objects are written in stages, every workload comes after every config.
    """

    def __init__(self, changes: list[Change], in_order: bool) -> None:
        self._positions = {change.ref: position for position, change in enumerate(changes)} if in_order else {}
        self._rolled = {
            change.ref
            for change in changes
            if change.after and dig(change.before, "spec", "template") != dig(change.after, "spec", "template")
        }

    def is_before(self, workload: Ref, config: Ref) -> bool:
        """Return whether the workload gets a new pod template before the config is written."""
        return workload in self._rolled and self._positions.get(workload, 0) < self._positions.get(config, 0)

    def is_after(self, workload: Ref, config: Ref) -> bool:
        """Return whether the workload gets a new pod template after the config is written."""
        return workload in self._rolled and not self.is_before(workload, config)


def _due_mark(workload: Object, config: Ref, copies: str) -> _Mark | None:
    """Return the workload's mark, or the config's copy of it, unless the pods have been replaced since.

    A mark that another field manager owns is ignored: `kubectl rollout undo` brings back an old revision's annotations,
    and an old mark with them.
    """
    path = ("metadata", "annotations", _key(config))
    is_ours = any(entry.get("manager") == _MANAGER for entry in owners_of(workload, path))
    text = dig(workload, *path) if is_ours else copies.partition(f"{uid_of(workload)}=")[2].partition(" ")[0]
    mark = _Mark(*text.split("/")[:3])
    return mark if text and mark.template in ("", _template_hash(workload)) else None


def _content(obj: Object | None) -> list[Object] | None:
    return [obj.get("data") or {}, obj.get("binaryData") or {}] if obj else None


def _template_hash(workload: Object) -> str:
    return short_hash(canonical(dig(workload, "spec", "template")))


def _key(config: Ref) -> str:
    return f"{MARK_PREFIX}{config.kind.lower()}-{short_hash(config.name)}"
