"""The lab's handling of cgroup v2, on plain files that stand for the root group's."""

import pytest

from tests.lab import cgroups


def test_missing_controllers_are_enabled_for_as_long_as_the_lab_runs(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpuset cpu io memory pids\n")
    (control := tmp_path / "cgroup.subtree_control").write_text("memory pids\n")
    with cgroups.controllers_enabled(tmp_path):
        assert control.read_text() == "+cpu"
    assert control.read_text() == "-cpu"


def test_a_controller_that_the_machine_lacks_is_named(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpuset memory pids\n")
    with pytest.raises(SystemExit, match="controllers cpu, which"), cgroups.controllers_enabled(tmp_path):
        pass
