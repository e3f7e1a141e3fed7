"""Run tasks with the real ansible-playbook, and hand back their results."""

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.lab import environment

KEYWORDS = (
    "check_mode",
    "diff",
    "environment",
    "loop",
    "vars",
    "register",
    "no_log",
    "become",
    "async",
    "poll",
    "when",
)
# ansible-core 2.16.20 warns of the task that it makes itself for any role's argument spec.
BLEMISH = r"Traceback|DEPRECATION WARNING(?!\]: Using a mapping for `action`)"


def task(module, *, fails=False, keywords=None, **arguments):
    """A task of this collection, unless the name has a dot. The run stops at any failure that was not announced."""
    own = {name: arguments.pop(name) for name in KEYWORDS if name in arguments}
    action = module if "." in module else f"windlass.cluster.{module}"
    return {action: arguments, **own, **(keywords or {}), **({"ignore_errors": True} if fails else {})}


def action(module):
    return lambda **arguments: task(module, **arguments)


@dataclass
class Tagged:
    """Text that a playbook holds with a YAML tag, such as !vault."""

    tag: str
    text: str


yaml.SafeDumper.add_representer(Tagged, lambda dumper, value: dumper.represent_scalar(value.tag, value.text, '"'))


def assert_planned(result):
    """Hold every task of every test to this: its plan has an entry that counts if, and only if, it has changed."""
    if result["failed"] or "plan" not in result or result["plan"].keys() & {"failure", "no_log", "hosts"}:
        return
    actions = {action for target in result["plan"]["targets"] for action in target}
    is_listed = bool(actions & {"create", "update", "delete", "recreate", "restart", "run"})
    assert is_listed == result["changed"] or "not_checked" in actions, result


class Results(list):
    stdout = stderr = ""

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def errors(self):
        return (
            "\n".join(re.findall(r"^(?:\[ERROR|ERROR|fatal).*(?:\n.+){0,8}", self.output, re.MULTILINE)) or self.output
        )

    @property
    def warnings(self):
        """Without the line breaks that Ansible adds."""
        return " ".join(self.stderr.split())

    @property
    def changed(self):
        return [result["changed"] for result in self]

    @property
    def reasons(self):
        return [result.get("reason") for result in self]


class Runner:
    """Runs tasks when it is called. `folder` is the playbook's."""

    def __init__(self, folder, kubeconfig):
        self.folder = folder
        self.kubeconfig = kubeconfig

    def one(self, single, **options):
        (result,) = self(single, **options)
        return result

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)


class Player(Runner):
    def __init__(self, folder, kubeconfig, host_variables):
        super().__init__(folder, kubeconfig)
        self.host_variables = {"ansible_python_interpreter": environment.HOST_PYTHON, **host_variables}

    def __call__(self, *tasks, **options):
        return self.start(*tasks, **options).results()

    def start(self, *tasks, flags=(), env=None, hosts=1, wrapper=(), **play):
        """`env` is for the tasks, wherever they run. Its KUBECONFIG keeps them from any ambient one."""
        files = Path(tempfile.mkdtemp(dir=self.folder))
        variables = {"KUBECONFIG": str(self.kubeconfig), **(env or {})}
        playbook = self.folder / f"{files.name}.yml"
        content = {"hosts": "all", "gather_facts": False, "environment": variables, **play, "tasks": list(tasks)}
        playbook.write_text(yaml.safe_dump([content], sort_keys=False))
        inventory = {"all": {"hosts": {f"host{number}": self.host_variables for number in range(hosts)}}}
        (files / "inventory.json").write_text(json.dumps(inventory))
        command = [*wrapper, "ansible-playbook", "-i", files / "inventory.json", f"--forks={hosts}", playbook, *flags]
        return Running(
            command, files, variables["KUBECONFIG"], ["ignore_errors" in item for item in tasks for _ in range(hosts)]
        )


class Running:
    def __init__(self, command, files, kubeconfig, announced):
        self._files = files
        self._announced = announced
        variables = {
            **environment.for_ansible(kubeconfig),
            "HOME": str(files),
            "ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).with_name("callbacks")),
            "ANSIBLE_INJECT_INVOCATION": "true",
            "ANSIBLE_ASYNC_DIR": str(files / "async"),
            "RECORD_TO": str(files / "results"),
        }
        with (files / "stdout").open("w") as stdout, (files / "stderr").open("w") as stderr:
            self.process = subprocess.Popen(
                command, env=variables, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
            )

    @property
    def stdout(self):
        return (self._files / "stdout").read_text()

    @property
    def stderr(self):
        return (self._files / "stderr").read_text()

    @property
    def last_result_at(self):
        return (self._files / "results").stat().st_mtime

    def kill(self):
        """With its workers, which newer versions of Ansible put in sessions of their own."""
        for pid in [self.process.pid, *descendants(self.process.pid)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()

    def results(self):
        results = self.finished()
        assert [result["failed"] for result in results] == self._announced, results.errors
        return results

    def finished(self, status=0):
        """For a play whose tasks the test has not listed, such as a role's."""
        try:
            self.process.wait(timeout=600)
        finally:
            self.process.kill()
        results = Results()
        results.stdout, results.stderr = self.stdout, self.stderr
        assert self.process.returncode == status, results.errors
        results.extend(map(json.loads, (self._files / "results").read_text().splitlines()))
        assert "UnexpectedError" not in results.reasons, results.errors
        assert not re.search(BLEMISH, results.output)
        return results


def descendants(pid):
    listing = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, text=True, check=False)
    return [found for child in map(int, listing.stdout.split()) for found in (child, *descendants(child))]
