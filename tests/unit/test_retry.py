import json
import re
from types import SimpleNamespace

import pytest

from plugins.module_utils.errors import Failure, ReplyLost, Unavailable
from plugins.module_utils.http import retry
from plugins.module_utils.http.client import HttpClient, Request
from plugins.module_utils.http.transport import NetworkError
from plugins.module_utils.kube import messages

READ, WRITE = Request("GET", "/", "read"), Request("POST", "/", "write")
DRY_RUN = Request("POST", "/", "try", {"dryRun": "All"})
UNSENT, RESET = NetworkError("refused", sent=False), NetworkError("reset", sent=True)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Time passes only in these."""
    slept = []
    monkeypatch.setattr(retry, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
    return slept


class Scripted(HttpClient):
    """Its own transport. Each outcome is a status or an error, and the last one lasts."""

    service = server = "the server"

    def __init__(self, *outcomes, headers=None):
        super().__init__(self, request_timeout=30)
        self.outcomes, self.headers, self.attempts = outcomes, headers or {}, []

    def open(self, _method, _target, _headers, _body, timeout, rejected):
        outcome = self.outcomes[min(len(self.attempts), len(self.outcomes) - 1)]
        self.attempts.append((timeout, rejected))
        if isinstance(outcome, Exception):
            raise outcome
        return SimpleNamespace(status=outcome, headers=self.headers)

    def chunks(self, _reply):
        return []

    def _api_error(self, response, request):
        return messages.api_error(response.status, response.content, request.action)


@pytest.mark.parametrize(
    ("sent", "fault"),
    [
        *((safe, fault) for safe in (READ, DRY_RUN) for fault in (429, 500, 504, UNSENT, RESET)),
        (WRITE, 429),
        (WRITE, UNSENT),
    ],
)
def test_what_cannot_have_had_an_effect_is_sent_again(sent, fault):
    assert Scripted(fault, fault, 200).send(sent).status == 200


@pytest.mark.parametrize("fault", [500, 503, 504, RESET])
def test_a_write_that_may_have_happened_is_not(fault):
    client = Scripted(fault, 200)
    with pytest.raises(ReplyLost):
        client.send(WRITE)
    assert len(client.attempts) == 1


@pytest.mark.parametrize(("status", "renewals"), [(401, [False, True]), (403, [False]), (409, [False]), (302, [False])])
def test_a_permanent_error_ends_at_once_but_for_one_renewal(status, renewals):
    client = Scripted(status)
    with pytest.raises(Failure) as raised:
        client.send(READ)
    assert (raised.value.status, [rejected for _timeout, rejected in client.attempts]) == (status, renewals)


def test_pauses_grow_and_end_with_the_deadline(pauses):
    with pytest.raises(Unavailable, match="Tried for 30 s"):
        Scripted(503).send(READ)
    assert pauses[0] <= retry.FIRST_PAUSE < pauses[-1] <= retry.LONGEST_PAUSE
    assert 28 < sum(pauses) < 30


@pytest.mark.parametrize(("header", "pause"), [("7", 7), ("3600", 15)])
def test_retry_after_is_followed_as_far_as_time_allows(pauses, header, pause):
    Scripted(429, 200, headers={"Retry-After": header}).send(WRITE)
    assert pauses == [pause]


@pytest.mark.parametrize(("sent", "timeout"), [(READ, 10), (WRITE, 30), (DRY_RUN, 30)])
def test_only_a_read_keeps_time_back_for_another_attempt(sent, timeout):
    client = Scripted(200)
    client.send(sent)
    assert client.attempts == [(timeout, False)]


def test_the_last_attempt_at_a_write_has_as_much_time_as_the_first():
    client = Scripted(429)
    with pytest.raises(Unavailable):
        client.send(WRITE)
    assert {round(timeout) for timeout, _rejected in client.attempts} == {30}


@pytest.mark.parametrize(
    "unit", ["a", "a.", "[", "{", '"', "://a:", "a[0]", " ", "Invalid value: ", "failed to prune fields"]
)
def test_a_huge_message_is_shortened(unit):
    """Work that grew with the square of its length would take minutes."""
    status = {"kind": "Status", "message": f"Invalid value: {unit * (300_000 // len(unit))}"}
    error = messages.api_error(500, json.dumps(status).encode(), "write")
    assert len(error.msg) < 800
    for pattern in vars(messages).values():
        if (
            isinstance(pattern, re.Pattern)
            and isinstance(pattern.pattern, str)
            and pattern is not messages._QUOTED_VALUE
        ):
            pattern.findall(error.explanation)
