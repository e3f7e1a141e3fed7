"""The manual's examples, as they stand but for the namespace."""

import re
import subprocess

import yaml

from tests.lab import environment
from tests.lab.settings import CHECKOUT


def examples(page, language="yaml", namespace="shop"):
    text = (CHECKOUT / "docs" / page).read_text()
    return [block.replace("shop", namespace) for block in re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)]


def example(page, words, namespace="shop"):
    blocks = [block for language in ("yaml", "jinja") for block in examples(page, language, namespace)]
    (found,) = [block for block in blocks if words in block]
    return found


def tasks_of(page, namespace="shop", replacements=None):
    """The tasks of all the page's examples that are lists of tasks, in order."""
    blocks = examples(page, namespace=namespace)
    text = "".join(block for block in blocks if block.startswith("- name:") and "\n  hosts:" not in block)
    for old, new in (replacements or {}).items():
        text = text.replace(old, new)
    tasks = yaml.safe_load(text)
    assert tasks
    return tasks


def type_in(script, folder, kubeconfig, **variables):
    """Run commands as a user would type them in that folder, and return their output and exit code."""
    variables = {**environment.for_ansible(kubeconfig), **variables}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "input": ""}
    return subprocess.run(["sh", "-ec", script], cwd=folder, env=variables, check=False, **options)


def rows(page):
    lines = [line for line in (CHECKOUT / "docs" / page).read_text().splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[1:]]
