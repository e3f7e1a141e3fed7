import base64
import json
import math

import pytest
import yaml

from tests.integration.netbird import stand_in
from tests.integration.support import registries
from tests.integration.support.helm import LOGIN, HelmCli, write_chart
from tests.integration.support.objects import config_map, container, job, pod, pod_spec, secret, workload
from tests.integration.support.playbook import action, task
from tests.integration.support.proxy import Answer
from tests.integration.test_auth import config_for
from tests.lab.image import IMAGE
from tests.lab.settings import CHECKOUT

pytestmark = pytest.mark.collection
k8s = action("k8s_resource")
OLD, NEW = "planted-old-value", "planted-new-value"

RECORDING_JOURNAL = """
import os
def send(MESSAGE, **fields):
    with open(os.environ["JOURNAL"], "a") as file:
        print(MESSAGE, file=file)
sendv = send
"""


def assert_hidden(results, *values):
    everything = results.output + json.dumps(results)
    for value in values:
        assert value not in everything
        assert base64.b64encode(value.encode()).decode() not in everything


@pytest.mark.main
def test_secret_values_appear_nowhere_but_their_changes_do(play, kubectl):
    kubectl.apply(secret(password=OLD, user="unchanged"))
    changed = secret(password=NEW, user="unchanged")
    play.write("templates/secret.j2", json.dumps(changed))
    results = play(
        k8s(definition=changed),
        k8s(definition=json.dumps(changed) + "\n---\n", apply=True),
        k8s(template="secret.j2", wait=True),
        task("wait_ready", kind="Secret", name="login"),
        task("k8s_apply", definition=secret(password=OLD)),
        task("k8s_apply", definition={**changed, "immutable": NEW}, fails=True),
        task(
            "k8s_json_patch",
            kind="Secret",
            name="login",
            patch=[{"op": "add", "path": "/stringData", "value": {"b": OLD}}],
        ),
        task(
            "k8s_json_patch",
            kind="Secret",
            name="login",
            patch=[{"op": "add", "path": "/dta", "value": OLD}],
            fails=True,
        ),
        k8s(definition={**changed, "misspelt": True}, fails=True),
        k8s(definition={**changed, "type": "kubernetes.io/tls"}, fails=True),
        k8s(definition={**changed, "immutable": "text"}, fails=True),
        k8s(definition=f"kind: Secret\nstringData:\n  a: '{NEW}\n", fails=True),
        k8s(definition=f"kind: Secret\nstringData:\n  a: !{NEW}\n", fails=True),
        k8s(inline=changed, no_such_option=True, fails=True),
        task(
            "k8s_api",
            method="PUT",
            path=f"/api/v1/namespaces/{kubectl.namespace}/secrets/other",
            body=changed,
            fails=True,
        ),
        k8s(state="absent", kind="secrets", name="login"),
        flags=["-vvv", "--diff"],
    )
    assert results[0]["changed"]
    assert results[0]["diff"]["after"] == {"data": {"password": "******** (changed)"}}
    # Ansible itself quotes a failed task's lines from the playbook, where a real one has a variable.
    results.stdout = "\n".join(line for line in results.stdout.splitlines() if not line.lstrip()[:1].isdigit())
    assert_hidden(results, OLD, NEW)


@pytest.fixture
def charts(kubectl, tmp_path):
    with HelmCli(3, kubectl, tmp_path).repository("1.0.0") as url:
        yield url


