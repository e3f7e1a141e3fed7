import pytest

from tests.integration.support.kubectl import eventually
from tests.integration.support.objects import container, pod, pod_spec
from tests.integration.support.playbook import action
from tests.lab.image import IMAGE

pytestmark = pytest.mark.pods
run, copy = action("pod_exec"), action("pod_copy")
DEBUG = {"pod": "solo", "debug_image": IMAGE}
RESTRICTED = {
    "runAsUser": 1000,
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def debug_containers(kubectl):
    return kubectl.get("pod", "solo")["spec"].get("ephemeralContainers", [])


@pytest.mark.main
def test_one_debug_container_serves_commands_and_copies(play, kubectl, solo):
    kubectl.sh("solo", "mkdir /tmp/real; ln -s /tmp/real /tmp/link; echo own > /tmp/real/own; rm /bin/sh /bin/tar")
    checked = play.one(run(**DEBUG, command="true", check_mode=True))
    assert (checked["changed"], debug_containers(kubectl)) == (True, [])
    write = {"content": "new\n", "remote_path": "/tmp/link/new"}
    skipped, listed, *_copies, read = results = play(
        run(**DEBUG, command="false", creates="/tmp/link/own"),
        run(**DEBUG, command="ps"),
        copy(**DEBUG, **write),
        copy(**DEBUG, **write, check_mode=True),
        copy(**DEBUG, state="from_pod", remote_path="tmp/link/own", local_path=str(play.folder / "own")),
        run(**DEBUG, shell="cat $TARGET_ROOT/tmp/real/new -", stdin="input"),
    )
    assert results.changed == [True, True, True, False, True, True]
    assert ("Not run" in skipped["msg"], "sleep 100000" in listed["stdout"]) == (True, True)
    assert (read["stdout"], read["container"], (play.folder / "own").read_text()) == ("new\ninput", "app", "own\n")
    assert (kubectl("exec", "solo", "--", "cat", "/tmp/real/new"), len(debug_containers(kubectl))) == ("new\n", 1)


def test_the_target_is_found_among_shared_processes_in_a_restricted_namespace(call, kubectl):
    kubectl("label", "namespace", kubectl.namespace, "pod-security.kubernetes.io/enforce=restricted")
    volume = {"volumeMounts": [{"name": "data", "mountPath": "/data"}], "securityContext": RESTRICTED}
    containers = [container(f"echo {name} > /tmp/who; sleep 100000", name, **volume) for name in ("first", "second")]
    volumes = [{"name": "data", "emptyDir": {}}]
    kubectl.start(pod(spec=pod_spec(*containers, shareProcessNamespace=True, volumes=volumes)))
    call.write("site/index.html", "page")
    _copied, seen = call(
        copy(**DEBUG, container="second", local_path="site", remote_path="/data/"),
        run(**DEBUG, container="second", shell="cat $TARGET_ROOT/tmp/who; stat -c %u /data/site/index.html"),
    )
    assert (seen["stdout"], len(debug_containers(kubectl))) == ("second\n1000\n", 1)


def test_a_user_that_the_pod_does_not_name_is_found_out(call, kubectl):
    become = "mkdir -p /etc; echo app:x:1234:5678::/:/bin/sh > /etc/passwd; exec su app -c 'exec sleep 100000'"
    kubectl.start(pod(spec=pod_spec(container(become))))
    eventually(lambda: "1234" in kubectl.sh("solo", "grep Uid /proc/1/status"))
    results = call(*[copy(**DEBUG, content="text", remote_path="/tmp/file")] * 2)
    assert (results.changed, kubectl.sh("solo", "stat -c %u:%g /tmp/file")) == ([True, False], "1234:5678\n")
    assert len(debug_containers(kubectl)) == 2


def test_a_debug_container_that_has_ended_is_replaced_and_a_stuck_one_is_not(call, kubectl, solo):
    def states():
        return [
            next(iter(found["state"])) for found in kubectl.get("pod", "solo")["status"]["ephemeralContainerStatuses"]
        ]

    call(run(**DEBUG, command="true"))
    kubectl.sh("solo", "kill $(ps | grep '[s]leep 2147483647' | cut -c1-6)")
    eventually(lambda: states() == ["terminated"])
    again, *stuck = call(
        run(**DEBUG, command="echo back"), *[run(pod="solo", debug_image="BAD", command="true", fails=True)] * 2
    )
    assert again["stdout"] == "back\n"
    assert [(result["reason"], result["changed"]) for result in stuck] == [
        ("InvalidImageName", True),
        ("InvalidImageName", False),
    ]
    assert len(debug_containers(kubectl)) == 3
