"""Have Helm render a chart by a dry run, with the cluster as it is or as it will be by the time of the real run."""

from __future__ import annotations

import contextlib
import functools
import json
import re
import struct
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from http import HTTPStatus

from ..cluster.session import Session
from ..errors import ExternalError, Failure
from ..http.client import JSON
from ..kube.objects import APIResource, Object, group_of, is_built_in, version_path
from .compare import Variation
from .objects import Objects
from .proxy import Middleware, ProxiedReply, ProxiedRequest, Send, proxy_to
from .runner import Helm
from .storage import ReleaseStorage, Revision
from .strategies import as_stored
from .values import Values

_MISSING_KIND = re.compile(r'no matches for kind "(\w+)" in version "([\w./-]+)"')
_NOT_PENDING = "status notin (pending-install,pending-upgrade,pending-rollback,uninstalling)"


class Renderer:
    """A renderer of one release's chart, by server-side dry runs of Helm.

    `arguments` returns the install or upgrade command, and takes extra flags. `stdin` has the values.
    """

    def __init__(
        self, session: Session, helm: Helm, storage: ReleaseStorage, arguments: Callable[..., list[str]], stdin: bytes
    ) -> None:
        self._session, self._helm, self._storage = session, helm, storage
        self._arguments, self._stdin = arguments, stdin
        self._middlewares: list[Middleware] = [self._without_pending]
        # A real run leaves validation to the upgrade itself.
        self._validates = session.check_mode

    def expect(self, resources: Collection[APIResource]) -> None:
        """Make later renderings see these kinds as served, and skip validation, since their schemas are missing."""
        if resources:
            self._middlewares.append(functools.partial(_with_kinds, resources))
            self._validates = False

    def render(self) -> Revision:
        """Return the revision that an install or upgrade would make.

        In check mode, a custom kind that the cluster lacks is assumed to come from an earlier task.
        """
        try:
            return self._dry_run()
        except ExternalError as error:
            missing = set(_MISSING_KIND.findall(error.explanation))
            if not (self._session.check_mode and missing) or any(is_built_in(group_of(api)) for _kind, api in missing):
                raise
        self.expect([APIResource(api, kind, f"{kind.lower()}s", namespaced=True) for kind, api in missing])
        return self._dry_run()

    def restore(self, objects: Objects) -> None:
        """Make later renderings see these deleted objects as if they existed."""
        contents = {ref.path: json.dumps(as_stored(obj)).encode() for ref, obj in objects.items()}

        def with_objects(send: Send, request: ProxiedRequest) -> ProxiedReply:
            return ProxiedReply(HTTPStatus.OK, contents[request.path]) if request.path in contents else send(request)

        self._middlewares.append(with_objects)

    def variations(self, own_paths: Collection[str], all_values: Values) -> Iterator[Variation]:
        """Yield extra renderings that vary whatever is random, or depends on the release's history or on the time.

        The first is that of a new install, which changes the revision's number, IsUpgrade, and each lookup of the
        release's own objects. The next has a time zone with another date, and the last is made a second later.
        """

        def without_own_objects(send: Send, request: ProxiedRequest) -> ProxiedReply:
            return ProxiedReply.of_status(HTTPStatus.NOT_FOUND) if request.path in own_paths else send(request)

        next_second, zone = time.monotonic() + 1, self._helm.folder / "zone"
        zone.write_bytes(_zone_of_another_day())
        # A chart may refuse to be installed with the values that it is upgraded with.
        with contextlib.suppress(ExternalError):
            yield Variation(self._dry_run([without_own_objects], all_values.stdin, reinstall=True), is_install=True)
        yield Variation(self._dry_run(variables={"TZ": str(zone)}))
        # A choice among a few things, or the order of a map's keys, often comes out the same twice.
        yield Variation(self._dry_run())
        time.sleep(max(next_second - time.monotonic(), 0))
        yield Variation(self._dry_run())

    def _dry_run(
        self,
        middlewares: Sequence[Middleware] = (),
        stdin: bytes = b"",
        variables: Mapping[str, str] | None = None,
        **more: bool,
    ) -> Revision:
        options = {"dry-run": "server", "output": "json", "disable-openapi-validation": not self._validates, **more}
        arguments, stdin = self._arguments(**options), stdin or self._stdin
        with proxy_to(self._session.client, *middlewares, *self._middlewares) as proxy:
            output = self._helm.run(f"render {self._storage}", arguments, stdin, {**proxy, **(variables or {})})
        try:
            # A plugin may have printed something before it.
            revision = Revision(json.loads(output.stdout[max(output.stdout.rfind("\n{"), 0) :]))
        except ValueError:
            raise Failure("HelmFailed", f"Cannot render {self._storage}: Helm printed no JSON.") from None
        self._helm.mask.add_objects([*revision.objects, *revision.hooks])
        return revision

    def _without_pending(self, send: Send, request: ProxiedRequest) -> ProxiedReply:
        """Leave a pending revision out of the history. It is about to be recovered, and Helm would refuse to render."""
        selector = request.query.get("labelSelector", [""])[0]
        if request.path == self._storage.path and {"owner=helm", f"name={self._storage.name}"} <= {
            *selector.split(",")
        }:
            request = request._replace(query={**request.query, "labelSelector": [f"{selector},{_NOT_PENDING}"]})
        return send(request)


def _zone_of_another_day() -> bytes:
    """Return a time zone file (RFC 8536) with one fixed offset, whose date, hour and minute differ from local time."""
    now, most = time.time(), 22 * 3600 + 31 * 60
    offset = most if time.gmtime(now + most).tm_yday != time.localtime(now).tm_yday else -most
    return struct.pack(">4s16x6llBB4s", b"TZif", 0, 0, 0, 0, 1, 4, offset, 0, 0, b"FAR")


def _with_kinds(resources: Collection[APIResource], send: Send, request: ProxiedRequest) -> ProxiedReply:
    """Add kinds to the replies of API discovery, in its unaggregated form, which every server supports."""
    if request.path not in ("/api", "/apis", *(version_path(resource.api_version) for resource in resources)):
        return send(request)
    reply = send(request._replace(headers={**request.headers, "Accept": JSON}))
    if request.path == "/api" or not (reply.is_success or reply.status == HTTPStatus.NOT_FOUND):
        return reply
    listing: Object = reply.as_object() if reply.is_success else {"kind": "APIResourceList", "resources": []}
    for resource in resources:
        if request.path == "/apis":
            _add_version(listing["groups"], resource)
        elif request.path == version_path(resource.api_version):
            listing["groupVersion"] = resource.api_version
            if all(found["kind"] != resource.kind for found in listing["resources"]):
                names = {"name": resource.plural, "kind": resource.kind}
                listing["resources"].append({**names, "namespaced": resource.namespaced, "verbs": ["get", "list"]})
    return ProxiedReply(HTTPStatus.OK, json.dumps(listing).encode())


def _add_version(groups: list[Object], resource: APIResource) -> None:
    version = {"groupVersion": resource.api_version, "version": resource.api_version.rpartition("/")[2]}
    if not (group := next((found for found in groups if found["name"] == resource.group), None)):
        groups.append(group := {"name": resource.group, "versions": [], "preferredVersion": version})
    if version not in group["versions"]:
        group["versions"].append(version)
