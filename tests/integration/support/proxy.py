"""Loopback proxies in front of the test cluster: one that injects faults, and ordinary CONNECT and SOCKS proxies."""

import asyncio
import contextlib
import json
import re
import socket
import ssl
import threading
import time
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit


@dataclass
class Fault:
    pattern: str
    action: object
    times: float


@dataclass
class Answer:
    """A gateway's own reply, in JSON or bytes. With `forwarded`, it takes the place of the server's."""

    status: int
    content: object
    forwarded: bool = False


class Server:
    def __init__(self, upstream, tls=None):
        self.upstream = urlsplit(upstream)
        self.requests = []
        self.connections = 0
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._accept, "127.0.0.1", 0, ssl=tls))
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def close(self):
        async def finish():
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for other in others:
                other.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def seen(self, pattern):
        return [request for request in self.requests if re.search(pattern, request)]

    async def _accept(self, reader, writer):
        self.connections += 1
        with contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await self._serve(reader, writer)
        writer.transport.abort()


async def _pump(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()


async def _until_first_ends(*coroutines):
    tasks = [asyncio.ensure_future(coroutine) for coroutine in coroutines]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for running in tasks:
            running.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Tunnel(Server):
    """Connects to the test cluster and nowhere else. `requests` holds each CONNECT with its headers."""

    async def _serve(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        self.requests.append(head)
        if head.startswith(f"CONNECT {self.upstream.netloc} "):
            far_reader, far_writer = await asyncio.open_connection(self.upstream.hostname, self.upstream.port)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await _until_first_ends(_pump(reader, far_writer), _pump(far_reader, writer))
            far_writer.close()


class Distant(Server):
    """Passes bytes on after half a round trip each way. Connecting takes a whole one."""

    round_trip = 0.04

    async def _serve(self, reader, writer):
        async def delayed(source, sink):
            while data := await source.read(65536):
                self._loop.call_later(self.round_trip / 2, sink.write, data)

        await asyncio.sleep(self.round_trip)
        far_reader, far_writer = await asyncio.open_connection(self.upstream.hostname, self.upstream.port)
        await _until_first_ends(delayed(reader, far_writer), delayed(far_reader, writer))
        await asyncio.sleep(self.round_trip)
        far_writer.close()


class Socks(Server):
    """SOCKS5 with a login, to the test cluster and nowhere else. `requests` holds each login and destination."""

    async def _serve(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        assert await reader.readexactly(1) == b"\x05"
        assert 2 in await counted()
        writer.write(b"\x05\x02")
        await reader.readexactly(1)
        login = (await counted()).decode(), (await counted()).decode()
        writer.write(b"\x01\x01" if login[1] == "wrong" else b"\x01\x00")
        is_name = (await reader.readexactly(4))[3] == 3
        host = (await counted()).decode() if is_name else socket.inet_ntoa(await reader.readexactly(4))
        port = int.from_bytes(await reader.readexactly(2), "big")
        self.requests.append((*login, f"{host}:{port}"))
        if f"{host}:{port}" == self.upstream.netloc:
            far_reader, far_writer = await asyncio.open_connection(host, port)
            writer.write(b"\x05\x00\x00\x01" + bytes(6))
            await _until_first_ends(_pump(reader, far_writer), _pump(far_reader, writer))
            far_writer.close()


class FaultProxy(Server):
    """Plain HTTP in, the administrator's TLS out. `requests` holds lines such as "GET /api/v1".

    `admits` is asked about each request's bearer token.
    """

    def __init__(self, upstream, ca, certificate, key, tls=None):
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(ca)
        self._tls.load_cert_chain(certificate, key)
        self._faults = []
        self.admits = lambda _token: True
        self.flows_until = b""
        self.latency = self._down_until = 0
        super().__init__(upstream, tls)

    def inject(self, pattern, action, times=1):
        """`action` is a status, an Answer or raw bytes, None to let it through, a function to call first, or a word.

        reset, silence: the server never sees the request. lose: it does, and the reply is dropped.
        outage: this request and all others are reset for five seconds. short, stuck: a reply ends or stops half way.
        cut, stall: the reply flows for a second, and until it has held `flows_until`.
        expire: a watch is told that its version is gone.
        legacy: the request goes without its Accept header, as if the server had no aggregated discovery.
        """
        self._faults.append(Fault(pattern, action, times))

    def unused_faults(self):
        return [fault for fault in self._faults if fault.times]

    def reset(self):
        self._faults = []

    def _action_for(self, line):
        if time.monotonic() < self._down_until:
            return "reset"
        for fault in self._faults:
            if fault.times > 0 and re.search(fault.pattern, line):
                fault.times -= 1
                self._down_until = time.monotonic() + 5 if fault.action == "outage" else 0
                return fault.action
        return None

    async def _serve(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection(
            self.upstream.hostname, self.upstream.port, ssl=self._tls
        )
        replies = {"flowing": True, "lose": False, "instead": b"", "enough": asyncio.Event()}

        async def relay_replies():
            while (data := await far_reader.read(65536)) and not replies["lose"]:
                if replies["flowing"]:
                    writer.write(data)
                    await writer.drain()
                if self.flows_until in data:
                    replies["enough"].set()
            writer.write(replies["instead"])
            await writer.drain()

        try:
            await _until_first_ends(self._relay_requests(reader, writer, far_writer, replies), relay_replies())
        finally:
            far_writer.transport.abort()

    async def _relay_requests(self, reader, writer, far_writer, replies):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", head)
            body = await reader.readexactly(int(length[1])) if length else b""
            line = unquote(head.decode().partition(" HTTP/")[0])
            self.requests.append(line)
            await asyncio.sleep(self.latency)
            token = re.search(r"Authorization: Bearer (\S+)", head.decode())
            action = self._action_for(line) if self.admits(token and token[1]) else 401
            if callable(action):
                await asyncio.to_thread(action)
            if action in ("short", "stuck"):
                writer.write(_reply(200, {"items": []})[:-5])
                await writer.drain()
            if action in ("reset", "outage", "short", "silence", "stuck"):
                await reader.read(-1 if action in ("silence", "stuck") else 0)
                return
            if action == "expire":
                writer.write(_reply(200, {"type": "ERROR", "object": _status(410)}))
            elif isinstance(action, bytes):
                writer.write(action)
            elif isinstance(action, int):
                writer.write(_reply(action, _status(action)))
            elif isinstance(action, Answer) and not action.forwarded:
                writer.write(_reply(action.status, action.content))
            else:
                replies["lose"] = action == "lose" or isinstance(action, Answer)
                if isinstance(action, Answer):
                    replies["instead"] = _reply(action.status, action.content, "Connection: close\r\n")
                far_writer.write((re.sub(rb"Accept: .*\r\n", b"", head) if action == "legacy" else head) + body)
                if action in ("cut", "stall"):
                    await asyncio.sleep(1)
                    await replies["enough"].wait()
                    replies["flowing"] = False
                    await reader.read(-1 if action == "stall" else 0)
                    return
                if b"Upgrade: websocket" in head:
                    await _pump(reader, far_writer)
                    return


def _status(code):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "injected fault", "code": code}


def _reply(code, body, headers=""):
    content = body if isinstance(body, bytes) else f"{json.dumps(body)}\n".encode()
    headers += f"Content-Type: {'text/html' if content.startswith(b'<') else 'application/json'}\r\n"
    return f"HTTP/1.1 {code} Injected\r\n{headers}Content-Length: {len(content)}\r\n\r\n".encode() + content
