import errno
import io
import socket
from types import SimpleNamespace

import pytest
import urllib3

from plugins.module_utils.errors import Failure
from plugins.module_utils.pods.stream import Stream
from tests.integration.support.http_server import serving


class Unroutable(socket.socket):
    def recv(self, *_arguments):
        raise OSError(errno.EHOSTUNREACH, "No route to host")

    send = recv


def test_urllib3_still_has_the_private_original_response():
    """Nothing public gives the bytes that the HTTP parser has read beyond the headers of an upgrade."""
    with serving(lambda _request: (200, b"early")) as url:
        reply = urllib3.request("GET", url, preload_content=False)
        assert reply._original_response.fp.read1() == b"early"
        reply.close()


def test_a_host_that_becomes_unreachable_is_a_lost_stream():
    with Unroutable() as connection:
        buffered = SimpleNamespace(fp=io.BytesIO())
        reply = SimpleNamespace(connection=SimpleNamespace(sock=connection), _original_response=buffered, close=bool)
        with pytest.raises(Failure) as raised:
            Stream(reply, io.BytesIO(b"input"), io.BytesIO(), io.BytesIO()).run(60, 60, "the pod")
    assert raised.value.reason == "StreamLost"
