"""Report which of a release's hooks run, and how they differ from those of the last revision."""

from __future__ import annotations

from typing import Any

from ..kube.objects import APIResource, Object, Ref, dig
from ..write.report import Change, View
from .objects import ReleaseObjects, identity_of
from .storage import Revision, events_during


def hooks_result(
    objects: ReleaseObjects, old: Revision | None, new: Revision, action: str | None, view: View
) -> tuple[list[str], list[dict[str, Any]]]:
    """Return the names of the hooks that an action runs, and a diff for each that runs or has changed.

    `action` is install, upgrade or delete, or None if no hook runs.
    """
    before, after = ({identity_of(hook): hook for hook in found.hooks} if found else {} for found in (old, new))
    events_of = {identity_of(hook): events for found in (old, new) if found for hook, events in found.hooks_with_events}
    names, diffs = [], []
    for key in {**after, **before}:
        hook, events = after.get(key) or before[key], events_of[key]
        change = Change(_ref_to(objects, hook, new), "hook", before.get(key), after.get(key))
        due = events_during(action, events) if change.after else []
        title = f"{change.ref} (hook for {', '.join(events)})"
        diff = view.diff(change) if change.changed else {"before": {}, "after": {}}
        if due:
            names.append(str(change.ref))
            diff["prepared"] = f"{diff.get('prepared', '')}{change.ref} runs as a {' and a '.join(due)} hook.\n"
        if due or change.changed:
            diffs.append({**diff, "before_header": title, "after_header": title})
    return sorted(names), diffs


def _ref_to(objects: ReleaseObjects, hook: Object, revision: Revision) -> Ref:
    """Return a Ref for a hook, even if it has only a generateName, or a kind that the cluster does not have yet."""
    name = str(dig(hook, "metadata", "name") or dig(hook, "metadata", "generateName") or "unnamed")
    if ref := objects.ref_to({**hook, "metadata": {**(hook.get("metadata") or {}), "name": name}}):
        return ref
    resource = APIResource(str(hook.get("apiVersion")), str(hook["kind"]), "", namespaced=True)
    return Ref(resource, revision.body["namespace"], name.replace("/", "-").replace("%", "-"))
