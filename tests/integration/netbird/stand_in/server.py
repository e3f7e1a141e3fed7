"""Requests, faults and the store."""

import itertools
import json
import re
import threading
from urllib.parse import unquote

from tests.integration.netbird.stand_in import clients
from tests.integration.netbird.stand_in.kinds import KINDS
from tests.integration.netbird.stand_in.validation import Refusal, require

TOKEN = "nbp_" + "s3cretT0ken" * 3 + "abc"


class NetBird:
    def __init__(self):
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._faults = []
        self._delayed = None
        self.requests = []
        # Fields that this server is too old to know.
        self.unsupported = ()
        self.store = {path: {} for path in KINDS}
        self.all = self.add("groups", name="All", peers=[], resources=[])

    def add(self, path, **fields):
        identifier = fields.setdefault("id", f"d{next(self._numbers):019}")
        self.store[path][identifier] = fields
        return identifier

    def enrol(self, name, **fields):
        flags = dict.fromkeys(("ssh_enabled", "login_expiration_enabled", "inactivity_expiration_enabled"), False)
        known = {"hostname": name, "ip": f"100.64.0.{len(self.store['peers']) + 1}", "user_id": "", "groups": None}
        peer = self.add("peers", name=name, connected=True, **{**known, **flags, **fields})
        self.store["groups"][self.all]["peers"].append(peer)
        return peer

    def inject(self, pattern, action, times=1):
        """A reply, or: reset (never handled), lose (handled, not answered), delay (handled before the next POST)."""
        self._faults.append([pattern, action, times])

    def heal(self):
        self._faults.clear()

    @property
    def writes(self):
        return [line for line in self.requests if not line.startswith("GET")]

    def __call__(self, call):
        with self._lock:
            self.requests.append(line := f"{call.method} {call.target}")
            fault = next((fault for fault in self._faults if fault[2] and re.search(fault[0], line)), [None, None, 1])
            fault[2] -= 1
            if self._delayed and call.method == "POST":
                self._answer(self._delayed)
                self._delayed = None
            if fault[1] == "delay":
                self._delayed = call
            if isinstance(fault[1], int):
                return fault[1], {"message": "injected fault", "code": fault[1]}
            if fault[1] in (None, "lose"):
                reply = self._answer(call)
                return None if fault[1] else reply
            return fault[1] if isinstance(fault[1], tuple) else None

    def granted(self, peer):
        return clients.granted(self.store, peer)

    def logins(self, peer, target):
        return clients.logins(self.store, peer, target)

    def resolve(self, peer, name):
        return clients.resolve(self.store, peer, name)

    def expire(self, peer):
        """What happens to an ephemeral peer that has been away for ten minutes."""
        KINDS["peers"](self, "peers", None).handle("DELETE", peer, None)

    def _answer(self, call):
        found = re.fullmatch(f"/api/({'|'.join(sorted(self.store, reverse=True))})(?:/([^/?|]+))?", call.target)
        nested = re.fullmatch("/api/(networks|dns/zones)/([^/?|]+)/(re\\w+s|routers)(?:/([^/?|]+))?", call.target)
        try:
            if call.target == "/enrol":
                return 200, self.enrol_by_key(**json.loads(call.body))
            if call.target.startswith("/peer/"):
                require(call.target.removeprefix("/peer/") in self.store["peers"], 403, "peer is not registered")
                return 200, {}
            if not (found or nested):
                return 404, b"404 page not found\n"
            scheme, _space, token = call.headers.get("Authorization", "").partition(" ")
            require(scheme.lower() in ("token", "bearer") and re.fullmatch(r"nbp_\w{36}", token), 401, "token invalid")
            require(token == TOKEN, 404, "invalid token: pat: 0a1b not found")
            parent, path, identifier = (
                (nested[2], f"{nested[1]}/{nested[3]}", nested[4]) if nested else (None, *found.groups())
            )
            return 200, KINDS[path](self, path, parent).handle(call.method, unquote(identifier or ""), call.body)
        except Refusal as refusal:
            return refusal.args[0], {"message": refusal.args[1], "code": refusal.args[0]}

    def enrol_by_key(self, key, hostname):
        """In place of the gRPC call by which a real client does it."""
        keys = KINDS["setup-keys"](self, "setup-keys", None)
        stored = next((found for found in keys.objects.values() if found["key"] == key), None)
        require(stored and keys.shown(stored)["valid"], 404, "couldn't add peer: setup key is invalid")
        stored["used_times"] += 1
        peer = self.enrol(hostname, ephemeral=stored["ephemeral"])
        for group in stored["auto_groups"]:
            self.store["groups"][group]["peers"].append(peer)
        return peer
