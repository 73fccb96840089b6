"""`svmtune inspect`."""

from svmtune.cli import options
from svmtune.cli.console import in_words, print_json, print_rows, wrapped
from svmtune.reports.wording import listed


def inspect(model_path: options.ModelInput, as_json: options.Json = False) -> None:
    """Print what a saved model was trained on, what was chosen, and how it scored."""
    from svmtune.cli.summary import data_rows, result_rows
    from svmtune.estimators.model_file import load
    from svmtune.reports.facts import column_facts, model_facts

    model = load(model_path)
    layout = getattr(model, "layout_", None)
    facts = model_facts(model, layout) | column_facts(layout)
    if as_json:
        print_json(facts)
        return
    rows = list(data_rows(facts))
    if facts["labels"] and not facts["target"]:
        rows.append(("Labels", listed(facts["labels"])))
    warnings = [("Warning", in_words(note["message"])) for note in facts.get("diagnostics", ())]
    print_rows(wrapped([*rows, *result_rows(facts), *warnings]))
