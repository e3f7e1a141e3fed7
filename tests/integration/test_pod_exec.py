import base64
import hashlib
import math
import random
import sys
from pathlib import Path

import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import container, pod, pod_spec, workload
from tests.integration.support.playbook import action
from tests.integration.support.proxy import Answer

pytestmark = pytest.mark.pods
run = action("pod_exec")


@pytest.mark.shipped_too
@pytest.mark.main
@pytest.mark.core
def test_output_and_exit_codes(play, solo):
    good, bad, missing, by_alias = play(
        run(pod="solo", shell="echo out; echo err >&2"),
        run(pod="solo", shell="echo partial; echo 'disk full' >&2; exit 7", fails=True),
        run(pod="solo", command="no-such-program", fails=True),
        action("k8s_exec")(pod="solo", command="true"),
    )
    assert (good["rc"], good["stdout"], good["stderr_lines"], good["changed"]) == (0, "out\n", ["err"], True)
    assert (bad["rc"], bad["stdout"], bad["changed"], bad["reason"]) == (7, "partial\n", True, "NonZeroExitCode")
    assert "disk full" in bad["msg"]
    assert (missing["reason"], missing["changed"], "rc" in missing) == ("ExecFailed", False, False)
    assert "no-such-program" in missing["msg"]
    assert by_alias["return_code"] == 0


@pytest.mark.ways
def test_arguments_stay_as_they_are(call, solo):
    words = ["two words", "it's", '"quoted"', "a&b=c", "100%20", "", "+#?", "$HOME", "ü\nnext"]
    listed, split = call(
        run(pod="solo", validate_certs=False, argv=["printf", "<%s>", *words]),
        run(pod="solo", command="printf <%s> 'two words' $HOME a&b"),
    )
    assert listed["stdout"] == "".join(f"<{word}>" for word in words)
    assert split["stdout"] == "<two words><$HOME><a&b>"


@pytest.mark.core
def test_text_and_bytes_come_back_exactly(play, solo):
    long, binary, echoed, terminal = play(
        run(pod="solo", shell="yes 'ü€😀' | head -n 100000"),
        run(pod="solo", argv=["printf", r"a\377b"]),
        run(pod="solo", command="cat", stdin="{% raw %}{{ literal }}{% endraw %} no newline"),
        run(pod="solo", shell="sleep 0.3; test -t 1 && echo yes >&2", tty=True),
    )
    assert long["stdout"] == "ü€😀\n" * 100000
    assert (binary["stdout"], base64.b64decode(binary["stdout_base64"])) == (r"a\xffb", b"a\xffb")
    assert echoed["stdout"] == "{{ literal }} no newline"
    assert terminal["stdout"] == "yes\r\n"


def test_what_cannot_work_is_refused_even_in_check_mode(call, solo):
    results = call(
        run(pod="solo", command="cat", stdin="text", tty=True, fails=True),
        run(pod="solo", command="cat", stdin={"not": "text"}, fails=True),
        run(pod="solo", command="true", container="other", fails=True),
        flags=["--check"],
    )
    assert results.reasons == ["InvalidArguments", "InvalidArguments", "NotFound"]


@pytest.mark.shipped_too
def test_fifty_megabytes_each_way_at_once(play, solo):
    content = random.Random(1).randbytes(50 * 10**6)
    source, copy = play.write("in", content), play.folder / "out"
    _copied, unread = play(
        run(pod="solo", command="cat", stdin_src=source, stdout_dest=str(copy)),
        run(pod="solo", command="head -c 5", stdin="more than is read", stdout_dest="/dev/null"),
    )
    assert hashlib.sha256(copy.read_bytes()).digest() == hashlib.sha256(content).digest()
    assert copy.stat().st_mode & 0o777 == 0o600
    assert unread["rc"] == 0


