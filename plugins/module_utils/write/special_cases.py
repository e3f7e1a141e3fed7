"""What Kubernetes needs beyond the manifest for an update to mean what it says. Every strategy consults this table.

A rule only names the fields to keep or to remove. Each strategy does that in its own way.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from ..health.rollouts import REVISION
from ..kube.messages import api_error
from ..kube.objects import CRD, Object, Ref, dig, is_built_in, mappings
from ..manifests import three_way
from ..manifests.config_hash import MARK_PREFIX, VERSION_ANNOTATION
from ..manifests.fields import ABSENT, ItemPath, Named, item_at, with_item
from ..manifests.ownership import owners_of


@dataclass(frozen=True)
class Update:
    """The facts about one update that a rule may use.

    `removes` says whether the strategy would remove a field that the manifest does not set.
    """

    ref: Ref
    desired: Object
    live: Object
    manager: str
    removes: Callable[[ItemPath], bool]
    null_removes: bool
    keeps_undeclared: bool

    def drops(self, *path: str) -> bool:
        """Return whether the update would remove a live field to which the manifest gives no value."""
        return item_at(self.desired, path) is None and item_at(self.live, path) is not None and self.removes(path)


class Adjustment(NamedTuple):
    """A field that must keep its live value or, if `keep` is false, must be removed."""

    path: ItemPath
    keep: bool


Rule = Callable[[Update], Iterator[Adjustment]]


def adjustments_for(update: Update) -> list[Adjustment]:
    """Return the adjustments from the rules for the object's kind, and from the replica rule for all kinds."""
    rules = (*_RULES.get((update.ref.group, update.ref.kind), ()), _replicas)
    return [adjustment for rule in rules for adjustment in rule(update)]


def adjusted(obj: Object, live: Object, adjustments: list[Adjustment]) -> Object:
    """Return the object with the live values of the fields to keep, and with null for the fields to remove."""
    for path, keep in adjustments:
        obj = with_item(obj, path, item_at(live, path) if keep else None)
    return obj


def _rolling_update_default(field: str, update: Update) -> Iterator[Adjustment]:
    """Remove `rollingUpdate` when the manifest switches to another type of update strategy.

    The server fills in that field itself, and refuses another type for as long as it is there.
    """
    desired, live = (dig(obj, "spec", field) for obj in (update.desired, update.live))
    switches = dig(desired, "type") not in (None, "RollingUpdate", dig(live, "type"))
    if switches and dig(live, "rollingUpdate") and not dig(desired, "rollingUpdate"):
        yield Adjustment(("spec", field, "rollingUpdate"), keep=False)


def _service_account_alias(template: tuple[str, ...], update: Update) -> Iterator[Adjustment]:
    """Remove `serviceAccountName`, or both it and its old alias, where the live value would undo a change.

    The server fills in the two fields from each other, which undoes a change to only one.
    """
    name, alias = ((*template, "spec", field) for field in ("serviceAccountName", "serviceAccount"))
    current = item_at(update.live, name)
    if not current or item_at(update.desired, name):
        return
    if item_at(update.desired, alias):
        if item_at(update.desired, alias) != current:
            yield Adjustment(name, keep=False)
    elif any(item_at(update.desired, path) == "" or update.drops(*path) for path in (name, alias)):
        yield from (Adjustment(path, keep=False) for path in (name, alias))


def _headless_service(update: Update) -> Iterator[Adjustment]:
    """Raise an error if the manifest would give a headless Service a cluster IP.

    The server puts back a clusterIP that is left out, and so would accept a change that it does not make.
    """
    is_dropped = update.drops("spec", "clusterIP") or dig(update.desired, "spec", "clusterIP") == ""
    needs_one = dig(update.desired, "spec", "type") != "ExternalName"
    if is_dropped and needs_one and dig(update.live, "spec", "clusterIP") == "None":
        status = {"kind": "Status", "message": "spec.clusterIP is immutable, so a headless Service cannot get one"}
        raise api_error(HTTPStatus.UNPROCESSABLE_ENTITY, json.dumps(status).encode(), f"update {update.ref}")
    yield from ()


def _aggregated_rules(update: Update) -> Iterator[Adjustment]:
    """Keep an aggregated ClusterRole's rules, which a controller fills in. Manifests usually have an empty list."""
    stays = update.live.get("aggregationRule") and not update.drops("aggregationRule")
    if (update.desired.get("aggregationRule") or stays) and ("rules" in update.desired or update.drops("rules")):
        yield Adjustment(("rules",), keep=True)


