"""What the stand-ins of one lab share through /lab: their clusters' state, who is alive, faults and a log."""

import contextlib
import fcntl
import json
import threading
import time
from pathlib import Path

LAB = Path("/lab")
PROGRAMS = Path("/programs")
# Not the kernel's hostname, which a test may change.
HOST = _NAME_FILE.read_text().strip() if (_NAME_FILE := Path("/etc/hostname")).exists() else ""
# How long a Node stays Ready after its k3s has ended.
GRACE_SECONDS = 8


class Fatal(Exception):
    pass


@contextlib.contextmanager
def clusters():
    """By the hash of their CA. Changes are saved unless the block raises."""
    with (LAB / "clusters.json").open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        state = json.loads(file.read() or "{}")
        yield state
        file.truncate(0)
        file.write(json.dumps(state))


def hold(what):
    """True for this host until the returned file is closed or the process ends, however it does."""
    file = (LAB / f"{HOST}.{what}").open("w")
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def holds(host, what):
    with (LAB / f"{host}.{what}").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def has_quorum(cluster):
    members = cluster["members"]
    return cluster["datastore"] != "etcd" or sum(holds(host, "etcd") for host in members) > len(members) / 2


def beat():
    """Show that this host's k3s lives, for as long as it does."""

    def keep_touching():
        with hold("alive"):
            while True:
                time.sleep(1)
                (LAB / f"{HOST}.alive").touch()

    (LAB / f"{HOST}.alive").touch()
    threading.Thread(target=keep_touching, daemon=True).start()


def is_alive(host):
    return holds(host, "alive") or time.time() - (LAB / f"{host}.alive").stat().st_mtime < GRACE_SECONDS


def has_real_parts():
    return (LAB / "real-parts").exists()


def has_fault(name):
    return (LAB / f"{HOST}.fault-{name}").exists()


def record(event, **details):
    with (LAB / "events").open("a") as file:
        file.write(json.dumps({"host": HOST, "event": event, **details}) + "\n")


def write_private(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(text)
