# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: kubectl
short_description: Run tasks in a pod
version_added: 0.2.0
author: Windlass contributors (@windlass)
description:
  - Runs commands and transfers files in a container through the API server, as C(kubectl exec) does. The kubectl
    program is not needed.
  - The container needs C(/bin/sh) and C(cat). That is enough for M(ansible.builtin.raw) and
    M(ansible.builtin.script); other modules need Python in the container.
  - Connection settings that are not given here come from the C(K8S_AUTH_*) environment variables and the kubeconfig,
    as they do for this collection's modules.
notes:
  - A command and its C(environment) are sent on standard input. This keeps them out of the request's URL, which
    audit logs record.
  - Commands run as the container's user, whatever C(ansible_user) says.
  - C(become) works only without a password.
extends_documentation_fragment:
  - ansible.builtin.connection_pipelining
options:
  remote_addr:
    description: The name of the pod to run in, if O(kubectl_pod) is not set.
    type: str
    vars: [{name: inventory_hostname}, {name: ansible_host}]
  kubectl_pod:
    description: The name of the pod to run in. Give a workload, such as V(deploy/web), to use one of its ready pods.
    type: str
    env: [{name: K8S_AUTH_POD}]
    vars: [{name: ansible_kubectl_pod}]
  kubectl_namespace:
    description: The pod's namespace. Defaults to the namespace of the kubeconfig context.
    type: str
    env: [{name: K8S_AUTH_NAMESPACE}]
    vars: [{name: ansible_kubectl_namespace}]
  kubectl_container:
    description: The name of the container to run in. Defaults to the pod's default container.
    type: str
    env: [{name: K8S_AUTH_CONTAINER}]
    vars: [{name: ansible_kubectl_container}]
  kubectl_kubeconfig:
    description: The path of a kubeconfig file, or a kubeconfig's content as a dict.
    type: raw
    vars: [{name: windlass_kubeconfig}, {name: ansible_kubectl_kubeconfig}, {name: ansible_kubectl_config}]
  kubectl_context:
    description: The name of the kubeconfig context to use.
    type: str
    vars: [{name: windlass_context}, {name: ansible_kubectl_context}]
  kubectl_host:
    description: The URL of the API server.
    type: str
    env: [{name: K8S_AUTH_SERVER}]
    vars: [{name: ansible_kubectl_host}, {name: ansible_kubectl_server}]
  kubectl_token:
    description: A bearer token with which to authenticate to the API server.
    type: str
    env: [{name: K8S_AUTH_TOKEN}]
    vars: [{name: ansible_kubectl_token}, {name: ansible_kubectl_api_key}]
  kubectl_username:
    description: The user name for basic authentication to the API server.
    type: str
    vars: [{name: ansible_kubectl_username}, {name: ansible_kubectl_user}]
  kubectl_password:
    description: The password for basic authentication to the API server.
    type: str
    vars: [{name: ansible_kubectl_password}]
  client_cert:
    description: The path of a client certificate with which to authenticate to the API server.
    type: str
    vars: [{name: ansible_kubectl_cert_file}, {name: ansible_kubectl_client_cert}]
  client_key:
    description: The path of the private key for O(client_cert).
    type: str
    vars: [{name: ansible_kubectl_key_file}, {name: ansible_kubectl_client_key}]
  ca_cert:
    description: The path of the CA certificates with which to verify the API server's certificate.
    type: str
    vars: [{name: ansible_kubectl_ssl_ca_cert}, {name: ansible_kubectl_ca_cert}]
  validate_certs:
    description: Whether to verify the API server's TLS certificate.
    type: raw
    vars: [{name: ansible_kubectl_verify_ssl}, {name: ansible_kubectl_validate_certs}]
  kubectl_auth:
    description: How to log in to EKS or GKE, or with a credential plugin, as in the modules' option C(auth).
    type: dict
    vars: [{name: ansible_kubectl_auth}]
  kubectl_extra_args:
    description:
      - kubectl flags that choose the cluster, the identity or the container, such as C(--context) or C(--as).
      - C(--request-timeout) also works, and C(-v) and C(--cache-dir) are ignored. Any other flag is an error.
    type: str
    env: [{name: K8S_AUTH_EXTRA_ARGS}]
    vars: [{name: ansible_kubectl_extra_args}]
  kubectl_local_env_vars:
    description: Environment variables to set on the controller, for example for a credential plugin.
    type: dict
    default: {}
    vars: [{name: ansible_kubectl_local_env_vars}]
  kubectl_command_timeout:
    description: The longest time that one command may take, in seconds.
    type: int
    default: 86400
    vars: [{name: ansible_kubectl_command_timeout}]
