"""Small manifests for tests."""

import os
import shlex

from tests.lab.image import IMAGE
from tests.lab.settings import POSTGRES

FOREVER = "sleep 100000"


def config_map(name="settings", labels=None, **data):
    metadata = {"name": name, **({"labels": labels} if labels else {})}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data or {"key": "value"}}


def secret(name="login", **values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}


def container(script=FOREVER, name="app", **fields):
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script], **fields}


def pod_spec(*containers, **fields):
    return {"containers": list(containers) or [container()], "terminationGracePeriodSeconds": 0, **fields}


def host_programs(*others):
    """The mounts and volumes with which a container can run this machine's programs, and see the `others` paths."""
    paths = {"/usr": "/usr", "/bin": "/usr/bin", "/lib": "/usr/lib", "/lib64": "/usr/lib64"}
    paths = [pair for pair in (*paths.items(), *zip(others, others)) if os.path.exists(pair[1])]
    mounts = [{"name": f"host-{n}", "mountPath": inside, "readOnly": True} for n, (inside, _out) in enumerate(paths)]
    return mounts, [{"name": f"host-{n}", "hostPath": {"path": outside}} for n, (_in, outside) in enumerate(paths)]


def pod(name="solo", spec=None, **metadata):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **metadata}, "spec": spec or pod_spec()}


def workload(name="web", spec=None, kind="Deployment", **fields):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": spec or pod_spec()}
    body = {"selector": {"matchLabels": labels}, "template": template, **fields}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": body}


def postgres(user, password):
    """A Deployment that runs this machine's PostgreSQL on its usual port."""
    mounts, volumes = host_programs(str(POSTGRES), "/etc/passwd")
    script = f"""
        PATH={POSTGRES}/bin:$PATH
        echo {shlex.quote(password)} > /tmp/password
        initdb --no-sync -D /tmp/data -U {user} -A scram-sha-256 --pwfile /tmp/password
        exec postgres -D /tmp/data -h '*'
    """
    database = container(script, volumeMounts=mounts, readinessProbe={"tcpSocket": {"port": 5432}, "periodSeconds": 1})
    return workload(spec=pod_spec(database, volumes=volumes, securityContext={"runAsUser": 65534}))


def job(name="migrate", script="true", **fields):
    template = {"spec": pod_spec(container(script), restartPolicy="Never")}
    body = {"backoffLimit": 0, "template": template, **fields}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": body}


def definition(group, kind="Widget", status=True):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": schema,
        "subresources": {"status": {}} if status else {},
    }
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{group}", "labels": {"windlass-test": group}},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def custom(group, name="one", kind="Widget", **spec):
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
