"""The figures in docs/performance.md. Run by `make bench`, and not part of the tests."""

import contextlib
import functools
import itertools
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.integration.bench.timing import Cost, Stopwatch, medians, peak_of_listener, show, steadied
from tests.integration.support.forwards import connect, forwarding
from tests.integration.support.helm import HelmCli, write_chart
from tests.integration.support.objects import config_map, container, pod, pod_spec
from tests.integration.support.playbook import task
from tests.integration.support.proxy import Distant
from tests.lab import environment
from tests.lab.image import IMAGE

OURS, RIVAL = "windlass.cluster", "kubernetes.core"


@pytest.fixture
def stopwatch(kubectl, tmp_path):
    return Stopwatch(kubectl, tmp_path)


@pytest.fixture
def manifests(kubectl, tmp_path):
    """Each call writes a file of ConfigMaps that do not exist yet, and returns its path and their label."""
    batches = (f"batch-{number}" for number in itertools.count())

    def write(count):
        batch = next(batches)
        data = {f"setting-{number}": f"the value of setting {number}" for number in range(10)}
        objects = [config_map(f"{batch}-{number}", {"batch": batch}, **data) for number in range(count)]
        (tmp_path / batch).write_text(yaml.safe_dump_all(objects))
        return str(tmp_path / batch), f"batch={batch}"

    return write


def test_tasks_that_change_nothing(stopwatch, kubectl, tmp_path):
    kubectl.apply(config_map())
    (tmp_path / "one.yml").write_text(yaml.safe_dump(config_map()))

    def fifty(module, **variables):
        one = task(module, definition=config_map(), namespace=kubectl.namespace)
        return lambda: stopwatch.playbook([one] * 50, **variables)

    contenders = {
        OURS: steadied(fifty("k8s")),
        f"{OURS}, shipped": fifty("k8s", windlass_in_worker=False),
        RIVAL: fifty(f"{RIVAL}.k8s"),
        "kubectl": lambda: stopwatch.kubectl("apply", "-f", tmp_path / "one.yml", times=50),
        "debug": steadied(lambda: stopwatch.playbook([task("ansible.builtin.debug", msg="nothing")] * 50)),
    }
    show("One of 50 tasks that change nothing", medians(contenders), OURS, count=50)


def test_tasks_that_change_nothing_on_an_ssh_host(kubectl, ssh_host, tmp_path):
    """The host is this machine, with the controller's Python, and its user becomes root through sudo."""
    kubectl.apply(config_map())
    python = {"ansible_python_interpreter": environment.CONTROLLER_PYTHON}
    stopwatch = Stopwatch(kubectl, tmp_path, {**ssh_host, **python})

    def fifty(module, **variables):
        one = task(module, definition=config_map(), namespace=kubectl.namespace, kubeconfig=str(kubectl.kubeconfig))
        return lambda: stopwatch.playbook([one] * 50, **variables)

    contenders = {
        f"{OURS}, tunnel": steadied(fifty("k8s", windlass_ssh_tunnel=True)),
        f"{OURS}, shipped": fifty("k8s"),
        RIVAL: fifty(f"{RIVAL}.k8s"),
    }
    costs = medians(contenders)
    for against in list(contenders)[:2]:
        show("One of 50 tasks that change nothing, on an SSH host", costs, against, count=50)


def test_tasks_that_change_nothing_in_a_distant_cluster(stopwatch, kubectl, access, tmp_path):
    kubectl.apply(config_map())
    status = {"token": kubectl.account("far", ("*", "*", "*")), "expirationTimestamp": "2999-01-01T00:00:00Z"}
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
    launches = tmp_path / "launches"
    script = f"echo >> {launches}; sleep 0.5; echo '{json.dumps(answer)}'"
    plugin = {"apiVersion": answer["apiVersion"], "command": "sh", "args": ["-c", script], "interactiveMode": "Never"}
    with contextlib.closing(Distant(access.server)) as link:
        config = kubectl.config()
        config["clusters"][0]["cluster"] |= {
            "server": link.url.replace("http", "https"),
            "tls-server-name": "kubernetes",
        }
        config["users"][0]["user"] = {"exec": plugin}
        (path := tmp_path / "distant").write_text(json.dumps(config))
        options = {"definition": config_map(), "namespace": kubectl.namespace, "kubeconfig": str(path)}
        contenders = {
            name: functools.partial(stopwatch.playbook, [task(f"{name}.k8s", **options)] * 30) for name in (OURS, RIVAL)
        }
        show(
            "One of 30 such tasks, with 40 ms round trips and a credential plugin", medians(contenders), OURS, count=30
        )
        launches.unlink()
        contenders[OURS]()
    print(f"  {len(launches.read_text())} launch of the plugin")


