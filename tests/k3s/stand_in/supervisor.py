"""A server's port: k3s's own endpoints, and the Kubernetes API behind them. Also the way of a node to it."""

import base64
import json
import ssl
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import certificates, server_files, tokens, world
from .world import Fatal


def serve(server, folder, port):
    """`server` has the `cluster` as of its start, and `members`, `save_token` and `answer`."""
    # k3s reads its passwords only when it starts.
    password = server.cluster["password"]
    world.write_private(Path("/run/k3s/accepted-password"), password)

    class Handler(BaseHTTPRequestHandler):
        def route(self):
            credentials = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
            cluster, request = server.cluster, f"{self.command} {self.path}"
            is_server = credentials == f"server:{password}"
            is_node = credentials == f"node:{cluster['agent_password'] or password}"
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if request == "GET /cacerts":
                self.reply(cluster["ca"])
            elif request == "GET /db/info" and (is_server or self.client_address[0] == "127.0.0.1"):
                members = server.members()
                self.reply(json.dumps({"members": members}), 200 if members else 500)
            elif request == "GET /bootstrap" and (is_server or is_node):
                self.reply(json.dumps(cluster))
            elif request == "PUT /v1-k3s/token" and is_server:
                old, cluster["password"] = cluster["password"], json.loads(self.body)["newToken"]
                server_files.write_tokens(cluster, folder)
                server.save_token(old)
                world.record("rotate-token")
                self.reply("")
            elif self.connection.getpeercert():
                server.answer(self)
            else:
                self.send_error(401)

        do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = route

        def reply(self, text, status=200):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_arguments):
            pass

    class Listener(ThreadingHTTPServer):
        def handle_error(self, *_arguments):
            """A client that only looks at the certificate would fill the log."""

    tls = folder / "tls"
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tls / "server-ca.crt")
    context.verify_mode = ssl.CERT_OPTIONAL
    context.load_cert_chain(tls / "serving.crt", tls / "serving.key")
    listener = Listener(("", port), Handler)
    listener.socket = context.wrap_socket(listener.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=listener.serve_forever, daemon=True).start()


def get(options, path, user="server"):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
    )
    credentials = base64.b64encode(f"{user}:{tokens.split(options.one('token'))[1]}".encode()).decode()
    request = urllib.request.Request(options.one("server") + path, headers={"Authorization": f"Basic {credentials}"})
    with opener.open(request, timeout=5) as response:
        return response.read().decode()


def contact(options, exits=False):
    """The hash of the cluster's CA. An agent tries for ever. A server exits, and leaves it to systemd to try again."""
    while True:
        try:
            key = certificates.digest(get(options, "/cacerts"))
            if tokens.split(options.one("token"))[0] in (None, key):
                return key
            print("token CA hash does not match the Cluster CA certificate hash", flush=True)
        except OSError as error:
            if exits:
                raise Fatal(f"failed to get CA certs: {error}") from None
            print(f"failed to get CA certs: {error}", flush=True)
        time.sleep(0.5)
