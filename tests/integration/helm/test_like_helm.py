"""Seeded sequences of edits to a chart, its values and its objects, in two namespaces: one ours, and one plain Helm's.

After each step both hold the same, check mode has named what the real run did, and a second run changes nothing.
"""

import json
import os
import random

import pytest

from tests.integration.support.helm import actions, claim, template, write_chart
from tests.integration.support.kubectl import Kubectl
from tests.integration.support.objects import config_map, definition

pytestmark = pytest.mark.helm
SEEDS, STEPS = range(int(os.environ.get("LAB_SEEDS", "2"))), 14
TEMPLATES = {
    "settings.yaml": """
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels: {tier: {{ .Values.tier }}}
data:
  colour: {{ .Values.colour }}
  empty: ""
  random: {{ randAlphaNum 12 | quote }}
  revision: "{{ .Release.Revision }} {{ .Release.IsUpgrade }}"
  shared: {{ dig "data" "key" "none" (lookup "v1" "ConfigMap" .Release.Namespace "shared") }}
  {{- range .Values.keys }}
  {{ . }}: listed
  {{- end }}
""",
    "login.yaml": """
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ dig "data" "password" ("first" | b64enc) (lookup "v1" "Secret" .Release.Namespace "login") }}
""",
    "web.yaml": """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: false
      containers:
        - name: app
          image: example.com/app:{{ .Values.tag }}
          args: [--colour, {{ .Values.colour }}]
          resources: {limits: {cpu: 0.5}}
          env:
            - {name: TIER, value: {{ .Values.tier }}}
            {{- range .Values.keys }}
            - {name: {{ upper . }}, value: listed}
            {{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {clusterIP: None, selector: {app: web}, ports: [{name: http, port: {{ .Values.port }}}]}
""",
}
CHOICES = {
    "colour": ["red", "green", "blue"],
    "tier": ["front", "back"],
    "tag": ["one", "two"],
    "port": [80, 8080],
    "keys": [[], ["a"], ["a", "b"], ["b"]],
}
KINDS = "configmaps,secrets,deployments,services,pvc"


class World:
    """The inputs that both releases share, and the two namespaces."""

    def __init__(self, helm, kubectl, twin, group, rng):
        self.helm, self.sides, self.group, self.rng = helm, (kubectl, twin), group, rng
        defaults = {key: choices[0] for key, choices in CHOICES.items()}
        self.chart = write_chart(helm.folder / "store", templates=TEMPLATES, values=defaults)
        part = template(config_map("part", file="{{ .Files.Get `.setting` }}", size="{{ .Values.size }}"))
        write_chart(self.chart / "charts/part", templates={"part.yaml": part}, values={"size": 1})
        self.values, self.post_renderer = {}, None

    def on_both(self, *arguments):
        for side in self.sides:
            side(*arguments)

    def toggle(self, name, text):
        path = self.chart / "templates" / name
        path.unlink() if path.exists() else path.write_text(text)

    def word(self):
        return f"w{self.rng.randrange(1000)}"

    def edit_a_value(self):
        key = self.rng.choice(sorted(CHOICES))
        self.values[key] = self.rng.choice(CHOICES[key])

    def drop_a_value(self):
        self.values.pop(self.rng.choice(sorted(self.values or CHOICES)), None)

    def toggle_an_object(self):
        self.toggle("extra.yaml", template(config_map("extra")))

    def toggle_a_kept_claim(self):
        self.toggle("claim.yaml", template(claim(**{"helm.sh/resource-policy": "keep"})))

    def edit_a_subchart(self):
        name, text = self.rng.choice([(".setting", self.word()), ("values.yaml", f"size: {self.word()}")])
        (self.chart / "charts/part" / name).write_text(text)

    def toggle_the_post_renderer(self):
        self.post_renderer = None if self.post_renderer else self.helm.post_renderer("sed s/listed/rewritten/")

    def edit_a_key_by_hand(self):
        patch = {"data": {self.rng.choice(["colour", "empty", "own"]): self.rng.choice([self.word(), None])}}
        self.on_both("patch", "configmap/settings", "--type=merge", "--patch", json.dumps(patch))

    def edit_the_workload_by_hand(self):
        edits = [("image", f"app=example.com/{self.word()}"), ("env", f"TIER={self.word()}"), ("env", "TIER-")]
        what, setting = self.rng.choice(edits)
        self.on_both("set", what, "deployment/web", setting)

    def delete_an_object(self):
        self.on_both("delete", self.rng.choice(["configmap/settings", "configmap/part", "deploy/web", "service/web"]))

    def rotate_the_password(self):
        self.on_both("patch", "secret/login", "--patch", json.dumps({"stringData": {"password": self.word()}}))

    def annotate_as_a_controller(self):
        self.on_both("annotate", "--overwrite", "--field-manager=operator", "service/web", f"seen={self.word()}")

    def edit_what_the_chart_looks_up(self):
        shared = config_map("shared", key=self.word())
        for side in self.sides:
            side.apply(shared)

    def add_an_api(self):
        condition = f'{{{{ if .Capabilities.APIVersions.Has "{self.group}/v1" }}}}'
        path = self.chart / "templates/optional.yaml"
        if path.exists():
            self.sides[0].define(definition(self.group))
        path.write_text(f"{condition}\n{template(config_map('optional'))}{{{{ end }}}}")

    def run_plain_helm(self):
        options = [f"--namespace={self.sides[1].namespace}", "--reset-values"]
        options += [f"--set-json={key}={json.dumps(value)}" for key, value in self.values.items()]
        options += [f"--post-renderer={self.post_renderer}"] if self.post_renderer else []
        # Helm 4 refuses to overwrite an edit by hand, which Helm 3 sets back.
        options += ["--force-conflicts"] if self.helm.major == 4 else []
        self.helm("upgrade", "--install", "store", self.chart, *options)


