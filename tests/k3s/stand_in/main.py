"""The command line."""

import importlib
import sys

from .world import Fatal


def main(version):
    command, *arguments = sys.argv[1:]
    if command == "--version":
        print(f"{sys.argv[0].rpartition('/')[2]} version {version} (0123abcd)\ngo version go1.24.4")
        return
    # On demand, because the role calls `k3s kubectl` often, and nothing in the archive is compiled ahead.
    part = importlib.import_module(".node" if command in ("server", "agent") else ".commands", __package__)
    try:
        if command in ("server", "agent"):
            part.run(command, arguments, version)
        else:
            commands = {"kubectl": part.kubectl, "etcd-snapshot": part.etcd_snapshot, "certificate": part.certificate}
            commands[command](arguments)
    except Fatal as error:
        sys.exit(f'level=fatal msg="{error}"')
