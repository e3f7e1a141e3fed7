import json
import os

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils import libraries
from plugins.module_utils.errors import Failure, InvalidManifest
from plugins.module_utils.manifests import documents, load, sources, trees
from tests.unit.strategies import JSON_OBJECTS


def values(text):
    return [document.value for document in documents.parse(text, "file")]


@given(JSON_OBJECTS, st.sampled_from(["json", "block", "flow"]), st.sampled_from(["\n", "\r\n"]))
def test_any_object_survives_being_saved(obj, style, newline):
    dumped = yaml.safe_dump(obj, default_flow_style=style == "flow", default_style='"')
    text = json.dumps(obj, indent="\t") if style == "json" else dumped
    assert values(text.replace("\n", newline)) == [obj]


@given(st.text(alphabet="ab1:-[]{},&*!|>'\"#? \n\t<%", max_size=30))
def test_any_text_parses_or_is_refused_with_its_origin(text):
    try:
        json.dumps(values(text))
    except InvalidManifest as refusal:
        origin = refusal.msg
    else:
        origin = "file"
    assert origin.startswith("file")


@given(
    st.lists(JSON_OBJECTS.map(lambda spec: {"kind": "Widget", "spec": spec}), max_size=3),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "---\n", "# a comment\n---\n---\n"]),
)
def test_documents_and_lists_load_alike_however_they_were_saved(objects, encoding, preamble):
    for parts in (objects, [objects], [{"kind": "List", "items": objects}]):
        saved = (preamble + yaml.safe_dump_all(parts, default_style='"')).encode(encoding)
        assert [manifest.obj for manifest in load.from_text(sources.decoded(saved, "file"), "file")] == objects


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: the key a is given twice"),
        ('{"a": 1, "a": 2}', "the key a is given twice"),
        ("a: {{ variable }}", "use template, not src"),
        ("a:\n\tb: 1", "not tabs"),
        ("a:\xa0b\nc: d", "no-break space"),
        ("a: *nothing", "no complete anchor"),
        ("a: &loop [*loop]", "no complete anchor"),
        ("a: !vault x", "line 1: a YAML tag means nothing"),
        ("a: \x00", "control character"),
        ("[" * 100_000, "nest"),
        ('{"a":' * 100_000, "nest"),
        ("- " * 200, "nested more than 100"),
        ('{"a":' * 200 + "1" + "}" * 200, "nested more than 100"),
        ("\n".join(["a0: &a0 x", *(f"a{n + 1}: &a{n + 1} [[[*a{n}]]]" for n in range(400))]), "nested more than 100"),
        (
            "\n".join(["a0: &a0 [x, x]", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]" for n in range(40))]),
            "aliases expand",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, words):
    with pytest.raises(InvalidManifest, match=words):
        values(text)


def test_a_key_repeated_with_the_same_value_is_not_ambiguous():
    assert values("a: 1\na: 1") == [{"a": 1}]


def test_an_alias_is_a_copy():
    (document,) = values("a: &shared {b: 1}\nc: *shared")
    assert document["a"] == document["c"]
    assert document["a"] is not document["c"]


def test_each_object_knows_where_it_began():
    text = "# note\nkind: A\n---\n---\n\nkind: List\nitems: [{kind: B}, {kind: C}]"
    origins = [manifest.origin for manifest in load.from_text(text, "f")]
    assert origins == ["f, line 2", "f, line 6, item 1", "f, line 6, item 2"]


def test_an_endless_source_is_refused():
    with pytest.raises(Failure, match="larger than 32 MiB"):
        sources.read("/dev/zero", timeout=30)


def test_another_encoding_is_named_with_its_line():
    with pytest.raises(InvalidManifest, match="line 2: this is not UTF-8"):
        sources.decoded("a: 1\nb: caf\xe9\n".encode("latin-1"), "file")


def test_pyyaml_without_libyaml_gives_the_same(monkeypatch):
    text = "a: &a {plain: on, quoted: 'on', number: 0644, '<<': text}\nb: {<<: *a}\nc: |\n  1\n"
    expected = values(text)
    monkeypatch.setattr(libraries.yaml, "__with_libyaml__", False)
    monkeypatch.setattr(libraries.yaml, "CSafeLoader", None)
    assert values(text) == expected


@pytest.mark.parametrize("pattern", ["", "**", "**/*.yml"])
def test_links_that_lead_back_to_their_folder_end(tmp_path, pattern):
    (tmp_path / "web.yml").touch()
    for name in ("one", "two"):
        (tmp_path / name).symlink_to(".")
    assert {os.path.realpath(path) for path in trees.expand(f"{tmp_path}/{pattern}")} == {f"{tmp_path}/web.yml"}
