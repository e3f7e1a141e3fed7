"""How the server reads a request, and refuses one."""

import ipaddress
import json
import re


class Refusal(Exception):
    pass


def require(condition, status, message):
    if not condition:
        raise Refusal(status, message)


def parsed(body, types):
    """As Go reads JSON into a struct: unknown keys and nulls are skipped, and a wrong type is refused."""

    def typed(value, kind):
        require(type(value) is (kind if isinstance(kind, type) else type(kind)), 400, "couldn't parse JSON request")
        if isinstance(kind, dict):
            return {name: typed(item, kind[name]) for name, item in value.items() if item is not None and name in kind}
        return [typed(item, kind[0]) for item in value] if isinstance(kind, list) else value

    try:
        return typed(json.loads(body), types)
    except ValueError:
        raise Refusal(400, "couldn't parse JSON request") from None


def with_zeros(given, types):
    """A PUT resets what it leaves out."""
    return {name: given.get(name, kind() if isinstance(kind, type) else type(kind)()) for name, kind in types.items()}


def stored_domain(name):
    labels = [
        (part if part.isascii() else "xn--" + part.encode("punycode").decode()).lower() for part in name.split(".")
    ]
    checked = labels[1:] if labels[0] == "*" and labels[1:] else labels
    for position, label in enumerate(checked, 1):
        core, is_last = label.removeprefix("xn--") if len(label) > 63 else label, position == len(checked)
        fits = re.fullmatch("[a-z0-9_-]{1,63}", core) and (core[0].isalnum() or (core[0] == "_" and not is_last))
        require(fits and (core[-1].isalnum() or (core == "_" and not is_last)), 422, f"invalid domain format: {name}")
    return ".".join(label[4:].encode().decode("punycode") if label[:4] == "xn--" else label for label in labels)


def stored_network(text):
    address, _slash, length = text.partition("/")
    try:
        if "%" in address or str(int(length)) != length:
            raise ValueError
        return str(ipaddress.ip_interface(text).network)
    except ValueError:
        raise Refusal(422, "invalid network range") from None
