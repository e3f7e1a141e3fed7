"""The background process that listens on a loopback port, and gives each connection a tunnel to a pod."""

from __future__ import annotations

import contextlib
import errno
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import Any

from ... import run_cache
from ...cluster.session import Session
from ...daemon import start_daemon
from ...errors import Failure
from ...http.retry import Deadline, TransientError, retry
from ...kube.objects import Ref
from ...signals import unwinding_on_signals
from ...text import mask
from .records import Lease
from .target import Endpoint, choose_endpoint
from .tunnel import Tunnel, open_tunnel

HOST = "127.0.0.1"
# The previous run's forwarder may need a moment to notice that its run has ended, and to free the port.
_SECONDS_TO_BIND = 3
_CLOSE_WITH_RESET, _CLOSE_NORMALLY = struct.pack("ii", 1, 0), struct.pack("ii", 0, 0)


def listen(port: int) -> socket.socket:
    """Return a socket that listens on the loopback port, or fail with PortUnavailable. Port 0 means any free port."""
    deadline = Deadline(_SECONDS_TO_BIND)
    while True:
        try:
            return socket.create_server((HOST, port), backlog=socket.SOMAXCONN)
        except OSError as error:
            if not (error.errno == errno.EADDRINUSE and deadline.pause()):
                cause = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
                msg = f"Cannot listen on {HOST}:{port}: {cause}. Leave local_port out to get a free one."
                raise Failure("PortUnavailable", msg) from None


class Forwarder:
    """The server that forwards each local connection to a port of the pod, workload or Service `ref`.

    `reconnect` opens a new session with the task's options, and reads the credential files again.
    """

    def __init__(self, session: Session, reconnect: Callable[[], Session], ref: Ref, port: str | None) -> None:
        self._session, self._reconnect = session, reconnect
        self._ref, self._port = ref, port

    def start(self, listener: socket.socket, lease: Lease) -> None:
        """Start the background process, which serves `listener` until the lease ends."""

        def work() -> None:
            with unwinding_on_signals(is_shipped=False), contextlib.ExitStack() as stack:
                stack.callback(lease.forward.remove)
                # `Forward.stop` returns when the pipe is closed, and an exiting process closes its files in any order.
                # So shut the listener down first.
                stack.callback(listener.shutdown, socket.SHUT_RDWR)
                threading.Thread(target=self._accept, args=(listener, lease.forward.note_error), daemon=True).start()
                lease.wait_for_end()

        self._session.client.close()
        start_daemon(work, keep=[listener.fileno(), *lease.descriptors, run_cache.descriptor()])

    def _accept(self, listener: socket.socket, note_error: Callable[[str], None]) -> None:
        while True:
            try:
                local, _address = listener.accept()
                threading.Thread(target=self._serve, args=(local, note_error), daemon=True).start()
            except (OSError, RuntimeError):
                # There are too many open files or threads, until a connection ends.
                time.sleep(0.1)

    def _serve(self, local: socket.socket, note_error: Callable[[str], None]) -> None:
        with local, contextlib.suppress(OSError):
            # Close with a reset on any early end, so that the client does not take a partial reply for a whole one.
            local.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _CLOSE_WITH_RESET)
            local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                Tunnel(local, *self._connect(), self._session.client.request_timeout).run()
            except Failure as failure:
                note_error(mask(failure.msg))
                return
            local.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _CLOSE_NORMALLY)

    def _connect(self) -> tuple[Any, Endpoint]:
        """Choose a pod and open a tunnel to it. While there is no pod, as during a restart, keep the client waiting."""
        deadline = Deadline(self._session.client.request_timeout)

        def attempt() -> tuple[Any, Endpoint]:
            session = self._session
            try:
                endpoint = choose_endpoint(session, self._ref, self._port)
                return open_tunnel(session.client, endpoint, deadline), endpoint
            except Failure as failure:
                if failure.reason == "Unauthorized":
                    self._log_in_again()
                elif failure.reason not in ("NoReadyPod", "NotFound"):
                    raise
                raise TransientError(failure) from None

        return retry(attempt, deadline)

    def _log_in_again(self) -> None:
        fresh = self._reconnect()
        # The kubeconfig's current context may be another cluster's by now.
        if fresh.client.transport.server == self._session.client.transport.server:
            self._session = fresh
