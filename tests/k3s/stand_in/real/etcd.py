"""A real etcd member, without TLS, and the bootstrap data in it."""

import base64
import json
import subprocess
import time

from .. import tokens
from ..world import PROGRAMS, Fatal


def spawn(program, folder, *arguments):
    """k3s embeds these programs, so they end when it does."""
    with (folder / f"{program}.log").open("w") as log:
        command = ["env", "-u", "NOTIFY_SOCKET", "setpriv", "--pdeathsig=KILL", PROGRAMS / program, *arguments]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def identity(name, address, others=()):
    peers = ",".join([*others, f"{name}={peer_url(address)}"])
    return [f"--name={name}", f"--initial-advertise-peer-urls={peer_url(address)}", f"--initial-cluster={peers}"]


def peer_url(address):
    return f"http://{address}:2380"


def start(folder, name, address, *flags, others=()):
    urls = [f"--listen-peer-urls={peer_url(address)}", f"--advertise-client-urls=http://{address}:2379"]
    urls += ["--listen-client-urls=http://0.0.0.0:2379"]
    timing = ["--heartbeat-interval=300", "--election-timeout=3000"]
    return spawn(
        "etcd", folder, f"--data-dir={folder}/db/etcd", *identity(name, address, others), *urls, *timing, *flags
    )


def ctl(*arguments, endpoint="http://127.0.0.1:2379"):
    """The answer, or None if it fails."""
    command = [PROGRAMS / "etcdctl", f"--endpoints={endpoint}", "--write-out=json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(done.stderr.strip().splitlines()[-1], flush=True)
        return None
    return json.loads(done.stdout) if done.stdout.startswith("{") else {"done": True}


def insist(*arguments, process=None, **options):
    while (answer := ctl(*arguments, **options)) is None:
        if process and process.poll() is not None:
            raise Fatal("etcd has stopped")
        time.sleep(0.5)
    return answer


def members():
    """As from etcd 3.5 on, there is no answer without a quorum."""
    return ctl("get", "health", "--command-timeout=2s") and (ctl("member", "list") or {}).get("members")


def bootstrap(password, process):
    """What etcd knows of its cluster, or None if it is empty. This waits for a quorum."""
    items = insist("get", "--prefix", "/bootstrap/", process=process).get("kvs", [])
    stored = {base64.b64decode(item["key"]).decode(): json.loads(base64.b64decode(item["value"])) for item in items}
    if stored and tokens.storage_key(password) not in stored:
        raise Fatal(tokens.WRONG)
    return next(iter(stored.values()), None)


def save_bootstrap(cluster):
    insist("put", tokens.storage_key(cluster["password"]), json.dumps(cluster))
