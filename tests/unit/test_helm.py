import pytest
import yaml
from hypothesis import given

from plugins.module_utils.errors import InvalidArguments
from plugins.module_utils.helm.chart_files import Chart
from plugins.module_utils.helm.commands import seconds_in
from plugins.module_utils.helm.compare import labels_for
from plugins.module_utils.helm.values import Values
from tests.unit.strategies import JSON_OBJECTS


def values(*settings, **given):
    set_values = [{"value": text, "value_type": kind} for kind, text in settings]
    return Values.from_options({"values_files": [], "release_values": given, "set_values": set_values}, read=None)


@given(JSON_OBJECTS)
def test_values_survive_being_read_as_yaml(tree):
    assert yaml.safe_load(Values(tree, []).stdin) == tree


def test_only_a_large_raw_integer_that_still_holds_goes_on_the_command_line():
    settings = [("raw", "a[1].b=1000000,small=999999,later=2000000"), ("string", "later=text,pin=3000000")]
    assert values(*settings, big=4000000).flags == ["--values=-", "--set=a[1].b=1000000"]


@pytest.mark.parametrize(
    "text", ["a", "a=1,b", "=1", "a..b=1", "[0]=1", "a[x]=1", "a[99999999]=1", "a={1,2", "a." * 200 + "a=1"]
)
def test_a_malformed_setting_is_refused_without_being_quoted(text):
    with pytest.raises(InvalidArguments, match=r"^set_values, item 1 must be like"):
        values(("raw", text))


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("5m0s", 300), ("1h30m", 5400), ("1.5m", 90), ("500ms", 0.5)]
)
def test_durations(text, seconds):
    assert seconds_in(text) == seconds


def test_the_labels_are_stored_values_that_must_not_change(tmp_path):
    files = {
        "Chart.yaml": "a",
        "charts/cache/values.yaml": "b",
        "charts/cache/Chart.lock": "c",
        "charts/cache/.git/x": "d",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert labels_for(Chart.read(tmp_path), has_post_renderer=False) == {
        "windlass.cluster/subcharts": "300f1ded41a37f956c5b4a6ffde4eb7f",
        "windlass.cluster/post-renderer": "false",
    }
