import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, container, job, pod_spec
from tests.integration.support.playbook import action, task
from tests.integration.support.proxy import Answer

pytestmark = pytest.mark.apps
run = action("job_run")
UNTIL_TOLD = "echo early; until [ -e /tmp/go ]; do sleep 0.2; done; echo late"


def uid(kubectl):
    return kubectl.get("job", "migrate")["metadata"]["uid"]


def let_it_end(kubectl):
    kubectl("exec", "job/migrate", "--", "touch", "/tmp/go")


@pytest.mark.main
def test_a_job_runs_again_only_if_it_changed_failed_or_is_told_to(play, kubectl):
    first, broken = job(script="echo one; echo two >&2"), job(script="echo no database; exit 3")
    results = play(
        run(definition=first, check_mode=True),
        run(definition=first),
        run(definition=first),
        run(definition=first, check_mode=True),
        run(definition=first, rerun="always"),
        run(definition=broken, fails=True),
        run(definition=broken, fails=True),
    )
    assert [result["action"] for result in results] == ["ran", "ran", "skipped", "skipped", "ran", "ran", "ran"]
    assert results.changed == [True, True, False, False, True, True, True]
    assert [(result["rc"], sorted(result["stdout_lines"])) for result in results[1:5]] == [(0, ["one", "two"])] * 4
    failed = results[-1]
    assert (failed["rc"], failed["stdout"], failed["reason"]) == (3, "no database\n", "BackoffLimitExceeded")
    assert (failed["diagnosis"][0]["logs"], len(kubectl.names("pods"))) == ("no database", 1)


def test_output_comes_while_it_runs_and_a_running_job_is_joined(play_in_worker, kubectl):
    killed = play_in_worker.start(run(definition=job(script=UNTIL_TOLD)))
    eventually(lambda: "/app: early" in killed.stderr)
    killed.kill()
    before = uid(kubectl)
    joining = play_in_worker.start(run(definition=job(script=UNTIL_TOLD)))
    eventually(lambda: "/app: early" in joining.stderr)
    let_it_end(kubectl)
    (joined,) = joining.results()
    assert (joined["action"], joined["changed"], joined["stdout"], uid(kubectl)) == (
        "joined",
        False,
        "early\nlate\n",
        before,
    )
    assert joining.stderr.count("/app: late") == 1


def test_a_program_at_work_is_never_killed_but_a_stuck_job_is_replaced(play_in_worker, kubectl):
    stuck = job(template={"spec": pod_spec(container(image="NO NAME"), restartPolicy="Never")})
    failed, slow = play_in_worker(
        run(definition=stuck, fails=True), run(definition=job(script=UNTIL_TOLD), timeout=0, fails=True)
    )
    assert [(result["reason"], result["rc"], result["changed"]) for result in (failed, slow)] == [
        ("InvalidImageName", 255, True),
        ("Timeout", 255, True),
    ]
    eventually(lambda: [found["status"]["phase"] for found in kubectl.list("pods")] == ["Running"])
    before = uid(kubectl)
    waiting = play_in_worker.start(run(definition=job(script="echo next")))
    eventually(lambda: "is still running" in waiting.stderr)
    assert uid(kubectl) == before
    let_it_end(kubectl)
    assert waiting.results()[0]["stdout"] == "next\n"


def test_the_log_is_read_before_the_time_to_live_removes_it(call, kubectl, proxy):
    proxy.inject("POST .*/jobs", "lose")
    result = call.one(run(definition=job(script="echo brief", ttlSecondsAfterFinished=0), host=proxy.url))
    assert (result["stdout"], result["changed"], len(proxy.seen("POST .*/jobs"))) == ("brief\n", True, 1)
    assert eventually(lambda: not kubectl.names("jobs"))


def with_resources(memory, script="echo migrated", **fields):
    own = container(script, resources={"requests": {"memory": memory}}, **fields)
    return job(template={"spec": pod_spec(own, restartPolicy="Never")})


def test_a_success_outlives_the_time_to_live_until_another_job_runs(call, kubectl):
    def outcome(definition, **options):
        result = call.one(run(definition={**definition, "spec": {**definition["spec"], **expiring}}, **options))
        eventually(lambda: not kubectl.names("jobs"))
        return result["action"], result["changed"], bool(result["stdout_incomplete"])

    expiring, first = {"ttlSecondsAfterFinished": 0}, with_resources("1Mi")
    assert outcome(first) == ("ran", True, False)
    assert outcome(first) == outcome(with_resources("1024Ki"), check_mode=True) == ("skipped", False, True)
    assert outcome(job(script="false"), fails=True)[0] == "ran"
    assert (kubectl.names("configmaps"), outcome(first)[0]) == ([], "ran")


@pytest.mark.parametrize("maker", ["job_run", "another tool"])
def test_after_a_time_out_the_next_run_finds_the_job(call, kubectl, maker):
    slow = job(script=UNTIL_TOLD, ttlSecondsAfterFinished=0)
    if maker == "another tool":
        kubectl.create(slow)
        slow = job(script=UNTIL_TOLD)
    assert call.one(run(definition=slow, timeout=0, fails=True))["reason"] == "Timeout"
    eventually(lambda: [found["status"]["phase"] for found in kubectl.list("pods")] == ["Running"])
    let_it_end(kubectl)
    kubectl("wait", "--for=condition=Complete", "job/migrate", "--timeout=120s")
    found = call.one(run(definition=slow))
    assert (found["action"], found["stdout"]) == ("skipped", "early\nlate\n")
    assert eventually(lambda: not kubectl.names("jobs"))


