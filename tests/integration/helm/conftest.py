import functools

import pytest

from tests.integration.support.helm import HelmCli, write_chart
from tests.integration.support.playbook import task
from tests.lab.settings import HELM_VERSIONS


@pytest.fixture(
    params=[pytest.param(major, id=f"helm{major}", marks=pytest.mark.sweep("helm")) for major in HELM_VERSIONS]
)
def helm(request, kubectl, tmp_path):
    return HelmCli(request.param, kubectl, tmp_path)


@pytest.fixture
def chart(tmp_path):
    return write_chart(tmp_path / "store")


@pytest.fixture
def release(kubectl, chart):
    return functools.partial(task, "helm", name="store", namespace=kubectl.namespace, chart_ref=str(chart))


def with_helm(runner, helm):
    return lambda *tasks, env=None, **options: runner(*tasks, env={**helm.env, **(env or {})}, **options)


@pytest.fixture
def run(call, helm):
    return with_helm(call, helm)


@pytest.fixture
def run_play(play_in_worker, helm):
    return with_helm(play_in_worker, helm)
