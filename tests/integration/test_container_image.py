"""Real builders and a real registry."""

import contextlib
import functools
import http.client
import json
import os
import subprocess
import sys

import pytest

from tests.integration.support import python_image, registries
from tests.integration.support.http_server import serving
from tests.integration.support.manual import examples, tasks_of
from tests.integration.support.playbook import task

pytestmark = pytest.mark.images
APP = """
import greeting

def serve(request):
    if request["path"] == "/broken":
        raise RuntimeError("on purpose")
    return 201, {"word": greeting.WORD, "query": request["query"], "body": request["body"].decode()}

async def report():
    return "reported"
"""

# What Docker documents for a context other than the default, a credential store, and a builder in a container,
# which neither sees the daemon's images nor gives it the result unasked. podman does the work.
DOCKER = """
import json, os, pathlib, sys

folder, (command, *arguments) = pathlib.Path(os.environ["DOCKER_CONFIG"]), sys.argv[1:]
config = json.loads((folder / "config.json").read_text())
if config.get("currentContext") != "remote" or not (folder / "contexts/meta/remote").exists():
    sys.exit("Cannot connect to the Docker daemon")
if "--help" in arguments:
    sys.exit(print("  --load  Shorthand for --output=type=docker"))
if command == "build":
    logins = {host: login for host, login in config["auths"].items() if config.get("credHelpers", {}).get(host) == ""}
    pathlib.Path(os.environ["LOGINS"]).write_text(json.dumps({"auths": logins}))
    kept = [word for word in arguments if word != "--load" and ("--load" in arguments or not word.startswith("--tag"))]
    arguments = ["--pull-always", "--tls-verify=false", "--authfile", os.environ["LOGINS"], *kept]
del os.environ["DOCKER_CONFIG"]
os.execvp("podman", ["podman", command, *arguments])
"""


@pytest.fixture
def image(kubectl, registry):
    where = {"name": kubectl.namespace, "registry": registry.url, "environment": registry.env}
    return functools.partial(task, "container_image", **where)


@pytest.mark.shipped_too
def test_a_folder_is_built_once_and_runs(play, kubectl, registry, image):
    play.write("app/Dockerfile", f"FROM {registry.busybox}\nARG WORD\nCOPY . /app\nRUN echo $WORD > /app/word\n")
    play.write("app/.dockerignore", "\ufeff*.key\r\nlogs\r\n!logs/keep\r\n")
    for name in ("page", "tls.key", "logs/old", "logs/keep"):
        play.write(f"app/{name}", "one")
    build = functools.partial(image, context=str(play.folder / "app"), build_args={"WORD": "a b"})
    edit = functools.partial(task, "ansible.builtin.copy", content="two", mode="0644")
    checked, built, _ran, logs, _edit, same, _edit, other = play(
        build(check_mode=True),
        build(register="built"),
        task(
            "workload", name="look", kind="Job", image="{{ built.image }}", command="sh -c 'cat /app/word; find /app'"
        ),
        task("pod_logs", label_selectors=["job-name=look"]),
        edit(dest=str(play.folder / "app/logs/old")),
        build(),
        edit(dest=str(play.folder / "app/page")),
        build(check_mode=True),
    )
    assert [result["changed"] for result in (checked, built, same, other)] == [True, True, False, True]
    assert registry.tags(kubectl.namespace) == [checked["tag"]] == [built["tag"]] != [other["tag"]]
    assert checked["image"] == f"{registry.host}/{kubectl.namespace}:{built['tag']}"
    assert built["image"] == same["image"] == f"{built['repository']}@{registry.inspect(checked['image'])['Digest']}"
    word, *files = logs["log"].splitlines()
    assert word == "a b"
    assert sorted(files) == [f"/app{path}" for path in ("", "/Dockerfile", "/logs", "/logs/keep", "/page", "/word")]


