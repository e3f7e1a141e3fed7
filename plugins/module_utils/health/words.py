"""What operators mean by the words in their phases and condition types, however they spell and join them."""

from __future__ import annotations

import functools
import re
from typing import Literal

from .status import State

# What a condition type means when it is True. A "step" must be True for readiness, but does not show it by itself.
Role = Literal["good", "step", "bad", "terminal", "paused", "neutral"]

_LONGEST = 200


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


FINISHED = _word_set("succeeded successful success complete completed done finished")
_GOOD = FINISHED | _word_set(
    "ready available healthy running active serving synced synchronized reconciled uptodate updated deployed installed"
    " provisioned established connected bound accepted admitted programmed applied valid online operational promoted"
    " injected issued compliant"
)
_GOOD_PHASES = _GOOD | _word_set(
    "green ok stable steady exists created initialized enabled attached configured allocated"
)
_STEPS = _word_set(
    "initialized created configured provided generated validated resolved registered joined launched scheduled"
    " reachable approved offered reserved selected balanced"
)
_BAD = _word_set(
    "error errors errored err failed failure failures failing degraded unhealthy unavailable unready unreachable"
    " unschedulable unsynced unreconciled irreconcilable unrecoverable recoverable invalid missing conflict conflicted"
    " rejected denied blocked stalled outdated expired offline disconnected fallback problem problems"
)
_BUSY = _word_set(
    "progressing progress pending waiting reconciling creating updating upgrading deleting terminating initializing"
    " installing provisioning deploying issuing rolling restarting starting stopping suspending resizing remediating"
    " unpacking migrating restoring rebalancing retrying bootstrapping replacing resuming scalingup scalingdown"
)
_UNSETTLED_PHASES = _word_set(
    "new request init initialization bootstrap submitted queued requested scheduled started required requires needs"
    " wait delayed unknown red yellow warn outofsync orphaned inactive backoff lost terminated deleted timeout critical"
)
_STEADY = _word_set("running serving listening watching streaming replicating")
_NEGATIONS = _word_set("not no non cannot unable partially partial")
_PAUSED = _word_set("paused suspended hibernated hibernating hibernation stopped halted")
_TERMINAL_PHASES = _word_set(
    "failed failure error errored invalid aborted rejected denied cancelled canceled faulted partiallyfailed"
    " failedvalidation validationfailed"
)
_TERMINAL_CONDITIONS = _word_set("stalled failed denied invalidspec invalidrequest")
_FILLER = _word_set("cluster resource health state status phase in is reconcile reconciliation successfully")
_OPTIONAL = re.compile("disabled|skipped|unmanaged|not(required|needed|enabled|configured|applicable|requested)")
_COMPOUNDS = re.compile(r"\b(up to date|out of sync|scaling up|scaling down|back off)\b")
_RUNS_TO_COMPLETION = re.compile(
    r"(?!Scheduled|Scaled|\w*Cron)\w*(Run|Job|Backup|Restore|Import|Migration|Upload|Download|Promotion|Build|Scan)"
    "|Workflow|Experiment|Trial|OpsRequest|ChaosEngine|SparkApplication"
)


def words_of(text: object) -> tuple[str, ...]:
    """Return the words of a name in lower case. "NotReady", "NOT_READY" and "not ready" give the same words."""
    return _split(text[:_LONGEST]) if isinstance(text, str) else ()


@functools.lru_cache(maxsize=2048)
def _split(text: str) -> tuple[str, ...]:
    spaced = " ".join(re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)).lower()
    return tuple(_COMPOUNDS.sub(lambda found: found[0].replace(" ", ""), spaced).split())


def normalized(text: object) -> str:
    """Return the words of a name in lower case and joined, such as "notready" for "NOT_READY"."""
    return "".join(words_of(text))


def runs_to_completion(kind: str) -> bool:
    """Return whether a kind is named like a task that ends, such as a Backup or a PipelineRun."""
    return bool(_RUNS_TO_COMPLETION.fullmatch(kind[:_LONGEST]))


def is_optional(text: object) -> bool:
    """Return whether a reason or a phase says that nobody asked for the feature."""
    return bool(_OPTIONAL.search(normalized(text)))


def is_busy(text: object) -> bool:
    """Return whether a reason or a condition type has a word for work under way, such as Reconciling."""
    return not _BUSY.isdisjoint(words_of(text))


def state_of(phase: str, kind: str) -> State | None:
    """Return the state that a phase means for this kind, or None if its words do not tell.

    A good word beside other words, as in InstallReady, often names a step on the way, so it gives no state.
    """
    words = words_of(phase)
    core = "".join(word for word in words if word not in _FILLER and word not in words_of(kind))
    if core in _TERMINAL_PHASES or "unrecoverable" in words:
        return "failed"
    if core in _PAUSED or core == "disabled":
        return "suspended"
    is_ongoing = any(word.endswith("ing") and word not in _STEADY for word in words)
    if is_ongoing or any(not known.isdisjoint(words) for known in (_BAD, _BUSY, _UNSETTLED_PHASES, _NEGATIONS)):
        return "progressing"
    if re.search("^not|^inprogress|fail|error", core):
        return "progressing"
    if core in _GOOD_PHASES or core in _STEADY:
        has_only_begun = core in ("accepted", "created", "initialized", "running", "active")
        return "progressing" if has_only_begun and runs_to_completion(kind) else "ready"
    if words[:1] == ("running",) and words[-1] not in _GOOD_PHASES:
        return "progressing"  # It names what is being run, as in RunningHooks.
    is_sentence = " " in phase.strip() and len(words) > 2
    return "ready" if is_sentence and words[-1] in ("ready", "healthy", "successfully") else None


def role_of(condition_type: str) -> Role:
    """Return what a condition of this type means when it is True, judged by the words of the type."""
    words = words_of(condition_type)
    if not words:
        return "neutral"
    whole, last = "".join(words), words[-1]
    is_bad = not (_BAD.isdisjoint(words) and _BUSY.isdisjoint(words))
    if whole in _TERMINAL_CONDITIONS:
        return "terminal"
    if "partially" in words or whole in ("notready", "scaling"):
        return "bad"
    if not _NEGATIONS.isdisjoint(words):
        is_lacking = last in _GOOD or last == "found" or "matching" in words
        return "bad" if is_lacking and not is_bad else "neutral"
    if last in _PAUSED:
        return "paused"
    if last == "available" and words[0] in ("upgrade", "update", "updates", "new"):
        return "neutral"
    if last == "started":
        return "neutral"  # It stays True after the work has ended.
    if last in _GOOD or whole in ("resolvedrefs", "recommendationprovided"):
        return "good"
    if last in _STEPS:
        return "step"
    return "bad" if is_bad else "neutral"
