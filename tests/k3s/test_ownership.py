import re

import pytest
import yaml

from tests.k3s.support import releases
from tests.k3s.support.releases import BUNDLE, NEW, OLD

pytestmark = [pytest.mark.k3s, pytest.mark.long]
SCRIPT_UNIT = """\
[Service]
Type=notify
EnvironmentFile=-/etc/systemd/system/k3s.service.env
KillMode=process
ExecStart=/usr/local/bin/k3s \\
    server \\
	'--disable=traefik' \\

[Install]
WantedBy=multi-user.target
"""
AGENT_UNIT = """\
[Unit]
After=network-online.target {after}
[Service]
Type=notify
KillMode=process
Environment="K3S_NODE_NAME=worker" GREETING=hello
ExecStart=/usr/local/bin/k3s agent --server {url} --token planted-1 --node-label a=b --node-label c=d
[Install]
WantedBy=multi-user.target
"""
CILIUM = (
    "ip link add cilium_host type veth peer cilium_net; iptables -N CILIUM_INPUT; iptables -A INPUT -j CILIUM_INPUT"
)
SELINUX_TOOLS = {
    "selinuxenabled": "true",
    "chcon": 'test -e "$2" -a -e /usr/share/selinux/packages/k3s.pp; echo chcon "$@" >> /lab/selinux',
    "dnf": """
        case "$1" in
          install) for word; do case $word in /*) test -f "$word";; esac; done
                   install -D /dev/null /usr/share/selinux/packages/k3s.pp;;
          remove) rm /usr/share/selinux/packages/k3s.pp;;
          *) exit 1;;
        esac
        echo dnf "$@" >> /lab/selinux""",
}


def paths(listing):
    return {line.split()[0] for line in listing}


def test_removal_takes_what_k3s_owns_and_nothing_else(hosts):
    site = hosts("s1")
    site.put("s1", "/srv/disk one/photos/cat.jpg", "mine")
    site.put("s1", "/usr/local/bin/kubectl", "mine")
    site.shell("s1", "iptables -N CNI-podman; iptables -A INPUT -j CNI-podman; ip link add mine type bridge")
    containers = "grep -l 'sleep.10000[0]' /proc/[0-9]*/cmdline || true"
    state = f"iptables -S; ip -brief link; cut -d' ' -f5 /proc/1/mountinfo; {containers}"
    files, rest = paths(site.listing("s1")), site.shell("s1", state)

    site.play(config={"data-dir": "/srv/disk one"})
    site.shell("s1", CILIUM)
    assert site.shell("s1", state) != rest
    assert "its data-dir would move from /srv/disk one" in site.refusal()
    installed = site.listing("s1")
    assert site.play("--check", state="absent").changed
    assert site.listing("s1") == installed

    assert site.play(state="absent").changed
    assert paths(site.listing("s1")) == files
    assert site.shell("s1", state) == rest
    assert not site.play(state="absent").changed


def test_an_unmanaged_installation_is_adopted_only_when_told(hosts):
    site = hosts("s1")
    (site.shared / "k3s").write_bytes(releases.stand_in(OLD))
    site.put("s1", "/etc/systemd/system/k3s.service", SCRIPT_UNIT)
    site.put("s1", "/etc/systemd/system/k3s.service.env", "K3S_TOKEN='theirs'\n")
    site.shell("s1", "install /lab/k3s /usr/local/bin; systemctl enable --now k3s")
    site.server.channels["stable"] = NEW

    assert "Set k3s_install_adopt: true" in site.refusal()
    assert "Set k3s_install_adopt: true" in site.refusal(state="absent")
    assert "adopting it would lose disable traefik" in site.refusal(adopt=True)
    site.play(adopt=True, config={"disable": ["traefik"]})
    assert site.versions() == {"s1": OLD}
    assert site.parsed("s1")["token"].endswith("theirs")
    assert site.events("found") == ["found s1"]
    assert not site.play(config={"disable": ["traefik"]}).changed


