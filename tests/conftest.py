"""Select tests: each one that needs a lab belongs to one area, and CI runs a sample of the long sweeps."""

import pytest

from tests.lab.sampling import LONG, sampled
from tests.lab.settings import AREAS, CHECKOUT


def pytest_addoption(parser):
    parser.addoption("--sample", metavar="SEED", help="run only a part of each sweep")
    parser.addoption("--sweep-unless", metavar="MARKER", help="count all tests without this marker as one sweep")


def pytest_configure(config):
    for name, subject in AREAS.items():
        config.addinivalue_line("markers", f"{name}: the area of {subject}")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        needs_area = item.path.name.startswith("test_") and not item.path.is_relative_to(CHECKOUT / "tests/unit")
        if needs_area and len(AREAS.keys() & {marker.name for marker in item.iter_markers()}) != 1:
            raise pytest.UsageError(f"{item.nodeid} needs exactly one of the markers {', '.join(AREAS)}.")
    yield
    if (seed := config.getoption("sample")) is not None:
        kept = sampled(items, sweep_of, seed)
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = kept
    # The role's tests are the longest. Started last, they would leave the other processes idle at the end.
    items.sort(key=lambda item: not item.get_closest_marker("k3s"))


def sweep_of(item):
    """Name the test's sweep: the cases that differ from it only in the parameter that the marker `sweep` names.

    All tests with the marker `long` are one sweep.
    """
    if exempt := item.config.getoption("sweep_unless"):
        return None if item.get_closest_marker(exempt) else "all"
    if item.get_closest_marker("long"):
        return LONG
    if not (marker := item.get_closest_marker("sweep")):
        return None
    others = [value for name, value in item.callspec.params.items() if name not in marker.args]
    return f"{item.path.name} {item.originalname} {others}"
