"""Which cluster a starting node belongs to, and whether that lets it in."""

import re
import secrets
import ssl
import time
import urllib.request

from . import certificates, flags, world
from .world import HOST, Fatal

JOIN_SECONDS = 0.5


def split(token):
    """The hash of the CA, if the token pins one, and the password."""
    if not token.startswith("K10"):
        return None, token
    found = re.fullmatch(r"K10([0-9a-f]{64})::(?:server|node):(.+)", token)
    if not found:
        raise Fatal("invalid token format")
    return found[1], found[2]


def as_server(options, folder):
    pinned, password = split(options.one("token"))
    endpoint, own = options.one("datastore-endpoint"), folder / "tls/server-ca.crt"
    is_new = not (folder / "db/etcd/member").exists() and not (folder / "db/state.db").exists()
    if is_new and options.one("server") and not endpoint:
        return _join(options, folder)
    with world.clusters() as clusters:
        if is_new:
            key = next((key for key, found in clusters.items() if endpoint and found["endpoint"] == endpoint), None)
        else:
            key = certificates.digest(own.read_text())
        if not key:
            return _found(clusters, options, folder)
        cluster = clusters[key]
        if not password and not own.exists():
            raise Fatal("token is required to join a cluster")
        if (password and password != cluster["password"]) or pinned not in (None, key):
            raise Fatal("bootstrap data already found and encrypted with different token")
        if cluster["datastore"] == "sqlite" and options.is_on("cluster-init"):
            cluster["datastore"] = "etcd"
            (folder / "db/state.db").rename(folder / "db/state.db.migrated")
        if cluster["datastore"] == "etcd" and HOST not in cluster["members"]:
            raise Fatal("this node has been removed from the cluster")
        if options.is_on("secrets-encryption") and "secrets-encryption" not in cluster["agreed"]:
            raise Fatal("failed to open the encryption configuration: no such file or directory")
        if (split(options.one("agent-token"))[1] or None) != cluster["agent_password"]:
            raise Fatal("server/cred/passwd newer than datastore and could cause a cluster outage")
        cluster["agreed"] = _agreed(options)
        return key


def as_agent(options):
    key, password = _contact(options), split(options.one("token"))[1]
    while True:
        with world.clusters() as clusters:
            if password in (clusters[key]["password"], clusters[key]["agent_password"]) and world.has_quorum(
                clusters[key]
            ):
                return key
        print("Waiting to retrieve agent configuration; server is not ready: 401 Unauthorized", flush=True)
        time.sleep(1)


def _found(clusters, options, folder):
    pinned, password = split(options.one("token"))
    if pinned:
        raise Fatal("failed to normalize server token; must be in format K10<CA-HASH>::<USERNAME>:<PASSWORD>")
    authority, endpoint = certificates.new_authority(folder / "tls"), options.one("datastore-endpoint")
    key = certificates.digest(authority["ca"])
    clusters[key] = {
        **authority,
        "password": password or secrets.token_hex(16),
        "agent_password": split(options.one("agent-token"))[1] or None,
        "datastore": "external" if endpoint else "etcd" if options.is_on("cluster-init") else "sqlite",
        "endpoint": endpoint,
        "agreed": _agreed(options),
        "members": [HOST],
        "nodes": {},
    }
    world.record("found")
    return key


def _join(options, folder):
    key = _contact(options, exits=True)
    with world.hold("learner"):
        time.sleep(JOIN_SECONDS)
        with world.clusters() as clusters:
            cluster = clusters[key]
            if any(path.stem != HOST and world.holds(path.stem, "learner") for path in world.LAB.glob("*.learner")):
                world.record("clash")
                raise Fatal("etcdserver: too many learner members in cluster")
            if cluster["datastore"] != "etcd" or not world.has_quorum(cluster):
                raise Fatal("failed to join: etcd is disabled or has no quorum")
            if split(options.one("token"))[1] != cluster["password"]:
                raise Fatal(f"failed to validate token {options.one('token')}: not authorized")
            if cluster["agreed"] != _agreed(options):
                raise Fatal("critical configuration value mismatch between servers")
            if HOST in cluster["members"]:
                raise Fatal("duplicate node name found, please use a unique name for this node")
            cluster["members"].append(HOST)
            (folder / "db/etcd/member").mkdir(parents=True)
    return key


def _contact(options, exits=False):
    """An agent tries for ever. A server exits, and leaves it to systemd to try again."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
    )
    while True:
        try:
            with opener.open(f"{options.one('server')}/cacerts", timeout=2) as response:
                key = certificates.digest(response.read().decode())
            if split(options.one("token"))[0] in (None, key):
                return key
            print("token CA hash does not match the Cluster CA certificate hash", flush=True)
        except OSError as error:
            if exits:
                raise Fatal(f"failed to get CA certs: {error}") from None
            print(f"failed to get CA certs: {error}", flush=True)
        time.sleep(0.5)


def _agreed(options):
    return {name: options[name] for name in flags.MUST_MATCH & set(options)}
