#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_api
short_description: Send any request to the Kubernetes API
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Sends one HTTP request to the API server, and returns the response verbatim. Use it for what the other modules do
    not cover, such as subresources and C(/version).
  - Any method other than V(GET), V(HEAD) and V(OPTIONS) counts as a write, and reports a change.
  - A response with a status of 300 or higher fails the task, and the result includes the response body. If the response
    to a write is lost, the task fails too, and the request is not sent again.
  - A path through the C(proxy) subresource of a Service, pod or node reaches the app behind it. A request that the app
    has answered is never sent again.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.connection.ignored_namespace
attributes:
  check_mode: {description: Sends read requests. Reports a write as changed without sending it., support: full}
  diff_mode: {description: Shows no diff., support: none}
options:
  method:
    description: The HTTP method, in upper or lower case.
    type: str
    default: GET
  path:
    description:
      - The path to request from the API server, such as V(/version).
      - A path is refused if one of its segments is empty, C(.) or C(..). A write to a path that ends in C(/) is refused
        too. This keeps an empty variable from turning the path of an object into the path of its whole collection.
      - An app's own path, after C(/proxy), may end in C(/).
    type: str
    required: true
  query:
    description: The query parameters. If a value is a list, the parameter is repeated for each item.
    type: dict
  headers:
    description:
      - Additional HTTP headers to send. Their values are hidden in the result.
      - C(Authorization) is refused, because the API server consumes that header and never passes it on. To reach an app
        that needs it, use M(windlass.cluster.port_forward).
    type: dict
    version_added: 0.3.0
  body:
    description: The request body. A dict or list is sent as JSON, and text is sent unchanged.
    type: raw
  content_type:
    description:
      - The C(Content-Type) of O(body).
      - The default is C(application/json), except for V(PATCH). There it is C(application/json-patch+json) if the body
        is a list, and C(application/merge-patch+json) otherwise.
    type: str
"""

EXAMPLES = r"""
- name: Read the server's version
  windlass.cluster.k8s_api:
    path: /version
  register: version

- name: Check whether the current credentials may delete pods
  windlass.cluster.k8s_api:
    method: POST
    path: /apis/authorization.k8s.io/v1/selfsubjectaccessreviews
    body:
      spec:
        resourceAttributes: {namespace: shop, verb: delete, resource: pods}
  changed_when: false
"""

RETURN = r"""
status:
  description: The HTTP status code of the response.
  returned: when the server answered
  type: int
json:
  description:
    - The response body, parsed as JSON, also for an error response. An error from the API server about a Secret is left
      out, because it may quote the Secret's values.
  returned: when the response body is JSON
  type: raw
content:
  description: The response body, as text.
  returned: when the response body is not JSON
  type: str
location:
  description: The C(Location) header of the response, which says where the app redirects to.
  returned: when an app behind the C(proxy) subresource answers with a redirect
  type: str
content_base64:
  description: The exact bytes of the response body, encoded as base64.
  returned: when the response body is not valid UTF-8
  type: str
"""

import contextlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from ..module_utils import options
from ..module_utils.cluster.session import Session
from ..module_utils.connect import open_session
from ..module_utils.errors import ApiError, Failure, InvalidArguments, ReplyLost
from ..module_utils.http.client import JSON, READ_METHODS, Request, Response
from ..module_utils.http.transport import as_header
from ..module_utils.manifests.redact import payload_secrets, refuse_masks
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import hide, masked, verbatim
from ..module_utils.write.writer import PATCH_TYPES

METHODS = (*READ_METHODS, "POST", "PUT", "PATCH", "DELETE")
OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.IGNORED_NAMESPACE,
    "method": {"type": "str", "default": "GET"},
    "path": {"type": "str", "required": True},
    "query": {"type": "dict", **options.SHOWN},
    "headers": {"type": "dict", **options.CREDENTIAL},
    "body": {"type": "raw", **options.PAYLOAD},
    "content_type": {"type": "str"},
}
_PROXY_PATH = re.compile(r"/api/v1/(namespaces/[^/]+/(pods|services)|nodes)/[^/]+/proxy(/|\?|$)")
_HEADER_NAME = re.compile(r"[-\w!#$%&'*+.^`|~]+", re.ASCII)
_REFUSED_HEADERS = {
    "Authorization": "the API server takes it for itself. Reach the app with port_forward instead",
    **dict.fromkeys(("Content-Length", "Transfer-Encoding", "Connection", "Upgrade"), "the request sets that itself"),
}


@dataclass(frozen=True)
class _RawRequest(Request):
    """A request that the user wrote, whose errors carry the response body."""

    warn: Callable[[str], None] = lambda _warning: None

    @property
    def is_about_secrets(self) -> bool:
        """Whether the path has the segment `secrets`, so that the bodies may hold a Secret's values."""
        return "secrets" in self.path.split("/")

    def had_no_effect(self, error: ApiError) -> bool:
        return error.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)

    def on_error(self, error: ApiError, response: Response) -> None:
        """Add the response body to the error, and raise the error at once if a proxied app answered.

        Only the API server answers with a Status object, so any other body on a proxy path is the app's.
        """
        if not (_PROXY_PATH.match(self.path) and not error.body):
            error.details.update({} if self.is_about_secrets else masked(_body(response, self.warn)))
            return
        error.details.update(_body(response, self.warn))
        if location := response.headers.get("Location"):
            error.details["location"] = location
        error.reason = "NotFound" if error.status == HTTPStatus.NOT_FOUND else error.reason
        error.msg = f"Cannot {self.action}: the app answered {error.status}."
        if self.writes:
            error.details["changed"] = not HTTPStatus.BAD_REQUEST <= error.status < HTTPStatus.INTERNAL_SERVER_ERROR
        raise error


