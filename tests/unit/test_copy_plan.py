"""Where a copy lands. The plan is the same for both directions, so local folders serve as both sides."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from plugins.module_utils.errors import Failure
from plugins.module_utils.pods.copy.local import LocalFiles
from plugins.module_utils.pods.copy.plan import CopyPlanner
from plugins.module_utils.pods.scratch import remove_abandoned, scratch_folder
from tests.lab.settings import CHECKOUT

pytestmark = pytest.mark.pods
SOURCE = {"LICENSE": "MIT", "config.yml": "plugin"}
AMBIGUOUS = "AmbiguousDestination"


def write(folder, files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def inside(files):
    return {f"plugin/{name}": text for name, text in files.items()}


def planned(origin, target):
    planner = CopyPlanner(LocalFiles(), LocalFiles(), ("from", "to"), preserve=True, is_trusted=True, warn=len)
    try:
        plan = planner.plan(origin, target)
    except Failure as failure:
        return failure.reason
    return plan.root, sorted(plan.files)


@pytest.fixture(autouse=True)
def _source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("from/plugin", SOURCE)


@pytest.mark.parametrize(
    "there", [None, {}, {"other": ""}, {"LICENSE": "MIT", "config.yml": "app", "main": ""}, SOURCE, inside(SOURCE)]
)
@pytest.mark.parametrize(
    ("origin", "target", "root"),
    [
        ("from/plugin", "app/", "app/plugin"),
        ("from/plugin", "app/.", "app/./plugin"),
        ("from/plugin/", "app", "app"),
        ("from/plugin/.", "app/", "app"),
    ],
)
def test_with_a_slash_only_the_paths_count(origin, target, root, there):
    if there is not None:
        write("app", there)
    assert planned(origin, target)[0] == root


@pytest.mark.parametrize(
    ("there", "outcome"),
    [
        (None, ("app", ["app/LICENSE", "app/config.yml"])),
        ({}, ("app", ["app/LICENSE", "app/config.yml"])),
        ({"LICENSE": "MIT"}, ("app", ["app/config.yml"])),
        ({**SOURCE, "log": ""}, ("app", [])),
        ({"main": ""}, ("app/plugin", ["app/plugin/LICENSE", "app/plugin/config.yml"])),
        ({**inside(SOURCE), "LICENSE": "GPL"}, ("app/plugin", [])),
        ({"LICENSE": "MIT", "config.yml": "app"}, AMBIGUOUS),
        ({"LICENSE": "MIT", "main": ""}, AMBIGUOUS),
        ({"config.yml/file": ""}, AMBIGUOUS),
        (inside({"config.yml": "edited"}), AMBIGUOUS),
    ],
)
def test_without_a_slash_nothing_is_overwritten_or_mixed(there, outcome):
    if there is not None:
        write("app", there)
    assert planned("from/plugin", "app") == outcome


def test_a_folder_of_the_same_name_is_the_copy_unless_it_holds_one():
    write("to/plugin", {"LICENSE": "MIT", "config.yml": "older", "log": ""})
    assert planned("from/plugin", "to/plugin") == ("to/plugin", ["to/plugin/config.yml"])
    write("to/plugin/plugin", {"config.yml": "older"})
    assert planned("from/plugin", "to/plugin") == AMBIGUOUS


def test_an_empty_folder_that_all_users_share_is_not_the_copy():
    write("tmp", {})
    os.chmod("tmp", 0o1777)
    assert planned("from/plugin", "tmp")[0] == "tmp/plugin"


def test_a_link_to_another_file_of_the_copy_is_not_written_through():
    write("app", {"LICENSE": "MIT"})
    Path("app/config.yml").symlink_to("LICENSE")
    assert planned("from/plugin/", "app") == ("app", ["app/config.yml"])


def test_two_files_that_a_link_would_make_one_are_refused():
    write("from/plugin", {"current/file": "new", "v1/file": "old"})
    write("app/v1", {})
    Path("app/current").symlink_to("v1")
    assert planned("from/plugin/", "app") == "CopyFailed"


def test_a_loop_of_links_is_refused():
    Path("app").symlink_to("app")
    assert planned("from/plugin", "app") == "CopyFailed"


def test_only_the_scratch_folder_of_a_run_that_has_ended_is_removed(tmp_path):
    script = "import os, sys; from plugins.module_utils.pods.scratch import scratch_folder\n"
    script += "with scratch_folder(sys.argv[1]): os.kill(os.getpid(), 9)"
    write("to", {".windlass-notes.lock": ""})
    killed = subprocess.run([sys.executable, "-c", script, tmp_path / "to"], cwd=CHECKOUT, check=False)
    assert (killed.returncode, len(os.listdir("to"))) == (-signal.SIGKILL, 3)
    with scratch_folder("to") as in_use:
        assert [remove_abandoned(["to"], dry_run) for dry_run in (True, False, False)] == [True, True, False]
        assert os.path.isdir(in_use)
    assert os.listdir("to") == [".windlass-notes.lock"]
