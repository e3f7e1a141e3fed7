"""The health of custom resources, from what operators conventionally put in a status.

Each check reads one sort of signal and gives a health status or nothing. An object is ready only if some signal says so
and none says otherwise.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..kube.objects import Object, dig, group_and_kind, mappings
from .status import HealthStatus, State, conditions_of, count, from_condition, progressing, ready, staleness, status_of

NO_SIGNAL = HealthStatus(
    "unknown", "NoSignal", "its status shows no sign of readiness; wait for a condition or field instead"
)
_WORST_FIRST = ("suspended", "failed", "progressing", "ready")

# Condition types. Where there is a Ready condition, it sums up all the good ones but those beside it.
_BESIDE_READY = re.compile("Ready|Synced|Healthy")
_GOOD = re.compile(
    r"(?!Not|Un|Partial|Upgrade|Update)\w*(Ready|Available|Healthy|Synced|Reconciled|UpToDate)"
    "|Accepted|Programmed|ResolvedRefs|Established|Installed|Deployed|Promoted|Succeeded|Successful|Completed?"
    "|ReconcileSuccess|Reconcil(e|iation)Succeeded|Applied|Bound|Provisioned|Admitted|Valid|RecommendationProvided"
)
_BUSY = re.compile(
    r"(?!No[A-Z])\w*(Errors?|Failed|Failure|Degraded|Reconciling|Creating|Updating|Upgrading|Deleting)"
    r"|Error\w+|NotReady|Issuing|Progressing|Pending|Conflicted|Fallback|Invalid\w*"
)
_TERMINAL = re.compile("Stalled|Failed|Denied|InvalidSpec|InvalidRequest|ACK.Terminal")
_PAUSED = re.compile(r"\w*Paused|Suspended|.*[hH]ibernat.*")
_TERMINAL_REASONS = ("ProgressDeadlineExceeded", "RolloutAborted")
_SETTLED_REASON = re.compile("Available|Complete|Succe|Finished")

# Fields of the status that hold one word, and what the words mean. Others that end in -ing mean work in progress.
_WORD_FIELDS = (
    "phase",
    "state",
    "status",
    "health",
    "health.status",
    "sync.status",
    "operationState.phase",
    "applicationState.state",
)
_WORDS: dict[State, str] = {
    "ready": "ready|running|active|available|healthy|green|bound|succeeded|successful|success|completed?|deployed"
    "|provisioned|installed|established|synced|created|valid|ok|online|enabled|initialized|atlatestknown|stable",
    "failed": "failed|failure|error|errored|invalid|aborted|partiallyfailed|failedvalidation",
    "suspended": "paused|suspended|hibernated|stopped",
    "progressing": r"\w*ing(\b.*|changes|data|up|down)?|new|inprogress|unhealthy|unavailable|degraded"
    r"|red|yellow|outofsync|unknown|not\w+|.*(fail|error).*",
}
_RUNS_TO_COMPLETION = re.compile(r"\w*(Run|Job|Backup|Restore)|Workflow|Experiment|SparkApplication")
_COUNTERS = {
    ("spec", "replicas"): ("readyReplicas", "availableReplicas", "updatedReplicas"),
    ("spec", "instances"): ("readyInstances",),
    ("status", "expectedMachines"): ("currentHealthy",),
    ("status", "desiredNumberScheduled"): ("numberReady", "updatedNumberScheduled"),
}

# What the conventions cannot tell, by "group/Kind": conditions that arrive one by one and must all be there ...
_REQUIRED = {
    r"gateway\.networking\.k8s\.io/Gateway": ("Accepted", "Programmed"),
    r"pkg\.crossplane\.io/(Provider|Configuration|Function)": ("Installed", "Healthy"),
    r"rabbitmq\.com/RabbitmqCluster": ("AllReplicasReady", "ClusterAvailable"),
    r"monitoring\.coreos\.com/(Prometheus|PrometheusAgent|Alertmanager|ThanosRuler)": ("Available",),
    r".*(crossplane\.io|upbound\.io)/(?!.*Revision|CompositeResourceDefinition|Composition|\w*Config$).*": ("Ready",),
}
# ... and kinds that are configuration for something else to read, which no controller reports on.
_PASSIVE = re.compile(
    r"monitoring\.coreos\.com/(\w+Monitor|PrometheusRule|Probe|\w+Config)|(traefik\.io|traefik\.containo\.us)/.*"
    r"|(networking|security|telemetry)\.istio\.io/.*|gateway\.networking\.k8s\.io/ReferenceGrant"
    r"|argoproj\.io/(AppProject|CronWorkflow|\w+Template)|snapshot\.storage\.k8s\.io/\w+Class|metallb\.io/.*"
    r"|.*(crossplane\.io|upbound\.io)/(Composition|\w*Config)|keda\.sh/\w*TriggerAuthentication"
    r"|helm\.cattle\.io/HelmChartConfig|tekton\.dev/(Task|Pipeline)|notification\.toolkit\.fluxcd\.io/(Alert|Provider)"
)


def health(obj: Object) -> HealthStatus:
    checks = (_paused, _conditions, _attachments, _words, _counters, _flags, _own_arithmetic)
    signals = [signal for check in checks for signal in check(obj)]
    if signals:
        return min(signals, key=lambda signal: _WORST_FIRST.index(signal.state))
    is_oci_source = obj["kind"] == "HelmRepository" and dig(obj, "spec", "type") == "oci"
    return ready("it exists") if _PASSIVE.fullmatch(_full_name(obj)) or is_oci_source else NO_SIGNAL


def _full_name(obj: Object) -> str:
    return "/".join(group_and_kind(obj))


def _paused(obj: Object) -> Iterator[HealthStatus]:
    for flag in ("suspend", "paused"):
        if dig(obj, "spec", flag) is True:
            yield HealthStatus("suspended", "Suspended", f"spec.{flag} is true")


def _conditions(obj: Object) -> Iterator[HealthStatus]:
    conditions = conditions_of(obj.get("status"))
    yield from _judged(obj, conditions)
    for pattern, names in _REQUIRED.items():
        if re.fullmatch(pattern, _full_name(obj)):
            yield from (
                progressing("NotObserved", f"it has no {name} condition yet")
                for name in names
                if name not in conditions
            )


def _attachments(obj: Object) -> Iterator[HealthStatus]:
    """The Gateway API reports once for each parent, ancestor or listener."""
    for key in ("parents", "ancestors", "listeners"):
        for attachment in mappings(dig(obj, "status", key)):
            if "conditions" in attachment:
                conditions = conditions_of(attachment)
                yield from (
                    _judged(obj, conditions)
                    if conditions
                    else [progressing("Pending", f"one of its {key} has not answered")]
                )


def _judged(obj: Object, conditions: dict[str, Object]) -> Iterator[HealthStatus]:
    good = _BESIDE_READY if "Ready" in conditions else _GOOD
    for name, found in sorted(conditions.items(), key=lambda item: item[0] != "Ready"):
        holds, reason, stale = status_of(found) == "True", str(found.get("reason")), staleness(obj, found)
        # Tekton and Knative end a run with Succeeded=False, and use Unknown until then.
        run_failed = name == "Succeeded" and status_of(found) == "False" and "Ready" not in conditions
        state: State
        if (holds and _TERMINAL.fullmatch(name)) or run_failed or (not holds and reason in _TERMINAL_REASONS):
            state = "failed"
        elif holds and _PAUSED.fullmatch(name):
            state = "suspended"
        elif good.fullmatch(name):
            yield stale or from_condition("ready" if holds else "progressing", found)
            continue
        elif holds and _BUSY.fullmatch(name) and not (name == "Progressing" and _SETTLED_REASON.search(reason)):
            state = "progressing"
        else:
            continue
        if not stale:
            yield from_condition(state, found)


def _words(obj: Object) -> Iterator[HealthStatus]:
    for field in _WORD_FIELDS:
        word = dig(obj, "status", *field.split("."))
        if not isinstance(word, str):
            continue
        plain = re.sub("[-_]|(?<=^not) |(?<=^in) ", "", word.lower())
        state = next((state for state, pattern in _WORDS.items() if re.fullmatch(pattern, plain)), None)
        if plain in ("running", "active", "created", "initialized") and _RUNS_TO_COMPLETION.fullmatch(obj["kind"]):
            state = "progressing"
        if state:
            detail = dig(obj, "status", "message") or dig(obj, "status", "failureMessage")
            reason = "".join(part[:1].upper() + part[1:] for part in re.split(r"\W+", word))
            yield HealthStatus(state, reason, f"status.{field} is {word}" + (f": {detail}" if detail else ""))


def _counters(obj: Object) -> Iterator[HealthStatus]:
    status = obj.get("status")
    for wanted_at, names in _COUNTERS.items():
        wanted = count(obj, *wanted_at, default=-1)
        reported = [name for name in names if isinstance(dig(status, name), int)]
        for name in reported if wanted >= 0 else ():
            have = count(obj, "status", name)
            if have < wanted:
                yield progressing("Unavailable", f"status.{name} is {have} of {wanted}")
            elif not name.startswith("updated"):
                yield ready(f"status.{name} is {have} of {wanted}")
    # An operator that counts as a Deployment does also leaves out the counters that are zero.
    counted = {name for name in status if name.endswith("Replicas")} if isinstance(status, dict) else set()
    none_ready = counted & {"updatedReplicas", "unavailableReplicas"} and not counted & {
        "readyReplicas",
        "availableReplicas",
    }
    if none_ready and count(obj, "spec", "replicas"):
        yield progressing("Unavailable", "no replica is ready")
    if count(obj, "status", "replicas") > count(obj, "status", "updatedReplicas", default=2**31):
        yield progressing("Updating", "old replicas remain")
    if tally := re.fullmatch(r"(\d+)/(\d+)", str(dig(status, "scale", "statusReplicas"))):
        yield HealthStatus(
            "ready" if tally[1] == tally[2] else "progressing", "Replicas", f"{tally[0]} replicas are ready"
        )


def _own_arithmetic(obj: Object) -> Iterator[HealthStatus]:
    """Two operators whose status looks settled while numbers that only they use still disagree."""
    if obj["kind"] == "Elasticsearch":
        wanted = sum(count(nodes, "count") for nodes in mappings(dig(obj, "spec", "nodeSets")))
        if count(obj, "status", "availableNodes") < wanted:
            yield progressing("Unavailable", f"{count(obj, 'status', 'availableNodes')} of {wanted} nodes available")
    referenced = dig(obj, "metadata", "annotations", "rollout.argoproj.io/workload-generation")
    if referenced and referenced != dig(obj, "status", "workloadObservedGeneration"):
        yield progressing("StaleStatus", "its controller has not seen the referenced workload's latest generation")


def _flags(obj: Object) -> Iterator[HealthStatus]:
    for name in ("ready", "readyToUse"):
        flag = dig(obj, "status", name)
        if isinstance(flag, bool):
            error = dig(obj, "status", "error", "message")
            words = f"status.{name} is {str(flag).lower()}" + (f": {error}" if error else "")
            yield ready(words) if flag else progressing("NotReady", words)
