"""What each cloud's adapter promises."""

import functools
import math

import pytest

from tests.integration.clouds.amazon import Amazon
from tests.integration.support import registries
from tests.integration.support.helm import HelmCli, write_chart
from tests.integration.support.kubectl import eventually
from tests.integration.support.manual import tasks_of
from tests.integration.support.objects import config_map
from tests.integration.support.playbook import task

pytestmark = pytest.mark.clouds


@pytest.fixture
def app(cloud):
    return functools.partial(cloud.app, identity=cloud.identity)


@pytest.fixture
def job(request, cloud, app):
    """A Job whose grant takes 3 s."""
    if isinstance(cloud, Amazon):
        request.getfixturevalue("webhook")
    identity = {**cloud.identity, "propagation_delay": 3}
    return functools.partial(app, kind="Job", replicas=None, command="true", identity=identity, wait=False)


def test_the_manuals_example_of_an_identity(call, cloud):
    tasks = [item["windlass.cluster.workload"] for item in tasks_of("clouds.md", cloud.name)]
    (options,) = [options for options in tasks if options["auth"]["type"] == cloud.auth["type"]]
    assert call.one(cloud.app(name=options["name"], identity=options["identity"]))["changed"]
    assert cloud.grants()


def test_the_life_of_an_identity(play_locally, kubectl, cloud, app):
    predicted = play_locally.one(app(check_mode=True))
    assert cloud.grants() == kubectl.names("deployments") == []
    results = play_locally(app(), app(), app(state="absent", check_mode=True), flags=["-vvv", "--diff"])
    assert results.changed == [True, False, True]
    assert (predicted["actions"], predicted["principal"]) == (results[0]["actions"], results[0]["principal"])
    assert [secret for secret in cloud.secrets if secret in results.output] == []
    assert cloud.grants()
    removed, again = play_locally(app(state="absent", identity=None), app(state="absent"))
    assert (removed["actions"], again["changed"]) == (results[2]["actions"], False)
    assert cloud.grants() == kubectl.names("deployments") == []


@pytest.mark.core
def test_a_run_logs_in_and_looks_up_the_endpoint_once(play_in_worker, cloud, app):
    logins = cloud.count_logins()
    play_in_worker(cloud.info(), cloud.info(), cloud.info(), hosts=4)
    assert logins() == 1
    assert sum(name.endswith(cloud.cluster_lookup) for name in cloud.calls) == 1
    play_in_worker(cloud.info(), app(), app(state="absent"), cloud.info(environment={**cloud.env, "LOGIN": "2"}))
    assert logins() == 3


def test_a_cluster_that_goes_during_a_run_is_looked_up_again(call, cloud):
    def delete():
        cloud.delete_cluster()
        cloud.door.inject("", "reset", times=math.inf)

    cloud.door.inject("limit=7", delete)
    results = call(cloud.info(), cloud.action("k8s_info")(kind="ns", limit=7), cloud.info(fails=True))
    assert results.reasons[-1] == "ClusterGone"


def test_leaving_the_identity_out_revokes_it(call, cloud, app):
    assert call(app(), app(identity=None), app(identity=None)).changed == [True, True, False]
    assert cloud.grants() == []


@pytest.mark.parametrize("is_still_going", [True, False])
def test_the_cloud_is_cleaned_after_its_cluster(call, kubectl, cloud, app, is_still_going):
    call(app())
    if is_still_going:
        cloud.status = cloud.going
    else:
        cloud.delete_cluster()
    cloud.door.requests.clear()
    other = {"namespace": kubectl.namespace, "state": "absent"}
    results = call(
        app(fails=True),
        app(state="absent"),
        app(state="absent"),
        cloud.action("k8s_resource")(definition=config_map(), **other),
        cloud.action("k8s_apply")(set_name="shop", **other),
        cloud.action("wait_ready")(kind="deploy", name="web", **other),
    )
    assert results.reasons[0] == "ClusterGone"
    assert results.changed == [False, True, False, False, False, False]
    # A cluster takes its associations with it.
    assert set(cloud.grants()) <= set(getattr(cloud, "associations", ()))
    assert cloud.door.requests == []


def test_nothing_is_removed_while_the_cluster_or_the_cloud_is_out_of_reach(call, kubectl, cloud, app):
    call(app())
    granted, removal = cloud.grants(), app(state="absent", request_timeout=3, fails=True)
    cloud.door.inject("", "reset", times=math.inf)
    results = call(removal)
    cloud.door.reset()
    for status in (403, 503):
        cloud.inject(cloud.cluster_lookup, status, times=math.inf)
        results += call(removal)
        cloud.reset()
    assert results.reasons == ["Unreachable", "Forbidden", "ServerError"]
    assert results.changed == [False] * 3
    assert (cloud.grants(), kubectl.names("deployments")) == (granted, ["web"])