def run(task: Task) -> Result:
    """Send the request and return the response. In check mode, report a write without sending it."""
    request = _request(task)
    is_write = request.method not in READ_METHODS
    if request.is_about_secrets:
        hide(payload_secrets(task.params["body"]))
    refuse_masks(task.params["body"], "body")
    session = open_session(task)
    if is_write and task.check_mode:
        _add_to_plan(session, request)
        return {"changed": True, "msg": f"Would {request.action}."}
    try:
        reply = session.client.send(request)
    except ReplyLost as lost:
        msg = f"{lost.msg} The request may have taken effect, so it is not sent again."
        raise Failure(lost.reason, msg, **lost.details, changed=True) from None
    except ApiError as error:
        # For an unknown path, the API server's 404 has no Status object.
        if error.reason == "UnexpectedReply" and session.client.api_resources("v1"):
            raise Failure("NotFound", f"Cannot {request.action}: the server answered 404.", **error.details) from None
        raise
    if is_write:
        _add_to_plan(session, request)
    return {"changed": is_write, "status": reply.status, **_body(reply, task.warn)}


def _add_to_plan(session: Session, request: Request) -> None:
    """Add the write to the task's plan.

    Only the selectors and `dryRun` are shown, because other query parameters may hold an app's token.
    """
    query = [*parse_qsl(request.path.partition("?")[2]), *(request.query or {}).items()]
    fields = [f"{name}: {value}" for name, value in query if name in ("labelSelector", "fieldSelector", "dryRun")]
    session.plan.add("delete" if request.method == "DELETE" else "run", request.action, fields, is_command=True)


def _body(reply: Response, warn: Callable[[str], None]) -> Result:
    if "json" in reply.headers.get("Content-Type", ""):
        with contextlib.suppress(ValueError):
            return {"json": json.loads(reply.content)}
    return verbatim("content", reply.content, warn)


def _request(task: Task) -> _RawRequest:
    params = task.params
    method, body, query = params["method"].upper(), params["body"], params["query"] or {}
    if method not in METHODS:
        raise InvalidArguments(f"method must be one of {', '.join(METHODS)}.")
    path, mark, inline_query = params["path"].partition("?")
    segments = unquote(path.removesuffix("/") if method in READ_METHODS or _PROXY_PATH.match(path) else path).split("/")
    if not path.startswith("/") or any(part.strip() in ("", ".", "..") for part in segments[1:]):
        raise InvalidArguments(f"path must start with / and have no empty, . or .. segment: {path}")
    for name, value in (*parse_qsl(inline_query, keep_blank_values=True), *query.items()):
        values = value if isinstance(value, list) and value else [value]
        if method == "DELETE" and name.endswith("Selector") and not all(str(v or "").strip(", \t\r\n") for v in values):
            raise InvalidArguments(f"An empty {name} would delete the whole collection.")
    default_type = PATCH_TYPES["json" if isinstance(body, list) else "merge"] if method == "PATCH" else JSON
    headers = _headers(params["headers"])
    return _RawRequest(
        method,
        quote(path, safe="/%:@") + mark + quote(inline_query, safe="=&%+"),
        f"{method} {path}",
        query,
        body.encode() if isinstance(body, str) else body,
        params["content_type"] or headers.get("Content-Type") or default_type,
        accept=f"{JSON}, */*",
        headers=headers,
        warn=task.warn,
    )


def _headers(given: dict[str, Any] | None) -> dict[str, str]:
    """Validate the headers, and return them with title-case names, so that they replace the client's defaults."""
    headers = {name.title(): value.strip() for name, value in options.string_values(given, "headers").items()}
    for name, value in headers.items():
        # Checked here because the HTTP library's own complaint would quote the value.
        if not (_HEADER_NAME.fullmatch(name) and value.isprintable()):
            raise InvalidArguments(f"headers: {name!r} is not a valid name, or its value has a line break.")
        if name in _REFUSED_HEADERS:
            raise InvalidArguments(f"headers cannot have {name}, because {_REFUSED_HEADERS[name]}.")
    return {name: as_header(value) for name, value in headers.items()}


MODULE = Module(run, OPTIONS, on_failure={"status": -1, "json": {}, "content": ""})


if __name__ == "__main__":
    MODULE.main()
