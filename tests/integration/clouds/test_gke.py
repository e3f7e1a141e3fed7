import functools
import math

import pytest

from tests.integration.clouds.google import NUMBER, PROJECT, ROBOTS
from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map
from tests.integration.support.playbook import task

pytestmark = pytest.mark.clouds
VIEWER, READER = "roles/pubsub.viewer", "roles/storage.objectViewer"


@pytest.mark.shipped_too
def test_a_token_is_renewed_during_a_wait(play, kubectl, google):
    google.door.inject("watch=", "cut", times=math.inf)
    wait = google.action("wait_ready", kind="cm", name="settings", namespace=kubectl.namespace)
    running = play.start(wait(), env=google.env)
    eventually(lambda: google.door.seen("watch="))
    google.tokens.clear()
    eventually(lambda: google.tokens)
    kubectl.create(config_map())
    assert running.results().changed == [False]


def test_only_our_own_grants_are_revoked(call, kubectl, google):
    pool = f"projects/{NUMBER}/locations/global/workloadIdentityPools/{PROJECT}.svc.id.goog"
    principal = f"principal://iam.googleapis.com/{pool}/subject/ns/{kubectl.namespace}/sa/web"
    google.bind(PROJECT, VIEWER, principal)
    google.inject("setIamPolicy", lambda: google.bind(PROJECT, "roles/owner", "user:meanwhile@example.com"))
    assert call.one(google.app(identity={"roles": [VIEWER, READER]}))["principal"] == principal
    theirs = [(PROJECT, "roles/owner", "user:meanwhile@example.com"), (PROJECT, VIEWER, principal)]
    assert google.grants() == [*theirs, (PROJECT, VIEWER, principal), (PROJECT, READER, principal)]
    call(google.app(state="absent"))
    assert google.grants() == theirs


def test_workloads_share_and_change_service_accounts(call, kubectl, google):
    first, second = ({"roles": [VIEWER], "service_account": robot} for robot in ROBOTS)
    call(google.app(identity=first), google.app(name="api", identity=first), google.app(identity=second))
    users = [(resource, member) for resource, _role, member in google.grants() if resource != PROJECT]
    assert users == [
        (robot, f"serviceAccount:{PROJECT}.svc.id.goog[{kubectl.namespace}/{name}]")
        for robot, name in zip(ROBOTS, ("api", "web"))
    ]
    assert kubectl.get("sa", "web")["metadata"]["annotations"]["iam.gke.io/gcp-service-account"] == ROBOTS[1]
    del google.policies[ROBOTS[1]]
    call(google.app(state="absent"))
    assert (PROJECT, VIEWER, f"serviceAccount:{ROBOTS[0]}") in google.grants()
    assert ROBOTS[1] not in str(google.grants())


def test_the_users_annotations_win(call, kubectl, google):
    balancer, account = "cloud.google.com/l4-rbs", "iam.gke.io/gcp-service-account"
    public = {"port": 80, "service_type": "LoadBalancer", "wait": False, "identity": google.identity}
    call(
        google.app(**public),
        google.app(
            name="own", **public, service_annotations={balancer: "no"}, service_account_annotations={account: "mine"}
        ),
    )
    found = [kubectl.get("service", name)["metadata"]["annotations"][balancer] for name in ("web", "own")]
    assert found == ["enabled", "no"]
    assert kubectl.get("sa", "own")["metadata"]["annotations"][account] == "mine"


def test_mistakes_name_their_cause(call, google):
    def with_key(path):
        return google.info(environment={**google.env, "GOOGLE_APPLICATION_CREDENTIALS": path}, fails=True)

    missing = f"nobody@{PROJECT}.iam.gserviceaccount.com"
    cases = {
        "location": google.info(auth={"type": "gke", "project": PROJECT, "cluster": google.name}, fails=True),
        "plain name": google.info(auth={**google.auth, "cluster": "a/../b"}, fails=True),
        "does not exist": google.info(auth={**google.auth, "cluster": "other"}, fails=True),
        "was not found": with_key("/nowhere"),
        "not a valid json": with_key(call.write("broken.json", "{")),
        "basic role": google.app(identity={"roles": ["roles/editor"]}, fails=True),
        "full names": google.app(identity={"roles": ["pubsub.viewer"]}, fails=True),
        "grant roles/none": google.app(identity={"roles": ["roles/none"]}, fails=True),
        "account's address": google.app(identity={"service_account": "a/../b"}, fails=True),
        f"policy of {missing}": google.app(identity={"service_account": missing}, fails=True),
    }
    for words, result in zip(cases, call(*cases.values())):
        assert words in result["msg"]
        assert not result["changed"]
    del google.cluster["workloadIdentityConfig"]
    assert call.one(google.app(identity={}, fails=True))["reason"] == "IdentityUnavailable"
    assert google.grants() == []


def test_a_forbidden_service_account_is_not_taken_for_a_missing_one(call, google):
    google.inject("serviceAccounts.getIamPolicy", None, times=2)
    google.inject("serviceAccounts.getIamPolicy", 403, times=math.inf)
    results = call(
        google.app(identity={"service_account": f"nobody@{PROJECT}.iam.gserviceaccount.com"}, fails=True),
        google.app(identity=google.identity),
        google.app(state="absent", fails=True),
    )
    assert results.reasons == ["NotFound", None, "Forbidden"]
    assert {resource for resource, _role, _member in google.grants()} == {PROJECT, ROBOTS[0]}


@pytest.mark.parametrize("kind", ["Deployment", "Job"])
def test_standard_pods_select_the_metadata_server_but_never_restart_for_it(call, kubectl, google, kind):
    count = {"replicas": 0 if kind == "Deployment" else None}
    options = {"identity": {"propagation_delay": 0}, "resources": {"requests": {"cpu": 0.01}}, "wait": False}
    app = functools.partial(google.app, kind=kind, **count, **options)
    read = task("k8s_info", kind=kind, name="web", namespace=kubectl.namespace)
    # Without the selector, it is also what an earlier release made on a Standard cluster.
    google.cluster["autopilot"] = {"enabled": True}
    call(app())
    google.cluster["autopilot"] = {}
    results = call(app(), read, app(env={"A": 1}), read, app(env={"A": 1}), app(name="new"))
    assert results.changed == [False, False, True, False, False, True]
    found = [results[1]["resources"][0], results[3]["resources"][0], kubectl.get(kind, "new")]
    selectors = [obj["spec"]["template"]["spec"].get("nodeSelector") for obj in found]
    assert selectors == [None, *[{"iam.gke.io/gke-metadata-server-enabled": "true"}] * 2]
