"""The `svmtune` command: it parses a subcommand's options, runs it, and gives the exit status."""

import atexit
import gc
import inspect
import io
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import MISSING, Field, fields
from importlib import import_module
from typing import Any, get_args, get_origin

import click

from svmtune import __version__
from svmtune.cli import options
from svmtune.cli.console import (
    REFUSALS,
    in_words,
    interrupted_status,
    stopping_at_once,
    tell,
    telling_warnings,
    was_interrupted,
)

_BAD_INPUT = 2


def reporting(command: Callable[[], object]) -> None:
    """Run a command. Its warnings become lines, and its errors one message and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Labels are any text, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with stopping_at_once(), telling_warnings():
            command()
            sys.stdout.flush()
    except BrokenPipeError:
        raise  # The reader has had enough, as `head` does. Click ends quietly.
    except REFUSALS as error:
        tell(f"error: {in_words(error)}")
        sys.exit(interrupted_status() if was_interrupted() else _BAD_INPUT)
    except (KeyboardInterrupt, Exception) as error:
        # An extension module that is interrupted while it loads raises an error of its own.
        if isinstance(error, Exception) and not was_interrupted():
            raise
        tell("Interrupted.")
        sys.exit(interrupted_status())
    if was_interrupted():
        sys.exit(interrupted_status())


class _Subcommand(click.Command):
    """Calls the function `name` of a module in this package, with the `declared` options."""

    def __init__(
        self, name: str, declared: type[options.Command], module: str, **settings: Any
    ) -> None:
        parameters, text = list(map(_parameter, fields(declared))), inspect.getdoc(declared) or ""
        super().__init__(name, settings, None, parameters, text, short_help=text.split("\n")[0])
        self._declared, self._module, self._function = declared, f"svmtune.cli.{module}", name

    def invoke(self, ctx: click.Context) -> None:
        reporting(lambda: self._run(self._declared(**ctx.params)))

    def _run(self, given: options.Command) -> None:
        from svmtune.runtime.arrays import deferred

        # SciPy looks up every name in NumPy, which would load its slow Fortran interface.
        vars(sys.modules["numpy"]).setdefault("f2py", deferred("numpy.f2py"))
        getattr(import_module(self._module), self._function)(given)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict[str, list[tuple[str, str]]](list)
        for field, parameter in zip(fields(self._declared), self.params, strict=True):
            own = options.help_of(field)
            if own.heading != options.ARGUMENTS:
                sections[own.heading] += filter(None, [parameter.get_help_record(ctx)])
            elif own.purpose:
                sections[own.heading].append((own.metavar, own.purpose))
        sections[options.GENERAL].append((", ".join(ctx.help_option_names), "Show this and exit."))
        for heading in sorted(sections, key=options.HEADINGS.index):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


def _parameter(field: Field[Any]) -> click.Parameter:
    """A field of the type `tuple[str, ...]` may be repeated, and one of `bool` is a switch."""
    own, is_repeated = options.help_of(field), get_origin(field.type) is tuple
    kind: Any = (get_args(field.type) or [field.type])[0]
    shared: dict[str, Any] = {"type": kind, "metavar": own.metavar}
    shared |= {"required": True} if field.default is MISSING else {"default": field.default}
    if own.heading == options.ARGUMENTS:
        return click.Argument([field.name], nargs=-1 if is_repeated else 1, **shared)
    flag = options.flag(field.name)
    if kind is bool and field.default is not False:
        flag += f"/--no-{flag[2:]}"
    shared |= {"is_flag": True} if kind is bool else {"multiple": is_repeated}
    return click.Option(
        [field.name, flag, *own.aliases], help=own.purpose, show_default=not is_repeated, **shared
    )


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they were added."""
        return list(self.commands)


# Flags such as -w-1 are beyond Click, so these commands read their own. And -h is one of them.
_RAW_WORDS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}

app = _Group(
    "svmtune",
    [
        _Subcommand("tune", options.Tune, "fitting"),
        _Subcommand("train", options.Train, "fitting"),
        _Subcommand("predict", options.Predict, "predict"),
        _Subcommand("inspect", options.Inspect, "shipping"),
        _Subcommand("compress", options.Compress, "shipping"),
        _Subcommand("export", options.Export, "shipping"),
        _Subcommand("convert", options.Convert, "shipping"),
        _Subcommand("compare", options.Compare, "compare"),
        _Group(
            "libsvm",
            [
                _Subcommand("train", options.LibsvmTrain, "libsvm", **_RAW_WORDS),
                _Subcommand("predict", options.LibsvmPredict, "libsvm", **_RAW_WORDS),
                _Subcommand("grid", options.LibsvmGrid, "libsvm_grid", **_RAW_WORDS),
            ],
            help="Train, predict and search with LIBSVM's own flags and files.",
        ),
    ],
    help="A well-tuned support vector machine in seconds.\n\n"
    "Start with: svmtune tune DATA -o model.svm",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
click.version_option(__version__, message="svmtune %(version)s")(app)


def main() -> None:
    gc.set_threshold(200_000)  # Imports make a great many objects, and no garbage.
    status: object = None

    @atexit.register  # The first to be registered is the last to run.
    def leave() -> None:
        """Without taking every module apart, which costs a small job a thirtieth of its time."""
        if isinstance(status, int):
            os._exit(status)

    # Under PYTHONUNBUFFERED, Python's own stdout silently drops the rest of a short write.
    sys.stdout = stdout = open(sys.stdout.fileno(), "w", buffering=1, closefd=False)  # noqa: SIM115
    try:
        app(prog_name="svmtune")
    except SystemExit as ending:
        status = ending.code
        raise
    finally:
        with suppress(OSError):  # The command has reported it, and Python would do so again.
            stdout.close()
