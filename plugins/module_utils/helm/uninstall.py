"""Make a stored manifest one that Helm can uninstall, and that spares the objects which are to stay."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable

from ..cluster.session import Session
from ..errors import InvalidArguments, UnknownKind
from ..kube.objects import Object, Ref, dig, group_and_kind, is_built_in
from ..manifests.fields import with_item
from ..manifests.marks import HELM_POLICY
from .objects import ReleaseObjects
from .storage import Revision

_POLICY = ("metadata", "annotations", HELM_POLICY)


def in_served_versions(session: Session, objects: ReleaseObjects, revision: Revision) -> Revision:
    """Helm deletes nothing if the cluster lacks one kind. So give that a version that is served, or leave it out."""

    def served(obj: Object) -> Object | None:
        if objects.ref_to(obj):
            return obj
        group, kind = group_and_kind(obj)
        with contextlib.suppress(UnknownKind, InvalidArguments):
            resource = session.discovery.resolve(kind if is_built_in(group) else f"{kind}.{group}")
            moved = {**obj, "apiVersion": resource.api_version}
            # Another group's kind of that name is another thing.
            if is_built_in(group) == is_built_in(resource.group) and objects.ref_to(moved):
                return moved
        return None

    return _rewritten(revision, served)


def has_policy(obj: Object) -> bool:
    """Whether `helm uninstall` spares an object of its manifest, which it does whatever the policy says."""
    return dig(obj, *_POLICY) is not None


def keeping(objects: ReleaseObjects, revision: Revision, kept: set[Ref]) -> Revision:
    """`helm uninstall` reads the policy only from the manifest, so write it there."""

    def marked(obj: Object) -> Object:
        return with_item(obj, _POLICY, "keep") if objects.ref_to(obj) in kept and not has_policy(obj) else obj

    return _rewritten(revision, marked)


def _rewritten(revision: Revision, rewrite: Callable[[Object], Object | None]) -> Revision:
    """Return the revision itself if nothing changes. Otherwise the other documents keep their text."""
    texts, is_changed = [], False
    for text, objects in revision.parts:
        new = [found for found in map(rewrite, objects or []) if found]
        is_changed |= (differs := new != (objects or []))
        texts += [f"\n{json.dumps(obj)}\n" for obj in new] if differs else [text]
    manifest = "".join(f"---{text}" for text in texts)
    return Revision({**revision.body, "manifest": manifest}, revision.record) if is_changed else revision
