"""The command line's entry point: it dispatches to a command and reports errors."""

import gc
import sys
import warnings
from typing import Annotated
lazy from importlib.metadata import version

import typer

from btpinball.cli.backtest import run_backtest_command
from btpinball.cli.chart import run_chart_command
from btpinball.cli.messages import MessageLog
from btpinball.cli.options import expand_option_groups
from btpinball.cli.score import run_score_command
from btpinball.cli.screen import run_screen_command
from btpinball.cli.sweep import run_sweep_command
from btpinball.core.errors import BtpinballError, Message

USAGE_ERROR_STATUS = 2

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,  # Rich's help shows each flag as <bool>, as if it took a value.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.command("chart")(expand_option_groups(run_chart_command))
app.command("backtest")(expand_option_groups(run_backtest_command))
app.command("sweep")(expand_option_groups(run_sweep_command))
app.command("screen")(expand_option_groups(run_screen_command))
app.command("score")(expand_option_groups(run_score_command))


def _print_version(requested: bool) -> None:
    if requested:
        print(f"btpinball {version('btpinball')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    show_version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """The Quantile Loss (pinball loss) study, on your prices or on a sample."""


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status. A user's error is one line on stderr."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Collecting garbage among the libraries' objects takes a fifth of a short run.
        gc.freeze()
        gc.set_threshold(100_000)
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    arguments = arguments or ["--help"]
    log = MessageLog(typer.main.get_group(app).commands.get(arguments[0]))
    try:
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = log.print_warning  # type: ignore[assignment]
            return app(arguments, "btpinball", standalone_mode=False, obj=log) or 0
    except typer.TyperException as error:
        log.print_error(Message(error.format_message()))
    except BtpinballError as error:
        log.print_error(error.message)
    except OSError as error:
        log.print_error(Message(str(error)))
    return USAGE_ERROR_STATUS
