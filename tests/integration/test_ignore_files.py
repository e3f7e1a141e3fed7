"""What `container_image` pushes is compared with what each real builder makes of the same folder."""

import json
import os
import subprocess
import tarfile

import pytest

from tests.integration.support import docker
from tests.integration.support.playbook import task

pytestmark = pytest.mark.images
RECIPE = "FROM scratch\nCOPY . /\n"
FILES = {"a", "b", "c", "d", "ab", "top.md", "keys/tls.key", "keys/notes.md", "keys/old/notes.md"}
TOP = {".containerignore": "c", ".dockerignore": "d"}
FOLDERS = {
    "both at the top": {"Dockerfile": RECIPE, **TOP},
    "one beside": {"Dockerfile": RECIPE, "Dockerfile.containerignore": "a", **TOP},
    "docker's leaves out more": {"Dockerfile": RECIPE, **TOP, ".dockerignore": "c\nd"},
    "the one beside leaves out more": {
        "Dockerfile": RECIPE,
        "Dockerfile.containerignore": "a\nc",
        ".containerignore": "c",
        ".dockerignore": "a\nc\nd",
    },
    "two beside": {"Dockerfile": RECIPE, "Dockerfile.containerignore": "a", "Dockerfile.dockerignore": "b\nd", **TOP},
    "an empty one": {"Dockerfile": RECIPE, **TOP, ".containerignore": ""},
    "as saved on Windows": {"Dockerfile": RECIPE, ".dockerignore": "\ufeffa\r\n b \r\n# c\r\n/keys/\r\n"},
    "an exception for any folder": {"Dockerfile": RECIPE, ".dockerignore": "keys\n*.md\n!**/*.md"},
    "an exception for one folder": {"Dockerfile": RECIPE, ".dockerignore": "*\n!keys/**/*.md\n! a"},
}


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with docker.running(tmp_path_factory.mktemp("docker")) as variables:
        yield variables


@pytest.fixture(params=["buildah", "podman", "docker", "docker with BuildKit"])
def builder(request, registry):
    """The program, and its variables."""
    if not request.param.startswith("docker"):
        return request.param, registry.env
    variables = {**request.getfixturevalue("engine"), "DOCKER_BUILDKIT": str(int(request.param != "docker"))}
    return "docker", {**registry.env, **variables}


def files_in(archive):
    with tarfile.open(archive) as image:
        layers = json.load(image.extractfile("manifest.json"))[0]["Layers"]
        names = set()
        for layer in layers:
            with tarfile.open(fileobj=image.extractfile(layer)) as content:
                names |= set(content.getnames())
    archive.unlink()
    return names


def test_an_image_has_the_files_that_the_builder_would_give_it(call, kubectl, registry, builder):
    (program, variables), archive, name = builder, call.folder / "image.tar", f"localhost/{kubectl.namespace}"
    save = ["push", name, f"docker-archive:{archive}"] if program == "buildah" else ["save", "-o", archive, name]
    where = {"name": kubectl.namespace, "registry": registry.url, "builder": program, "environment": variables}
    ours, theirs = {}, {}
    # There the builder would ship c, which the .containerignore that it does not read leaves out.
    refused = ["one beside", *(["both at the top"] if program == "docker" else [])]
    for number, (title, files) in enumerate(FOLDERS.items()):
        for path, text in {**dict.fromkeys(FILES, ""), **files}.items():
            call.write(f"{number}/{path}", text)
        folder = call.folder / str(number)
        for command in (["build", "--tag", name, folder], save):
            subprocess.run([program, *command], env={**os.environ, **variables}, check=True, capture_output=True)
        theirs[title] = files_in(archive) & FILES
        built = call.one(task("container_image", context=str(folder), fails=title in refused, **where))
        if title in refused:
            assert (built["reason"], built["changed"], "c" in theirs.pop(title)) == ("AmbiguousIgnoreFile", False, True)
            continue
        registry.skopeo("copy", "--src-tls-verify=false", f"docker://{built['image']}", f"docker-archive:{archive}")
        found = files_in(archive)
        assert ".dockerignore" not in found
        ours[title] = found & FILES
    if variables.get("DOCKER_BUILDKIT") == "0":
        # The legacy builder knows no ignore file beside a Dockerfile.
        theirs["two beside"].remove("b")
    assert ours == theirs
    assert "keys/notes.md" in ours["an exception for one folder"] - ours["as saved on Windows"]
