# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  wait:
    description:
      - Wait until the objects are ready, or until deleted objects are gone, as M(windlass.cluster.wait_ready) does.
    type: bool
    default: false
  wait_timeout:
    description: How many seconds to wait in total, for all objects together.
    type: int
    default: 120
  wait_sleep:
    description: Has no effect, because the module watches the objects instead of polling them.
    type: int
    default: 5
  wait_condition:
    description: Wait for this status condition instead of readiness. Applies only with O(wait=true).
    type: dict
    suboptions:
      type:
        description: The type of the condition, such as V(Available).
        type: str
      status:
        description: The status that the condition must have.
        type: str
        choices: ["True", "False", Unknown]
        default: "True"
      reason: {description: The reason that the condition must have., type: str}
"""

    ONLY = r"""
options:
  wait_timeout:
    description: How many seconds to wait in total.
    type: int
    default: 600
    aliases: [timeout]
"""

    STABLE_FOR = r"""
options:
  stable_for:
    description:
      - End the wait successfully only after all objects have stayed ready for this many seconds without a break.
      - Even without this option, a new container that has no readiness or startup probe must run for 5 seconds before
        it counts as ready. V(0) turns that check off.
    type: float
"""

    FAIL_FAST = r"""
options:
  fail_fast:
    description:
      - Fail the wait early when a problem exceeds its limit in O(fail_after).
      - With V(false), those limits do not apply, but a failed Job or Pod still ends the wait.
    type: bool
    default: true
  fail_after:
    description:
      - How long the wait tolerates each type of problem before it fails early. A pod that recovers within the limit
        does not fail the wait.
    type: dict
    suboptions:
      restarts:
        description: The number of restarts after which a container that keeps exiting fails the wait.
        type: int
        default: 2
      image_pull: {description: How many seconds an image may fail to be pulled., type: float, default: 20}
      config:
        description: How many seconds a Secret or ConfigMap that a pod needs may be missing.
        type: float
        default: 20
      create:
        description: How many seconds the creation of pods or their sandboxes may be refused.
        type: float
        default: 20
      unschedulable:
        description: How many seconds a pod may fit on no node, while no autoscaler is adding a node.
        type: float
        default: 60
      unbound_claim:
        description: How many seconds a pod may be unschedulable because of a PersistentVolumeClaim.
        type: float
        default: 180
"""
