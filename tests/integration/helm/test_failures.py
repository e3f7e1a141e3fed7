import pytest

from tests.integration.support.helm import TEMPLATES, write_chart

pytestmark = pytest.mark.helm
CRASHING = {"replicas": 1, "script": "echo no database; exit 1", "probe": "false"}
SHORT = {"fail_after": {"restarts": 1, "image_pull": 1}, "fails": True}


def test_a_crash_loop_fails_early_and_is_rolled_back_with_atomic(run, helm, kubectl, release, chart):
    (chart / "templates/new.yaml").write_text(
        "{{ if .Values.probe }}\n{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}\n{{ end }}"
    )
    first, _installed, rolled_back, left, unchanged_and_broken = results = run(
        release(values=CRASHING, atomic=True, **SHORT),
        release(),
        release(values={**CRASHING, "hook": {"on_event": "post-upgrade", "script": "true"}}, atomic=True, **SHORT),
        release(values=CRASHING, wait=True, cleanup_on_fail=True, **SHORT),
        release(values=CRASHING, wait=True, cleanup_on_fail=True, **SHORT),
    )
    for result in (first, rolled_back, left, unchanged_and_broken):
        assert (result["reason"], result["changed"], "no database" in result["msg"]) == ("CrashLoopBackOff", True, True)
    assert (first["status"], rolled_back["status"]["status"], left["status"]["status"]) == ({}, "deployed", "failed")
    assert "Rolled back to revision 1." in results[2]["msg"]
    assert helm.history() == ["superseded", "failed", "deployed", "failed", "failed"]
    assert kubectl.names("configmaps,jobs") == ["store"]


def test_a_container_that_helm_takes_for_ready_does_not_pass(run, helm, kubectl, release):
    """It is ready for three seconds of each run. Helm's own wait looks once."""
    values = {"replicas": 1, "script": "sleep 3; echo gave up; exit 1"}
    run(release(values=values))
    kubectl.await_restart()
    (result,) = run(release(values={**values, "colour": "blue"}, wait=True, fails=True))
    assert (result["reason"], helm.history()) == ("CrashLoopBackOff", ["deployed", "failed"])


def test_a_failed_hook_gives_its_log_though_helm_deletes_it(run, helm, kubectl, release):
    def hook(event, **more):
        return {"hook": {"on_event": event, "script": "echo no such table; exit 3", **more}}

    failed, unpullable, _installed, undeletable, removed = run(
        release(values=hook("pre-install"), fails=True),
        release(values=hook("post-upgrade", image="127.0.0.1:1/nope:1"), **SHORT),
        release(values=hook("pre-delete")),
        release(state="absent", fails=True),
        release(state="absent", disable_hook=True, wait=True),
    )
    assert "The pre-install hook failed" in failed["msg"]
    assert all("no such table" in result["msg"] for result in (failed, undeletable))
    assert [result["status"]["status"] for result in (failed, unpullable, undeletable)] == ["failed"] * 3
    assert (unpullable["reason"], removed["status"]) == ("ImagePullBackOff", {})
    assert kubectl.names("jobs,deployments") == []


def test_a_time_out_says_what_was_not_ready_and_leaves_nothing_pending(run_play, helm, release):
    never = {"replicas": 1, "probe": "false"}
    timed_out, _interrupted = run_play(
        release(values=never, wait=True, timeout="2s", fails=True),
        release(values=never, wait=True, fails=True, keywords={"timeout": 12}),
    )
    assert (timed_out["reason"], "0 of 1 pods available" in timed_out["msg"]) == ("Timeout", True)
    assert helm.history() == ["failed", "failed"]


def test_each_mistake_names_what_exists_and_changes_nothing(run, helm, kubectl, release, tmp_path):
    broken = write_chart(tmp_path / "broken", templates={"bad.yaml": "{{ nothing }}"})
    with helm.repository("1.0.0", "1.1.0") as url:
        helm("repo", "add", "example", url)
        attempts = [
            ({"binary_path": "/nowhere/helm"}, "MissingProgram", "/nowhere/helm"),
            ({"chart_ref": str(tmp_path / "stor")}, "ChartNotFound", "has: broken, store"),
            ({"chart_ref": "other/store"}, "ChartNotFound", "Helm has: example"),
            ({"chart_ref": "example/stor"}, "ChartNotFound", "It has: store"),
            ({"chart_ref": "example/store", "chart_version": "2.0.0"}, "ChartNotFound", "It has: 1.1.0, 1.0.0"),
            ({"chart_ref": "store", "chart_repo_url": url, "chart_version": "^2"}, "ChartNotFound", "1.1.0, 1.0.0"),
            ({"chart_ref": "store", "chart_repo_url": f"{url}/private"}, "ChartNotFound", "401"),
            ({"chart_ref": str(broken)}, "HelmFailed", 'bad.yaml:1): function "nothing" not defined'),
            ({"name": "--help"}, "InvalidArguments", "release_name"),
            ({"timeout": "soon"}, "InvalidArguments", "duration"),
            ({"ignore_drift": [{"kind": "Pod", "fields": ["a..b"]}]}, "InvalidArguments", "field path"),
            ({"skip_crds": True, "upgrade_crds": True}, "InvalidArguments", "upgrade_crds"),
            ({"api_key": "wrong"}, "Unauthorized", ""),
            ({"values_files": ["none.yml"]}, "UnreadableSource", "none.yml"),
            ({"set_values": [{"value": "a=1,b"}]}, "InvalidArguments", "item 1"),
            ({"values": {"password": "********"}}, "InvalidArguments", "show_secrets"),
            ({"environment": {"HELM_KUBECONTEXT": "other"}}, "InvalidArguments", "HELM_KUBECONTEXT"),
        ]
        results = run(*(release(**options, fails=True) for options, _reason, _words in attempts))
    for result, (_options, reason, words) in zip(results, attempts):
        assert (result["reason"], words in result["msg"], result["changed"]) == (reason, True, False), result["msg"]
        assert result["status"] == {}
    assert kubectl.names("secrets,configmaps") == []


def test_an_object_that_the_server_refuses_is_the_cause_and_not_waited_for(run, helm, release, chart):
    invalid = TEMPLATES["web.yaml"].replace("{{ .Release.Name }}", "other").replace("{{ .Values.replicas }}", "-1")
    helm("install", "store", chart)
    (chart / "templates/other.yaml").write_text(invalid)
    planned, real = run(release(check_mode=True, fails=True), release(atomic=True, timeout="200s", fails=True))
    assert all("must be greater than or equal to 0" in result["msg"] for result in (planned, real))
    assert (planned["changed"], helm.history()) == (False, ["superseded", "failed", "deployed"])
