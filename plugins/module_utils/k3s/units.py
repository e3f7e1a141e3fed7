"""Read systemd units, and find those that run k3s."""

from __future__ import annotations

import glob
import os
import re
import shlex
from dataclasses import dataclass

from . import service, system
from .layout import SERVICES, UNIT_DIR

# A unit is read from the first of these folders that has it.
_FOLDERS = (UNIT_DIR, "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")


@dataclass(frozen=True)
class K3sCommand:
    """A k3s command line: the binary, `server` or `agent`, and the other arguments."""

    binary: str
    role: str
    arguments: list[str]


def directives(text: str) -> list[tuple[str, str]]:
    """Return the assignments in a unit or an environment file as (key, value) pairs, in order."""
    lines = [line.strip() for line in text.splitlines() if not line.lstrip().startswith(("#", ";"))]
    joined = "\n".join([*lines, ""]).replace("\\\n", " ")
    return [(key, value.strip()) for key, value in re.findall(r"^(\w+)[ \t]*=(.*)$", joined, re.MULTILINE)]


def values(text: str, key: str) -> list[str]:
    """Return the values of a directive that may be repeated. An empty value drops those before it."""
    found: list[str] = []
    for value in (value for name, value in directives(text) if name == key):
        found = [*found, value] if value else []
    return found


def words(line: str) -> list[str]:
    """Split a line as a shell would, or at whitespace if its quoting is invalid."""
    try:
        return shlex.split(line)
    except ValueError:
        return line.split()


def environment_files(text: str, name: str) -> list[str]:
    """Return the paths of a unit's environment files, with the specifiers for the service's `name` expanded.

    k3s's install script writes %N for the name.
    """
    names = {"%N": name, "%p": name, "%n": f"{name}.service", "%%": "%"}
    paths = [value.lstrip("-") for value in values(text, "EnvironmentFile")]
    return [re.sub("%.", lambda found: names.get(found[0], found[0]), path) for path in paths]


def k3s_command(text: str) -> K3sCommand | None:
    """Return the command line of a unit that runs a k3s node, directly or through `sh -c`, or else None."""
    command = words("".join(values(text, "ExecStart")[-1:]).lstrip("-@+!:"))
    if len(command) == 3 and os.path.basename(command[0]) in ("sh", "bash") and command[1] == "-c":
        command = words(command[2])
    for position, word in enumerate(command):
        rest = command[position + 1 :]
        role = next((argument for argument in rest if argument in SERVICES), None)
        if os.path.basename(word) == "k3s" and role and (rest[0] == role or rest[0].startswith("-")):
            rest.remove(role)
            return K3sCommand(word, role, rest)
    return None


def paths_of(name: str) -> list[str]:
    """Return the paths of a service's unit file and then its drop-ins, or an empty list if there is no such service."""
    found = [path for folder in _FOLDERS if os.path.isfile(path := f"{folder}/{name}.service")]
    return [found[0], *sorted(glob.glob(f"{UNIT_DIR}/{glob.escape(name)}.service.d/*.conf"))] if found else []


def text_of(name: str) -> str:
    """Return a service's unit file and its drop-ins as one text."""
    return "\n".join(map(system.read_text, paths_of(name)))


def k3s_services() -> dict[str, K3sCommand]:
    """Return the command of each service that runs a k3s node, by name, with the active services first.

    A package's unused unit does not count, and neither does a backup's unit.
    """
    paths = [path for folder in _FOLDERS for path in glob.glob(f"{folder}/*.service") if not os.path.islink(path)]
    names = sorted({os.path.basename(path).removesuffix(".service") for path in paths if "@" not in path})
    commands = {name: command for name in names if "k3s" in (text := text_of(name)) and (command := k3s_command(text))}
    states = {name: service.state_of(name) for name in commands}
    active = [name for name, state in states.items() if state["ActiveState"] not in ("inactive", "failed")]
    enabled = [name for name, state in states.items() if state.get("UnitFileState") == "enabled"]
    installed = [name for name in commands if name.startswith("k3s") and paths_of(name)[0].startswith(UNIT_DIR)]
    return {name: commands[name] for name in (*active, *enabled, *installed)}
