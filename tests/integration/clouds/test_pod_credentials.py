"""On EKS, a pod has its credentials or the task fails."""

import functools
import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.clouds.webhook import has_credentials
from tests.integration.support.kubectl import eventually

pytestmark = pytest.mark.clouds
QUICK = {"spec": {"terminationGracePeriodSeconds": 0}}


@pytest.fixture
def app(amazon, webhook):
    options = {"identity": {"propagation_delay": 0}, "command": "sleep 1000", "pod_template": QUICK, "stable_for": 0}
    return functools.partial(amazon.app, replicas=2, **options)


def pods(kubectl):
    """Whether each has credentials, by name."""
    found = [pod for pod in kubectl.list("pods") if "deletionTimestamp" not in pod["metadata"]]
    return {pod["metadata"]["name"]: has_credentials(pod) for pod in found}


def test_pods_are_made_once_the_webhook_knows_and_replaced_if_it_misses_them(call, kubectl, webhook, app):
    webhook.missed_dry_runs, webhook.missed_pods = 3, 1
    first, again = call(app(), app())
    assert (webhook.missed_dry_runs, list(pods(kubectl).values())) == (0, [True, True])
    assert (len(first["pruned"]), again["changed"]) == (1, False)


def test_pods_from_while_the_association_was_gone_are_replaced_one_by_one(call, kubectl, amazon, app):
    call(app(replicas=1))
    (sound,) = pods(kubectl)
    amazon.associations.clear()
    kubectl("scale", "deployment/web", "--replicas=3")
    eventually(lambda: kubectl.get("deployment", "web")["status"].get("readyReplicas") == 3)
    predicted = call.one(app(replicas=3, check_mode=True))
    kubectl("create", "pdb", "web", "--selector=windlass.cluster/workload=web", "--min-available=3")
    eventually(lambda: kubectl.get("pdb", "web")["status"].get("currentHealthy") == 3)
    assert "disruption budget" in call.one(app(replicas=3, request_timeout=2, fails=True))["msg"]
    kubectl.patch("pdb", "web", {"spec": {"minAvailable": 2}})
    restored, again = call(app(replicas=3, wait=False), app(replicas=3))
    assert (len(restored["pruned"]), restored["pruned"], again["changed"]) == (2, predicted["pruned"], False)
    assert list(pods(kubectl).values()) == [True] * 3
    assert sound in pods(kubectl)
    assert amazon.door.seen("DELETE .*/pods/") == []


def test_an_only_pod_runs_until_its_replacement_is_ready(call, kubectl, amazon, webhook, app):
    call(app(replicas=0))
    webhook.missed_pods = 1
    kubectl("scale", "deployment/web", "--replicas=1")
    kubectl("rollout", "status", "deployment/web")
    replaced, again = call(app(replicas=1), app(replicas=1))
    assert (replaced["updated"], again["changed"]) == ([f"Deployment {kubectl.namespace}/web"], False)
    assert list(pods(kubectl).values()) == [True]
    assert amazon.door.seen("DELETE .*/pods/|/eviction") == []


def test_a_pod_that_a_stuck_rollout_leaves_running_still_fails_the_task(call, kubectl, webhook, app):
    call(app(replicas=0))
    webhook.missed_pods = 1
    kubectl("scale", "deployment/web", "--replicas=1")
    kubectl("rollout", "status", "deployment/web")
    (old,) = pods(kubectl)
    result = call.one(app(replicas=1, image="127.0.0.1:1/nope", wait=False, wait_timeout=2, fails=True))
    assert (result["msg"].endswith(f"without cloud credentials: {old}."), result["pruned"]) == (True, [])


def test_a_pod_that_becomes_ready_while_the_webhook_is_down_is_not_deleted(call, kubectl, amazon, webhook, app):
    probe = {"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 1}
    start = "sh -c 'sleep 2; touch /tmp/ready; sleep 1000'"
    template = {"spec": {**QUICK["spec"], "containers": [{"readinessProbe": probe}]}}
    slow = functools.partial(app, command=start, pod_template=template)
    call(slow(replicas=0))
    webhook.missed_pods, webhook.missed_dry_runs = 1, math.inf
    kubectl("patch", "deployment", "web", "--patch", '{"spec": {"replicas": 1}}')
    eventually(lambda: pods(kubectl))

    def recover():
        kubectl("rollout", "status", "deployment/web")
        webhook.missed_dry_runs = 0

    with ThreadPoolExecutor() as pool:
        recovery = pool.submit(recover)
        assert call.one(slow(replicas=None))["pruned"] == []
        recovery.result()
    assert list(pods(kubectl).values()) == [True]


def test_misses_that_have_nothing_to_do_with_each_other_do_not_add_up(call, kubectl, webhook, app):
    call(app(replicas=4))
    webhook.misses_pod = itertools.cycle([True, False])
    assert len(call.one(app(replicas=4, env={"A": 1}))["pruned"]) >= 3
    assert list(pods(kubectl).values()) == [True] * 4


def test_pods_from_before_the_identity_are_left_to_the_rollout(call, kubectl, app):
    results = call(app(identity=None), app())
    assert (results[1]["pruned"], list(pods(kubectl).values())) == ([], [True, True])


def test_a_webhook_that_never_knows_fails_the_task_before_any_pod(call, kubectl, webhook, app):
    webhook.missed_dry_runs = math.inf
    assert call.one(app(wait_timeout=1, fails=True))["reason"] == "IdentityUnavailable"
    assert kubectl.names("deployments") == []


def test_a_webhook_that_misses_every_pod_fails_the_task_and_leaves_the_pods(call, kubectl, webhook, app):
    webhook.missed_pods = math.inf
    result = call.one(app(fails=True))
    assert (result["reason"], "Replacing them did not help" in result["msg"]) == ("IdentityUnavailable", True)
    assert len(result["pruned"]) <= 6
    eventually(lambda: len(pods(kubectl)) == 2)


def test_without_a_dry_run_the_delay_is_waited_out(call, kubectl, amazon, webhook, app):
    amazon.door.inject("POST .*/pods", 403)
    results = call(app(identity={"propagation_delay": 1}))
    assert "waiting 1 s for the cloud" in results.stderr
    assert list(pods(kubectl).values()) == [True, True]


def test_a_job_without_credentials_fails_at_once_and_is_not_run_again(call, kubectl, webhook, app):
    webhook.missed_pods = 1
    job = functools.partial(app, kind="Job", replicas=None)
    results = call(job(fails=True), job(fails=True), job(command="true", check_mode=True))
    assert results.reasons == ["IdentityUnavailable", "IdentityUnavailable", None]
    assert (results.changed, list(pods(kubectl).values())) == ([True, False, True], [False])
    kubectl("delete", "job", "web")
    assert call.one(job(command="true"))["created"] == [f"Job {kubectl.namespace}/web"]


def test_a_job_that_succeeded_without_credentials_fails_until_it_is_accepted(call, kubectl, webhook, app):
    webhook.missed_pods = 1
    job = functools.partial(app, kind="Job", replicas=None, command="true")
    call(job(fails=True))
    kubectl("wait", "--for=condition=Complete", "job/web", "--timeout=90s")
    call(job(fails=True))
    kubectl("delete", "pod", *pods(kubectl))
    assert not call.one(job())["changed"]
