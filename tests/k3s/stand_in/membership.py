"""Which cluster a starting node belongs to, and whether that lets it in."""

import secrets
import time

from . import certificates, flags, machine, sqlite, supervisor, tokens, world
from .tokens import split
from .world import HOST, Fatal

JOIN_SECONDS = 0.5


def as_server(options, folder):
    pinned, password = split(options.one("token"))[0], tokens.server_password(options, folder)
    endpoint, has_etcd = options.one("datastore-endpoint"), (folder / "db/etcd/member").exists()
    stored = sqlite.bootstrap(folder, password) if not has_etcd and (folder / "db/state.db").exists() else None
    if not (has_etcd or stored or endpoint) and options.one("server"):
        return _join(options, folder)
    with world.clusters() as clusters:
        if stored:
            key = certificates.digest(stored["ca"])
            clusters[key].update(password=stored["password"], datastore="sqlite", members=[HOST], peers={})
        elif has_etcd:
            key = certificates.digest((folder / "tls/server-ca.crt").read_text())
        else:
            key = next((key for key, found in clusters.items() if endpoint and found["endpoint"] == endpoint), None)
        if not key:
            return _found(clusters, options, folder)
        cluster = clusters[key]
        if not password:
            raise Fatal("token is required to join a cluster")
        if password != cluster["password"] or pinned not in (None, key):
            raise Fatal(tokens.WRONG)
        if cluster["datastore"] == "sqlite" and options.is_on("cluster-init"):
            _migrate(cluster, folder)
        if cluster["datastore"] == "etcd" and HOST not in cluster["members"]:
            raise Fatal("this node has been removed from the cluster")
        if options.is_on("secrets-encryption") and "secrets-encryption" not in cluster["agreed"]:
            raise Fatal("failed to open the encryption configuration: no such file or directory")
        if (split(options.one("agent-token"))[1] or None) != cluster["agent_password"]:
            raise Fatal("server/cred/passwd newer than datastore and could cause a cluster outage")
        cluster["agreed"] = agreed(options)
        return key


def _migrate(cluster, folder):
    """The copy is tried once. A later start finds etcd initialized, and serves it empty."""
    cluster["datastore"] = "etcd"
    if (folder / "db/etcd/member").exists():
        cluster["uid"] = secrets.token_hex(8)
        return
    (folder / "db/etcd/member/wal").mkdir(parents=True)
    if world.has_fault("migration"):
        raise Fatal("failed to migrate content from sqlite to etcd")
    (folder / "db/state.db").rename(folder / "db/state.db.migrated")


def as_agent(options):
    key, password = supervisor.contact(options), split(options.one("token"))[1]
    while True:
        with world.clusters() as clusters:
            cluster = clusters[key]
            if password in (cluster["password"], cluster["agent_password"]) and world.has_quorum(cluster):
                return key
        print("Waiting to retrieve agent configuration; server is not ready: 401 Unauthorized", flush=True)
        time.sleep(1)


def new_cluster(options, folder):
    pinned, password = split(options.one("token"))
    if pinned:
        raise Fatal("failed to normalize server token; must be in format K10<CA-HASH>::<USERNAME>:<PASSWORD>")
    world.record("found")
    return {
        **certificates.new_authority(folder / "tls"),
        "password": password or secrets.token_hex(16),
        "agent_password": split(options.one("agent-token"))[1] or None,
        "agreed": agreed(options),
    }


def _found(clusters, options, folder):
    cluster, endpoint = new_cluster(options, folder), options.one("datastore-endpoint")
    datastore = "external" if endpoint else "etcd" if options.is_on("cluster-init") else "sqlite"
    cluster.update(datastore=datastore, endpoint=endpoint, members=[HOST], peers={}, nodes={}, uid=secrets.token_hex(8))
    clusters[key := certificates.digest(cluster["ca"])] = cluster
    return key


def _join(options, folder):
    key = supervisor.contact(options, exits=True)
    with world.hold("learner"):
        time.sleep(JOIN_SECONDS)
        while not _add_member(key, options):
            print("Waiting for other members to finish joining etcd cluster: unhealthy cluster", flush=True)
            time.sleep(1)
        (folder / "db/etcd/member").mkdir(parents=True)
    return key


def _add_member(key, options):
    with world.clusters() as clusters:
        cluster = clusters[key]
        if any(path.stem != HOST and world.holds(path.stem, "learner") for path in world.LAB.glob("*.learner")):
            world.record("clash")
            raise Fatal("etcdserver: too many learner members in cluster")
        if cluster["datastore"] != "etcd" or not world.has_quorum(cluster):
            raise Fatal("failed to join: etcd is disabled or has no quorum")
        if split(options.one("token"))[1] != cluster["password"]:
            raise Fatal(f"failed to validate token {options.one('token')}: not authorized")
        check_newcomer(options, cluster, [peer["name"] for peer in cluster["peers"].values()])
        if is_healthy := all(world.holds(host, "etcd") for host in cluster["members"]):
            cluster["members"].append(HOST)
        return is_healthy


def check_newcomer(options, cluster, member_names):
    if cluster["agreed"] != agreed(options):
        raise Fatal("critical configuration value mismatch between servers")
    if machine.base_name(options) in [name.rpartition("-")[0] for name in member_names]:
        raise Fatal("duplicate node name found, please use a unique name for this node")


def member_name(options, folder, renew=False):
    if renew or not (folder / "db/etcd/name").exists():
        world.write_private(folder / "db/etcd/name", f"{machine.base_name(options)}-{secrets.token_hex(4)}")
    return (folder / "db/etcd/name").read_text()


def agreed(options):
    return {name: options[name] for name in flags.MUST_MATCH & set(options)}