def test_two_tasks_take_a_python_file_to_a_running_server_or_job(play_in_worker, kubectl, registry, image):
    python_image.write_context(play_in_worker.folder / "python", registry.busybox)
    play_in_worker.write("files/app.py", APP)
    play_in_worker.write("files/requirements.txt", "greeting==1.0\r\n".encode("utf-16"))
    app = functools.partial(image, main="app.py", base_image="{{ python.image }}", register="app")
    fetch = functools.partial(task, "pod_exec", pod="deploy/web")
    play_in_worker.write("hello.py", examples("workloads.md", "python")[0])
    play_in_worker.write("files/web/Dockerfile", f"FROM {registry.busybox}\n")
    kubectl("create", "secret", "generic", "db", "--from-literal=password=hunter22")
    ours = {"registry.example.com": registry.url, "docker.io/library/busybox:stable": registry.busybox}
    documented = tasks_of("workloads.md", kubectl.namespace, ours)
    documented[0]["windlass.cluster.container_image"]["base_image"] = "{{ python.image }}"
    results = play_in_worker(
        image(context="python", register="python"),
        app(handler="serve", requirements="requirements.txt"),
        task("workload", name="web", image="{{ app.image }}", port=8000),
        fetch(command="wget -qO- http://127.0.0.1:8000/broken", fails=True),
        fetch(command="wget -SqO- --post-data=hello http://127.0.0.1:8000/?q=a%20b"),
        app(handler="serve", requirements=["greeting==1.0"]),
        app(handler="report", requirements=["greeting==1.0"], entry_point="once"),
        task("workload", name="report", kind="Job", image="{{ app.image }}"),
        task("pod_logs", label_selectors=["job-name=report"]),
        *documented,
        fetch(pod="deploy/hello", command="wget -qO- http://127.0.0.1:8080/here"),
        env=registry.env,
    )
    assert "500" in results[3]["stderr"]
    assert "201 Created" in results[4]["stderr"]
    assert json.loads(results[4]["stdout"]) == {"word": "ahoy", "query": {"q": "a b"}, "body": "hello"}
    assert not results[5]["changed"]
    assert results[8]["log"] == "reported\n"
    assert json.loads(results[-1]["stdout"]) == {"path": "/here"}
    assert "on purpose" in kubectl("logs", "deploy/web")


@pytest.mark.parametrize("builder", ["podman", "docker"])
def test_the_other_builders(call, registry, image, builder):
    # podman takes docker's commands, and needs no daemon.
    os.chmod(call.write("bin/docker", '#!/bin/sh\nexec podman "$@"\n'), 0o755)
    call.write("app/page", "one")
    variables = {**registry.env, "PATH": f"{call.folder}/bin:{os.environ['PATH']}"}
    recipe = "FROM scratch\nCOPY page /\n"
    built = call.one(
        image(context="app", dockerfile=recipe, builder=builder, platform="linux/s390x", environment=variables)
    )
    assert registry.inspect(built["image"])["Architecture"] == "s390x"
    left = subprocess.run(["buildah", "images"], env={**os.environ, **registry.env}, capture_output=True, check=True)
    assert b"windlass-build" not in left.stdout


def test_a_mirror_keeps_the_digest_and_the_login_hidden(play_locally, kubectl, registry, private_registry, image):
    login = {"registry_username": registries.USERS[0], "registry_password": "{{ password }}"}
    digest = registry.inspect(registry.busybox)["Digest"]
    # Where skopeo learns that the source speaks plain HTTP.
    play_locally.write("home/.config/containers/registries.conf", (registry.folder / "registries.conf").read_text())
    variables = {**registry.env, "HOME": str(play_locally.folder / "home")}
    mirror = functools.partial(image, image=registry.busybox, registry=private_registry.url, environment=variables)
    results = play_locally(
        mirror(**login, check_mode=True),
        mirror(**login),
        mirror(**login, image=f"{registry.busybox}@{digest}"),
        mirror(fails=True),
        mirror(**login, registry=private_registry.host, fails=True),
        mirror(**login, platform="linux/s390x", fails=True),
        mirror(**login, image=f"{registry.host}/library/busybox:none", fails=True),
        mirror(registry="http://127.0.0.1:1", request_timeout=1, fails=True),
        flags=["-vvv", "--diff", "-e", "@" + play_locally.write("vars.yml", f"password: {registries.PASSWORD}")],
    )
    assert results.changed == [True, True] + [False] * 6
    assert {result["image"] for result in results[:3]} == {f"{private_registry.host}/{kubectl.namespace}@{digest}"}
    assert results.reasons[3:] == ["Unauthorized", "TLSError", "NotFound", "NotFound", "Unreachable"]
    assert len(private_registry.tags(kubectl.namespace)) == 1
    assert registries.PASSWORD not in results.output


