"""Bring the objects of one `k8s_resource` task to their state."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ..cluster.discovery import defined_by
from ..errors import Failure, InvalidArguments, UnknownKind, WrongVersion
from ..kube import selectors
from ..kube.objects import CRD, APIResource, Ref
from ..manifests.load import Manifest
from ..manifests.redact import secret_values
from ..session import Session
from .plan import FOUNDATIONS, Planned, Planner, located
from .present import await_established, write_planned
from .report import Report
from .writer import Strategy, Writer


class Reconciliation:
    def __init__(self, session: Session, params: dict[str, Any], report: Report) -> None:
        self._session = session
        self._params = params
        self._report = report
        self._writer = Writer(session.client, session.check_mode)
        self._selector = selectors.for_labels(params["label_selectors"])
        self.count = 0
        self.selected = False

    def ensure(self, manifests: list[Manifest], strategy: Strategy) -> None:
        session = self._session
        planner = Planner(session.client, session.discovery, manifests)
        self.count = len(manifests)
        work: dict[int, Planned] = {}
        new_kinds: list[APIResource] = []
        for position, manifest in enumerate(manifests):
            if not selectors.matches(self._selector, manifest.obj):
                self._report.skip(position, f"{manifest.origin}: filtered out by label_selectors.")
                continue
            with self._tolerating(position):
                work[position] = planner.plan(
                    manifest, self._params["append_hash"], assume_custom_kinds=session.check_mode
                )
                session.secrets.update(secret_values(work[position].obj))

        for position, planned in sorted(work.items(), key=lambda item: item[1].ref.kind not in FOUNDATIONS):
            if not planned.served:
                session.warn(f"The cluster has no kind {planned.ref.kind} yet, so {planned.ref} was not checked.")
            with self._tolerating(position, planned.origin):
                change = write_planned(self._writer, planned, strategy, new_kinds)
                if change.changed and change.ref.kind == CRD:
                    new_kinds += defined_by(planned.obj)
                self._report.add(position, change)
                if change.after is None:
                    session.warn(f"{planned.ref} does not exist, and state: patched does not create it.")
                await_established(self._writer, change)

    def remove(self, manifests: list[Manifest]) -> None:
        planner = Planner(self._session.client, self._session.discovery, manifests)
        refs: dict[int, Ref] = {}
        for manifest in manifests:
            position = self.count
            self.count += 1
            with self._tolerating(position):
                try:
                    found = self._doomed(manifest, planner)
                except WrongVersion:
                    raise
                except UnknownKind as unknown:
                    self._session.warn(f"Nothing to delete. {unknown.msg}")
                    self._report.skip(position, unknown.msg, method="delete")
                    continue
                refs.update(enumerate(found, position))
                self.count = position + len(found)

        options = _given(self._params["delete_options"] or {})
        for position, ref in sorted(refs.items(), key=lambda item: item[1].kind in FOUNDATIONS):
            with self._tolerating(position):
                change = self._writer.delete(ref, options, lambda live: selectors.matches(self._selector, live))
                if change.after and not selectors.matches(self._selector, change.after):
                    self._report.skip(position, f"{ref}: filtered out by label_selectors.", method="delete")
                else:
                    self._report.add(position, change)

    def _doomed(self, manifest: Manifest, planner: Planner) -> list[Ref]:
        obj, metadata = manifest.obj, manifest.obj["metadata"]
        if metadata.get("name") is not None:
            return [planner.plan(manifest, self._params["append_hash"]).ref]
        if not (self._selector or self._params["delete_all"]):
            raise InvalidArguments(f"Say which {obj['kind']} to delete: give name, label_selectors or delete_all.")
        kind = self._session.discovery.resolve(obj["kind"], obj.get("apiVersion"))
        if kind.namespaced and metadata.get("namespace") is None:
            raise InvalidArguments(
                f"Deleting {kind.plural} by label_selectors or delete_all needs an explicit namespace."
            )
        self.selected = True
        listing = self._session.client.list(kind, metadata.get("namespace"), self._selector, metadata_only=True)
        return [Ref.of(kind, found) for found in listing.objects]

    @contextlib.contextmanager
    def _tolerating(self, position: int, origin: str = "options") -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            located(failure, origin)
            if not self._params["continue_on_error"] or isinstance(failure, InvalidArguments):
                raise
            self._session.warn(failure.msg)
            self._report.tolerate(position, failure)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _given(value) if isinstance(value, dict) else value for key, value in options.items() if value is not None
    }
