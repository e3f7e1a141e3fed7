import os

import pytest

from plugins.module_utils.errors import Failure
from plugins.module_utils.workloads import build_context
from plugins.module_utils.workloads.dockerignore import BUILDAH, BUILDX, LEGACY_DOCKER, DockerIgnore

DOCKERFILE = "FROM scratch\n"


@pytest.mark.parametrize(
    ("rules", "excluded", "kept"),
    [
        ("*.md", ["a.md", "x.md/b"], ["docs/a.md", "a.mdx"]),
        ("**/*.md", ["a.md", "docs/x/a.md"], ["amd"]),
        ("/build/\n./tmp", ["build", "build/a", "tmp"], ["src/build", "builder"]),
        ("*/temp?", ["a/temp1", "a/temp1/b"], ["temp1", "a/b/temp1"]),
        ("a/**", ["a/b", "a/b/c"], ["a", "ab"]),
        ("*\n!src\nsrc/*.pyc", ["x", "src/a.pyc"], ["src", "src/a.py", "src/b/a.pyc"]),
        ("#a\n  b  \n\n[^c-d]x\n\\*", ["b", "ax", "*"], ["#a", "cx", "y"]),
        ("a+b(c)", ["a+b(c)"], ["aabc"]),
        (".", [], ["a"]),
        ("src/**.py", ["src/.py", "src/a/.py"], ["src/a.py", "src/a/b.py"]),
        ("a**b", ["ab", "a/b", "ax/y/b"], ["axb", "a/xb"]),
        ("**.log", ["a.log", "x/a.log"], ["alog"]),
        ("**.lo?", [".log", "x/.log"], ["a.log"]),
        ("a**", ["a", "ab/c"], ["ba"]),
        ("*a" * 30 + "*b", ["a" * 99 + "b"], ["a" * 99]),
        ("**/a/" * 30 + "b", ["a/" * 99 + "b"], ["a/" * 99 + "c"]),
        ("*a**" * 30 + "b", ["a" * 99 + "b"], ["a" * 99, "aaaa/" * 20 + "a"]),
        ("*[^x]" * 30 + "b", ["a" * 99 + "b"], ["a" * 99]),
    ],
)
def test_dockerignore(rules, excluded, kept):
    assert list(filter(DockerIgnore(rules).excludes, excluded + kept)) == excluded


def test_only_a_folder_with_a_possible_exception_is_entered():
    ignore = DockerIgnore("*\n!src/*/keep")
    assert list(filter(ignore.may_include_below, ["src", "src/a", "src/a/b", "lib"])) == ["src", "src/a"]
    across = DockerIgnore("*\n!a[^x]b")
    assert (across.excludes("a/b"), across.may_include_below("a"), across.may_include_below("c")) == (
        False,
        True,
        False,
    )


@pytest.mark.parametrize("pattern", ["a[", "[z-a]", "[" + "\\" * 99 + "a"])
def test_a_broken_pattern_is_refused(pattern):
    with pytest.raises(Failure, match="not a valid pattern"):
        DockerIgnore(pattern)


@pytest.mark.parametrize(
    ("edit", "matters"),
    [
        (lambda root: os.utime(root / "a", (0, 0)), False),
        (lambda root: (root / "a").chmod(0o664), False),
        (lambda root: (root / "ignored").write_text("x"), False),
        (lambda root: os.mkfifo(root / "pipe"), False),
        (lambda root: (root / "a").chmod(0o755), True),
        (lambda root: (root / "a").write_text("two"), True),
        (lambda root: (root / "a").rename(root / "b"), True),
        (lambda root: (root / "empty").mkdir(), True),
        (lambda root: (root / "link").symlink_to("/nowhere"), True),
        (lambda root: [(root / name).symlink_to(".") for name in ("one", "two")], True),
        (lambda root: (root / "loop").symlink_to("loop"), True),
    ],
)
def test_only_content_changes_the_hash_and_a_copy_has_the_same(tmp_path, edit, matters):
    root = tmp_path / "app"
    root.mkdir()
    (root / ".dockerignore").write_text("ignored")
    (root / "a").write_text("one")
    (root / "a").chmod(0o644)
    before = build_context.of_folder(str(root), DOCKERFILE, BUILDAH).digest()
    edit(root)
    after = build_context.of_folder(str(root), DOCKERFILE, BUILDAH)
    assert (after.digest() != before) == matters
    assert after.copy_to(tmp_path / "copy").digest() == after.digest()


