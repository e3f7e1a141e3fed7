"""Prune deletes only what this set wrote and no longer wants."""

import json
import math
import re

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, container, custom, definition, pod, pod_spec, secret, workload
from tests.integration.support.playbook import task
from tests.integration.support.proxy import Answer
from tests.lab.settings import PROGRAMS

pytestmark = pytest.mark.apps


def release(*objects, **options):
    source = {"definition": list(objects)} if objects else {}
    return task("k8s_apply", **source, **{"set_name": "app", "prune": True, "wait": False, **options})


def pvc(name, owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {
        key: owner["metadata"][key] for key in ("name", "uid")
    }
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    metadata = {"name": name, "ownerReferences": [reference]}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def test_a_renamed_copy_of_a_member_stays(call, kubectl):
    call(release(config_map(), config_map("old")))
    member = kubectl.get("configmap", "settings")
    for name, keys in (("backup", ("labels",)), ("restored", ("labels", "managedFields"))):
        kubectl.create({**member, "metadata": {"name": name, **{key: member["metadata"][key] for key in keys}}})
    exported = {**member, "metadata": {"name": "exported", "labels": member["metadata"]["labels"]}}
    results = call(task("k8s_apply", definition=exported), release(config_map()), release(state="absent", prune=False))
    assert [result["pruned"] for result in results[1:]] == [
        [f"ConfigMap {kubectl.namespace}/{name}"] for name in ("old", "settings")
    ]
    assert kubectl.names("configmaps") == ["backup", "exported", "restored"]


def test_an_object_that_moves_to_another_api_group_stays(call, kubectl):
    common = {"kind": "Event", "metadata": {"name": "noted"}, "reason": "Noted", "type": "Normal", "action": "Note"}
    common |= {"eventTime": "2024-01-01T00:00:00.000000Z", "reportingInstance": "one"}
    about = {"kind": "ConfigMap", "name": "settings", "namespace": kubectl.namespace}
    old = {**common, "apiVersion": "v1", "involvedObject": about, "reportingComponent": "example.com/test"}
    new = {**common, "apiVersion": "events.k8s.io/v1", "regarding": about, "reportingController": "example.com/test"}
    results = call(release(old), release(new), release(new), release(old))
    assert [result["pruned"] for result in results] == [[]] * 4
    assert kubectl.names("events") == ["noted"]


def test_the_owner_of_a_pvc_goes_only_with_prune_data(call, kubectl, group):
    kubectl.define(definition(group, status=False))
    call(release(config_map(), config_map("indirect"), custom(group)))
    kubectl.create(pvc("direct", kubectl.get(f"widgets.{group}", "one")))
    between = pvc("between", kubectl.get("configmap", "indirect"))["metadata"]
    kubectl.create({**config_map(), "metadata": between})
    kubectl.create(pvc("indirect", kubectl.get("configmap", "between")))
    results = call(release(config_map()), release(state="absent", prune=False))
    owners = [f"ConfigMap {kubectl.namespace}/indirect", f"Widget {kubectl.namespace}/one"]
    assert [result["kept"] for result in results] == [owners, owners]
    assert f"owns PersistentVolumeClaim {kubectl.namespace}/direct" in results.warnings
    assert call.one(release(config_map(), prune_data=True))["pruned"] == owners
    eventually(lambda: kubectl.names("pvc") == [])


def test_an_object_is_kept_if_its_pvcs_cannot_be_seen(call, kubectl, group):
    kubectl.define(definition(group, status=False))
    call(release(config_map(), config_map("old"), custom(group)))
    kubectl.create(pvc("data", kubectl.get(f"widgets.{group}", "one")))
    token = kubectl.account("blind", ("", "configmaps pods", "*"), ("apps", "*", "list"), (group, "widgets", "*"))
    results = call(release(config_map(), api_key=token))
    widget, old = f"Widget {kubectl.namespace}/one", f"ConfigMap {kubectl.namespace}/old"
    assert (results[0]["kept"], results[0]["pruned"]) == ([old, widget], [])
    assert ("it may own a PVC" in results.warnings, kubectl.names(f"widgets.{group}")) == (True, ["one"])
    assert call.one(release(config_map(), api_key=token, prune_data=True))["pruned"] == [old, widget]


def test_an_empty_file_among_the_sources_stops_a_prune_before_any_write(call, kubectl):
    call(release(config_map(), config_map("old")))
    call.write("empty.yml", "# nothing\n")
    refused = call.one(release(config_map("new"), src="empty.yml", fails=True))
    assert (refused["reason"], "empty.yml has no objects" in refused["msg"]) == ("EmptySource", True)
    assert kubectl.names("configmaps") == ["applyset-app", "old", "settings"]
    assert call.one(release(config_map("new"), src="empty.yml", prune=False))["changed"]


@pytest.mark.parametrize("moment", ["^PATCH(?!.*dryRun).*/first", r"^GET .*configmaps\?"], ids=["writing", "pruning"])
def test_of_two_overlapping_runs_the_overtaken_one_fails_and_prunes_nothing(call, kubectl, proxy, moment):
    call(release(config_map()))
    later = []
    proxy.inject(moment, lambda: later.append(call.one(release(config_map("second")))))
    earlier = call.one(release(config_map("first"), host=proxy.url, request_timeout=180, fails=True))
    assert (earlier["reason"], earlier["pruned"]) == ("Conflict", [])
    assert later[0]["created"] == [f"ConfigMap {kubectl.namespace}/second"]
    assert "second" in kubectl.names("configmaps")
    call(release(config_map("third")))
    assert kubectl.names("configmaps") == ["applyset-app", "third"]


def test_a_kind_that_discovery_lacks_for_one_run_is_pruned_by_the_next(call, kubectl, proxy, group):
    kubectl.define(definition(group, status=False))
    groups = json.loads(kubectl("get", "--raw", "/apis"))
    groups["groups"] = [found for found in groups["groups"] if found["name"] == "apps"]
    proxy.inject("^GET /apis$", Answer(200, groups), times=math.inf)
    results = call(release(config_map(), custom(group)), release(config_map(), host=proxy.url), release(config_map()))
    assert [result["pruned"] for result in results] == [[], [], [f"Widget {kubectl.namespace}/one"]]
    assert f"does not serve Widget.{group} now" in results.warnings


def test_an_empty_source_among_several_is_named_with_what_it_prunes(play_in_worker, kubectl):
    play_in_worker.write("kept.yml", json.dumps(config_map()))
    play_in_worker.write("optional.j2", f"{{% if wanted %}}{json.dumps(config_map('optional'))}{{% endif %}}")
    results = play_in_worker(*(release(src="kept.yml", template="optional.j2", vars={"wanted": on}) for on in (1, 0)))
    assert results[1]["pruned"] == [f"ConfigMap {kubectl.namespace}/optional"]
    assert re.search(r"Pruning ConfigMap \S+/optional, while \S+/optional.j2 .*has no objects", results.warnings)


@pytest.mark.parametrize("module", ["k8s_apply", "k8s_resource"])
def test_a_token_secret_is_written_after_its_account(call, kubectl, proxy, module):
    metadata = {"name": "token", "annotations": {"kubernetes.io/service-account.name": "robot"}}
    token = {"kind": "Secret", "type": "kubernetes.io/service-account-token", "metadata": metadata}
    account = {"kind": "ServiceAccount", "metadata": {"name": "robot"}}
    call(task(module, definition=[token, account], host=proxy.url))
    assert ["secrets" in line for line in proxy.seen("^(?!GET|.*dryRun)")] == [False, True]
    eventually(lambda: "token" in kubectl.get("secret", "token").get("data", {}))


def test_an_operator_outlives_the_resources_that_it_finalizes(call, kubectl, group):
    kubectl.define(definition(group, status=False))
    held = {**custom(group), "metadata": {"name": "one", "finalizers": ["example.com/hold"]}}
    source = [held, {"kind": "ServiceAccount", "metadata": {"name": "operator"}}, workload("operator", replicas=0)]
    briefly = {"wait_timeout": 1, "fails": True}
    results = call(
        release(*source),
        release(config_map(), **briefly),
        release(state="absent", prune=False, **briefly),
        task("k8s_resource", definition=source, state="absent", **briefly),
    )
    assert results.reasons[1:] == ["Timeout"] * 3
    assert all("example.com/hold" in result["msg"] and "Not deleted" in result["msg"] for result in results[1:])
    assert len(kubectl("get", "deployment/operator", "serviceaccount/operator", "-o", "name").split()) == 2
    kubectl.patch(f"widgets.{group}", "one", {"metadata": {"finalizers": None}})
    call(release(state="absent", prune=False))
    assert kubectl.names("deployments,configmaps") == []


def test_a_set_whose_record_has_no_inventory_is_unchanged_and_then_pruned(call, kubectl):
    """As version 0.1.0 stored it."""
    objects = [config_map(), config_map("old"), workload(replicas=0)]
    call(release(*objects))
    kubectl.patch("configmap", "applyset-app", {"data": None})
    assert call(release(*objects, prune=False), release(*objects[:2], check_mode=True)).changed == [
        False,
        True,
    ]
    kubectl.patch("configmap", "applyset-app", {"data": None})
    pruned = call.one(release(config_map()))["pruned"]
    assert pruned == [f"ConfigMap {kubectl.namespace}/old", f"Deployment {kubectl.namespace}/web"]


def short(titles):
    return [title.rpartition("/")[2] for title in titles]


def test_a_file_that_is_left_out_though_it_looks_like_a_manifest_stops_the_prune(call, kubectl):
    key = "# The only copy.\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: key}\n"
    call.write("app/settings.yml", json.dumps(config_map()))
    harmless = {"README.md": f"# App\n\nFor example:\n\n{key}", "settings.yml.orig": key, "nginx.conf.j2": "listen 80;"}
    for name, text in harmless.items():
        call.write(f"app/{name}", text)
    file = call.folder / call.write("app/key.yml", key)
    call(release(src="app"))
    for name, src in (
        *((name, "app") for name in ("key.yml.j2", "key", "key.yml.txt", ".key.yml")),
        ("key.yam", "app/*"),
        ("key.yaml", "app/*.yml"),
        (".key.yml", "app/*.yml"),
        ("settings.yml.j2", "app"),
        (".old/key.yml", "app"),
    ):
        file = file.rename(call.write(f"app/{name}", ""))
        results = call(release(src=src, check_mode=True, fails=True), release(src=src, fails=True))
        assert (results.reasons, f"app/{name}." in results[1]["msg"]) == (["IncompleteSource"] * 2, True), name
    assert kubectl.names("secrets") == ["key"]
    file.unlink()
    assert short(call.one(release(src="app"))["pruned"]) == ["key"]


def test_an_empty_vaulted_file_template_or_resource_stops_a_prune(play_in_worker, kubectl):
    play = play_in_worker
    for folder in ("vaulted", "base"):
        play.write(f"{folder}/settings.yml", json.dumps(config_map()))
    secret_text = VaultSecret(b"open sesame")
    play.write("vaulted/empty.yml", VaultLib().encrypt("", secret_text))
    play.write("base/empty.yml", "null\n")
    play.write("base/kustomization.yaml", "resources: [settings.yml, empty.yml]")
    play.write("overlay/kustomization.yaml", "resources: [../base]")
    play.write("empty.j2", "\n")
    results = play(
        release(src="vaulted", fails=True),
        release(src="overlay", fails=True),
        release(config_map(), template="empty.j2", fails=True),
        flags=[f"--vault-password-file={play.write('password', 'open sesame')}"],
        env={"PATH": str(PROGRAMS / "bin")},
    )
    assert (results.reasons, kubectl.names("configmaps")) == (["EmptySource"] * 3, [])


@pytest.mark.parametrize("first", ["one", "two"])
def test_an_object_goes_only_with_the_last_set_that_lists_it(call, kubectl, first):
    places = {"one": kubectl.namespace, "two": "default"}
    shared = config_map("shared")
    shared["metadata"]["namespace"] = kubectl.namespace

    def removal(name, **options):
        return release(set_name=f"{kubectl.namespace}-{name}", namespace=places[name], state="absent", **options)

    call(*(release(shared, set_name=f"{kubectl.namespace}-{name}", namespace=places[name]) for name in places))
    assert short(call.one(task("k8s_apply", definition=shared, state="absent"))["kept"]) == ["shared"]
    predicted, removed, again = call(removal(first, check_mode=True), removal(first), removal(first))
    assert [result["changed"] for result in (predicted, removed, again)] == [True, True, False]
    assert (predicted["kept"], removed["pruned"], "shared" in kubectl.names("configmaps")) == (
        removed["kept"],
        [],
        True,
    )
    assert short(call.one(removal(next(iter(places.keys() - {first}))))["pruned"]) == ["shared"]


def test_an_object_that_is_marked_to_be_kept_stays(call, kubectl):
    marks = {
        "ours": ("annotations", "windlass.cluster/keep", "true"),
        "helm": ("annotations", "helm.sh/resource-policy", "keep"),
        "flux": ("labels", "kustomize.toolkit.fluxcd.io/prune", "disabled"),
        "argo": ("annotations", "argocd.argoproj.io/sync-options", "Replace=true, Prune=false"),
        "unmarked": ("annotations", "windlass.cluster/keep", "false"),
    }
    objects = [
        {**secret(), "metadata": {"name": name, holder: {key: value}}} for name, (holder, key, value) in marks.items()
    ]
    results = call(
        release(config_map(), *objects),
        release(config_map(), prune_data=True),
        release(state="absent"),
        task("k8s_apply", definition=objects, state="absent"),
        task("k8s", definition=objects, state="absent", wait=True),
    )
    assert [short(result["kept"]) for result in results[1:]] == [["argo", "flux", "helm", "ours"]] * 4
    assert kubectl.names("secrets") == ["argo", "flux", "helm", "ours"]
    everything = [{"kind": "Namespace", "metadata": {"name": kubectl.namespace}}, objects[0]]
    results = call(*(task(module, definition=everything, state="absent") for module in ("k8s", "k8s_apply")))
    assert (results.changed, kubectl.get("ns", kubectl.namespace)["status"]["phase"]) == ([False] * 2, "Active")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_config_stays_while_pods_or_the_previous_revision_use_it(call, kubectl, kind):
    def version(number, **options):
        spec = pod_spec(container(envFrom=[{"configMapRef": {"name": f"conf-{number}"}}]))
        return release(config_map(f"conf-{number}"), workload(spec=spec, kind=kind), wait=True, stable_for=0, **options)

    _first, second, predicted, third, undone = call(
        version(1),
        version(2),
        version(3, check_mode=True),
        version(3),
        task("rollout", kind=kind, name="web", state="rolled_back", stable_for=0),
    )
    outcomes = [(short(result["kept"]), short(result["pruned"])) for result in (second, predicted, third)]
    assert (outcomes, undone["complete"]) == ([(["conf-1"], []), *[(["conf-2"], ["conf-1"])] * 2], True)
    kubectl.start(pod(spec=pod_spec(volumes=[{"name": "v", "configMap": {"name": "conf-3"}}])))
    removed = call.one(release(state="absent"))
    assert (short(removed["kept"]), short(removed["pruned"])) == (["conf-3"], ["conf-2", "web"])
    kubectl("delete", "pod", "solo")
    eventually(lambda: not kubectl.list("replicasets,controllerrevisions,pods"))
    assert short(call.one(release(state="absent"))["pruned"]) == ["conf-3"]


def test_a_snapshot_and_its_owner_count_as_data(call, kubectl, group):
    snapshots = definition("snapshot.storage.k8s.io", "VolumeSnapshot", status=False)
    snapshots["metadata"] |= {"labels": {}, "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}}
    kubectl.define(snapshots)
    kubectl.define(definition(group, status=False))
    snapshot = custom("snapshot.storage.k8s.io", "nightly", "VolumeSnapshot")
    call(release(config_map(), config_map("old"), custom(group, "owner"), custom(group, "other")))
    kubectl.create({**snapshot, "metadata": pvc("owned", kubectl.get(f"widgets.{group}", "owner"))["metadata"]})
    rules = [("", "configmaps pods persistentvolumeclaims", "*"), ("apps", "*", "list"), (group, "widgets", "*")]
    unseen = call(release(config_map(), api_key=kubectl.account("blind", *rules)))
    assert (short(unseen[0]["kept"]), short(unseen[0]["pruned"])) == (["other", "owner"], ["old"])
    assert "volumesnapshots" in unseen.warnings
    results = call(release(config_map(), snapshot), release(config_map()))
    outcomes = [(short(result["kept"]), short(result["pruned"])) for result in results]
    assert outcomes == [(["owner"], ["other"]), (["nightly", "owner"], [])]


def test_a_hook_that_an_earlier_version_applied_is_not_pruned(call, kubectl):
    hook = {**secret(), "metadata": {"name": "login", "annotations": {"helm.sh/hook": "test"}}}
    results = call(release(config_map(), secret()), release(config_map(), hook), release(hook, fails=True))
    assert (results.changed, results.reasons[2], kubectl.names("secrets")) == (
        [True, False, False],
        "EmptySource",
        ["login"],
    )


def test_an_immutable_secret_with_others_keys_is_not_recreated(call, kubectl):
    kubectl.create({**secret(theirs="only-copy"), "immutable": True})
    refused = call.one(release({**secret(ours="new"), "immutable": True}, recreate_immutable=True, fails=True))
    assert ("key theirs" in refused["msg"], list(kubectl.get("secret", "login")["data"])) == (True, ["theirs"])


def test_a_config_that_a_cron_job_outside_the_set_uses_is_kept(call, kubectl):
    spec = pod_spec(container(envFrom=[{"configMapRef": {"name": "old"}}]), restartPolicy="Never")
    schedule = {"schedule": "@yearly", "jobTemplate": {"spec": {"template": {"spec": spec}}}}
    kubectl.create({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"}, "spec": schedule})
    assert short(call(release(config_map(), config_map("old")), release(config_map()))[1]["kept"]) == ["old"]
