"""The small plugins that kubernetes.core's playbooks use, and the habits of those playbooks."""

import importlib
import json
import os
import re
from pathlib import Path

import pytest
import yaml

from plugins.module_utils import options
from tests.integration.support.kubectl import eventually
from tests.integration.support.manual import examples, type_in
from tests.integration.support.objects import config_map, container, custom, definition, pod_spec, secret, workload
from tests.integration.support.playbook import action, task
from tests.lab.settings import CHECKOUT, PROGRAMS

pytestmark = pytest.mark.objects
k8s = action("k8s")


def test_a_poll_goes_on_until_the_kind_and_the_object_have_come(play_in_worker, kubectl, group, proxy):
    until = {"until": "found.resources | length > 0", "retries": 100, "delay": 1}
    running = play_in_worker.start(
        task("k8s_info", api_version=f"{group}/v1", kind="Widget"),
        task("k8s_info", kind="pods", field_selectors=["no.such=field"], fails=True),
        task("k8s_info", api_version=f"{group}/v1", kind="Widget", host=proxy.url, register="found", keywords=until),
    )
    eventually(lambda: proxy.seen(group))
    kubectl.define(definition(group))
    kubectl.create(custom(group))
    unknown, refused, found = running.results()
    assert (unknown["exists"], unknown["resources"], unknown["api_found"]) == (False, [], False)
    assert (refused["resources"], refused["exists"], refused["api_found"]) == ([], False, True)
    assert found["attempts"] > 1


def test_failures_have_the_keys_that_conditions_read(play_in_worker):
    wanted = {
        ("pod_exec", "rc", "stdout_lines"): {"pod": "none", "command": "true"},
        ("pod_logs", "log", "log_lines"): {"name": "none"},
        ("k8s", "result", "objects"): {"template": "none.j2"},
        ("k8s_api", "status", "json"): {"path": "/api", "host": "http://127.0.0.1:1", "request_timeout": 0.1},
        ("k8s_apply", "created", "pruned"): {"src": "none.yml"},
        ("k8s_scale", "result"): {"kind": "deploy", "name": "none", "replicas": 1},
        ("rollout", "complete"): {"name": "none", "state": "paused"},
        ("helm_plugin_info", "plugin_list", "stdout"): {"binary_path": "/nowhere"},
    }
    results = play_in_worker(*(task(module, **given, fails=True) for (module, *_keys), given in wanted.items()))
    assert [
        (module, key) for (module, *keys), result in zip(wanted, results) for key in keys if key not in result
    ] == []
    assert results[0]["rc"] == 255


def test_every_module_of_the_group_takes_its_defaults():
    runtime = yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())
    for name in set(runtime["action_groups"]["k8s"]) - set(runtime["plugin_routing"]["modules"]):
        accepted = importlib.import_module(f"plugins.modules.{name}").MODULE.options
        assert {*options.CONNECTION, "namespace"} - set(accepted) == set(), name
    for name in runtime["action_groups"]["helm"]:
        specs = importlib.import_module(f"plugins.modules.{name}").MODULE.options
        accepted = {alias for option, spec in specs.items() for alias in (option, *spec.get("aliases", ()))}
        assert {*options.CONNECTION, "namespace", "kube_context", "binary_path"} - accepted == set(), name


@pytest.mark.main
def test_reviews_patches_of_missing_objects_and_a_default_namespace(play, kubectl):
    kubectl.create(config_map("there"))
    token = kubectl.account("robot")
    ask = {"resourceAttributes": {"verb": "delete", "resource": "pods"}}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": ask}
    who = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}}
    allowed, refused, known, patched, _version = results = play(
        k8s(definition=review),
        k8s(definition=review, api_key=token, apply=True, check_mode=True),
        k8s(definition=who),
        k8s(state="patched", definition=[config_map("missing"), config_map("there", key="new")]),
        task("k8s_api", path="/version"),
        module_defaults={"group/windlass.cluster.k8s": {"namespace": kubectl.namespace}},
    )
    assert [result["result"]["status"]["allowed"] for result in (allowed, refused)] == [True, False]
    assert (known["result"]["status"]["authenticated"], token in json.dumps(known)) == (True, False)
    assert results.changed == [False, False, False, True, False]
    missing, there = patched["result"]["results"]
    assert ("missing does not exist" in missing["warnings"][0], "warnings" in there) == (True, False)


