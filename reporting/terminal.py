"""What the commands print. Nothing passed here is read as markup."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from btpinball.reporting.formatting import sanitize_text


def _create_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_message(text: str = "", *, stderr: bool = False) -> None:
    _create_console(stderr).print(sanitize_text(text), soft_wrap=True)


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], *, stderr: bool = False
) -> None:
    """Print a table whose first column is aligned left, and the others right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(sanitize_text(heading), justify="right" if index else "left")
    for row in rows:
        table.add_row(*map(sanitize_text, row))
    console = _create_console(stderr)
    # On a narrow screen, let lines wrap rather than have digits cut off.
    required_width = console.measure(table, options=console.options.update_width(10_000)).maximum
    console.width = max(console.width, required_width)
    console.line()
    console.print(table)
    console.line()


@contextmanager
def show_progress(task: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, on a terminal only, and yield a function that sets its count."""
    with Progress(
        console=_create_console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as progress:
        task_id = progress.add_task(task, total=total)
        yield lambda completed_count: progress.update(task_id, completed=completed_count)
