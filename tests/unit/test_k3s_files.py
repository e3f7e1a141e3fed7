from types import SimpleNamespace
from urllib.error import HTTPError, URLError

import pytest

from plugins.module_utils.errors import Failure
from plugins.module_utils.files import to_yaml
from plugins.module_utils.k3s import releases
from plugins.module_utils.k3s.releases import Version, checksum_in
from plugins.module_utils.k3s.uninstall import without_k3s_rules
from plugins.plugin_utils.k3s import config, files, kubeconfig, settings


def remote(server="https://a:6443", authority="A", key="1"):
    local = {"clusters": [{"cluster": {"certificate-authority-data": authority}}], "users": [{"user": {"key": key}}]}
    return kubeconfig.for_remote_use(local, server, "k3s", "default")


@pytest.mark.parametrize("new", [remote(key="2"), remote(server="https://b:6443"), remote(authority="B")])
def test_a_merge_renews_our_own_entries_and_keeps_what_the_user_added(new):
    existing = remote()
    existing["clusters"][0]["cluster"]["proxy-url"] = "http://proxy"
    merged = kubeconfig.merged(existing, new, "config")
    assert merged["users"] == new["users"]
    assert merged["clusters"][0]["cluster"] == {**new["clusters"][0]["cluster"], "proxy-url": "http://proxy"}
    assert kubeconfig.merged(merged, new, "config") == merged


def test_a_merge_never_overwrites_another_cluster():
    with pytest.raises(Failure, match="uses the name k3s for another cluster"):
        kubeconfig.merged(remote("https://b:6443", "B"), remote(), "config")


def test_layers_replace_append_and_remove():
    layers = [{"disable": "a", "debug": True, "tls-san": ["x"]}, {"disable+": ["b"], "debug": None, "--tls_san": "y"}]
    assert config.merged(layers) == {"disable": ["a", "b"], "tls-san": ["y"]}


@pytest.mark.parametrize("typed", [0o644, 644, "644", "0644"])
def test_a_file_mode_means_the_same_however_it_is_typed(typed):
    assert config.merged([{"write-kubeconfig-mode": typed}]) == {"write-kubeconfig-mode": "0644"}


@pytest.mark.parametrize(
    ("address", "mirror"),
    [
        ("cache.test", {"endpoint": ["https://cache.test"]}),
        ("http://10.0.0.1:5000/v2/", {"endpoint": ["http://10.0.0.1:5000"]}),
        ("cache.test/v2/a/b/", {"endpoint": ["https://cache.test"], "rewrite": {"^(.*)$": "a/b/$1"}}),
    ],
)
def test_the_mirror_shorthand(address, mirror):
    assert settings.registries_config({}, address) == {"mirrors": {"docker.io": mirror}}


@pytest.mark.parametrize("given", [{"mirrors": {"docker.io": {"endpoints": []}}}, {"configs": {"https://a": {}}}])
def test_what_k3s_would_ignore_in_registries_is_refused(given):
    with pytest.raises(Failure, match=r"has no key endpoints|by host and port alone"):
        settings.registries_config(given, "")


@pytest.mark.parametrize(
    ("version", "name"),
    [
        ("v1.30.9", "config"),
        ("v1.31.5", "config"),
        ("v1.31.6", "config-v3"),
        ("v1.32.1", "config"),
        ("v1.33.0", "config-v3"),
    ],
)
def test_a_template_gets_the_name_that_the_release_reads(version, name):
    assert files.template_name({"name": "mine", "text": ""}, Version.parse(f"{version}+k3s1")) == f"{name}.toml.tmpl"


def test_a_checksum_is_found_by_its_whole_name():
    assert checksum_in(f"{'a' * 64}  k3s-airgap-images.tar\r\n{'b' * 64} *k3s\r\n", "k3s", "list") == "b" * 64


def test_only_the_firewall_rules_of_k3s_go():
    ours = [
        ":KUBE-SERVICES - [0:0]",
        "-A INPUT -j KUBE-SERVICES",
        ":CNI-DN-1a - [0:0]",
        '-A X --comment "cbr0" -j CNI-DN-1a',
    ]
    theirs = [
        ":CNI-DN-2b - [0:0]",
        '-A X --comment "podman" -j CNI-DN-2b',
        '-A INPUT --comment "for KUBE-API" -j ACCEPT',
    ]
    assert without_k3s_rules("\n".join([*ours, *theirs])).splitlines() == theirs


@pytest.mark.parametrize("text", ["12e34", "089", "0o17", "-1E5", "1.e3", "y", "N", "0123", "123456"])
def test_text_that_go_would_read_as_a_number_or_a_boolean_is_quoted(text):
    assert to_yaml({"token": text, "node-ip": "10.0.0.1"}) == f"node-ip: 10.0.0.1\ntoken: '{text}'\n"


def test_values_that_arrive_as_text_mean_what_they_say():
    layers = [
        {"datastore-endpoint": "postgres://db", "disable": "a", "token": 123456},
        {"datastore-endpoint": "", "disable+": "", "node-ip": [""], "secrets-encryption": "yes", "debug": "False"},
    ]
    expected = {"disable": ["a"], "token": "123456", "node-ip": [], "secrets-encryption": True, "debug": False}
    assert config.merged(layers) == expected
    with pytest.raises(Failure, match="debug is true or false"):
        config.for_role(config.merged([{"debug": "perhaps"}]), "server", pytest.fail)
    given = {"configs": {"a": {"tls": {"insecure_skip_verify": "no"}, "auth": {"password": 1234, "auth": None}}}}
    assert settings.registries_config(given, "")["configs"]["a"] == {
        "tls": {"insecure_skip_verify": False},
        "auth": {"password": "1234"},
    }


def test_a_template_with_sections_of_format_2_keeps_that_format():
    text = '{{ template "base" . }}\r\n[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.crun]\r\n'
    assert files.template_name({"name": "mine", "text": text}, Version.parse("v1.33.1+k3s1")) == "config.toml.tmpl"


@pytest.mark.parametrize(
    ("error", "pauses", "cause"),
    [
        (HTTPError("", 404, "", {}, None), [], "HTTP 404. Is there such a version?"),
        (HTTPError("", 503, "", {}, None), [1, 1, 1], "HTTP 503"),
        (URLError("refused"), [1, 1, 1], "refused"),
    ],
)
def test_a_download_is_tried_four_times_after_a_transient_error_only(monkeypatch, error, pauses, cause):
    def open_url(*_arguments, **_options):
        raise error

    slept = []
    monkeypatch.setattr(releases, "open_url", open_url)
    monkeypatch.setattr("time.sleep", slept.append)
    with pytest.raises(Failure) as caught:
        releases.fetch_text("https://mirror.test/k3s")
    assert (caught.value.reason, caught.value.msg) == (
        "DownloadFailed",
        f"Cannot fetch https://mirror.test/k3s: {cause}",
    )
    assert slept == pauses


@pytest.mark.parametrize(
    ("names", "error"),
    [
        (["app.one.yaml", "app.two.yaml"], "two manifests are app"),
        (["my_app.yaml"], "lower-case letters"),
        (["App.yaml"], "lower-case letters"),
        (["traefik.config.yaml"], "its own use for the name traefik"),
        (["auth-reader.yml"], "its own use for the name auth-reader"),
    ],
)
def test_a_manifest_that_k3s_would_skip_is_refused(names, error):
    on_the_controller = SimpleNamespace(read=lambda _name: "{apiVersion: v1, kind: Namespace, metadata: {name: a}}")
    with pytest.raises(Failure, match=error):
        settings._manifests(names, {}, on_the_controller)
