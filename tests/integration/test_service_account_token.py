import base64
import calendar
import json
import math
import time

import pytest
import yaml

from tests.integration.support.kubectl import Kubectl
from tests.integration.support.playbook import task

pytestmark = pytest.mark.client


@pytest.fixture
def dest(kubectl, tmp_path):
    kubectl.account("ci", ("", "pods", "list"))
    return tmp_path / "out/ci.kubeconfig"


def token(dest, **options):
    return task("service_account_token", **{"name": "ci", "kubeconfig_dest": str(dest), **options})


def token_in(dest):
    return yaml.safe_load(dest.read_text())["users"][0]["user"]["token"]


def who(dest):
    config = yaml.safe_load(dest.read_text())
    allowed = Kubectl(dest, config["contexts"][0]["context"]["namespace"])
    assert allowed.list("pods") == []
    return json.loads(base64.urlsafe_b64decode(token_in(dest).split(".")[1] + "=="))["sub"]


@pytest.mark.main
def test_the_file_works_has_only_the_token_and_is_renewed_when_due(play_locally, kubectl, dest):
    results = play_locally(
        token(dest.with_name("predicted"), check_mode=True),
        token(dest, duration="2h"),
        token(dest, duration="2h"),
        token(dest, duration="3h", renew_before="150m", check_mode=True),
        token(dest, duration="3h", renew_before="150m"),
        token(dest, duration="3h", renew_before="150m"),
        flags=["-vvv", "--diff"],
    )
    assert (results.changed, list(dest.parent.iterdir())) == ([True, True, False, True, True, False], [dest])
    expiry = calendar.timegm(time.strptime(results[-1]["expires_at"], "%Y-%m-%dT%H:%M:%SZ"))
    assert round((expiry - time.time()) / 3600) == 3
    config = yaml.safe_load(dest.read_text())
    assert (dest.stat().st_mode & 0o777, list(config["users"][0]["user"])) == (0o600, ["token"])
    assert config["clusters"][0]["cluster"] == kubectl.config()["clusters"][0]["cluster"]
    assert who(dest) == f"system:serviceaccount:{kubectl.namespace}:ci"
    assert token_in(dest) not in results.output


def test_a_token_that_the_server_no_longer_takes_is_replaced(call, kubectl, dest):
    call(token(dest))
    dest.write_text(dest.read_text().replace(token_in(dest), token_in(dest)[:-8] + "AAAAAAAA"))
    assert call(token(dest), token(dest)).changed == [True, False]
    old = token_in(dest)
    kubectl("delete", "serviceaccount", "ci")
    assert call.one(token(dest, fails=True))["reason"] == "NotFound"
    kubectl("create", "serviceaccount", "ci")
    dest.chmod(0o644)
    assert call(token(dest), token(dest)).changed == [True, False]
    assert (token_in(dest) != old, dest.stat().st_mode & 0o777) == (True, 0o600)
    assert who(dest).endswith(":ci")


def test_a_long_lived_token_is_found_again_and_is_revoked_with_its_secret(call, kubectl, dest):
    lasting = token(dest, long_lived=True)
    results = call({**lasting, "check_mode": True}, lasting, lasting)
    assert (results.changed, results[2]["expires_at"]) == ([True, True, False], None)
    first = token_in(dest)
    dest.unlink()
    assert (call.one(lasting)["changed"], token_in(dest)) == (True, first)
    assert kubectl.names("secrets") == [results[1]["secret"]]
    kubectl("delete", "secret", results[1]["secret"])
    assert (call.one(lasting)["changed"], token_in(dest) != first) == (True, True)
    assert who(dest).endswith(":ci")
    (name,), second = kubectl.names("secrets"), token_in(dest)
    refused = call.one(token(dest, fails=True))
    assert (refused["reason"], refused["changed"], token_in(dest)) == ("Conflict", False, second)
    assert f"Delete Secret {kubectl.namespace}/{name}" in refused["msg"]
    kubectl("delete", "secret", name)
    assert call.one(token(dest))["expires_at"]


def test_the_address_and_ca_are_the_clusters_own(call, kubectl, proxy, dest):
    expected = kubectl.config()["clusters"][0]["cluster"]["certificate-authority-data"]
    for options in ({"host": proxy.url}, {"validate_certs": False}, {"server": "https://k8s.example.com:6443"}):
        result = call.one(token(dest, **options))
        cluster = yaml.safe_load(dest.read_text())["clusters"][0]["cluster"]
        assert cluster == {"server": result["server"], "certificate-authority-data": expected}
        assert result["server"].startswith(options.get("server", "https://"))
        assert proxy.url.rpartition(":")[2] not in result["server"]


def test_a_failure_leaves_the_file(call, kubectl, proxy, dest):
    call(token(dest))
    before, own = dest.read_bytes(), kubectl.kubeconfig.read_bytes()
    proxy.inject("POST .*/token", 403, math.inf)
    results = call(
        token(dest, renew_before="2h", host=proxy.url, fails=True),
        token(kubectl.kubeconfig, fails=True),
        token(dest, duration="5m", fails=True),
        token(dest, duration="1 week", fails=True),
        token(dest, duration="1h", long_lived=True, fails=True),
    )
    assert results.reasons == ["Forbidden", "NotOwned", *["InvalidArguments"] * 3]
    assert (dest.read_bytes(), kubectl.kubeconfig.read_bytes(), any(results.changed)) == (before, own, False)
