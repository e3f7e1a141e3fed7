"""The playbooks and commands of docs/recipes.md, as they stand but for the namespace."""

import json
import re

import pytest

from tests.integration.support.manual import example, examples, type_in
from tests.integration.support.objects import config_map, container, pod_spec, postgres, secret, workload
from tests.lab import environment
from tests.lab.settings import POSTGRES

pytestmark = pytest.mark.collection


class Recipe:
    """A playbook that is saved under its name, with the commands that the page gives for it."""

    def __init__(self, name, kubectl, folder, namespace=None):
        namespace = namespace or kubectl.namespace
        (folder / name).write_text(example("recipes.md", f"# {name}\n", namespace))
        (commands,) = [block for block in examples("recipes.md", "sh", namespace) if name in block]
        self.commands = commands.splitlines()
        self._where = folder, kubectl.kubeconfig

    def run(self, command=None, flags="", status=0, **variables):
        done = type_in(f"{command or self.commands[0]} {flags}", *self._where, **variables)
        assert done.returncode == status, done.stdout
        return done.stdout

    def changes(self, *arguments, **options):
        return int(re.search(r" changed=(\d+)", self.run(*arguments, **options))[1])


def write_manifest(folder, **data):
    (folder / "manifests").mkdir(exist_ok=True)
    (folder / "manifests/settings.yml").write_text(json.dumps(config_map(**data)))


def test_an_app_with_a_generated_password_and_a_migration(kubectl, tmp_path, send, request):
    namespace = f"{kubectl.namespace}-new"
    request.addfinalizer(lambda: send("DELETE", f"namespaces/{namespace}"))
    recipe = Recipe("store.yml", kubectl, tmp_path, namespace)
    assert recipe.changes(flags="--check") == 4
    output = recipe.run(flags="-vvv --diff")
    password = kubectl(
        "exec", f"--namespace={namespace}", "deploy/store", "--", "sh", "-c", "echo $DB_PASSWORD"
    ).strip()
    assert ("Migrated" in output, len(password), password in output) == (True, 32, False)
    assert recipe.changes() == 0
    assert "TASK [Deploy the app" not in recipe.run(flags="-e image=Not/Valid", status=2)


def test_review_and_approve(kubectl, tmp_path):
    def plan_id(output):
        return re.search(r"plan is (plan-\w+)", output)[1]

    def approve(identifier, status=0):
        return recipe.run(re.sub(r"plan-\w+", identifier, recipe.commands[1]), status=status)

    recipe = Recipe("review.yml", kubectl, tmp_path)
    write_manifest(tmp_path, colour="red")
    first = recipe.run()
    assert f"+ ConfigMap {kubectl.namespace}/settings" in first
    assert kubectl.get("configmap", "settings") is None
    write_manifest(tmp_path, colour="green")
    approve(plan_id(first), status=2)
    write_manifest(tmp_path, colour="red")
    for _run in range(2):
        approve(plan_id(first))
    write_manifest(tmp_path, colour="blue")
    second = approve(plan_id(first), status=2)
    assert ("Review the plan above" in second, kubectl.get("configmap", "settings")["data"]) == (
        True,
        {"colour": "red"},
    )
    approve(plan_id(second))
    assert kubectl.get("configmap", "settings")["data"] == {"colour": "blue"}


def test_a_kubeconfig_for_ci(kubectl, tmp_path):
    recipe = Recipe("ci.yml", kubectl, tmp_path)
    assert [recipe.changes(flags="--check"), recipe.changes(), recipe.changes()] == [2, 2, 0]
    asking = "kubectl auth can-i create deployments; kubectl auth can-i create deployments --namespace=default"
    assert type_in(asking, tmp_path, tmp_path / "ci.kubeconfig").stdout.split() == ["yes", "no"]


@pytest.mark.usefixtures("only_in_the_lab")
def test_a_database_through_a_forwarded_port(kubectl, tmp_path):
    password = "it's $ecret"
    kubectl.create(secret("db", password=password))
    kubectl.roll_out(postgres(kubectl.namespace, password))
    kubectl("expose", "deployment", "web", "--name=postgres", "--port=5432")
    path = f"{environment.for_ansible(kubectl.kubeconfig)['PATH']}:{POSTGRES}/bin"
    recipe = Recipe("query.yml", kubectl, tmp_path)
    output = recipe.run(flags="-vvv --check", PATH=path)
    assert ("msg: PostgreSQL" in output, "$ecret" in output, "WARNING" in output) == (True, False, False), output
    kubectl.apply(secret("db", password="wrong"))
    assert "password authentication failed" in " ".join(recipe.run(status=2, PATH=path).split())


def test_back_up_and_restore_an_apps_data(kubectl, tmp_path, claim):
    ready = {"exec": {"command": ["true"]}, "periodSeconds": 1}
    app = container(volumeMounts=[{"name": "data", "mountPath": "/data"}], readinessProbe=ready)
    kubectl.roll_out(workload(spec=pod_spec(app, volumes=claim())))
    kubectl.sh("deploy/web", "echo socks > /data/orders")
    recipe = Recipe("data.yml", kubectl, tmp_path)
    archive = re.search(r"msg: (data-\S+)", recipe.run())[1]
    kubectl.sh("deploy/web", "rm /data/orders; touch /data/later")
    recipe.run(re.sub(r"data-\S+", archive, recipe.commands[1]))
    assert kubectl.sh("deploy/web", "ls /data; cat /data/orders").split() == ["orders", "socks"]


def test_tasks_on_a_server_over_ssh(kubectl, tmp_path, ssh_host):
    """The server is the tests' own sshd, without sudo. tests/k3s has one with k3s's kubeconfig."""
    settings = {**ssh_host, "ansible_become": False, "windlass_kubeconfig": str(kubectl.kubeconfig)}
    (tmp_path / "server.json").write_text(json.dumps({**settings, "ansible_python_interpreter": "/nowhere"}))
    write_manifest(tmp_path, colour="red")
    recipe = Recipe("remote.yml", kubectl, tmp_path)
    assert [recipe.changes(flags="-e @server.json", KUBECONFIG="/nowhere") for _run in range(2)] == [1, 0]
    assert kubectl.get("configmap", "settings")["data"] == {"colour": "red"}
