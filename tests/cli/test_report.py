import base64
import csv
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.model_selection import StratifiedKFold, cross_val_score

from svmtune import SVC

HOSTILE = ["<script>alert(1)</script>", r"$\frac{a}{$", "_hidden & 猫"]


class Page(HTMLParser):
    """A report's tags, its text, and the text of each picture by its description."""

    def __init__(self, path="report.html"):
        super().__init__()
        self.tags, self.words, self.pictures, self.addresses = set(), [], {}, []
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        named = dict(attributes)
        self.addresses += [named[name] for name in ("src", "href") if name in named]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(named["src"].partition(",")[2]))
            texts = svg.iter("{http://www.w3.org/2000/svg}text")
            self.pictures[named["alt"]] = " ".join(text.text or "" for text in texts)

    def handle_data(self, data):
        self.words += data.split()


def write_table(header, *columns):
    with Path("table.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *zip(*columns, strict=True)])


def test_a_tested_classifier_gets_one_page_with_its_figures(facts_of, write_rows):
    X, y = make_classification(400, 6, weights=[0.3], flip_y=0.1, random_state=0)
    write_rows("train", X[:250], y[:250])
    write_rows("test", X[250:], y[250:])
    command = "tune train --test test --scoring accuracy,roc_auc --subsample 100 -C 1:2"
    facts, page = facts_of(command, "--report report.html"), Page()

    assert all(address.startswith("data:") for address in page.addresses)
    ranked = sorted(facts["feature_importances"], key=lambda entry: -entry["importance"])
    assert list(page.pictures) == [
        "The search's path",
        "The Pareto front",
        "The ROC curve",
        "The columns that matter",
        *(f"The effect of {entry['name']}" for entry in ranked[:3]),
    ]
    assert f"area {facts['test_scores']['roc_auc']:.3f}" in page.pictures["The ROC curve"]
    confusion = facts["test_confusion"]
    (right, wrong), recall = confusion["counts"][0], confusion["recall"][0]
    assert f"0 {right} {wrong} {recall:.1%}" in page.text
    assert f"Test score {facts['test_score']:.2%}" in page.text
    assert facts["warnings"][0] in page.text
    assert f"svmtune {command} --report report.html" in page.text
    assert f"NumPy {np.__version__}" in page.text
    assert "no test file" not in page.text


def test_without_a_test_file_the_predictions_are_held_out(svmtune):
    random = np.random.default_rng(0)
    family = np.arange(40).repeat(3)
    write_table(
        ["x", "family", "y"],
        random.normal(size=40)[family] + 1e-8 * np.arange(120),  # Copies would share a fold.
        family,
        random.integers(2, size=40)[family],
    )
    # This model knows every training row by heart, and so every row of a family that it has seen.
    command = "train table.csv -g 1e9 -C 100 --report report.html"

    def held_out_accuracy(option):
        svmtune(command, option)
        assert "these are held-out predictions" in Page().text
        return float(Page().text.partition("Held-out score ")[2].partition("%")[0])

    assert held_out_accuracy("--groups family") < 70 < 90 < held_out_accuracy("--drop family")


def test_labels_stay_text_on_the_page_and_in_the_plots(svmtune):
    y = np.arange(60) % 3
    x = y + np.random.default_rng(0).normal(0, 0.4, 60)
    write_table(["$<b>x$", "<i>y"], x, np.array(HOSTILE)[y])
    result = svmtune("train table.csv --verbatim <i>y --sharpness 1 --report report.html")
    page = Page()
    assert result.stderr == ""
    assert not page.tags & {"script", "i"}
    assert all(text in page.text for text in [*HOSTILE, "$<b>x$", "<i>y"])
    assert all(label[:20] in page.pictures["The ROC curves"] for label in HOSTILE)
    assert "$<b>x$" in page.pictures["The columns that matter"]


def test_a_regression_shows_its_residuals(svmtune):
    X, y = make_friedman1(80, 5, random_state=0)
    write_table([*"abcde", "$cost$\x07"], *X.T, y)
    svmtune("tune table.csv --max-evals 3 --report report.html")
    page = Page()
    assert r"predicted $cost$\x07" in page.pictures["The residuals"]
    assert "Root mean squared error" in page.text
    assert "confusion matrix" not in page.text


@pytest.mark.parametrize("options", ["--kernel linear -C inf", "--probability --max-evals 1"])
def test_a_lone_row_of_a_class_and_a_search_of_one_point_still_get_a_page(svmtune, options):
    write_table(["x", "y"], [*range(6), *range(20, 26), 50], [*"aaaaaa", *"bbbbbb", "c"])
    svmtune("tune table.csv --numeric x --report report.html", options)
    assert "c: area" in Page().pictures["The ROC curves"]


def test_without_a_test_file_each_fold_learns_its_own_scaling(svmtune, write_rows):
    X, y = make_classification(120, 4, random_state=0)
    X[0, 0] = 1e4
    write_rows("rows", X, y)
    svmtune("train rows --scale standard --report report.html")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    accuracy = cross_val_score(SVC(scale="standard"), X, y, cv=folds).mean()
    assert f"{accuracy:.2%}" in Path("report.html").read_text()


def test_a_tuned_models_page_leads_with_the_estimate_and_has_the_methods(facts_of, wine):
    facts = facts_of("tune wine --max-evals 3 --permutations 3 --report report.html")
    text = Page().text
    assert text.index(f"Expected score {facts['estimate']['score']:.2%}") < text.index("Selection")
    assert "p = 0.25" in facts["methods"]
    assert facts["methods"] in text
    assert "the chosen point's, from the search's own folds" in text
