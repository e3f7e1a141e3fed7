"""An Ansible run that starts port-forwards and then waits, so that a test can use them."""

import contextlib
import json
import socket
import uuid

from tests.integration.support.kubectl import eventually
from tests.integration.support.playbook import task


@contextlib.contextmanager
def forwarding(player, *forwards, then=(), **options):
    """Yield the run, with the local `ports`. It goes on with the tasks in `then`, and afterwards has `outcome`."""
    told, done = (player.folder / uuid.uuid4().hex for _file in range(2))
    ports = " ".join(f"{{{{ forward{number}.port }}}}" for number in range(len(forwards)))
    run = player.start(
        *(task("port_forward", **forward, register=f"forward{number}") for number, forward in enumerate(forwards)),
        task("ansible.builtin.raw", _raw_params=f"echo ports {ports} > {told}~; mv {told}~ {told}", check_mode=False),
        task("ansible.builtin.raw", _raw_params=f"until test -e {done}; do sleep 0.1; done", check_mode=False),
        *then,
        **options,
    )
    try:
        eventually(lambda: told.exists() or run.process.poll() is not None)
        assert told.exists(), json.dumps(run.finished())
        run.ports = [int(word) for word in told.read_text().split()[1:]]
        yield run
    finally:
        done.touch()
        run.process.wait(120)
    if run.process.returncode >= 0:
        run.outcome = run.results()


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=60)


def received(connection):
    """All until the other end closes."""
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def is_listening(port):
    """Without connecting, since another test may have the port by now."""
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return False
    return True
