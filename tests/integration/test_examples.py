"""The examples in the plugins' documentation run as they stand, against a small app, in one play for each family."""

import json
import re

import pytest
import yaml

from tests.integration.support import registries
from tests.integration.support.helm import TEMPLATES, HelmCli, write_chart
from tests.integration.support.objects import config_map, secret, workload
from tests.integration.support.playbook import task
from tests.lab.settings import CHECKOUT, PROGRAMS

pytestmark = pytest.mark.main
FAMILIES = ("helm", "netbird", "container_image")
# These change or remove what the examples before them need.
LAST = ("k8s_json_patch", "k8s_resource", "rollout", "k8s_scale", "k8s_apply", "helm_template", "netbird_peer")
EXAMPLES = {
    path.stem: re.search(r'^EXAMPLES = r"""(.*?)"""', path.read_text(), re.DOTALL | re.MULTILINE)[1]
    for folder in ("modules", "connection", "filter", "lookup")
    for path in sorted((CHECKOUT / "plugins" / folder).glob("[!_]*.py"))
}


def examples(family, replacements):
    """The tasks of the plugins whose names start with `family`. None gives those of all other plugins."""
    names = [name for name in EXAMPLES if next(filter(name.startswith, FAMILIES), None) == family]
    tasks = []
    for name in sorted(names, key=lambda name: LAST.index(name) if name in LAST else -1):
        text = EXAMPLES[name]
        for old, new in replacements.items():
            text = text.replace(old, new)
        own = yaml.safe_load(text)
        assert own, f"{name} has no example"
        tasks += own
    return tasks


@pytest.mark.collection
def test_the_examples_for_a_cluster(play_in_worker, kubectl, idle_node, claim):
    claim()
    kubectl.create(config_map(colour="red"), secret(password="hunter22"))
    kubectl.roll_out(workload())
    play_in_worker.write("overlay/kustomization.yaml", "configMapGenerator: [{name: page, literals: [a=b]}]")
    play_in_worker.write("templates/web.yml.j2", json.dumps(workload()))
    play_in_worker.write("files/manifests/pages.yml", json.dumps(config_map("pages")))
    overlay = f"dir='overlay', opt_dirs=['{PROGRAMS}/bin']"
    tasks = examples(None, {"shop": kubectl.namespace, "worker-1": idle_node, "dir='overlay'": overlay})
    assert len(play_in_worker(*tasks)) == len(tasks) > 0


@pytest.mark.helm
def test_the_examples_for_helm(play_in_worker, kubectl, private_registry, tmp_path):
    helm = HelmCli(4, kubectl, tmp_path)
    write_chart(tmp_path / "files/charts/store", templates={"web.yaml": TEMPLATES["web.yaml"]})
    play_in_worker.write("files/hello/plugin.yaml", "{name: hello, version: 1.0.0, command: echo}")
    with helm.repository("1.0.0") as url:
        host = f"{private_registry.host}\n    plain_http: true"
        tasks = examples(
            "helm", {"shop": kubectl.namespace, "https://charts.example.com": url, "registry.example.com": host}
        )
        results = play_in_worker(*tasks, env=helm.env, vars={"registry_password": registries.PASSWORD})
    assert len(results) == len(tasks) > 0


@pytest.mark.netbird
def test_the_examples_for_netbird(play_in_worker, kubectl, netbird):
    definitions = task("k8s_apply", src=str(CHECKOUT / "playbooks/files/netbird-crds.yml"))
    tasks = examples("netbird", {"shop": kubectl.namespace})
    assert len(play_in_worker(definitions, *tasks, env=netbird.env)[1:]) == len(tasks) > 0


@pytest.mark.images
def test_the_examples_for_images(play_in_worker, kubectl, registry):
    play_in_worker.write("files/web/Dockerfile", f"FROM {registry.busybox}\nCMD sleep 100000\n")
    tasks = examples("container_image", {"shop": kubectl.namespace, "registry.example.com": registry.url})
    assert len(play_in_worker(*tasks, env=registry.env)) == len(tasks) > 0