@pytest.mark.parametrize("service", ["k3s", "node"])
def test_an_agent_under_any_name_is_adopted_by_the_printed_variables_and_loses_nothing(hosts, service):
    site = hosts("s1", "a1")
    data, registries = "/var/lib/rancher/k3s", "/etc/rancher/k3s/registries.yaml"
    site.put("s1", f"{data}/agent/images/mine.tar", "preloaded")
    site.put("s1", f"{data}/agent/pod-manifests/mine.yaml", "a static pod")
    site.shell("s1", f"mkdir -p {data}/data {data}/agent/containerd/snapshots")
    site.play("--limit=s1", token="planted-1")

    (site.shared / "k3s").write_bytes(releases.stand_in(OLD))
    unit = f"/etc/systemd/system/{service}.service"
    text = AGENT_UNIT.format(url=f"https://{site.addresses['s1']}:6443", after="vpn.service")
    theirs = "configs:\r\n  harbor.test:\r\n    auth: {username: robot, password: planted-2}\r\n"
    site.put("a1", unit, text)
    site.put("a1", registries, theirs)
    site.shell("a1", f"install /lab/k3s /usr/local/bin; systemctl enable --now {service}; touch {data}/storage/volume")
    site.host_variables["a1"] = {"docker_mirror": "cache.test"}

    assert f"adopting it would drop After from {unit}" in site.refusal()
    assert "planted" not in site.last_output
    printed = yaml.safe_load(re.search(r"^# These variables keep a1.*?\n(?=\n|ok)", site.last_output, re.M | re.S)[0])
    variables = {name.removeprefix("k3s_install_"): value for name, value in printed.items()}
    site.put("a1", f"{unit}.d/vpn.conf", "[Unit]\nAfter=network-online.target vpn.service\n")
    site.host_variables["a1"].update(variables, registries={})
    assert "would lose configs.harbor.test.auth.password, configs.harbor.test.auth.username" in site.refusal()
    site.host_variables["a1"].update(variables)
    secret = ["-e", "vault_configs_harbor_test_auth_password=planted-2"]
    assert "planted" not in site.play(*secret, "--diff").output

    assert list(site.nodes()) == ["s1", "worker"]
    assert site.parsed("a1")["node-label"] == ["a=b", "c=d"]
    assert site.parsed("a1", registries)["configs"] == yaml.safe_load(theirs)["configs"]
    assert "GREETING=hello" in site.shell("a1", f"cat /proc/$(systemctl show --value -p MainPID {service})/environ")
    assert site.shell("a1", f"cat /etc/rancher/k3s/windlass-backup{unit}; ls {data}/storage") == f"{text}volume"
    assert site.parsed("a1", f"/etc/rancher/k3s/windlass-backup{registries}") == yaml.safe_load(theirs)
    assert not site.play(*secret).changed
    site.play(*secret, "--limit=a1", state="absent")
    assert site.shell("a1", f"systemctl show --value -p LoadState {service}") == "not-found"


def test_an_air_gap_with_selinux(hosts):
    site = hosts("s1")
    for name, script in SELINUX_TOOLS.items():
        site.put("s1", f"/usr/local/sbin/{name}", f"#!/bin/sh -e\n{script}\n", mode="755")
    for version in (OLD, NEW):
        for name, content in releases.assets(version).items():
            site.write(f"{version}/{name}", content)
    old, new = ({"version": version, "airgap_dir": str(site.folder / version)} for version in (OLD, NEW))
    assert "has no k3s-selinux package" in site.refusal(**old)

    site.write(f"{OLD}/k3s-selinux-1.6-1.el9.noarch.rpm", "a package")
    assert site.play("--check", **old).changed
    site.play(**old)
    assert site.parsed("s1")["selinux"] is True
    assert not site.play(**old).changed

    site.play(**new)
    assert site.versions() == {"s1": NEW}
    assert (
        site.shell("s1", f"cd /var/lib/rancher/k3s/agent/images; ls -A; cat {BUNDLE}")
        == f"{BUNDLE}\nthe images of {NEW}"
    )
    site.play(state="absent")
    calls = [" ".join(line.split()[:2]) for line in (site.shared / "selinux").read_text().splitlines()]
    labels = [f"chcon system_u:object_r:{kind}:s0" for kind in ("container_runtime_exec_t", "container_unit_file_t")]
    assert calls == ["dnf install", *labels, *labels, "dnf remove"]
    assert site.server.requests == []