def test_no_module_shows_a_secret_whether_it_succeeds_or_fails(
    play_locally, kubectl, netbird, private_registry, charts, idle_node, claim
):
    claim()
    kubectl.roll_out(workload())
    play_locally(task("k8s_apply", src=str(CHECKOUT / "playbooks/files/netbird-crds.yml")))
    config, rights = json.loads(kubectl.kubeconfig.read_text()), ("*", "*", "*")
    planted = {"value": NEW, "token": kubectl.account("robot", rights, cluster_wide=True), "netbird": stand_in.TOKEN}
    planted |= {"registry": registries.PASSWORD, "proxy": "planted-proxy-password", "charts": LOGIN[1]}
    cluster = {"kubeconfig": "{{ config }}", "api_key": "{{ planted.token }}"}
    mesh = {"api_url": netbird.url, "api_token": "{{ planted.netbird }}"}
    login, web = secret(password="{{ planted.value }}"), {**cluster, "kind": "deploy", "name": "web"}
    patch = [{"op": "add", "path": "/stringData", "value": {"other": "{{ planted.value }}"}}]
    image = {"name": kubectl.namespace, "image": private_registry.busybox, "registry": private_registry.url}
    image |= {"registry_username": registries.USERS[0], "registry_password": "{{ planted.registry }}"}
    route = {"network_id": "apps", "network": "10.0.0.0/8", "peer": "gateway-1", "groups": ["developers"]}
    unreachable = {"proxy": "http://me:{{ planted.proxy }}@127.0.0.1:1", "request_timeout": 0.3}
    helm, no_helm = HelmCli(3, kubectl, play_locally.folder), {"binary_path": "/nowhere"}
    store = {**cluster, "name": "store", "namespace": kubectl.namespace}
    chart = {"chart_ref": "store", "chart_repo_url": charts, "values": {"password": "{{ planted.value }}"}}
    reader = {"url": f"{charts}/private", "username": LOGIN[0], "password": "{{ planted.charts }}"}
    builder = {"username": registries.USERS[0], "password": "{{ planted.registry }}", "plain_http": True}
    reads_login = pod_spec(
        container("test $password", envFrom=[{"secretRef": {"name": "login"}}]), restartPolicy="Never"
    )
    helm_uses = {
        "helm": ({**store, **chart}, {"chart_version": "2.0.0"}),
        "helm_info": (store, unreachable),
        "helm_template": ({**chart, "output_dir": "rendered"}, {"show_only": ["none.yaml"]}),
        "helm_repository": ({**reader, "name": "example"}, {"username": "nobody"}),
        "helm_pull": ({**reader, "chart_ref": "store", "destination": "pulled"}, {"username": "nobody"}),
        "helm_registry_auth": ({**builder, "host": private_registry.host}, {"username": "nobody"}),
        "helm_plugin": ({**cluster, "plugin_name": "none", "state": "absent"}, no_helm),
        "helm_plugin_info": (cluster, no_helm),
    }
    # What makes each succeed, and the change that makes it fail.
    uses = {
        **{name: ({**good, "environment": helm.env}, bad) for name, (good, bad) in helm_uses.items()},
        "k8s_resource": ({**cluster, "definition": login}, {"definition": {**login, "type": "kubernetes.io/tls"}}),
        "k8s_apply": ({**cluster, "definition": login, "set_name": "app"}, {"definition": {**login, "immutable": 1}}),
        "k8s_json_patch": ({**cluster, "kind": "Secret", "name": "login", "patch": patch}, {"name": "none"}),
        "k8s_api": (
            {**cluster, "path": "/version"},
            {"method": "POST", "path": "/api/v1/namespaces/none/secrets", "body": login},
        ),
        "k8s_info": (web, unreachable),
        "wait_ready": ({**cluster, "objects": [login]}, {"condition": "Never", "timeout": 1}),
        "pod_exec": (
            {**cluster, "pod": "deploy/web", "command": "wc", "stdin": "{{ planted.value }}"},
            {"command": "false"},
        ),
        "pod_copy": (
            {**cluster, "pod": "deploy/web", "content": "{{ planted.value }}", "remote_path": "/tmp/login"},
            {"remote_path": "/bin/sh/login"},
        ),
        "k8s_secret": (
            {**cluster, "name": "db", "values": {"user": "{{ planted.value }}"}, "generate": {"password": {}}},
            {"type": "kubernetes.io/tls"},
        ),
        "service_account_token": ({**cluster, "name": "robot", "kubeconfig_dest": "robot"}, {"name": "none"}),
        "port_forward": ({**cluster, "name": "deploy/web", "port": 80}, unreachable),
        "volume_backup": ({**cluster, "claim": "data", "path": "data.tar"}, {"claim": "none"}),
        "cluster_health": ({**cluster, "namespace": kubectl.namespace}, unreachable),
        "job_run": ({**cluster, "definition": job(template={"spec": reads_login})}, unreachable),
        "k8s_cluster_info": (cluster, unreachable),
        "k8s_drain": ({**cluster, "name": idle_node}, unreachable),
        "k8s_taint": ({**cluster, "name": idle_node, "taints": []}, unreachable),
        "k8s_rollback": (web, unreachable),
        "k8s_service": ({**cluster, "name": "web", "ports": [{"port": 80}]}, {"type": "ExternalName"}),
        "kubeconfig": ({"path": "edited", "users": "{{ config.users }}"}, {"dest": "/dev/null/edited"}),
        "migrate_playbooks": ({"path": "edited"}, {"path": "nowhere"}),
        "pod_logs": (web, {"container": "none"}),
        "rollout_status": (web, unreachable),
        "rollout": ({**web, "state": "paused"}, {"state": "rolled_back"}),
        "k8s_scale": ({**web, "replicas": 0, "wait": False}, {"replicas": 2, "current_replicas": 5}),
        "workload": ({**cluster, "name": "app", "image": IMAGE, "replicas": 0}, {"name": "web"}),
        "container_image": ({**image, "environment": private_registry.env}, {"registry_username": "nobody"}),
        "netbird_group": ({**mesh, "name": "team"}, {"peers": ["nobody"]}),
        "netbird_route": ({**mesh, **route}, {"groups": ["nobody"]}),
        "netbird_network": ({**mesh, "name": "office"}, {"routers": [{"peer": "nobody"}]}),
        "netbird_policy": (
            {**mesh, "name": "none", "state": "absent"},
            {"state": "present", "rules": [{"sources": ["nobody"]}]},
        ),
        "netbird_setup_key": ({**mesh, "name": "key"}, {"auto_groups": ["nobody"]}),
        "netbird_peer": ({**mesh, "name": "gateway-1"}, {"name": "nobody"}),
        "netbird_nameserver": ({**mesh, "name": "none", "state": "absent"}, {"state": "present", "groups": ["nobody"]}),
        "netbird_dns_zone": ({**mesh, "name": "a.example", "groups": ["team"]}, {"groups": ["nobody"]}),
        "netbird_info": (mesh, {"api_token": "{{ planted.netbird }}-revoked"}),
        "netbird_sync": ({**cluster, **mesh, "namespace": kubectl.namespace}, unreachable),
    }
    assert set(uses) == {path.stem for path in CHECKOUT.glob("plugins/modules/[!_]*.py")}
    tasks = [
        item
        for name, (good, bad) in uses.items()
        for item in (task(name, **good), task(name, **{**good, **bad}, fails=True))
    ]
    variables = play_locally.write("vars.json", json.dumps({"config": config, "planted": planted}))
    results = play_locally(*tasks, flags=["-vvv", "--diff", "-e", f"@{variables}"])
    assert "InvalidArguments" not in results.reasons
    assert_hidden(results, *planted.values(), config["users"][0]["user"]["client-key-data"])


