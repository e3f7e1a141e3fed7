"""Whether a restore starts afresh, goes on or is refused, by what earlier ones have recorded."""

import pytest

from plugins.module_utils.errors import Failure
from plugins.module_utils.k3s.tokens import hash_of
from plugins.plugin_utils.k3s import restore
from plugins.plugin_utils.k3s.sources import RestoreSource
from plugins.plugin_utils.k3s.topology import Cluster
from tests.unit.test_k3s_members import recording, server
from tests.unit.test_k3s_plan import CHANNEL, TOKEN

COPY = {"kind": "etcd", "sha256": "sum", "token_hash": hash_of(TOKEN), "kubelet_version": None}
BACKUP = {"copy": COPY, "version": CHANNEL, "token": TOKEN, "record": None}


def stopped_by(records, again=False):
    """The servers whose data a restore replaces. A record is its ID and its stage, and s1 was its first server."""
    hosts = []
    for name, text in records.items():
        record = text and {"source": "sum", "server": "s1", **dict(zip(("id", "stage"), text.split()))}
        hosts.append(server(name, recording(restore=record or {}), drain=False))
    source = RestoreSource("/backup", None, "/backup", BACKUP, [], again)
    planned = restore.plan_for(Cluster(hosts, []), source, lambda _warning: None)
    return [name for name, own in planned["hosts"].items() if own["restore"]["stops"]]


@pytest.mark.parametrize(
    ("records", "again", "expected"),
    [
        ({"s1": "", "s2": ""}, False, ["s1", "s2"]),
        ({"s1": "1 stopped", "s2": "1 stopped"}, False, ["s1", "s2"]),
        ({"s1": "1 replaced", "s2": "1 stopped"}, False, ["s2"]),
        ({"s1": "1 replaced", "s2": "1 replaced", "s3": ""}, True, ["s3"]),
        ({"s1": "2 done", "s2": "1 stopped"}, False, ["s2"]),
        ({"s1": "1 done", "s2": "1 done"}, True, ["s1", "s2"]),
        ({"s2": "1 replaced", "s3": "1 stopped"}, True, ["s2", "s3"]),
    ],
)
def test_a_server_keeps_what_it_has_written_since_it_was_restored(records, again, expected):
    assert stopped_by(records, again) == expected


@pytest.mark.parametrize(
    ("records", "advice"),
    [
        ({"s1": "1 done", "s2": "1 done"}, "run the playbook k3s"),
        ({"s2": "1 replaced", "s3": "1 stopped"}, "name s2 in k3s_restore_survivor"),
    ],
)
def test_the_same_backup_is_not_restored_twice_unasked(records, advice):
    with pytest.raises(Failure, match=f"was already restored at 1. To go on from there, {advice}"):
        stopped_by(records)
