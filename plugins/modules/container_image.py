#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: container_image
short_description: Build or mirror an image into a cluster's registry
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Give exactly one of O(image), O(context) and O(main).
  - The tag is a hash of the content and the platform. If that tag has the image already, nothing is built.
  - The registry is O(registry), or else that of the cloud's adapter in O(auth). The cluster itself is not called, and
    the other connection options are accepted only so that a play's C(module_defaults) fit.
requirements:
  - skopeo, and to build also buildah, podman or docker
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.connection.ignored_namespace
attributes:
  check_mode: {description: Hashes and asks the registry. It never builds., support: full}
  diff_mode: {description: Shows the steps., support: full}
options:
  name:
    description: The repository's name in the registry.
    type: str
    required: true
  state:
    description: V(absent) deletes the repository with all its images, if an adapter made it for this cluster.
    type: str
    choices: [present, absent]
    default: present
  image:
    description: An image to mirror.
    type: str
  context:
    description:
      - A folder to build. What the ignore file that O(builder) reads leaves out is neither hashed nor built.
      - On a local connection it is also searched for in C(files/), like O(main) and O(requirements).
      - A path that starts with C(.) or C(..) is not searched for. It starts at the playbook's folder.
    type: path
  dockerfile:
    description: The Dockerfile's text, or its path in O(context). By default C(Dockerfile) or C(Containerfile).
    type: str
  build_args:
    description: Values for the Dockerfile's C(ARG) lines. They count as content. An image can reveal them.
    type: dict
  main:
    description: A Python file to make an image of. Without O(handler), it is run as a script.
    type: path
  requirements:
    description: What pip installs for O(main), as the path of a requirements file or as a list.
    type: raw
  handler:
    description: The function in O(main) that a generated entry point calls.
    type: str
  entry_point:
    description:
      - V(server), the default, calls O(handler) for each HTTP request on C(PORT) or 8080. It passes a dict with
        C(method), C(path), C(query), C(headers) and C(body), and takes a body or a tuple of a status and a body.
      - V(once) calls it without arguments and exits.
    type: str
    choices: [server, once]
  base_image:
    description: The image with Python that O(main) is added to. By default C(docker.io/library/python:3.13-slim).
    type: str
  platform:
    description: Such as V(linux/arm64). By default a build is for this host's architecture, and a mirror has all.
    type: str
  builder:
    description: By default the first of these that is installed.
    type: str
    choices: [buildah, podman, docker]
  build_timeout:
    description: The seconds that a build may take, and a push or copy.
    type: int
    default: 1800
  registry:
    description: A host with an optional port and path. With C(http://) before it, plain HTTP is allowed.
    type: str
  registry_username:
    description: The user for O(registry). By default skopeo uses the host's own login.
    type: str
  registry_password:
    description: That user's password or token.
    type: str
  registry_validate_certs:
    description: Whether to verify the registry.
    type: bool
    default: true
  tags:
    description: Tags or labels for a repository that an adapter makes. They are not the image's tags.
    type: dict
"""

EXAMPLES = r"""
- name: Build a folder
  windlass.cluster.container_image:
    name: web
    registry: registry.example.com/apps
    context: web
  register: web

- name: Run what was built
  windlass.cluster.workload:
    name: built
    namespace: shop
    image: "{{ web.image }}"
"""

RETURN = r"""
image:
  description: The reference, pinned by digest. In check mode, one that is yet to be built has its tag instead.
  returned: when O(state=present)
  type: str
repository: {description: The repository with its registry., returned: when O(state=present), type: str}
tag: {description: The hash of the content., returned: when O(state=present), type: str}
digest: {description: The image's digest if it is known., returned: when O(state=present), type: str}
actions: {description: What was changed., returned: always, type: list, elements: str}
"""

from dataclasses import asdict
from typing import Any

from ..module_utils import options
from ..module_utils.clouds.change_log import ChangeLog
from ..module_utils.clouds.platform import Platform, Repository
from ..module_utils.connect import platform_of
from ..module_utils.task import Module, Result, Task
from ..module_utils.workloads import build_context, images, references, tools

OPTIONS: dict[str, Any] = {
    **options.CONNECTION,
    # It reaches no cluster, so windlass_kubeconfig is not for it.
    "kubeconfig": {"type": "raw", **options.declare("path", "kubeconfig")},
    **options.IGNORED_NAMESPACE,
    **options.STATE,
    "name": {"type": "str", "required": True},
    "image": {"type": "str"},
    "context": {"type": "path"},
    "dockerfile": {"type": "str"},
    "build_args": {"type": "dict", **options.PAYLOAD},
    "main": {"type": "path"},
    "requirements": {"type": "raw", **options.SHOWN},
    "handler": {"type": "str"},
    "entry_point": {"type": "str", "choices": ["server", "once"]},
    "base_image": {"type": "str"},
    "platform": {"type": "str"},
    "builder": {"type": "str", "choices": list(tools.BUILDERS)},
    "build_timeout": {"type": "int", "default": 1800},
    "registry": {"type": "str"},
    "registry_username": {"type": "str"},
    "registry_password": {"type": "str", "no_log": True},
    "registry_validate_certs": {"type": "bool", "default": True},
    "tags": {"type": "dict", **options.SHOWN},
}
SOURCES = ("image", "context", "main")
RULES: dict[str, Any] = {
    "mutually_exclusive": [SOURCES],
    "required_if": [("state", "present", SOURCES, True)],
    "required_together": [("registry_username", "registry_password")],
    "required_by": {
        **dict.fromkeys(("dockerfile", "build_args"), "context"),
        **dict.fromkeys(("requirements", "handler", "base_image"), "main"),
        "entry_point": "handler",
        "registry_username": "registry",
    },
}


def run(task: Task) -> Result:
    params = task.params
    name = references.name(params["name"])
    platform = platform_of({key: params[key] for key in ("auth", "request_timeout")})
    change_log = ChangeLog(
        task.check_mode, params["request_timeout"], task.warn, options.strings(params["tags"], "tags")
    )
    target = task.plan.target("the cloud" if params["registry"] is None else "the registry")
    try:
        if params["state"] == "present":
            image = _publish(task, name, platform, change_log)
            if not change_log.entries:
                target.add_unchanged(image["image"])
            return image
        if params["registry"] is None:
            platform.remove_repository(name, change_log)
        else:
            task.warn("Nothing to delete: only a repository that was made through a cloud's adapter is removed.")
        return {}
    finally:
        task.partial_result = change_log.result(task.diff_mode)
        change_log.add_to(target)


def _publish(task: Task, name: str, platform: Platform, change_log: ChangeLog) -> Result:
    params, source = task.params, _source(task.params, platform)
    tools.require_skopeo()
    registry, login = params["registry"], (params["registry_username"], params["registry_password"])
    if registry is None:
        repository = platform.repository(name, change_log)
    else:
        repository = Repository(f"{references.registry(registry)}/{name}", (lambda: login) if login[0] else None)
    verify = params["registry_validate_certs"] and not (registry or "").startswith("http://")
    temp_dir = task.private_folder()
    skopeo = tools.Skopeo(repository, verify, temp_dir, params["request_timeout"], params["build_timeout"], task.warn)
    image = source.publish(skopeo, change_log)
    return {"image": image.reference, **asdict(image)}


def _source(params: dict[str, Any], platform: Platform) -> images.ImageBuild | images.ImageMirror:
    target = images.checked_platform(params["platform"])
    if params["image"] is not None:
        return images.ImageMirror(references.checked(params["image"], "image"), target)
    builder = tools.Builder((params["builder"],) if params["builder"] else tools.BUILDERS, params["build_timeout"])
    if params["main"] is not None:
        files = build_context.of_python_file(params, platform.entry_point)
    else:
        files = build_context.of_folder(params["context"] or "", params["dockerfile"], builder.dialect)
    arguments = options.strings(params["build_args"], "build_args")
    return images.ImageBuild(files, target or images.own_platform(), arguments, builder)


MODULE = Module(run, OPTIONS, RULES, libraries=())


if __name__ == "__main__":
    MODULE.main()
