import os
import shlex
import stat
from pathlib import Path

import pytest
import yaml

from tests.integration.support.manual import examples
from tests.k3s.support import releases
from tests.k3s.support.releases import NEW, OLD, OLDEST

pytestmark = pytest.mark.k3s
DATA = "/var/lib/rancher/k3s"
STARTED_AT = "systemctl show --value --property=InvocationID k3s"
OTHER_CLUSTER = {
    "apiVersion": "v1",
    "kind": "Config",
    "current-context": "work",
    "clusters": [{"name": "work", "cluster": {"server": "https://127.0.0.1:1", "certificate-authority": "ca.pem"}}],
    "users": [{"name": "work", "user": {"token": "of-another-cluster"}}],
    "contexts": [{"name": "work", "context": {"cluster": "work", "user": "work"}}],
}


@pytest.mark.core
@pytest.mark.main
def test_a_bare_host_becomes_a_server_that_the_next_play_can_use(hosts):
    """K3S_BINARY names a real k3s to try instead of the stand-in."""
    site = hosts("s1")
    site.groups = {}
    version = OLD
    if real := os.environ.get("K3S_BINARY"):
        binary = Path(real).read_bytes()
        (site.shared / "k3s").write_bytes(binary)
        version = site.server.channels["stable"] = site.shell("s1", "install /lab/k3s /run; /run/k3s -v").split()[2]
        site.server.releases[version] = releases.assets(version, binary)
    kubeconfig = Path(site.write("kube/config", yaml.safe_dump(OTHER_CLUSTER)))
    listing = {"kind": "nodes", "kubeconfig": str(kubeconfig), "context": "k3s"}
    playbook = [
        {"hosts": "all", "become": True, "gather_facts": False, "roles": ["windlass.cluster.k3s_install"]},
        {
            "hosts": "localhost",
            "gather_facts": False,
            "tasks": [
                {"windlass.cluster.k8s_info": listing, "register": "nodes"},
                {"ansible.builtin.assert": {"that": "nodes.resources[0].metadata.name == 's1'"}},
                {
                    "ansible.builtin.debug": {
                        "msg": "{{ (hostvars.s1.k3s_install_result | windlass.cluster.plan).text }}"
                    }
                },
            ],
        },
    ]

    assert site.play(playbook=playbook, kubeconfig=str(kubeconfig), namespace="shop").changed == {"s1"}
    assert site.versions() == {"s1": version}
    merged = yaml.safe_load(kubeconfig.read_text())
    assert merged["current-context"] == "work"
    assert [merged[section][0] for section in ("clusters", "users")] == [
        *OTHER_CLUSTER["clusters"],
        *OTHER_CLUSTER["users"],
    ]
    assert merged["clusters"][1]["cluster"]["server"] == f"https://{site.addresses['s1']}:6443"
    assert merged["contexts"][1]["context"]["namespace"] == "shop"
    assert stat.S_IMODE(kubeconfig.stat().st_mode) == 0o600
    assert site.shell("s1", "find /etc/rancher /etc/systemd/system/k3s.service.env -type f -perm /077") == ""

    started_at, site.server.channels["stable"] = site.shell("s1", STARTED_AT), NEW
    again = site.play(playbook=playbook, kubeconfig=str(kubeconfig), namespace="shop")
    assert (again.changed, again.output.count("No changes, 1 unchanged.")) == (set(), 2)
    assert site.shell("s1", STARTED_AT) == started_at


def test_tasks_reach_a_server_through_the_tunnel_with_nothing_installed_there(hosts):
    site = hosts("s1")
    (play,) = yaml.safe_load(examples("ssh.md")[0])
    nodes = {"windlass.cluster.k8s_info": {"kind": "nodes"}}
    failing = {**nodes, "ignore_errors": True}
    tasks = [
        {**nodes, "register": "tunnelled"},
        {**failing, "become": False, "register": "as_deploy"},
        {**failing, "vars": {"windlass_ssh_tunnel": False}, "register": "shipped"},
        {
            "ansible.builtin.assert": {
                "that": [
                    "tunnelled.resources[0].metadata.name == 's1'",
                    "'Permission denied' in as_deploy.msg and 'become: true' in as_deploy.msg",
                    "shipped.reason == 'MissingLibrary' and 'windlass_ssh_tunnel: true' in shipped.msg",
                ]
            }
        },
    ]
    play |= {"roles": ["windlass.cluster.k3s_install"], "tasks": play["tasks"] + tasks}
    assert site.play(playbook=[play]).changed == {"s1"}

    rules = "deploy ALL=(ALL) ALL\nDefaults requiretty, !fqdn, timestamp_timeout=0"
    site.shell("s1", f"echo deploy:planted-login | chpasswd; echo '{rules}' > /etc/sudoers.d/deploy")
    passwords = {"ansible_password": "planted-login", "ansible_become_password": "planted-login"}
    unshared = shlex.join(["-oControlPath=none", "-oPubkeyAuthentication=no", *site.ssh])
    shared = shlex.join(["-oControlPath=./by-password", "-oControlPersist=1", "-oPubkeyAuthentication=no", *site.ssh])
    tasks = [
        nodes,
        {"ansible.builtin.pause": {"seconds": 2}},
        nodes,
        {**failing, "vars": {"ansible_ssh_args": unshared}, "register": "unshared"},
        {**failing, "vars": {"ansible_become_password": "wrong"}, "register": "wrong"},
        {"ansible.builtin.assert": {"that": ["'ControlPersist' in unshared.msg", "'sudo password' in wrong.msg"]}},
    ]
    play |= {"roles": [], "tasks": tasks, "vars": {**play["vars"], **passwords, "ansible_ssh_args": shared}}
    assert "planted" not in site.play(playbook=[play]).output


