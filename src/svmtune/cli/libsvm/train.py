"""`svmtune libsvm train`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Context

from svmtune.cli.libsvm.flags import Flags
from svmtune.cli.libsvm.recipe import Recipe
from svmtune.cli.paths import check_outputs

if TYPE_CHECKING:
    from svmtune.cli.libsvm.training_set import TrainingSet

FILES = "DATA [MODEL]"
_FOLDS_FOR_PROBABILITIES = 5


def train(context: Context) -> None:
    """Stand in for svm-train. MODEL is by default DATA's name plus .model, in this folder.

    \b
    -s TYPE     0 C-SVC (the default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
    -t KERNEL   0 linear, 1 polynomial, 2 Gaussian (the default), 3 sigmoid, 4 precomputed
    -d DEGREE   of the polynomial (3)
    -g GAMMA    0 means the default, which is 1 / the highest index
    -r COEF0    the polynomial's and the sigmoid's constant (0)
    -c C        the price of a margin violation (1)
    -n NU       at most this share of the rows lie beyond the margin (0.5)
    -p EPSILON  errors of a regression up to this size cost nothing (0.1)
    -e GAP      the solver's tolerance (0.001)
    -m MB       memory for kernel values (half of what is free)
    -h 0|1      accepted; it changes nothing
    -b 0|1      1 adds probabilities to the model (0)
    -wLABEL W   multiplies C for one class, as in -w-1 5
    -v FOLDS    cross-validate, and write no model
    -q          say nothing of the solve
    """
    flags = Flags.of(context.args, switches=["-q"])
    recipe = Recipe.take(flags)
    data, *named = flags.files(FILES)
    output = None if recipe.n_folds else named[0] if named else Path(f"{data.name}.model")
    check_outputs([output], [data])

    from svmtune.cli.libsvm.training_set import TrainingSet

    training = TrainingSet.read(data, recipe)
    if output is None:
        _cross_validate(training, recipe)
    else:
        _fit(training, recipe, output)


def _cross_validate(training: "TrainingSet", recipe: Recipe) -> None:
    from svmtune.cli.libsvm.figures import accuracy, squared_correlation, squared_error
    from svmtune.cli.libsvm.validation import cross_validation

    with cross_validation(training, recipe.n_folds) as validate:
        held_out = validate({})
    both = held_out.predicted, held_out.task.y
    if not recipe.is_regression:
        print(f"Cross Validation Accuracy = {accuracy(*both):g}%")
    else:
        print(f"Cross Validation Mean squared error = {squared_error(*both):g}")
        print(f"Cross Validation Squared correlation coefficient = {squared_correlation(*both):g}")


def _fit(training: "TrainingSet", recipe: Recipe, output: Path) -> None:
    import numpy as np

    from svmtune.cli.libsvm.figures import laplace_lines, laplace_scale, solve_lines
    from svmtune.cli.libsvm.validation import cross_validation, in_folds
    from svmtune.data.writing import write_atomically
    from svmtune.export.libsvm import as_libsvm_model
    from svmtune.export.libsvm_format import as_vectors, write_libsvm_model

    svm, scale, n_folds = training.svm, None, min(_FOLDS_FOR_PROBABILITIES, len(training.y))
    if recipe.is_regression and recipe.probability:
        with cross_validation(training, n_folds) as validate:
            held_out = validate({})
        scale = laplace_scale(held_out.predicted, held_out.task.y)
    if training.labels and recipe.probability:  # The folds of `fit` refuse a class of one row.
        data = in_folds(training, n_folds)
        svm._adopt(svm._train(data, svm._checked_params()), data)
    else:
        svm.fit(training.X, training.y)

    model = as_libsvm_model(svm, training.labels, first_index=0)
    if training.serial_numbers is not None:
        model = replace(model, vectors=as_vectors(training.serial_numbers[svm.support_]))
    lines = list(solve_lines(svm, model, training.y))
    if scale is not None:
        model = replace(model, prob_a=np.array([scale]))
        lines.append(laplace_lines(scale))
    with write_atomically(output) as file:
        write_libsvm_model(model, file)
    if not recipe.quiet:
        print(*lines, sep="\n")
