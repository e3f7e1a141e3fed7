import json
import subprocess

import pytest

from tests.integration.support.http_server import serving
from tests.integration.support.objects import config_map, container, custom, definition, pod_spec, workload
from tests.integration.support.playbook import action
from tests.lab import environment

pytestmark = pytest.mark.objects
k8s = action("k8s_resource")

AS_PEOPLE_WRITE = """\
# leading comment
---
---
apiVersion: GROUP/v1
kind: Widget
metadata: {name: NAME}
spec:
  base: &base {a: 1, b: 2}
  merged: {<<: *base, b: 3}
  merged_late: {b: 3, <<: *base}
  merged_many: {<<: [{a: first}, *base]}
  operator: =
  time: 2024-01-02T03:04:05Z
  date: 2024-01-02
  clock: 12:30:45
  literal: "{{ not_a_variable }}"
  numbers: [0644, 0o17, 0x1F, 0b11, 1_000, 1e3, 1.10, 08, .5, +1, -0, 1.2.3, 1e]
  words: [on, Off, y, N, yes, oN, "on", !!str 5, ~, Null, nULL]
  keys: {1: a, on: b, 1.5: c}
  binary: !!binary aGk=
  text: |
    first
      zweite Zeile: ü
  folded: >-
    one
    two
...
"""


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda text: text.encode(), id="plain"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), id="crlf-and-bom"),
        pytest.param(lambda text: text.encode("utf-16"), id="utf-16"),
    ],
)
def test_a_file_gives_the_object_that_kubectl_sends(call, kubectl, group, saved):
    kubectl.define(definition(group))
    text = AS_PEOPLE_WRITE.replace("GROUP", group)
    kubectl("create", "-f", call.write("theirs.yml", text.replace("NAME", "theirs")))
    call(k8s(src=call.write("ours.yml", saved(text.replace("NAME", "ours")))))
    ours, theirs = (json.dumps(kubectl.get(f"widgets.{group}", name)["spec"], indent=1) for name in ("ours", "theirs"))
    assert ours == theirs