@pytest.mark.parametrize("fault", [429, 503, "lose"])
def test_a_transient_error_is_survived(call, cloud, app, fault):
    for operation in (cloud.cluster_lookup, *cloud.identity_writes):
        cloud.inject(operation, fault)
    assert [bool(result["actions"]) for result in call(app(), app())] == [True, False]
    for operation in cloud.removals:
        cloud.inject(operation, fault)
    assert call.one(app(state="absent"))["actions"]
    assert cloud.grants() == []


@pytest.mark.parametrize("next_state", ["present", "absent"])
def test_a_refused_grant_starts_no_pod_and_leaves_nothing_for_good(call, kubectl, cloud, app, next_state):
    cloud.inject(cloud.identity_writes[-1], 403)
    refused = call.one(app(fails=True))
    assert (refused["reason"], refused["changed"], kubectl.names("deployments")) == ("Forbidden", True, [])
    assert call.one(app(state=next_state, identity=None))["actions"]
    assert cloud.grants() == []


def test_an_app_without_identity_needs_no_rights_to_it(call, cloud, app):
    cloud.inject(cloud.identity_reads, 403, times=math.inf)
    results = call(app(identity=None), app(identity=None, state="absent"), app(state="absent", fails=True))
    assert results.changed == [True, True, False]


def test_an_app_that_has_no_identity_is_updated_while_iam_is_down(call, cloud, app):
    call(app(identity=None))
    cloud.inject(cloud.identity_reads, 503, times=math.inf)
    plain = functools.partial(app, identity=None, request_timeout=2)
    assert call(plain(env={"A": 1}), plain(name="new", fails=True)).changed == [True, False]


def test_a_misspelt_cluster_does_not_pass_for_a_revocation(call, cloud, app):
    call(app())
    given = {"host": cloud.door.url, "ca_cert": cloud.door.ca_file, "auth": {**cloud.auth, "cluster": "other"}}
    cloud.door.admits = lambda _token: True
    assert call.one(app(identity=None, **given, fails=True))["reason"] == "ClusterGone"


def test_a_given_endpoint_and_ca_need_no_right_in_the_cloud(call, kubectl, cloud):
    cloud.inject(cloud.cluster_lookup, 403, times=math.inf)
    given = {"host": cloud.door.url, "ca_cert": cloud.door.ca_file, "namespace": kubectl.namespace}
    k8s = cloud.action("k8s_resource", definition=config_map(), **given)
    assert call(k8s(), k8s(state="absent")).changed == [True, True]


def test_the_life_of_a_repository(play_in_worker, kubectl, cloud, private_registry):
    cloud.registry, name, foreign = private_registry, kubectl.namespace, f"{kubectl.namespace}-other"
    cloud.add_repository(foreign)
    variables = {**cloud.env, **private_registry.env}
    publish = cloud.action("container_image", name=name, registry_validate_certs=False, environment=variables)
    image = functools.partial(publish, image=private_registry.busybox)
    results = play_in_worker(image(), image(), image(tags={"team": "shop"}), image(name=foreign), flags=["-vvv"])
    assert results.changed == [True, False, True, True]
    assert private_registry.inspect(results[0]["image"])["Os"] == "linux"
    assert registries.PASSWORD not in results.output
    assert cloud.repositories()[name]["team"] == "shop"
    shared, other_cluster = f"{name}/shared", {**cloud.auth, "cluster": "other"}
    results = play_in_worker(image(name=shared), *[image(name=shared, auth=other_cluster)] * 2)
    assert results.changed == [True, True, False]
    cloud.delete_cluster()
    results = play_in_worker(
        image(state="absent", name=shared),
        image(state="absent", check_mode=True),
        image(state="absent"),
        image(state="absent"),
        image(state="absent", name=foreign),
        publish(context=str(cloud.folder / "door"), dockerfile="FROM scratch\n", check_mode=True),
    )
    assert results.changed == [False, True, True, False, False, True]
    left = cloud.repositories()
    assert left.pop(foreign) == {}
    assert [tags["windlass-shared"] for tags in left.values()] == ["true"]