def test_two_hundred_objects_on_a_slow_link(stopwatch, kubectl, proxy, manifests):
    proxy.latency = 0.02
    through = {"host": proxy.url, "namespace": kubectl.namespace}
    appliers = {
        OURS: lambda src, changed: stopwatch.playbook([task("k8s_apply", src=src, **through)], changed),
        RIVAL: lambda src, changed: stopwatch.playbook([task(f"{RIVAL}.k8s", src=src, **through)], changed),
        "kubectl": lambda src, _changed: stopwatch.kubectl(
            f"--server={proxy.url}", "apply", "--server-side", "-f", src
        ),
    }
    files = {}

    def first(name):
        files[name], _label = manifests(200)
        return appliers[name](files[name], 1)

    costs = medians({name: functools.partial(first, name) for name in appliers})
    show("200 new objects, 20 ms latency", costs, OURS)
    costs = medians({name: functools.partial(apply, files[name], 0) for name, apply in appliers.items()})
    show("The same again, changing nothing", costs, OURS)


def test_a_command_in_a_pod(stopwatch, kubectl, solo):
    def ten(module):
        one = task(module, pod="solo", namespace=kubectl.namespace, command="true")
        return lambda: stopwatch.playbook([one] * 10, changed=10)

    contenders = {
        OURS: ten("k8s_exec"),
        RIVAL: ten(f"{RIVAL}.k8s_exec"),
        "kubectl": lambda: stopwatch.kubectl("exec", "solo", "--", "true", times=10),
    }
    show("One of 10 runs of `true` in a pod", medians(contenders), OURS, count=10)


def test_a_gigabyte_to_and_from_a_pod(stopwatch, kubectl, solo, tmp_path):
    local, block = tmp_path / "large", random.Random(1).randbytes(10**6)
    with local.open("wb") as file:
        file.writelines([block] * 1000)

    def to_pod(copy):
        kubectl.sh("solo", "rm -f /tmp/large")
        return copy()

    def from_pod(copy):
        local.unlink()
        return copy()

    def ours(state):
        paths = {"local_path": str(local), "remote_path": "/tmp/large"}
        return lambda: stopwatch.playbook([task("pod_copy", pod="solo", state=state, **paths)], changed=1)

    for way, paths in ((to_pod, (local, "solo:/tmp/large")), (from_pod, ("solo:/tmp/large", local))):
        copies = {OURS: ours(way.__name__), "kubectl": functools.partial(stopwatch.kubectl, "cp", *paths)}
        show(
            f"1 GB, {way.__name__}",
            medians({name: functools.partial(way, copy) for name, copy in copies.items()}),
            OURS,
        )


def test_the_memory_for_a_commands_output(stopwatch, solo):
    scripts = {"one line": "head -c 60000000 /dev/zero | tr '\\0' x", "short lines": f"yes {'x' * 99} | head -n 600000"}
    commands = {name: [task("pod_exec", pod="solo", shell=script)] for name, script in scripts.items()}
    costs = medians({name: functools.partial(stopwatch.playbook, tasks, 1) for name, tasks in commands.items()})
    show("60 MB of output", costs, "one line")


def test_the_memory_for_saving_a_volume(stopwatch, kubectl, claim, tmp_path):
    mounted = container(volumeMounts=[{"name": "data", "mountPath": "/data"}])
    kubectl.start(pod(spec=pod_spec(mounted, volumes=claim())))

    def save():
        (archive := tmp_path / "data.tar").unlink(missing_ok=True)
        return stopwatch.playbook([task("volume_backup", claim="data", path=str(archive))], changed=1)

    contents = {
        "200 MB in one file": "head -c 200000000 /dev/urandom > large",
        "50,000 files": "seq 50000 | xargs touch",
    }
    for name, script in contents.items():
        kubectl.sh("solo", f"cd /data; rm -f large; {script}")
        show("Saving a volume", medians({name: save}), name)