@pytest.mark.ways
def test_json_lists_and_a_kind_that_ends_in_list(call, kubectl, group):
    kubectl.define(definition(group, kind="AllowList"))
    listed = {"apiVersion": "v1", "kind": "List", "items": [config_map("b"), config_map("c")]}
    typed = {"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "d"}}]}
    documents = [config_map("a", key="\U0001f600"), listed, typed, custom(group, kind="AllowList", items=["x"])]
    call(k8s(src=call.write("all.json", "\n".join(json.dumps(document, indent="\t") for document in documents))))
    assert kubectl.names("configmaps") == ["a", "b", "c", "d"]
    assert kubectl.get("configmap", "a")["data"] == {"key": "\U0001f600"}
    assert kubectl.get(f"allowlists.{group}", "one")["spec"]["items"] == ["x"]


@pytest.mark.ways
def test_a_bad_document_names_its_place_and_nothing_is_written(call, kubectl):
    good = "kind: ConfigMap\nmetadata: {name: good}\n---\n"
    bad = {
        "kind: ConfigMap\nmetadata: {name: bad}\ndata: {debug: on}": "line 4: data.debug must be text",
        "kind: ConfigMap\nmetadata: {name: bad, labels: {mode: 0644}}": "line 4: metadata.labels.mode must be text",
        "metadata: {name: bad}": "line 4: it has no kind",
        "kind: ConfigMap": "line 4: the ConfigMap has no name",
        "kind: ConfigMap\ndata:\n\tkey: value": "line 6: not valid YAML",
        "kind: Secret\nmetadata: {name: bad}\ndata: {key: not base64}": "line 4: data.key is not base64",
    }
    paths = [call.write(f"bad{number}.yml", good + text) for number, text in enumerate(bad)]
    results = call(*(k8s(src=path, fails=True) for path in paths), k8s(src="nowhere.yml", fails=True))
    for result, path, words in zip(results, paths, bad.values()):
        assert f"{path}, {words}" in result["msg"]
    assert results.reasons == ["InvalidManifest"] * len(bad) + ["UnreadableSource"]
    assert kubectl.names("configmaps") == []


def test_a_wrong_type_that_only_the_server_can_see_names_the_field(call, kubectl):
    wrong = workload(spec=pod_spec(container(env=[{"name": "DEBUG", "value": True}])), replicas=0)
    path = call.write("web.json", json.dumps(wrong))
    server_side = {"apply": True, "server_side_apply": {"field_manager": "m"}}
    results = call(
        k8s(src=path, fails=True),
        k8s(src=path, fails=True, **server_side),
        k8s(definition=workload(replicas=0)),
        k8s(src=path, fails=True),
        k8s(src=path, apply=True, fails=True),
    )
    for result in results[:2] + results[3:]:
        assert path in result["msg"]
        assert "env" in result["msg"]
        assert "needs quotes" in result["msg"]
        assert len(result["msg"]) < 500


@pytest.mark.shipped_too
@pytest.mark.core
def test_templates(play, kubectl):
    play.write("templates/part.j2", "  included: {{ colour }}\n")
    play.write(
        "templates/main.j2", "\ufeffkind: ConfigMap\r\nmetadata: {name: main}\r\ndata:\r\n{% include 'part.j2' %}"
    )
    play.write("templates/other.j2", "kind: ConfigMap\nmetadata: {name: other}\ndata: {a: '[[ colour ]] {{ kept }}'}")
    play.write("templates/empty.j2", "{% if false %}\nkind: ConfigMap\n{% endif %}\n")
    play.write("templates/whole.j2", "{{ {'kind': 'ConfigMap', 'metadata': {'name': colour}} }}")
    play.write("templates/broken.j2", "name: {{ undefined_name }}")
    play.write("templates/crashing.j2", "name: {{ 1 / 0 }}")
    other = {"path": "other.j2", "variable_start_string": "[[", "variable_end_string": "]]"}
    results = play(
        k8s(template=["main.j2", other, "whole.j2"]),
        k8s(template="empty.j2", kind="ConfigMap", state="absent", namespace=kubectl.namespace, delete_all=True),
        k8s(template="broken.j2", fails=True),
        k8s(template="crashing.j2", fails=True),
        k8s(template="missing.j2", fails=True),
        vars={"colour": "blue"},
    )
    assert [obj.get("data") for obj in results[0]["objects"]] == [{"included": "blue"}, {"a": "blue {{ kept }}"}, None]
    assert (results[1]["changed"], results[1]["objects"]) == (False, [])
    assert "undefined_name" in results[2]["msg"]
    assert results.reasons[2:] == ["TemplateError", "TemplateError", "UnreadableSource"]
    assert kubectl.names("configmaps") == ["blue", "main", "other"]


@pytest.mark.shipped_too
@pytest.mark.core
def test_files_are_searched_for_and_may_be_vaulted(play_locally, kubectl):
    play = play_locally
    password = play.write("password", "open sesame")
    paths = [
        play.write("files/map.yml", json.dumps(config_map())),
        play.write("files/config", kubectl.kubeconfig.read_text()),
    ]
    encrypt = ["ansible-vault", "encrypt", f"--vault-password-file={password}", *paths]
    subprocess.run(encrypt, env=environment.for_ansible(kubectl.kubeconfig), check=True, capture_output=True, input="")
    play.write("files/plain.yml", json.dumps(config_map("plain")))
    play(
        k8s(src="map.yml", kubeconfig="config"),
        k8s(src="plain.yml", kubeconfig="config"),
        flags=[f"--vault-password-file={password}"],
        env={"KUBECONFIG": "/nowhere"},
    )
    assert kubectl.names("configmaps") == ["plain", "settings"]


@pytest.mark.ways
def test_a_url(call, kubectl):
    with serving(lambda request: (200, config_map()) if request.target == "/map.yml" else (404, b"")) as site:
        _found, missing = call(k8s(src=f"{site}/map.yml"), k8s(src=f"{site}/other.yml", fails=True))
    assert kubectl.names("configmaps") == ["settings"]
    assert "404" in missing["msg"]


def test_the_password_in_a_url_stays_hidden(play):
    with serving(lambda request: (200, config_map()) if request.headers["Authorization"] else (401, b"")) as site:
        source = site.replace("//", "//me:open-sesame@") + "/map.yml"
        results = play(action("k8s_apply")(src=source), k8s(src=source, label_selectors=["none"]), flags=["-vvv"])
    assert results.changed == [True, False]
    assert "open-sesame" not in results.output + json.dumps(results)
