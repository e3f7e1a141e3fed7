import pytest
import yaml

from tests.integration.support.manual import example

pytestmark = [pytest.mark.k3s, pytest.mark.long]
CMDLINE = "/boot/firmware/cmdline.txt"
# The hosts share the machine's kernel, so these only pretend.
KERNEL_TOOLS = {
    "modprobe": """
        case "$*" in
          "--show-depends xt_conntrack" | *none) exit 1;;
          --show-depends*) if [ -e "/run/$2.loaded" ]; then echo "builtin $2"; else echo "insmod $2.ko"; fi;;
          *) touch "/run/$1.loaded";;
        esac""",
    "swapoff": 'test "$*" = --all; echo Filename > /run/swaps',
    "swapon": 'echo "$1 file 1024 0 -2" >> /run/swaps',
}
FIREWALLS = {
    "ufw": ("ufw allow 22/tcp; ufw allow from 10.43.0.0/16; ufw logging off; ufw --force enable", "ufw show added"),
    "firewalld": (
        "systemctl start firewalld; for o in '' --permanent; do firewall-cmd $o --add-port=6443/tcp; done",
        "firewall-cmd --list-all-zones; firewall-cmd --permanent --list-all-zones",
    ),
}


def test_a_raspberry_pi_is_prepared_and_removal_undoes_it(hosts):
    site = hosts("s1")
    site.put("s1", CMDLINE, "console=tty1 rootwait\r\n", mode="755")
    site.put("s1", "/etc/motd", "theirs")
    site.hide_memory_cgroup("s1")
    assert f"k3s_install_enable_memory_cgroup: true edits {CMDLINE} and reboots it" in site.refusal()
    assert "Reboot: for the memory cgroup." in site.play(enable_memory_cgroup=True).text
    assert site.shell("s1", f"cat {CMDLINE}") == "console=tty1 rootwait cgroup_memory=1 cgroup_enable=memory"

    for name, script in KERNEL_TOOLS.items():
        site.put("s1", f"/usr/sbin/{name}", f"#!/bin/sh -e\n{script}\n", mode="755")
    site.shell("s1", "echo Filename > /run/swaps; swapon /swapfile; mount --bind /run/swaps /proc/swaps")
    ports = "cat /proc/sys/net/ipv4/ip_local_port_range; cut -d' ' -f1 /proc/swaps"
    before = site.shell("s1", ports)
    given = yaml.safe_load(example("k3s.md", "k3s_install_sysctls"))
    variables = {name.removeprefix("k3s_install_"): value for name, value in given.items()}
    extra = {"dest": "/etc/motd", "content": "ours"}
    assert "this role did not write /etc/motd" in site.refusal(files=[extra])
    assert "it has no kernel module none" in site.refusal(kernel_modules=["none"])
    variables.update(files=[*variables["files"], extra], adopt=True)
    site.events()

    listing = site.listing("s1")
    planned = site.play("--check", **variables)
    assert (site.listing("s1"), site.shell("s1", ports)) == (listing, before)
    prepared = site.play(**variables)
    for run in (planned, prepared):
        assert "Restart: 10-pods.conf, motd. Back up: motd. Prepare: kernel modules, sysctls, swap." in run.text
    assert site.events("start") == ["start s1"]
    assert site.shell("s1", ports).split() == ["10240", "60999", "Filename"]
    assert site.shell(
        "s1", "ls /run/dm_crypt.loaded; tail -qn1 /etc/modules-load.d/windlass* /etc/sysctl.d/*windlass*"
    ) == ("/run/dm_crypt.loaded\ndm_crypt\nnet.ipv4.ip_local_port_range = 10240 60999")
    assert site.parsed("s1", variables["files"][0]["dest"])["maxPods"] == 200
    assert not site.play(**variables).changed
    site.shell("s1", "swapon /swapfile; systemctl restart k3s")
    assert site.shell("s1", "cat /proc/swaps") == "Filename"

    site.play(state="absent")
    assert site.shell("s1", ports) == before
    assert site.shell("s1", f"cat {CMDLINE} /etc/motd") == "console=tty1 rootwait\ntheirs"
    assert site.shell("s1", "find /etc -name '*windlass*'") == "/etc/rancher/k3s/windlass-backup"


@pytest.mark.parametrize("firewall", FIREWALLS)
def test_a_firewall_is_opened_for_the_nodes_and_closed_again(hosts, firewall):
    site = hosts("s1", "a1")
    start, show = FIREWALLS[firewall]
    site.shell("s1", start)
    before = site.shell("s1", show)
    assert f"s1: {firewall} is active, and may block the nodes" in site.play("--check").text

    def reaches_kubelet(source):
        connect = f"import socket as s; c = s.socket(); c.settimeout(2); c.bind(('{source}', 0))"
        code = site.shell("a1", f"python3 -c \"{connect}; print(c.connect_ex(('{site.addresses['s1']}', 10250)))\"")
        return code == "111"  # Refused, as nothing listens there.

    assert not reaches_kubelet(site.addresses["a1"])
    site.play(firewall="open")
    assert (list(site.nodes()), reaches_kubelet(site.addresses["a1"])) == (["s1", "a1"], True)

    neighbour = site.addresses["a1"].rpartition(".")[0] + ".99"
    site.shell("a1", f"ip address add {neighbour}/24 dev eth0")
    narrowed = {"firewall": "open", "firewall_sources": list(site.addresses.values())}
    assert site.play(**narrowed).changed == {"s1"}
    assert [reaches_kubelet(source) for source in (site.addresses["a1"], neighbour)] == [True, False]
    assert not site.play(**narrowed).changed
    site.play(state="absent")
    assert site.shell("s1", show) == before
