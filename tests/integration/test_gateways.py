"""Only the API server's own answer shows that an object is absent, or whether a write happened."""

import math
import time

import pytest

from tests.integration.support.objects import config_map, job, secret, workload
from tests.integration.support.playbook import action, task
from tests.integration.support.proxy import Answer

pytestmark = pytest.mark.client
k8s, apply = action("k8s_resource"), action("k8s_apply")
PAGE = b"<html><body>Not Found</body></html>"
GATEWAYS = {
    "page": Answer(404, PAGE),
    "json": Answer(404, {"message": "no Route matched with those values"}),
    "status of no object": Answer(404, {"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}),
    "welcome": Answer(200, {"status": "ok"}),
    "empty": Answer(200, {}),
}


@pytest.mark.parametrize("answer", GATEWAYS.values(), ids=GATEWAYS)
def test_a_gateways_answer_is_no_absence(call, kubectl, proxy, answer):
    kubectl.create(secret(password="kept"))
    proxy.inject("/(secrets|configmaps)", answer, times=math.inf)
    login, through = {"kind": "Secret", "name": "login"}, {"host": proxy.url, "fails": True}
    results = call(
        k8s(**login, state="absent", **through),
        k8s(definition=secret(password="new"), **through),
        k8s(kind="Secret", namespace=kubectl.namespace, delete_all=True, state="absent", **through),
        apply(set_name="app", state="absent", **through),
        task("k8s_info", **login, **through),
        task("k8s_info", kind="Secret", namespace=kubectl.namespace, **through),
        task("wait_ready", **login, state="absent", **through),
    )
    assert results.reasons == ["UnexpectedReply"] * 7
    assert proxy.seen("^(?!GET)") == []


def test_a_gateways_answer_gives_no_lookup_its_default(play_in_worker, proxy):
    lookups = []
    for number, answer in enumerate(GATEWAYS.values()):
        proxy.inject(f"/secrets.*login-{number}", answer, times=math.inf)
        lookups += [
            f"lookup('windlass.cluster.secret', 'login-{number}', key='password', default='new', host='{proxy.url}')",
            f"query('windlass.cluster.k8s', kind='Secret', resource_name='login-{number}', host='{proxy.url}')",
        ]
    results = play_in_worker(*(task("ansible.builtin.debug", msg=f"{{{{ {text} }}}}", fails=True) for text in lookups))
    assert all("did not answer like" in result["msg"] for result in results)


def test_a_gateways_404_for_a_group_is_no_missing_kind(call, kubectl, proxy):
    kubectl.create(workload(replicas=0))
    proxy.inject("^GET /apis/apps", Answer(404, PAGE), times=math.inf)
    web = {"api_version": "apps/v1", "kind": "Deployment", "name": "web", "state": "absent"}
    through = {"host": proxy.url, "request_timeout": 0.5, "fails": True}
    results = call(k8s(**web, **through), task("wait_ready", **web, **through))
    assert results.reasons == ["UnexpectedReply"] * 2


LOST = {
    "504": Answer(504, PAGE, forwarded=True),
    "cut": Answer(200, b'{"kind": "ConfigMap", "metad', forwarded=True),
    "page": Answer(200, PAGE, forwarded=True),
}


@pytest.mark.parametrize("answer", LOST.values(), ids=LOST)
def test_a_write_that_landed_is_reported(call, kubectl, proxy, answer):
    kubectl.create(workload(replicas=0, paused=True))
    for request in ("^POST", "^DELETE", *(f"^PATCH(?!.*dryRun).*/{name}" for name in ("settings", "applied", "scale"))):
        proxy.inject(request, answer)
    proxy.inject(r"^PATCH(?!.*dryRun).*/web\?", answer)
    label = [{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]
    results = call(
        k8s(definition=config_map(), host=proxy.url),
        k8s(definition=config_map(key="other"), host=proxy.url),
        k8s(definition=config_map(), state="absent", host=proxy.url),
        apply(definition=config_map("applied"), host=proxy.url),
        task("k8s_scale", kind="deploy", name="web", replicas=1, wait=False, host=proxy.url),
        task("k8s_json_patch", kind="deploy", name="web", patch=label, host=proxy.url),
    )
    assert proxy.unused_faults() == []
    assert results.changed == [True] * 6


@pytest.mark.parametrize("answer", LOST.values(), ids=LOST)
def test_a_write_that_landed_is_rolled_back_though_it_never_got_a_reply(call, kubectl, proxy, answer):
    call(apply(definition=config_map(key="old")))
    proxy.inject("^PATCH(?!.*dryRun).*fieldManager=windlass&", answer, times=math.inf)
    result = call.one(
        apply(
            definition=[config_map(key="new"), config_map("added"), job()],
            rollback_on_failure=True,
            host=proxy.url,
            request_timeout=2,
            fails=True,
        )
    )
    assert "Rolled back" in result["msg"]
    assert kubectl.get("configmap", "settings")["data"] == {"key": "old"}
    assert kubectl.names("configmaps,jobs") == ["settings"]


def test_a_slow_write_gets_the_whole_request_timeout(call, kubectl, proxy):
    proxy.inject("^POST", lambda: time.sleep(2.5))
    assert call.one(k8s(definition=config_map(), host=proxy.url, request_timeout=6))["changed"]
    assert len(proxy.seen("^POST")) == 1