@pytest.mark.core
def test_check_mode_predicts_and_no_secret_shows(hosts):
    site = hosts("s1")
    site.write("files/login.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {b: planted-5}}")
    variables = {
        "token": "planted-1",
        "config": {"etcd-s3-secret-key": "planted-2", "node-label": ["zone=one"]},
        "registries": {"configs": {"harbor.test": {"auth": {"username": "robot", "password": "planted-3"}}}},
        "proxy": site.server.url.replace("//", "//me:planted-4@"),
        "no_proxy": ["localhost"],
        "release_url": "http://releases.test/download",
        "channel_url": "http://releases.test/channels",
        "manifests": ["login.yaml"],
    }
    playbook = [{"hosts": "all", "become": True, "gather_facts": False, "roles": ["windlass.cluster.k3s_install"]}]

    def play(*flags, **options):
        run = site.play("--diff", "-vvv", *flags, playbook=playbook, **variables, **options)
        assert "planted" not in run.output
        return run

    before = site.listing("s1")
    planned = play("--check")
    assert planned.changed == {"s1"}
    assert "+- zone=one" in planned.output
    assert "To create:\n+ k3s on s1\n" in planned.plan
    assert site.listing("s1") == before

    play()
    assert len(site.server.proxy_credentials) == len(site.server.requests) > 0
    assert "planted-4" in site.shell("s1", "tr '\\0' ' ' < /proc/$(systemctl show --value -p MainPID k3s)/environ")
    assert not play("--check").changed

    variables["config"] = {"etcd-s3-secret-key": "planted-6", "node-label": ["zone=two"]}
    before = site.listing("s1")
    planned = play("--check")
    assert "-- zone=one\n+- zone=two" in planned.output
    assert "Restart: config.yaml" in planned.text
    assert ("To restart:\n! k3s on s1\n" in planned.plan, "+- zone=two" in planned.plan) == (True, True)
    assert site.listing("s1") == before
    assert "planted" not in site.shell("s1", "journalctl; cat /proc/[0-9]*/cmdline 2>/dev/null || true")
    assert site.shell("s1", "find /etc /var/lib -type f -perm /077 -exec grep -l planted {} + || true") == ""

    with site.fault("s1", "crash"):
        failed = play(fails=True)
    assert "The service k3s keeps exiting." in failed.text
    assert "crashing as told, with the token ********" in failed.text
    assert ("Restarted:" in failed.plan, "Write the files and start k3s" in failed.plan) == (False, True)


