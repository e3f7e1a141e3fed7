import json
import os

import pytest

from plugins.module_utils.cluster.auth.kubeconfig_files import merge
from plugins.module_utils.cluster.settings import Settings
from plugins.module_utils.errors import InvalidKubeconfig


def config(current=None, **users):
    return {"current-context": current, "users": [{"name": name, "user": user} for name, user in users.items()]}


def test_the_first_file_to_set_a_value_wins_and_entries_do_not_mix(tmp_path):
    configs = [config(one={"token": "1"}), config("second", one={"username": "2"}, two={"token": "2"}), config("third")]
    for number, content in enumerate(configs):
        (tmp_path / str(number)).write_text(json.dumps(content))
    merged = merge(":".join(str(tmp_path / name) for name in ("missing", "0", "1", "2")))
    assert merged.current_context == "second"
    assert [merged.entry("user", name) for name in ("one", "two")] == [{"token": "1"}, {"token": "2"}]
    assert merged.files["user", "two"] == tmp_path / "1"


def test_paths_start_at_their_own_file(tmp_path):
    users = {"near": {"tokenFile": "token", "exec": {"command": "./get"}}, "far": {"exec": {"command": "aws"}}}
    (tmp_path / "config").write_text(json.dumps(config(**users)))
    merged = merge(str(tmp_path / "config"))
    assert merged.entry("user", "near") == {"tokenFile": f"{tmp_path}/token", "exec": {"command": f"{tmp_path}/get"}}
    assert merged.entry("user", "far") == users["far"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "config").write_bytes("# Mine\r\n---\r\ncurrent-context: zürich\r\nusers: null\r\n".encode(encoding))
    assert merge(str(tmp_path / "config")).current_context == "zürich"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("/nowhere", "no kubeconfig at /nowhere"),
        ("a: b\nusers: {token: planted}", "users to be a list"),
        ("a: b\ntoken: 'planted", "not valid YAML"),
        ("a:\n\tb: planted", "line 2. Indent with spaces"),
        ("planted" * 200, "b64decode"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_one_is_named_but_not_quoted(given, words):
    with pytest.raises(InvalidKubeconfig, match=words) as raised:
        merge(given)
    assert "planted" not in raised.value.msg


AWX = {"K8S_AUTH_HOST": "https://ambient", "K8S_AUTH_API_KEY": "ambient", "K8S_AUTH_VERIFY_SSL": "False"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("https://ambient", "ambient", False)),
        ({"api_key": "own"}, ("https://ambient", "own", False)),
        ({"host": "https://ambient/", "api_key": "own"}, ("https://ambient/", "own", False)),
        ({"auth": {"type": "exec"}}, ("https://ambient", None, False)),
        ({"host": "https://own", "api_key": "own"}, ("https://own", "own", None)),
        ({"kubeconfig": "own"}, (None, None, None)),
        ({"context": "own"}, (None, None, None)),
        *(({"auth": {"type": name}}, (None, None, None)) for name in ("eks", "gke", "in_cluster")),
    ],
    ids=str,
)
def test_the_environments_host_applies_unless_the_task_names_another_cluster(monkeypatch, options, expected):
    monkeypatch.setattr(os, "environ", AWX)
    settings = Settings.from_options(options)
    assert (settings.host, settings.api_key, settings.validate_certs) == expected
