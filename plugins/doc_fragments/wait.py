# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  wait:
    description: Wait until the objects are ready, or gone if they were deleted, as M(windlass.cluster.wait_ready) does.
    type: bool
    default: false
  wait_timeout:
    description: The seconds to wait for all of them together.
    type: int
    default: 120
  wait_sleep:
    description: Has no effect, because a wait watches and does not poll.
    type: int
    default: 5
  wait_condition:
    description: With O(wait), wait for this condition instead of readiness.
    type: dict
    suboptions:
      type: {description: The condition's type., type: str}
      status:
        description: The status that it must have.
        type: str
        choices: ["True", "False", Unknown]
        default: "True"
      reason: {description: The reason that it must have., type: str}
"""

    ONLY = r"""
options:
  wait_timeout:
    description: The seconds to wait in all.
    type: int
    default: 600
    aliases: [timeout]
"""

    STABLE_FOR = r"""
options:
  stable_for:
    description:
      - Succeed only after everything has been ready for this many seconds on end.
      - A new container without a readiness or startup probe must in any case have run for 5 seconds.
        V(0) turns that off.
    type: float
"""

    FAIL_FAST = r"""
options:
  fail_fast:
    description: V(false) turns the budgets of O(fail_after) off. A failed Job or Pod still ends the wait.
    type: bool
    default: true
  fail_after:
    description: How much of each problem a wait puts up with. A pod that recovers within it passes.
    type: dict
    suboptions:
      restarts: {description: Restarts of a container that keeps exiting., type: int, default: 2}
      image_pull: {description: Seconds of failing to pull an image., type: float, default: 20}
      config: {description: Seconds of a missing Secret or ConfigMap., type: float, default: 20}
      create: {description: Seconds of pods or their sandboxes being refused., type: float, default: 20}
      unschedulable:
        description: Seconds without a node that fits, while no autoscaler is adding one.
        type: float
        default: 60
      unbound_claim: {description: Seconds of being unschedulable because of a PVC., type: float, default: 180}
"""
