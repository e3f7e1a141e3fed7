"""The collection as a user gets it, outside the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import ansible_test
import pytest

from tests.integration.support.manual import examples
from tests.lab import environment
from tests.lab.settings import CHECKOUT

pytestmark = pytest.mark.collection
# The other checks download pip from Ansible's own server.
SANITY_CHECKS = """action-plugin-docs compile empty-init ignores line-endings no-assert no-get-exception
no-illegal-filenames no-smart-quotes replace-urlopen shebang symlinks use-argspec-type-path use-compat-six"""


def runner(folder, kubeconfig):
    variables = {**environment.for_ansible(kubeconfig), "ANSIBLE_COLLECTIONS_PATH": str(folder / "installed")}
    variables |= {"HOME": str(folder), "HTTPS_PROXY": "http://127.0.0.1:1"}

    def run(*command, cwd=folder):
        done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, check=False, input="")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def run(kubectl, tmp_path):
    return runner(tmp_path, kubectl.kubeconfig)


@pytest.fixture(scope="session")
def first_installation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installation")
    run = runner(folder, "")
    run("ansible-galaxy", "collection", "build", CHECKOUT)
    (archive,) = folder.glob("*.tar.gz")
    assert archive.stat().st_size < 2**20
    run("ansible-galaxy", "collection", "install", archive)
    return folder / "installed"


@pytest.fixture
def installed(first_installation, tmp_path):
    shutil.copytree(first_installation, tmp_path / "installed")
    return tmp_path / "installed/ansible_collections/windlass/cluster"


@pytest.mark.usefixtures("installed")
def test_the_demo_changes_nothing_the_second_time_and_plans_as_in_the_readme(run, kubectl):
    demo = ["ansible-playbook", "windlass.cluster.demo", "-e", f"demo_namespace={kubectl.namespace}"]
    first, second = run(*demo), run(*demo)
    assert "Hello from windlass" in first
    explanation = second.partition("TASK [Show the answer]")[2]
    assert all(words in explanation for words in ("1 problem", "/broken (CrashLoopBackOff)", "DATABASE_URL is not set"))
    assert [int(re.findall(r"changed=(\d+)", output)[-1]) > 0 for output in (first, second)] == [True, False]
    demo[1] += "_upgrade"
    planned = run("env", "ANSIBLE_CALLBACKS_ENABLED=windlass.cluster.plan", *demo, "--check", "--diff")
    (shown,) = [block for block in examples("../README.md", "text") if block.startswith("Plan for")]
    assert shown.partition("\n")[2].replace("windlass-demo", kubectl.namespace) in planned
    assert examples("../README.md", "text")[1].partition("\n")[2] in first


def test_the_readmes_first_commands(run, tmp_path):
    # A repository of its own, so that uncommitted work is tested too.
    unwanted = shutil.ignore_patterns(".git", ".venv", ".cache", ".ansible")
    clone = shutil.copytree(CHECKOUT, tmp_path / "clone", ignore=unwanted)
    commit = "git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm Copy"
    run("sh", "-ec", commit, cwd=clone)
    assert "kind: Node" in run("sh", "-ec", examples("../README.md", "sh")[1], cwd=clone)


@pytest.mark.core
def test_ansibles_sanity_checks(run, installed):
    version = run(environment.CONTROLLER_PYTHON, "-c", "import sys; print(*sys.version_info[:2], sep='.', end='')")
    checks = [f"--test={name}" for name in SANITY_CHECKS.split()]
    assert '"shebang"' in run("ansible-test", "sanity", "--local", f"--python={version}", *checks, cwd=installed)


def test_the_plugins_documentation_passes_antsibulls_lint(run, installed):
    options = ["--plugin-docs", "--skip-rstcheck", "--validate-collection-refs=self"]
    assert run(environment.TOOLS / "antsibull-docs", "lint-collection-docs", *options, installed) == ""


def test_validate_modules_and_runtime_metadata(run, installed):
    """Run directly, since ansible-test would first download pip."""
    checks = Path(ansible_test.__file__).parent / "_util/controller/sanity"
    assert run(sys.executable, checks / "code-smell/runtime-metadata.py", "meta/runtime.yml", cwd=installed) == ""
    plugins = {"module": "modules", "lookup": "lookup", "connection": "connection"}
    for kind, folder in plugins.items():
        options = ["--arg-spec", f"--plugin-type={kind}", "--collection", "ansible_collections/windlass/cluster"]
        paths = [path.relative_to(installed) for path in installed.glob(f"plugins/{folder}/*.py")]
        assert run(sys.executable, checks / "validate-modules/validate.py", *options, *paths, cwd=installed) == ""


def test_the_changelog_is_made_from_its_source(run, installed):
    run(environment.TOOLS / "antsibull-changelog", "lint-changelog-yaml", "changelogs/changelog.yaml", cwd=installed)
    shutil.copy(CHECKOUT / "galaxy.yml", installed)
    run(environment.TOOLS / "antsibull-changelog", "generate", cwd=installed)
    assert (installed / "CHANGELOG.rst").read_text() == (CHECKOUT / "CHANGELOG.rst").read_text()


@pytest.mark.core
def test_ansible_doc_warns_of_nothing(run, installed):
    names = [f"windlass.cluster.{path.stem}" for path in installed.glob("plugins/modules/[a-z]*.py")]
    output = run("sh", "-c", 'ansible-doc "$@" 2>&1', "sh", *names)
    assert ("upgrade_crds" in output, "[WARNING]" in output) == (True, False)