def test_a_dockerfiles_own_ignore_file_comes_first(tmp_path):
    for name, text in {"web": DOCKERFILE, "web.dockerignore": "web*", ".dockerignore": "a", "a": ""}.items():
        (tmp_path / name).write_text(text)
    assert build_context.of_folder(str(tmp_path), "web", BUILDAH).paths == ["a"]


def folder_with(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return str(root)


@pytest.mark.parametrize(
    ("dialect", "files", "words"),
    [
        (BUILDX, {".containerignore": "*.key"}, "does not read it"),
        (BUILDX, {"Dockerfile.containerignore": "*.key"}, "does not read it"),
        (LEGACY_DOCKER, {"Dockerfile.dockerignore": "", ".dockerignore": "*.key"}, "legacy builder"),
        (
            BUILDAH,
            {"Containerfile": "", "Containerfile.containerignore": "*.key", ".dockerignore": ""},
            "Set dockerfile",
        ),
    ],
)
def test_a_file_that_an_unused_ignore_file_leaves_out_is_not_shipped(tmp_path, dialect, files, words):
    folder = folder_with(tmp_path, {"Dockerfile": DOCKERFILE, "page": "", **files})
    assert "page" in build_context.of_folder(folder, None, dialect).paths
    (tmp_path / "tls.key").touch()
    with pytest.raises(Failure, match=f"leaves out tls.key.*{words}"):
        build_context.of_folder(folder, None, dialect)


@pytest.mark.parametrize(("dialect", "used"), [(BUILDX, ".dockerignore"), (BUILDAH, "Dockerfile.containerignore")])
def test_a_file_that_only_another_builder_leaves_out_ships_only_when_asked_for(tmp_path, dialect, used):
    folder = folder_with(tmp_path, {"Dockerfile": DOCKERFILE, ".containerignore": "*.key", used: "", "tls.key": ""})
    with pytest.raises(Failure, match=f"leaves out tls.key, but .* Put its patterns into {tmp_path / used}"):
        build_context.of_folder(folder, None, dialect)
    (tmp_path / "Dockerfile.dockerignore").touch()
    assert "tls.key" in build_context.of_folder(folder, None, dialect).paths


@pytest.mark.parametrize(("dialect", "differ"), [(BUILDAH, True), (BUILDX, False)])
def test_patterns_count_where_the_builder_may_leave_out_more(tmp_path, dialect, differ):
    def digest(patterns):
        return build_context.of_folder(
            folder_with(tmp_path, {"src/a.py": "", ".dockerignore": patterns}), DOCKERFILE, dialect
        ).digest()

    assert digest("*\n!src/*.py") == digest("*\n!src") == digest("")
    assert [digest(patterns) != digest("") for patterns in ("*\n!**/*.py", "*\n! src", "(src)")] == [differ] * 3


def test_a_context_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(build_context.MAX_BYTES + 1)
    with pytest.raises(Failure, match="more than"):
        build_context.of_folder(str(tmp_path), DOCKERFILE, BUILDAH)


def test_an_adapter_can_supply_the_entry_point(tmp_path):
    (tmp_path / "app.py").write_text("")
    given = {
        "main": tmp_path / "app.py",
        "handler": "run",
        **dict.fromkeys(["entry_point", "base_image", "requirements"]),
    }
    assert b"its own" in build_context.of_python_file(given, lambda _generated: "its own").generated.values()


def test_a_pipe_is_refused_instead_of_read(tmp_path):
    os.mkfifo(tmp_path / "app.py")
    with pytest.raises(Failure, match="not a regular file"):
        build_context.of_python_file({"main": tmp_path / "app.py"}, str)
