"""The `svmtune` command: its subcommands, and how each of them ends."""

import atexit
import gc
import sys
from contextlib import suppress
from typing import Annotated

import typer

from svmtune import __version__
from svmtune.cli.compare import compare
from svmtune.cli.console import reporting
from svmtune.cli.libsvm.commands import libsvm
from svmtune.cli.options import SectionedCommand
from svmtune.cli.predict import predict
from svmtune.cli.shipping import compress, convert, export, inspect
from svmtune.cli.train import train
from svmtune.cli.tune import tune

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (tune, train, predict, inspect, compress, export, convert, compare):
    app.command(cls=SectionedCommand)(reporting(command))
app.add_typer(libsvm)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"svmtune {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """A well-tuned support vector machine in seconds.

    Start with: svmtune tune DATA -o model.svm
    """


def main() -> None:
    # Imports make a great many objects and no garbage, and at the exit none is worth collecting.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Under PYTHONUNBUFFERED, Python's own stdout silently drops the rest of a short write.
    sys.stdout = stdout = open(sys.stdout.fileno(), "w", buffering=1, closefd=False)  # noqa: SIM115
    try:
        app(prog_name="svmtune")
    finally:
        with suppress(OSError):  # The command has reported it, and Python would do so again.
            stdout.close()
