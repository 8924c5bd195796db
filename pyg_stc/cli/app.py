"""The commands, and what happens when one fails."""

import atexit
import gc
import os
import sys
import warnings
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated, Any

import typer

from pyg_stc.cli import benchmark
from pyg_stc.cli.evaluate import evaluate
from pyg_stc.cli.explain import explain
from pyg_stc.cli.flag_names import with_flags
from pyg_stc.cli.output import note
from pyg_stc.cli.predict import predict
from pyg_stc.cli.suggest import suggest
from pyg_stc.cli.train import train
from pyg_stc.cli.word_graph import word_graph

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (suggest, train, predict, evaluate, explain, word_graph):
    app.command()(command)
app.command(**benchmark.SETTINGS)(benchmark.benchmark)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pyg-stc {version('pyg-stc')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train and use graph neural networks that classify text."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note(f"warning: {with_flags(str(message))}")


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. Bad input ends it with one message and exit status 1.

    Args:
        arguments: The words after ``pyg-stc``; the process's own by default.
    """
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "" if sys.stderr.isatty() else "1")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        warnings.filterwarnings("ignore", category=FutureWarning)
        try:
            app(arguments, prog_name="pyg-stc")
        except (ValueError, OSError, FloatingPointError) as error:
            note(
                "\n".join([f"error: {with_flags(str(error))}", *getattr(error, "__notes__", ())]),
                always=True,
            )
            raise SystemExit(1) from None
        except MemoryError as error:
            from pyg_stc._utils.devices import DeviceFullError  # late, as --help needs no torch

            advice = "Out of memory. Use fewer rows, or a machine with more."
            message = with_flags(str(error)) if isinstance(error, DeviceFullError) else advice
            note(f"error: {message}", always=True)
            raise SystemExit(1) from None


def run_process() -> None:
    """``main`` as a whole process.

    Importing torch makes millions of objects that live to the end. Python would scan them again
    and again, and then spend a second freeing them.
    """
    status = 1

    @atexit.register  # the first to be registered is the last to run
    def leave() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError, AttributeError):
                stream.flush()
        os._exit(status)

    gc.set_threshold(1_000_000)
    try:
        main()
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise
