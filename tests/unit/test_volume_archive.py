import gzip
import io
import random
import stat
import tarfile

import pytest

from plugins.module_utils.errors import Failure
from plugins.module_utils.volumes.archive import read_listing, unpack_stream
from plugins.module_utils.volumes.listing import Entry, differences


def tar(*members):
    """A member is a name, with a dict of attributes if it is no small file."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, attributes in (
            member if isinstance(member, tuple) else (member, {"size": 700}) for member in members
        ):
            info = tarfile.TarInfo(name)
            for key, value in attributes.items():
                setattr(info, key, value)
            archive.addfile(info, io.BytesIO(random.Random(name).randbytes(info.size)))
    return buffer.getvalue()


def link(name, target, kind=tarfile.SYMTYPE):
    return name, {"type": kind, "linkname": target}


@pytest.fixture
def listing_of(tmp_path):
    def read(content):
        (tmp_path / "archive").write_bytes(content)
        return read_listing(str(tmp_path / "archive"))

    return read


GOOD = tar("a", "b")
SECOND_HEADER = 3 * 512


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "does not begin as one"),
        (b"<html>" * 200, "does not begin as one"),
        (bytes(10240), "holds nothing"),
        (GOOD[:SECOND_HEADER], "cut short"),
        (GOOD[: SECOND_HEADER + 600], "unexpected end"),
        (GOOD[:SECOND_HEADER] + b"c" + GOOD[SECOND_HEADER + 1 :], "damaged"),
        (GOOD[:SECOND_HEADER] + bytes(512) + GOOD[SECOND_HEADER + 512 :], "after its end"),
        (GOOD + GOOD, "after its end"),
        (gzip.compress(GOOD)[:-8] + bytes(8), "CRC"),
        (tar("../a"), "leads out"),
        (tar("/etc/a"), "leads out"),
        (tar(link("a", "/etc"), "a/b/c"), "below a link"),
        (tar("a/b", link("a", "/etc")), "more than once"),
        (tar("a", "./a"), "more than once"),
        (tar(link("a", "../b", tarfile.LNKTYPE)), "leads out"),
        (tar(link("a", "b", tarfile.LNKTYPE)), "no file before it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_unsafe_archive_is_refused(listing_of, content, cause):
    with pytest.raises(Failure, match=cause) as raised:
        listing_of(content)
    assert raised.value.reason == "InvalidArchive"


def test_an_archive_of_another_tool_is_unpacked_with_its_folders(listing_of, tmp_path):
    members = ["a/b/c", link("hard", "a/b/c", tarfile.LNKTYPE), "lost+found/1", ("long" * 50, {"uid": 2**31})]
    listing = listing_of(gzip.compress(tar(*members)))
    assert sorted(listing) == ["./a", "./a/b", "./a/b/c", "./hard", f"./{'long' * 50}"]
    assert listing_of(b"".join(unpack_stream(str(tmp_path / "archive"), listing))) == listing


def test_the_header_of_a_file_over_eight_gigabytes(tmp_path):
    info = tarfile.TarInfo("./large")
    info.size = 9 * 2**30
    with (tmp_path / "archive").open("wb") as file:
        file.write(info.tobuf(tarfile.PAX_FORMAT))
        file.truncate(info.size + 10240)
    header = next(unpack_stream(str(tmp_path / "archive"), {"./large": Entry(stat.S_IFREG, 0, 0, info.size, 0, "")}))
    assert header[124:136] == b"\x80" + info.size.to_bytes(11, "big")


def test_all_but_the_time_is_compared():
    file = Entry(stat.S_IFREG | 0o644, 1, 2, 3, 4, "sum")
    changes = {"mode": stat.S_IFREG | 0o600, "uid": 9, "gid": 9, "size": 9, "content": "other", "mtime": 9}
    volume = {f"./{field}": file._replace(**{field: value}) for field, value in changes.items()}
    found = differences(volume, dict.fromkeys(volume, file))
    assert [phrase.split()[0] for phrase in found] == ["content", "gid", "mode", "size", "uid"]
