"""Change some of a node's taints, and keep the others."""

from __future__ import annotations

from dataclasses import replace

from ..errors import InvalidArguments
from ..kube.objects import Object, Ref, dig
from ..manifests.ownership import FIELD_MANAGER
from ..write.report import Change
from ..write.writer import Attempt, Writer

# Controllers set these from the node's state. Without one, pods would be sent to a node that cannot run them.
_OF_KUBERNETES = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")


def check_one_value_each(taints: list[Object]) -> None:
    """Refuse two values for one key and effect, of which a node could hold only one."""
    values: dict[str, str] = {}
    for taint in taints:
        name, value = f"{taint['key']}:{taint['effect']}", taint.get("value", "")
        if values.setdefault(name, value) != value:
            raise InvalidArguments(
                f"The taint {name} is given with the values {values[name]!r} and {value!r}, and a node can have only "
                "one. Keep one of them, or use two keys."
            )


def tainted(live: list[Object], given: list[Object], state: str, exclusive: bool) -> list[Object]:
    """A taint is known by its key and effect. To remove one, the key is enough."""

    def is_given(taint: Object) -> bool:
        return any(item["key"] == taint["key"] and item.get("effect") in (None, taint["effect"]) for item in given)

    if state == "absent":
        return [taint for taint in live if not is_given(taint)]
    kept = [taint for taint in live if not exclusive or is_given(taint) or taint["key"].startswith(_OF_KUBERNETES)]
    taints = {(taint["key"], taint["effect"]): taint for taint in kept}
    for item in given:
        old = taints.get((item["key"], item["effect"]))
        if not old or old.get("value") != item.get("value"):
            taints[item["key"], item["effect"]] = item
    return list(taints.values())


def set_taints(writer: Writer, ref: Ref, given: list[Object], state: str, exclusive: bool) -> Change:
    def write(attempt: Attempt) -> Object:
        node = attempt.existing()
        live = dig(node, "spec", "taints") or []
        if (taints := tainted(live, given, state, exclusive)) == live:
            return node
        # The list is written whole, so never without the version that it was read at.
        at_version = replace(attempt, version=node["metadata"]["resourceVersion"])
        return at_version.patch({"spec": {"taints": taints or None}}, fieldManager=FIELD_MANAGER)

    return writer.retry_on_conflict(ref, write)