def test_a_failed_command_does_not_replace_the_destination(call, solo):
    dump = call.write("dump", "yesterday's")
    partial = Path(call.write("dump.partial", "an earlier attempt"))
    failed, unwritable, endless = call(
        run(pod="solo", shell="printf half; exit 1", stdout_dest=dump, fails=True),
        run(pod="solo", command="true", stdout_dest="/nowhere/dump", fails=True),
        run(pod="solo", command="head -c 70000000 /dev/zero", fails=True),
    )
    assert (call.folder / "dump").read_text() == "yesterday's"
    assert failed["stdout_dest"] == f"{dump}.partial"
    assert (partial.read_text(), partial.stat().st_mode & 0o777) == ("half", 0o600)
    assert (unwritable["reason"], unwritable["changed"]) == ("LocalFile", False)
    assert (endless["reason"], "64 MiB, and may still be running" in endless["msg"]) == ("TooLarge", True)


@pytest.mark.parametrize("line_break", ["\\n", "\\r"])
def test_output_is_limited_in_lines_too(call, solo, line_break):
    fits, over = call(
        run(pod="solo", shell=f"yes | head -n 1000000 | tr '\\n' '{line_break}'"),
        run(pod="solo", shell=f"seq 4000000 | tr '\\n' '{line_break}'", fails=True),
    )
    assert (len(fits["stdout_lines"]), over["reason"], over["changed"]) == (1_000_000, "TooLarge", True)
    assert "1,000,000 lines" in over["msg"]


def test_input_is_refused_where_nothing_can_guard_it(call, kubectl, solo):
    kubectl.sh("solo", "rm /bin/sh")
    refused, chosen, no_shell = call(
        run(pod="solo", command="dd of=/tmp/out", stdin="x" * 300_000, fails=True),
        run(pod="solo", command="wc -c", stdin="x" * 300_000, unguarded_stdin=True),
        run(pod="solo", shell="true", fails=True),
    )
    assert (refused["reason"], refused["changed"], chosen["stdout"]) == ("MissingProgram", False, "300000\n")
    assert all("set debug_image" in result["msg"] for result in (refused, no_shell))
    assert call.one(run(pod="solo", command="cat", stdin="text", check_mode=True, fails=True))["msg"] == refused["msg"]
    assert kubectl("exec", "solo", "--", "ls", "/tmp") == ""


@pytest.mark.main
def test_all_pods_run_it_and_one_failure_fails_the_task(play, kubectl):
    labels = {"app": "web"}
    kubectl.create(pod("done", pod_spec(container("true"), restartPolicy="Never"), labels=labels))
    kubectl.start(*(pod(name, labels=labels) for name in "abc"))
    kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/done", "--timeout=120s")
    every = {"label_selectors": ["app=web"], "all_pods": True}
    once = {**every, "shell": "cat > /tmp/mark; hostname; cat /tmp/mark", "stdin": "in\n", "creates": "/tmp/mark"}
    checked, first, second, partly, refused = results = play(
        run(**once, check_mode=True),
        run(**once),
        run(**once),
        run(**every, shell="test $(hostname) != b || exit 3; echo ok", fails=True),
        run(**every, command="true", stdout_dest="dump", fails=True),
    )
    assert results.changed == [True, True, False, True, False]
    assert (first["stdout"].split(), checked["stdout"], second["rc"]) == (["a", "in", "b", "in", "c", "in"], "", 0)
    assert [(own["pod"], own["rc"], own["failed"]) for own in partly["pods"]] == [
        ("a", 0, False),
        ("b", 3, True),
        ("c", 0, False),
    ]
    assert (partly["rc"], partly["pod"], partly["reason"]) == (3, "b", "NonZeroExitCode")
    assert refused["reason"] == "InvalidArguments"


