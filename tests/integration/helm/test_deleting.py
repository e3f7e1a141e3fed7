"""What an uninstall, an upgrade and `atomic` delete, and what they spare."""

import pytest

from tests.integration.support.helm import actions, as_hook, claim, kinds, with_objects
from tests.integration.support.objects import config_map, custom, definition, job, secret, workload

pytestmark = pytest.mark.helm
POLICY = "helm.sh/resource-policy"
INVALID = workload("invalid", replicas=-1)


def alive(kubectl):
    found = kubectl.list("configmaps,pvc,secrets,deployments", "--selector=owner!=helm")
    return sorted(
        {obj["metadata"]["name"] for obj in found if "deletionTimestamp" not in obj["metadata"]} - {"kube-root-ca.crt"}
    )


@pytest.mark.parametrize("is_first", [True, False], ids=["install", "upgrade"])
def test_atomic_spares_and_restores_what_existed(run, helm, kubectl, release, tmp_path, is_first):
    if not is_first:
        run(release(chart_ref=str(with_objects(tmp_path / "old", config_map("old")))))
    kubectl.create(claim(), secret(password="theirs"))
    before = kubectl.get("secret", "login")
    chart = with_objects(tmp_path / "new", claim(), secret(password="chart"), config_map("new"), INVALID)
    (result,) = run(release(chart_ref=str(chart), take_ownership=True, atomic=True, cleanup_on_fail=True, fails=True))
    assert "What existed before stays" in result["msg"]
    assert alive(kubectl) == ["data", "login", *([] if is_first else ["old"])]
    after = kubectl.get("secret", "login")
    for obj in (before, after):
        del obj["metadata"]["resourceVersion"]
    assert after == before
    assert (kinds(result["kept"]), result["created"], result["pruned"]) == (["PersistentVolumeClaim", "Secret"], [], [])


def test_atomic_spares_what_an_earlier_uninstall_kept_and_its_history(run, helm, kubectl, release, tmp_path):
    run(
        release(chart_ref=str(with_objects(tmp_path / "old", claim(**{POLICY: "keep"})))),
        release(state="absent", purge=False),
    )
    run(release(chart_ref=str(with_objects(tmp_path / "new", claim(), INVALID)), atomic=True, fails=True))
    assert (alive(kubectl), helm.history()) == (["data"], ["superseded", "uninstalled"])


@pytest.mark.parametrize("how", ["uninstall", "upgrade"])
def test_check_mode_names_what_is_kept_and_that_survives(run, kubectl, release, tmp_path, how):
    own = f"{kubectl.namespace}-own"
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": own}}
    inside = {**config_map(), "metadata": {"name": "inside", "namespace": own, "annotations": {POLICY: "keep"}}}
    claims = [
        claim("marked-live"),
        claim("marked-in-chart", **{POLICY: " Keep"}),
        claim("unmarked", **{POLICY: "keep"}),
    ]
    chart = with_objects(tmp_path / "app", *claims, config_map("taken"), config_map("plain"), space, inside)
    try:
        run(release(chart_ref=str(chart)))
        kubectl("annotate", "pvc/marked-live", f"{POLICY}=keep")
        kubectl("annotate", "pvc/unmarked", f"{POLICY}-")
        kubectl("annotate", "--overwrite", "configmap/taken", "meta.helm.sh/release-name=other")
        empty = {"chart_ref": str(with_objects(tmp_path / "empty"))}
        options = {"state": "absent", "wait": True} if how == "uninstall" else empty
        planned, real = run(release(**options, check_mode=True), release(**options))
        assert "deletionTimestamp" not in kubectl.get("namespace", own)["metadata"]
    finally:
        kubectl("delete", "namespace", own, "--wait=false", "--ignore-not-found")
    # As in Helm, an upgrade goes by the live annotation, and an uninstall also by the manifest's.
    kept = ["marked-in-chart", "marked-live", "taken", *(["unmarked"] if how == "uninstall" else [])]
    assert (actions(planned), alive(kubectl)) == (actions(real), kept)
    assert sorted(name.replace("/", " ").split()[-1] for name in real["kept"]) == sorted([*kept, "inside", own])


