"""`k3s server --cluster-reset`."""

import shutil
import signal
import sys
import time
from pathlib import Path

from .. import machine, membership, server_files, tokens, world
from ..world import Fatal
from . import etcd

DONE = "Managed etcd cluster membership has been reset, restart without --cluster-reset flag now."


def run(options, folder):
    if not world.has_real_parts():
        raise Fatal("the stand-in resets only a real etcd")
    world.record("reset")
    if world.has_fault("reset-hangs"):
        signal.pause()
    if world.has_fault("reset-gives-up"):
        print('level=error msg="Shutdown request received: context canceled"', file=sys.stderr)
        return
    password, address = tokens.server_password(options, folder), machine.address(options)
    if snapshot := options.one("cluster-reset-restore-path"):
        _restore(Path(snapshot), options, folder, password)
    elif (folder / "db/reset-flag").exists():
        raise Fatal("Managed etcd cluster membership was previously reset, please remove the cluster-reset flag")
    process = etcd.start(folder, membership.member_name(options, folder, renew=True), address, "--force-new-cluster")
    (folder / "db/reset-flag").touch()
    cluster = etcd.bootstrap(password, process)
    (member,) = etcd.insist("member", "list")["members"]
    etcd.insist("member", "update", f"{member['ID']:x}", f"--peer-urls={etcd.peer_url(address)}")
    for name in ("tls", "cred"):
        shutil.rmtree(folder / name, ignore_errors=True)
    server_files.write(cluster, options, folder)
    process.terminate()
    process.wait()
    with open(options.one("log"), "a") if options.one("log") else sys.stderr as log:
        print(f'level=error msg="Shutdown request received: {DONE}"', file=log)


def _restore(snapshot, options, folder, password):
    if not password:
        raise Fatal(f"{folder}/token does not exist, please pass --token to complete the restoration")
    if options.is_on("etcd-s3"):
        raise Fatal("failed to download snapshot from S3")
    if snapshot.suffix == ".zip" or not snapshot.is_file():
        raise Fatal(f"etcd: snapshot path does not exist: {snapshot}")
    name = membership.member_name(options, folder)
    (folder / "db/etcd").rename(folder / f"db/etcd-old-{time.time():.0f}")
    identity = etcd.identity(name, machine.address(options))
    if not etcd.ctl("snapshot", "restore", snapshot, f"--data-dir={folder}/db/etcd", *identity):
        raise Fatal("failed to restore the snapshot")
