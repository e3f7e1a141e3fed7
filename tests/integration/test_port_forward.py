import hashlib
import os
import random
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.support.forwards import connect, forwarding, is_listening, received
from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import container, pod, pod_spec, postgres, workload
from tests.integration.support.playbook import action, task
from tests.lab.settings import POSTGRES

pytestmark = pytest.mark.pods
forward = action("port_forward")
PORTS = [{"name": "who", "containerPort": 7001}, {"name": "echo", "containerPort": 7002}]
SCRIPT = """
nc -ll -p 7002 -e cat &
nc -ll -p 7003 -e head -c 30000000 /dev/zero &
nc -ll -p 7004 -e dd of=/tmp/upload bs=65536 &
nc -ll -p 7001 -e hostname
"""


def server(**fields):
    return pod_spec(container(SCRIPT, ports=PORTS, **{"readinessProbe": probe(7001), **fields}))


def probe(port):
    return {"tcpSocket": {"port": port}, "periodSeconds": 1}


def service(name, *ports, **fields):
    spec = {"selector": {"app": "web"}, "ports": list(ports), **fields}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def who(port):
    return received(connect(port)).decode().strip()


@pytest.fixture
def web(kubectl):
    kubectl.create(service("web", {"name": "front", "port": 80, "targetPort": "who"}))
    kubectl.roll_out(workload(spec=server()))


@pytest.mark.main
def test_postgresql_is_reached_until_the_run_ends(play, kubectl, only_in_the_lab):
    kubectl.roll_out(postgres("shop", "hunter22"))
    kubectl.create(service("postgres", {"port": 5432}))

    def psql(sql, **options):
        address = "postgresql://shop:hunter22@{{ db.host }}:{{ db.port }}/postgres"
        return task("ansible.builtin.command", argv=[f"{POSTGRES}/bin/psql", "-XAtc", sql, address], **options)

    rows = "".join(f"{number}\n" for number in range(200_000))
    results = play(
        forward(name="svc/postgres", port=5432, register="db"),
        psql("create table orders (id int); copy orders from stdin", stdin=rows, stdin_add_newline=False),
        psql("select pg_terminate_backend(pg_backend_pid())", fails=True),
        forward(name="service/postgres", port=5432, check_mode=True),
        psql("copy orders to stdout"),
    )
    assert results[0] | {"invocation": None} == results[3] | {"invocation": None}
    assert (results[0]["changed"], results[4]["stdout"] + "\n") == (False, rows)
    eventually(lambda: not is_listening(results[0]["port"]), 10)


@pytest.mark.parametrize("way", ["worker", "ssh"])
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.sweep("ending")
def test_it_ends_with_a_run_that_is_killed(player, web, way, ending):
    with forwarding(player(way), {"name": "deploy/web", "port": "echo"}) as run:
        connection = connect(run.ports[0])
        connection.sendall(b"ping")
        assert connection.recv(4) == b"ping"
        os.kill(run.process.pid, ending)
        with pytest.raises(ConnectionResetError):
            received(connection)
        assert not is_listening(run.ports[0])


def test_resets_and_a_replaced_pod_do_not_end_it(play_in_worker, kubectl, web):
    stop = forward(name="svc/web", state="stopped")
    forwards = [{"name": "svc/web"}, {"name": "deploy/web", "port": 7003}, {"name": "deploy/web", "port": 9}]
    with forwarding(play_in_worker, *forwards, then=[stop, forward(name="deploy/web", state="stopped"), stop]) as run:
        named, endless, closed = run.ports
        first = who(named)
        with connect(endless) as connection:
            assert connection.recv(1) == b"\0"
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with pytest.raises(ConnectionResetError):
            who(closed)
        kubectl("scale", "deploy/web", "--replicas=0")
        eventually(lambda: not kubectl.names("pods"))
        waiting = connect(named)
        kubectl("scale", "deploy/web", "--replicas=1")
        assert [first] != [received(waiting).decode().strip()] == kubectl.names("pods")
        assert len(received(connect(endless))) == 30_000_000
    assert [result["stopped"] for result in run.outcome[-3:]] == [[named], sorted([endless, closed]), []]
    assert "connection refused" in run.outcome.warnings
    assert [run.outcome.changed[n] for n in (0, -2)] == [False, False]