@pytest.mark.main
def test_a_service_and_the_clusters_kinds(play, kubectl, access):
    web = {"name": "web", "namespace": kubectl.namespace}
    base = {"metadata": {"name": "other"}, "spec": {"type": "NodePort", "selector": {"app": "old", "tier": "front"}}}
    service = task("k8s_service", **web, definition=base, selector={"app": "web"}, ports=[{"port": 80}])
    results = play(service, service, task("k8s_service", **web, type="ClusterIP"), task("k8s_cluster_info"))
    spec, cluster = kubectl.get("service", "web")["spec"], results[3]
    assert (results.changed, spec["type"], spec["selector"]) == (
        [True, False, True, False],
        "ClusterIP",
        {"app": "web", "tier": "front"},
    )
    assert cluster["version"]["server"]["kubernetes"] == json.loads(kubectl("get", "--raw", "/version"))
    assert (cluster["connection"]["host"], cluster["connection"]["verify_ssl"]) == (access.server, True)
    assert cluster["apis"]["apps/v1"]["Deployment"] == {
        "name": "deployments",
        "singular_name": "deployment",
        "short_names": ["deploy"],
        "categories": ["all"],
        "namespaced": True,
        "preferred": True,
    }
    assert not cluster["apis"]["autoscaling/v1"]["HorizontalPodAutoscaler"]["preferred"]
    assert play(*[task("k8s_service", **web, state="absent")] * 2).changed == [True, False]


def test_a_rollback_by_selector(call, kubectl):
    def version(name, script):
        obj = workload(name, pod_spec(container(script)), replicas=0)
        kubectl.roll_out(
            {**obj, "metadata": {"name": name, "labels": {"team": "other" if name == "theirs" else "ours"}}}
        )

    def scripts():
        return [obj["spec"]["template"]["spec"]["containers"][0]["command"][2] for obj in kubectl.list("deployments")]

    for name, script in (("new", "1"), ("theirs", "1"), ("theirs", "2"), ("web", "1"), ("web", "2")):
        version(name, script)
    undo = action("k8s_rollback")
    results = call(
        undo(name="theirs", check_mode=True),
        undo(api_version="apps/v1", kind="Deployment", label_selectors=["team=ours"], diff=True),
        undo(name="new"),
        undo(label_selectors=["team=none"]),
        undo(kind="deploy", fails=True),
        undo(name="wbe", check_mode=True),
        undo(name="wbe", fails=True),
    )
    assert (results.changed, scripts()) == ([True, True, *[False] * 5], ["1", "2", "1"])
    assert results.reasons[-1] == "NotFound"
    infos = [(info["resources"]["metadata"]["name"], info["changed"]) for info in results[1]["rollback_info"]]
    assert (infos, results[3]["rollback_info"]) == ([("new", False), ("web", True)], [])
    assert "new has no earlier revision" in results.warnings


@pytest.mark.main
def test_a_kubeconfig_is_edited_by_name(play_locally, kubectl):
    config = kubectl.config()
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    theirs = {"name": "y", "cluster": {"server": "https://other", "certificate-authority": "ca.pem"}, "unknown": 1}
    path = Path(play_locally.write("config", yaml.safe_dump({"clusters": [theirs]})))
    path.chmod(0o640)
    entries = {
        "clusters": [
            {"name": "lab", "cluster": cluster},
            {"name": "y", "cluster": {"server": "lost"}, "behavior": "keep"},
        ],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
    }
    edit = action("kubeconfig")
    results = play_locally(
        edit(path="none/config", **entries, check_mode=True),
        edit(path="config", **entries, current_context="lab", diff=True),
        edit(path="config", **entries),
        edit(path="config", contexts=[{"name": "lab", "context": {"namespace": kubectl.namespace}}]),
        task("k8s_info", kubeconfig=str(path), kind="sa", name="default"),
        edit(path="config", dest="new/config", users=[{"name": "admin", "behavior": "remove"}]),
        flags=["-vvv"],
    )
    assert results.changed == [True, True, False, True, False, True]
    assert results[4]["resources"][0]["metadata"]["namespace"] == kubectl.namespace
    assert user["client-key-data"] not in results.output + json.dumps(results)
    moved, stored = (yaml.safe_load(file.read_text()) for file in (play_locally.folder / "new/config", path))
    assert (stored["clusters"][0], moved["users"]) == (theirs, [])
    assert moved["clusters"][0]["cluster"]["certificate-authority"] == str(play_locally.folder / "ca.pem")
    assert [file.stat().st_mode & 0o777 for file in (path, play_locally.folder / "new/config")] == [0o640, 0o600]
    assert not (play_locally.folder / "none").exists()


