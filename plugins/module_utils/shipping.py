"""Make a shipped module start and end sooner. Importing this does it, and does nothing in Ansible's worker."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import zipimport


class _SourceImporter(zipimport.zipimporter):
    """For Ansible's archive, which has only sources. Python's own compiles each twice, once just to learn its name."""

    def get_filename(self, fullname: str) -> str:
        name = os.path.join(self.archive, self.prefix, fullname.rpartition(".")[2])
        return os.path.join(name, "__init__.py") if self.is_package(fullname) else f"{name}.py"


def _speed_up(archive: str) -> None:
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
    _speed_up(_loader.archive)