def test_a_mirror_has_every_platform_unless_one_is_asked_for(call, kubectl, registry, image):
    call.write("app/Dockerfile", "FROM scratch\nCOPY Dockerfile /\n")
    source, variables = f"{registry.host}/{kubectl.namespace}/both:1", {**os.environ, **registry.env}
    for command in (
        ["build", "--platform=linux/s390x,linux/ppc64le", "--manifest=both", call.folder / "app"],
        ["manifest", "push", "--all", "--rm", "--tls-verify=false", "both", f"docker://{source}"],
    ):
        subprocess.run(["buildah", *command], env=variables, check=True, capture_output=True)
    whole, one = call(image(image=source), image(image=source, platform="linux/ppc64le"))
    assert len(registry.inspect(whole["image"], "--raw")["manifests"]) == 2
    assert registry.inspect(one["image"])["Architecture"] == "ppc64le"


def test_a_kubeconfigs_context_among_the_plays_defaults_is_not_a_folder(play_in_worker, registry, image):
    mirrors = [
        image(image=registry.busybox, keywords={"module_defaults": {"group/windlass.cluster.k8s": defaults}})
        for defaults in ({"context": "prod", "kubeconfig": "/nowhere"}, {"context": "{{ omit }}"})
    ]
    assert play_in_worker(*mirrors).changed == [True, False]


@pytest.mark.ways("worker", "shipped")
def test_a_dot_is_the_playbooks_folder_and_a_private_base_gets_the_login(call, private_registry, image):
    for name in ("files/tls.key", "page", "old.log"):
        call.write(name, "")
    call.write(".containerignore", "*\n!page\n")
    call.write(".dockerignore", "page\n")
    built = call.one(
        image(
            context=".",
            dockerfile='ARG BASE\nFROM $BASE\nCOPY . /app\nRUN test "$(ls /app)" = page\n',
            build_args={"BASE": private_registry.busybox},
            registry=private_registry.url,
            registry_username=registries.USERS[0],
            registry_password=registries.PASSWORD,
        )
    )
    assert private_registry.inspect(built["image"])["Digest"] == built["digest"]


def test_failures_name_their_cause(call, kubectl, registry, image):
    call.write("app/main.py", "")
    start = f"FROM {registry.busybox}\n"
    cases = {
        "no such table": image(
            context="app", dockerfile=f"{start}RUN echo $(seq 500) no such $(echo table); false", fails=True
        ),
        "false | true": image(
            context="app", dockerfile=f'{start}SHELL ["sh", "-o", "pipefail", "-c"]\nRUN false | true', fails=True
        ),
        "is vaulted": image(main=call.write("locked.py", "$ANSIBLE_VAULT;1.1;AES256\n"), fails=True),
        "(build_timeout)": image(context="app", dockerfile=f"{start}RUN sleep 100", build_timeout=1, fails=True),
        "app/Dockerfile": image(context="app", fails=True),
        "context must be a folder": image(context="nowhere", fails=True),
        "mutually exclusive": image(context="app", main="app/main.py", fails=True),
        "base_image must be": image(main="app/main.py", base_image="scratch\nRUN true", fails=True),
        "handler must be": image(main="app/main.py", handler="main:run", fails=True),
        "image must be": image(image="--help", fails=True),
        "name must be": image(image=registry.busybox, name="../web", fails=True),
        "needs a dot or a port": image(image=registry.busybox, registry="registry", fails=True),
        "Give registry": image(image=registry.busybox, registry=None, fails=True),
        "Install skopeo": image(image=registry.busybox, environment={"PATH": "/nowhere"}, fails=True),
    }
    for words, result in zip(cases, call(*cases.values())):
        assert words in result["msg"]
        assert not result["changed"]
    assert registry.tags(kubectl.namespace) == []


def overwrite(registry, target, source):
    registry.skopeo(
        "copy", "--src-tls-verify=false", "--dest-tls-verify=false", f"docker://{source}", f"docker://{target}"
    )


