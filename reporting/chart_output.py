"""Writing or showing the chart of any result, in the format that a path's suffix names."""

from collections.abc import Sequence
from pathlib import Path

lazy from matplotlib import pyplot

from btpinball.reporting.files import FIGURE_SUFFIXES, PAGE_SUFFIXES, check_output_path
lazy from btpinball.core.date_range import DateLike
lazy from btpinball.core.errors import OutputError
lazy from btpinball.reporting.builders.dispatch import Reportable, build_report
lazy from btpinball.reporting.page.document import write_page
lazy from btpinball.reporting.static.figure import draw_figure, save_figure


def check_chart_path(path: Path, inputs: Sequence[Path] = ()) -> Path:
    """Refuse a path that `write_chart` cannot write, or that is one of `inputs`."""
    return check_output_path(path, inputs=inputs, suffixes=FIGURE_SUFFIXES + PAGE_SUFFIXES)


def write_chart(
    result: Reportable, path: Path, *, start: DateLike | None = None, end: DateLike | None = None
) -> None:
    """Write an interactive page or a static figure of `result`."""
    path = check_chart_path(path)
    report = build_report(result, start=start, end=end)
    if path.suffix.lower() in PAGE_SUFFIXES:
        write_page(report, path)
    else:
        save_figure(draw_figure(report), path)


def check_display() -> None:
    """Raise `OutputError` where `show_chart` cannot open a window."""
    if pyplot.get_backend().lower() == "agg":  # matplotlib's fallback
        raise OutputError("there is no display to open a window on: write the chart to a file")


def show_chart(result: Reportable) -> None:
    """Open the static figure of `result` in a window, and return when the window closes."""
    draw_figure(build_report(result), pyplot.figure)
    pyplot.show()
