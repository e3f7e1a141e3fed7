"""OpenShift's own kinds. A stand-in serves Templates, and CRDs play Projects."""

import json

import pytest

from tests.integration.support.http_server import serving
from tests.integration.support.objects import config_map, definition
from tests.integration.support.playbook import action

pytestmark = pytest.mark.objects
k8s, apply = action("k8s_resource"), action("k8s_apply")
TEMPLATES, PROJECTS = "template.openshift.io/v1", "project.openshift.io"


def test_a_template_is_the_stored_one_and_takes_a_strategic_patch(call):
    resources = [
        {"name": name, "kind": "Template", "namespaced": True, "verbs": verbs}
        for name, verbs in (("processedtemplates", ["create"]), ("templates", ["create", "get", "patch"]))
    ]
    metadata = {"name": "app", "namespace": "shop", "uid": "1", "resourceVersion": "1"}
    stored, patch_types = {"apiVersion": TEMPLATES, "kind": "Template", "metadata": metadata}, set()

    def answer(request):
        if request.target == f"/apis/{TEMPLATES}":
            return 200, {"kind": "APIResourceList", "resources": resources}
        if request.target.partition("?")[0] != f"/apis/{TEMPLATES}/namespaces/shop/templates/app":
            return 405, {"kind": "Status", "reason": "MethodNotAllowed"}
        if request.method == "GET":
            return 200, stored
        patch_types.add(request.headers["Content-Type"])
        return 200, {**json.loads(request.body), **stored}

    with serving(answer) as url:
        template = {"apiVersion": TEMPLATES, "kind": "Template", "message": "Hello"}
        result = call.one(k8s(definition=template, name="app", namespace="shop", host=url, api_key="token"))
    assert (result["changed"], result["result"]["message"]) == (True, "Hello")
    assert patch_types == {"application/strategic-merge-patch+json"}


def test_a_project_is_requested_by_a_non_administrator_and_holds_data(call, kubectl):
    for kind in ("Project", "ProjectRequest"):
        crd = definition(PROJECTS, kind, status=False)
        kubectl.define({**crd, "spec": {**crd["spec"], "scope": "Cluster"}})
    role, token = kubectl.namespace, kubectl.account("developer")
    kubectl("create", "clusterrole", role, "--verb=create", f"--resource=projectrequests.{PROJECTS}")
    kubectl("create", "clusterrolebinding", role, f"--clusterrole={role}", f"--serviceaccount={role}:developer")

    def project(name):
        metadata = {"name": name, "annotations": {"openshift.io/display-name": name.title()}}
        return {"apiVersion": f"{PROJECTS}/v1", "kind": "Project", "metadata": metadata}

    try:
        results = call(
            k8s(definition=project("planned"), api_key=token, check_mode=True),
            k8s(definition=project("first"), api_key=token),
            apply(definition=project("second"), api_key=token, wait=False),
            apply(definition=[config_map(), project("owned")], set_name="app", wait=False),
            apply(definition=config_map(), set_name="app", prune=True),
        )
        assert [request["displayName"] for request in kubectl.list("projectrequests")] == ["First", "Second"]
        assert results.changed[:3] == [True] * 3
        assert (results[4]["pruned"], results[4]["kept"]) == ([], ["Project owned"])
    finally:
        kubectl("delete", "crd", f"--selector=windlass-test={PROJECTS}")
        kubectl("delete", "clusterrole,clusterrolebinding", role)
