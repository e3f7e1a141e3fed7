"""The real Helm with a home of its own, a small chart, and a chart repository."""

import base64
import contextlib
import json
import os
import subprocess

import pytest
import yaml

from tests.integration.support.http_server import serving
from tests.lab.image import IMAGE
from tests.lab.settings import CACHE

LOGIN = ("reader", "planted/pass")
TEMPLATES = {
    "settings.yaml": """
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  annotations:
  labels: {twice: a, twice: b}
data:
  colour: {{ .Values.colour | quote }}
  extra: {{ .Values.extra | toJson | b64enc | quote }}
  made: {{ now | unixEpoch | quote }}
""",
    "login.yaml": """
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  password: {{ .Values.password | default (randAlphaNum 20) | quote }}
""",
    "web.yaml": """
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      annotations:
      labels: {app: {{ .Release.Name }}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: {{ .Values.image }}
          command: [sh, -c, {{ .Values.script | quote }}]
          ports: [{name: http, containerPort: 80}]
          resources: {limits: {cpu: 0.5}, requests: {cpu: 10m}}
          {{- with .Values.probe }}
          readinessProbe: {exec: {command: [sh, -c, {{ quote . }}]}, periodSeconds: 1}
          {{- end }}
""",
    "hook.yaml": """
{{- with .Values.hook }}
apiVersion: batch/v1
kind: Job
metadata:
  name: hook
  annotations:
    helm.sh/hook: {{ .on_event }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: hook, image: {{ .image | default $.Values.image | quote }}, command: [sh, -c, {{ quote .script }}]}
{{- end }}
""",
    "NOTES.txt": "Log in with {{ .Values.password }}.",
}
VALUES = {"colour": "red", "replicas": 0, "image": IMAGE, "script": "sleep 100000"}
ACTIONS = ("created", "updated", "unchanged", "pruned", "kept")
only_newest = pytest.mark.parametrize("helm", [4], indirect=True, ids="helm{}".format)


def kinds(names):
    return [name.split()[0] for name in names]


def actions(result):
    return {key: result[key] for key in ACTIONS}


def template(*objects):
    return "".join(f"---\n{obj if isinstance(obj, str) else json.dumps(obj)}\n" for obj in objects)


def with_objects(folder, *objects, **options):
    """Write a chart that has only these objects, each given as a dict or as a template's text."""
    return write_chart(folder, templates={"all.yaml": template(*objects)}, **{"values": {}, **options})


def as_hook(obj, events):
    return {**obj, "metadata": {**obj["metadata"], "annotations": {"helm.sh/hook": events}}}


def claim(name="data", **annotations):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": ""}
    metadata = {"name": name, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def write_chart(folder, version="1.0.0", templates=TEMPLATES, values=VALUES, **metadata):
    (folder / "templates").mkdir(parents=True, exist_ok=True)
    described = {"apiVersion": "v2", "name": folder.name, "version": version, **metadata}
    (folder / "Chart.yaml").write_text(yaml.safe_dump(described))
    (folder / "values.yaml").write_text(yaml.safe_dump(values))
    for name, text in templates.items():
        (folder / "templates" / name).write_text(text)
    return folder


class HelmCli:
    """The tests' own Helm. `env` gives a task the same one."""

    def __init__(self, major, kubectl, folder):
        self.major, self.folder, self._kubectl = major, folder, kubectl
        self.program = str(CACHE / f"helm-{major}/bin/helm")
        homes = {f"HELM_{name}_HOME": str(folder / "helm" / name.lower()) for name in ("CACHE", "CONFIG", "DATA")}
        self.env = {**homes, "PATH": f"{os.path.dirname(self.program)}:/usr/bin:/bin", "DOCKER_CONFIG": str(folder)}

    def __call__(self, *arguments):
        with self.started(*arguments) as process:
            stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return stdout

    def started(self, *arguments):
        variables = {**self.env, "KUBECONFIG": str(self._kubectl.kubeconfig), "HOME": str(self.folder)}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([self.program, *arguments], env=variables, text=True, **pipes)

    def history(self, name="store"):
        records = self._kubectl.list("secrets", f"--selector=owner=helm,name={name}")
        return [record["metadata"]["labels"]["status"] for record in records]

    def package(self, chart, destination):
        self("package", chart, "--destination", destination)
        return destination / f"{chart.name}-{yaml.safe_load((chart / 'Chart.yaml').read_text())['version']}.tgz"

    @contextlib.contextmanager
    def repository(self, *versions, name="store"):
        """Yields its URL. The same charts are under /private, with a login."""
        folder = self.folder / "repository"
        for version in versions:
            self.package(write_chart(self.folder / "packaged" / name, version), folder)
        self("repo", "index", folder)

        def answer(call):
            login = f"Basic {base64.b64encode(':'.join(LOGIN).encode()).decode()}"
            if call.target.startswith("/private/") and call.headers["Authorization"] != login:
                return 401, b""
            path = folder / call.target.removeprefix("/private").lstrip("/")
            return (200, path.read_bytes()) if path.is_file() else (404, b"")

        with serving(answer) as url:
            yield url

    def plugin(self, name, script, **description):
        """Install a plugin whose program is `run`, and return that program's path."""
        folder = self.folder / "helm/data/plugins" / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "plugin.yaml").write_text(json.dumps({"name": name, "version": "1.0.0", **description}))
        (folder / "run").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "run").chmod(0o755)
        return str(folder / "run")

    def post_renderer(self, script):
        """Return what this Helm calls a post-renderer with this script."""
        if self.major == 3:
            return self.plugin("rewrite", script)
        runtime = {"runtime": "subprocess", "runtimeConfig": {"platformCommand": [{"command": "$HELM_PLUGIN_DIR/run"}]}}
        self.plugin("rewrite", script, apiVersion="v1", type="postrenderer/v1", **runtime)
        return "rewrite"

    def spying(self):
        """Makes the tasks' `helm` record its arguments in the file that this returns."""
        (self.folder / "spy").mkdir()
        spy, record = self.folder / "spy/helm", self.folder / "spy/arguments"
        spy.write_text(f'#!/bin/sh\necho "$@" >> {record}\nexec {self.program} "$@"\n')
        spy.chmod(0o755)
        self.env["PATH"] = f"{spy.parent}:{self.env['PATH']}"
        return record
