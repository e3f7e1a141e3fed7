"""The manual's examples, as they stand but for the namespace."""

import re

from tests.lab.settings import CHECKOUT


def examples(page, language="yaml", namespace="shop"):
    text = (CHECKOUT / "docs" / page).read_text()
    return [block.replace("shop", namespace) for block in re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)]


def example(page, words):
    (found,) = [block for language in ("yaml", "jinja") for block in examples(page, language) if words in block]
    return found


def rows(page):
    lines = [line for line in (CHECKOUT / "docs" / page).read_text().splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[1:]]