def _placeholders(paths: Sequence[ItemPath], update: Update) -> Iterator[Adjustment]:
    """Keep each of these fields if the manifest has an empty value and another field manager has filled it in."""
    # The last is a line break in base64, which some generators use because the field may not be empty.
    empty = ("", [], "Cg==", *(() if update.null_removes else (None,)))
    for path in paths:
        is_filled_in = any(entry.get("manager") != update.manager for entry in owners_of(update.live, path))
        if is_filled_in and item_at(update.desired, path, ABSENT) in empty:
            yield Adjustment(path, keep=True)


def _injected_ca(update: Update) -> Iterator[Adjustment]:
    names = [Named(str(webhook.get("name"))) for webhook in mappings(update.desired.get("webhooks"))]
    return _placeholders([("webhooks", name, "clientConfig", "caBundle") for name in names], update)


def _issued_credentials(update: Update) -> Iterator[Adjustment]:
    """Keep what a controller issued: all of a token Secret's data, and the TLS keys that the manifest leaves empty."""
    keys = {"kubernetes.io/tls": ("tls.crt", "tls.key", "ca.crt"), TOKEN_SECRET: ("token", "ca.crt", "namespace")}
    paths = [("data", key) for key in keys.get(str(update.live.get("type")), ())]
    yield from _placeholders(paths, update)
    if update.live.get("type") == TOKEN_SECRET and not update.null_removes:
        yield from _assigned([*paths, ("metadata", "annotations", "kubernetes.io/service-account.uid")], update)


def _assigned(paths: Sequence[tuple[str, ...]], update: Update) -> Iterator[Adjustment]:
    """Keep each of these fields that the update would drop. The cluster assigns them, and a replacement needs them."""
    return (Adjustment(path, keep=True) for path in paths if update.drops(*path))


def _generated_selector(update: Update) -> Iterator[Adjustment]:
    names = [f"{prefix}{name}" for prefix in ("", "batch.kubernetes.io/") for name in ("controller-uid", "job-name")]
    labels = [(*holder, "metadata", "labels", name) for holder in ((), _TEMPLATE) for name in names]
    return _assigned([] if dig(update.live, "spec", "manualSelector") else [("spec", "selector"), *labels], update)


def _replicas(update: Update) -> Iterator[Adjustment]:
    """Keep the live replica count when the manifest stops setting it.

    The count would otherwise fall back to its default, which stops pods and can delete their PVCs.
    """
    count, is_custom = dig(update.live, "spec", "replicas"), not is_built_in(update.ref.group)
    is_harmless = update.null_removes if is_custom else count == 1
    is_dropped = update.drops("spec", "replicas") or item_at(update.desired, ("spec", "replicas"), ABSENT) is None
    if update.keeps_undeclared and isinstance(count, int) and is_dropped and not is_harmless:
        yield Adjustment(("spec", "replicas"), keep=True)


def _default_volume_source(template: tuple[str, ...], update: Update) -> Iterator[Adjustment]:
    """Remove a volume's default `emptyDir` when the manifest gives the volume another source.

    The server makes a volume without a source an emptyDir, and then refuses another source beside that.
    """
    volumes = (*template, "spec", "volumes")
    for volume in mappings(item_at(update.desired, volumes)):
        path: ItemPath = (*volumes, Named(str(volume.get("name"))), "emptyDir")
        sources = {key for key, value in volume.items() if value is not None} - {"name"}
        if sources and "emptyDir" not in sources and item_at(update.live, path) == {}:
            yield Adjustment(path, keep=False)


def _restart_marks(update: Update) -> Iterator[Adjustment]:
    """Keep what restart_consumers has put on a workload: the restarts that are due, and the last one that was made."""
    due = [key for key in dig(update.live, "metadata", "annotations") or () if key.startswith(MARK_PREFIX)]
    paths = [("metadata", "annotations", key) for key in due]
    return _assigned([*paths, (*_TEMPLATE, "metadata", "annotations", VERSION_ANNOTATION)], update)