def test_atomic_deletes_what_may_hold_data_only_after_a_success(run, kubectl, release, tmp_path, group):
    kubectl.define(definition(group))
    run(release(chart_ref=str(with_objects(tmp_path / "old", config_map("old"), custom(group), workload(replicas=0)))))
    kubectl.patch("configmap", "old", {"data": {"state": "the only copy"}})
    uid = kubectl.get(f"widgets.{group}", "one")["metadata"]["uid"]
    failing, new = as_hook(job("check", "exit 1"), "post-upgrade"), config_map("new")
    (undone,) = run(release(chart_ref=str(with_objects(tmp_path / "bad", new, failing)), atomic=True, fails=True))
    assert (undone["status"]["status"], alive(kubectl)) == ("deployed", ["old", "web"])
    assert kubectl.get(f"widgets.{group}", "one")["metadata"]["uid"] == uid
    assert kubectl.get("configmap", "old")["data"]["state"] == "the only copy"
    options = {"chart_ref": str(with_objects(tmp_path / "good", new)), "atomic": True}
    planned, real = run(release(**options, check_mode=True), release(**options))
    assert (actions(planned), alive(kubectl), kubectl.names(f"widgets.{group}")) == (actions(real), ["new"], [])


@pytest.mark.parametrize(("was", "becomes"), [("pre-install", None), (None, "pre-install"), (None, "post-upgrade")])
def test_atomic_spares_an_object_with_the_name_of_a_hook_that_does_not_run(
    run, kubectl, release, tmp_path, group, was, becomes
):
    kubectl.define(definition(group))
    old, new = (as_hook(custom(group), event) if event else custom(group) for event in (was, becomes))
    run(release(chart_ref=str(with_objects(tmp_path / "old", old, config_map()))))
    uid = kubectl.get(f"widgets.{group}", "one")["metadata"]["uid"]
    chart = with_objects(tmp_path / "new", new, config_map(), as_hook(job("check", "exit 1"), "post-upgrade"))
    (undone,) = run(release(chart_ref=str(chart), take_ownership=True, atomic=True, fails=True))
    assert (undone["pruned"], kubectl.get(f"widgets.{group}", "one")["metadata"]["uid"]) == ([], uid)


@pytest.mark.parametrize("event", ["pre-upgrade", "post-upgrade"])
def test_under_atomic_a_hook_that_runs_replaces_the_object_of_its_name(run, kubectl, release, tmp_path, group, event):
    kubectl.define(definition(group))
    run(release(chart_ref=str(with_objects(tmp_path / "old", custom(group), config_map()))))
    uid = kubectl.get(f"widgets.{group}", "one")["metadata"]["uid"]
    chart = with_objects(tmp_path / "new", as_hook(custom(group), event), config_map())
    (done,) = run(release(chart_ref=str(chart), atomic=True, timeout="20s"))
    assert done["status"]["status"] == "deployed"
    live = kubectl.get(f"widgets.{group}", "one")
    # Helm prunes what has left the manifest after the pre-upgrade hooks, and before the others.
    assert live["metadata"]["uid"] != uid if event == "post-upgrade" else live is None


def test_a_refused_deletion_does_not_fail_an_atomic_upgrade(run, kubectl, release, tmp_path):
    run(release(chart_ref=str(with_objects(tmp_path / "old", config_map("old")))))
    token = kubectl.account("careful", ("", "secrets", "*"), ("", "configmaps", "get list watch create patch"))
    chart = with_objects(tmp_path / "new", config_map("new"))
    results = run(release(chart_ref=str(chart), atomic=True, api_key=token))
    assert (alive(kubectl), results[0]["pruned"], kinds(results[0]["kept"])) == (["new", "old"], [], ["ConfigMap"])
    assert "has left the release, but stays" in results.warnings


def test_atomic_leaves_a_release_that_has_never_succeeded(run, helm, kubectl, release, tmp_path):
    options = {"chart_ref": str(with_objects(tmp_path / "app", claim(), INVALID)), "fails": True}
    _first, second = run(release(**options), release(**options, atomic=True))
    assert (alive(kubectl), helm.history()) == (["data"], ["failed", "failed"])
    assert "no revision of it has succeeded" in second["msg"]


def test_atomic_spares_an_object_whose_yaml_only_helm_reads(run, helm, kubectl, release, tmp_path):
    kubectl.create(config_map("theirs"))
    odd = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {a: !!binary /w==}"
    chart = with_objects(tmp_path / "app", odd % "theirs", odd % "new", INVALID)
    results = run(release(chart_ref=str(chart), take_ownership=True, atomic=True, fails=True))
    assert (alive(kubectl), helm.history(), "cannot be read" in results.warnings) == (["theirs"], [], True)


