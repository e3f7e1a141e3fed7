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


def with_hash(obj: Object) -> str:
    """The name with a hash. It equals kubernetes.core's wherever that covers the whole content, so names stay valid."""
    summary = {"data": obj.get("data", ""), "kind": obj["kind"], "name": obj["metadata"]["name"]}
    if obj["kind"] == "Secret":
        summary["type"] = obj.get("type", "")
    summary.update({key: obj[key] for key in ("binaryData", "stringData") if obj.get(key)})
    digest = hashlib.sha256(json.dumps(summary, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    return f"{summary['name']}-{digest[:10].translate(_WITHOUT_VOWELS)}"


def short_hash(*parts: str) -> str:
    """It is stored in users' labels, annotations and records, so it must stay as it is."""
    return hashlib.sha256("/".join(parts).encode()).hexdigest()[:12]


def generated(prefix: str) -> str:
    """Chosen here and not by the server, so that the object can be looked up if the reply is lost."""
    return prefix[:_LONGEST_PREFIX] + "".join(random.SystemRandom().choices(_SUFFIX_LETTERS, k=5))
