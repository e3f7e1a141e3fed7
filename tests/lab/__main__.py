"""Run the demo, the tests, the version matrix or the benchmark with a lab around it, or keep a lab up."""

import argparse
import os
import signal
import subprocess
import sys

from tests.lab import cluster, environment, programs, versions
from tests.lab.settings import AREAS, CACHE, CHECKOUT, PYTHON_VERSION


def demo():
    with cluster.given_or_started() as kubeconfig:
        planning = ["env", "ANSIBLE_CALLBACKS_ENABLED=windlass.cluster.plan", "ansible-playbook", "--check", "--diff"]
        for heading, command in (
            ("First run: deploys the app, and a broken one.", ["ansible-playbook", "windlass.cluster.demo"]),
            ("Second run: finds nothing to change.", ["ansible-playbook", "windlass.cluster.demo"]),
            ("Third run: plans an upgrade.", [*planning, "windlass.cluster.demo_upgrade"]),
        ):
            print(f"\n{heading}", flush=True)
            if status := subprocess.run(command, env=environment.for_ansible(kubeconfig), check=False).returncode:
                sys.exit(status)


def test(*arguments):
    _install_test_programs()
    with cluster.given_or_started() as kubeconfig:
        _pytest(*arguments, LAB_KUBECONFIG=kubeconfig)


def test_area(area, *arguments):
    if area not in AREAS:
        sys.exit("Set AREA to one of these:\n" + "\n".join(f"  {name:12}{what}" for name, what in AREAS.items()))
    test("-m", area, *arguments)


def test_versions(*arguments):
    _install_test_programs()
    for row in versions.MATRIX:
        ways, markers = (given, "core or ways") if (given := os.environ.get("LAB_WAYS")) else (row.ways, row.markers)
        pythons = {"LAB_CONTROLLER_PYTHON": row.controller.install(), "LAB_HOST_PYTHON": row.host.install()}
        print(f"\nThe {row.controller.name} versions, on Kubernetes {row.kubernetes}, {ways}:", flush=True)
        with cluster.given_or_started(row.kubernetes) as kubeconfig:
            selection = ["-m", markers, f"--sweep-unless={row.always}", *arguments]
            _pytest(*selection, LAB_KUBECONFIG=kubeconfig, LAB_WAYS=ways, **pythons)


def install_python():
    programs.install_conda_packages([f"python {PYTHON_VERSION}.*"], CACHE / "python")
    # In place of this process, as in lint_workflows.
    os.execv(CACHE / "python/bin/python", ["python", "--version"])


def lint_workflows():
    programs.install_conda_packages(["actionlint"], CACHE / "actionlint")
    workflows = sorted(CHECKOUT.glob(".github/workflows/*.yml"))
    # In place of this process: Python can abort if it exits while rattler's threads are still ending.
    os.execv(CACHE / "actionlint/bin/actionlint", ["actionlint", *workflows])


def bench(*arguments):
    programs.install_debian_packages(programs.lacking({**programs.TEST_PACKAGES, "sudo": "sudo"}))
    programs.install_helm()
    python = versions.WITH_KUBERNETES_CORE.install()
    with cluster.given_or_started() as kubeconfig:
        selection = ["-q", "-s", "-o", "python_files=bench_*.py", "tests/integration/bench", *arguments]
        settings = CHECKOUT / "tests/integration/bench/ansible.cfg"
        _pytest(*selection, LAB_KUBECONFIG=kubeconfig, LAB_CONTROLLER_PYTHON=python, LAB_ANSIBLE_CONFIG=settings)


def _install_test_programs():
    programs.install_debian_packages(programs.lacking(programs.TEST_PACKAGES))
    programs.install_helm()
    if sys.platform == "linux":
        programs.install_postgres()
        programs.install_host_image()
        programs.install_image_programs()


def _pytest(*arguments, **variables):
    environment.link_collection()
    command = [sys.executable, "-m", "pytest", *arguments]
    if status := subprocess.run(command, env={**os.environ, **variables}, check=False).returncode:
        sys.exit(status)


def up():
    environment.link_collection()
    with cluster.started() as kubeconfig:
        print("The lab is up until you press Ctrl-C. In another terminal:")
        print(f"  export LAB_KUBECONFIG={kubeconfig}")
        print(f"  export KUBECONFIG=$LAB_KUBECONFIG ANSIBLE_COLLECTIONS_PATH={environment.COLLECTIONS}", flush=True)
        signal.pause()


def main():
    commands = {
        run.__name__.replace("_", "-"): run
        for run in (demo, test, test_area, test_versions, install_python, lint_workflows, bench, up)
    }
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for pytest")
    options = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        commands[options.command](*options.arguments)
    except KeyboardInterrupt:
        sys.exit(130)


main()
