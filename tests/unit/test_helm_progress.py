"""The supervisor's state machine, on the requests that Helm 3.19 and 4.2 send once they have recorded a revision."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.helm.progress import HelmProgress, Stage
from plugins.module_utils.helm.proxy import ProxiedReply, ProxiedRequest

OBJECTS = ["configmaps/demo", "deployments/demo", "ingresses/demo"]
HOOK = {"kind": "Job", "metadata": {"name": "hook", "annotations": {"helm.sh/hook": "pre-upgrade"}}}
UNCHANGED = "GET deployments/demo, " * 3 + "GET ingresses/demo, " * 3
CREATING = "POST configmaps, POST deployments, POST ingresses"
PRUNING = "GET configmaps/old, DELETE configmaps/old"
POLLING = "GET deployments/demo, GET replicasets?labelSelector, GET deployments/demo"
WATCHING = "GET deployments?watch, GET configmaps?watch, GET deployments?limit, GET replicasets?labelSelector"
HOOK_3 = "DELETE jobs/hook 404, GET jobs/hook 404, PUT secrets/v2, POST jobs, GET jobs?fieldSelector, GET jobs?watch"
HOOK_4 = "DELETE jobs/hook 404, GET jobs?watch, GET jobs?limit, PUT secrets/v2, PATCH jobs/hook, GET jobs?watch"
PATCHING = f"GET configmaps/demo, GET configmaps/demo, PATCH configmaps/demo, {UNCHANGED}{PRUNING}"
APPLYING = ", ".join(f"GET {path}, PATCH {path}" for path in OBJECTS)
# What comes before Helm's own wait, and that wait.
SEQUENCES = {
    "3 install": (f"{HOOK_3}, {CREATING}", POLLING),
    "3 upgrade": (f"{HOOK_3}, {PATCHING}", POLLING),
    "3 upgrade of a deleted object": (f"GET configmaps/demo 404, POST configmaps, {UNCHANGED}{PRUNING}", POLLING),
    "3 waiting for another object first": (CREATING, "GET configmaps/demo, GET configmaps/demo"),
    "4 install": (f"{HOOK_4}, " + ", ".join(f"PATCH {path} 201" for path in OBJECTS), WATCHING),
    "4 upgrade": (f"{HOOK_4}, {APPLYING}, {PRUNING}", WATCHING),
    "4 upgrade with a retry": (f"PATCH configmaps/demo 409, {APPLYING}", WATCHING),
    "4 client-side upgrade": (PATCHING, WATCHING),
    "4 rollback": (", ".join(f"GET {path}, GET {path}, PATCH {path}" for path in OBJECTS), WATCHING),
}
SUCCESS = ProxiedRequest("PUT", "secrets/v2", body=b"\x06status\x12\x08deployed")
FAILURE = ProxiedRequest("PUT", "secrets/v2", body=b"\x06status\x12\x06failed")


def begun():
    progress = HelmProgress(records="secrets/v")
    progress.begin(OBJECTS)
    return progress


def play(progress, sequence, content=None):
    """Send each request, none of which may be held, and return the stages after each."""
    stages = []
    for method, target, *status in (text.split() for text in sequence.split(", ")):
        path, _mark, parameter = target.partition("?")
        request = ProxiedRequest(method, path, {parameter: ["true"]} if parameter else {})
        progress.requested(request)
        assert not progress.holds(request), request
        written = HOOK if path.startswith("jobs") else {"metadata": {"name": "demo"}}
        progress.answered(
            request, ProxiedReply(int(status[0]) if status else 200, content or json.dumps(written).encode())
        )
        stages.append(progress.stage)
    return stages


@pytest.mark.parametrize(("writing", "waiting"), SEQUENCES.values(), ids=SEQUENCES)
def test_the_waiter_starts_with_helms_own_wait_and_success_is_recorded_only_after_it(writing, waiting):
    progress = begun()
    assert Stage.WAITING not in play(progress, writing)
    assert set(play(progress, waiting)) == {Stage.WAITING}
    assert (progress.holds(SUCCESS), progress.holds(FAILURE)) == (True, False)
    progress.objects_ready(progress.round)
    assert (progress.stage, progress.holds(SUCCESS)) == (Stage.READY, False)


def test_a_success_without_a_look_is_held_too():
    play(progress := begun(), APPLYING)
    progress.requested(SUCCESS)
    assert (progress.stage, progress.holds(SUCCESS)) == (Stage.WAITING, True)


@pytest.mark.parametrize("sequence", [HOOK_3, HOOK_4])
def test_a_hook_is_deleted_only_after_it_has_been_followed(sequence):
    play(progress := HelmProgress(records="secrets/v"), sequence)
    deletion = ProxiedRequest("DELETE", "jobs/hook")
    assert (progress.hooks, progress.holds(deletion)) == ({"jobs/hook": HOOK}, True)
    progress.hook_followed("jobs/hook")
    assert not progress.holds(deletion)


@pytest.mark.parametrize(
    ("sequence", "content"),
    [
        pytest.param(
            APPLYING.replace("PATCH deployments/demo", "PATCH deployments/demo 422") + f", {UNCHANGED}{POLLING}",
            None,
            id="a refused write",
        ),
        pytest.param(f"POST configmaps, POST ingresses, {WATCHING}", None, id="an object is skipped"),
        pytest.param(f"{CREATING}, {WATCHING}", b"k8s\x00\x0a", id="replies in protobuf"),
        pytest.param(f"POST batches, {WATCHING}", b"[]", id="another way of writing"),
    ],
)
def test_what_does_not_fit_holds_nothing(sequence, content):
    progress = begun()
    assert set(play(progress, f"{sequence}, PUT secrets/v1, PUT secrets/v2", content)) == {Stage.WRITING}


def test_a_later_write_outdates_the_waiter():
    play(progress := begun(), f"{APPLYING}, {WATCHING}")
    first = progress.round
    assert play(progress, "PATCH deployments/demo, GET deployments?watch") == [Stage.WRITTEN, Stage.WAITING]
    progress.objects_ready(first)
    assert (progress.is_waiting_in(first), progress.holds(SUCCESS)) == (False, True)


def test_a_helm_that_is_being_stopped_may_record_only_a_failure():
    play(progress := begun(), CREATING)
    progress.stop()
    assert (progress.holds(SUCCESS), progress.holds(FAILURE)) == (True, False)
    progress.end()
    assert not progress.holds(SUCCESS)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["GET", "POST", "PUT", "PATCH", "DELETE"]),
            st.sampled_from([*OBJECTS, "jobs", "jobs/hook", "secrets/v2", "other"]),
            st.sampled_from([200, 201, 404, 500]),
            st.sampled_from([b"", b"[]", b'{"metadata": 1}', json.dumps(HOOK).encode()]),
        )
    )
)
def test_whatever_helm_sends_it_is_held_only_for_something_that_the_waiter_will_end(exchanges):
    progress = begun()
    for method, path, status, content in exchanges:
        progress.requested(request := ProxiedRequest(method, path))
        if progress.holds(request):
            progress.hook_followed(path)
            progress.objects_ready(progress.round)
        assert not progress.holds(request)
        progress.answered(request, ProxiedReply(status, content))
