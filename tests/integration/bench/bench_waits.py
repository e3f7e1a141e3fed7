"""The figures in docs/performance.md for waits. Run by `make bench`, and not part of the tests."""

import statistics
import time

from tests.integration.support.objects import container, custom, definition, pod_spec, workload
from tests.integration.support.playbook import task
from tests.integration.test_failing_early import CASES, NEVER_READY
from tests.integration.test_wait_ready import waiting


def test_seconds_to_fail_with_default_budgets(play_in_worker, kubectl):
    crashing = workload(spec=pod_spec(container("exit 1", **NEVER_READY)))
    names = (
        "invalid image",
        "failed job",
        "unpullable",
        "missing secret",
        "missing volume",
        "refused pods",
        "unschedulable",
    )
    for name, (manifest, reason, _words) in {
        "crash loop": (crashing, "CrashLoopBackOff", []),
        **{n: CASES[n] for n in names},
    }.items():
        result = play_in_worker.one(task("k8s_resource", definition=manifest, wait=True, fails=True))
        assert result["reason"] == reason
        print(f"\n{name}: {result['duration']} s", end="")
        kubectl("delete", manifest["kind"], manifest["metadata"]["name"], "--cascade=foreground")


def test_delay_from_status_change_to_result(play_in_worker, kubectl, group):
    kubectl.define(definition(group))
    for outcome in ("Ready", "Stalled"):
        delays = []
        for name in (f"{outcome.lower()}-{number}" for number in range(9)):
            kubectl.create(custom(group, name))
            running = waiting(
                play_in_worker, task("wait_ready", kind=f"widgets.{group}", name=name, fails=outcome != "Ready")
            )
            start = time.time()
            kubectl.set_status(f"widgets.{group}", name, conditions=[{"type": outcome, "status": "True"}])
            running.results()
            delays.append(running.last_result_at - start)
        print(f"\n{outcome}: median {statistics.median(delays):.2f} s, longest {max(delays):.2f} s", end="")
