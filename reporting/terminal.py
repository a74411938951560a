"""What the commands print. No text is read as markup."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from textwrap import wrap

from rich.cells import cell_len
from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from btpinball.reporting.formatting import sanitize_text
lazy from btpinball.reporting.content import select_content
lazy from btpinball.reporting.model import Callout, Cell, Report, Section, TextTable

NARROW_LINE_LENGTH, MAX_LINE_LENGTH = 80, 100
STATUS_STYLES = {"good": "green", "caution": "yellow", "bad": "red", "neutral": ""}


def print_message(text: str = "", *, stderr: bool = False) -> None:
    _create_console(stderr).print(sanitize_text(text), soft_wrap=True)


def print_report(report: Report, *, stderr: bool = False) -> None:
    """Print the findings and the tables of `report`."""
    content, console = select_content(report, "terminal"), _create_console(stderr)

    def print_paragraph(text: Text, bullet_style: str | None = None) -> None:
        # Redirected output is not wrapped, so that a search finds whole sentences.
        if console.is_terminal:
            indent = "" if bullet_style is None else "  "
            lines = text.wrap(console, min(console.width, MAX_LINE_LENGTH) - len(indent))
            bullet = Text("• " if indent else "", bullet_style or "")
            text = Text.assemble(bullet, Text(f"\n{indent}").join(lines))
        console.print(text, soft_wrap=True)

    print_paragraph(Text(content.title, "bold"))
    print_paragraph(Text("; ".join(content.settings), "dim"))
    for section in [Section("", blocks=[*content.findings]), *content.sections]:
        console.line()
        if section.title:
            print_paragraph(Text(section.title, "bold"))
        for block in section.blocks:
            if isinstance(block, Callout):
                print_paragraph(_format_finding(block), STATUS_STYLES[block.status])
            elif isinstance(block, TextTable):
                # A narrow terminal wraps these lines, where Rich would truncate digits.
                console.print(_format_table(block), soft_wrap=True)
                if block.caption:
                    print_paragraph(Text(block.caption, "dim"))
    console.line()


@contextmanager
def show_progress(task: str) -> Iterator[Callable[[int, int | None], None]]:
    """Show a progress bar on a terminal, and yield a function that sets its count and total."""
    with Progress(
        console=_create_console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as progress:
        task_id = progress.add_task(task, total=None)
        yield lambda count, total: progress.update(task_id, completed=count, total=total)


def _create_console(stderr: bool) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _format_finding(finding: Callout) -> Text:
    subject = f"{finding.subject}: " if finding.subject else ""
    return Text.assemble((subject, f"bold {STATUS_STYLES[finding.status]}"), str(finding.text))


def _format_table(table: TextTable) -> Text:
    """Lay out `table`. Where it would be too wide, the column names take two lines or more."""
    names = [column.name for column in table.columns]
    widths = [max((cell_len(cell.text) for cell in x.cells), default=0) for x in table.columns]
    name_lines = [[name] for name in names]
    full_widths = map(max, widths, map(cell_len, names), strict=True)
    if sum(full_widths) + 2 * len(names) - 2 > NARROW_LINE_LENGTH:
        name_lines = [
            wrap(name, max([width, 1, *map(len, name.split())]))
            for name, width in zip(names, widths, strict=True)
        ]
    header_rows = list(zip_longest(*map(reversed, name_lines), fillvalue=""))[::-1]
    rows = [*([Cell(text) for text in row] for row in header_rows), *table.rows]
    widths = [max(cell_len(cell.text) for cell in cells) for cells in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        line = Text()
        for column, cell, width in zip(table.columns, row, widths, strict=True):
            padding = " " * (width - cell_len(cell.text))
            text = padding + cell.text if column.is_numeric else cell.text + padding
            line.append(f"{text}  ", STATUS_STYLES[cell.status])
        line.rstrip()
        lines.append(line)
    lines.insert(len(header_rows), Text("─" * (sum(widths) + 2 * len(widths) - 2), "dim"))
    return Text("\n").join(lines)