def test_show_secrets(play):
    result = play.one(k8s(definition=secret(password=NEW), show_secrets=True, diff=True))
    assert (
        result["result"]["data"]
        == result["diff"]["after"]["data"]
        == {"password": base64.b64encode(NEW.encode()).decode()}
    )


@pytest.mark.shipped_too
@pytest.mark.core
def test_credentials_appear_nowhere_and_garble_nothing(play, kubectl):
    config, token = json.loads(kubectl.kubeconfig.read_text()), kubectl.account("robot")
    results = play(
        k8s(kubeconfig="{{ config }}", definition=config_map()),
        k8s(kubeconfig="{{ config }}", context="other", definition=config_map(), fails=True),
        k8s(kubeconfig="{{ config | to_yaml }}", api_key="{{ token }}", definition=config_map(), fails=True),
        k8s(api_key="{{ token }}\n{{ token }}", definition=config_map(), fails=True),
        flags=["-vvv", "--diff", "-e", "@" + play.write("vars.json", json.dumps({"config": config, "token": token}))],
    )
    assert results[0]["result"]["apiVersion"] == "v1"
    assert results.reasons[2:] == ["Forbidden", "InvalidCredentials"]
    assert_hidden(results, token, config["users"][0]["user"]["client-key-data"])


@pytest.mark.core
def test_the_hosts_log_gets_no_arguments(player):
    play = player("ssh")
    play.write("site/systemd/__init__.py", "")
    play.write("site/systemd/daemon.py", "def booted(): return True")
    play.write("site/systemd/journal.py", RECORDING_JOURNAL)
    journal = play.folder / "journal"
    play(
        task("ansible.builtin.ping", data="ordinary-argument"),
        k8s(definition=secret(password=NEW)),
        env={"PYTHONPATH": str(play.folder / "site"), "JOURNAL": str(journal)},
    )
    assert "ordinary-argument" in journal.read_text()
    assert NEW not in journal.read_text()


