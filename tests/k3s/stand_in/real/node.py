"""Nodes that keep their state in a real API server, and the loop that is k3s's controllers."""

import base64
import contextlib
import http.client
import json
import ssl
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from .. import api, certificates, machine, membership, server_files, supervisor, tokens, world
from ..world import HOST, Fatal
from . import etcd

API_PORT = 6444
NODES, SECRETS = "/api/v1/nodes", "/api/v1/namespaces/kube-system/secrets"
ETCD_LABEL, ETCD = "node-role.kubernetes.io/etcd", "etcd.k3s.cattle.io"
FINALIZER = "wrangler.cattle.io/managed-etcd-controller"


class Agent:
    def __init__(self, options):
        self.options, url = options, urlsplit(options.one("server"))
        while not hasattr(self, "cluster"):
            supervisor.contact(options)
            try:
                self.cluster = json.loads(supervisor.get(options, "/bootstrap", "node"))
            except OSError as error:
                print(f"Waiting to retrieve agent configuration; server is not ready: {error}", flush=True)
                time.sleep(1)
        self.connect_to(url.hostname, url.port)

    def connect_to(self, host, port):
        self.endpoint, self.context = (host, port), ssl._create_unverified_context()
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "server-ca.crt").write_text(self.cluster["ca"])
            (folder / "server-ca.key").write_text(self.cluster["ca_key"])
            certificates.issue(folder, folder / "own", "/O=system:masters/CN=stand-in")
            self.context.load_cert_chain(folder / "own.crt", folder / "own.key")

    def send(self, method, path, body, headers):
        connection = http.client.HTTPSConnection(*self.endpoint, context=self.context, timeout=120)
        connection.request(method, path, body, headers)
        return connection.getresponse()

    def call(self, method, path, body=None):
        """The object, or None if it is missing or exists already. Anything else is tried again."""
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        while True:
            with contextlib.suppress(OSError), self.send(method, path, body and json.dumps(body), headers) as response:
                if response.status in (404, 409):
                    return None
                if response.status < 300:
                    return response.read() if path == "/readyz" else json.load(response)
            time.sleep(0.3)

    def register(self, name, password):
        secret, data = f"{name}.node-password.k3s", {"hash": base64.b64encode(password.encode()).decode()}
        self.call("POST", SECRETS, {"metadata": {"name": secret}, "data": data})
        if (self.call("GET", f"{SECRETS}/{secret}") or {}).get("data") != data:
            return False
        labels = dict(label.partition("=")[::2] for label in self.options.all("node-label"))
        metadata = {"name": name, "labels": labels, "annotations": {"lab/host": HOST}}
        self.describe(metadata)
        self.call("POST", NODES, {"metadata": metadata}) or self.call(
            "PATCH", f"{NODES}/{name}", {"metadata": metadata}
        )
        return True

    def describe(self, metadata):
        """Add what k3s itself puts on the Node."""

    def report(self, name, version, ready):
        status = {**machine.status(self.options), "conditions": [api.ready_condition(ready)]}
        status["nodeInfo"]["kubeletVersion"] = version
        self.call("PATCH", f"{NODES}/{name}/status", {"status": status})

    def tick(self):
        pass