def test_a_tag_that_was_overwritten_gets_its_image_back(call, kubectl, registry, image):
    call.write("app/Dockerfile", "FROM scratch\nCOPY Dockerfile /\n")
    source, variables = f"{registry.host}/{kubectl.namespace}/both:1", {**os.environ, **registry.env}
    for command in (
        ["build", "--platform=linux/arm/v6,linux/arm/v7", f"--manifest={kubectl.namespace}", call.folder / "app"],
        ["manifest", "push", "--all", "--rm", "--tls-verify=false", kubectl.namespace, f"docker://{source}"],
    ):
        subprocess.run(["buildah", *command], env=variables, check=True, capture_output=True)
    sources = [{"image": source}, {"image": source, "platform": "linux/arm/v7"}, {"context": "app"}]
    first = call(*(image(**each) for each in sources))
    older, other = call(image(image=source, platform="linux/arm/v6"), image(context="app", build_args={"A": 1}))
    for result, foreign in zip(first, (other, older, other)):
        overwrite(registry, f"{result['repository']}:{result['tag']}", foreign["image"])
    predicted, restored, again = (
        call(*(image(**each, check_mode=mode) for each in sources)) for mode in (True, False, False)
    )
    assert (predicted.changed, restored.changed, again.changed) == ([True] * 3, [True] * 3, [False] * 3)
    for results in (predicted, restored, again):
        assert [result["digest"] for result in results[:2]] == [result["digest"] for result in first[:2]]
    assert other["digest"] != restored[2]["digest"] == again[2]["digest"]
    assert restored[0]["actions"][0].endswith(f"in place of {other['digest']}")


def test_an_image_that_an_earlier_release_built_is_kept(call, kubectl, registry, image):
    call.write("app/Dockerfile", "FROM scratch\n")
    os.chmod(call.write("app/page", "one"), 0o644)
    call.write("app/.dockerignore", "*\n!page\n")
    # The tag that 0.2.0 gives this folder. Its images have no label.
    overwrite(registry, f"{registry.host}/{kubectl.namespace}:43d6d29fee6e85e719d0b7b3d1a5a5ac", registry.busybox)
    result = call.one(image(context="app", platform="linux/amd64"))
    assert (result["changed"], result["digest"]) == (False, registry.inspect(registry.busybox)["Digest"])


def test_a_mirror_keeps_layers_that_are_not_compressed(call, kubectl, registry, image):
    source = f"{registry.host}/{kubectl.namespace}/plain:1"
    archive = f"docker-archive:{registry.folder}/busybox.tar"
    registry.skopeo("copy", "--preserve-digests", archive, f"dir:{call.folder}/plain")
    registry.skopeo(
        "copy", "--preserve-digests", "--dest-tls-verify=false", f"dir:{call.folder}/plain", f"docker://{source}"
    )
    # In another registry, so that there is no layer to reuse.
    with registries.running(call.folder) as other:
        call.write("home/.config/containers/registries.conf", (registry.folder / "registries.conf").read_text())
        variables = {**registry.env, "HOME": str(call.folder / "home")}
        mirror = image(image=source, registry=other.url, environment=variables)
        results = call(mirror, mirror)
        # As earlier releases mirrored it, with its layer compressed.
        overwrite(registry, f"{results[0]['repository']}:{results[0]['tag']}", registry.busybox)
        results += call(mirror)
    assert results.changed == [True, False, False]
    assert results[2]["digest"] != results[0]["digest"]
    assert results[0]["digest"] == registry.inspect(source)["Digest"] != registry.inspect(registry.busybox)["Digest"]


def test_a_failed_build_does_not_show_its_arguments(call, registry, image):
    values = {
        "TOKEN": "planted-token",
        "KEY": "planted first\nplanted   second",
        "ODD": "planted\"one planted'two",
        "LONG": "x9" * 300,
    }
    start = f"FROM {registry.busybox}\nARG {' '.join(values)}\n"
    steps = ['RUN ls $KEY; set -x; echo "$TOKEN $ODD" $LONG; no-such-program', "COPY $ODD /"]
    build = functools.partial(image, context=".", build_args=values, fails=True)
    results = call(*(build(dockerfile=f"{start}{step}\n") for step in steps))
    assert results.reasons == ["BuildFailed"] * 2
    assert "no-such-program: not found" in results[0]["msg"]
    assert [word for word in ("planted", "x9x9") if word in json.dumps(results)] == []


