"""A task or a Helm that is stopped half-way, and the run after it."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

from tests.integration.support.helm import LOGIN, actions, as_hook, only_newest, with_objects, write_chart
from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import config_map, custom, definition, job
from tests.integration.support.playbook import descendants

pytestmark = pytest.mark.helm
NEEDS_THE_CLUSTER = '{{ if not (lookup "v1" "Namespace" "" .Release.Namespace) }}{{ fail "no cluster" }}{{ end }}'


def pausing(events):
    hook = as_hook(job("pause", "sleep {{ .Values.pause | default 0 }}"), events)
    hook["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = "hook-succeeded"
    return hook


def kill_at_the_hook(helm, kubectl, chart, number):
    with helm.started("upgrade", "--install", "store", chart, "--set=pause=600,size=large") as process:
        eventually(lambda: kubectl.names("jobs"))
        process.send_signal(number)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@only_newest
@pytest.mark.shipped_too
@pytest.mark.core
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_leaves_the_release_failed_and_no_process_or_folder(play, helm, kubectl, release, number):
    values = {"hook": {"on_event": "pre-install", "script": "sleep 600"}}
    with helm.repository("1.0.0") as url, tempfile.TemporaryDirectory() as folder:
        source = {"chart_ref": "store", "chart_repo_url": url.replace("://", "://reader:planted%2Fpass@") + "/private"}
        # In a process group of its own, and with Ctrl-C working, as at a terminal.
        wrapper = ["setsid", "env", "--default-signal=INT", f"TMPDIR={folder}"]
        running = play.start(release(**source, values=values), env={**helm.env, "TMPDIR": folder}, wrapper=wrapper)
        eventually(lambda: kubectl.names("jobs"))
        processes, files = descendants(running.process.pid), list(Path(folder).glob("windlass-*/**/*.*"))
        assert files
        assert not any(LOGIN[1].encode() in path.read_bytes() for path in files if path.is_file())
        os.killpg(running.process.pid, number)
        running.process.wait()
        eventually(lambda: not any(map(is_running, processes)))
        eventually(lambda: not list(Path(folder).glob("windlass-*")), seconds=20)
        assert helm.history() == ["failed"]


@only_newest
def test_a_signal_rolls_back_with_atomic(play_in_worker, run, helm, kubectl, release):
    run(release())
    values = {"colour": "blue", "replicas": 1, "probe": "false"}
    running = play_in_worker.start(release(values=values, atomic=True), env=helm.env)
    eventually(lambda: kubectl.names("pods"))
    running.process.terminate()
    running.process.wait()
    eventually(lambda: helm.history() == ["superseded", "failed", "deployed"])
    assert kubectl.get("configmap", "store")["data"]["colour"] == "red"


def test_a_pending_release_is_recovered_only_on_request(run, helm, kubectl, release, tmp_path):
    upgrading = config_map(upgrade="{{ .Release.IsUpgrade }}")
    chart = with_objects(tmp_path / "app", NEEDS_THE_CLUSTER, upgrading, pausing("pre-upgrade"))
    helm("install", "store", chart)
    kill_at_the_hook(helm, kubectl, chart, signal.SIGKILL)
    broken, options = (
        write_chart(tmp_path / "broken", templates={"bad.yaml": "{{ nothing }}"}),
        {"chart_ref": str(chart)},
    )
    *refused, planned, recovered = results = run(
        release(**options, fails=True),
        release(**options, recover_pending_after=3600, fails=True),
        release(chart_ref=str(broken), recover_pending_after=0, fails=True),
        release(**options, recover_pending_after=0, check_mode=True),
        release(**options, recover_pending_after=0),
    )
    assert results.reasons[:3] == ["ReleasePending", "ReleasePending", "HelmFailed"]
    assert all(word in refused[0]["msg"] for word in ("pending-upgrade since 20", "recover_pending_after"))
    assert results.changed == [False, False, False, True, True]
    assert (planned["status"]["status"], recovered["status"]["status"]) == ("pending-upgrade", "deployed")
    assert planned["updated"] == recovered["updated"] == [f"ConfigMap {kubectl.namespace}/settings"]
    assert helm.history() == ["superseded", "failed", "deployed"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=lambda number: number.name)
def test_an_interrupted_install_still_runs_its_install_hooks(run, helm, kubectl, release, tmp_path, group, number):
    kubectl.define(definition(group))
    seeding = as_hook(config_map("seeded"), "post-install")
    seeding["metadata"]["annotations"]["helm.sh/hook-weight"] = "1"
    objects = [NEEDS_THE_CLUSTER, pausing("post-install"), seeding]
    old, new = (
        [config_map(old="a"), custom(group, size=1), config_map("dropped")],
        [config_map(), custom(group, size=2)],
    )
    kill_at_the_hook(helm, kubectl, with_objects(tmp_path / "app", *objects, *old), number)
    options = {"chart_ref": str(with_objects(tmp_path / "app", *objects, *new)), "recover_pending_after": 0}
    options.update(values={"pause": 0}, reuse_values=True, reset_values=False, show_secrets=True)
    planned, real, again = run(release(**options, check_mode=True), release(**options), release(**options))
    assert (kubectl.names("configmaps"), helm.history()) == (["seeded", "settings"], ["failed", "deployed"])
    assert (actions(planned), planned["hooks"]) == (actions(real), real["hooks"])
    assert kubectl.get("configmap", "settings")["data"] == {"key": "value"}
    assert kubectl.get(f"widgets.{group}", "one")["spec"] == {"size": 2}
    assert real["status"]["values"] == {"pause": 0, "size": "large"}
    assert (len(real["hooks"]), len(real["pruned"]), again["changed"]) == (2, 1, False)
