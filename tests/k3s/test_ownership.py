from tests.k3s.support import releases
from tests.k3s.support.releases import BUNDLE, NEW, OLD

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
    assert "adopting it would drop disable" in site.refusal(adopt=True)
    site.play(adopt=True, config={"disable": ["traefik"]})
    assert site.versions() == {"s1": OLD}
    assert site.parsed("s1")["token"].endswith("theirs")
    assert site.events("found") == ["found s1"]
    assert not site.play(config={"disable": ["traefik"]}).changed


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
