import pytest

from plugins.module_utils import text
from plugins.module_utils.manifests.redact import secret_parts, secret_values, without_secrets

KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"


@pytest.fixture(autouse=True)
def no_secrets(monkeypatch):
    monkeypatch.setattr(text, "_secrets", {})
    monkeypatch.setattr(text, "_names", set())


def secret(**values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": values}


@pytest.mark.parametrize(
    "url",
    [
        "redis://:PW@db",
        "smtp://me@example.com:PW@mail:587",
        "jdbc:postgresql://db/shop?user=a&password=PW&ssl=true",
        '{"url":"amqp://a:PW@db","mail":"me@example.com"}',
    ],
)
def test_a_password_in_a_url_is_masked(url):
    assert text.mask(url) == url.replace("PW", text.HIDDEN)


@pytest.mark.parametrize(
    "harmless",
    [
        '{"url":"http://db:${PORT}/x","mail":"me@example.com"}',
        "http://web:8080,admin@example.com",
        "postgres://shop:$(PASSWORD)@db",
        "docker://busybox:1@sha256:0123",
    ],
)
def test_a_url_without_a_password_stays(harmless):
    assert text.mask(harmless) == harmless


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Cannot read https://TOKEN@git/a.yml: HTTP 404.", "Cannot read https://********@git/a.yml: HTTP 404."),
        ("postgres://app:2024,TOKEN@db/a", "postgres://********@db/a"),
        ("https://TOKEN:x-oauth-basic@git/a", "https://********@git/a"),
        ("Cannot read https://git/a?ref=b&t=TOKEN: HTTP 404.", "Cannot read https://git/a?********: HTTP 404."),
        ('Get "https://bucket/a?sig=TOKEN": EOF', 'Get "https://bucket/a?********": EOF'),
        ('{"url":"http://db/ping?t=TOKEN","error":"refused"}', '{"url":"http://db/ping?********","error":"refused"}'),
        ('{"url":"http://db","user":"bob@x.org","why?":1}', '{"url":"http://db","user":"bob@x.org","why?":1}'),
        ("docker://busybox:1@sha256:0123", "docker://busybox:1@sha256:0123"),
        ("Did you mean https://web? Ask me@example.com.", "Did you mean https://web? Ask me@example.com."),
    ],
)
def test_a_message_shows_neither_the_user_nor_the_query_of_a_url(message, shown):
    assert text.mask_message(message) == shown


@pytest.mark.parametrize("address", ["me:TOKEN@api", "TOKEN@api", "https://TOKEN@api:6443", "https://api/a@b?TOKEN"])
def test_an_address_shows_no_token(address):
    assert text.mask_address(address) == address.replace("TOKEN", text.HIDDEN)


def test_a_presigned_url_may_be_longer_than_a_path():
    assert (text.is_path(f"https://bucket/a.yml?token={'x' * 2000}"), text.is_path("x" * 2000)) == (True, False)


def test_parts_of_a_secret_are_masked_in_another_object_but_its_name_and_truth_are_not():
    text.hide(secret_values(secret(url="db://a:hunter%32@db", key=f"-\n{KEY_LINE}\n-", user="postgres", debug="True")))
    public = {"app": "postgres", "ready": "True"}
    obj = {"kind": "Widget", "metadata": {"name": "postgres"}, "spec": {**public, "a": "hunter2", "b": f"  {KEY_LINE}"}}
    assert without_secrets(obj)["spec"] == {**public, "a": text.HIDDEN_VALUE, "b": f"  {text.HIDDEN_VALUE}"}


def test_a_log_is_masked_with_the_settings_in_a_secrets_file():
    assert {"json-token", "ini-password"} <= secret_parts(
        secret(a='{"token":"json-token"}', b="[db]\npw = ini-password")
    )


def test_a_name_stays_whole_though_a_part_of_it_is_a_secret():
    text.hide(["postgres", "postgresql-admin-2"])
    text.keep_readable(["postgresql"])
    assert text.mask("postgresql: postgres, postgresql-admin-2") == "postgresql: ********, ********"
