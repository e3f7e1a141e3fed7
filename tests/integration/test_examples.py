"""The examples in the plugins' documentation run as they stand, against a small app."""

import contextlib
import json
import re

import pytest
import yaml

from tests.integration.support import registries
from tests.integration.support.helm import TEMPLATES, HelmCli, write_chart
from tests.integration.support.objects import config_map, secret, workload
from tests.integration.support.playbook import task
from tests.lab.settings import CHECKOUT, PROGRAMS

PLUGINS = [
    path
    for folder in ("modules", "connection", "filter", "lookup")
    for path in sorted((CHECKOUT / "plugins" / folder).glob("[!_]*.py"))
]


@pytest.mark.parametrize("path", PLUGINS, ids=lambda path: path.stem)
@pytest.mark.main
def test_examples_run(request, play_in_worker, kubectl, netbird, path):
    name, text = path.stem, re.search(r'^EXAMPLES = r"""(.*?)"""', path.read_text(), re.DOTALL | re.MULTILINE)[1]
    kubectl.create(config_map(colour="red"), secret(password="hunter22"))
    if re.search("web|[pP]od", text):
        kubectl.roll_out(workload())
    play_in_worker.write("overlay/kustomization.yaml", "configMapGenerator: [{name: page, literals: [a=b]}]")
    play_in_worker.write("templates/web.yml.j2", json.dumps(workload()))
    play_in_worker.write("files/manifests/pages.yml", json.dumps(config_map("pages")))
    examples, variables = text.replace("shop", kubectl.namespace), netbird.env
    if "worker-1" in examples:
        examples = examples.replace("worker-1", request.getfixturevalue("idle_node"))
    if name == "kustomize":
        examples = examples.replace("dir='overlay'", f"dir='overlay', opt_dirs=['{PROGRAMS}/bin']")
    if name == "netbird_sync":
        play_in_worker(task("k8s_apply", src=str(CHECKOUT / "playbooks/files/netbird-crds.yml")))
    if name == "container_image":
        registry = request.getfixturevalue("registry")
        play_in_worker.write("files/web/Dockerfile", f"FROM {registry.busybox}\nCMD sleep 100000\n")
        examples, variables = examples.replace("registry.example.com", registry.url), registry.env
    with contextlib.ExitStack() as stack:
        if name.startswith("helm"):
            helm = HelmCli(4, kubectl, play_in_worker.folder)
            write_chart(play_in_worker.folder / "files/charts/store", templates={"web.yaml": TEMPLATES["web.yaml"]})
            play_in_worker.write("files/hello/plugin.yaml", "{name: hello, version: 1.0.0, command: echo}")
            examples = examples.replace("https://charts.example.com", stack.enter_context(helm.repository("1.0.0")))
            variables = helm.env
        if name == "helm_registry_auth":
            host = request.getfixturevalue("private_registry").host
            examples = examples.replace("registry.example.com", f"{host}\n    plain_http: true")
        tasks = yaml.safe_load(examples)
        results = play_in_worker(*tasks, env=variables, vars={"registry_password": registries.PASSWORD})
    assert len(results) == len(tasks) > 0
