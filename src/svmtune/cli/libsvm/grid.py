"""`svmtune libsvm grid`."""

from pathlib import Path

from typer import Context

from svmtune.cli.libsvm.axes import take_axes
from svmtune.cli.libsvm.flags import Flags, one_of
from svmtune.cli.libsvm.recipe import Recipe
from svmtune.cli.paths import check_outputs

FILES = "DATA"
_FOLDS = 5
_NO_PLOT = one_of({"null": None}, "only null, since -png needs no gnuplot")


def grid(context: Context) -> None:
    """Stand in for grid.py, with a direct search over its grid.

    The last line is: C gamma rate. The flags of `svmtune libsvm train` apply too.

    \b
    -log2c BEGIN,END,STEP  the exponents of C, or null (-5,15,2)
    -log2g BEGIN,END,STEP  the exponents of gamma, or null (3,-15,-2)
    -v FOLDS               folds of the cross-validation (5)
    -out FILE              a line for each point, or null (DATA's name plus .out)
    -resume [FILE]         take the rates in this file as they are (the -out file)
    -png FILE              draw the rates, or null (null)
    -gnuplot null          accepted; gnuplot is never needed
    --exhaustive           visit every point
    """
    flags = Flags.of(context.args, switches=["-q", "--exhaustive"], optional=["-resume"])
    axes, recipe = take_axes(flags), Recipe.take(flags)
    is_exhaustive, out = bool(flags.take_all("--exhaustive")), flags.take("-out", str, None)
    resume, png = flags.take("-resume", str, None), flags.take("-png", str, "null")
    flags.take("-gnuplot", _NO_PLOT, None)
    (data,) = flags.files(FILES)
    output = None if out == "null" else Path(out or f"{data.name}.out")
    picture = None if png == "null" else Path(png)
    earlier = Path(resume) if resume else output
    if resume is not None and earlier is None:
        raise ValueError("With -out null, -resume needs the name of a file.")
    check_outputs([output, picture], [data])

    from svmtune.cli.libsvm import lattice
    from svmtune.cli.libsvm.scoreboard import Scoreboard
    from svmtune.cli.libsvm.training_set import TrainingSet
    from svmtune.cli.libsvm.validation import cross_validation
    from svmtune.data.writing import write_atomically

    with cross_validation(TrainingSet.read(data, recipe), recipe.n_folds or _FOLDS) as validate:
        board = Scoreboard(axes, validate, recipe.is_regression)
        if resume is not None and earlier is not None:
            board.resume_from(earlier)
        explore = lattice.visit_all if is_exhaustive else lattice.search
        try:
            explore(board.visit, [len(axis.exponents) for axis in axes])
        finally:  # An interrupted search is the one that -resume is for.
            if output is not None and board.rates:
                with write_atomically(output) as file:
                    file.write(board.out_file().encode())
    answer = board.last_line()
    if picture is not None:
        from svmtune.cli.libsvm.picture import draw_rates  # Matplotlib takes a second to load.

        with write_atomically(picture) as file:
            draw_rates(board, data.name).savefig(file, format="png")
    print(answer)