@pytest.mark.ways
def test_creates_removes_and_check_mode(call, kubectl, solo):
    mark = "/tmp/a mark; $(touch x)"
    create = {"pod": "solo", "argv": ["touch", mark], "creates": mark}
    remove = {"pod": "solo", "argv": ["rm", mark], "removes": mark}
    results = call(
        run(pod="solo", command="touch /tmp/checked", check_mode=True),
        run(**create, check_mode=True),
        run(**create),
        run(**create),
        run(**create, check_mode=True),
        run(**remove),
        run(**remove),
    )
    assert results.changed == [True, True, True, False, False, True, False]
    assert kubectl("exec", "solo", "--", "ls", "/tmp") == ""


def test_which_pod_and_container(call, kubectl):
    def named(name):
        return container(name=name, env=[{"name": "WHO", "value": name}])

    app = workload(spec=pod_spec(named("sidecar"), named("main")))
    app["spec"]["template"]["metadata"]["annotations"] = {"kubectl.kubernetes.io/default-container": "main"}
    kubectl.roll_out(app)
    never_ready = pod_spec(container(readinessProbe={"exec": {"command": ["false"]}}))
    kubectl.create(pod("unready", never_ready, labels={"app": "web", "only": "this"}))
    kubectl("create", "service", "clusterip", "web", "--tcp=80")
    kubectl("wait", "--for=jsonpath={.status.phase}=Running", "pod/unready", "--timeout=120s")
    who = {"shell": "printf %s $WHO"}
    results = call(
        run(pod="deploy/web", **who),
        run(pod="svc/web", **who),
        run(label_selectors=["app=web"], container="sidecar", **who),
        run(pod="pod/unready", **who),
        run(label_selectors=["only=this"], fails=True, **who),
        run(pod="deploy/web", container="other", fails=True, **who),
        run(pod="nothing", fails=True, **who),
        run(label_selectors=[], fails=True, **who),
        run(pod="deploy/..", fails=True, **who),
    )
    assert [result["stdout"] for result in results[:4]] == ["main", "main", "sidecar", ""]
    assert results.reasons[4:] == ["NoReadyPod", "NotFound", "NotFound", "InvalidArguments", "InvalidArguments"]
    assert "sidecar, main" in results[5]["msg"]


@pytest.mark.parametrize(("fault", "reason"), [("cut", "StreamLost"), ("stall", "StreamLost"), (None, "Timeout")])
def test_a_command_without_an_end_keeps_its_output_and_ran_once(call, kubectl, solo, proxy, fault, reason):
    proxy.inject("/exec", fault)
    proxy.flows_until = b"early"
    script = "echo run >> /tmp/runs; echo early; sleep 1000"
    limits = {"request_timeout": 10} if fault else {"timeout": 10}
    result = call.one(run(pod="solo", shell=script, host=proxy.url, fails=True, **limits))
    assert (result["reason"], result["stdout"], result["changed"], "rc" in result) == (reason, "early\n", True, False)
    assert kubectl("exec", "solo", "--", "cat", "/tmp/runs") == "run\n"


def test_only_a_command_that_cannot_have_started_is_sent_again(call, solo, proxy):
    for fault in (429, 503):
        proxy.inject("exec.*first", fault)
    proxy.inject("exec.*second", "lose")
    first, second = call(
        run(pod="solo", command="echo first", host=proxy.url),
        run(pod="solo", command="echo second", host=proxy.url, fails=True),
    )
    assert (first["stdout"], second["reason"], second["changed"]) == ("first\n", "StreamLost", True)
    assert len(proxy.seen("exec.*second")) == 1


def test_a_quiet_command_is_no_stall(call, solo):
    source = call.write("in", bytes(20 * 10**6))
    quiet, slow_reader = call(
        run(pod="solo", command="sleep 5", request_timeout=3),
        run(pod="solo", shell="sleep 5; wc -c", stdin_src=source, request_timeout=3),
    )
    assert (quiet["rc"], slow_reader["stdout"]) == (0, "20000000\n")


