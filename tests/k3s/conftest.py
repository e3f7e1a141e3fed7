import contextlib
import sys

import pytest

from tests.k3s.support import site
from tests.lab.settings import HOST_IMAGE


@pytest.fixture
def hosts(tmp_path):
    """Boots fresh hosts of the given names. With `real_parts`, their k3s runs a real etcd and a real API server."""
    if sys.platform != "linux":
        pytest.skip("Hosts with systemd need Linux.")
    if not HOST_IMAGE.exists():
        pytest.fail("There is no image for the hosts. Run `make test-area AREA=k3s`.", pytrace=False)
    with contextlib.ExitStack() as stack:
        yield lambda *names, real_parts=False: stack.enter_context(site.running(tmp_path, names, real_parts))
