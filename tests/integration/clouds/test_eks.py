import json
import math
import subprocess

import botocore.session
import pytest

from tests.integration.clouds.amazon import (
    ACCOUNT,
    KEY_ID,
    MAX_MANAGED_POLICIES,
    REGION,
    SECRET_KEY,
    iam_error,
    presigned,
)
from tests.integration.support.playbook import task
from tests.lab import environment

pytestmark = pytest.mark.clouds


@pytest.mark.shipped_too
def test_the_token_is_like_that_of_the_aws_command(play, amazon):
    assert play.one(amazon.info())["resources"]
    ours = amazon.tokens[0]
    command = ["aws", "eks", "get-token", "--cluster-name", amazon.name, "--region", REGION, "--profile=deploy"]
    printed = subprocess.check_output(command, env={**environment.for_ansible("none"), **amazon.env})
    theirs = json.loads(printed)["status"]["token"]
    assert amazon.admits(theirs)
    moment = dict.fromkeys(("X-Amz-Date", "X-Amz-Signature", "X-Amz-Credential"))
    assert {**presigned(ours)[1], **moment} == {**presigned(theirs)[1], **moment}


def test_a_rejected_token_is_signed_again_with_fresh_credentials(call, amazon):
    """The profile's program gives a short-lived key, which is wrong until the cluster has been asked."""
    login = {"Version": 1, "AccessKeyId": KEY_ID, "Expiration": "SOON"}
    file = amazon.folder / "login.json"
    file.write_text(json.dumps({**login, "SecretAccessKey": "stale"}))
    script = call.write("login.sh", f"sed s/SOON/$(date -u -d '5 minutes' +%FT%TZ)/ {file}")
    call.write("aws-config", f"[profile brief]\nregion = {REGION}\ncredential_process = sh {script}\n")

    def admits(token):
        file.write_text(json.dumps({**login, "SecretAccessKey": SECRET_KEY}))
        return amazon.admits(token)

    amazon.door.admits = admits
    assert call.one(amazon.info(auth={"type": "eks", "cluster": amazon.name, "profile": "brief"}))["resources"]
    assert len(set(amazon.tokens)) > 1


def test_keys_that_aws_rejects_are_renewed(call, amazon):
    logins = amazon.count_logins()
    expired = (
        403,
        {"__type": "ExpiredTokenException", "message": "Ended."},
        ("x-amzn-ErrorType", "ExpiredTokenException"),
    )
    amazon.inject(amazon.cluster_lookup, expired)
    assert (call.one(amazon.info())["exists"], logins()) == (True, 2)


def test_a_changed_file_of_keys_is_noticed_also_if_it_is_named_from_the_home_folder(play_in_worker, amazon, tmp_path):
    variables = {**amazon.env, "HOME": str(tmp_path), "AWS_SHARED_CREDENTIALS_FILE": "~/aws-credentials"}
    emptying = task("ansible.builtin.raw", _raw_params=f"echo '[deploy]' > {tmp_path}/aws-credentials")
    results = play_in_worker(
        amazon.info(environment=variables), emptying, amazon.info(environment=variables, fails=True)
    )
    assert results.reasons[2] == "InvalidCredentials"


def test_the_forks_that_wait_for_a_login_share_its_failure(play_in_worker, amazon, tmp_path):
    logins = amazon.count_logins()
    (tmp_path / "login.sh").write_text(f"echo >> {tmp_path}/logins; sleep 5; echo Log in first >&2; exit 1")
    results = play_in_worker(amazon.info(fails=True), hosts=4)
    assert (logins(), ["Log in first" in result["msg"] for result in results]) == (1, [True] * 4)


def test_mistakes_name_their_cause(call, amazon):
    programs = {"missing": "/no/program", "chatty": "echo please log in"}
    call.write(
        "aws-config", "".join(f"[profile {name}]\ncredential_process = {line}\n" for name, line in programs.items())
    )
    wrong = {**amazon.env, "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": "wrong"}
    cases = {
        "needs region": amazon.info(auth={"type": "eks", "cluster": amazon.name}, fails=True),
        "does not exist": amazon.info(auth={**amazon.auth, "region": "us-east-1", "cluster": "other"}, fails=True),
        "cluster's name": amazon.info(auth={**amazon.auth, "cluster": "../a"}, fails=True),
        "(nobody) could not be found": amazon.info(auth={**amazon.auth, "profile": "nobody"}, fails=True),
        "Unable to locate credentials": amazon.info(auth={**amazon.auth, "profile": None}, fails=True),
        "credentials": amazon.info(auth={**amazon.auth, "profile": None}, environment=wrong, fails=True),
        "Invalid endpoint": amazon.info(environment={**amazon.env, "AWS_ENDPOINT_URL_EKS": "no scheme"}, fails=True),
        "/no/program": amazon.info(auth={**amazon.auth, "profile": "missing"}, fails=True),
        "its credential_process": amazon.info(auth={**amazon.auth, "profile": "chatty"}, fails=True),
        "takes ARNs": amazon.app(identity={"managed_policies": ["ReadOnlyAccess"]}, fails=True),
        "roles": amazon.app(identity={"roles": ["roles/pubsub.viewer"]}, fails=True),
        "windlass* tags": amazon.app(tags={"windlass.cluster/owner": "me"}, fails=True),
    }
    for words, result in zip(cases, call(*cases.values())):
        assert words in result["msg"]
        assert not result["changed"]