def test_several_hosts_edit_one_kubeconfig_at_once(play_in_worker):
    play_in_worker(task("kubeconfig", path="config", users=[{"name": "{{ inventory_hostname }}"}]), hosts=8)
    assert len(yaml.safe_load((play_in_worker.folder / "config").read_text())["users"]) == 8


@pytest.mark.core
def test_kustomize_and_hashed_names(play_in_worker, kubectl):
    play_in_worker.write(
        "files/-base/kustomization.yaml", "configMapGenerator: [{name: page, literals: ['a={{ x }}']}]"
    )
    built = f"lookup('windlass.cluster.kustomize', dir='-base', opt_dirs=['{PROGRAMS}/bin'], environment='A=1')"
    named = "{{ login | windlass.cluster.k8s_config_resource_name }}"
    applied, hashed, name, broken = play_in_worker(
        k8s(definition="{{ " + built + " }}"),
        k8s(definition="{{ login }}", append_hash=True),
        task("ansible.builtin.debug", msg=named),
        task("ansible.builtin.debug", msg="{{ " + built.replace("-base", "none") + " }}", fails=True),
        vars={"login": secret(password="hunter22")},
    )
    assert (applied["result"]["data"], name["msg"]) == ({"a": "{{ x }}"}, hashed["result"]["metadata"]["name"])
    assert "Cannot build none" in broken["msg"]


def test_a_kind_counts_as_absent_only_if_no_mistake_explains_it(call, kubectl, group):
    kubectl.define(definition(group, "TLSRoute"))
    absent = [
        (f"other.{group}/v1", "Service"),
        (f"{group}/v1", "TCPRoute"),
        ("policy/v1beta1", "PodSecurityPolicy"),
        (None, "Route"),
        ("apps.kruise.io/v1", "StatefulSet"),
        (None, f"gadgets.{group}"),
    ]
    mistaken = [
        *(
            (None, kind)
            for kind in ("ConfigMpa", "Pdo", "ConfMap", "deploymnts", "deployments.app", "pvcs", "PersistentClaim")
        ),
        ("v1", "Secert"),
        ("app/v1", "Deployment"),
        ("apps/v1", "Gadget"),
        ("apps.k8s.io/v1", "Deployment"),
        ("rbac.k8s.io/v1", "Role"),
        ("networking.k8.io/v1", "Ingress"),
        (f"{group}/v1", "TLSRuote"),
        (f"{group}/v2", "TLSRoute"),
    ]
    for api_version, kind in (*absent, *mistaken):
        given = {"api_version": api_version, "kind": kind, "name": "one", "fails": (api_version, kind) in mistaken}
        results = call(
            task("k8s_info", **given), k8s(**given, state="absent"), task("wait_ready", **given, state="absent")
        )
        assert set(results.reasons) == {"UnknownKind" if given["fails"] else None}, kind
        assert (results[0]["resources"], results[0]["api_found"]) == ([], False)


def test_a_missing_or_empty_kubeconfig_never_empties_dest(call):
    call.write("empty", "")
    edit, robot = action("kubeconfig"), {"users": [{"name": "robot", "user": {"token": "only-copy"}}]}
    results = call(
        *[edit(path="none", dest="config", **robot)] * 2,
        *(edit(path=path, dest="config", users=[{"name": "other"}], fails=True) for path in ("none", "empty")),
    )
    assert results.changed == [True, False, False, False]
    assert "only-copy" in (call.folder / "config").read_text()


OLD_PLAYBOOK = """\
# A comment stays.
- hosts: localhost
  gather_facts: false
  collections: [«kubernetes.core»]
  module_defaults:
    group/»k8s: {request_timeout: 20}
    »k8s_info: {kind: cm}
  vars:
    helm: {k8s: not a module}
    apps:
      - k8s: nor this
  roles:
    - {role: app, module_defaults: {»k8s: {namespace: default}}}
  tasks:
    - »k8s:
        definition: {kind: ConfigMap, metadata: {name: short}}
    - block:
        - {name: In one line, "»k8s_info": {name: short}}
        - action: »k8s_info name=short
        - local_action: »k8s_info
        - «community.kubernetes».k8s_info:
    - debug:
        msg: "{{ lookup('»k8s', kind='cm') }} {{ query(\\"«kubernetes.core».k8s\\", kind='cm') }}"
    - debug: {msg: "{{ {'kind': 'Secret', 'metadata': {'name': 'a'} } | »k8s_config_resource_name }}"}
    - ping:
      connection: »kubectl
      when: false
"""


