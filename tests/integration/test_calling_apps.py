"""k8s_api through the API server's proxy to an app."""

import pytest

from tests.integration.support.objects import container, pod, pod_spec
from tests.integration.support.playbook import action

pytestmark = pytest.mark.client
api = action("k8s_api")
# Busybox gives index.cgi every path that ends in a slash.
APP = r"""
mkdir -p /tmp/www/cgi-bin; cd /tmp/www/cgi-bin
cat > index.cgi <<'END'
#!/bin/sh
echo "$REQUEST_METHOD" >> /tmp/calls
printf 'Status: %s Whatever\nContent-Type: application/json\n\n' "$QUERY_STRING"
printf '{"path": "%s", "key": "%s"}' "${REQUEST_URI%\?*}" "$HTTP_X_API_KEY"
END
chmod +x index.cgi; httpd -f -p 8080 -h /tmp/www
"""


def test_headers_a_trailing_slash_and_the_body_of_an_error(call, kubectl):
    kubectl.start(pod(spec=pod_spec(container(APP, readinessProbe={"tcpSocket": {"port": 8080}, "periodSeconds": 1}))))
    app = f"/api/v1/namespaces/{kubectl.namespace}/pods/solo:8080/proxy"
    results = call(
        api(method="POST", path=f"{app}/users/?201", body={}, headers={"x-api-key": "planted"}),
        api(method="POST", path=f"{app}/users/?422", body={}, fails=True),
        api(method="POST", path=f"{app}/users/?503", body={}, fails=True),
        api(path=f"{app}/none/?429", fails=True),
        api(path=f"{app}?200", headers={"authorization": "Bearer planted"}, fails=True),
        api(path=f"{app}?200", headers={"X-Api-Key": "planted\nHost: other"}, fails=True),
        api(method="DELETE", path=f"{app}/users//?200", fails=True),
    )
    assert results[0].pop("json") == {"path": "/users/", "key": "planted"}
    assert [(result["status"], result["json"]["path"]) for result in results[1:4]] == [
        (422, "/users/"),
        (503, "/users/"),
        (429, "/none/"),
    ]
    assert (results.changed[:4], results.reasons[4:]) == ([True, False, True, False], ["InvalidArguments"] * 3)
    assert kubectl.sh("solo", "cat /tmp/calls").split() == ["POST", "POST", "POST", "GET"]
    assert "planted" not in str(results)
