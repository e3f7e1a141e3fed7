import yaml

from tests.lab.settings import AREAS, CHECKOUT


def test_the_workflow_has_a_job_for_each_area():
    workflow = yaml.safe_load((CHECKOUT / ".github/workflows/test.yml").read_text())
    assert workflow["jobs"]["area"]["strategy"]["matrix"]["area"] == list(AREAS)
