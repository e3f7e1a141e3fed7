"""Requests to k3s's own endpoints on a server's port, made on that server."""

from __future__ import annotations

import contextlib
import json
import re
import socket
import ssl
from base64 import b64encode
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from ..errors import Failure
from ..http.retry import Deadline
from ..text import join_some
from . import datastore, system
from .layout import KUBECONFIG, Layout, configuration_text
from .schema import MemberFacts
from .tokens import hash_of, password_of

REQUEST_SECONDS = 15
CONNECT_SECONDS = 2


@dataclass(frozen=True)
class K3sSupervisor:
    """A client of the k3s supervisor API on the server that this code runs on."""

    layout: Layout

    def members(self) -> list[MemberFacts]:
        """Return etcd's members. A member `answers` if its peer port accepts a connection from this server."""
        found: list[MemberFacts] = []
        for member in json.loads(self._request("GET", "/db/info"))["members"]:
            peer = urlsplit(member["peerURLs"][0])
            address = str(peer.hostname)
            answers = _answers(address, int(peer.port or 0))
            found.append(
                {
                    "name": member.get("name", ""),
                    "address": address,
                    "votes": not member.get("isLearner"),
                    "answers": answers,
                }
            )
        return found

    def wait_until_safe_to_stop(self, deadline: Deadline) -> None:
        """Wait until etcd would keep its quorum without this server, or raise NoQuorum.

        A member may have gone down since the plan was made. If no member is down, this does not wait.
        """

        def attempt() -> None:
            voters = [member for member in self.members() if member["votes"]]
            down = [member["name"] for member in voters if not member["answers"]]
            if down and len(voters) - len(down) - 1 <= len(voters) / 2:
                raise Failure("NoQuorum", f"With {join_some(down)} down, a restart of this server would stop etcd.")

        # After the last restart, etcd may still be electing a leader.
        system.retrying(attempt, deadline)

    def rotate_token(self, token: str, deadline: Deadline) -> None:
        """Rotate the server token, and wait until the datastore has the new one.

        This sends the same request as `k3s token rotate`, which takes the new token only on its command line.
        """
        self._request("PUT", "/v1-k3s/token", json.dumps({"newToken": password_of(token)}), deadline.remaining)
        while datastore.live_token_hash(self.layout) not in (None, hash_of(token)):
            if not deadline.pause():
                raise Failure("CommandFailed", "k3s took the new token, but its datastore still has the old one.")

    def served_certificate(self) -> str | None:
        """Return the PEM certificate that the server's port presents, or None if it cannot be fetched.

        k3s keeps this certificate in a Secret. It is only read here, so it need not be valid.
        """
        context, url = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), urlsplit(self._url)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with (
            contextlib.suppress(OSError),
            socket.create_connection((url.hostname, int(url.port or 0)), CONNECT_SECONDS) as connection,
            context.wrap_socket(connection) as secured,
        ):
            return ssl.DER_cert_to_PEM_cert(secured.getpeercert(binary_form=True) or b"")
        return None

    @property
    def _url(self) -> str:
        """The supervisor's URL, from the address that the running server has written into its kubeconfig."""
        local = re.search(r"server: (https://\S+):(\d+)", system.read_text(KUBECONFIG))
        address, port = local.groups() if local else ("https://127.0.0.1", "6443")
        own_ports = re.findall(r"^[^#\n]*supervisor[-_]port\W+(\d+)", configuration_text(), re.MULTILINE)
        return f"{address}:{own_ports[-1] if own_ports else port}"

    def _request(self, method: str, path: str, body: str | None = None, timeout: float = REQUEST_SECONDS) -> bytes:
        """Send a request from loopback, where /db/info needs no token, and return the response's body.

        After a rotation, the server accepts only the old token.
        """
        url, login = urlsplit(self._url), f"server:{password_of(system.read_text(self.layout.token))}"
        source = ("::1" if ":" in str(url.hostname) else "127.0.0.1", 0)
        try:
            context = ssl.create_default_context(cafile=f"{self.layout.server_dir}/tls/server-ca.crt")
            connection = HTTPSConnection(url.netloc, timeout=timeout, source_address=source, context=context)
            with contextlib.closing(connection):
                connection.request(method, path, body, {"Authorization": f"Basic {b64encode(login.encode()).decode()}"})
                response = connection.getresponse()
                if response.status != HTTPStatus.OK:
                    raise HTTPException(f"HTTP {response.status}")
                return response.read()
        except (OSError, HTTPException) as error:
            raise Failure("CommandFailed", f"k3s did not answer {method} {path}: {error}.") from None


def _answers(address: str, port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((address, port), CONNECT_SECONDS):
        return True
    return False
