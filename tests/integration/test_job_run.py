import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, container, job, pod_spec
from tests.integration.support.playbook import action, task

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
        run(definition=job()),
        run(definition=job(misspelt=True), fails=True),
        run(definition=[job(), config_map()], fails=True),
        run(definition=config_map(), fails=True),
    )
    assert (results.changed, results[0]["name"], results[1]["stdout"]) == (
        [True, *[False] * 5],
        "backup-manual",
        "saved\n",
    )
    assert (results.reasons[3:], uid(kubectl)) == (["BadRequest", "InvalidArguments", "InvalidArguments"], before)


def test_a_release_says_when_its_failed_job_is_old(call):
    new, old = call(*[task("k8s_apply", definition=job(script="false"), fails=True)] * 2)
    assert ("is old" in new["msg"], "is old" in old["msg"], "job_run" in old["msg"]) == (False, True, True)