def test_a_gigabyte_through_a_port_forward(play_in_worker, kubectl):
    size = 10**9
    script = f"""
        nc -ll -p 7001 -e dd if=/dev/zero bs=1000000 count={size // 10**6} &
        nc -ll -p 7002 -e sh -c 'dd of=/dev/null bs=1000000 count={size // 10**6} iflag=fullblock; echo done'
    """
    kubectl.start(pod(spec=pod_spec(container(script))))

    def download(port):
        with connect(port) as connection, connection.makefile("rb") as stream:
            assert sum(len(stream.read(10**6)) for _block in range(size // 10**6)) == size

    def upload(port):
        with connect(port) as connection:
            for _block in range(size // 10**6):
                connection.sendall(bytes(10**6))
            assert connection.recv(5) == b"done\n"

    def timed(way, port):
        start = time.perf_counter()
        way(port)
        return Cost(time.perf_counter() - start, peak_of_listener(port))

    for way, port in ((download, 7001), (upload, 7002)):
        with (
            forwarding(play_in_worker, {"name": "solo", "port": port}) as run,
            kubectl.forwarding("solo", port) as theirs,
        ):
            ports = {OURS: run.ports[0], "kubectl": theirs}
            costs = medians({name: functools.partial(timed, way, local) for name, local in ports.items()})
        show(f"1 GB through a port-forward, {way.__name__}", costs, OURS)


def test_an_unchanged_helm_release(stopwatch, kubectl, tmp_path):
    helm, chart = HelmCli(4, kubectl, tmp_path), write_chart(tmp_path / "store")
    options = {"name": "store", "namespace": kubectl.namespace, "chart_ref": str(chart), "environment": helm.env}
    stopwatch.playbook([task("helm", **options)], changed=1)
    for count in (5, 25):
        tasks = {name: [task(f"{name}.helm", **options)] * count for name in (OURS, RIVAL)}
        costs = medians({name: functools.partial(stopwatch.playbook, tasks[name]) for name in tasks})
        show(f"One of {count} tasks for an unchanged Helm release", costs, OURS, count=count)


def test_ten_times_the_objects(stopwatch, kubectl, manifests):
    batches = {}

    def first(count):
        batches[count] = manifests(count)
        return again(count, changed=1)

    def again(count, changed=0):
        return stopwatch.playbook([task("k8s_apply", src=batches[count][0])], changed)

    def listing(count):
        return stopwatch.playbook([task("k8s_info", kind="cm", label_selectors=[batches[count][1]])])

    for title, work in {"A first apply": first, "An apply that changes nothing": again, "A list": listing}.items():
        costs = medians({f"{count} objects": functools.partial(work, count) for count in (500, 5000)})
        show(title, costs, "500 objects")


def test_the_health_of_five_thousand_pods(stopwatch, kubectl, send, idle_node, proxy):
    """No kubelet could run them, so they are bound to a node without one, and their status is written here."""
    running = {"name": "app", "image": IMAGE, "imageID": "", "ready": True, "restartCount": 0, "state": {"running": {}}}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [running]}
    variables = [{"name": f"SETTING_{number}", "value": f"the value of setting {number}"} for number in range(20)]
    spec = pod_spec(container(env=variables), nodeName=idle_node, tolerations=[{"operator": "Exists"}])

    def add(number):
        obj, path = pod(f"pod-{number}", spec, labels={"app": "many"}), f"namespaces/{kubectl.namespace}/pods"
        assert send("POST", path, obj) == 201
        assert send("PUT", f"{path}/pod-{number}/status", {**obj, "status": status}) == 200

    for start, count in ((0, 500), (500, 5000)):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add, range(start, count)))
        show(
            f"cluster_health with {count} pods",
            medians({OURS: lambda: stopwatch.playbook([task("cluster_health")])}),
            OURS,
        )
        proxy.requests.clear()
        stopwatch.playbook([task("cluster_health", host=proxy.url)])
        print(f"  {len(proxy.requests)} requests")
