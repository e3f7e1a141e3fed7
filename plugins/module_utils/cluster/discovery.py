"""Resolve what people type for a kind, as kubectl does: `deploy`, `Deployments`, `certificates.cert-manager.io`."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from .. import run_cache
from ..errors import Failure, InvalidArguments, NotInstalled, UnknownKind
from ..http.retry import Deadline
from ..kube.objects import APIResource, Object, dig, group_of, is_built_in
from ..text import join_some
from .client import Client

_AGGREGATED = ",".join(
    [
        *(f"application/json;g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList" for v in ("v2", "v2beta1")),
        "application/json",
    ]
)
# Without aggregated discovery each group is asked in turn, and a broken one must not use up the task's time.
SECONDS_PER_GROUP = 3
# ConfMap is a misspelt ConfigMap, and TCPRoute is not a misspelt TLSRoute.
_MOST_WRONG_LETTERS, _LEAST_SIMILARITY = 2, 0.85


class Discovery:
    """A resolver from the names of kinds to API resources.

    It requests only the discovery documents that it needs, once per task. Kubernetes' own stable kinds are cached for
    the whole run.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._by_version: dict[str, list[APIResource]] = {}
        self._all: list[APIResource] | None = None
        self._broken: list[str] = []
        self._expected: list[APIResource] = []
        self._stable: dict[tuple[str, str | None], APIResource] = {}

    def forget(self) -> None:
        """Drop the cached discovery documents, so that newly installed kinds are found."""
        self._by_version, self._all, self._broken = {}, None, []

    def expect(self, resources: Iterable[APIResource]) -> None:
        """Make `resolve` accept kinds whose CRDs are about to be created."""
        self._expected += resources

    def resolve(self, text: str, api_version: str | None = None) -> APIResource:
        """Return the resource for a kind, plural, singular or short name, which may end in `.GROUP`.

        Raises UnknownKind if there is none, the failure AmbiguousKind if several custom groups have it, and the failure
        DiscoveryFailed if it may be in an API that is not answering.
        """
        if resource := self._stable.get((text, api_version)):
            return resource
        transport = self._client.transport
        key = run_cache.key_of(transport.server_key, transport.connection.cluster, text, api_version)
        if fields := run_cache.get(key):
            resource = APIResource(**{**fields, **{name: tuple(fields[name]) for name in ("short_names", "verbs")}})
        elif _is_stable(text, resource := self._look_up(text, api_version)):
            run_cache.put(key, asdict(resource))
        else:
            return resource
        return self._stable.setdefault((text, api_version), resource)

    def _look_up(self, text: str, api_version: str | None) -> APIResource:
        if not text.strip():
            raise InvalidArguments("kind is empty.")
        if api_version:
            expected = [resource for resource in self._expected if resource.api_version == api_version]
            if found := _matching(text, expected) or _matching(text, self._version_resources(api_version)):
                return found[0]
            # To kubernetes.core, a bare v1 means that version of any group.
            others = _matching(text, self._group_resources()) if api_version == "v1" else []
            if found := [resource for resource in others if resource.api_version.endswith("/v1")]:
                return _unambiguous(text, found)
            raise self._unknown(text, api_version)
        if found := _matching(text, self._version_resources("v1")):
            return found[0]
        if found := _matching(text, [*self._group_resources(), *self._expected]):
            return _unambiguous(text, found)
        if hidden := [version for version in self._broken if "." not in text or text.endswith(group_of(version))]:
            raise Failure(
                "DiscoveryFailed",
                f"The cluster lists no kind {text}, but it may be in {join_some(hidden)}, which is not answering. "
                "Check the spelling, or write it as KIND.GROUP.",
            )
        raise self._unknown(text, None)

    def preferred(self) -> tuple[list[APIResource], list[str]]:
        """Return every kind in its preferred version, and the API versions that are not answering."""
        resources: dict[tuple[str, str], APIResource] = {}
        for resource in (*self._version_resources("v1"), *self._group_resources()):
            if resource.api_version not in self._broken:
                resources.setdefault((resource.group, resource.plural), resource)
        return list(resources.values()), list(self._broken)

    def _unknown(self, text: str, api_version: str | None) -> UnknownKind:
        """Return the error for a kind that is not served. It is NotInstalled only if no typing mistake is likely."""
        served = [*self._version_resources("v1"), *self._group_resources()]
        name, _dot, qualifier = text.strip().lower().partition(".")
        group = group_of(api_version) if api_version else re.sub(r"^v\d\w*\.", "", qualifier)
        # If the user gave no group or a built-in one, that may be only habit, so every group is searched.
        candidates = [found for found in served if is_built_in(group) or _is_near(group, found.group)]
        missing = f"The cluster has no kind {text}{f' in {api_version}' if api_version else ''}."
        in_like_groups = [found for found in served if _lacks_parts(group, found.group)]
        if elsewhere := [found.api_version for found in _matching(name, [*candidates, *in_like_groups])]:
            return UnknownKind(f"{missing} It is in {join_some(list(dict.fromkeys(elsewhere)))}.")
        for found in candidates:
            is_alike = not group and difflib.get_close_matches(name, [found.kind.lower()], cutoff=0.8)
            is_near = _is_near(name, found.kind.lower()) or _is_near(name, found.plural)
            if is_alike or is_near or name.removesuffix("s") in found.short_names:
                return UnknownKind(f"{missing} Did you mean {found.kind}, of {found.api_version}?")
        if broken := [version for version in self._broken if api_version == "v1" or group_of(version) == group]:
            return UnknownKind(f"{missing} It may be in {join_some(broken)}, which is not answering.")
        if group and is_built_in(group) and any(found.api_version == api_version for found in served):
            return UnknownKind(f"{missing} Check the spelling.")
        return NotInstalled(f"{missing} Check the spelling, or install its CustomResourceDefinition.")

    def _version_resources(self, api_version: str, deadline: Deadline | None = None) -> list[APIResource]:
        if api_version not in self._by_version:
            self._by_version[api_version] = _from_resource_list(
                api_version, self._client.api_resources(api_version, deadline)
            )
        return self._by_version[api_version]

    def _group_resources(self) -> list[APIResource]:
        """Return the kinds outside the core group, in the server's order of preference."""
        if self._all is None:
            reply = self._client.api_groups(_AGGREGATED)
            self._all = (
                self._discover_each_group(reply["groups"]) if "groups" in reply else self._from_aggregated(reply)
            )
        return self._all

    def _from_aggregated(self, reply: Object) -> list[APIResource]:
        resources = []
        for group in reply.get("items") or []:
            for version in group.get("versions") or []:
                api_version = f"{group['metadata']['name']}/{version['version']}"
                if version.get("freshness") == "Stale":
                    self._broken.append(api_version)
                resources += [
                    APIResource(
                        api_version,
                        resource["responseKind"]["kind"],
                        resource["resource"],
                        resource["scope"] == "Namespaced",
                        any(sub["subresource"] == "status" for sub in resource.get("subresources") or []),
                        resource.get("singularResource", ""),
                        tuple(resource.get("shortNames") or ()),
                        tuple(resource.get("verbs") or ()),
                    )
                    for resource in version.get("resources") or []
                    if dig(resource, "responseKind", "kind")
                ]
        return resources

    def _discover_each_group(self, groups: list[Object]) -> list[APIResource]:
        resources = []
        for api_version in (version["groupVersion"] for group in groups for version in group["versions"]):
            try:
                resources += self._version_resources(api_version, Deadline(SECONDS_PER_GROUP))
            except Failure:
                self._broken.append(api_version)
        return resources


