"""Seeded sequences of edits to a manifest, in every way of writing.

Each step is predicted by check mode and unchanged in a second run. It leaves others' keys alone, and otherwise gives
the object that kubectl would create from the manifest.
"""

import copy
import json
import random

import pytest

from tests.integration.support.objects import custom, definition, workload
from tests.integration.test_ways_of_writing import WAYS, write

pytestmark = pytest.mark.objects
STEPS = 6
LEFT_OUT = object()
APP = ("spec", "template", "spec", "containers", 0)
MAPS = [LEFT_OUT, None, {}, {"a": "MQ=="}, {"a": "Mg==", "b": ""}, {"a": None, "b": "Mw=="}]
NOTES = {("metadata", "annotations"): MAPS}


def variables(names):
    return [{"name": name, "value": str(position)} for position, name in enumerate(names)]


def ports(key, *pairs):
    return [{"name": f"{protocol.lower()}-{number}", key: number, "protocol": protocol} for number, protocol in pairs]


PORTS = [[(53, "TCP")], [(53, "UDP"), (53, "TCP")], [(53, "TCP"), (80, "TCP"), (53, "UDP")], [(80, "TCP")]]
CHOICES = {
    "Secret": {**NOTES, ("data",): MAPS},
    "Service": {**NOTES, ("spec", "ports"): [ports("port", *pairs) for pairs in PORTS]},
    "Deployment": {
        **NOTES,
        ("spec", "replicas"): [LEFT_OUT, None, 0, 3],
        ("spec", "strategy"): [LEFT_OUT, None, {"type": "Recreate"}, {"type": "RollingUpdate"}],
        ("spec", "template", "spec", "volumes"): [
            LEFT_OUT,
            [],
            [{"name": "v"}],
            [{"name": "v", "configMap": {"name": "settings"}}],
        ],
        (*APP, "env"): [LEFT_OUT, None, [], *map(variables, ("A", "BA", "AB", "ABA"))],
        (*APP, "ports"): [LEFT_OUT, *(ports("containerPort", *pairs) for pairs in PORTS)],
        (*APP, "readinessProbe"): [LEFT_OUT, None, {"tcpSocket": {"port": 80}}],
    },
    "Widget": {
        **NOTES,
        ("spec", "size"): [LEFT_OUT, None, 1, 2],
        ("spec", "tags"): [LEFT_OUT, None, [], ["a"], ["b", "a"]],
        ("spec", "limits"): [LEFT_OUT, None, {}, {"a": 1}, {"a": None}, {"a": 2, "b": 1}],
    },
}
WIDGET = {
    "name": {"type": "string"},
    "size": {"type": "integer"},
    "tags": {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"},
    "limits": {"type": "object", "additionalProperties": {"type": "integer"}},
}


def manifest(kind, name, group, fields):
    plain = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}
    special = {"Deployment": workload("web", paused=True), "Widget": {**custom(group), "spec": {"name": "x"}}}
    obj = {**copy.deepcopy(special.get(kind, plain)), "metadata": {"name": name}}
    for (*parents, key), value in fields.items():
        holder = obj
        for step in parents:
            holder = holder[step] if isinstance(step, int) else holder.setdefault(step, {})
        if value is not LEFT_OUT:
            holder[key] = copy.deepcopy(value)
    return obj


def without_blanks(value):
    if isinstance(value, list):
        return list(map(without_blanks, value))
    if not isinstance(value, dict):
        return value
    children = {key: without_blanks(child) for key, child in value.items()}
    return {key: child for key, child in children.items() if child not in (None, {}, [])}


def chosen(obj):
    """What the manifest decides: not what is allocated, what a tool records, or the replica count."""
    notes = {key: text for key, text in obj["metadata"].get("annotations", {}).items() if "/" not in key}
    spec = {key: value for key, value in obj.get("spec", {}).items() if not key.startswith(("clusterIP", "replicas"))}
    return without_blanks({"notes": notes, "data": obj.get("data"), "spec": spec})


@pytest.mark.parametrize("seed", range(3))
def test_every_way_agrees_with_kubectl_its_check_mode_and_its_second_run(call, kubectl, group, seed):
    crd, rng = definition(group, status=False), random.Random(seed)
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": WIDGET}}}
    crd["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": schema}
    kubectl.define(crd)
    fields = {kind: {path: rng.choice(pool) for path, pool in paths.items()} for kind, paths in CHOICES.items()}
    resources, replicas = f"secrets,services,deployments,widgets.{group}", {}
    for step in range(STEPS):
        for kind, paths in CHOICES.items():
            fields[kind].update({path: rng.choice(paths[path]) for path in rng.sample(list(paths), 2)})
        fresh = "".join(json.dumps(without_blanks(manifest(kind, "fresh", group, fields[kind]))) for kind in CHOICES)
        created = kubectl(
            "create", "--dry-run=server", "--validate=false", "-o=jsonpath={@}{'\\n'}", "-f-", stdin=fresh
        )
        expected = {obj["kind"]: chosen(obj) for obj in map(json.loads, created.splitlines())}
        if step == STEPS // 2:
            kubectl("annotate", resources, "--all", "example.com/theirs=1")
        cases = [(kind, way, manifest(kind, way, group, fields[kind])) for kind in CHOICES for way in WAYS]
        options = {"keywords": {"failed_when": False}, "show_secrets": True}
        before = {(obj["kind"], obj["metadata"]["name"]): obj for obj in kubectl.list(resources)}
        predicted, real, again = (
            call(*(write(way, obj, check_mode=check_mode, **options) for _kind, way, obj in cases))
            for check_mode in (True, False, False)
        )
        after = {(obj["kind"], obj["metadata"]["name"]): obj for obj in kubectl.list(resources)}

        for (kind, way, obj), *results in zip(cases, predicted, real, again):
            where = f"step {step}, {way}: {obj}, after {chosen(before[kind, way]) if (kind, way) in before else None}"
            reasons, changes = ([result.get(key) for result in results] for key in ("reason", "changed"))
            assert (reasons, changes) == ([reasons[1]] * 3, [changes[1], changes[1], False]), where
            if reasons[1]:
                # The server cannot apply two entries of one key, for kubectl either.
                assert (way in ("server-side", "release"), changes[1]) == (True, False), (where, results[1])
                assert "duplicate entries" in results[1]["msg"], where
                continue
            stored = after[kind, way]
            if "result" in results[0] and (kind, way) in before:
                assert chosen(results[0]["result"]) == chosen(stored), where
            if way != "patch":
                assert chosen(stored) == expected[kind], where
            if "example.com/theirs" in before.get((kind, way), {}).get("metadata", {}).get("annotations", {}):
                assert ("example.com/theirs" in stored["metadata"].get("annotations", {})) == (way != "replace"), where
            if kind == "Deployment":
                wanted = obj["spec"].get("replicas")
                replicas[way] = replicas.get(way, 1) if wanted is None else wanted
                assert stored["spec"]["replicas"] == replicas[way], where