def test_the_commands_of_the_manual_find_and_change_every_use(kubectl, tmp_path):
    def shell(script):
        done = type_in(script, tmp_path, kubectl.kubeconfig)
        assert done.returncode == 0, done.stdout
        return done.stdout

    # » stands where our prefix is to come, and «…» around the name that ours is to replace.
    files = {
        "site.yml": OLD_PLAYBOOK,
        "roles/app/meta/main.yml": "collections:\n  - «kubernetes.core»\n",
        "roles/app/tasks/main.yml": "\ufeff- name: Café\r\n  »k8s_cluster_info:\r\n",
        "roles/app/templates/a.j2": "{{ q('»k8s', kind='cm') }}",
        "roles/app/tasks/more.yml": "- local_action:\n    module: »helm\n  with_»k8s: []\n",
        "roles/app/tasks/files/other": "- «ansible.builtin».k8s:\n  with_«kubernetes.core».k8s:\n",
        "roles/app/handlers/main.yml": "- action: module=»k8s\n",
        "vars/apps.yml": "- {name: grafana, helm: {chart: grafana}}\n",
        "lists.yml": "- {name: lab, k8s: true, labels: {group/k8s: a}}\n",
        "hosts": "[k8s]\nweb ansible_connection=»kubectl\n",
        "group_vars/all.yml": "k8s:\n  helm: true\n",
        "requirements.yml": "collections:\n  - name: kubernetes.core\n",
        "pods.yml": "plugin: kubernetes.core.k8s\n",
    }
    old = {name: re.sub("[«»]", "", text) for name, text in files.items()}
    new = {
        name: re.sub("«.*?»", "windlass.cluster", text).replace("»", "windlass.cluster.")
        for name, text in files.items()
    }
    for name, text in old.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    find, change = examples("migrating.md", "sh")

    found = shell(find)
    assert {name: (tmp_path / name).read_bytes().decode() for name in files} == old
    assert all(
        text in found for text in ("+    - windlass.cluster.k8s:", "requirements.yml, line 2", "pods.yml, line 1")
    )
    shell(change)
    assert {name: (tmp_path / name).read_bytes().decode() for name in files} == new
    assert "SUCCESS" in shell(change)
    shell("ansible-playbook site.yml")
    assert kubectl.names("configmaps") == ["short"]


def test_what_the_migration_could_not_read_is_listed(call, tmp_path, monkeypatch):
    locked = Path(call.write("project/roles/locked/main.yml", "- kubernetes.core.k8s:")).parent
    large = Path(call.write("project/large.yml", ""))
    os.truncate(large, 2**25 + 1)
    wide = call.write("project/wide.yml", "- kubernetes.core.k8s:".encode("utf-16"))
    unreadable, last = (call.write(f"project/{name}.yml", "- kubernetes.core.k8s:") for name in ("x", "y"))
    scandir, read_bytes = os.scandir, Path.read_bytes

    def refusing(function):
        """No file mode would keep root out."""

        def checked(path):
            if str(path) in (str(locked), unreadable):
                raise PermissionError(13, "Permission denied", str(path))
            return function(path)

        return checked

    monkeypatch.setattr(os, "scandir", refusing(scandir))
    monkeypatch.setattr(Path, "read_bytes", refusing(read_bytes))
    result = call.one(task("migrate_playbooks", path=str(tmp_path / "project")))
    assert result["files"] == [last]
    assert result["remaining"] == [
        f"{locked}: it cannot be read (Permission denied)",
        f"{large}: it is larger than 32 MiB",
        f"{wide}: it is not UTF-8",
        f"{unreadable}: it cannot be read (Permission denied)",
    ]


def test_a_single_file_is_migrated_as_it_would_be_in_its_project(call):
    files = {
        "roles/app/vars/main/apps.yml": "- {name: grafana, helm: {chart: grafana}}",
        "roles/app/tasks/main.yml": "- {name: grafana, helm: {chart_ref: grafana}}",
        "play.txt": "- kubernetes.core.k8s:",
    }
    results = call(*(task("migrate_playbooks", path=call.write(name, text)) for name, text in files.items()))
    assert results.changed == [False, True, True]
