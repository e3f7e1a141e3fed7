import base64
import json
import os
import ssl
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.integration.support.http_server import serving
from tests.integration.support.objects import config_map, pod
from tests.integration.support.playbook import action, task
from tests.integration.support.pod_like import as_in_a_pod
from tests.integration.support.proxy import Socks, Tunnel

pytestmark = pytest.mark.client
NO_KUBECONFIG = {"KUBECONFIG": "/nowhere"}
version = action("k8s_api")


def whoami(**options):
    return task("k8s_api", method="POST", path="/apis/authentication.k8s.io/v1/selfsubjectreviews", body={}, **options)


def users(results):
    return [result["json"]["status"]["userInfo"]["username"].rpartition(":")[2] for result in results]


@pytest.fixture
def administrator(admin):
    if "selfsubjectreviews" not in admin("get", "--raw=/apis/authentication.k8s.io/v1"):
        pytest.skip("Before 1.28, Kubernetes does not tell a user who they are.")
    return admin("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")


def config_for(access, name="one", cluster=None, **user):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [
            {"name": name, "cluster": {"server": access.server, "certificate-authority": access.ca, **(cluster or {})}}
        ],
        "users": [{"name": name, "user": user}],
    }


def plugin(play, name, script):
    path = Path(play.write(name, f"#!/bin/sh\n{script}\n"))
    path.chmod(0o755)
    return str(path)


def printing(**status):
    return f"printf %s '{json.dumps({'kind': 'ExecCredential', 'status': status})}'"