EDITS = [
    World.edit_a_value,
    World.edit_a_value,
    World.drop_a_value,
    World.toggle_an_object,
    World.toggle_a_kept_claim,
    World.edit_a_subchart,
    World.toggle_the_post_renderer,
    World.edit_a_key_by_hand,
    World.edit_the_workload_by_hand,
    World.delete_an_object,
    World.rotate_the_password,
    World.annotate_as_a_controller,
    World.edit_what_the_chart_looks_up,
    World.add_an_api,
]


def contents(kubectl):
    """Each object's content, less the server's own and the namespace. Then the random values by themselves."""
    found = {}
    for obj in kubectl.list(KINDS, "--selector=owner!=helm"):
        metadata = obj.pop("metadata")
        annotations = {key: text for key, text in metadata.get("annotations", {}).items() if ".io/" not in key}
        obj.update(status=None, labels=metadata.get("labels"), annotations=annotations)
        found[f"{obj['kind']} {metadata['name']}"] = json.loads(json.dumps(obj).replace(kubectl.namespace, ""))
    found.pop("ConfigMap kube-root-ca.crt", None)
    return found, [found.get("ConfigMap settings", {}).get("data", {}).pop(key, None) for key in ("random", "revision")]


@pytest.fixture
def twin(kubectl):
    kubectl("create", "namespace", name := f"{kubectl.namespace}-twin")
    yield Kubectl(kubectl.kubeconfig, name)
    kubectl("delete", "namespace", name, "--wait=false")


@pytest.mark.parametrize("seed", SEEDS)
def test_the_cluster_is_what_plain_helm_leaves(run, helm, kubectl, twin, group, release, seed):
    rng, story, random_values = random.Random(seed), [], None
    world = World(helm, kubectl, twin, group, rng)
    for step in range(STEPS):
        # Deleting comes last, so that no other edit looks for what is gone.
        edits = sorted(rng.sample(EDITS, rng.choice([1, 1, 2, 3])), key=lambda edit: edit is World.delete_an_object)
        for edit in edits if step else ():
            edit(world)
            story.append(f"{step}: {edit.__name__}")
        options = {"values": world.values, "post_renderer": world.post_renderer}
        before, history = contents(kubectl), helm.history()
        (planned,) = run(release(**options, check_mode=True))
        assert (contents(kubectl), helm.history()) == (before, history), story
        real, again = run(release(**options), release(**options))
        world.run_plain_helm()
        ours, now_random = contents(kubectl)
        assert ours == contents(twin)[0], story
        assert (actions(planned), planned["changed"]) == (actions(real), real["changed"]), story
        assert real["changed"] == (
            (ours, now_random) != before or helm.history() != history or bool(real["differences"])
        ), story
        assert (again["changed"], again["differences"]) == (False, []), story
        assert now_random == random_values or real["differences"] or not step, story
        random_values = now_random
