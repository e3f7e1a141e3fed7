"""Names that a task derives: with a hash of the content, or generated."""

from __future__ import annotations

import hashlib
import json
import random

from ..kube.objects import Object

HASHED_KINDS = ("ConfigMap", "Secret")
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_WITHOUT_VOWELS = str.maketrans("013ae", "ghkmt")
_LONGEST_PREFIX = 58


def hashed_name(obj: Object) -> str:
    """Return the name of a ConfigMap or Secret, followed by a hash of its content.

    The hash equals kubernetes.core's wherever that one covers the whole content, so existing names stay valid.
    """
    summary = {"data": obj.get("data", ""), "kind": obj["kind"], "name": obj["metadata"]["name"]}
    if obj["kind"] == "Secret":
        summary["type"] = obj.get("type", "")
    summary.update({key: obj[key] for key in ("binaryData", "stringData") if obj.get(key)})
    digest = hashlib.sha256(json.dumps(summary, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    return f"{summary['name']}-{digest[:10].translate(_WITHOUT_VOWELS)}"


def short_hash(*parts: str) -> str:
    """Return 12 hex digits of the SHA-256 of the parts.

    The result is stored in users' labels, annotations and ApplySet parents, so the algorithm must not change.
    """
    return hashlib.sha256("/".join(parts).encode()).hexdigest()[:12]


def generated_name(prefix: str) -> str:
    """Return the prefix with five random characters, as `generateName` would.

    The name is chosen here and not by the server, so that the object can be looked up if the reply is lost.
    """
    return prefix[:_LONGEST_PREFIX] + "".join(random.SystemRandom().choices(_SUFFIX_LETTERS, k=5))