def test_every_kind_of_setting_reaches_its_file(hosts):
    site = hosts("s1")
    build, image = "a" * 64, "b" * 64
    template = f'{{{{ template "base" . }}}}\nbin = "{DATA}/data/{build}/bin"\nimage = "pause@sha256:{image}"\n'
    containerd = f"{DATA}/agent/etc/containerd"
    site.write(
        "templates/pages.yaml.j2", "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ inventory_hostname }}}}"
    )
    variables = {
        "config": {"write-kubeconfig-mode": 0o640, "node_label": {"zone": "one"}, "tls-sans": "typo"},
        "server_config": {"kube-apiserver-arg": ["audit-log-maxage=7"], "https-listen-port": 7443},
        "host_config": {"node-label+": ["disk=fast"], "with-node-id": True},
        "docker_mirror": "harbor.test:8443/hub",
        "address": "api.test",
        "audit": "yes",
        "environment": {"GREETING": 'say "$HOME" \\ 100%'},
        "containerd_template": site.write("containerd.tmpl", template),
        "manifests": [str(site.folder / "templates/pages.yaml.j2")],
    }
    assert "Did you mean tls-san?" in site.play(**variables).text
    config = site.parsed("s1")
    assert config["node-label"] == ["zone=one", "disk=fast"]
    assert config["tls-san"] == ["api.test"]
    assert [item for item in config["kube-apiserver-arg"] if "maxage" in item] == ["audit-log-maxage=7"]
    assert site.shell("s1", f"stat -c %a /etc/rancher/k3s/k3s.yaml {DATA}/server/logs").split() == ["640", "700"]
    assert site.parsed("s1", "/etc/rancher/k3s/registries.yaml") == {
        "mirrors": {"docker.io": {"endpoint": ["https://harbor.test:8443"], "rewrite": {"^(.*)$": "hub/$1"}}}
    }
    assert (
        site.parsed("s1", "/etc/rancher/k3s/remote.yaml")["clusters"][0]["cluster"]["server"] == "https://api.test:7443"
    )
    assert site.parsed("s1", f"{DATA}/server/manifests/pages.yaml")["metadata"]["name"] == "s1"
    environment = site.shell("s1", "cat /proc/$(systemctl show --value -p MainPID k3s)/environ").split("\0")
    assert 'GREETING=say "$HOME" \\ 100%' in environment
    repaired = template.replace(build, "current").strip()
    assert site.shell("s1", f"cat {containerd}/config-v3.toml.tmpl") == repaired
    site.events()

    assert site.play(**{**variables, "manifests": []}).changed
    assert site.shell("s1", f"ls {DATA}/server/manifests") == ""
    assert site.events() == []

    site.put("s1", f"{containerd}/config.toml.tmpl", template)
    site.play(host_config={"with-node-id": True})
    assert site.events("start") == ["start s1"]
    assert site.shell("s1", f"cat {containerd}/*") == repaired
    assert site.shell("s1", f"ls /etc/rancher/k3s/registries.yaml {DATA}/server/audit.yaml 2>/dev/null || true") == ""


def test_the_manuals_examples(hosts):
    site = hosts("s1")
    inventory, variables = map(yaml.safe_load, examples("k3s.md")[:2])
    site.write("monitoring.yaml.j2", "{apiVersion: v1, kind: Namespace, metadata: {name: monitoring}}")
    given = {name.removeprefix("k3s_install_"): value for name, value in (inventory["all"]["vars"] | variables).items()}
    assert "must start with / or ~" in site.refusal(kubeconfig="kubeconfig")
    site.groups = {}
    given["server_config"] = {**given["server_config"], "node-ip": "{{ ansible_facts.default_ipv4.address }}"}
    assert "has no variable k3s_install_verison. Did you mean k3s_install_version?" in site.refusal(verison=NEW)
    assert "has no variable k3s_install_notes. If it is your own, rename it." in site.refusal(notes="my own")
    run = site.play("-e", "vault_harbor_password=hunter22", **given)
    assert f"[s1] server {OLD}. Install." in run.output
    assert f"[s1] Kubeconfig: {site.folder}/.kube/config on the controller, context k3s for https://" in run.output
    assert site.parsed("s1")["node-ip"] == [site.addresses["s1"]]
    assert site.parsed("s1")["kubelet-arg"] == ["max-pods=200", "system-reserved=memory=1Gi"]
    assert (site.folder / ".kube/config").exists()


@pytest.mark.long
def test_a_bad_release_replaces_nothing_and_an_interrupted_run_is_finished(hosts):
    site = hosts("s1")
    site.play(version=OLDEST)
    site.events()
    assert "Go to v1.32 first" in site.refusal(version=NEW)
    assert "its token differs from the cluster's" in site.refusal(token="another")
    assert "Is there such a version?" in site.play(version="v1.32.99+k3s1", fails=True).text

    site.server.releases[OLD][releases.BINARY] += b"damage"
    assert "does not match its checksum" in site.play(version=OLD, fails=True).text
    assert OLDEST in site.shell("s1", "/usr/local/bin/k3s --version")
    assert site.events() == []

    site.server.releases[OLD] = releases.assets(OLD)
    dying = '#!/bin/sh\n[ "$1" = restart ] && kill -9 $PPID || exec /bin/systemctl "$@"\n'
    site.put("s1", "/usr/local/sbin/systemctl", dying, mode="755")
    site.play(version=OLD, fails=True)
    site.shell("s1", "rm /usr/local/sbin/systemctl")
    assert OLD in site.shell("s1", "/usr/local/bin/k3s --version")
    assert site.versions() == {"s1": OLDEST}
    assert "Go to v1.32 first" in site.refusal(version=NEW)
    assert "an earlier run stopped before its restart" in site.play().text
    assert site.versions() == {"s1": OLD}
    assert "is a downgrade" in site.refusal(version=OLDEST)

    with site.fault("s1", "not-ready"):
        failed = site.play(channel="latest", upgrade=True, timeout=6, fails=True)
    assert "the Node s1 says: container runtime network not ready" in failed.text
    assert "journalctl --unit=k3s" in failed.text
