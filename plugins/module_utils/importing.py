"""Make Python compile the rest of `module_utils` less often, since compiling is most of a task's start-up time.

Importing this file installs the import hooks.
"""

from __future__ import annotations

import atexit
import gc
import os
import sys
import zipimport
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location


class _SourceImporter(zipimport.zipimporter):
    """An importer for Ansible's zip archive, which has only source files.

    Python's own zipimporter compiles each file twice, once just to learn its file name.
    """

    def get_filename(self, fullname: str) -> str:
        """Return the path of a module's source in the archive, without compiling it."""
        name = os.path.join(self.archive, self.prefix, fullname.rpartition(".")[2])
        return os.path.join(name, "__init__.py") if self.is_package(fullname) else f"{name}.py"


class _CachingFinder:
    """A module finder for the controller that lets Python cache bytecode, which Ansible's own loader does not."""

    @staticmethod
    def find_spec(name: str, folders: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        """Return a standard spec for a source file in `module_utils`, or None for any other module."""
        if not (name.startswith(f"{__package__}.") and folders):
            return None
        path = os.path.join(folders[0], f"{name.rpartition('.')[2]}.py")
        return spec_from_file_location(name, path) if os.path.isfile(path) else None


def _speed_up_shipped(archive: str) -> None:
    def importer_for(path: str) -> _SourceImporter:
        if not path.startswith(archive):
            raise ImportError(path)
        return _SourceImporter(path)

    sys.path_hooks.insert(0, importer_for)
    for path in [path for path in sys.path_importer_cache if path.startswith(archive)]:
        del sys.path_importer_cache[path]
    # An import makes many objects and no garbage, and at the end there is no need to look for any.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


if isinstance(_loader := sys.modules[__name__].__loader__, zipimport.zipimporter):
    _speed_up_shipped(_loader.archive)
elif not isinstance(_loader, SourceFileLoader):
    sys.meta_path.insert(0, _CachingFinder)
