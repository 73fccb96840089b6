"""The facts of a model as a few lines for people."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from svmtune.cli.console import print_rows, wrapped
from svmtune.cli.options import flag
from svmtune.reports.facts import SCORED, Facts, ranked_importances
from svmtune.reports.wording import (
    counted,
    error_text,
    gap_text,
    interval_text,
    listed,
    number_text,
    params_text,
    score_text,
    shortened,
)
from svmtune.training.params import CHOICES, choices_in

Row = tuple[str, str]
"""A heading, which is empty if the line goes on from the last, and its text."""

_KINDS = {
    "number": "numbers",
    "code": "numeric codes",
    "category": "categories",
    "date": "dates",
    "text": "text",
}
_MOST_REMARKS = 8
_LONGEST_NAME = 30
# More numbered classes than this may well be grades or counts.
_PLAINLY_CLASSES = 4

_STOPPED_BY = {
    "max_evals": "stopped by --max-evals",
    "time_budget": "stopped by --time-budget",
    "interrupted": "interrupted",
    "callback": "stopped by a callback",
}
_OF_THE_POSITIVE_CLASS = {"f1", "precision", "recall", "average_precision", "jaccard"}
_MOST_IN_A_MATRIX, _WORST_CLASSES, _MOST_OUTPUTS = 8, 5, 10
_MATRIX_WIDTH = 50
_HEAVIEST = 6


def data_rows(facts: Facts) -> Iterator[Row]:
    size = counted(facts["features"], "feature")
    if facts["rows"] is None:
        size = f"not recorded by LIBSVM; at least {size}"
    else:
        size = f"{counted(facts['rows'], 'row')}, {size}"
    kind = facts["task"] if facts["classes"] is None else f"{len(facts['classes']):,} classes"
    if facts["outputs"] > 1:
        kind = f"{facts['outputs']:,} {'targets' if facts['classes'] is None else 'labels'}"
    yield "Data", f"{size}, {kind}{_about_task(facts)}"
    if notes := facts.get("file_notes"):
        yield "", "; ".join(notes)
    if facts["columns"]:
        if facts["target"]:
            yield "Target", _target(facts)
        yield from _under("Columns", _columns(facts["columns"]))


def _under(heading: str, lines: Iterable[str]) -> Iterator[Row]:
    return (("" if number else heading, line) for number, line in enumerate(lines))


def _about_task(facts: Facts) -> str:
    if not facts.get("task_inferred") or facts["outputs"] > 1:
        return ""
    if (classes := facts["classes"]) is None:
        return ", as the target is continuous (see --task)"
    may_be_grades = len(classes) > _PLAINLY_CLASSES and not isinstance(classes[0], str)
    return " (for a quantity, use --task regression)" * may_be_grades


def _target(facts: Facts) -> str:
    if isinstance(name := facts["target"], list):
        return _names(name)
    if facts.get("target_inferred"):
        name += ", the last column (see --target)"
    return name if facts["labels"] is None else f"{name}: {_names(facts['labels'])}"


def _columns(columns: list[Facts]) -> Iterator[str]:
    """A line for each kind of feature, and one for each thing else that was done."""
    for role, kind in _KINDS.items():
        if own := [column for column in columns if column["role"] == role]:
            yield f"{kind}: {listed(list(map(_with_size, own)), most=12)}"
    if scored := [column["name"] for column in columns if column["scored"]]:
        yield f"{_names(scored)}: {SCORED}"
    remarks = defaultdict[str, list[str]](list)
    for column in columns:
        remark = column["missing"] if column["role"] in _KINDS else column["treatment"]
        if remark and column["role"] != "target":
            remarks[remark].append(column["name"])
    lines = [f"{_names(names)}: {remark}" for remark, names in remarks.items()]
    yield from lines[:_MOST_REMARKS]
    if len(lines) > _MOST_REMARKS:
        yield f"and {len(lines) - _MOST_REMARKS:,} more such lines, which --json and --report have"


def _with_size(column: Facts) -> str:
    name = shortened(column["name"], _LONGEST_NAME)
    return name if column["categories"] is None else f"{name} ({len(column['categories']):,})"


def _names(names: list[str]) -> str:
    return listed([shortened(name, _LONGEST_NAME) for name in names])


def print_summary(facts: Facts) -> None:
    """Of a model that has just been fitted."""
    print_rows(wrapped([*data_rows(facts), *result_rows(facts)]))
    quotable = ("estimate", "nested_score", "test_rows")
    if "cv_score" in facts and all(facts[key] is None for key in quotable):
        print_rows([("", "a little optimistic: for a score to quote, add --nested or --test")])
    print_rows([*_test_details(facts), *_outputs(facts)])


def result_rows(facts: Facts) -> Iterator[Row]:
    """What was chosen, and how well it does."""
    if found := facts.get("estimate"):
        scoring = facts["scoring"]
        interval = interval_text(scoring, found["low"], found["high"])
        yield "Expected score", f"{_named(facts, scoring, found['score'])} on new rows ({interval})"
        units = f"{found['n_resampled']:,} {found['resampled']}"
        yield "", f"corrected for the search's choice, by resampling {units}"
    if test := facts.get("permutation_test"):
        count = counted(len(test["null_scores"]), "permutation")
        scheme = f"{count} of the labels {test['scheme']}"
        yield "Against chance", f"p = {test['pvalue']:.3g}, from {scheme}"
    if facts.get("effort", "standard") != "standard":
        yield from _under("Chosen", _choice(facts))
    yield from _under("Parameters", _parameters(facts))
    if ranked := ranked_importances(facts):
        shares = [f"{name} ({share:.{int(share < 0.01)}%})" for name, share in ranked]
        yield "Matters most", listed(shares, _HEAVIEST)
    if facts["probability"]:
        yield "Probabilities", "calibrated on held-out rows"
    share = "" if facts["sv_rate"] is None else f" ({facts['sv_rate']:.1%} of the rows)"
    yield "Support vectors", f"{facts['support_vectors']:,}{share}"
    yield from compression_rows(facts)
    if facts["solver"] == "low-rank" and not facts["compression"]:
        yield "Solver", "low-rank: these vectors are landmarks, drawn from the rows"
    if facts["status"] not in ("solved", None):
        yield "Solver", f"stopped at its {facts['status']}"
    if "evaluations" in facts:
        yield from _search(facts)
        yield from _selection(facts)
    if facts.get("test_rows"):
        yield from _test(facts)


def compression_rows(facts: Facts) -> Iterator[Row]:
    if not (found := facts["compression"]):
        return
    if found["vectors"] == found["original_vectors"]:
        yield "Compression", f"none: it keeps its {counted(found['vectors'], 'vector')}"
        return
    scoring, original = found["scoring"], found["original_vectors"]
    times = f"{original / found['vectors']:,.1f} times fewer vectors"
    yield "Compression", f"{times} than the original's {original:,}"
    measure = "R2 against the original" if scoring == "r2" else "answers that agree"
    yield "", f"{measure}: {score_text(scoring, found['agreement'])} on new points"
    yield "", f"expected loss of {scoring}: {gap_text(scoring, found['loss'])}"


def _choice(facts: Facts) -> Iterator[str]:
    """What won the race, and how it scored beside the plain kernel."""
    chosen, gain, scoring = facts["best_params"], facts["gain_over_plain"], facts["scoring"]
    changes = [CHOICES[name] for name in choices_in(chosen)]
    if chosen.get("scale") in ("quantile", "range") and gain is not None:
        changes.insert(0, f"{chosen['scale']} scaling")
    kernel = f"{facts['kernel']} kernel"
    if gain is None and not changes and facts["kernel"] != "learned":
        yield f"the plain {kernel}, as no other kind of model promised a clear gain"
        return
    yield f"the {kernel}" + f" with {' and '.join(changes)}" * bool(changes)
    if gain is None:
        return
    gap = f"{gap_text(scoring, abs(gain))} {'above' if gain > 0 else 'below'}"
    line = f"its {scoring} is {gap if gain else 'level with'} the best plain model that was tried"
    if gain <= 0:
        yield f"{line}; so close a race goes to this kind of model"
    elif facts["effort"] == "auto":  # It searches in full only the kind of model that leads.
        yield f"{line}; a full search of the plain kernel (--effort standard) may come closer"
    else:
        yield line


def _parameters(facts: Facts) -> Iterator[str]:
    """With the options that make `train` repeat the model."""
    kernel, scale = f"{facts['kernel']} kernel", facts["scale"]
    yield f"{kernel}, {params_text(facts['params'])}" if facts["params"] else kernel
    yield f"on scaled features (--scale {scale})" if scale else "on unscaled features"
    for name, value in facts["choices"].items():
        line = f"with {CHOICES[name]} ({flag(name)}{_as_typed(value)})"
        is_between_two = name == "threshold" and facts["positive_label"] is not None
        yield f"{line}: above it, the label is {facts['labels'][1]}" if is_between_two else line


def _as_typed(value: object) -> str:
    """What follows an option's flag."""
    if isinstance(value, dict):
        return " " + ",".join(f"{label}={weight:g}" for label, weight in value.items())
    if isinstance(value, bool):
        return ""
    return f" {number_text(value) if isinstance(value, float) else value}"