TOKEN_SECRET = "kubernetes.io/service-account-token"
_TEMPLATE = ("spec", "template")
# Kubernetes before 1.27 sets this annotation.
_JOB_TRACKING = ("metadata", "annotations", "batch.kubernetes.io/job-tracking")
_BINDING_ANNOTATIONS = [
    ("metadata", "annotations", f"pv.kubernetes.io/{name}") for name in ("bind-completed", "bound-by-controller")
]
_POD_RULES = (_service_account_alias, _default_volume_source)
_POD_TEMPLATE_RULES: list[Rule] = [partial(rule, _TEMPLATE) for rule in _POD_RULES]
_RULES: dict[tuple[str, str], tuple[Rule, ...]] = {
    ("", "PersistentVolumeClaim"): (
        partial(_placeholders, [("spec", "volumeName")]),
        partial(_assigned, [("spec", "volumeName"), ("spec", "storageClassName"), *_BINDING_ANNOTATIONS]),
    ),
    ("", "ReplicationController"): (*_POD_TEMPLATE_RULES,),
    ("", "Secret"): (_issued_credentials,),
    ("", "Service"): (_headless_service,),
    ("", "ServiceAccount"): (partial(_placeholders, [("secrets",)]),),
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"): (_injected_ca,),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"): (_injected_ca,),
    ("apiextensions.k8s.io", CRD): (
        partial(_placeholders, [("spec", "conversion", "webhook", "clientConfig", "caBundle")]),
    ),
    ("apiregistration.k8s.io", "APIService"): (partial(_placeholders, [("spec", "caBundle")]),),
    ("apps", "DaemonSet"): (partial(_rolling_update_default, "updateStrategy"), *_POD_TEMPLATE_RULES, _restart_marks),
    ("apps", "Deployment"): (
        partial(_rolling_update_default, "strategy"),
        partial(_assigned, [("metadata", "annotations", REVISION)]),
        *_POD_TEMPLATE_RULES,
        _restart_marks,
    ),
    ("apps", "ReplicaSet"): (*_POD_TEMPLATE_RULES,),
    ("apps", "StatefulSet"): (partial(_rolling_update_default, "updateStrategy"), *_POD_TEMPLATE_RULES, _restart_marks),
    ("batch", "CronJob"): tuple(partial(rule, ("spec", "jobTemplate", *_TEMPLATE)) for rule in _POD_RULES),
    ("batch", "Job"): (_generated_selector, partial(_assigned, [_JOB_TRACKING]), *_POD_TEMPLATE_RULES),
    ("rbac.authorization.k8s.io", "ClusterRole"): (_aggregated_rules,),
}

# The lists that a strategic merge patch merges by their first key alone, though that need not be unique.
_LIST_KEYS = {
    "env": ("name",),
    "hostAliases": ("ip",),
    "ports": ("containerPort", "protocol"),
    "topologySpreadConstraints": ("topologyKey", "whenUnsatisfiable"),
}


def ambiguous_lists(patch: Object, live: Object, path: ItemPath = ()) -> Iterator[tuple[ItemPath, list[Object]]]:
    """Yield the path and the merged items of each list that a strategic merge patch would merge wrongly."""
    for field, value in patch.items():
        current, items = live.get(field), mappings(value)
        if isinstance(value, dict) and isinstance(current, dict) and "$patch" not in value:
            yield from ambiguous_lists(value, current, (*path, field))
        elif items and items == value and mappings(current) and not any("$patch" in item for item in items):
            is_service = (*path, field) == ("spec", "ports")
            keys = ("port", "protocol") if is_service else _LIST_KEYS.get(field)
            if keys and _is_ambiguous(keys, items, mappings(current)):
                yield (*path, field), three_way.merged_by_key(keys, items, mappings(current))
            elif field in ("containers", "initContainers"):
                for item in items:
                    name = Named(str(item.get("name")))
                    if twin := item_at(current, (name,)):
                        yield from ambiguous_lists(item, twin, (*path, field, name))


def _is_ambiguous(keys: Sequence[str], desired: list[Object], live: list[Object]) -> bool:
    if not all(isinstance(item.get(keys[0]), (str, int)) for item in (*desired, *live)):
        return False
    ours, theirs = ({item[keys[0]]: item for item in items} for items in (desired, live))
    # An entry with another protocol, but the same name or none, is a change to the existing entry.
    return (len(ours), len(theirs)) != (len(desired), len(live)) or any(
        three_way.key_of({**twin, **item}, keys) != three_way.key_of(twin, keys)
        and item.get("name", twin.get("name")) != twin.get("name")
        for key, item in ours.items()
        if (twin := theirs.get(key))
    )
