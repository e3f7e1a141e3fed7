"""Just enough of the supervisor and the Kubernetes API to join it and to list its nodes."""

import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import world

NODES = {"name": "nodes", "singularName": "node", "kind": "Node", "namespaced": False, "verbs": ["get", "list"]}
NO_NETWORK = "container runtime network not ready: reason:NetworkPluginNotReady message:cni plugin not initialized"


def node_object(name, node):
    message = "kubelet is posting ready status" if node["ready"] else NO_NETWORK
    taints = [re.fullmatch(r"(?P<key>[^=]+)(?:=(?P<value>.*))?:(?P<effect>\w+)", taint) for taint in node["taints"]]
    spec = {
        "unschedulable": node["cordoned"],
        "taints": [{key: value for key, value in taint.groupdict().items() if value} for taint in taints],
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "annotations": node["annotations"], "labels": node["labels"]},
        "spec": {key: value for key, value in spec.items() if value},
        "status": {
            "nodeInfo": {"kubeletVersion": node["version"], "bootID": node["boot"]},
            "conditions": [{"type": "Ready", "status": str(node["ready"]), "message": message}],
        },
    }


def node_list(cluster):
    items = [node_object(name, node) for name, node in cluster["nodes"].items()]
    return {"apiVersion": "v1", "kind": "NodeList", "metadata": {}, "items": items}


def serve(key, folder, port):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with world.clusters() as clusters:
                cluster = clusters[key]
            documents = {
                "/api": {"kind": "APIVersions", "versions": ["v1"]},
                "/apis": {"kind": "APIGroupList", "groups": []},
                "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [NODES]},
                "/api/v1/nodes": node_list(cluster),
            }
            path = self.path.partition("?")[0]
            if path != "/cacerts" and not (self.connection.getpeercert() and path in documents):
                self.send_error(404 if self.connection.getpeercert() else 401)
                return
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write((cluster["ca"] if path == "/cacerts" else json.dumps(documents[path])).encode())

        def log_message(self, *_arguments):
            pass

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "server-ca.crt")
    context.verify_mode = ssl.CERT_OPTIONAL
    context.load_cert_chain(folder / "serving.crt", folder / "serving.key")
    server = ThreadingHTTPServer(("", port), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
