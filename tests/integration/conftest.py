import base64
import json
import os
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
import urllib3

from tests.integration.netbird import stand_in
from tests.integration.support import registries, sshd
from tests.integration.support.http_server import serving
from tests.integration.support.in_process import Caller
from tests.integration.support.kubectl import Kubectl, eventually
from tests.integration.support.objects import container, host_programs, pod, pod_spec
from tests.integration.support.playbook import Player
from tests.integration.support.proxy import FaultProxy
from tests.lab.environment import CONTROLLER_PYTHON

WAYS = ("worker", "shipped", "tunnel", "ssh")
IN_WORKER = {"ansible_connection": "local", "ansible_python_interpreter": CONTROLLER_PYTHON}
SHIPPED = {"ansible_connection": "local", "windlass_in_worker": False}
TUNNELLED = {"windlass_ssh_tunnel": True}


@pytest.fixture(scope="session")
def admin():
    if not os.environ.get("LAB_KUBECONFIG"):
        pytest.fail("There is no test cluster. Run `make test`, or `make lab` and set LAB_KUBECONFIG.", pytrace=False)
    return Kubectl(Path(os.environ["LAB_KUBECONFIG"]), "default")


@pytest.fixture(scope="session")
def access(admin, tmp_path_factory):
    """The cluster's address, and the administrator's credentials as files."""
    config, folder = admin.config(), tmp_path_factory.mktemp("access")
    entries = {**config["clusters"][0]["cluster"], **config["users"][0]["user"]}
    files = {}
    for name, key in (("ca", "certificate-authority"), ("certificate", "client-certificate"), ("key", "client-key")):
        (folder / name).write_bytes(base64.b64decode(entries[f"{key}-data"]))
        files[name] = str(folder / name)
    return SimpleNamespace(server=entries["server"], config=json.dumps(config), **files)


@pytest.fixture(scope="session")
def send(access):
    """For what every test needs. Starting kubectl for it would add up to minutes."""
    pool = urllib3.PoolManager(ca_certs=access.ca, cert_file=access.certificate, key_file=access.key, maxsize=8)
    return lambda method, path, body=None: pool.request(method, f"{access.server}/api/v1/{path}", json=body).status


@pytest.fixture
def kubectl(send, access, tmp_path):
    """For a new namespace, which its kubeconfig's context names."""
    namespace = f"test-{uuid.uuid4().hex[:10]}"
    config = json.loads(access.config)
    config["contexts"][0]["context"]["namespace"] = namespace
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    assert send("POST", "namespaces", {"metadata": {"name": namespace}}) == 201
    eventually(lambda: send("GET", f"namespaces/{namespace}/serviceaccounts/default") == 200)
    yield Kubectl(tmp_path / "kubeconfig", namespace)
    send("DELETE", f"namespaces/{namespace}")


@pytest.fixture
def group(kubectl):
    """An API group for this test's own custom resources."""
    name = f"{kubectl.namespace}.example.com"
    yield name
    kubectl("delete", "crd", f"--selector=windlass-test={name}", "--wait=false")


@pytest.fixture(scope="session")
def ssh_host():
    with sshd.running() as variables:
        yield variables


@pytest.fixture
def player(request, kubectl, tmp_path):
    def on(path):
        if path in ("ssh", "tunnel"):
            variables = {**request.getfixturevalue("ssh_host"), **(TUNNELLED if path == "tunnel" else {})}
            return Player(tmp_path, kubectl.kubeconfig, variables)
        return Player(tmp_path, kubectl.kubeconfig, IN_WORKER if path == "worker" else SHIPPED)

    return on


def pytest_generate_tests(metafunc):
    given, marker = os.environ.get("LAB_WAYS"), metafunc.definition.get_closest_marker
    ways = tuple(way for way in WAYS if way != "tunnel" or not marker("no_tunnel"))
    fixtures = {"play": ways, "play_locally": WAYS[:2]}
    if given and marker("ways"):
        fixtures["call"] = marker("ways").args or ways
    for fixture, possible in fixtures.items():
        if fixture in metafunc.fixturenames:
            # A test that cannot run over SSH is shipped locally instead.
            wanted = [way if way in possible else possible[-1] for way in (given or "worker").split(",")]
            if marker("shipped_too") and marker("core"):
                wanted.append("worker" if set(wanted) & set(possible[1:]) else possible[-1])
            chosen = [pytest.param(way, marks=pytest.mark.ways) for way in possible if way in wanted]
            metafunc.parametrize(fixture, chosen, indirect=True)


