"""Third-party libraries, imported on first use. A missing one is a task's failure and not an ImportError."""

from __future__ import annotations

import gc
import importlib
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .errors import Failure

FOR_CLUSTERS = ("kubernetes", "requests", "yaml")
_PACKAGES = {"yaml": "PyYAML", "urllib3": "requests", "websocket": "websocket-client", "socks": "PySocks"}


class _LazyModule:
    """A stand-in for a library, which imports the library when an attribute is first read."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        require([self._name])
        setattr(self, attribute, getattr(sys.modules[self._name], attribute))
        return getattr(self, attribute)


if TYPE_CHECKING:
    import kubernetes
    import requests
    import urllib3
    import websocket
    import yaml
else:
    kubernetes, requests, urllib3, websocket, yaml = map(
        _LazyModule, ("kubernetes", "requests", "urllib3", "websocket", "yaml")
    )

__all__ = [
    "FOR_CLUSTERS",
    "kubernetes",
    "missing",
    "optional",
    "requests",
    "require",
    "urllib3",
    "websocket",
    "yaml",
    "yaml_loader",
]


def missing(modules: Iterable[str]) -> list[str]:
    """Import the modules, and return those that cannot be imported."""
    absent, collects = [], gc.isenabled()
    # An import makes many objects and no garbage.
    gc.disable()
    try:
        for module in modules:
            try:
                importlib.import_module(module)
            except ImportError:
                absent.append(module)
    finally:
        if collects:
            gc.enable()
    return absent


def require(modules: Iterable[str], packages: str = "") -> None:
    """Import the modules, or fail with MissingLibrary. `packages` overrides what the message says to install."""
    if absent := missing(modules):
        packages = packages or " ".join(_PACKAGES.get(module, module) for module in absent)
        raise Failure(
            "MissingLibrary",
            f"{sys.executable} cannot import {', '.join(absent)}. Run `{sys.executable} -m pip install {packages}` "
            "on the host that runs this task, or set ansible_python_interpreter to a Python that has it.",
        )


def optional(module: str, packages: str) -> Any:
    """Import and return a library that only some tasks need, so that the other tasks do not pay for the import."""
    require([module], packages)
    return sys.modules[module]


def yaml_loader() -> Any:
    """Return PyYAML's safe loader: the C version, unless PyYAML was built without libyaml."""
    return yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
