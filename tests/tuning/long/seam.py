"""The one place where tests look inside a search: around each evaluation of its objective."""

from unittest import mock

from svmtune.tuning.validation import CrossValidation


def watching(around):
    """A patch under which `around(point, workers, evaluate)` stands in for `evaluate()`."""
    real = CrossValidation.evaluate

    def evaluate(objective, point, n_rows, resources):
        return around(point, resources.workers, lambda: real(objective, point, n_rows, resources))

    return mock.patch.object(CrossValidation, "evaluate", evaluate)
