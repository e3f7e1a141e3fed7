"""On EKS, a pod has its credentials or the task fails."""

import functools
import math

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
    ready_at_deletions = []

    def count_ready(token):
        if amazon.door.seen("DELETE .*/pods/")[len(ready_at_deletions) :]:
            found = [pod for pod in kubectl.list("pods") if pod["status"]["phase"] == "Running"]
            ready_at_deletions.append(len(found))
        return amazon.admits(token)

    predicted = call.one(app(replicas=3, check_mode=True))
    amazon.door.requests.clear()
    amazon.door.admits = count_ready
    restored = call.one(app(replicas=3, wait=False))
    assert (len(restored["pruned"]), restored["pruned"]) == (2, predicted["pruned"])
    assert list(pods(kubectl).values()) == [True] * 3
    assert sound in pods(kubectl)
    assert min(ready_at_deletions) >= 2


def test_pods_from_before_the_identity_are_left_to_the_rollout(call, kubectl, app):
    results = call(app(identity=None), app())
    assert (results[1]["pruned"], list(pods(kubectl).values())) == ([], [True, True])


def test_a_webhook_that_never_knows_fails_the_task_before_any_pod(call, kubectl, webhook, app):
    webhook.missed_dry_runs = math.inf
    assert call.one(app(wait_timeout=1, fails=True))["reason"] == "IdentityUnavailable"
    assert kubectl.names("deployments") == []


def test_a_webhook_that_misses_every_pod_fails_the_task(call, webhook, app):
    webhook.missed_pods = math.inf
    assert "without cloud credentials: web-" in call.one(app(wait_timeout=3, fails=True))["msg"]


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
