import errno
import io
import socket
from types import SimpleNamespace

import pytest

from plugins.module_utils.errors import Failure
from plugins.module_utils.pods.stream import Stream


class Unroutable(socket.socket):
    def recv(self, *_arguments):
        raise OSError(errno.EHOSTUNREACH, "No route to host")

    send = recv


def test_a_host_that_becomes_unreachable_is_a_lost_stream():
    with Unroutable() as connection:
        buffered = SimpleNamespace(fp=io.BytesIO())
        reply = SimpleNamespace(connection=SimpleNamespace(sock=connection), _original_response=buffered, close=bool)
        with pytest.raises(Failure) as raised:
            Stream(reply, io.BytesIO(b"input"), io.BytesIO(), io.BytesIO()).run(60, 60, "the pod")
    assert raised.value.reason == "StreamLost"
