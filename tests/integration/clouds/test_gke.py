import functools
import hashlib
import math

import pytest

from tests.integration.clouds.google import NUMBER, PROJECT, ROBOTS, ZONE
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
    assert (google.rights(), google.conditions()) == ([*theirs, (PROJECT, READER, principal)], [])
    call(google.app(state="absent"))
    assert google.grants() == theirs


def test_workloads_share_and_change_service_accounts(call, kubectl, google):
    first, second = ({"roles": [VIEWER], "service_account": robot} for robot in ROBOTS)
    call(google.app(identity=first), google.app(name="api", identity=first), google.app(identity=second))
    users = [(resource, member) for resource, _role, member in google.rights() if resource != PROJECT]
    assert users == [
        (robot, f"serviceAccount:{PROJECT}.svc.id.goog[{kubectl.namespace}/{name}]")
        for robot, name in zip(ROBOTS, ("api", "web"))
    ]
    assert kubectl.get("sa", "web")["metadata"]["annotations"]["iam.gke.io/gcp-service-account"] == ROBOTS[1]
    google.delete_account(ROBOTS[1])
    call(google.app(state="absent"))
    assert (PROJECT, VIEWER, f"serviceAccount:{ROBOTS[0]}") in google.grants()
    assert "robot-2" not in str(google.grants())
    call(google.app(name="api", state="absent"))
    assert google.grants() == []


def test_a_job_waits_for_a_grant_that_another_workload_has_just_made(call, google):
    identity = {"service_account": ROBOTS[0], "propagation_delay": 0}
    job = functools.partial(google.app, kind="Job", replicas=None, command="true", wait=False)
    call(job(identity=identity))
    identity = {**identity, "roles": [VIEWER], "propagation_delay": 1}
    assert call(google.app(name="api", identity=identity), job(identity=identity)).stderr.count("waiting 1 s") == 1


def test_a_refused_change_of_service_account_takes_nothing_away(call, google):
    first, second = (google.app(identity={"roles": [VIEWER], "service_account": robot}) for robot in ROBOTS)
    call(first)
    rights = google.rights()
    google.inject("serviceAccounts.setIamPolicy", 403)
    call(google.app(identity={"roles": [VIEWER], "service_account": ROBOTS[1]}, fails=True))
    assert set(rights) < set(google.rights())
    assert f"revoke {VIEWER} from {ROBOTS[0]} on project {PROJECT}" in call.one(second)["actions"]
    assert "robot-1" not in str(google.grants())


def test_an_equal_grant_in_a_binding_of_its_own_stays(call, google):
    call(google.app(identity=google.identity))
    member = f"serviceAccount:{ROBOTS[0]}"
    google.policies[PROJECT]["bindings"].append({"role": VIEWER, "members": [member]})
    call(
        google.app(name="api", identity={"roles": [READER]}),
        *(google.app(name=name, state="absent") for name in ("web", "api")),
    )
    assert google.grants() == [(PROJECT, VIEWER, member)]


def test_a_grant_to_a_new_account_of_the_same_name_is_not_ours(call, google):
    member = f"serviceAccount:{ROBOTS[0]}"
    app = google.app(identity={"roles": [VIEWER, READER], "service_account": ROBOTS[0]})
    call(app)
    google.delete_account(ROBOTS[0])
    google.create_account(ROBOTS[0])
    google.bind(PROJECT, VIEWER, member)
    assert call(app, app).changed == [True, False]
    assert [grant[1:] for grant in google.rights() if grant[0] == PROJECT] == [(VIEWER, member), (READER, member)]
    call(google.app(state="absent"))
    assert google.grants() == [(PROJECT, VIEWER, member)]


@pytest.mark.parametrize("next_state", ["present", "absent"])
def test_the_conditional_bindings_of_earlier_releases_are_migrated(call, kubectl, google, next_state):
    job = functools.partial(google.app, kind="Job", replicas=None, command="true", wait=False)
    call(job(identity={**google.identity, "propagation_delay": 0}))
    rights, member = google.rights(), f"serviceAccount:{ROBOTS[0]}"
    parts = f"{PROJECT}/{ZONE}/{google.name}/{kubectl.namespace}/web"
    mark = {"title": f"windlass-{hashlib.sha256(parts.encode()).hexdigest()[:16]}", "description": "web"}
    always, never = (f'request.time {sign} timestamp("2000-01-01T00:00:00Z")' for sign in "><")
    for policy in google.policies.values():
        policy["bindings"] = []
    for grant in rights:
        google.bind(*grant, **mark, expression=always)
    google.bind(PROJECT, "roles/serviceusage.serviceUsageViewer", member, **mark, expression=never)
    google.bind(PROJECT, READER, member, title="theirs", expression=always)
    task = functools.partial(job, identity=google.identity, state=next_state)
    results = call(task(check_mode=True), task(), task())
    assert results.changed == [True, True, False]
    assert results[0]["actions"] == results[1]["actions"]
    assert google.conditions() == ["theirs"]
    if next_state == "present":
        assert (results[1]["updated"], "for the cloud to apply" in results.stderr) == ([], False)
        assert google.rights() == sorted([*rights, (PROJECT, READER, member)])
        call(task(state="absent"))
    assert google.grants() == [(PROJECT, READER, member)]


def test_a_new_service_account_is_waited_for(call, google):
    del google.policies[ROBOTS[0]]
    google.inject("serviceAccounts.getIamPolicy", None, times=2)
    google.inject("serviceAccounts.getIamPolicy", lambda: google.create_account(ROBOTS[0]))
    google.inject("projects.setIamPolicy", google.refusal(None, 400, f"Service account {ROBOTS[0]} does not exist."), 2)
    assert call(*[google.app(identity=google.identity)] * 2).changed == [True, False]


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
        "roles/owner": google.app(identity={"roles": ["roles/owner"]}, fails=True),
        "full names": google.app(identity={"roles": ["pubsub.viewer"]}, fails=True),
        "grant roles/none": google.app(identity={"roles": ["roles/none"]}, fails=True),
        "account's address": google.app(identity={"service_account": "a/../b"}, fails=True),
        f"policy of {missing}": google.app(identity={"service_account": missing}, request_timeout=2, fails=True),
    }
    for words, result in zip(cases, call(*cases.values())):
        assert words in result["msg"]
        assert not result["changed"]
    del google.cluster["workloadIdentityConfig"]
    assert call.one(google.app(identity={}, fails=True))["reason"] == "IdentityUnavailable"
    assert google.grants() == []


def test_a_forbidden_service_account_is_not_taken_for_a_missing_one(call, google):
    call(google.app(identity=google.identity))
    google.inject("serviceAccounts.getIamPolicy", 403, times=math.inf)
    assert call(*[google.app(state="absent", fails=True)] * 2).reasons == ["Forbidden"] * 2
    assert [resource for resource, _role, _member in google.rights()] == [ROBOTS[0]]
    google.reset()
    call(google.app(state="absent"))
    assert google.grants() == []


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