@pytest.mark.shipped_too
@pytest.mark.core
@pytest.mark.usefixtures("administrator")
def test_forms_of_kubeconfig(play, kubectl, access):
    first, second = kubectl.account("first"), kubectl.account("second")
    play.write("conf/ca.pem", Path(access.ca).read_bytes())
    play.write("conf/token", f"{first}\n")
    relative = config_for(access, cluster={"certificate-authority": "ca.pem"}, tokenFile="token")
    one = play.write("conf/one", json.dumps(relative, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    two = play.write("conf/two", json.dumps(config_for(access, "two", token=second)))
    several = ":".join([play.write("conf/empty", ""), "/nowhere", one, two])
    results = play(
        whoami(kubeconfig=one),
        whoami(kubeconfig=several),
        whoami(kubeconfig=several, context="two"),
        whoami(kubeconfig=config_for(access, token=second)),
        whoami(environment={"KUBECONFIG": f"{two}:{one}"}),
        whoami(environment={"K8S_AUTH_KUBECONFIG": several, "K8S_AUTH_CONTEXT": "two"}),
        env=NO_KUBECONFIG,
    )
    assert users(results) == ["first", "first", "second", "second", "second", "second"]


@pytest.mark.main
def test_flat_options_and_their_variables(play, kubectl, access, administrator):
    token, other = kubectl.account("robot"), kubectl.account("other")
    awx = {
        "K8S_AUTH_HOST": access.server,
        "K8S_AUTH_API_KEY": token,
        "K8S_AUTH_VERIFY_SSL": "True",
        "K8S_AUTH_SSL_CA_CERT": access.ca,
    }
    results = play(
        whoami(host=access.server, api_key=f"{token}\n", ca_cert=access.ca),
        whoami(host=access.server, cert_file=access.certificate, key_file=access.key, ssl_ca_cert=access.ca),
        whoami(environment=awx),
        whoami(environment={**awx, "K8S_AUTH_VERIFY_SSL": "False", "K8S_AUTH_SSL_CA_CERT": ""}),
        whoami(environment=awx, api_key=other),
        whoami(kubeconfig=str(kubectl.kubeconfig), api_key=token),
        whoami(
            kubeconfig=str(kubectl.kubeconfig),
            impersonate_user="guest",
            environment={"K8S_AUTH_IMPERSONATE_GROUPS": "a,b"},
        ),
        env=NO_KUBECONFIG,
    )
    assert users(results) == ["robot", administrator, "robot", "robot", "other", "robot", "guest"]
    assert {"a", "b"} < set(results[-1]["json"]["status"]["userInfo"]["groups"])
    assert "InsecureRequestWarning" not in results.output


@pytest.mark.ways
def test_each_mistake_is_named(call, access):
    attempts = [
        ({"host": access.server, "api_key": "token"}, "TLSError", "ca_cert"),
        ({"host": access.server, "api_key": "wrong", "ca_cert": access.ca}, "Unauthorized", "rejected the credentials"),
        ({"host": "https://127.0.0.1:1", "api_key": "token", "request_timeout": 0.5}, "Unreachable", "127.0.0.1:1"),
        ({"kubeconfig": config_for(access, cluster={"tls-server-name": "other.test"})}, "TLSError", "other.test"),
        ({"kubeconfig": config_for(access, cluster={"tls-server-name": "127.0.0.9"})}, "TLSError", "127.0.0.9"),
        ({"kubeconfig": "/nowhere"}, "InvalidKubeconfig", "/nowhere"),
        ({"kubeconfig": ""}, "InvalidArguments", "kubeconfig is empty"),
        ({"kubeconfig": config_for(access), "context": "other"}, "InvalidKubeconfig", "It has: one"),
        ({"kubeconfig": call.write("torn", "users:\n- token: 'unclosed\n")}, "InvalidKubeconfig", "not valid YAML"),
        ({"client_cert": access.certificate}, "InvalidArguments", "client_key"),
        ({"client_cert": access.ca, "client_key": access.key}, "InvalidCredentials", "matching"),
        (dict.fromkeys(("client_cert", "client_key"), call.write("empty", "")), "InvalidCredentials", "matching"),
        ({"auth": {"type": "magic"}}, "InvalidArguments", "eks, exec, gke, in_cluster"),
        ({"auth": {"type": "exec"}, "api_key": "token"}, "InvalidArguments", "cannot be combined"),
    ]
    results = call(*(version(path="/api", fails=True, **options) for options, _reason, _words in attempts))
    assert results.reasons == [reason for _options, reason, _words in attempts]
    for result, (_options, _reason, words) in zip(results, attempts):
        assert words in result["msg"]


@pytest.mark.shipped_too
@pytest.mark.core
def test_credential_plugins(play, kubectl, access, administrator):
    token = kubectl.account("plugged")
    answer = printing(token=token, expirationTimestamp="2999-01-01T00:00:00.123456789Z")
    plugin(play, "conf/by-token", f'test "$1 $MODE" = "get fast" && {answer}')
    spec = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "./by-token",
        "args": ["get"],
        "env": [{"name": "MODE", "value": "fast"}],
    }
    pair = {
        "clientCertificateData": Path(access.certificate).read_text(),
        "clientKeyData": Path(access.key).read_text(),
    }
    once = play.folder / "asked"
    renewing = f"if test -e {once}; then {printing(token=token)}; else touch {once}; {printing(token='expired')}; fi"

    def using(name, script, **options):
        return whoami(
            host=access.server,
            ca_cert=access.ca,
            auth={"type": "exec", "command": plugin(play, name, script)},
            **options,
        )

    results = play(
        whoami(kubeconfig=play.write("conf/config", json.dumps(config_for(access, exec=spec)))),
        using("by-certificate", printing(**pair)),
        using("renewing", renewing),
        using("failing", "echo 'log in first' >&2; exit 3", fails=True),
        using("garbled", f"echo {token}", fails=True),
        using("hanging", "sleep 1000", request_timeout=1, fails=True),
        env=NO_KUBECONFIG,
    )
    assert users(results[:3]) == ["plugged", administrator, "plugged"]
    assert results.reasons[3:] == ["CredentialPluginFailed"] * 3
    assert "log in first" in results[3]["msg"]
    assert token not in results.output


def test_no_private_key_passes_through_the_temporary_folder(call, access, monkeypatch, tmp_path):
    """Making a file there, even for a moment, would change the folder's time."""
    (folder := tmp_path / "temporary").mkdir()
    os.utime(folder, (0, 0))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    certificate, key = (Path(path).read_text() for path in (access.certificate, access.key))
    command = plugin(call, "by-certificate", printing(clientCertificateData=certificate, clientKeyData=key))
    spec = {"apiVersion": "client.authentication.k8s.io/v1", "command": command}
    results = call(
        task("k8s_info", kind="Namespace", name="default", kubeconfig=config_for(access, exec=spec)),
        task("k8s_info", kind="Namespace", name="default", kubeconfig=json.loads(access.config)),
    )
    assert ([result["exists"] for result in results], folder.stat().st_mtime) == ([True, True], 0)


def test_in_cluster_comes_after_an_explicit_kubeconfig(play_locally, kubectl, access, administrator):
    play = play_locally
    wrapper, variables = as_in_a_pod(play.folder, kubectl.account("inside"), kubectl.namespace, access)
    results = play(
        whoami(),
        whoami(environment={"KUBECONFIG": str(kubectl.kubeconfig)}),
        task("k8s_info", kind="Secret", name="any", fails=True),
        env=variables,
        wrapper=wrapper,
    )
    assert users(results[:2]) == ["inside", administrator]
    assert f"{kubectl.namespace}/any" in results[2]["msg"]


def test_a_proxy_carries_requests_and_commands(play, kubectl, access):
    kubectl.create(pod())
    tunnel = Tunnel(access.server)
    proxied = {"proxy": tunnel.url, "proxy_headers": {"proxy_basic_auth": "me:open-sesame"}}
    try:
        play(task("wait_ready", kind="Pod", name="solo", **proxied, no_proxy="example.com,198.18.0.0/15,127.0.0.1"))
        assert tunnel.requests == []
        results = play(task("pod_exec", pod="solo", command="echo through", **proxied), flags=["-vvv"])
    finally:
        tunnel.close()
    assert results[0]["stdout"] == "through\n"
    assert len(tunnel.requests) == 2
    assert all(base64.b64encode(b"me:open-sesame").decode() in request for request in tunnel.requests)
    assert "open-sesame" not in results.output


def test_no_key_stays_on_disk_and_the_kubeconfig_is_untouched(play, kubectl, access):
    before = kubectl.kubeconfig.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        play(whoami(), whoami(context="other", fails=True), wrapper=["env", f"TMPDIR={folder}"], env={"TMPDIR": folder})
        assert list(Path(folder).iterdir()) == []
    assert kubectl.kubeconfig.read_bytes() == before


@pytest.mark.ways
@pytest.mark.no_tunnel
def test_a_socks_proxy_carries_requests_and_commands(call, kubectl, access):
    kubectl.create(pod())
    socks = Socks(access.server)
    url = socks.url.replace("http://", "socks5://me:open%2Fsesame@")
    config = kubectl.config()
    config["clusters"][0]["cluster"]["proxy-url"] = url
    try:
        results = call(
            task("wait_ready", kind="Pod", name="solo", kubeconfig=config),
            task("pod_exec", pod="solo", command="cat", stdin="through", proxy=url),
            whoami(proxy=url.replace("open%2Fsesame", "wrong"), fails=True),
        )
    finally:
        socks.close()
    assert (results[1]["stdout"], results[2]["reason"]) == ("through", "ProxyRefused")
    assert set(socks.requests) == {("me", "open/sesame", access.server.removeprefix("https://"))}


def test_the_tasks_cluster_wins_over_the_one_in_the_environment(play, kubectl, access, proxy, administrator):
    awx = {"K8S_AUTH_HOST": proxy.url, "K8S_AUTH_API_KEY": "for-another-cluster", "K8S_AUTH_VERIFY_SSL": "False"}
    untrusting = config_for(access, cluster={"certificate-authority": None})
    results = play(
        whoami(kubeconfig=str(kubectl.kubeconfig)),
        whoami(context=kubectl.config()["current-context"]),
        whoami(vars={"windlass_kubeconfig": str(kubectl.kubeconfig)}),
        whoami(kubeconfig=untrusting, fails=True),
        whoami(host=access.server, api_key="token", fails=True),
        env=awx,
    )
    assert users(results[:3]) == [administrator] * 3
    assert results.reasons[3:] == ["TLSError"] * 2
    assert proxy.requests == []


@pytest.mark.no_tunnel
def test_modules_and_lookups_follow_the_option_then_the_variable_then_the_environment(play, kubectl, access):
    names = ("option", "variable", "environment")
    tokens = {name: kubectl.account(name, *([("", "configmaps", "get")] * (name == "variable"))) for name in names}
    configs = [config_for(access, name, token=token) for name, token in tokens.items()]
    path = ":".join(play.write(name, json.dumps(config)) for name, config in zip(names, configs))
    kubectl.create(config_map())

    def lookup(*options, **keywords):
        words = ", ".join(["'windlass.cluster.configmap'", "'settings'", f"namespace='{kubectl.namespace}'", *options])
        return task("ansible.builtin.debug", msg=f"{{{{ lookup({words}) }}}}", **keywords)

    results = play(
        whoami(),
        whoami(context="option"),
        whoami(vars={"windlass_context": "{{ omit }}"}),
        whoami(vars={"windlass_context": None, "windlass_kubeconfig": configs[2]}),
        whoami(host=access.server, ca_cert=access.ca, api_key=tokens["option"]),
        whoami(vars={"windlass_context": ""}, fails=True),
        lookup(),
        lookup("context='option'", fails=True),
        vars={"windlass_kubeconfig": path, "windlass_context": "{{ 'vari' ~ 'able' }}"},
        env={**NO_KUBECONFIG, "K8S_AUTH_CONTEXT": "environment"},
    )
    assert users(results[:5]) == ["variable", "option", "environment", "environment", "option"]
    assert results[5]["reason"] == "InvalidArguments"
    assert results[6]["msg"] == {"key": "value"}
    assert f'{kubectl.namespace}:option"' in results[7]["msg"]


@pytest.mark.core
def test_an_intermediate_ca_or_the_servers_own_certificate_is_enough(play, access, tmp_path):
    def certificate(name, issuer, extension):
        signer = ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}".split()
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*command, *files, *signer, "-addext", extension], cwd=tmp_path, check=True, capture_output=True)

    certificate("root", None, "keyUsage=keyCertSign")
    certificate("intermediate", "root", "keyUsage=keyCertSign")
    certificate("server", "intermediate", "subjectAltName=IP:127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    with serving(lambda _call: (200, {"major": "1"}), tls) as url:
        results = play(
            *(
                version(path="/version", host=url, api_key="token", ca_cert=str(ca), fails=ca == access.ca)
                for ca in (tmp_path / "intermediate.pem", tmp_path / "server.pem", access.ca)
            )
        )
    assert results.reasons == [None, None, "TLSError"]


@pytest.mark.ways
def test_a_kubeconfigs_impersonation_and_plugin_as_kubectl_takes_them(call, kubectl, access):
    config = kubectl.config()
    config["users"][0]["user"] |= {"as": "guest", "as-uid": "7", "as-user-extra": {"example.com/scopes": ["a", "b"]}}
    nulls = dict.fromkeys(("expirationTimestamp", "clientCertificateData", "clientKeyData"))
    spec = {"apiVersion": "client.authentication.k8s.io/v1", "args": None, "env": None, "installHint": "Ask for it."}
    command = plugin(call, "with-nulls", printing(token=kubectl.account("plugged"), **nulls))
    guest, plugged, missing = call(
        whoami(kubeconfig=config),
        whoami(kubeconfig=config_for(access, exec={**spec, "command": command})),
        whoami(kubeconfig=config_for(access, exec={**spec, "command": "no-such-plugin"}), fails=True),
    )
    identity = guest["json"]["status"]["userInfo"]
    assert (identity["uid"], identity["extra"]) == ("7", {"example.com/scopes": ["a", "b"]})
    assert users([plugged]) == ["plugged"]
    assert "Ask for it." in missing["msg"]
