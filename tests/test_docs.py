"""Runs the Python blocks of the README and the docs, a page's blocks in one namespace.

A block that needs the reader's own files is passed over if the line above it gives the reason:

    <!-- not run: needs your data files -->
"""

import re
import textwrap
from pathlib import Path

import pytest
from matplotlib import pyplot

import svmtune

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?P<marker><!-- not run: [^\n]+ -->\s*?)?^ *```python\n(?P<code>.*?)^ *```", re.M | re.S
)


def run_page(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Padded, so that a traceback gives the line of the page.
        padding = "\n" * text.count("\n", 0, block.start("code"))
        code = compile(padding + textwrap.dedent(block["code"]), page, "exec")
        if not block["marker"]:
            exec(code, namespace)
    return namespace


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    run_page(page)
    pyplot.close("all")


def test_blocks_share_their_names_and_only_marked_ones_are_passed_over(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nran = [1]\n```\n"
        "<!-- not run: an example -->\n```python\nran += [2]\n```\n"
        "- In a list:\n\n  ```python\n  ran += [3]\n  ```\n"
    )
    assert run_page(page)["ran"] == [1, 3]


def test_the_reference_names_every_export_and_every_estimators_parameter():
    quoted = " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / "api.md").read_text("utf-8")))
    estimators = [svmtune.SVC(), svmtune.SVR(), svmtune.TunedSVC(), svmtune.TunedSVR()]
    estimators += [svmtune.NuSVC(), svmtune.NuSVR(), svmtune.OneClassSVM()]
    estimators.append(svmtune.DirectSearchCV(None, {}))
    names = {*svmtune.__all__, *(name for each in estimators for name in each.get_params())}
    assert names - set(re.findall(r"\w+", quoted)) == set()