def test_what_a_server_echoes_or_a_user_misplaces_stays_hidden(play, access, proxy):
    long, token, password = "planted-" * 101 + "x", "planted-token", "planted/pass"
    echo = {"kind": "Status", "status": "Failure", "reason": "Invalid", "message": f"no good: {long} for {token}"}
    proxy.inject("^(POST|PATCH)", Answer(422, echo), times=math.inf)
    values = {"long": long, "password": password, "text": yaml.safe_dump(secret(password=NEW))}
    values["config"] = config_for(access, cluster={"server": proxy.url}, token=token)
    unreachable = {"definition": config_map(), "request_timeout": 0.2, "fails": True}
    results = play(
        *(
            task(module, fails=True, **options)
            for module in ("k8s_resource", "k8s_apply")
            for options in (
                {"definition": secret(password="{{ long }}"), "kubeconfig": "{{ config }}"},
                {"src": "{{ text }}"},
                {"template": "{{ text }}"},
            )
        ),
        k8s(src="{{ text | from_yaml | to_json }}", fails=True),
        *(
            k8s(proxy=f"{scheme}me:{{{{ password }}}}@127.0.0.1:1", **unreachable)
            for scheme in ("", "http://", "ftp://")
        ),
        flags=["-vvv", "-e", "@" + play.write("vars.json", json.dumps(values))],
    )
    assert "no good: ******** for ********" in results[0]["msg"]
    assert results.reasons[-3:] == ["Unreachable", "Unreachable", "InvalidArguments"]
    assert_hidden(results, "planted")


def test_a_token_in_a_url_stays_hidden(play_in_worker, kubectl, tmp_path):
    urls = ["http://{{ token }}@127.0.0.1:1/web.yml", "http://127.0.0.1:1/web.yml?private_token={{ token }}"]
    release = {"name": "store", "namespace": kubectl.namespace}
    chart = str(write_chart(tmp_path / "store"))
    uses = [
        (module, options)
        for url in urls
        for module, options in (
            ("k8s_resource", {"src": url}),
            ("k8s_apply", {"src": [url]}),
            ("job_run", {"src": url}),
            ("helm", {**release, "chart_ref": url}),
            ("helm", {**release, "chart_ref": "store", "chart_repo_url": url}),
            ("helm", {**release, "chart_ref": chart, "values_files": [url]}),
            ("helm_repository", {"name": "private", "url": url}),
        )
    ]
    results = play_in_worker(
        *(task(module, fails=True, **options) for module, options in uses),
        env=HelmCli(4, kubectl, tmp_path).env,
        flags=["-vvv", "-e", "@" + play_in_worker.write("vars.json", '{"token": "planted-token"}')],
    )
    assert ["127.0.0.1:1" in result["msg"] for result in results] == [True] * len(uses)
    assert_hidden(results, "planted")


