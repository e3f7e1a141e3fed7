"""Inputs that Helm does not store, hooks in the diff, and CRDs."""

import base64
import copy
import json
import struct
import time

import pytest

from tests.integration.support.helm import actions, as_hook, kinds, only_newest, template, with_objects, write_chart
from tests.integration.support.objects import config_map, custom, definition, job, secret

pytestmark = pytest.mark.helm
# Each of these renders something else on the second run, from the same inputs.
RESTLESS = """
{{- $password := dig "data" "password" (randAlphaNum 12 | b64enc) (lookup "v1" "Secret" .Release.Namespace "login") }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {password: {{ $password }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: restless}
data:
  checksum: {{ dig "data" "password" (randAlphaNum 12) (lookup "v1" "Secret" .Release.Namespace "login") | sha256sum }}
  revision: "{{ .Release.Revision }}"
  certificate: {{ (genCA "restless" 30).Cert | quote }}
  second: "{{ now | unixEpoch }}"
  minute: {{ now | date "15:04" | sha256sum }}
  day: {{ now | date "02" | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: named-{{ randAlpha 8 | lower }}}
{{ if .Release.IsInstall }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: only-at-first}}
{{ end }}
"""


def typed(crd, *fields):
    """The CRD with a schema that drops all but these fields of the spec."""
    crd = copy.deepcopy(crd)
    spec = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
    crd["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return crd


def with_crds(chart, *crds):
    (chart / "crds").mkdir(exist_ok=True)
    (chart / "crds/all.yaml").write_text(template(*crds))
    return chart


@pytest.mark.parametrize("installer", ["ours", "helm"])
def test_an_api_that_arrives_counts_and_what_is_restless_does_not(
    run, helm, kubectl, release, tmp_path, group, installer
):
    optional = config_map(has=f"{{{{ .Capabilities.APIVersions.Has `{group}/v1/Widget` }}}}")
    chart = with_objects(tmp_path / "app", RESTLESS, optional)
    options = {"chart_ref": str(chart)}
    run(release(**options)) if installer == "ours" else helm("install", "store", chart)
    assert run(release(**options)).changed == [False]
    kubectl.define(definition(group))
    planned, real, again = run(release(**options, check_mode=True), release(**options), release(**options))
    assert [result["differences"] for result in (planned, real, again)] == [["chart"], ["chart"], []]
    assert kubectl.get("configmap", "settings")["data"] == {"has": "true"}


def test_a_looked_up_value_counts_beside_a_kept_password_and_with_reused_values(run, kubectl, release, tmp_path):
    login = """
{{- $own := dig "data" "own" (randAlphaNum 12 | b64enc) (lookup "v1" "Secret" .Release.Namespace "app") }}
{{- $host := dig "data" "host" "none" (lookup "v1" "ConfigMap" .Release.Namespace "database") }}
apiVersion: v1
kind: Secret
metadata: {name: app, labels: {revision: "{{ .Release.Revision }}"}}
data:
  own: {{ $own }}
  url: {{ printf "db://%s:%s@%s" (required "no user" .Values.user) (b64dec $own) $host | b64enc }}
"""
    options = {"chart_ref": str(with_objects(tmp_path / "app", login)), "reuse_values": True, "reset_values": False}
    results = run(release(**options, values={"user": "me"}), release(**options))
    kubectl.create(config_map("database", host="db1"))
    results += run(release(**options), release(**options))
    assert results.changed == [True, False, True, False]
    assert base64.b64decode(kubectl.get("secret", "app")["data"]["url"]).endswith(b"@db1")


def test_what_only_an_install_or_an_upgrade_renders_hides_no_other_change(run, kubectl, release, tmp_path):
    objects = """
{{- $database := lookup "v1" "ConfigMap" .Release.Namespace "database" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  settings: |
    host = {{ dig "data" "host" "none" $database }}
    {{- if .Release.IsInstall }}
    first_password = {{ randAlphaNum 12 }}
    {{- end }}
{{ if .Release.IsUpgrade }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "migration-{{ .Release.Revision }}"}}
{{ end }}
"""
    unchanged = release(chart_ref=str(with_objects(tmp_path / "app", objects)))
    results = run(unchanged, unchanged)
    kubectl.create(config_map("database", host="db1"))
    results += run(unchanged, unchanged)
    assert results.changed == [True, False, True, False]
    assert kubectl.get("configmap", "app")["data"] == {"settings": "host = db1\n"}


@pytest.mark.parametrize("option", ["reuse_values", "reset_then_reuse_values"])
def test_a_null_that_is_repeated_among_reused_values_is_no_change(run, kubectl, release, tmp_path, option):
    limits = config_map(limits="{{ keys .Values.limits | sortAlpha }}")
    chart = with_objects(tmp_path / "app", limits, values={"limits": {"cpu": 1, "memory": 2}})
    options = {"chart_ref": str(chart), option: True, "reset_values": False}
    results = run(*[release(**options, values={"limits": {"cpu": None}})] * 3)
    assert results.changed == [True, False, False]
    assert kubectl.get("configmap", "settings")["data"] == {"limits": "[memory]"}


@only_newest
@pytest.mark.parametrize("option", ["reuse_values", "reset_then_reuse_values"])
def test_values_that_are_to_be_reused_are_never_dropped(run, kubectl, release, tmp_path, option):
    chart = with_objects(tmp_path / "app", config_map(given="{{ keys .Values | sortAlpha }}"))
    options = {"chart_ref": str(chart), option: True}
    results = run(
        release(**options, values={"first": 1}),
        release(**options, values={"second": 2}),
        release(**options, values={"third": 3}, reset_values=True, fails=True),
    )
    assert results.reasons == [None, None, "InvalidArguments"]
    assert "first second" in kubectl.get("configmap", "settings")["data"]["given"]


@only_newest
def test_the_day_on_which_a_revision_was_made_does_not_count(run, release, tmp_path):
    """It is made in a time zone that has another date."""
    dated = config_map(day="{{ now | date `02` | sha256sum }}", kubernetes="{{ .Capabilities.KubeVersion }}")
    options = {"chart_ref": str(with_objects(tmp_path / "app", dated))}
    zone, offset = tmp_path / "zone", 23 * 3600 * (-1 if time.gmtime().tm_hour < 12 else 1)
    zone.write_bytes(struct.pack(">4s16x6llBB4s", b"TZif", 0, 0, 0, 0, 1, 4, offset, 0, 0, b"OLD"))
    (installed,) = run(release(**options, environment={"TZ": str(zone)}))
    assert time.strftime("%Y-%m-%d", time.gmtime()) not in installed["status"]["updated"]
    assert run(release(**options)).changed == [False]


def test_a_post_renderer_counts_when_it_comes_changes_and_goes(run, helm, kubectl, release, tmp_path):
    chart = with_objects(tmp_path / "app", RESTLESS, config_map(key="plain"))
    helm("install", "store", chart, f"--post-renderer={helm.post_renderer('sed s/plain/theirs/')}")
    seen = []
    for script in (None, "sed s/plain/one/", "sed s/plain/two/", None):
        options = {"chart_ref": str(chart), "post_renderer": script and helm.post_renderer(script)}
        first, second = run(release(**options), release(**options))
        seen.append((first["differences"], second["changed"], kubectl.get("configmap", "settings")["data"]["key"]))
    assert seen == [
        (["chart"], False, "plain"),
        (["post_renderer"], False, "one"),
        (["chart"], False, "two"),
        (["post_renderer"], False, "plain"),
    ]


def test_hooks_show_in_the_plan_and_in_the_diff(run, kubectl, release, tmp_path):
    hooks = [
        as_hook(job("migrate", "echo {{ .Values.step }}"), "pre-upgrade"),
        as_hook(config_map("same"), "post-upgrade,pre-delete"),
        as_hook(secret(password="{{ .Values.password }}"), "test"),
    ]
    old, new = ({"step": step, "password": f"planted-{step}"} for step in ("one", "two"))
    options = {"chart_ref": str(with_objects(tmp_path / "app", config_map(), *hooks))}
    _installed, planned, _skipping, real, _leaving = results = run(
        release(**options, values=old),
        release(**options, values=new, check_mode=True),
        release(**options, values=new, check_mode=True, disable_hook=True),
        release(**options, values=new),
        release(state="absent", check_mode=True),
        flags=["--diff"],
    )
    assert [kinds(result["hooks"]) for result in results] == [
        [],
        ["ConfigMap", "Job"],
        [],
        ["ConfigMap", "Job"],
        ["ConfigMap"],
    ]
    assert planned["diff"] == real["diff"]
    diffs = {diff["after_header"].split()[0]: diff for diff in real["diff"]}
    assert diffs["Job"]["after_header"] == f"Job {kubectl.namespace}/migrate (hook for pre-upgrade)"
    assert (
        "echo two" in json.dumps(diffs["Job"]["after"]),
        "runs as a post-upgrade hook" in diffs["ConfigMap"]["prepared"],
    ) == (True, True)
    assert (diffs["Secret"]["after"], "planted" in results.output) == (
        {"stringData": {"password": "******** (changed)"}},
        False,
    )


def test_check_mode_passes_when_an_earlier_task_would_add_a_crd(run, kubectl, release, tmp_path, group):
    needs_the_cluster = '{{ required "no cluster" (lookup "v1" "Namespace" "" .Release.Namespace).kind | substr 0 0 }}'
    optional = f"{{{{ if .Values.widget }}}}\n{json.dumps(custom(group))}\n{{{{ end }}}}"
    options = {"chart_ref": str(with_objects(tmp_path / "app", needs_the_cluster, config_map(), optional))}
    widget = {**options, "values": {"widget": True}}
    install, _installed, upgrade, real = results = run(
        release(**widget, check_mode=True),
        release(**options),
        release(**widget, check_mode=True),
        release(**widget, fails=True),
    )
    assert (kinds(install["created"]), kinds(upgrade["created"])) == (["ConfigMap", "Widget"], ["Widget"])
    assert (upgrade["differences"], real["changed"], "no kind Widget yet" in results.warnings) == (
        ["values"],
        False,
        True,
    )


def test_crds_that_differ_are_named_and_upgraded_only_on_request(run, helm, kubectl, release, tmp_path, group):
    widgets, gadgets, unused = (typed(definition(group, kind), "size") for kind in ("Widget", "Gadget", "Unused"))
    dependency = {"name": "off", "version": "1.0.0", "condition": "off.enabled"}
    settings = {"values": {"off": {"enabled": False}}, "dependencies": [dependency]}
    chart = with_crds(with_objects(tmp_path / "app", custom(group, size="s"), **settings), widgets)
    helm.package(with_crds(write_chart(tmp_path / "off", templates={}), unused), chart / "charts")
    options, names = {"chart_ref": str(chart)}, [f"gadgets.{group}", f"widgets.{group}"]
    results = run(release(**options, check_mode=True), release(**options), release(**options))
    assert (results.changed, results.warnings, actions(results[0])) == ([True, True, False], "", actions(results[1]))
    assert kinds(results[1]["created"]) == ["CustomResourceDefinition", "Widget"]

    with_crds(chart, typed(widgets, "size", "colour"), gadgets)
    results = run(release(**options), release(**options), release(**options, skip_crds=True))
    assert [result["differing_crds"] for result in results] == [names, names, []]
    assert all(name in results.warnings for name in names)
    assert "colour" not in json.dumps(kubectl.get("crd", names[1])["spec"])

    with_objects(chart, custom(group, size="s", colour="red"), custom(group, kind="Gadget"), **settings)
    options["upgrade_crds"] = True
    planned, real, again = run(release(**options, check_mode=True), release(**options), release(**options))
    assert (actions(planned), again["changed"], again["differing_crds"]) == (actions(real), False, [])
    assert (kinds(real["created"]), kinds(real["updated"])) == (
        ["CustomResourceDefinition", "Gadget"],
        ["CustomResourceDefinition", "Widget"],
    )
    assert kubectl.get(names[1], "one")["spec"] == {"size": "s", "colour": "red"}
    assert kubectl.get("crd", f"unuseds.{group}") is None


def test_an_install_leaves_a_crd_that_exists_and_upgrade_crds_brings_back_what_it_dropped(
    run, kubectl, release, tmp_path, group
):
    kubectl.define(typed(definition(group), "size"))
    chart = with_crds(
        with_objects(tmp_path / "app", custom(group, size="s")), typed(definition(group), "size", "colour")
    )
    (installed,) = run(release(chart_ref=str(chart)))
    assert installed["differing_crds"] == [f"widgets.{group}"]
    assert "colour" not in json.dumps(kubectl.get("crd", f"widgets.{group}")["spec"])
    same = with_objects(tmp_path / "same")
    run(release(name="same", chart_ref=str(with_crds(same, typed(definition(group), "size")))))
    assert "Apply" not in json.dumps(kubectl.get("crd", f"widgets.{group}")["metadata"]["managedFields"])
    kubectl("delete", "crd", f"widgets.{group}")
    options = {"chart_ref": str(chart), "upgrade_crds": True}
    planned, real = run(release(**options, check_mode=True), release(**options))
    assert (actions(planned), kinds(real["created"])) == (actions(real), ["CustomResourceDefinition", "Widget"])


@pytest.mark.parametrize("is_packaged", [False, True], ids=["folder", "archive"])
def test_helmignore_hides_only_the_crds_that_it_hides_from_helm(run, helm, release, tmp_path, group, is_packaged):
    chart = with_objects(tmp_path / "app", dependencies=[{"name": "sub", "version": "1.0.0"}])
    with_crds(chart, definition(f"ignored.{group}"))
    helm.package(with_crds(with_objects(tmp_path / "sub"), definition(group)), chart / "charts")
    (chart / ".helmignore").write_text("charts/*/\ncrds/all.yaml\n")
    (planned,) = run(release(chart_ref=str(helm.package(chart, tmp_path) if is_packaged else chart), check_mode=True))
    assert planned["created"] == [f"CustomResourceDefinition widgets.{group}"]


def test_a_crd_among_the_templates_gains_a_field_and_comes_back(run, kubectl, release, tmp_path, group):
    old, new = typed(definition(group), "size"), typed(definition(group), "size", "colour")
    options = {"chart_ref": str(with_objects(tmp_path / "app", old))}
    run(release(**options))
    with_objects(tmp_path / "app", old, custom(group, size="s"))
    run(release(**options))
    with_objects(tmp_path / "app", new, custom(group, size="s", colour="red"))
    (planned,) = run(release(**options, check_mode=True))
    assert kinds(planned["updated"]) == ["CustomResourceDefinition", "Widget"]
    with_objects(tmp_path / "app", old, custom(group, size="s"))
    kubectl("delete", "crd", f"widgets.{group}")
    planned, real = run(release(**options, check_mode=True), release(**options))
    assert (actions(planned), kinds(real["created"])) == (actions(real), ["CustomResourceDefinition", "Widget"])


@only_newest
def test_upgrade_crds_deletes_none_and_drops_no_stored_version(run, helm, kubectl, release, tmp_path, group):
    widgets, gadgets = definition(group), definition(group, "Gadget")
    chart = with_crds(with_objects(tmp_path / "app", config_map()), widgets, gadgets)
    options = {"chart_ref": str(chart), "upgrade_crds": True}
    run(release(**options))
    before, moved = kubectl.list("crds", f"--selector=windlass-test={group}"), copy.deepcopy(widgets)
    moved["spec"]["versions"][0]["name"] = "v2"
    with_crds(chart, typed(gadgets, "size"), moved)
    results = run(release(**options, check_mode=True, fails=True), release(**options, fails=True))
    assert (results.reasons, results.changed) == (["StoredVersionDropped"] * 2, [False] * 2)
    with_crds(with_objects(chart, "{{ nothing }}"), typed(gadgets, "size"))
    assert run(release(**options, fails=True)).changed == [False]
    with_crds(with_objects(chart, config_map()), gadgets)
    run(release(**options))
    assert kubectl.list("crds", f"--selector=windlass-test={group}") == before


@only_newest
def test_a_user_who_may_not_read_crds_can_still_upgrade(run, kubectl, release, tmp_path, group):
    chart = with_crds(with_objects(tmp_path / "app", config_map(a="{{ .Values.a }}")), definition(group))
    run(release(chart_ref=str(chart)))
    options = {"chart_ref": str(chart), "values": {"a": "b"}, "api_key": kubectl.account("editor", ("*", "*", "*"))}
    results = run(release(**options), release(**options), release(**options, upgrade_crds=True, fails=True))
    assert (results.changed, results[2]["reason"], results[2]["status"]["revision"]) == (
        [True, False, False],
        "Forbidden",
        "2",
    )
    assert "You may not compare the chart's CRDs" in results.warnings
