"""Gathers the commands, and ends each mistake with one line and an exit status."""

import functools
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from pyg_jp import __version__
from pyg_jp.cli import messages, server, serving, training

# Older releases of typer export no name for the class of all usage errors.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(training.fit)
app.command()(training.evaluate)
app.command()(training.update)
app.command()(training.remove)
app.command()(training.forget)
app.command()(serving.recommend)
app.command()(serving.explain)
app.command()(serving.similar)
app.command()(serving.export)
app.command()(server.serve)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"pyg-jp {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Recommendations and link prediction from a table with one link a row.

    \b
    pyg-jp fit plays.csv --src user --dst artist -o model
    pyg-jp recommend model u424 -k 10
    """


def main(args: Sequence[str] | None = None) -> int:
    """Runs one command. Returns 0, 1 for bad input, 2 for bad usage, or 130 after Ctrl-C."""
    args = list(sys.argv[1:] if args is None else args) or ["--help"]
    command = typer.main.get_command(app)
    with warnings.catch_warnings():
        warn_once = functools.cache(messages.warn)
        warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
        try:
            return command.main(args, "pyg-jp", standalone_mode=False) or 0
        except _UsageError as error:
            path = getattr(getattr(error, "ctx", None), "command_path", "pyg-jp")
            messages.fail(f"{error.format_message().rstrip('.')}. See '{path} --help'.")
            return error.exit_code
        # torch reports a full GPU, and a process that has left the job, as a RuntimeError.
        except (ValueError, OSError, MemoryError, RuntimeError, ImportError) as error:
            messages.fail(messages.describe(error))
            return 1