@pytest.mark.shipped_too
@pytest.mark.core
def test_a_no_log_option_is_masked_wherever_a_result_has_it(play, kubectl):
    """Until 2.22 the action does this in the worker, and from then on Ansible does."""
    token = kubectl.account("robot", ("", "configmaps", "get"))
    kubectl.create(config_map(key=f"it is {token}"))
    results = play(
        task("k8s_info", kind="cm", name="settings", api_key="{{ token }}", register="read"),
        task("ansible.builtin.debug", var="read"),
        flags=["-vvv", "-e", "@" + play.write("vars.json", json.dumps({"token": token}))],
    )
    assert "it is " in results.stdout
    assert token not in results.output


def test_known_values_and_url_passwords_are_masked_in_diffs_and_results(call, kubectl):
    def objects(password):
        env = [{"name": "DB", "value": f"postgres://shop:{password}-in-url@db/shop"}]
        login = secret(password=password, user="settings")
        return [login, config_map(ini=f"password={password}"), workload(spec=pod_spec(container(env=env)), replicas=0)]

    results = call(
        k8s(definition=objects(OLD), apply=True),
        task("k8s_apply", definition=objects(NEW), check_mode=True),
        k8s(definition=objects(NEW), apply=True),
        task("wait_ready", kind="deploy", name="web"),
        flags=["--diff"],
    )
    assert_hidden(results, OLD, NEW)
    _login, settings, web = results[2]["diff"]
    assert (settings["before"], settings["after"]) == tuple(
        {"data": {"ini": f"password=******** ({word})"}} for word in ("hidden", "changed")
    )
    assert "postgres://shop:******** (changed)@db/shop" in json.dumps(web["after"])
    assert [obj["metadata"]["name"] for obj in results[2]["objects"]] == ["login", "settings", "web"]
    assert f"password={NEW}" in call(k8s(definition=objects(NEW), show_secrets=True)).stdout

    written_back = call(*(k8s(definition=obj, fails=True) for obj in results[2]["objects"]))
    assert all("mask" in result["msg"] and not result["changed"] for result in written_back)
    assert call.one(k8s(definition=results[2]["objects"], state="absent"))["changed"]


@pytest.mark.core
def test_a_masked_value_cannot_be_decoded(play_in_worker):
    play_in_worker(
        k8s(definition=secret(password=NEW), register="written"),
        task("ansible.builtin.debug", msg="{{ written.result.data.password | b64decode }}", fails=True),
    )


def test_quoted_output_is_masked_with_the_secrets_that_the_pod_uses(call, kubectl):
    kubectl.create(secret(url=f"postgres://shop:{OLD}@db"), secret("key", pem=f"first line\n{NEW}\n"))
    script = "echo refused $(echo $url | cut -d: -f3 | cut -d@ -f1); cat /key/pem; exit 1"
    mounts = {"envFrom": [{"secretRef": {"name": "login"}}], "volumeMounts": [{"name": "key", "mountPath": "/key"}]}
    app = container(script, terminationMessagePolicy="FallbackToLogsOnError", **mounts)
    spec = pod_spec(app, volumes=[{"name": "key", "secret": {"secretName": "key"}}])
    kubectl.create(pod(spec=spec))
    results = call(
        task("wait_ready", kind="pod", name="solo", fail_after={"restarts": 1}, fails=True),
        task("wait_ready", kind="pod", name="solo", condition="Initialized=False", timeout=1, fails=True),
        task("cluster_health", namespace=kubectl.namespace, problem_after={"starting": 0}),
    )
    assert_hidden(results, OLD, NEW)
    assert all("refused ********" in text for text in (results[0]["msg"], results[2]["report"]))

    results = call(task("job_run", definition=job(template={"spec": {**spec, "restartPolicy": "Never"}}), fails=True))
    assert ("refused ********" in results.stderr, NEW in results[0].pop("stdout")) == (True, True)
    assert not any(value in results.stderr + results[0]["msg"] for value in (OLD, NEW))