def test_who_may_not_record_a_success_keeps_the_job(call, kubectl):
    rights = ("batch", "jobs", "*"), ("", "pods pods/log events", "get list watch")
    blind = call.one(
        run(definition=job(ttlSecondsAfterFinished=0), api_key=kubectl.account("blind", *rights), fails=True)
    )
    assert (blind["reason"], "already succeeded and expired" in blind["msg"]) == ("Forbidden", True)
    assert kubectl.names("jobs") == []

    token = kubectl.account("runner", *rights, ("", "configmaps", "get"))
    results = call(*[run(definition=job(ttlSecondsAfterFinished=0), api_key=token)] * 2)
    assert [result["action"] for result in results] == ["ran", "skipped"]
    assert "has no time to live, so it stays" in results.warnings
    kubectl.patch("job", "migrate", {"spec": {"ttlSecondsAfterFinished": 3600}})
    assert call.one(run(definition=job(), api_key=token))["action"] == "skipped"
    assert "ttlSecondsAfterFinished" not in kubectl.get("job", "migrate")["spec"]


def test_a_suspended_job_is_replaced_only_if_it_has_not_begun(call, kubectl):
    kubectl.create(job(suspend=True), job("midway", UNTIL_TOLD))
    eventually(lambda: kubectl.get("job", "midway")["status"].get("ready"))
    kubectl.patch("job", "midway", {"spec": {"suspend": True}})
    eventually(lambda: not kubectl.list("pods"))
    replaced, kept = call(run(definition=job()), run(definition=job("midway"), timeout=1, fails=True))
    assert (replaced["action"], kept["reason"], kept["changed"]) == ("ran", "Timeout", False)
    assert call.one(run(definition=job("midway", UNTIL_TOLD), check_mode=True))["action"] == "joined"


def test_specs_are_compared_as_the_server_stores_them(call, kubectl):
    variable = [{"name": "REHEARSAL", "value": "yes"}]
    kubectl.create(with_resources("1Mi", env=variable))
    kubectl("wait", "--for=condition=Complete", "job/migrate", "--timeout=120s")
    results = call(
        run(definition=with_resources("1024Ki", env=variable)),
        run(definition=with_resources("1Mi"), check_mode=True),
        run(definition=with_resources("1Mi")),
        run(definition=with_resources("1024Ki", env=[], terminationMessagePolicy="File")),
    )
    assert [result["action"] for result in results] == ["skipped", "ran", "ran", "skipped"]

    edited = with_resources("1Mi", script="echo something else")
    edited["metadata"]["annotations"] = kubectl.get("job", "migrate")["metadata"]["annotations"]
    kubectl("delete", "job", "migrate")
    kubectl.create(edited)
    assert call.one(run(definition=with_resources("1Mi")))["stdout"] == "migrated\n"


def test_a_job_between_two_pods_is_not_deleted(call, kubectl):
    # The quota lets the first pod run, and holds back the second.
    quota = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "one"},
        "spec": {"hard": {"count/pods": 1}},
    }
    kubectl.create(quota)
    eventually(lambda: kubectl.get("quota", "one").get("status"))
    kubectl.create(job(completions=2))
    eventually(lambda: kubectl.get("job", "migrate")["status"].get("succeeded"))
    before = uid(kubectl)
    result = call.one(run(definition=job(script="echo next"), timeout=2, fails=True))
    assert (result["reason"], result["changed"], "an earlier run" in result["msg"]) == ("Timeout", False, True)
    assert uid(kubectl) == before


def test_output_that_is_not_whole_says_why(call, kubectl, proxy):
    def gap(**options):
        return call.one(run(definition=quiet, host=proxy.url, **options))["stdout_incomplete"]

    quiet = job(script="sleep 4; echo one; echo two")
    assert (gap(), gap()) == ("", "")
    # After a rotation the node gives only the newest file.
    rotated = Answer(200, b"two\n")
    proxy.inject("/log\\?(?!.*follow)", rotated, times=2)
    assert "lacks its beginning" in gap()
    assert "may lack lines" in gap(rerun="always")
    assert "may lack its beginning" in gap()
    for log, words in ((b"line\n" * 1000 + b"li", "may lack its end"), (b"\n" * 1_000_001, "after 1,000,000 lines")):
        proxy.inject("/log", Answer(200, log))
        assert words in gap()
    kubectl("delete", "pods", "--all")
    assert "pods were deleted" in gap()
    several = call(run(definition=job(parallelism=2)))
    assert "several pods" in several.warnings


def test_a_cronjobs_job_and_one_that_another_tool_made(call, kubectl):
    spec = {
        "schedule": "0 0 1 1 *",
        "successfulJobsHistoryLimit": 0,
        "jobTemplate": {"spec": job(script="echo saved")["spec"]},
    }
    kubectl.create({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "backup"}, "spec": spec}, job())
    kubectl("wait", "--for=condition=Complete", "job/migrate", "--timeout=120s")
    before = uid(kubectl)
    results = call(
        run(from_cronjob="backup"),
        run(from_cronjob="backup"),
        run(from_cronjob="backup", rerun="if_needed"),
        run(definition=job()),
        run(definition=job(misspelt=True), fails=True),
        run(definition=[job(), config_map()], fails=True),
        run(definition=config_map(), fails=True),
    )
    assert (results.changed, results[0]["name"], results[1]["stdout"]) == (
        [True, True, *[False] * 5],
        "backup-manual",
        "saved\n",
    )
    assert (results.reasons[4:], uid(kubectl)) == (["BadRequest", "InvalidArguments", "InvalidArguments"], before)


def test_a_release_says_when_its_failed_job_is_old(call):
    new, old = call(*[task("k8s_apply", definition=job(script="false"), fails=True)] * 2)
    assert ("is old" in new["msg"], "is old" in old["msg"], "job_run" in old["msg"]) == (False, True, True)
