"""Import what a task may need before Ansible forks its workers, or each of them would import it again."""

from __future__ import annotations

import gc
import importlib
import ssl
import sys

from ..module_utils import libraries
from ..module_utils.task import Module

# A shipped module compiles all that it imports, on every run. So each file here imports the listed ones only when it
# needs them.
LATE_IMPORTS = {
    "module_utils.connect": ["clouds.eks.adapter", "clouds.gke.adapter"],
    "module_utils.apply.context": ["apply.guard", "write.waiting"],
    "module_utils.apply.pipeline": ["apply.prune", "apply.rollback", "health.check", "wait.diagnosis"],
    "module_utils.wait.goals": ["health.check"],
    "module_utils.write.plan_entries": ["manifests.field_lines"],
    "module_utils.workloads.build_context": ["workloads.entry_point"],
    "modules.k8s_resource": ["apply.delete"],
}
_PLUGINS = __name__.rsplit(".", 2)[0]


def preload(module: Module) -> None:
    """Import the module's libraries and late imports, and do other set-up that the forked workers then share."""
    libraries.missing(module.libraries)
    for importer, names in LATE_IMPORTS.items():
        for name in names if f"{_PLUGINS}.{importer}" in sys.modules else ():
            importlib.import_module(f"{_PLUGINS}.module_utils.{name}")
    # OpenSSL sets itself up on first use.
    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Otherwise a worker's first garbage collection would touch, and so copy, all of that memory.
    gc.freeze()
