import time

import pytest

from plugins.module_utils.wait.budgets import Budgets
from plugins.module_utils.wait.stability_check import StabilityCheck

FIVE_SECOND_RUN = {"terminated": {"startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:00:05Z"}}


@pytest.mark.parametrize(
    ("last_state", "age", "is_held_back"),
    [(FIVE_SECOND_RUN, 6, True), (FIVE_SECOND_RUN, 11, False), ({}, 6, True), ({}, 16, False)],
)
def test_a_restarted_container_must_outlast_its_previous_run_even_an_unknown_one(last_state, age, is_held_back):
    running = {"startedAt": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - age))}
    status = {"name": "app", "restartCount": 1, "state": {"running": running}, "lastState": last_state}
    pod = {
        "metadata": {"name": "web", "uid": "1", "creationTimestamp": "2026-01-01T00:00:00Z"},
        "spec": {"containers": [{"name": "app"}]},
        "status": {"phase": "Running", "containerStatuses": [status]},
    }
    assert bool(StabilityCheck(None, Budgets(None)).reason_to_wait([pod])) == is_held_back
