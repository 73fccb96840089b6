"""The library's messages name Python parameters. On the command line they name flags."""

import re

PARAMETERS = (
    *("kernel", "C", "gamma", "degree", "coef0", "epsilon", "nu", "scale", "sharpness", "tol"),
    *(
        "max_vectors",
        "log_target",
        "class_weight",
        "probability",
        "threshold",
        "tune_threshold",
        "scoring",
        "cv",
    ),
    *("method", "merit", "theta1", "omega1", "theta2", "omega2", "start", "effort", "subsample"),
    *("max_evals", "time_budget", "checkpoint", "memory_limit", "n_jobs", "random_state"),
    *("solver", "multi_class", "max_steps"),
    *("target", "drop", "categorical", "numeric", "verbatim", "keep", "groups", "weights"),
    *("sheet", "encoding", "separator", "skip", "header", "decimal", "dates"),
)

_NAME = "|".join(PARAMETERS)
_MENTION = re.compile(
    rf"""
      (?<!\w)'(?:[^'\\]|\\.)*'                              # The user's own text, in quotes.
    | `(?P<quoted>{_NAME})`
    | (?<![\w.,/\\-])(?P<set>{_NAME})=(?P<value>"[\w-]*"|[\w.+-]*\w)(?![\w.]*(?:[/\\:]|,\w))
    | (?:^|(?<=[:;]\ ))(?P<subject>{_NAME})(?=\ (?:must|needs|names|cannot|was)\ )
    | (?<![\w./\\-])(?=[a-z]+_)(?P<bare>{_NAME})(?![\w/\\:]|\.\w)
    | (?P<python_only>,\ or\ (?:None|a\ function(?:\ of\ \(.*?\))?)(?=;))
    """,
    re.VERBOSE,
)


def in_flags(message: str) -> str:
    """`scale="auto"` becomes `--scale auto`, and `memory_limit` becomes `--memory-limit`."""
    return _MENTION.sub(_reworded, message)


def flag(parameter: str) -> str:
    return f"--{parameter.replace('_', '-')}"


def _reworded(mention: re.Match[str]) -> str:
    if name := mention["quoted"] or mention["subject"] or mention["bare"]:
        return flag(name)
    if not (name := mention["set"]):
        return "" if mention["python_only"] else mention[0]
    match value := mention["value"].strip('"'):
        case "True":
            return flag(name)
        case "False":
            return f"no {flag(name)}"
    return f"{flag(name)} {'none' if value == 'None' else value}"