def _is_stable(text: str, resource: APIResource) -> bool:
    """Return whether no CRD and no upgrade can change what the text means.

    A short name outside the core group is not stable, because a CRD of that name would win over it.
    """
    is_short = resource.group and text.strip().lower().partition(".")[0] in resource.short_names
    return is_built_in(resource.group) and bool(re.search(r"\bv\d+$", resource.api_version)) and not is_short


def resources_defined_by(crd: Object) -> list[APIResource]:
    """Return the kinds that a CustomResourceDefinition will add.

    A malformed CRD gives an empty list. The server reports the mistake when the CRD is written.
    """
    try:
        spec, names = crd["spec"], crd["spec"]["names"]
        return [
            APIResource(
                f"{spec['group']}/{version['name']}",
                names["kind"],
                names["plural"],
                spec["scope"] == "Namespaced",
                dig(version, "subresources", "status") is not None,
            )
            for version in spec["versions"]
            if version["served"]
        ]
    except (KeyError, TypeError):
        return []


def _from_resource_list(api_version: str, resources: Sequence[Object]) -> list[APIResource]:
    names = {resource["name"] for resource in resources}
    return [
        APIResource(
            api_version,
            resource["kind"],
            resource["name"],
            resource["namespaced"],
            f"{resource['name']}/status" in names,
            resource.get("singularName", ""),
            tuple(resource.get("shortNames") or ()),
            tuple(resource.get("verbs") or ()),
        )
        for resource in resources
        if "/" not in resource["name"]
    ]


def _matching(text: str, resources: list[APIResource]) -> list[APIResource]:
    name, _dot, qualifier = text.strip().lower().partition(".")
    if qualifier:
        resources = [
            resource
            for resource in resources
            if qualifier in (resource.group, f"{resource.api_version.rpartition('/')[2]}.{resource.group}")
        ]
    by_name = [
        resource for resource in resources if name in (resource.kind.lower(), resource.plural, resource.singular)
    ]
    found = by_name or [resource for resource in resources if name in resource.short_names]
    # OpenShift has one kind, Template, for both `templates` and the create-only `processedtemplates`.
    return sorted(found, key=lambda resource: not resource.readable)


def _unambiguous(text: str, candidates: list[APIResource]) -> APIResource:
    if built_in := [resource for resource in candidates if is_built_in(resource.group)]:
        return built_in[0]
    by_group = {resource.group: f"{resource.plural}.{resource.group}" for resource in reversed(candidates)}
    full_names = list(reversed(by_group.values()))
    if len(full_names) > 1:
        raise Failure("AmbiguousKind", f"{text} could be {' or '.join(full_names)}. Write one of these as the kind.")
    return candidates[0]


def _lacks_parts(typed: str, group: str) -> bool:
    """Return whether `typed` is the group with dotted parts left out, or with a needless k8s.io."""
    parts = set(typed.split(".")) - {"k8s", "io"}
    return bool(parts) and parts <= set(group.split("."))


def _is_near(typed: str, name: str) -> bool:
    """Return whether `typed` is the name, but for swapped letters, one wrong letter or, in a long name, two."""
    if abs(len(typed) - len(name)) > _MOST_WRONG_LETTERS:
        return False
    matcher = difflib.SequenceMatcher(None, typed, name)
    wrong = sum(max(i2 - i1, j2 - j1) for tag, i1, i2, j1, j2 in matcher.get_opcodes() if tag != "equal")
    is_long = matcher.ratio() >= _LEAST_SIMILARITY
    return wrong <= (_MOST_WRONG_LETTERS if is_long else 1) or sorted(typed) == sorted(name)