def test_data_arrives_whole_in_both_directions(play_in_worker, kubectl):
    kubectl.start(pod(spec=server()))
    data = random.Random(1).randbytes(20_000_000)
    forwards = [{"name": "solo", "port": port, "request_timeout": 2} for port in (7002, 7003, 7004)]
    with forwarding(play_in_worker, *forwards) as run, ThreadPoolExecutor(20) as threads:
        echo, download, upload = run.ports

        def echoed(content):
            connection = connect(echo)
            connection.sendall(content)
            connection.shutdown(socket.SHUT_WR)
            return received(connection)

        messages = [data[: size**3] for size in range(1, 20)]
        assert list(threads.map(echoed, messages)) == messages
        with connect(echo) as both, both.makefile("rb") as stream:
            threads.submit(both.sendall, data)
            assert stream.read(len(data)) == data
        with connect(upload) as connection:
            connection.sendall(data)
        eventually(lambda: kubectl.sh("solo", "md5sum < /tmp/upload").startswith(hashlib.md5(data).hexdigest()), 20)
        slow, idle = connect(download), connect(echo)
        time.sleep(3)  # Longer than a stream may be silent.
        assert len(received(slow)) == 30_000_000
        with idle:
            idle.sendall(b"ping")
            assert idle.recv(4) == b"ping"


@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_a_broken_stream_is_a_reset_and_not_an_end(play_in_worker, kubectl, proxy, fault):
    kubectl.start(pod(spec=server()))
    proxy.inject("portforward.ports=7002", fault)
    with forwarding(play_in_worker, {"name": "solo", "port": "echo", "host": proxy.url, "request_timeout": 2}) as run:
        with pytest.raises(ConnectionResetError):
            received(connect(run.ports[0]))
        with connect(run.ports[0]) as connection:
            connection.sendall(b"ping")
            assert connection.recv(4) == b"ping"


def test_a_pod_that_is_not_ready_is_reached_by_its_name(play_in_worker, call, kubectl):
    kubectl.create(
        pod("vault", server(readinessProbe=probe(9)), labels={"app": "web"}),
        service("active", {"port": 7001}),
        service("internal", {"port": 7001}, publishNotReadyAddresses=True),
    )
    kubectl("wait", "pod/vault", "--for=jsonpath={.status.phase}=Running")
    assert call.one(forward(name="svc/active", fails=True))["reason"] == "NoReadyPod"
    forwards = [{"name": "vault", "port": "who"}, {"name": "svc/internal"}, {"name": "svc/later"}]
    with forwarding(play_in_worker, *forwards, flags=["--check"]) as run:
        assert [who(port) for port in run.ports[:2]] == ["vault", "vault"]
    assert "later does not exist" in run.outcome.warnings


def test_a_token_is_renewed_from_its_kubeconfig(play_in_worker, kubectl, proxy, web):
    def config(token):
        cluster = f"clusters: [{{name: a, cluster: {{server: '{proxy.url}'}}}}]"
        context = f"contexts: [{{name: a, context: {{cluster: a, user: a, namespace: {kubectl.namespace}}}}}]"
        users = f"users: [{{name: a, user: {{token: {token}}}}}]"
        proxy.admits = lambda given: given == token
        return play_in_worker.write("rotating", "\n".join([cluster, context, users, "current-context: a"]))

    with forwarding(play_in_worker, {"name": "svc/web", "kubeconfig": config("first")}) as run:
        assert who(run.ports[0]).startswith("web-")
        config("second")
        assert who(run.ports[0]).startswith("web-")


def test_hosts_share_a_local_port_and_the_next_run_gets_it_again(play_in_worker, web):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = play_in_worker.one(forward(name="svc/web", local_port=port, fails=True))
    assert refused["reason"] == "PortUnavailable"
    start, stop = forward(name="svc/web", local_port=port), forward(local_port=port, state="stopped")
    assert [result["port"] for result in play_in_worker(start, hosts=4)] == [port] * 4
    assert [result.get("stopped") for result in play_in_worker(start, stop, start, stop)] == [None, [port]] * 2


def test_a_port_is_the_same_by_its_name_its_number_or_by_default(play_in_worker, web):
    results = play_in_worker(
        *(forward(name="svc/web", **port) for port in ({}, {"port": 80}, {"port": "front"})),
        forward(name="svc/web", namespace="default", state="stopped"),
        forward(name="svc/web", port=80, state="stopped"),
        *(forward(name="deploy/web", port=port) for port in (7002, "echo")),
    )
    ports = [result.get("port", result.get("stopped")) for result in results]
    assert ports == [*[ports[0]] * 3, [], [ports[0]], *[ports[5]] * 2]
    assert f"stays open on {ports[0]}" in results.warnings


def test_a_forward_that_cannot_work_fails_at_once(call, kubectl, web):
    reader = kubectl.account("reader", ("", "pods services", "get list"))
    results = call(
        forward(name="svc/none", fails=True),
        forward(name="svc/web", api_key=reader, fails=True),
        forward(name="svc/web", port=7001, fails=True),
        forward(name="deploy/web", fails=True),
        forward(name="deploy/web", port="http", fails=True),
        forward(name="deploy/web", port=70000, fails=True),
        forward(name="", state="stopped", fails=True),
        forward(state="stopped", fails=True),
    )
    assert results.reasons == ["NotFound", "Forbidden", *["InvalidArguments"] * 6]
    assert "It declares 80 (front)" in results[2]["msg"]
    assert "7001 (who), 7002 (echo)" in results[3]["msg"]
