"""What a later release must still find in a cloud, and what moto cannot play."""

import random

import pytest
from botocore.stub import ANY, Stubber

from plugins.module_utils.clouds.change_log import ChangeLog
from plugins.module_utils.clouds.eks import identity
from plugins.module_utils.clouds.eks.aws import Aws
from plugins.module_utils.clouds.gke.adapter import ClusterId, repository_id
from plugins.module_utils.clouds.gke.policy import Grant, Policy, WantedGrants
from plugins.module_utils.clouds.platform import ServiceAccount

ROLE = "windlass-shop-web-dde5adfc3406fc28"
OWNER = {"windlass.cluster/owner": "eu-west-2/prod/shop/web"}


@pytest.fixture
def aws(monkeypatch):
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "none")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    return Aws("eu-west-2", None, 30)


def test_an_association_waits_until_eks_sees_the_new_role(aws):
    change_log, arn = ChangeLog(False, 30, pytest.fail), f"arn:aws-cn:iam::123456789012:role/{ROLE}"
    account = {"clusterName": "prod", "namespace": "shop", "serviceAccount": "web"}
    with Stubber(aws.client("eks")) as eks, Stubber(aws.client("iam")) as iam:
        iam.add_client_error("get_role", "NoSuchEntity", http_status_code=404)
        role = {"Path": "/", "RoleName": ROLE, "RoleId": "A" * 16, "Arn": arn, "CreateDate": "2026-01-01"}
        tags = [{"Key": key, "Value": value} for key, value in OWNER.items()]
        iam.add_response(
            "create_role", {"Role": role}, {"RoleName": ROLE, "AssumeRolePolicyDocument": ANY, "Tags": tags}
        )
        for _lookup in range(2):
            eks.add_response("list_pod_identity_associations", {"associations": []}, account)
        eks.add_client_error("create_pod_identity_association", "InvalidParameterException", "No such role.")
        eks.add_response("list_pod_identity_associations", {"associations": []}, account)
        eks.add_response(
            "create_pod_identity_association", {"association": {}}, {**account, "roleArn": arn, "tags": OWNER}
        )
        pod_identity = identity.PodIdentity(aws, "prod", ServiceAccount("shop", "web"), change_log)
        pod_identity.plan({}, "arn:aws-cn:eks:eu-west-2:123456789012:cluster/prod").grant()
        eks.assert_no_pending_responses()
    assert len(change_log.entries) == 2


def test_the_marks_in_google_cloud():
    cluster_id = ClusterId("harbour", "europe-west2-b", "prod")
    owner = cluster_id.hash_of("shop", "web")
    assert (owner, cluster_id.hash_of("web")) == ("8554e3a34652df08", "597dfb91c79b1165")
    grant = Grant("roles/pubsub.viewer", "serviceAccount:robot@harbour.iam.gserviceaccount.com")
    wanted = WantedGrants(frozenset([grant]), grant.member.partition(":")[2], "principal://POOL/subject")
    marks = f"principal://POOL/subject/ns/windlass.{owner}/sa"
    assert Policy({"etag": ""}, owner).with_only(wanted).reply["bindings"] == [
        {"role": grant.role, "members": [f"{marks}/582ebb00501bdba7", grant.member]},
        {
            "role": "roles/serviceusage.serviceUsageViewer",
            "members": [f"{marks}/robot.harbour.iam.gserviceaccount.com"],
        },
    ]
    assert [repository_id(name) for name in ("shop-web", "shop/web")] == ["shop-web", "image-shop-web-97375646b1deb3d2"]


def test_a_shared_grant_lasts_as_long_as_anyone_wants_it():
    choose = random.Random(1)
    grants = [Grant(f"roles/{role}", f"serviceAccount:{name}@example.com") for role in "ab" for name in "xy"]
    for _history in range(100):
        foreign, wants = set(choose.sample(grants, choose.randrange(3))), {}
        reply = {"etag": "", "bindings": [{"role": role, "members": [member]} for role, member in foreign]}
        for owner in choose.choices([digit * 16 for digit in "123"], k=10):
            wants[owner] = frozenset(choose.sample(grants, choose.randrange(4)))
            wanted = WantedGrants(wants[owner], subjects="principal://POOL/subject")
            policy = Policy(reply, owner).with_only(wanted)
            assert policy.grants == foreign.union(*wants.values())
            assert not policy.with_only(wanted).differs_from(policy)
            reply = policy.reply
