import base64

import pytest

from plugins.module_utils import text
from plugins.module_utils.helm.masks import OutputMask

PASSWORD = "Zx81'kk?>a q~~<9"
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"user": "postgres"}}
POD = {
    "kind": "Pod",
    "metadata": {"name": "postgres-0"},
    "spec": {"containers": [{"image": "example.com/postgres:16"}]},
}


@pytest.fixture
def mask(monkeypatch):
    monkeypatch.setattr(text, "_secrets", {})
    monkeypatch.setattr(text, "_names", set())
    return OutputMask(show_secrets=False)


def encoded(plain):
    return base64.b64encode(plain.encode()).decode()


@pytest.mark.parametrize(
    "spelling",
    [
        PASSWORD,
        "Zx81\\'kk?>a q~~<9",
        "Zx81''kk?>a q~~<9",
        "Zx81'kk?\\u003ea q~~\\u003c9",
        "Zx81&#39;kk?&gt;a q~~&lt;9",
        "Zx81%27kk%3F%3Ea+q~~%3C9",
        "Zx81%27kk%3F%3Ea%20q~~%3C9",
        encoded(PASSWORD),
        encoded(PASSWORD).replace("+", "%2B").replace("/", "%2F").replace("=", "%3D"),
        encoded("Zx81'kk?\\u003ea q~~\\u003c9"),
        "48151623",
        "4.8151623e+07",
    ],
)
def test_each_spelling_of_a_secret_is_hidden_in_every_message(mask, spelling):
    mask.add_values({"db": {"password": PASSWORD}, "env": [{"name": "PIN_TOKEN", "value": 48151623}]})
    assert text.mask(f"/a/{spelling}/x") == "/a/********/x"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_value_inside_a_longer_base64_text_is_hidden(mask, user):
    mask.add_values({"phrase": PASSWORD})
    whole = encoded(f"{user}:{PASSWORD}@db")
    start, end = mask(whole).split("********")
    # At most a part of one character is left at either end.
    assert (len(start) <= (len(user) + 2) * 4 // 3, len(end.rstrip("=")) <= 6) == (True, True)


def test_names_and_images_stay_readable_though_a_secret_has_a_part_of_them(mask):
    mask.add_objects([SECRET, POD])
    assert mask("postgres-0 example.com/postgres:16 postgres") == "postgres-0 example.com/postgres:16 ********"


def test_only_a_value_that_a_template_or_an_ordinary_object_shows_is_readable(mask):
    mask.add_values({"name": "postgres-0", "mode": "ClusterIP", "other": "planted", "existingSecret": "postgres-0"})
    mask.add_public("type: ClusterIP")
    mask.render = lambda: [POD]
    assert mask("postgres-0 ClusterIP planted") == "postgres-0 ClusterIP ********"
