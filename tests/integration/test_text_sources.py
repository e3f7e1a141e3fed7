"""Ansible gives registered, looked-up and vaulted text types of their own, which differ between its versions.

Each test sends text of one such origin through every way in which text enters a plugin.
"""

import base64
import json
import uuid

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.integration.netbird.stand_in import TOKEN
from tests.integration.support.helm import HelmCli, write_chart
from tests.integration.support.objects import config_map, job, pod
from tests.integration.support.playbook import Tagged, task
from tests.lab.image import IMAGE
from tests.lab.settings import PROGRAMS

pytestmark = [pytest.mark.collection, pytest.mark.core]
TEXT = "grün {{ 1 + 1 }}"
PASSWORD = "open sesame"
BIN = str(PROGRAMS / "bin")


def with_each_text(value, convert):
    if isinstance(value, dict):
        return {key: with_each_text(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [with_each_text(item, convert) for item in value]
    return convert(value) if isinstance(value, str) else value


class Origin:
    """Gives what a playbook holds in place of a value, and runs that playbook."""

    def __init__(self, name, play):
        self.play, self._earlier = play, []
        self.given = {"register": self._registered, "lookup": self._looked_up, "vault": self._vaulted}[name]

    def _registered(self, value):
        """A dictionary is registered whole, so that its keys are registered text too."""
        self._earlier.append(with_each_text(value, lambda text: Tagged("!unsafe", text)))
        return f"{{{{ earlier.msg[{len(self._earlier) - 1}] }}}}"

    def _looked_up(self, value):
        lookup = "{{{{ lookup('ansible.builtin.file', '{}', rstrip=false) }}}}".format
        return with_each_text(value, lambda text: lookup(self.play.write(f"texts/{uuid.uuid4().hex}", text)))

    def _vaulted(self, value):
        secret = VaultSecret(PASSWORD.encode())
        return with_each_text(value, lambda text: Tagged("!vault", VaultLib().encrypt(text, secret).decode()))

    def task(self, module, variables=None, keywords=None, **arguments):
        given = {name: self.given(value) for name, value in arguments.items()}
        return task(
            module,
            **given,
            keywords=keywords,
            vars={name: self.given(value) for name, value in (variables or {}).items()},
        )

    def shown(self, expression, **variables):
        return {**self.task("ansible.builtin.debug", variables), "ansible.builtin.debug": {"msg": expression}}

    def run(self, *tasks, **options):
        """Returns the registered results. Ansible 2.22 masks vaulted text in output, so they travel as base64 with
        a space after each character.
        """
        registering = [{**given, "register": f"result{number}"} for number, given in enumerate(tasks)]
        names = ", ".join(given["register"] for given in registering)
        first = task("ansible.builtin.debug", msg=self._earlier, register="earlier")
        last = task("ansible.builtin.debug", msg=f"{{{{ [{names}] | to_json | b64encode | join(' ') }}}}")
        flags = [f"--vault-password-file={self.play.write('password', PASSWORD)}"]
        return json.loads(base64.b64decode(self.play(first, *registering, last, flags=flags, **options)[-1]["msg"]))


@pytest.fixture(params=["register", "lookup", "vault"])
def origin(request, play_in_worker):
    return Origin(request.param, play_in_worker)


def test_manifests_connections_lookups_and_filters(origin, kubectl, access):
    def template(name):
        return origin.play.write(f"templates/{name}.j2", yaml.safe_dump(config_map(name, text="{{ text }}")))

    origin.play.write("files/file.yml", yaml.safe_dump(config_map("file", text=TEXT)))
    origin.play.write("templates/whole.j2", "{{ whole }}")
    origin.play.write("templates/marked.j2", yaml.safe_dump(config_map("marked", text="(( text ))")))
    origin.play.write("overlay/kustomization.yaml", "configMapGenerator: [{name: page, literals: [a=b]}]")
    marks = {"path": "marked.j2", "variable_start_string": "((", "variable_end_string": "))"}
    path, config = f"/api/v1/namespaces/{kubectl.namespace}/configmaps", kubectl.config()
    token, lost = kubectl.account("robot", ("*", "*", "*")), {"environment": {"KUBECONFIG": "/nowhere"}}
    login = {"host": access.server, "api_key": token, "ca_cert": access.ca}
    read = {"kind": "ConfigMap", "name": "dictionary", "namespace": kubectl.namespace}
    *_written, option, listed, flat, variable, environment, value, found, built, hashed, plain, health = origin.run(
        origin.task("k8s_resource", definition=config_map("dictionary", text=TEXT)),
        origin.task("k8s_resource", definition=yaml.safe_dump(config_map("text", text=TEXT))),
        origin.task("k8s_resource", src="file.yml"),
        origin.task("k8s_resource", {"text": TEXT}, template=template("resource")),
        origin.task("k8s_resource", {"text": TEXT}, template=marks),
        origin.task("k8s_resource", {"whole": config_map("whole", text=TEXT)}, template="whole.j2"),
        origin.task("k8s_apply", {"text": TEXT}, template=[template("apply")], src=["file.yml"], set_name="app"),
        origin.task("k8s_api", method="POST", path=path, body=config_map("body", text=TEXT)),
        origin.task("k8s_resource", definition=config_map("patched", text="before")),
        origin.task(
            "k8s_json_patch", kind="cm", name="patched", patch=[{"op": "replace", "path": "/data/text", "value": TEXT}]
        ),
        origin.task("wait_ready", objects=["cm/text", {"kind": "cm", "name": "text", "field": "data.text"}]),
        origin.task("kubeconfig", path="written", users=[{"name": "robot", "user": {"token": TEXT}}]),
        origin.task("k8s_info", **read, kubeconfig=config, keywords=lost),
        origin.task("k8s_info", **read, kubeconfig=yaml.safe_dump(config), keywords=lost),
        origin.task("k8s_info", **read, **login, keywords=lost),
        origin.task("k8s_info", {"windlass_kubeconfig": config}, **read, keywords=lost),
        origin.task("k8s_info", **read, environment={"KUBECONFIG": str(kubectl.kubeconfig)}),
        origin.shown(
            "{{ lookup('windlass.cluster.configmap', map, key=key, kubeconfig=config) }}",
            map="text",
            key="text",
            config=config,
        ),
        origin.shown("{{ query('windlass.cluster.k8s', resource_definition=obj) }}", obj=config_map("text")),
        origin.shown("{{ lookup('windlass.cluster.kustomize', dir=dir, opt_dirs=[bin]) }}", dir="overlay", bin=BIN),
        origin.shown("{{ obj | windlass.cluster.k8s_config_resource_name }}", obj=config_map(text="grün")),
        task(
            "ansible.builtin.debug",
            msg=f"{{{{ {config_map(text='grün')} | windlass.cluster.k8s_config_resource_name }}}}",
        ),
        origin.shown("{{ obj | windlass.cluster.health }}", obj={**pod(), "status": {"phase": "Failed"}}),
    )
    written = {
        obj["metadata"]["name"]: obj["data"]["text"] for obj in kubectl.list("cm") if "text" in obj.get("data", {})
    }
    names = ("dictionary", "text", "file", "resource", "marked", "whole", "apply", "body", "patched")
    assert written == dict.fromkeys(names, TEXT)
    assert yaml.safe_load((origin.play.folder / "written").read_text())["users"][0]["user"] == {"token": TEXT}
    assert all(result["exists"] for result in (option, listed, flat, variable, environment))
    assert (value["msg"], found["msg"][0]["data"]["text"]) == (TEXT, TEXT)
    assert ("name: page-" in built["msg"], hashed["msg"], health["msg"]["state"]) == (True, plain["msg"], "failed")


def test_pods_helm_images_and_netbird(origin, kubectl, netbird, registry, solo, tmp_path):
    helm, chart = HelmCli(4, kubectl, tmp_path), str(write_chart(tmp_path / "store"))
    origin.play.write("files/text", TEXT)
    origin.play.write("files/values.yml", "colour: blue")
    origin.play.write("templates/job.j2", json.dumps(job(script="echo '{{ text }}'")))
    connection = {"ansible_connection": "windlass.cluster.kubectl"}
    target = {"ansible_kubectl_pod": "solo", "ansible_kubectl_namespace": kubectl.namespace}
    raw = origin.task("ansible.builtin.raw", target)
    values = {"values": {"extra": {"given": TEXT}}, "set_values": [{"value": "extra.set=grün"}]}
    image = {"name": "page", "registry": registry.url, "context": chart, "check_mode": True}
    *_written, executed, ran, connected, rendered, built = origin.run(
        origin.task("pod_copy", pod="solo", content=TEXT, remote_path="/tmp/content"),
        origin.task("pod_copy", pod="solo", local_path="text", remote_path="/tmp/file"),
        origin.task("workload", name="web", image=IMAGE, replicas=0, command=["echo", TEXT], env={"TEXT": TEXT}),
        origin.task(
            "helm", name="store", namespace=kubectl.namespace, chart_ref=chart, values_files=["values.yml"], **values
        ),
        origin.task("netbird_group", name=TEXT, peers=["gateway-1"], api_url=netbird.url, api_token=TOKEN),
        origin.task("pod_exec", pod="solo", argv=["cat", "/tmp/content", "/tmp/file", "-"], stdin=TEXT),
        origin.task("job_run", {"text": TEXT}, template="job.j2"),
        {"ansible.builtin.raw": "cat /tmp/content", "vars": {**connection, **raw["vars"]}},
        origin.task("helm_template", name="store", chart_ref=chart, values={"colour": TEXT}),
        origin.task(
            "container_image", **image, dockerfile=f"FROM scratch\nLABEL text='{TEXT}'", environment=registry.env
        ),
        env=helm.env,
    )
    assert [result["stdout"].strip() for result in (executed, ran, connected)] == [TEXT * 3, TEXT, TEXT]
    (container,) = kubectl.get("deployment", "web")["spec"]["template"]["spec"]["containers"]
    assert (container["command"], container["env"]) == (["echo", TEXT], [{"name": "TEXT", "value": TEXT}])
    released = kubectl.get("configmap", "store")["data"]
    assert (released["colour"], json.loads(base64.b64decode(released["extra"]))) == (
        "blue",
        {"given": TEXT, "set": "grün"},
    )
    assert TEXT in [group["name"] for group in netbird.store["groups"].values()]
    assert (TEXT in rendered["stdout"], built["changed"]) == (True, True)
