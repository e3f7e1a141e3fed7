from types import SimpleNamespace

import pytest

from plugins.module_utils.health.containers import containers_of
from plugins.module_utils.health.problems import FATAL, Problem
from plugins.module_utils.health.status import HealthStatus, progressing, ready
from plugins.module_utils.wait.budgets import Budgets
from plugins.module_utils.wait.states import JUST_STARTED, LOADING, ObjectState, Phase, phase_of, unready

READY, UPDATING, FAILED = ready("done"), progressing("Updating", ""), HealthStatus("failed", "Deleted", "")
YOUNG = progressing(JUST_STARTED, "")


@pytest.mark.parametrize(
    ("healths", "is_stable", "elapsed", "timeout", "phase"),
    [
        ([READY, READY], True, 0, 10, Phase.READY),
        ([READY], True, 11, 10, Phase.READY),
        ([READY], False, 5, 10, Phase.STABILIZING),
        ([READY], False, 10, 10, Phase.TIMED_OUT),
        ([READY, UPDATING], True, 5, 10, Phase.PENDING),
        ([READY, UPDATING], True, 10, 10, Phase.TIMED_OUT),
        ([LOADING, FAILED], False, 11, 10, Phase.FAILED),
        ([LOADING], False, 1, 0, Phase.LOADING),
        ([LOADING], False, 3, 0, Phase.TIMED_OUT),
        ([YOUNG], True, 5, 10, Phase.PENDING),
        ([YOUNG], True, 10, 10, Phase.PENDING),
        ([YOUNG], True, 25, 10, Phase.TIMED_OUT),
        ([YOUNG, UPDATING], True, 10, 10, Phase.TIMED_OUT),
    ],
)
def test_the_phase_of_a_wait(healths, is_stable, elapsed, timeout, phase):
    pending = unready([ObjectState("it", health) for health in healths], looks_once=False)
    assert phase_of(pending, is_stable, elapsed, timeout) is phase


def pod(restarts=0, **state):
    return {
        "metadata": {"uid": "1"},
        "status": {"containerStatuses": [{"name": "app", "restartCount": restarts, "state": state}]},
    }


def problem(budget, subject=None):
    subject = subject or pod()
    return Problem(subject, budget, "Reason", "", containers_of(subject)[0])


def crashing(restarts):
    return problem("restarts", pod(restarts, waiting={"reason": "CrashLoopBackOff"}))


def spent(seen, fail_after=None):
    """Whether the budget is spent in each second. What is seen then is a problem, a ready pod, or nothing."""
    clock = SimpleNamespace(now=0)
    budgets, outcomes = Budgets(fail_after, lambda: clock.now), ""
    for clock.now, item in enumerate(seen):
        budgets.next_round()
        if isinstance(item, dict):
            budgets.note_ready([item])
        outcomes += "x" if isinstance(item, Problem) and budgets.is_spent(item) else "."
    return outcomes


PULL = problem("image_pull")
BUDGETS = {"image_pull": 3, "config": 3, "restarts": 2}


@pytest.mark.parametrize(
    ("seen", "outcomes"),
    [
        ([PULL] * 5, "...xx"),
        ([PULL, PULL, None, PULL], "...x"),
        ([PULL, PULL, None, None, None, PULL, PULL, PULL, PULL], "........x"),
        ([PULL, PULL, problem("config"), problem("config")], "...."),
        ([problem(FATAL)] * 2, ".x"),
        ([problem(None)] * 5, "....."),
        ([crashing(1), crashing(1), crashing(2)], "..x"),
        ([crashing(1), pod(1), pod(1), pod(1), crashing(2), crashing(2), crashing(3)], "......x"),
    ],
    ids=[
        "lasting",
        "a flicker",
        "a recovery",
        "another class",
        "fatal",
        "no budget",
        "crashes",
        "crashes after a recovery",
    ],
)
def test_a_budget_runs_out_only_while_its_problem_lasts(seen, outcomes):
    assert spent(seen, BUDGETS) == outcomes
    assert "x" not in spent(seen)
