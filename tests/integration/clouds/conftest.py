"""Each cloud's API is on loopback, and describes a cluster that is really the lab behind a door that checks tokens."""

import base64
import ssl

import pytest

from tests.integration.clouds.amazon import Amazon
from tests.integration.clouds.google import Google
from tests.integration.clouds.webhook import installed
from tests.integration.support.http_server import serving
from tests.integration.support.kubectl import address_for_the_lab
from tests.integration.support.proxy import FaultProxy, Tunnel
from tests.k3s.stand_in import certificates


@pytest.fixture
def door(access, tmp_path):
    authority = certificates.new_authority(tmp_path / "door")
    certificates.issue(tmp_path / "door", tmp_path / "door/api", "/CN=api", ["127.0.0.1"])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "door/api.crt", tmp_path / "door/api.key")
    running = FaultProxy(access.server, access.ca, access.certificate, access.key, tls)
    running.ca, running.ca_file = base64.b64encode(authority["ca"].encode()).decode(), f"{tmp_path}/door/server-ca.crt"
    yield running
    running.close()


@pytest.fixture
def no_way_out():
    """Variables that would end a library's call to a real cloud here."""
    trap = Tunnel("http://127.0.0.1:1")
    yield {
        **dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), trap.url),
        "NO_PROXY": "127.0.0.1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
    }
    trap.close()
    assert trap.requests == []


def _served(kind):
    @pytest.fixture
    def cloud(kubectl, door, no_way_out, tmp_path):
        stand_in = kind(kubectl.namespace, door, tmp_path)
        with serving(stand_in) as url:
            stand_in.env = {**no_way_out, **stand_in.start(url)}
            yield stand_in
        assert stand_in.complaints == []

    return cloud


amazon, google = _served(Amazon), _served(Google)


@pytest.fixture
def webhook(amazon, kubectl, admin, access):
    with installed(amazon, kubectl, address_for_the_lab(admin.kubeconfig, access.server)) as running:
        yield running


@pytest.fixture(params=["amazon", "google"])
def cloud(request):
    return request.getfixturevalue(request.param)