def test_a_policy_holds_on_a_list_and_in_one(run, kubectl, release, tmp_path):
    def listing(*items, **annotations):
        return {"apiVersion": "v1", "kind": "List", "metadata": {"annotations": annotations}, "items": items}

    keep = {POLICY: "keep"}
    lists = [listing(claim("marked", **keep), claim("plain")), listing(claim("one"), claim("two"), **keep)]
    run(release(chart_ref=str(with_objects(tmp_path / "app", *lists))))
    kubectl("annotate", "pvc/one", f"{POLICY}=keep")
    planned, real = run(release(state="absent", check_mode=True), release(state="absent"))
    assert (actions(planned), alive(kubectl)) == (actions(real), ["marked", "one", "two"])


def test_a_kept_object_can_become_a_hook(run, kubectl, release, tmp_path):
    kept = {**config_map(), "metadata": {"name": "settings", "annotations": {POLICY: "keep"}}}
    run(release(chart_ref=str(with_objects(tmp_path / "old", kept))))
    run(
        release(
            chart_ref=str(with_objects(tmp_path / "new", as_hook(config_map(key="hook"), "post-upgrade"))),
            timeout="20s",
        )
    )
    assert kubectl.get("configmap", "settings")["data"] == {"key": "hook"}


def test_an_adopted_object_is_updated_in_the_plan_and_in_the_run(run, kubectl, release, tmp_path):
    kubectl.create(config_map())
    options = {
        "chart_ref": str(with_objects(tmp_path / "app", config_map(), config_map("new"))),
        "take_ownership": True,
    }
    planned, real = run(release(**options, check_mode=True), release(**options))
    assert (actions(planned), len(real["created"]), len(real["updated"])) == (actions(real), 1, 1)
    kubectl.patch("configmap", "new", {"data": {"theirs": "replaced"}})
    planned, real = run(release(**options, force=True, check_mode=True), release(**options, force=True))
    assert (actions(planned), real["updated"]) == (actions(real), [f"ConfigMap {kubectl.namespace}/new"])


def test_nothing_in_a_stored_manifest_blocks_an_uninstall(run, helm, kubectl, release, tmp_path, group):
    """Helm itself gives up on a kind or a version that the cluster no longer has."""
    widgets, gadgets = definition(group), definition(group, "Gadget")
    kubectl.define(widgets)
    kubectl.define(gadgets)
    tagged = "{apiVersion: v1, kind: ConfigMap, metadata: {name: tagged}, data: {a: !local text}}"
    unreadable = "{apiVersion: v1, kind: ConfigMap, metadata: {name: binary}, data: {a: !!binary /w==}}"
    malformed = [
        {**secret("list"), "data": ["a"]},
        {**secret("text"), "data": {"a": "not base64"}},
        config_map("n", a=1),
    ]
    objects = [tagged, unreadable, custom(group), custom(group, kind="Gadget")]
    objects.append(as_hook(custom(group, "farewell", "Gadget"), "pre-delete"))
    chart = with_objects(tmp_path / "app", *objects)
    helm("install", "store", chart)
    results = run(release(chart_ref=str(chart)))
    assert (results.changed, "cannot be read" in results.warnings) == ([False], True)
    with helm.started(
        "upgrade", "store", with_objects(chart, *objects, *malformed), "--disable-openapi-validation"
    ) as upgrade:
        upgrade.communicate()
    assert helm.history() == ["deployed", "failed"]
    kubectl("delete", "crd", gadgets["metadata"]["name"])
    (old,) = widgets["spec"]["versions"]
    widgets["spec"]["versions"] = [{**old, "served": False}, {**old, "name": "v2", "storage": False}]
    kubectl.apply(widgets)
    kubectl.await_api(f"{group}/v2", without=f"{group}/v1")
    planned, real = run(release(state="absent", check_mode=True), release(state="absent"))
    assert (actions(planned), kinds(real["pruned"])) == (actions(real), ["ConfigMap", "Widget"])
    assert (alive(kubectl), kubectl.names(f"widgets.v2.{group}"), helm.history()) == ([], [], [])