@pytest.fixture
def call(request, player, kubectl, tmp_path):
    """Runs tasks in this process. With the marker `ways`, and LAB_WAYS set, it runs them in a playbook."""
    return player(request.param) if hasattr(request, "param") else Caller(tmp_path, kubectl.kubeconfig)


@pytest.fixture
def play(request, player):
    """Runs the test once for each chosen way in which a module can run."""
    return player(request.param)


@pytest.fixture
def play_locally(request, player):
    return player(request.param)


@pytest.fixture
def play_in_worker(player):
    """For a test that needs Ansible itself, of code that the way of running does not touch."""
    return player("worker")


@pytest.fixture
def proxy(access):
    running = FaultProxy(access.server, access.ca, access.certificate, access.key)
    yield running
    running.close()


@pytest.fixture
def netbird():
    """The stand-in, with two peers that are in the group gateways, and an empty group developers."""
    server = stand_in.NetBird()
    server.peers = [server.enrol(name) for name in ("gateway-1", "gateway-2")]
    server.gateways = server.add("groups", name="gateways", peers=list(server.peers), resources=[])
    server.developers = server.add("groups", name="developers", peers=[], resources=[])
    with serving(server) as server.url:
        server.env = {"NETBIRD_API_URL": server.url, "NETBIRD_API_TOKEN": stand_in.TOKEN}
        yield server


@pytest.fixture(scope="session")
def registry(admin, access, tmp_path_factory):
    """Open to all, and to the lab's node."""
    with registries.for_the_lab(tmp_path_factory.mktemp("registry"), admin.kubeconfig, access.server) as running:
        yield running


@pytest.fixture(scope="session")
def private_registry(tmp_path_factory):
    with registries.running(tmp_path_factory.mktemp("private-registry"), private=True) as running:
        yield running


@pytest.fixture
def solo(kubectl):
    kubectl.start(pod())


@pytest.fixture
def only_in_the_lab(admin):
    if not admin.kubeconfig.with_name("restart").is_fifo():
        pytest.skip("LAB_KUBECONFIG names a cluster that is not the lab")


@pytest.fixture
def debian(kubectl, only_in_the_lab):
    """A pod of that name with this machine's Python, dash and GNU tools. Its PATH is /tools, which links to them."""
    mounts, volumes = host_programs()
    idle = container(command=["/bin/sleep", "9999"], env=[{"name": "PATH", "value": "/tools"}], volumeMounts=mounts)
    kubectl.start(pod("debian", pod_spec(idle, volumes=volumes)))
    kubectl("exec", "debian", "--", "/bin/sh", "-ec", "/bin/mkdir /tools; /bin/ln -s /usr/bin/* /tools")


@pytest.fixture
def idle_node(kubectl, send):
    """The name of a Node that has no kubelet, and takes no pod."""
    spec = {"taints": [{"key": "windlass.test/idle", "effect": "NoSchedule"}]}
    assert send("POST", "nodes", {"metadata": {"name": kubectl.namespace}, "spec": spec}) == 201
    yield kubectl.namespace
    send("DELETE", f"nodes/{kubectl.namespace}")


@pytest.fixture
def claim(kubectl, send):
    """Makes a claim with a static volume, since the lab has no provisioner, and returns a pod's `volumes` for it."""
    names = []

    def make(name="data", mode="ReadWriteOnce", bound=True):
        names.append(volume := f"{kubectl.namespace}-{name}")
        shared = {"accessModes": [mode], "storageClassName": volume}
        source = {"hostPath": {"path": f"/run/windlass-volumes/{volume}", "type": "DirectoryOrCreate"}}
        spec = {**shared, **source, "capacity": {"storage": "1Gi"}}
        if bound:
            assert send("POST", "persistentvolumes", {"metadata": {"name": volume}, "spec": spec}) == 201
        body = {"metadata": {"name": name}, "spec": {**shared, "resources": {"requests": {"storage": "1Gi"}}}}
        assert send("POST", f"namespaces/{kubectl.namespace}/persistentvolumeclaims", body) == 201
        eventually(lambda: not bound or kubectl.get("pvc", name)["status"]["phase"] == "Bound")
        return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]

    yield make
    for volume in names:
        send("DELETE", f"persistentvolumes/{volume}")