@pytest.mark.shipped_too
def test_all_input_reaches_a_program_that_closes_its_output(play, kubectl, solo):
    source = play.write("in", bytes(10**6))
    play(
        run(pod="solo", shell="cat > /tmp/1", stdin_src=source),
        run(pod="solo", shell="exec cat > /tmp/2 2>&1", stdin="{{ 'x' * 10**6 }}"),
        run(pod="solo", argv=["sh", "-c", "cat > /tmp/3"], stdin_src=source),
        run(pod="solo", command="dd of=/tmp/4", stdin_src=source),
    )
    assert kubectl("exec", "solo", "--", "sh", "-c", "stat -c %s /tmp/?").split() == ["1000000"] * 4


def test_a_command_that_leaves_its_input_unread_reports_its_exit_code(call, solo):
    source = call.write("in", bytes(30 * 10**6))
    results = call(*[run(pod="solo", shell="exit 4", stdin_src=source, timeout=60, fails=True)] * 3)
    assert [result["rc"] for result in results] == [4] * 3


def test_two_runs_with_one_destination_do_not_mix_their_output(play_in_worker, kubectl, solo):
    dump, script = (
        play_in_worker.folder / "dump",
        "echo half; touch /tmp/began; until test -e /tmp/go; do sleep 0.1; done",
    )
    failing = play_in_worker.start(run(pod="solo", shell=f"{script}; false", stdout_dest=str(dump), fails=True))
    eventually(lambda: "began" in kubectl("exec", "solo", "--", "ls", "/tmp"))
    play_in_worker(run(pod="solo", shell="echo all of it", stdout_dest=str(dump)))
    kubectl("exec", "solo", "--", "touch", "/tmp/go")
    assert Path(failing.results()[0]["stdout_dest"]).read_text() == "half\n"
    assert dump.read_text() == "all of it\n"


@pytest.mark.parametrize(
    "words", [b"error dialing backend: EOF", b"error sending request: Post: dial tcp node: refused"]
)
def test_a_dial_error_on_the_status_channel_is_retried_and_changes_nothing(call, solo, proxy, words):
    status = b'\x03{"status": "Failure", "message": "%b"}' % words
    upgrade = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    frames = bytes([0x82, len(status)]) + status + b"\x88\x00"
    proxy.inject("exec.*first", upgrade + frames, times=2)
    proxy.inject("exec.*second", upgrade + frames, times=math.inf)
    first, second = call(
        run(pod="solo", shell="cat # first", stdin="whole", host=proxy.url),
        run(pod="solo", command="echo second", host=proxy.url, request_timeout=1, fails=True),
    )
    assert (first["stdout"], second["reason"], second["changed"]) == ("whole", "ExecFailed", False)


def test_input_arrives_without_the_protocol_that_ends_it(call, solo, proxy):
    proxy.inject("command=-c&command=.exec", Answer(403, b""), times=math.inf)
    proxy.inject("/version", Answer(200, {"gitVersion": "v1.29.4"}), times=math.inf)
    source = call.write("files/input", random.Random(1).randbytes(300_000))
    text, file, no_program = call(
        run(pod="solo", shell="cat; exit 3", stdin="text", host=proxy.url, fails=True),
        run(pod="solo", command="sha256sum", stdin_src="input", host=proxy.url),
        run(pod="solo", command="none", stdin="text", host=proxy.url, fails=True),
    )
    assert (text["stdout"], text["rc"]) == ("text", 3)
    assert file["stdout"].split()[0] == hashlib.sha256(Path(source).read_bytes()).hexdigest()
    assert len(proxy.seen("head")) == 2
    assert (no_program["reason"], no_program["changed"]) == ("ExecFailed", False)


def test_capturing_output_takes_less_than_four_times_its_size(play_in_worker, solo):
    report = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    report += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"

    def peak(size):
        command = run(pod="solo", command=f"head -c {size} /dev/zero", no_log=True)
        return int(play_in_worker(command, wrapper=[sys.executable, "-c", report]).stdout.split()[-1])

    assert 60e6 < peak(60 * 10**6) - peak(1) < 4 * 60e6
