"""The SQLite datastore: a real database in WAL mode, with kine's table and a writer that never rests."""

import json
import sqlite3
import threading
import time

from . import tokens
from .world import Fatal


def connect(folder):
    (folder / "db").mkdir(parents=True, exist_ok=True)
    (folder / "db/state.db").touch(0o600)
    database = sqlite3.connect(folder / "db/state.db", isolation_level=None, timeout=30, check_same_thread=False)
    try:
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA wal_autocheckpoint=0;"
            "CREATE TABLE IF NOT EXISTS kine (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, deleted INTEGER, value)"
        )
    except sqlite3.DatabaseError as error:
        raise Fatal(f"failed to open state.db: {error}") from None
    return database


def put(database, name, value="", deleted=False):
    database.execute("INSERT INTO kine (name, deleted, value) VALUES (?, ?, ?)", (name, deleted, json.dumps(value)))


def under(database, prefix):
    rows = database.execute("SELECT name, deleted, value FROM kine WHERE name LIKE ? ORDER BY id", (f"{prefix}%",))
    latest = {name: None if deleted else value for name, deleted, value in rows}
    return {name: json.loads(value) for name, value in latest.items() if value is not None}


def bootstrap(folder, password):
    """What the database knows of its cluster, or None if it is empty."""
    stored = under(connect(folder), "/bootstrap/")
    if stored and tokens.storage_key(password) not in stored:
        raise Fatal(tokens.WRONG)
    return next(iter(stored.values()), None)


def save_bootstrap(database, cluster):
    key = tokens.storage_key(cluster["password"])
    put(database, key, {name: cluster[name] for name in ("ca", "password")})
    for other in set(under(database, "/bootstrap/")) - {key}:
        put(database, other, deleted=True)


def start(folder, cluster, version):
    database, minor = connect(folder), int(version.split(".")[1])
    if under(database, "/minor").get("/minor", minor) > minor:
        raise Fatal("the datastore holds objects of a newer Kubernetes")
    put(database, "/minor", minor)
    save_bootstrap(database, cluster)

    def renew_lease():
        while True:
            put(database, "/registry/leases/kube-system/k3s")
            time.sleep(0.5)

    threading.Thread(target=renew_lease, daemon=True).start()