def _search(facts: Facts) -> Iterator[Row]:
    stopped = _STOPPED_BY.get(facts["stop_reason"])
    yield "Evaluations", f"{facts['evaluations']:,}" + (f" ({stopped})" if stopped else "")
    if facts["subsampled"]:
        sizes = " and then ".join(f"{size:,}" for size in facts["search_rows"])
        has_all = "uses more" if facts["solver"] == "low-rank" else "uses all"
        yield "", f"on samples of {sizes} rows (--subsample none {has_all})"


def _selection(facts: Facts) -> Iterator[Row]:
    score = _estimate(facts, facts["cv_score"], facts["cv_standard_error"])
    folds = counted(facts["splits"], "fold") + _baseline(facts, facts["cv_baseline"])
    yield "Selection score", f"{score} over {folds}"
    yield from _other_scores(facts, facts["cv_scores"])
    if facts["tuned_threshold"] and facts["threshold"]:
        yield "", "before the threshold was moved"
    if facts.get("nested_score") is not None:
        score = _estimate(facts, facts["nested_score"], facts["nested_standard_error"])
        yield "Nested score", f"{score} on rows that had no part in the choice"


def _test(facts: Facts) -> Iterator[Row]:
    rows = counted(facts["test_rows"], "row") + _baseline(facts, facts["test_baseline"])
    yield "Test score", f"{_named(facts, facts['scoring'], facts['test_score'])} on {rows}"
    yield from _other_scores(facts, facts["test_scores"])
    if skipped := facts["test_rows_skipped"]:
        yield "", f"skipped {counted(skipped, 'row')} with no label"


