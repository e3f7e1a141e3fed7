"""Open sockets from an SSH host, each through `ssh -W` over the connection that Ansible already has."""

from __future__ import annotations

import contextlib
import re
import socket
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from http.client import HTTPException
from typing import Any

from ...module_utils import run_cache
from ...module_utils.errors import Failure
from ...module_utils.http.transport import NetworkError
from .shell import ONLY_IF_CONNECTED, HostShell, HostUnreachable, last_lines

_SECONDS_TO_EXIT = 1
_REFUSED_OVER_SHARED_CONNECTION = "open refused by peer"
_LOGIN_REFUSED = re.compile(r"Permission denied \(|Host key verification failed")
_OPEN_FAILED = re.compile(r"open failed: (?P<kind>[a-z ]+)(: (?P<cause>[^\r\n]*))?")
_NO_SUCH_NAME = re.compile(r"Name or service not known|does not resolve|nodename nor servname|No address associated")


class _Channel:
    """One `ssh -W` process. `socket` is our end of its stdin and stdout."""

    def __init__(self, shell: HostShell, address: str, options: list[str]) -> None:
        self.address = address
        self.socket, other_end = socket.socketpair()
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        with other_end:
            self.process = shell.start_ssh(options, ["-W", address, "--", shell.name], other_end.fileno(), self._stderr)

    def error(self) -> str:
        """Return ssh's stderr if ssh has failed, or else ""."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            if self.process.wait(_SECONDS_TO_EXIT):
                self._stderr.seek(0)
                return self._stderr.read().decode(errors="replace") or "ssh has failed"
        return ""


class Channels:
    """The `ssh -W` processes of one task, each of which carries one TCP connection from the host."""

    def __init__(self, shell: HostShell) -> None:
        self._shell = shell
        self._open: list[_Channel] = []
        self._ahead: _Channel | None = None
        self._address_key = run_cache.key_of("last address", shell.key)
        self._last_address: str | None = run_cache.get(self._address_key)
        self._was_reached = self._had_timeout = False
        self._refusals: dict[str, str] = {}
        self._lock = threading.Lock()

    def route(self, pool_manager: Any) -> None:
        """Make a urllib3 pool manager open each of its connections through a channel."""
        if context := pool_manager.connection_pool_kw.get("ssl_context"):
            # OpenSSL would answer an EOF without close_notify with an alert. A closed TCP socket still accepts that
            # write, but a closed socket pair does not.
            context.options |= getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
        pool_manager.pool_classes_by_scheme = {
            scheme: type(pool.__name__, (pool,), {"ConnectionCls": self._through_channels(pool.ConnectionCls)})
            for scheme, pool in pool_manager.pool_classes_by_scheme.items()
        }

    def open_ahead(self) -> None:
        """Open a channel to the address that the previous task used, while this task still reads its kubeconfig."""
        with self._lock:
            if self._last_address and not (self._ahead or self._was_reached):
                self._ahead = _Channel(self._shell, self._last_address, ONLY_IF_CONNECTED)

    def close(self) -> None:
        """Kill all ssh processes of the task, and wait for them to exit."""
        for channel in filter(None, (*self._open, self._ahead)):
            channel.process.kill()
            channel.process.wait()

    def _through_channels(self, base: Any) -> type:
        """Return a subclass of a urllib3 connection class that gets its socket from a channel.

        It overrides `_new_conn`, as urllib3's own SOCKS support does.
        """
        start, explaining_errors = self._start, self._explaining_errors

        class ChannelConnection(base):
            """A urllib3 connection over a channel, whose errors give ssh's cause."""

            channel: _Channel | None = None

            def _new_conn(self) -> socket.socket:
                self.channel = start(self.host, self.port)
                self.channel.socket.settimeout(self.timeout)
                return self.channel.socket

            def connect(self) -> None:
                """Connect, and report ssh's error if the channel fails."""
                with explaining_errors(lambda: self.channel, is_connecting=True):
                    super().connect()

            def getresponse(self) -> Any:
                """Return the response, and report ssh's error if the channel never opened."""
                with explaining_errors(lambda: self.channel, is_connecting=False):
                    return super().getresponse()

        return ChannelConnection

    def _start(self, host: str, port: int) -> _Channel:
        host = host.strip("[]")
        # ssh would expand the controller's environment variables in the host, and take a path for a Unix socket.
        if not re.fullmatch(r"[\w.:-]+", host, re.ASCII):
            raise Failure("TunnelFailed", f"{host!r} is neither a host's name nor an IP address.")
        address = f"[{host}]:{port}"
        with self._lock:
            self._open = [channel for channel in self._open if channel.process.poll() is None]
            if self._had_timeout or not self._open:
                self._log_in()
            ahead = None if self._shell.was_silent else self._ahead
            if ahead and ahead.address == address and ahead.process.poll() is None:
                channel, self._ahead = ahead, None
            else:
                channel = _Channel(self._shell, address, [])
            self._open.append(channel)
            if address != self._last_address:
                run_cache.put(self._address_key, address)
                self._last_address = address
        return channel

    def _log_in(self) -> None:
        """Log in to the host.

        If it is down at the task's start, raise HostUnreachable, so that Ansible marks it unreachable. If it goes down
        later, raise NetworkError, so that the request is retried.
        """
        try:
            self._shell.log_in(is_in_doubt=self._had_timeout)
        except HostUnreachable as failure:
            if not self._was_reached:
                raise
            raise NetworkError(f"no SSH connection ({last_lines(failure.msg)})", sent=False) from None
        self._was_reached, self._had_timeout = True, False

    @contextlib.contextmanager
    def _explaining_errors(self, channel_of: Callable[[], _Channel | None], is_connecting: bool) -> Iterator[None]:
        """Replace a socket error with the cause that ssh reports.

        The socket shows only that it was closed. ssh knows why, and whether the server was reached at all.
        """
        try:
            yield
        except socket.timeout:
            self._had_timeout = True
            if channel := channel_of():
                channel.process.kill()
            raise
        except (OSError, HTTPException):
            if (channel := channel_of()) and (words := channel.error()):
                self._raise_unless_opened(channel.address, words)
                if is_connecting:
                    raise NetworkError(f"no SSH connection ({last_lines(words)})", sent=False) from None
            raise

    def _raise_unless_opened(self, address: str, words: str) -> None:
        name, shown = self._shell.name, re.sub(r"^\[([^:]*)\]", r"\1", address)
        if _LOGIN_REFUSED.search(words):
            raise Failure(
                "TunnelFailed",
                f"ssh cannot log in to {name} without a prompt: {last_lines(words)}. With a password or a passphrase, "
                "windlass_ssh_tunnel needs ControlMaster and ControlPersist, which are in Ansible's default ssh_args.",
            )
        is_refused = _REFUSED_OVER_SHARED_CONNECTION in words
        if is_refused:
            with self._lock:
                if address not in self._refusals:
                    self._refusals[address] = self._shell.forwarding_error(address)
            words = self._refusals[address]
        found = _OPEN_FAILED.search(words)
        if found and found["kind"] == "administratively prohibited":
            raise Failure(
                "TunnelFailed",
                f"{name} forbids forwarding to {shown}, which windlass_ssh_tunnel needs. Allow it with "
                "AllowTcpForwarding and PermitOpen in sshd_config, and check the key's options in authorized_keys.",
            )
        if found and _NO_SUCH_NAME.search(found[0]):
            raise Failure("Unreachable", f"{name} cannot resolve {shown}: {found['cause']}. Check the address.")
        if found or is_refused:
            cause = found["cause"] or found["kind"] if found else "a refusal to forward, or to connect"
            raise NetworkError(f"{cause.rstrip('.')}, through {name},", sent=False)
