"""The base classes of the lookups, which handle options, open a session and turn failures into Ansible errors."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase
from ansible.utils.display import Display

from ..module_utils import libraries, options
from ..module_utils.cluster.session import Session
from ..module_utils.cluster.settings import has_own_identity
from ..module_utils.connect import open_session
from ..module_utils.errors import Failure, InvalidArguments
from ..module_utils.kube.objects import APIResource, Object, Ref
from ..module_utils.task import Task
from ..module_utils.text import join_some, mask_message
from . import compat
from .arguments import as_plain_data, wants_tunnel, with_connection_variables
from .controller_files import ControllerFiles


def options_in(given: dict[str, Any], variables: dict[str, Any] | None) -> dict[str, Any]:
    """Return a lookup's options as plain data, without omitted values and `wantlist`.

    Ansible does not drop `omit` from a lookup's options, and its `with_` loops add `wantlist`.
    """
    return {
        name: value
        for name, value in as_plain_data(given).items()
        if name != "wantlist" and not compat.is_omitted(value, variables or {})
    }


class ControllerLookup(LookupBase):
    """The base of lookups that read the controller's files."""

    @contextlib.contextmanager
    def _files(self, variables: dict[str, Any] | None) -> Iterator[ControllerFiles]:
        """Yield the controller's files. A Failure in the block becomes an AnsibleLookupError with secrets masked."""
        search_path = (variables or {}).get("ansible_search_path") or [self._loader.get_basedir()]
        try:
            yield ControllerFiles(self._loader, self._templar, variables or {}, list(search_path), local=True)
        except Failure as failure:
            raise AnsibleLookupError(mask_message(failure.msg)) from None


class ClusterLookup(ControllerLookup):
    """The base of lookups that read from a cluster, with the same connection options as the modules."""

    @contextlib.contextmanager
    def _session(
        self, own_options: options.Options, given: dict[str, Any], variables: dict[str, Any] | None
    ) -> Iterator[tuple[Session, dict[str, Any]]]:
        spec = {**options.CONNECTION, **own_options}
        with self._files(variables) as files:
            libraries.require(libraries.FOR_CLUSTERS)
            given = options_in(given, variables)
            names_its_cluster = given.get("kubeconfig") or has_own_identity(given)
            if wants_tunnel(variables or {}, self._templar) and not names_its_cluster:
                raise Failure(
                    "TunnelFailed",
                    "A lookup has no connection to the host, so it cannot use windlass_ssh_tunnel. Read the object "
                    "with the module k8s_info, or give the lookup a kubeconfig of the controller.",
                )
            given = with_connection_variables(given, spec, variables or {}, self._templar)
            given = files.prepare_arguments(given, spec)
            params = options.validated("Bad options for the lookup", spec, given)
            task = Task(params, check_mode=False, diff_mode=False, warn=Display().warning)
            with task.cleanup:
                yield open_session(task), task.params


class DataLookup(ClusterLookup):
    """The base of the lookups that read the values of a Secret or a ConfigMap.

    `ENCODED_FIELD` names the field of `RESOURCE` whose values are in base64.
    """

    RESOURCE: APIResource
    ENCODED_FIELD: str

    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **given: Any) -> list[Any]:
        """Return the value of `key`, or all values, of each named object."""
        terms, has_default = as_plain_data(terms), "default" in options_in(given, variables)
        default = given.pop("default", None)
        fallback = [default] if has_default else []
        own: options.Options = {
            "name": {"type": "str"},
            "namespace": {"type": "str"},
            "key": {"type": "str", "no_log": False},
        }
        with self._session(own, given, variables) as (session, params):
            names = [*map(str, terms), *([] if params["name"] is None else [params["name"]])]
            if not names or not all(isinstance(term, (str, int)) for term in terms):
                raise InvalidArguments(f"Name the {self.RESOURCE.kind} to look up, as text.")
            refs = [session.client.ref(self.RESOURCE, params["namespace"], name) for name in names]
            return [self._value(session, ref, params["key"], fallback) for ref in refs]

    def _value(self, session: Session, ref: Ref, key: str | None, fallback: list[Any]) -> Any:
        obj = session.client.get(ref) if fallback else session.client.get_existing(ref)
        if obj is None:
            return fallback[0]
        keys = [*(obj.get("data") or {}), *(obj.get("binaryData") or {})]
        if key is None:
            return {name: self._text(ref, obj, name) for name in keys}
        if key in keys:
            return self._text(ref, obj, key)
        if fallback:
            return fallback[0]
        raise Failure("NotFound", f"{ref} has no key {key}. It has: {join_some(keys, shown=10) or 'none'}.")

    def _text(self, ref: Ref, obj: Object, key: str) -> str:
        encoded = obj.get(self.ENCODED_FIELD) or {}
        try:
            return base64.b64decode(encoded[key] or "").decode() if key in encoded else str(obj["data"][key])
        except UnicodeDecodeError:
            advice = "Ask for the other keys by name, and for this one as base64 from the k8s lookup."
            raise Failure("NotText", f"The key {key} of {ref} is not UTF-8 text. {advice}") from None