class Server(Agent):
    def __init__(self, options, folder, _version):
        self.options, self.folder, self.address = options, folder, machine.address(options)
        self.cluster = self._start_etcd()
        own = [self.name, [etcd.peer_url(self.address)]]
        if own not in [[member.get("name"), member["peerURLs"]] for member in etcd.insist("member", "list")["members"]]:
            raise Fatal(f"this server is not a member of the etcd cluster. Expected {own}")
        (folder / "db/reset-flag").unlink(missing_ok=True)
        server_files.check_against(self.cluster, folder)
        server_files.write(self.cluster, options, folder)
        self._start_api_server(folder / "tls")
        supervisor.serve(self, folder, int(options.one("https-listen-port", "6443")))

    def _start_etcd(self):
        options, folder = self.options, self.folder
        has_data = (folder / "db/etcd/member/wal").exists()
        self.name = membership.member_name(options, folder)
        if not has_data and options.one("server"):
            self._join()
        elif has_data or options.is_on("cluster-init"):
            self.etcd = etcd.start(folder, self.name, self.address)
        else:
            raise Fatal("the stand-in has real parts only for etcd")
        if not (cluster := etcd.bootstrap(tokens.server_password(options, folder), self.etcd)):
            etcd.save_bootstrap(cluster := membership.new_cluster(options, folder))
        return cluster

    def _join(self):
        supervisor.contact(self.options, exits=True)
        try:
            cluster, info = (json.loads(supervisor.get(self.options, path)) for path in ("/bootstrap", "/db/info"))
        except OSError as error:
            raise Fatal(f"failed to validate token: {error}") from None
        membership.check_newcomer(self.options, cluster, [member.get("name", "") for member in info["members"]])
        endpoint = ",".join(url for member in info["members"] for url in member.get("clientURLs", []))
        url = etcd.peer_url(self.address)
        added = etcd.insist("member", "add", self.name, "--learner", f"--peer-urls={url}", endpoint=endpoint)
        others = [f"{member['name']}={member['peerURLs'][0]}" for member in info["members"]]
        self.etcd = etcd.start(self.folder, self.name, self.address, "--initial-cluster-state=existing", others=others)
        promote = ["member", "promote", f"{added['member']['ID']:x}", "--write-out=simple"]
        etcd.insist(*promote, endpoint=endpoint, process=self.etcd)

    def _start_api_server(self, tls):
        flags = {
            "advertise-address": self.address,
            "bind-address": "127.0.0.1",
            "client-ca-file": tls / "server-ca.crt",
            "disable-admission-plugins": "TaintNodesByCondition",
            "endpoint-reconciler-type": "none",
            "etcd-servers": "http://127.0.0.1:2379",
            "secure-port": API_PORT,
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": tls / "server-ca.crt",
            "service-account-signing-key-file": tls / "server-ca.key",
            "service-cluster-ip-range": "10.43.0.0/16",
            "tls-cert-file": tls / "serving.crt",
            "tls-private-key-file": tls / "serving.key",
            "watch-cache": "false",
        }
        etcd.spawn("kube-apiserver", self.folder, *(f"--{name}={value}" for name, value in flags.items()))
        self.connect_to("127.0.0.1", API_PORT)
        self.call("GET", "/readyz")

    def describe(self, metadata):
        metadata["labels"].update({"node-role.kubernetes.io/control-plane": "true", ETCD_LABEL: "true"})
        metadata["annotations"].update({f"{ETCD}/node-name": self.name, f"{ETCD}/node-address": self.address})
        metadata["finalizers"] = [FINALIZER]

    def members(self):
        return etcd.members()

    def save_token(self, old):
        etcd.save_bootstrap(self.cluster)
        etcd.insist("del", tokens.storage_key(old))

    def answer(self, request):
        headers = {name: request.headers[name] for name in ("Accept", "Content-Type") if name in request.headers}
        with self.send(request.command, request.path, request.body or None, headers) as response:
            request.send_response(response.status)
            request.send_header("Content-Type", response.headers["Content-Type"])
            request.end_headers()
            while chunk := response.read1():
                request.wfile.write(chunk)

    def tick(self):
        if self.etcd.poll() is not None:
            raise Fatal("this node has been removed from the cluster")
        for node in self.call("GET", NODES)["items"]:
            metadata, path = node["metadata"], f"{NODES}/{node['metadata']['name']}"
            annotations, conditions = metadata.get("annotations", {}), node["status"].get("conditions", [])
            is_deleted = "deletionTimestamp" in metadata
            if is_deleted or annotations.get(f"{ETCD}/remove") == "true":
                is_out = ETCD_LABEL not in metadata.get("labels", {}) or self._remove_member(annotations)
                if is_deleted and is_out:
                    self.call("DELETE", f"{SECRETS}/{metadata['name']}.node-password.k3s")
                    self.call("PATCH", path, {"metadata": {"finalizers": None}})
            elif conditions and conditions[0]["status"] == "True" and not world.is_alive(annotations["lab/host"]):
                self.call("PATCH", f"{path}/status", {"status": {"conditions": [api.ready_condition(False, False)]}})

    def _remove_member(self, annotations):
        named = [annotations.get(f"{ETCD}/node-name"), [etcd.peer_url(annotations.get(f"{ETCD}/node-address"))]]
        members = etcd.insist("member", "list")["members"]
        found = [member for member in members if [member.get("name"), member["peerURLs"]] == named]
        return all(etcd.ctl("member", "remove", f"{member['ID']:x}") for member in found)
