"""Runs the Python blocks of the README and the docs, a page's blocks in one namespace.

A block that needs the reader's own files is passed over if the line above it gives the reason:

    <!-- not run: needs your data files -->
"""

import inspect
import math
import re
import textwrap
from pathlib import Path

import pytest
from matplotlib import pyplot

import svmtune

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
SHARED = "What the tuners and DirectSearchCV share"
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


def test_the_reference_names_every_export():
    quoted = " ".join(re.findall(r"`([^`\n]+)`", REFERENCE))
    assert set(svmtune.__all__) <= set(re.findall(r"\w+", quoted))


def documented_parameters(headings):
    """From the first column of these sections' tables of parameters, with any default as text."""
    found = {}
    for heading in headings:
        section = REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        table = section.split("| parameter | meaning |")[1].split("\n\n")[0]
        cells = " ".join(re.findall(r"^\|([^|]*)\|", table, re.M))
        found |= dict(re.findall(r"`(\w+)=?([^`]*)`", cells))
    return found


@pytest.mark.parametrize(
    ("names", "headings"),
    [
        ("TunedSVC TunedSVR", [SHARED, "TunedSVC and TunedSVR"]),
        ("TunedOneClassSVM", ["TunedOneClassSVM"]),
        ("DirectSearchCV", [SHARED, "DirectSearchCV"]),
        ("SVC SVR NuSVC NuSVR OneClassSVM", ["SVC and SVR", "NuSVC, NuSVR and OneClassSVM"]),
    ],
)
def test_the_reference_has_exactly_the_real_parameters_and_defaults(names, headings):
    documented, real = documented_parameters(headings), set()
    for name in names.split():
        for parameter in inspect.signature(getattr(svmtune, name)).parameters.values():
            real.add(parameter.name)
            if parameter.default is not parameter.empty:
                default = eval(documented[parameter.name], {"nan": math.nan})
                assert repr(default) == repr(parameter.default), (name, parameter.name)
    assert documented.keys() == real