def test_the_role_has_exactly_what_was_asked_for(call, kubectl, amazon):
    iam, (statement,) = amazon.iam, amazon.identity["statements"]
    first, second = amazon.policies(2)
    results = call(
        amazon.app(identity={"managed_policies": [first], "statements": [statement]}),
        amazon.app(identity={"managed_policies": [first], "statements": [{**statement, "Action": ["s3:GetObject"]}]}),
        amazon.app(identity={"managed_policies": [second]}, tags={"team": "shop"}, env={"AWS_REGION": "mine"}),
    )
    assert results.changed == [True, False, True]
    (association,) = amazon.associations.values()
    assert association["roleArn"] == results[0]["principal"]
    name = {"RoleName": association["roleArn"].rpartition("/")[2]}
    role = iam.get_role(**name)["Role"]
    tags = {"team": "shop", "windlass.cluster/owner": f"{REGION}/{amazon.name}/{kubectl.namespace}/web"}
    assert {tag["Key"]: tag["Value"] for tag in role["Tags"]} == association["tags"] == tags
    assert role["AssumeRolePolicyDocument"]["Statement"][0]["Principal"] == {"Service": "pods.eks.amazonaws.com"}
    assert [policy["PolicyArn"] for policy in iam.list_attached_role_policies(**name)["AttachedPolicies"]] == [second]
    assert iam.list_role_policies(**name)["PolicyNames"] == []
    (container,) = kubectl.get("deployment", "web")["spec"]["template"]["spec"]["containers"]
    assert {item["name"]: item["value"] for item in container["env"]} == {
        "AWS_REGION": "mine",
        "AWS_DEFAULT_REGION": REGION,
    }


def test_what_others_made_is_neither_taken_nor_removed(call, kubectl, amazon):
    name = call.one(amazon.app(identity={}, check_mode=True))["principal"].rpartition("/")[2]
    amazon.iam.create_role(RoleName=name, AssumeRolePolicyDocument="{}")
    results = call(amazon.app(identity={}, fails=True), amazon.app(state="absent"))
    amazon.iam.delete_role(RoleName=name)
    amazon.eks.create_pod_identity_association(
        clusterName=amazon.name,
        namespace=kubectl.namespace,
        serviceAccount="web",
        roleArn=f"arn:aws:iam::{ACCOUNT}:role/x",
    )
    results += call(amazon.app(identity={}, fails=True), amazon.app(state="absent"))
    assert results.reasons == ["NotOwned", None] * 2
    assert results.changed == [False] * 4
    assert amazon.grants() == list(amazon.associations) != []


def test_a_load_balancer_gets_the_nlb_class_on_auto_mode(call, kubectl, amazon):
    public = {"port": 80, "service_type": "LoadBalancer", "wait": False}
    call(amazon.app(**public))
    amazon.is_auto_mode = True
    assert call(amazon.app(**public), amazon.app(name="new", **public)).changed == [False, True]
    classes = [kubectl.get("service", name)["spec"].get("loadBalancerClass") for name in ("web", "new")]
    assert classes == [None, "eks.amazonaws.com/nlb"]


def test_a_role_is_deleted_once_iam_sees_that_its_policies_are_gone(call, amazon):
    amazon.inject("DeleteRole$", 409, times=2)
    assert call(amazon.app(identity=amazon.identity), amazon.app(state="absent")).changed == [True, True]
    assert amazon.grants() == []


def role_in(result):
    return result["principal"].rpartition("/")[2]


