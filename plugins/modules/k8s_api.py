#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_api
short_description: Send any request to the Kubernetes API
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - For what the other modules do not cover, such as subresources and C(/version). The reply comes back verbatim.
  - Any method but V(GET), V(HEAD) and V(OPTIONS) is a write, and reports a change.
  - A status of 300 or more fails. A write whose reply is lost fails too, and is not sent again.
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.connection.ignored_namespace
attributes:
  check_mode: {description: Sends reads. Reports a write as changed without sending it., support: full}
  diff_mode: {description: Shows no diff., support: none}
options:
  method:
    description: The HTTP method, in upper or lower case.
    type: str
    default: GET
  path:
    description:
      - The path on the API server.
      - One with C(.) or C(..) or an empty segment is refused, as is a write to one that ends in C(/), so that an
        empty variable cannot turn an object into its collection.
    type: str
    required: true
  query:
    description: Query parameters. A list repeats its parameter.
    type: dict
  body:
    description: A dict or list is sent as JSON, text as it is.
    type: raw
  content_type:
    description:
      - The type of O(body). By default C(application/json), except for V(PATCH), where a list is
        C(application/json-patch+json) and anything else C(application/merge-patch+json).
    type: str
"""

EXAMPLES = r"""
- name: Read the server's version
  windlass.cluster.k8s_api:
    path: /version
  register: version

- name: Ask whether these credentials may delete pods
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
  description: The HTTP status.
  returned: when the server answered
  type: int
json:
  description: The reply.
  returned: when it is JSON
  type: raw
content:
  description: The reply.
  returned: when it is not JSON
  type: str
content_base64:
  description: The reply's exact bytes.
  returned: when it is not UTF-8
  type: str
"""

import contextlib
import json
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from ..module_utils import options
from ..module_utils.connect import open_session
from ..module_utils.errors import ApiError, Failure, InvalidArguments, ReplyLost
from ..module_utils.http.client import JSON, READ_METHODS, Request
from ..module_utils.manifests.redact import payload_secrets, refuse_masks
from ..module_utils.task import Module, Result, Task
from ..module_utils.text import hide, verbatim
from ..module_utils.write.writer import PATCH_TYPES

METHODS = (*READ_METHODS, "POST", "PUT", "PATCH", "DELETE")
OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    **options.IGNORED_NAMESPACE,
    "method": {"type": "str", "default": "GET"},
    "path": {"type": "str", "required": True},
    "query": {"type": "dict", **options.SHOWN},
    "body": {"type": "raw", **options.PAYLOAD},
    "content_type": {"type": "str"},
}


class _RawRequest(Request):
    def had_no_effect(self, error: ApiError) -> bool:
        return error.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)


def run(task: Task) -> Result:
    request = _request(task.params)
    is_write = request.method not in READ_METHODS
    if "secrets" in request.path.split("/"):
        hide(payload_secrets(task.params["body"]))
    refuse_masks(task.params["body"], "body")
    session = open_session(task)
    if is_write and task.check_mode:
        return {"changed": True, "msg": f"Would {request.action}."}
    try:
        reply = session.client.send(request)
    except ReplyLost as lost:
        msg = f"{lost.msg} The request may have taken effect, so it is not sent again."
        raise Failure(lost.reason, msg, **lost.details, changed=True) from None
    except ApiError as error:
        # The API server has no Status for a path that it does not know, nor for the 404 of a pod that it proxies.
        if error.reason == "UnexpectedReply" and session.client.api_resources("v1"):
            raise ApiError("NotFound", f"Cannot {request.action}: the server answered 404.", error.status, "") from None
        raise

    result = {"changed": is_write, "status": reply.status}
    if "json" in reply.headers.get("Content-Type", ""):
        with contextlib.suppress(ValueError):
            return {**result, "json": json.loads(reply.content)}
    return {**result, **verbatim("content", reply.content, task.warn)}


def _request(params: dict[str, Any]) -> Request:
    method, body, query = params["method"].upper(), params["body"], params["query"] or {}
    if method not in METHODS:
        raise InvalidArguments(f"method must be one of {', '.join(METHODS)}.")
    path, mark, inline_query = params["path"].partition("?")
    segments = unquote(path.removesuffix("/") if method in READ_METHODS else path).split("/")
    if not path.startswith("/") or any(part.strip() in ("", ".", "..") for part in segments[1:]):
        raise InvalidArguments(f"path must start with / and have no empty, . or .. segment: {path}")
    for name, value in (*parse_qsl(inline_query, keep_blank_values=True), *query.items()):
        values = value if isinstance(value, list) and value else [value]
        if method == "DELETE" and name.endswith("Selector") and not all(str(v or "").strip(", \t\r\n") for v in values):
            raise InvalidArguments(f"An empty {name} would delete the whole collection.")
    default_type = PATCH_TYPES["json" if isinstance(body, list) else "merge"] if method == "PATCH" else JSON
    return _RawRequest(
        method,
        quote(path, safe="/%:@") + mark + quote(inline_query, safe="=&%+"),
        f"{method} {path}",
        query,
        body.encode() if isinstance(body, str) else body,
        params["content_type"] or default_type,
        accept=f"{JSON}, */*",
    )


MODULE = Module(run, OPTIONS, on_failure={"status": -1, "json": {}, "content": ""})


if __name__ == "__main__":
    MODULE.main()