def test_a_gateways_answer_is_neither_absence_nor_success(call, cloud, app):
    other_json, html = (200, {"status": "ok"}), (404, b"<html>Not Found</html>")
    cloud.inject(cloud.identity_reads, other_json)
    cloud.inject(cloud.identity_writes[-1], other_json)
    cloud.inject(cloud.cluster_lookup, html)
    cloud.inject(cloud.cluster_lookup, other_json)
    removal = app(state="absent", fails=True)
    results = call(removal, removal, removal, app(), app())
    assert results.reasons == ["UnexpectedReply"] * 3 + [None] * 2
    assert results.changed == [False, False, False, True, False]


def test_a_job_starts_once_its_grant_is_in_effect(call, kubectl, cloud, app, job):
    results = call(app(name="api"), job(check_mode=True), job(), job())
    assert results.changed == [True, True, True, False]
    assert cloud.is_in_effect_for(kubectl.get("job", "web"), propagation=3)
    assert results.stderr.count("for the cloud to apply") == 1
    assert kubectl.names("configmaps") == ["applyset-workload-api", "applyset-workload-web"]


@pytest.mark.parametrize("has_identity_next", [True, False])
def test_the_run_after_one_that_was_killed_in_the_wait(call, play_in_worker, kubectl, cloud, job, has_identity_next):
    call(job(identity=None))
    running = play_in_worker.start(job(identity={**cloud.identity, "propagation_delay": 600}), env=cloud.env)
    eventually(lambda: "for the cloud to apply" in running.stderr or running.process.poll())
    running.kill()
    assert cloud.grants()
    if has_identity_next:
        results = call(job())
        assert (results[0]["actions"], results.stderr.count("waiting 3 s for the cloud")) == ([], 1)
    else:
        cloud.inject(cloud.identity_reads, 403, times=math.inf)
        results = call(job(identity=None, fails=True), job(identity=None, auth=None, fails=True))
        cloud.reset()
        assert results.reasons == ["Forbidden", "InvalidArguments"]
        assert call.one(job(identity=None))["actions"]
        assert cloud.grants() == []
    assert kubectl.names("configmaps") == ["applyset-workload-web"]


def test_a_job_waits_for_the_grant_of_a_run_beside_it(call, kubectl, cloud, app, job):
    call(app())
    record = config_map("windlass-identity-web", labels={"windlass.cluster/workload": "web"})
    cloud.inject(cloud.identity_reads, lambda: kubectl.create(record))
    results = call(job())
    assert (results[0]["actions"], results.stderr.count("waiting 3 s")) == ([], 1)


def test_a_grant_without_a_record_in_the_cluster_is_revoked_too(call, kubectl, cloud, app):
    call(app())
    kubectl("annotate", "sa", "web", "windlass.cluster/identity-")
    assert call.one(app(identity=None))["actions"]
    assert cloud.grants() == []


def test_no_removal_succeeds_while_the_grant_stays(call, kubectl, cloud, app):
    call(app())
    results = call(*(app(state=state, identity=None, auth=None, fails=True) for state in ("present", "absent")))
    assert (results.changed, kubectl.names("deployments")) == ([False, False], ["web"])
    assert "give the cloud's adapter" in results[0]["msg"]
    cloud.inject(cloud.identity_reads, 403, times=math.inf)
    assert call(*[app(state="absent", identity=None, fails=True)] * 2).reasons == ["Forbidden"] * 2
    cloud.reset()
    call(app(state="absent", identity=None))
    assert cloud.grants() == kubectl.names("configmaps") == []


def test_an_object_that_does_not_go_does_not_keep_the_grant(call, kubectl, cloud, app):
    call(app())
    kubectl.patch("deployment", "web", {"metadata": {"finalizers": ["example.com/hold"]}})
    result = call.one(app(state="absent", wait_timeout=1, fails=True))
    kubectl.patch("deployment", "web", {"metadata": {"finalizers": None}})
    assert (result["reason"], cloud.grants()) == ("Timeout", [])


def test_helm_reaches_the_cluster_and_the_environments_host_gets_no_token(call, kubectl, cloud, proxy, tmp_path):
    variables = {**cloud.env, **HelmCli(4, kubectl, tmp_path).env, "K8S_AUTH_HOST": proxy.url, "KUBECONFIG": "/nowhere"}
    chart = str(write_chart(tmp_path / "store"))
    install = task("helm", name="store", namespace=kubectl.namespace, chart_ref=chart, auth=cloud.auth)
    assert call.one(install, env=variables)["status"]["status"] == "deployed"
    assert proxy.requests == []