def _estimate(facts: Facts, score: float, standard_error: float) -> str:
    text = _named(facts, facts["scoring"], score)
    if not math.isfinite(standard_error):
        return text
    return f"{text} (standard error {error_text(facts['scoring'], standard_error)})"


def _named(facts: Facts, scoring: str, score: float) -> str:
    is_of_a_class = scoring in _OF_THE_POSITIVE_CLASS and facts["positive_label"] is not None
    name = f"{scoring} of class {facts['positive_label']}:" if is_of_a_class else scoring
    return f"{name} {score_text(scoring, score)}"


def _baseline(facts: Facts, score: float) -> str:
    guess = "always the mean" if facts["task"] == "regression" else "majority class"
    return f"; {guess}: {score_text(facts['scoring'], score)}" if math.isfinite(score) else ""


def _other_scores(facts: Facts, scores: dict[str, float]) -> Iterator[Row]:
    if others := [_named(facts, *entry) for entry in scores.items()][1:]:
        yield "", ", ".join(others)


def _test_details(facts: Facts) -> Iterator[Row]:
    if errors := facts["test_errors"]:
        yield "Test errors", _errors(errors)
    elif confusion := facts["test_confusion"]:
        is_small = len(confusion["labels"]) <= _MOST_IN_A_MATRIX
        yield from _under("Test confusion", _matrix(**confusion)) if is_small else _worst(confusion)
    elif outputs := facts["test_outputs"]:
        lines = list(map(_of_one_output, outputs[:_MOST_OUTPUTS]))
        if len(outputs) > len(lines):
            lines.append(f"and {len(outputs) - len(lines):,} more, which --json has")
        yield from wrapped(_under("Test by target", lines))


def _errors(errors: dict[str, float]) -> str:
    return ", ".join(f"{kind.replace('_', ' ')} {number_text(errors[kind])}" for kind in errors)


def _of_one_output(output: Facts) -> str:
    scores = ", ".join(f"{key} {score_text(key, value)}" for key, value in output["scores"].items())
    errors = f"; errors: {_errors(output['errors'])}" if output["errors"] else ""
    return f"{shortened(output['name'], _LONGEST_NAME)}: {scores}{errors}"


def _matrix(labels: list[str], counts: list[list[int]], recall: list[float]) -> Iterator[str]:
    classes = labels[: len(counts[0])]
    longest = max(_MATRIX_WIDTH // len(classes) - 2, 4)
    table = [["true \\ predicted", *(shortened(label, longest) for label in classes), "recall"]]
    for label, row, share in zip(labels, counts, recall, strict=True):
        found = "-" if math.isnan(share) else f"{share:.1%}"
        table.append([shortened(label, 20), *(f"{count:,}" for count in row), found])
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for label, *cells in table:
        yield "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])


def _worst(confusion: Facts) -> Iterator[Row]:
    pairs = zip(confusion["recall"], confusion["labels"], strict=True)
    ranked = sorted(pair for pair in pairs if not math.isnan(pair[0]))
    each = [f"{share:.1%} for {label}" for share, label in ranked]
    yield "Lowest recall", f"{listed(each, _WORST_CLASSES)} (--json has the confusion matrix)"


def _outputs(facts: Facts) -> Iterator[Row]:
    yield "Time", f"{facts['seconds']:.2f} s"
    if facts["model"]:
        instead = ", since the save to -o failed" if facts["save_error"] else ""
        yield "Model", f"saved to {facts['model']}{instead}"
    else:
        yield "Model", f"not saved ({'the save failed' if facts['save_error'] else 'add -o MODEL'})"
    if facts["report"]:
        yield "Report", f"saved to {facts['report']}"
