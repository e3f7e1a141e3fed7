"""Time whole commands, as a user with a stopwatch would."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.lab import environment

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "3"))
# In a process of its own, because a child's peak memory starts at its parent's.
_MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[2:], stdin=subprocess.DEVNULL).returncode
seconds = time.perf_counter() - start
json.dump([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024], open(sys.argv[1], "w"))
sys.exit(status)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float = 0


class Stopwatch:
    def __init__(self, kubectl, folder, host=None):
        """`host` has the variables of an SSH host, on which the tasks then run."""
        self._kubectl = kubectl
        self._folder = folder
        self._host = host
        self._start = 0
        self._start = statistics.median(self.playbook([]).seconds for _round in range(5))

    def playbook(self, tasks, changed=0, **variables):
        """Without the time that an empty playbook takes."""
        playbook, figures = self._folder / "bench.yml", self._folder / "figures.json"
        play = {"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": tasks}
        inventory = []
        if self._host:
            inventory = ["--inventory", self._folder / "inventory.json"]
            inventory[1].write_text(json.dumps({"all": {"hosts": {"server": self._host}}}))
            play |= {"hosts": "server", "become": True}
        playbook.write_text(yaml.safe_dump([play]))
        done = subprocess.run(
            [sys.executable, "-c", _MEASURE, figures, "ansible-playbook", *inventory, playbook],
            env=environment.for_ansible(self._kubectl.kubeconfig),
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert sum(map(int, re.findall(r" changed=(\d+)", done.stdout))) == changed
        seconds, megabytes = json.loads(figures.read_text())
        return Cost(seconds - self._start, megabytes)

    def kubectl(self, *arguments, times=1):
        start = time.perf_counter()
        for _time in range(times):
            self._kubectl(*arguments)
        return Cost(time.perf_counter() - start)


def peak_of_listener(port):
    """The most memory, in MB, that the process behind a local port has had."""
    listing = subprocess.run(["ss", "-Hltnp", f"sport = :{port}"], capture_output=True, text=True, check=True).stdout
    status = Path(f"/proc/{re.search('pid=([0-9]+)', listing)[1]}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def medians(contenders):
    """They take turns, so that a slow spell of the machine hits them all."""
    costs = [{name: run() for name, run in contenders.items()} for _round in range(ROUNDS)]
    return {name: _median([row[name] for row in costs]) for name in contenders}


def steadied(run):
    """For a run so short that one slow spell would decide it."""
    return lambda: _median([run() for _time in range(5)])


def _median(costs):
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def show(title, costs, against, count=1):
    print(f"\n{title}")
    for name, cost in costs.items():
        memory = f"{cost.megabytes:5.0f} MB" if cost.megabytes else " " * 8
        ratio = "" if name == against else f"{cost.seconds / costs[against].seconds:7.2f} times as long as {against}"
        print(f"  {name:26} {cost.seconds / count * 1000:8.0f} ms {memory} {ratio}")
