import difflib
import json

import pytest
from hypothesis import given

from plugins.module_utils.manifests.compare import json_equal
from plugins.module_utils.manifests.diffs import readable_diff
from tests.unit.strategies import JSON_OBJECTS


def diff(before, after):
    return readable_diff("ConfigMap app", {"data": before}, {"data": after})


def test_a_container_looks_empty_only_if_it_is():
    assert diff({"a": "1", "b": "2"}, {"a": "1"})["after"] == {"data": {"~others": "1 unchanged"}}
    assert diff({"a": "1"}, {})["after"] == {"data": {}}
    assert diff([{"name": "a"}], [{"name": "a"}, {"name": "b"}])["before"] == {"data": ["... 1 unchanged"]}


@pytest.mark.parametrize(
    ("less", "more"),
    [
        ({"a": "1", "m": "1"}, {"a": "1", "m": "1", "z": "2"}),
        ([{"name": "a"}, {"name": "b"}], [{"name": "a"}, {"name": "b"}, {"name": "c"}]),
        ([{"name": "a", "env": [{"name": "A"}]}], [{"name": "a", "env": [{"name": "B"}, {"name": "A"}]}]),
    ],
)
@pytest.mark.parametrize("sign", "+-")
def test_what_is_unchanged_is_context_in_ansibles_output(less, more, sign):
    shown = diff(less, more) if sign == "+" else diff(more, less)
    old, new = (json.dumps(shown[side], sort_keys=True, indent=4).splitlines() for side in ("before", "after"))
    lines = list(difflib.unified_diff(old, new))[3:]
    assert {line[0] for line in lines} == {" ", sign}
    assert [line[0] for line in lines if "unchanged" in line] == [" "]


def test_text_is_shown_as_lines_with_context():
    lines = [f"line {number}\n" for number in range(1, 101)]
    shown = diff({"app.conf": "".join(lines)}, {"app.conf": "".join(lines).replace("line 50", "word")})
    assert shown["after"] == {"data": {"app.conf": "100 lines, see below"}}
    assert shown["prepared"].splitlines() == [
        "--- before: ConfigMap app: data.app.conf",
        "+++ after: ConfigMap app: data.app.conf",
        "@@ -47,7 +47,7 @@",
        *(" line 47", " line 48", " line 49", "-line 50", "+word", " line 51", " line 52", " line 53", ""),
    ]


def test_a_change_of_line_endings_is_visible():
    assert diff({"a": "x\r\ny"}, {"a": "x\ny\n"})["prepared"].splitlines()[3:7] == [
        "-x\\r",
        "-y [no newline]",
        "+x",
        "+y",
    ]


def test_a_small_change_in_a_megabyte_is_a_small_diff():
    for unit in ("same\n", "same "):
        half = unit * 100_000
        shown = json.dumps(diff({"a": f"{half}old{half}"}, {"a": f"{half}new{half}"}))
        assert ("oldsame" in shown, "newsame" in shown, len(shown) < 1000) == (True, True, True)


def test_many_changed_lines_show_the_first_ones():
    old = [f"line {number}\n" for number in range(20_000)]
    new = [line if number % 2 else f"new {line}" for number, line in enumerate(old)]
    lines = diff({"a": "".join(old)}, {"a": "".join(new)})["prepared"].splitlines()
    assert (lines[3:7], lines[-2]) == (["-line 0", "+new line 0", " line 1", "-line 2"], "... more lines not shown")


def test_only_very_large_creations_are_shortened():
    schema = {f"field{number}": {"type": "object", "properties": {"a": {"type": "string"}}} for number in range(5000)}
    crd = {
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "large"},
        "spec": {"versions": [{"schema": schema}]},
    }
    shown = readable_diff("", {}, crd)["after"]
    assert (shown["metadata"], "not shown" in json.dumps(shown)) == ({"name": "large"}, True)
    assert len(json.dumps(shown, indent=1).splitlines()) <= 100
    small = {"data": {str(number): "value" for number in range(200)}}
    assert readable_diff("", {}, small)["after"] == small


@given(JSON_OBJECTS, JSON_OBJECTS)
def test_a_difference_always_shows(first, second):
    shown = readable_diff("", first, second)
    assert json_equal(shown["before"], shown["after"]) == json_equal(first, second)
