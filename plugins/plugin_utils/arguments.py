"""Prepare a task's arguments and environment as a shipped module would receive them."""

from __future__ import annotations

import contextlib
import datetime
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils.cluster.settings import has_own_identity
from ..module_utils.errors import InvalidArguments
from ..module_utils.options import Options, declared
from . import compat


def as_plain_data(value: Any) -> Any:
    """Return the value as JSON would carry it: without dates, integer keys, vault objects and string subclasses.

    Every value from Ansible must pass through here. For example, PyYAML refuses Ansible's subclasses of str.
    """
    return json.loads(json.dumps(value, default=_plain))


def with_connection_variables(
    arguments: dict[str, Any], options: Options, variables: dict[str, Any], templar: Any
) -> dict[str, Any]:
    """Return the arguments with each unset option filled in from the Ansible variable that it declares.

    Nothing is filled in if the arguments have credentials of their own, and so need no kubeconfig.
    """
    names = declared(options, "variable")
    aliases = {alias: name for name in names for alias in options[name].get("aliases", ())}
    by_alias = {aliases[key]: value for key, value in arguments.items() if key in aliases and value is not None}
    arguments = {**{key: value for key, value in arguments.items() if key not in aliases}, **by_alias}
    unset = [name for name in names if arguments.get(name) is None and not has_own_identity(arguments)]
    values = as_plain_data(templar.template({name: variables.get(names[name]) for name in unset}))
    given = {
        name: value for name, value in values.items() if not (value is None or compat.is_omitted(value, variables))
    }
    return {**arguments, **given}


def wants_tunnel(variables: dict[str, Any], templar: Any) -> bool:
    """Return whether the variable `windlass_ssh_tunnel` is true."""
    value = as_plain_data(templar.template(variables.get("windlass_ssh_tunnel")))
    try:
        return not (value is None or compat.is_omitted(value, variables)) and bool(boolean(value))
    except TypeError:
        raise InvalidArguments("windlass_ssh_tunnel must be true or false.") from None


@contextlib.contextmanager
def environment_with(variables: Mapping[str, str], without: Iterable[str] = ()) -> Iterator[None]:
    """Set `variables` in os.environ and remove the names in `without`, until the block ends."""
    before = dict(os.environ)
    try:
        for name in without:
            del os.environ[name]
        os.environ.update(variables)
        yield
    finally:
        if os.environ != before:
            os.environ.clear()
            os.environ.update(before)


def _plain(value: Any) -> Any:
    if isinstance(value, datetime.date):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Mapping):
        return dict(value)
    is_vaulted = hasattr(value, "splitlines")
    return list(value) if isinstance(value, Iterable) and not is_vaulted else str(value)
