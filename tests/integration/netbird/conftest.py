import json
import os
import subprocess
import uuid
from urllib.request import Request, urlopen

import pytest

from tests.integration.netbird import stand_in
from tests.integration.support.http_server import serving

ROUTER = r"""#!/bin/sh -e
is_registered() {
    test -s /var/lib/netbird/peer && wget -qO- "$NB_MANAGEMENT_URL/peer/$(cat /var/lib/netbird/peer)"
}
case "$*" in
up)
    if ! is_registered; then
        request="{\"key\": \"$NB_SETUP_KEY\", \"hostname\": \"$(hostname)\"}"
        peer=$(wget -qO- --post-data "$request" "$NB_MANAGEMENT_URL/enrol")
        echo "$peer" | tr -d '"' >/var/lib/netbird/peer
    fi
    exec sleep 100000 ;;
"status --check startup") test -e /var/lib/netbird/peer ;;
"status --check ready") is_registered ;;
*) exit 2 ;;
esac
"""


class Account:
    """The tests' own view of a server. Its names are the test's own, since a real server is shared."""

    def __init__(self, url, token):
        self.url, self.token = url, token
        self.env = {"NETBIRD_API_URL": url, "NETBIRD_API_TOKEN": token}
        self.prefix = f"test-{uuid.uuid4().hex[:8]}-"
        self.peers = sorted(self.call("GET", "peers"), key=lambda peer: peer["name"])

    def call(self, method, path, **body):
        content = json.dumps(body).encode() if body else None
        request = Request(f"{self.url}/api/{path}", content, {"Authorization": f"Token {self.token}"}, method=method)
        with urlopen(request, timeout=30) as reply:
            return json.load(reply)

    def own(self, path):
        label = "network_id" if path == "routes" else "name"
        return sorted(
            (obj for obj in self.call("GET", path) if obj[label].startswith(self.prefix)), key=lambda obj: obj["id"]
        )

    def group(self, name, *peers):
        return self.call("POST", "groups", name=self.prefix + name, peers=[peer["id"] for peer in peers])


@pytest.fixture
def account(request):
    """On the throwaway server in LAB_NETBIRD_URL, which needs two peers, or else on the stand-in."""
    if url := os.environ.get("LAB_NETBIRD_URL"):
        found = Account(url, os.environ["LAB_NETBIRD_TOKEN"])
    else:
        found = Account(request.getfixturevalue("netbird").url, stand_in.TOKEN)
    yield found
    for path in ("routes", "policies", "networks", "setup-keys", "dns/nameservers", "dns/zones", "groups"):
        for obj in found.own(path):
            found.call("DELETE", f"{path}/{obj['id']}")


@pytest.fixture(scope="session")
def router_image(registry, tmp_path_factory):
    """In place of NetBird's client: it enrols only when it starts, and answers the probes. It makes no tunnel."""
    folder, image = tmp_path_factory.mktemp("router"), f"{registry.host}/netbird:stand-in"
    (folder / "netbird").write_text(ROUTER)
    (folder / "netbird").chmod(0o755)
    (folder / "Dockerfile").write_text(f'FROM {registry.busybox}\nCOPY netbird /bin/\nCMD ["netbird", "up"]\n')
    for arguments in (["build", "--tag", image, folder], ["push", image]):
        subprocess.run(["buildah", *arguments], env={**os.environ, **registry.env}, check=True, capture_output=True)
    return image


@pytest.fixture
def routers(netbird, registry, router_image):
    """The role's variables for routers that can enrol, and leave quickly. The peer `netbird.member` is a developer."""
    netbird.member = netbird.enrol("laptop")
    netbird.store["groups"][netbird.developers]["peers"].append(netbird.member)
    with serving(netbird, address=registry.host.partition(":")[0]) as url:
        yield {
            "netbird_expose_image": router_image,
            "netbird_expose_management_url": url,
            "netbird_expose_replicas": 1,
            "netbird_expose_timeout": 90,
            "netbird_expose_pod_template": {"spec": {"terminationGracePeriodSeconds": 0}},
        }
