import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.errors import InvalidArguments
from plugins.module_utils.netbird import addresses
from tests.integration.netbird import stand_in
from tests.unit import strategies  # noqa: F401 - seeds Hypothesis

LABELS = st.text("aZ9_-*üÜß ", max_size=4) | st.sampled_from(["a" * 63, "a" * 64, "xn--mnchen-3ya", "www", "de"])
DOMAINS = st.lists(LABELS, min_size=1, max_size=3).map(".".join)
RANGES = st.builds(
    "{}/{}".format,
    st.ip_addresses().map(lambda address: address.exploded.upper())
    | st.sampled_from(["010.0.0.1", "fe80::1%a", " ::"]),
    st.integers(-1, 130) | st.sampled_from(["08", "255.0.0.0", "", "8\n", "٨"]),
)


def outcome(function, text):
    try:
        return function(text)
    except (InvalidArguments, stand_in.Refusal):
        return None


@pytest.mark.parametrize(
    ("ours", "servers", "texts"),
    [
        (addresses.normalized_domain, stand_in.stored_domain, DOMAINS),
        (addresses.normalized_network, stand_in.stored_network, RANGES),
    ],
)
@given(data=st.data())
def test_a_destination_is_spelled_as_the_server_would_and_then_stays(ours, servers, texts, data):
    text = data.draw(texts)
    normal = outcome(ours, text)
    assert normal == outcome(servers, text)
    assert normal is None or ours(normal) == normal


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("EXAMPLE.COM", "example.com"),
        ("xn--mnchen-3ya.de", "münchen.de"),
        ("MÜNCHEN.de", "mÜnchen.de"),
        ("_sip._tcp.example.com", "_sip._tcp.example.com"),
        ("123", "123"),
        *((text, None) for text in ("example.com.", "a.*.com", "a..b", "a b", "*", "a._b", "", "a\n")),
    ],
)
def test_domains(text, normal):
    assert outcome(addresses.normalized_domain, text) == normal
