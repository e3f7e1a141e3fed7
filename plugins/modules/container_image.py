#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: container_image
short_description: Build or mirror an image into a cluster's registry
version_added: 0.1.0
author: Windlass contributors (@windlass)
description:
  - Builds an image from a folder or a Python file, or mirrors an existing image, and pushes it to a registry. Give
    exactly one of O(image), O(context) and O(main).
  - The image's tag is a hash of its content and platform. If the registry already has the image under that tag, nothing
    is built.
  - The image is pushed to O(registry), or else to the registry of the cloud adapter in O(auth).
  - The task never contacts the cluster. It accepts the other connection options only so that a play can set them in
    C(module_defaults).
requirements:
  - skopeo, and to build also buildah, podman or docker
extends_documentation_fragment:
  - windlass.cluster.connection
  - windlass.cluster.connection.tls
  - windlass.cluster.connection.ignored_namespace
attributes:
  check_mode: {description: Computes the tag and looks it up in the registry. It never builds., support: full}
  diff_mode: {description: Shows the actions that the task takes., support: full}
options:
  name:
    description: The name of the image repository in the registry.
    type: str
    required: true
  state:
    description:
      - V(present) builds or mirrors the image.
      - V(absent) deletes the repository with all its images, but only if a cloud adapter created it for this cluster.
    type: str
    choices: [present, absent]
    default: present
  image:
    description: The reference of an existing image to mirror into the registry.
    type: str
  context:
    description:
      - The folder to build the image from. Files that are excluded by the ignore file that O(builder) reads are neither
        hashed nor part of the build.
      - On a local connection, the folder is also searched for in C(files/), as are O(main) and O(requirements).
      - A path that starts with C(.) or C(..) is not searched for. It is relative to the playbook's folder.
    type: path
  dockerfile:
    description:
      - The Dockerfile, either as its text or as its path in O(context). Defaults to C(Dockerfile) or C(Containerfile).
    type: str
  build_args:
    description:
      - Values for the Dockerfile's C(ARG) instructions. They are part of the hash that makes the tag.
      - The built image can reveal these values.
    type: dict
  main:
    description: A Python file to build the image from. Without O(handler), the image runs the file as a script.
    type: path
  requirements:
    description: The packages that pip installs for O(main), as a list or as the path of a requirements file.
    type: raw
  handler:
    description: The name of the function in O(main) that the image's generated entry point calls.
    type: str
  entry_point:
    description:
      - How the generated entry point calls O(handler).
      - V(server), the default, listens on the port in C(PORT), or on 8080, and calls the handler for each HTTP request.
        The handler receives a dict with C(method), C(path), C(query), C(headers) and C(body). It returns a body, or a
        tuple of a status and a body.
      - V(once) calls the handler without arguments, and exits.
    type: str
    choices: [server, once]
  base_image:
    description: The base image for O(main), which must have Python. Defaults to C(docker.io/library/python:3.13-slim).
    type: str
  platform:
    description:
      - The platform to build or mirror the image for, such as V(linux/arm64).
      - By default a build is for the architecture of the host that runs the task, and a mirror copies all platforms.
    type: str
  builder:
    description: The program that builds the image. Defaults to the first of the choices that is installed.
    type: str
    choices: [buildah, podman, docker]
  build_timeout:
    description: How many seconds a build may take. The same limit applies to a push or a copy.
    type: int
    default: 1800
  registry:
    description:
      - The registry to push to, as a host with an optional port and path. Prefix it with C(http://) to allow plain
        HTTP.
    type: str
  registry_username:
    description: The user name for O(registry). By default skopeo uses the credentials that are stored on the host.
    type: str
  registry_password:
    description: The password or token of O(registry_username).
    type: str
  registry_validate_certs:
    description: Whether to verify the registry's TLS certificate.
    type: bool
    default: true
  tags:
    description: The cloud tags or labels for a repository that a cloud adapter creates. These are not image tags.
    type: dict
"""

EXAMPLES = r"""
- name: Build an image from a folder and push it
  windlass.cluster.container_image:
    name: web
    registry: registry.example.com/apps
    context: web
  register: web

- name: Run the image that was built
  windlass.cluster.workload:
    name: built
    namespace: shop
    image: "{{ web.image }}"
"""

RETURN = r"""
image:
  description: The image reference, pinned by digest. In check mode, an image that is not built yet has its tag instead.
  returned: when O(state=present)
  type: str
repository:
  description: The image repository, including its registry.
  returned: when O(state=present)
  type: str
tag:
  description: The image's tag, which is a hash of its content and platform.
  returned: when O(state=present)
  type: str
digest:
  description: The image's digest, if it is known.
  returned: when O(state=present)
  type: str
actions:
  description: The changes that were made in the registry or the cloud.
  returned: always
  type: list
  elements: str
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
    # This module contacts no cluster, so the variable windlass_kubeconfig does not apply to it.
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
    """Build or mirror the image into the registry, or delete a repository that a cloud adapter created."""
    params = task.params
    name = references.name(params["name"])
    platform = platform_of({key: params[key] for key in ("auth", "request_timeout")})
    change_log = ChangeLog(
        task.check_mode, params["request_timeout"], task.warn, options.string_values(params["tags"], "tags")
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
    arguments = options.string_values(params["build_args"], "build_args")
    return images.ImageBuild(files, target or images.own_platform(), arguments, builder)


MODULE = Module(run, OPTIONS, RULES, libraries=())


if __name__ == "__main__":
    MODULE.main()