def test_only_a_registrys_own_answer_counts(call, kubectl, registry, image):
    """Each repository's name says how the gateway before the registry treats its manifests."""

    def gateway(request):
        name = request.target.partition("/manifests/")[0].rpartition("/")[2] if "/manifests/" in request.target else ""
        if name in ("missing-page", "login-page"):
            return (404, b"<html>Image Not Found</html>") if name == "missing-page" else (200, b"<html>Log in</html>")
        if name == "quay" and request.method != "PUT" and not registry.tags(f"{kubectl.namespace}/quay"):
            message = "Tag 1 was deleted or has expired. To pull, revive via time machine"
            return 404, {"errors": [{"code": "TAG_EXPIRED", "message": message}]}
        if "/push-only/blobs/sha256" in request.target and request.method == "GET":
            return 403, {"errors": [{"code": "DENIED", "message": "not authorized to download"}]}
        if name == "stuck" and request.method == "PUT":
            return 504, b""
        if name == "hub" and request.method != "PUT" and not registry.tags(f"{kubectl.namespace}/hub"):
            challenge = 'Bearer realm="http://127.0.0.1:1/token",error="insufficient_scope"'
            errors = [{"code": "UNAUTHORIZED", "message": "authentication required"}]
            return 401, {"errors": errors}, ("WWW-Authenticate", challenge)
        with contextlib.closing(http.client.HTTPConnection(registry.host)) as upstream:
            headers = {key: ", ".join(request.headers.get_all(key)) for key in request.headers if key != "Host"}
            upstream.request(request.method, request.target, request.body, headers)
            reply = upstream.getresponse()
            content = reply.read()
        if name == "lost" and request.method == "PUT":
            return 504, b""
        return reply.status, content, *(header for header in reply.getheaders() if header[0] != "Transfer-Encoding")

    call.write("home/.config/containers/registries.conf", (registry.folder / "registries.conf").read_text())
    variables = {**registry.env, "HOME": str(call.folder / "home")}
    with serving(gateway) as url:
        mirror = functools.partial(
            image, image=registry.busybox, registry=f"{url}/{kubectl.namespace}", environment=variables
        )
        results = call(
            mirror(name="missing-page", check_mode=True, fails=True),
            mirror(name="login-page", fails=True),
            mirror(name="hub"),
            mirror(name="hub"),
            mirror(name="lost", request_timeout=5),
            mirror(name="quay"),
        )
        other = call.one(image(name="other", context=".", dockerfile="FROM scratch\nENV A=1\n"))
        overwrite(registry, f"{registry.host}/{kubectl.namespace}/stuck:{results[2]['tag']}", other["image"])
        stuck = call.one(mirror(name="stuck", request_timeout=1, fails=True))
        build = image(
            name="push-only", registry=f"{url}/{kubectl.namespace}", context=".", dockerfile="FROM scratch\nENV A=1\n"
        )
        call.write(".dockerignore", "*")
        assert call(build, build).changed == [True, False]
    assert (stuck["reason"], stuck["changed"]) == ("Unreachable", False)
    assert results.reasons[:2] == ["UnexpectedReply"] * 2
    assert results.changed == [False, False, True, False, True, True]
    assert results[4]["digest"] == results[2]["digest"] == registry.inspect(registry.busybox)["Digest"]


def test_docker_keeps_its_context_and_loads_from_another_builder(call, private_registry, image):
    os.chmod(call.write("bin/docker", f"#!{sys.executable}{DOCKER}"), 0o755)
    config = json.dumps({"currentContext": "remote", "credsStore": "desktop", "auths": {}})
    for name, text in {"docker/config.json": config, "docker/contexts/meta/remote": "", "app/page": "one"}.items():
        call.write(name, text)
    folder = call.folder
    variables = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "DOCKER_CONFIG": f"{folder}/docker"}
    built = call.one(
        image(
            context="app",
            dockerfile=f"FROM {private_registry.busybox}\nCOPY page /\n",
            builder="docker",
            registry=private_registry.url,
            registry_username=registries.USERS[0],
            registry_password=registries.PASSWORD,
            environment={**private_registry.env, **variables, "LOGINS": f"{folder}/logins.json"},
        )
    )
    assert private_registry.inspect(built["image"])["Digest"] == built["digest"]
    assert (folder / "docker/config.json").read_text() == config
