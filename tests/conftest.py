"""Every test that needs a lab belongs to one area. `make test-area AREA=helm` runs it, and so does a job on GitHub."""

import pytest

from tests.lab.settings import AREAS, CHECKOUT


def pytest_configure(config):
    for name, subject in AREAS.items():
        config.addinivalue_line("markers", f"{name}: the area of {subject}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        needs_area = item.path.name.startswith("test_") and not item.path.is_relative_to(CHECKOUT / "tests/unit")
        if needs_area and len(AREAS.keys() & {marker.name for marker in item.iter_markers()}) != 1:
            raise pytest.UsageError(f"{item.nodeid} needs exactly one of the markers {', '.join(AREAS)}.")
    # The role's tests are the longest. Started last, they would leave the other processes idle at the end.
    items.sort(key=lambda item: not item.get_closest_marker("k3s"))