"""

EXAMPLES = r"""
- name: Run a command in a pod that has no Python
  ansible.builtin.raw: cat /etc/hostname
  changed_when: false
  vars:
    ansible_connection: windlass.cluster.kubectl
    ansible_kubectl_namespace: shop
    ansible_kubectl_pod: deploy/web
"""

import argparse
import contextlib
import io
import os
import shlex
from collections.abc import Iterator
from typing import Any, BinaryIO

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.module_utils.common.text.converters import to_bytes
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.connection import ConnectionBase
from ansible.utils.display import Display

from ..module_utils import libraries, options
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.pods.command import SHELL, Capture, Container, Destination, opened_input
from ..module_utils.task import Task
from ..module_utils.text import clip, mask_message
from ..plugin_utils.arguments import as_plain_data, environment_with

# Maps each connection option of the modules to this plugin's option and to kubectl's flags for it.
_SETTINGS = {
    "namespace": ("kubectl_namespace", "--namespace", "-n"),
    "container": ("kubectl_container", "--container", "-c"),
    "kubeconfig": ("kubectl_kubeconfig", "--kubeconfig"),
    "context": ("kubectl_context", "--context"),
    "host": ("kubectl_host", "--server", "-s"),
    "api_key": ("kubectl_token", "--token"),
    "username": ("kubectl_username", "--username"),
    "password": ("kubectl_password", "--password"),
    "client_cert": ("client_cert", "--client-certificate"),
    "client_key": ("client_key", "--client-key"),
    "ca_cert": ("ca_cert", "--certificate-authority"),
    "validate_certs": ("validate_certs",),
    "auth": ("kubectl_auth",),
}
_OPTIONS: dict[str, Any] = {**options.CONNECTION, "namespace": {"type": "str"}, "container": {"type": "str"}}
# This script reads the command from the first line of stdin, and leaves the rest of stdin to that command. If the line
# is cut short, nothing runs.
_RUN_FIRST_LINE = "windlass_newline='\n'; IFS= read -r windlass_command && eval \"$windlass_command\""


class Connection(ConnectionBase):
    """A connection that runs Ansible's commands and file transfers in a container, each as one exec request."""

    transport = "windlass.cluster.kubectl"
    has_pipelining = True
    has_tty = False

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._cleanup = contextlib.ExitStack()
        self._opened: tuple[dict[str, Any], Container] | None = None
        self._user: str | None = None

    def get_option(self, option: str, hostvars: Any = None) -> Any:
        """Return an option's value. `remote_user` is None unless the container runs as that user.

        Otherwise Ansible would look for the home folder of the wrong user.
        """
        if option != "remote_user":
            return super().get_option(option, hostvars)
        wanted = self._play_context.remote_user
        return wanted if wanted and wanted == self._container_user() else None

    def _connect(self) -> Connection:
        """Only mark the connection as open.

        Each command reads the options again, because a loop can name another pod with the same connection.
        """
        self._connected = True
        return self

    def close(self) -> None:
        """Close the session with the cluster, and forget the chosen container."""
        self._cleanup.close()
        self._opened, self._connected = None, False

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        """Run a shell command in the container, and return its exit code, stdout and stderr.

        The command is sent on stdin, which keeps it out of the request's URL.
        """
        super().exec_command(cmd, in_data, sudoable)
        output, quoted = Capture(), shlex.quote(cmd).replace("\n", "'\"$windlass_newline\"'")
        stdin = io.BytesIO(to_bytes(f"exec {SHELL} -c {quoted}\n", errors="surrogate_or_strict") + (in_data or b""))
        with self._reporting_failures():
            code, complaint = self._run(_RUN_FIRST_LINE, stdin, output, shown=cmd)
        return code, output.getvalue(), complaint

    def put_file(self, in_path: str, out_path: str) -> None:
        """Copy the controller's file `in_path` to `out_path` in the container, with `cat`."""
        super().put_file(in_path, out_path)
        with self._reporting_failures(), opened_input(in_path) as file:
            self._transfer(f"cat > {shlex.quote(out_path)}; exit $?", file, Capture(), f"write {out_path}")

    def fetch_file(self, in_path: str, out_path: str) -> None:
        """Copy the container's file `in_path` to `out_path` on the controller, with `cat`."""
        super().fetch_file(in_path, out_path)
        with self._reporting_failures():
            destination, succeeded = Destination(out_path), False
            try:
                self._transfer(f"cat < {shlex.quote(in_path)}", None, destination.file, f"read {in_path}")
                succeeded = True
            finally:
                destination.finish(succeeded)

    def _transfer(self, script: str, stdin: BinaryIO | None, stdout: BinaryIO, action: str) -> None:
        code, complaint = self._run(script, stdin, stdout)
        if code:
            raise AnsibleError(f"Cannot {action} in the pod: {clip(complaint.decode(errors='replace').strip())}")

    def _container_user(self) -> str:
        with self._reporting_failures(), self._container() as container:
            if self._user is None:
                output = Capture()
                container.run_read_only([SHELL, "-c", "id -un"], output)
                self._user = output.getvalue().decode(errors="replace").strip()
        return self._user

    def _run(self, script: str, stdin: BinaryIO | None, stdout: BinaryIO, shown: str = "") -> tuple[int, bytes]:
        complaint, timeout = Capture(), self.get_option("kubectl_command_timeout")
        with self._container() as container:
            Display().vvv(f"EXEC {shown or script}", host=str(container.pod))
            code = container.run([SHELL, "-c", script], stdin, stdout, complaint, timeout)
        return code, complaint.getvalue()

    @contextlib.contextmanager
    def _container(self) -> Iterator[Container]:
        """Yield the container, with the local variables set. It is chosen again if any setting has changed."""
        variables = options.string_values(as_plain_data(self.get_option("kubectl_local_env_vars")), "local_env_vars")
        given = as_plain_data({name: self.get_option(names[0]) for name, names in _SETTINGS.items()})
        given = {name: value for name, value in given.items() if value not in (None, "")}
        given.update(_from_flags(self.get_option("kubectl_extra_args") or ""))
        pod = str(self.get_option("kubectl_pod") or self.get_option("remote_addr"))
        with environment_with(variables):
            settings = {**given, "pod": pod, "environment": dict(os.environ)}
            if not self._opened or self._opened[0] != settings:
                self._cleanup.close()
                self._opened, self._user = None, None
                libraries.require((*libraries.FOR_CLUSTERS, "websocket"))
                params = options.validated("Bad variables for the connection", _OPTIONS, given)
                session = open_session(Task(params, False, False, Display().warning, cleanup=self._cleanup))
                self._opened = settings, Container.chosen(session, params["namespace"], pod, None, params["container"])
            yield self._opened[1]

    @contextlib.contextmanager
    def _reporting_failures(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            is_local = failure.reason in ("LocalFile", "TooLarge", "InvalidArguments", "MissingLibrary")
            raise (AnsibleError if is_local else AnsibleConnectionFailure)(mask_message(failure.msg)) from None


def _from_flags(text: str) -> dict[str, Any]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name, (_option, *flags) in _SETTINGS.items():
        if flags:
            parser.add_argument(*flags, dest=name)
    parser.add_argument("--as", dest="impersonate_user")
    parser.add_argument("--as-group", dest="impersonate_groups", action="append")
    parser.add_argument("--request-timeout", type=lambda value: float(value.removesuffix("s")) or None)
    parser.add_argument(
        "--insecure-skip-tls-verify", dest="validate_certs", nargs="?", const=False, type=lambda word: not boolean(word)
    )
    parser.add_argument("-v", "--v", "--cache-dir", dest="ignored")
    try:
        known, others = parser.parse_known_args(shlex.split(text))
    except (argparse.ArgumentError, ValueError):
        raise InvalidArguments("kubectl_extra_args has an open quote, or a flag without a usable value.") from None
    if others:
        flag = others[0].partition("=")[0] if others[0].startswith("-") else "a word that is no flag"
        raise InvalidArguments(f"kubectl_extra_args has {flag}, which only kubectl itself knows. Remove it.")
    return {name: value for name, value in vars(known).items() if value is not None and name != "ignored"}
