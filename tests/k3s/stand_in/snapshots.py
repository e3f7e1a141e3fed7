"""`k3s etcd-snapshot`, which asks the running server."""

import hashlib
import re
import sys
import time
import zipfile
from pathlib import Path

from . import machine, tokens, world
from . import options as configuration
from .real import etcd
from .world import Fatal

_COMMAND = r"(save --name=(?P<name>\S+)|delete) --data-dir=(?P<data>.+?)(?: --etcd-server=(?P<url>\S+))?"
_REST = r"(?P<local> --etcd-s3=false)?(?P<names>( [^-/ ][^/ ]*)*)"


def run(arguments, cluster):
    """`cluster` is the imitated one, or None with a real etcd."""
    given, options = re.fullmatch(_COMMAND + _REST, " ".join(arguments)), configuration.read("server", [])
    if not given or bool(given["name"]) == bool(given["names"]):
        raise Fatal(f"the stand-in does not know `etcd-snapshot {' '.join(arguments)}`")
    server = Path(given["data"], "server")
    if (given["url"] or "https://127.0.0.1:6443") != (server / "supervisor").read_text():
        raise Fatal("see server log for details: connection refused")
    token = options.one("etcd-token") or (server / "token").read_text().strip()
    if tokens.split(token)[1] != Path("/run/k3s/accepted-password").read_text():
        raise Fatal("see server log for details: 401 Unauthorized")
    if not (server / "db/etcd/member").exists():
        raise Fatal("etcd datastore disabled")
    if options.is_on("etcd-s3") and not given["local"]:
        raise Fatal("see server log for details: failed to initialize S3 client")
    (server / "db/snapshots").mkdir(exist_ok=True)
    folder = Path(options.one("etcd-snapshot-dir", server / "db/snapshots"))
    for name in given["names"].split():
        (folder / name).unlink(missing_ok=True)
    if given["name"] and folder.exists() and not world.has_fault("full-disk"):
        _save(folder / f"{given['name']}-{machine.base_name(options)}-{time.time():.0f}", cluster, options)


def _save(path, cluster, options):
    if cluster:
        record = b"\n\x17" + tokens.storage_key(cluster["password"]).encode() + b"\x10\x02\x18\x02"
        content = (bytes(16) + b"\xed\xda\x0c\xed" + record).ljust(512, b"\0")
        path.write_bytes(content + hashlib.sha256(content).digest())
    elif not etcd.ctl("snapshot", "save", path):
        raise Fatal("see server log for details")
    if world.has_fault("bad-disk"):
        path.write_bytes(path.read_bytes()[:-40])
    if options.is_on("etcd-snapshot-compress"):
        with zipfile.ZipFile(f"{path}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(path, path.name)
        path.unlink()
    print(f'level=info msg="Snapshot {path.name} saved."', file=sys.stderr)
    world.record("snapshot")