def test_policies_are_swapped_at_the_limit_and_across_pages(call, amazon):
    policies = amazon.policies(MAX_MANAGED_POLICIES + 2)
    first, swapped = (amazon.app(identity={"managed_policies": part}) for part in (policies[:-2], policies[2:]))
    results = call(first, first, swapped, swapped)
    assert results.changed == [True, False, True, False]
    assert amazon.attached(role_in(results[0])) == policies[2:]
    call(amazon.app(state="absent"))
    assert amazon.grants() == []


def test_a_misspelt_policy_fails_at_once_and_takes_nothing_away(call, amazon):
    (policy,) = amazon.policies(1)
    role = role_in(call.one(amazon.app(identity={"managed_policies": [policy]})))
    amazon.calls.clear()
    result = call.one(amazon.app(identity={"managed_policies": [f"{policy}x"]}, fails=True))
    assert (result["reason"], amazon.calls.count("AttachRolePolicy")) == ("NotFound", 1)
    assert result["msg"].endswith(f"still has {policy}.")
    assert amazon.attached(role) == [policy]


def test_a_refused_removal_does_not_hold_back_the_others(call, amazon):
    policies = amazon.policies(2)
    role = role_in(call.one(amazon.app(identity={"managed_policies": policies, **amazon.identity})))
    amazon.inject("DeletePodIdentityAssociation", 403)
    amazon.inject("DetachRolePolicy", 403)
    result = call.one(amazon.app(fails=True))
    assert (result["reason"], result["changed"], len(result["msg"].splitlines())) == ("Forbidden", True, 2)
    assert (amazon.attached(role), amazon.iam.list_role_policies(RoleName=role)["PolicyNames"]) == (policies[:1], [])
    call(amazon.app())
    assert amazon.grants() == []


def test_a_new_role_is_waited_for(call, amazon):
    amazon.inject("AttachRolePolicy", 404)
    amazon.inject("GetRole$", None)
    amazon.inject("GetRole$", 404)
    for operation in ("ListAttachedRolePolicies", "PutRolePolicy"):
        amazon.inject(operation, 404)
    app = amazon.app(identity={"managed_policies": amazon.policies(1), **amazon.identity})
    assert call(app, app).changed == [True, False]


@pytest.mark.parametrize(
    "drift",
    [
        {"targetRoleArn": f"arn:aws:iam::{ACCOUNT}:role/admin"},
        {"disableSessionTags": True},
    ],
    ids=["target role", "no session tags"],
)
def test_an_association_is_restored_even_if_botocore_does_not_know_the_setting(call, amazon, drift):
    model = botocore.session.Session().get_service_data("eks")
    del model["shapes"]["PodIdentityAssociation"]["members"]["targetRoleArn"]
    call.write("models/eks/2017-11-01/service-2.json", json.dumps(model))
    app = {"identity": {}, "environment": {**amazon.env, "AWS_DATA_PATH": str(call.folder / "models")}}
    call(amazon.app(**app))
    (association,) = amazon.associations.values()
    association.update(drift, tags={**association["tags"], "cost": "shop"})
    results = call(amazon.app(**app, check_mode=True), amazon.app(**app), amazon.app(**app))
    assert results.changed == [True, True, False]
    assert results[0]["actions"] == results[1]["actions"]
    (restored,) = amazon.associations.values()
    assert (drift.items() <= restored.items(), restored["tags"]) == (False, association["tags"])


def test_an_association_that_was_given_another_role_is_someone_elses(call, amazon):
    call(amazon.app(identity={}))
    (association,) = amazon.associations.values()
    association["roleArn"] = f"arn:aws:iam::{ACCOUNT}:role/theirs"
    results = call(amazon.app(identity={}, fails=True), amazon.app())
    assert (results.reasons, amazon.grants()) == (["NotOwned", None], [association["associationId"]])
    assert "role/theirs, so it is kept" in results.stderr


def test_statements_that_are_too_large_take_no_managed_policy_away(call, amazon):
    policies = amazon.policies(2)
    role = role_in(call.one(amazon.app(identity={"managed_policies": policies})))
    amazon.inject("PutRolePolicy", iam_error(409, "LimitExceeded", "Maximum policy size exceeded"), times=math.inf)
    call(amazon.app(identity=amazon.identity, fails=True))
    assert amazon.attached(role) == policies


def test_only_a_grant_needs_its_record(call, kubectl, amazon):
    policies = amazon.policies(2)
    role = role_in(call.one(amazon.app(identity={"managed_policies": policies})))
    amazon.door.inject("POST .*/configmaps", 403, times=math.inf)
    call(
        amazon.app(identity={"managed_policies": policies[:1]}),
        amazon.app(identity={"managed_policies": policies}, fails=True),
    )
    assert amazon.attached(role) == policies[:1]
