"""Nodes whose etcd and API server are only entries in the lab's shared file."""

import json
import socket
import time

from . import api, machine, membership, server_files, sqlite, supervisor, world
from .world import HOST, Fatal


class Agent:
    def __init__(self, options):
        self.options, self.key = options, membership.as_agent(options)
        self.cluster = self.now()

    def now(self):
        with world.clusters() as clusters:
            return clusters[self.key]

    def register(self, name, password):
        new = {"host": HOST, "password": password, "version": "", "ready": False, "cordoned": False, "annotations": {}}
        new.update(status={"nodeInfo": {}}, labels={}, taints=self.options.all("node-taint"))
        with world.clusters() as clusters:
            node = clusters[self.key]["nodes"].setdefault(name, new)
            if node.setdefault("password", password) != password:
                return False
            node["host"] = HOST
            node["labels"].update(label.partition("=")[::2] for label in self.options.all("node-label"))
            self.describe(node)
        return True

    def describe(self, node):
        """Add what k3s itself puts on the Node."""

    def report(self, name, version, ready):
        with world.clusters() as clusters:
            clusters[self.key]["nodes"][name].update(version=version, status=machine.status(self.options), ready=ready)

    def tick(self):
        pass


class Server(Agent):
    def __init__(self, options, folder, version):
        self.options, self.folder, self.key = options, folder, membership.as_server(options, folder)
        self.held = [world.hold("etcd")]
        self.cluster = self.now()
        server_files.check_against(self.cluster, folder)
        server_files.write(self.cluster, options, folder)
        if self.cluster["datastore"] == "sqlite":
            sqlite.start(folder, self.cluster, version)
        if self.cluster["datastore"] == "etcd":
            self._start_member()
        while not world.has_quorum(self.now()):
            print("Failed to get etcd status: no leader", flush=True)
            time.sleep(0.3)
        supervisor.serve(self, folder, int(options.one("https-listen-port", "6443")))
        self.held.append(world.hold("api"))

    def _start_member(self):
        (self.folder / "db/etcd/member/wal").mkdir(parents=True, exist_ok=True)
        own = {"name": membership.member_name(self.options, self.folder), "address": machine.address(self.options)}
        with world.clusters() as clusters:
            self.member = clusters[self.key]["peers"].setdefault(HOST, own)
        if self.member != own:
            raise Fatal(f"this server is a not a member of the etcd cluster. Found {self.member}, expect {own}")
        self.held.append(socket.create_server(("", 2380), backlog=4096))

    def describe(self, node):
        node["labels"]["node-role.kubernetes.io/control-plane"] = "true"
        if self.cluster["datastore"] == "etcd":
            node["labels"]["node-role.kubernetes.io/etcd"] = "true"
            node["annotations"].update({f"etcd.k3s.cattle.io/node-{key}": value for key, value in self.member.items()})

    def members(self):
        cluster = self.now()
        if cluster["datastore"] != "etcd" or not world.has_quorum(cluster):
            return []
        peers = [cluster["peers"][host] for host in cluster["members"] if host in cluster["peers"]]
        return [{"name": peer["name"], "peerURLs": [f"https://{peer['address']}:2380"]} for peer in peers]

    def save_token(self, _old):
        with world.clusters() as clusters:
            clusters[self.key]["password"] = self.cluster["password"]
        if self.cluster["datastore"] == "sqlite":
            sqlite.save_bootstrap(sqlite.connect(self.folder), self.cluster)

    def answer(self, request):
        if document := api.documents(self.now()).get(request.path.partition("?")[0]):
            request.reply(json.dumps(document))
        else:
            request.send_error(404)
