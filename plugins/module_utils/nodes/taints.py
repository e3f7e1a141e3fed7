"""Change some of a node's taints, and keep the others."""

from __future__ import annotations

from dataclasses import replace

from ..errors import InvalidArguments
from ..kube.objects import Object, Ref, dig
from ..manifests.ownership import FIELD_MANAGER
from ..write.report import Change
from ..write.writer import Attempt, Writer

# Controllers set the taints with these prefixes from the node's state. If one were removed, pods would be scheduled on
# a node that cannot run them.
_KUBERNETES_PREFIXES = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")


def check_one_value_each(taints: list[Object]) -> None:
    """Raise InvalidArguments if the taints have two values for one key and effect. A node can hold only one."""
    values: dict[str, str] = {}
    for taint in taints:
        name, value = f"{taint['key']}:{taint['effect']}", taint.get("value", "")
        if values.setdefault(name, value) != value:
            raise InvalidArguments(
                f"The taint {name} is given with the values {values[name]!r} and {value!r}, and a node can have only "
                "one. Keep one of them, or use two keys."
            )


def updated_taints(live: list[Object], given: list[Object], state: str, exclusive: bool) -> list[Object]:
    """Return the node's `live` taints with the `given` ones added or, if `state` is absent, removed.

    A taint is identified by its key and effect, but the key is enough to remove it. `exclusive` also removes the taints
    that are not given, except Kubernetes' own.
    """

    def is_given(taint: Object) -> bool:
        return any(item["key"] == taint["key"] and item.get("effect") in (None, taint["effect"]) for item in given)

    if state == "absent":
        return [taint for taint in live if not is_given(taint)]
    kept = [
        taint for taint in live if not exclusive or is_given(taint) or taint["key"].startswith(_KUBERNETES_PREFIXES)
    ]
    taints = {(taint["key"], taint["effect"]): taint for taint in kept}
    for item in given:
        old = taints.get((item["key"], item["effect"]))
        if not old or old.get("value") != item.get("value"):
            taints[item["key"], item["effect"]] = item
    return list(taints.values())


def set_taints(writer: Writer, ref: Ref, given: list[Object], state: str, exclusive: bool) -> Change:
    """Add or remove the given taints on the node, as `updated_taints` describes, and return the change."""

    def write(attempt: Attempt) -> Object:
        node = attempt.existing()
        live = dig(node, "spec", "taints") or []
        if (taints := updated_taints(live, given, state, exclusive)) == live:
            return node
        # The patch replaces the whole list, so it always requires the resourceVersion that was read.
        at_version = replace(attempt, version=node["metadata"]["resourceVersion"])
        return at_version.patch({"spec": {"taints": taints or None}}, fieldManager=FIELD_MANAGER)

    return writer.retry_on_conflict(ref, write)
