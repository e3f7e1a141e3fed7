"""Rewrite a stored revision so that Helm can uninstall it, and skips the objects that must stay."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from dataclasses import replace

from ..cluster.session import Session
from ..errors import InvalidArguments, UnknownKind
from ..kube.objects import Object, Ref, dig, group_and_kind, is_built_in
from ..manifests.fields import with_item
from ..manifests.marks import HELM_POLICY
from .objects import ReleaseObjects
from .storage import Revision, parts_of

_POLICY = ("metadata", "annotations", HELM_POLICY)


def in_served_versions(session: Session, objects: ReleaseObjects, revision: Revision) -> Revision:
    """Return the revision with each object in an API version that the cluster serves, or left out if there is none.

    Helm deletes nothing if the cluster lacks even one kind of the manifest.
    """

    def served(obj: Object) -> Object | None:
        if objects.ref_to(obj) or not dig(obj, "metadata", "name"):
            return obj
        group, kind = group_and_kind(obj)
        with contextlib.suppress(UnknownKind, InvalidArguments):
            resource = session.discovery.resolve(kind if is_built_in(group) else f"{kind}.{group}")
            moved = {**obj, "apiVersion": resource.api_version}
            # A kind of the same name in another group is a different resource.
            if is_built_in(group) == is_built_in(resource.group) and objects.ref_to(moved):
                return moved
        return None

    body = {**revision.body, "manifest": _rewritten(revision.body.get("manifest") or "", served)}
    if hooks := revision.body.get("hooks"):
        rewritten = ({**hook, "manifest": _rewritten(hook["manifest"], served)} for hook in hooks)
        body["hooks"] = [hook for hook in rewritten if hook["manifest"]]
    return replace(revision, body=body)


def has_policy(obj: Object) -> bool:
    """Return whether a manifest has a resource policy. `helm uninstall` skips such an object whatever the value is."""
    return dig(obj, *_POLICY) is not None


def with_keep_policy(objects: ReleaseObjects, revision: Revision, kept: set[Ref]) -> Revision:
    """Return the revision with the resource policy `keep` on each of the `kept` objects.

    `helm uninstall` reads the policy only from the stored manifest, not from the live object.
    """

    def marked(obj: Object) -> Object:
        return with_item(obj, _POLICY, "keep") if objects.ref_to(obj) in kept and not has_policy(obj) else obj

    return replace(revision, body={**revision.body, "manifest": _rewritten(revision.body["manifest"], marked)})


def _rewritten(manifest: str, rewrite: Callable[[Object], Object | None]) -> str:
    """Rewrite each object. A document keeps its text unless it changes, or is a List.

    Helm reads the policy only at the top of a document. So a List's items become documents, and take the List's policy.
    """
    texts, is_changed = [], False
    for text, document, objects in parts_of(manifest):
        items = [
            with_item(obj, _POLICY, dig(document, *_POLICY)) if has_policy(document) else obj for obj in objects or ()
        ]
        new = [found for found in map(rewrite, items) if found]
        is_changed |= (differs := bool(objects) and new != [document])
        texts += [f"\n{json.dumps(obj)}\n" for obj in new] if differs else [text]
    return "".join(f"---{text}" for text in texts) if is_changed else manifest
