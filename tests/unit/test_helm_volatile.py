import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.helm.volatile import VolatileParts

SHAPES = {
    "mapping": dict.fromkeys,
    "list": list,
    "named items": lambda words: [{"name": word} for word in words],
    "lines": "\n".join,
    "words": " ".join,
}


def rendering(random, **more):
    return {"fixed": 1, "random": random, "list": ["x", random], f"name-{random}": {}, "day": "2026-12-31", **more}


@pytest.mark.parametrize(
    ("stored", "differs"),
    [
        (rendering("c"), False),
        (rendering("c", day="2026-12-30"), False),
        (rendering("c", fixed=2), True),
        (rendering("c", list=["y", "c"]), True),
        (rendering("c", list=["x"]), True),
        (rendering("c", dropped=1), True),
        ({key: value for key, value in rendering("c").items() if key != "fixed"}, True),
    ],
)
def test_renderings_are_compared_in_what_is_not_random(stored, differs):
    rest = VolatileParts(dates=["2026-12-31"]).excuse(stored, rendering("a"), rendering("b"))
    assert (rest != rendering("a")) == differs


def test_a_new_object_counts_though_it_has_a_random_value():
    assert VolatileParts().excuse({}, *({"login": {"password": text}} for text in "ab")) == {}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize(
    ("made_by", "stored", "upgrade", "install", "differs"),
    [
        ("install", "db1 boot", "db1", "db1 boot", False),
        ("install", "db1 boot", "db2", "db2 boot", True),
        ("upgrade", "db1", "db2", "db2 boot", True),
        ("upgrade", "db1 fallback", "db1", "db1 boot", True),
        ("install", "db1 random1", "db1", "db1 random2", False),
        ("install", "db1 hook1 fallback", "db1 hook2", "db1 hook1", True),
        ("upgrade", "db1 hook2 fallback", "db1 hook3", "db1 hook1", True),
        ("upgrade", "db1 migrate2", "db1 migrate3", "db1", False),
        ("upgrade", "db1 migrate fallback", "db1 migrate", "db1 boot", True),
        ("install", "db1 boot", "migrate db1", "db1 boot", False),
        ("install", "db1 boot", "migrate db2", "db2 boot", True),
    ],
)
def test_what_only_an_install_or_an_upgrade_has_hides_nothing_else(shape, made_by, stored, upgrade, install, differs):
    stored, upgrade, install = (shape(text.split()) for text in (stored, upgrade, install))
    rest = VolatileParts(by_words=True, is_like_other=made_by == "install").excuse(stored, upgrade, install)
    assert (rest != upgrade) == differs


@pytest.mark.parametrize("shape", [SHAPES[name] for name in ("list", "lines", "words")])
@pytest.mark.parametrize(
    ("made_by", "stored", "upgrade", "install"),
    [
        ("install", "migrate false tls true", "migrate true tls false", "migrate false tls false"),
        ("install", "a b boot", "b a", "b a boot"),
        ("upgrade", "10 0 1 2", "10 0 2 1", "10 0 2 1 boot"),
    ],
)
def test_the_place_of_an_item_counts(shape, made_by, stored, upgrade, install):
    stored, upgrade, install = (shape(text.split()) for text in (stored, upgrade, install))
    assert VolatileParts(by_words=True, is_like_other=made_by == "install").excuse(stored, upgrade, install) != upgrade


def test_a_kept_value_and_the_time_beside_what_only_an_install_has():
    first = ["kept", "time2"]
    parts = VolatileParts(by_words=True, is_like_other=True)
    rest = parts.excuse(["kept", "time1", "boot"], first, ["random", "time2", "boot"])
    assert rest == ["kept", "time1"]
    assert VolatileParts().excuse(rest, first, ["kept", "time3"]) == first


def test_a_shuffled_list_is_no_change():
    assert VolatileParts().excuse([1, 2, 3], [3, 2, 1], [3, 1, 2]) == [3, 2, 1]


@pytest.mark.parametrize(("host", "differs"), [("new", False), ("old", True)])
@pytest.mark.parametrize("number", [1, 2])
def test_an_object_that_is_named_after_its_revision_is_compared(number, host, differs):
    def named(revision, host):
        return {f"settings-{revision}": {"kind": "ConfigMap", "name": f"settings-{revision}", "host": host}}

    first, parts = named(number + 1, "new"), VolatileParts(by_words=True, is_like_other=number == 1)
    assert (parts.excuse(named(number, host), first, named(1, "new")) != first) == differs


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_each_rendering_excuses_its_own_part(shape):
    stored, first = shape(["day1", "fixed", "migrate2"]), shape(["day2", "fixed", "migrate3"])
    rest = VolatileParts(by_words=True).excuse(stored, first, shape(["day2", "fixed"]))
    assert rest != first
    assert VolatileParts().excuse(rest, first, shape(["day3", "fixed", "migrate3"])) == first


@pytest.mark.parametrize(("host", "differs"), [("new", False), ("old", True)])
def test_one_word_of_a_text_does_not_hide_another(host, differs):
    stored, first, other = (f"# 2026\nurl = db://me:{login}" for login in (f"a@{host}", "b@new", "c@new"))
    assert (VolatileParts(by_words=True).excuse(stored, first, other) != first) == differs
    assert VolatileParts(dates=["2026"]).excuse(stored, first, first) == stored


@given(*[st.text("ab+/.\n", max_size=6)] * 3)
def test_words_of_any_text_can_be_compared(stored, first, other):
    excuse = VolatileParts(by_words=True).excuse
    assert excuse(stored, first, stored) == first
    assert excuse(stored, first, first) == stored
    assert isinstance(excuse(stored, first, other), str)
