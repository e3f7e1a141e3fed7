import pytest
import yaml
from hypothesis import given

from plugins.module_utils.errors import InvalidArguments
from plugins.module_utils.helm.compare import differs_beyond_chance, subcharts_label
from plugins.module_utils.helm.release import seconds_in
from plugins.module_utils.helm.values import Values
from tests.unit.strategies import JSON_OBJECTS


def values(*settings, **given):
    set_values = [{"value": text, "value_type": kind} for kind, text in settings]
    return Values.from_options({"values_files": [], "release_values": given, "set_values": set_values}, 1)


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


@pytest.mark.parametrize(
    ("stored", "differs"),
    [
        ({"fixed": 1, "random": "c", "list": ["x", "c"]}, False),
        ({"fixed": 2, "random": "c", "list": ["x", "c"]}, True),
        ({"fixed": 1, "random": "c", "list": ["y", "c"]}, True),
        ({"fixed": 1, "random": "c", "list": ["x"]}, True),
        ({"fixed": 1, "random": "c", "list": ["x", "c"], "dropped": 1}, True),
        ({"random": "c", "list": ["x", "c"]}, True),
    ],
)
def test_renderings_are_compared_in_what_is_not_random(stored, differs):
    first, second = ({"fixed": 1, "random": text, "list": ["x", text]} for text in "ab")
    assert differs_beyond_chance(stored, first, second) == differs


def test_the_label_of_subcharts_is_a_stored_value_that_must_not_change():
    assert subcharts_label({"cache/values.yaml": "00"}, 7) == "7-5b30590b67a2bef97428ac9e0695ea98"
