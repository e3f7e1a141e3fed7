import json

import pytest
import yaml

from plugins.module_utils.errors import Failure
from plugins.module_utils.k3s import layout, selinux, units
from plugins.module_utils.k3s.layout import CONFIG, REGISTRIES
from plugins.plugin_utils.k3s.plan import variables_to_keep
from plugins.plugin_utils.k3s.topology import Cluster
from tests.unit.test_k3s_plan import CHANNEL, UNMANAGED, config_of, having, host, plan

UNIT = "/etc/systemd/system/k3s.service"
AUDIT = "/var/lib/rancher/k3s/server/audit.yaml"


def unmanaged(arguments="", more="", texts=None, **variables):
    files = {UNIT: f"[Service]\nExecStart=/usr/local/bin/k3s server {arguments}\n{more}", **(texts or {})}
    paths = [path for path in files if path.startswith(UNIT) and not path.endswith(".env")]
    return host("s1", CHANNEL, having(files, **UNMANAGED, unit_paths=paths), **{"adopt": True, **variables})


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "/usr/local/bin/k3s \\\n  agent \\\n\t'--node-label' \\\n#x\n\t'a=b' \\\n",
            ("agent", ["--node-label", "a=b"]),
        ),
        ("/usr/local/bin/k3s agent --server https://a:6443\r", ("agent", ["--server", "https://a:6443"])),
        ("/bin/sh -c 'exec /usr/bin/k3s server -d /srv'", ("server", ["-d", "/srv"])),
        ("/usr/bin/k3s --debug agent --node-name server", ("agent", ["--debug", "--node-name", "server"])),
        ("/usr/bin/k3s server\nExecStart=\nExecStart=-/usr/bin/env k3s agent", ("agent", [])),
        ("/usr/bin/k3s etcd-snapshot save --name server", None),
        ("/usr/bin/backup /var/lib/rancher/k3s/server", None),
    ],
)
def test_the_role_comes_from_the_command_line(line, expected):
    command = units.k3s_command(f"[Service]\nExecStart={line}\n[Install]\n")
    assert (command and (command.role, command.arguments)) == expected


LOSSES = {
    "lose disable servicelb": {
        "arguments": "--disable traefik --disable servicelb",
        "config": {"disable": ["traefik"]},
    },
    "lose disable a,b": {"arguments": "--disable=b", "texts": {CONFIG: "disable: a"}},
    "lose flannel-backend host-gw": {"arguments": "--flannel-backend host-gw", "config": {"flannel-backend": "none"}},
    "lose the default flannel-backend vxlan": {"config": {"flannel-backend": "host-gw"}},
    "lose kubelet-arg --max-pods=5": {"arguments": "--kubelet-arg --max-pods=5"},
    "lose etcd-s3-secret-key, HTTP_PROXY": {
        "arguments": "--etcd-s3-secret-key planted",
        "more": "Environment=HTTP_PROXY=http://me:planted@proxy",
        "config": {"etcd-s3-secret-key": "another"},
    },
    "lose debug True, disable c": {
        "arguments": "$K3S_ARGS",
        "more": "EnvironmentFile=-/etc/k3s.env",
        "texts": {"/etc/k3s.env": 'K3S_ARGS="--debug --disable c"\r\n'},
    },
    "lose mirrors.quay.io.endpoint": {
        "texts": {REGISTRIES: "mirrors: {quay.io: {endpoint: [https://a]}}"},
        "registries": {"mirrors": {"quay.io": {"endpoint": "https://b"}}},
    },
    "lose mirrors.*": {"texts": {REGISTRIES: "mirrors: {'*': }"}, "docker_mirror": "cache"},
    "audit.yaml would lose its rules": {"texts": {AUDIT: "kind: Policy"}, "audit": True},
}


@pytest.mark.parametrize("error", LOSSES)
def test_a_loss_is_refused_and_the_printed_variables_prevent_it(error):
    with pytest.raises(Failure) as caught:
        plan(unmanaged(**LOSSES[error]))
    (text,) = variables_to_keep(Cluster([unmanaged(**LOSSES[error])], []))
    assert error in caught.value.msg
    assert "planted" not in caught.value.msg + text
    text = text.replace("{{ vault_etcd_s3_secret_key }}", "planted")
    text = text.replace("{{ vault_http_proxy }}", "http://me:planted@proxy")
    printed = {name.removeprefix("k3s_install_"): value for name, value in yaml.safe_load(text).items()}
    planned = plan(unmanaged(**{**LOSSES[error], **printed}))
    assert (UNIT in planned["hosts"]["s1"]["backups"], "token" in config_of(planned, "s1")) == (True, True)


@pytest.mark.parametrize(
    ("found", "error"),
    [
        ({"arguments": "-c /etc/other.yaml"}, "it reads its options from /etc/other.yaml"),
        ({"texts": {UNIT: "[Service]\nExecStart=/opt/start.sh"}}, "cannot tell its options from ExecStart"),
        ({"texts": {f"{UNIT}.d/a.conf": "ExecStart=\nExecStart=k3s server"}}, "a.conf would go on replacing"),
        ({"adopt": False, "state": "absent"}, "to delete it with all its data"),
    ],
)
def test_what_no_variable_can_keep_is_refused(found, error):
    with pytest.raises(Failure, match=error):
        plan(unmanaged(**found))


def test_a_state_file_of_the_first_release_is_read_and_written_as_it_was(tmp_path, monkeypatch):
    stored = {"format": 1, "role": "agent", "bin_dir": "/bin", "data_dir": "/srv", "files": [CONFIG]}
    stored.update(started_version=CHANNEL, restart_pending=False, selinux_package=False)
    (path := tmp_path / "windlass.json").write_text(json.dumps(stored))
    monkeypatch.setattr(layout, "STATE_FILE", str(path))
    (state := layout.read_state()).save()
    assert (state.layout.service, json.loads(path.read_text())) == ("k3s-agent", stored)


@pytest.mark.parametrize(("version", "release"), [('"8.10"', 8), ('"9.4"', 9), ('"10.0"', 9), ("41", 8), ('"2023"', 8)])
def test_the_selinux_repository(version, release):
    assert selinux.policy_el_version(f"ID=any\nVERSION_ID={version}\n") == release


def test_adoption_reads_what_the_install_script_leaves_and_adds_nothing():
    files = "EnvironmentFile=-/etc/default/%N\nEnvironmentFile=-/etc/systemd/system/k3s.service.env"
    texts = {"/etc/default/k3s": "K3S_NODE_NAME=named", f"{UNIT}.env": "K3S_VERSION='v1'\nK3S_KUBECONFIG_MODE='644'"}

    def found(**variables):
        server = unmanaged(more=files, texts=texts, **variables)
        server.facts["selinux"] = {"on": True, "has_policy": True, "can_install": True}
        return server

    (text,) = variables_to_keep(Cluster([found()], []))
    printed = {name.removeprefix("k3s_install_"): value for name, value in yaml.safe_load(text).items()}
    assert printed["environment"] == {"K3S_VERSION": "v1"}
    planned = plan(found(**printed))
    assert set(config_of(planned, "s1")) == {"node-name", "write-kubeconfig-mode", "token"}
    assert planned["hosts"]["s1"]["adopted"]
