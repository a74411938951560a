"""Writing or showing a report, in the format that a path's suffix names."""

from collections.abc import Sequence
from pathlib import Path

lazy from matplotlib import pyplot

from btpinball.core.errors import OutputError
from btpinball.reporting.files import FIGURE_SUFFIXES, PAGE_SUFFIXES, check_output_path
lazy from btpinball.reporting.model import Report
lazy from btpinball.reporting.page.document import write_page
lazy from btpinball.reporting.static.figure import draw_figure, save_figure


def check_chart_path(path: Path, inputs: Sequence[Path] = ()) -> Path:
    """Refuse a path that `write_chart` cannot write, or that is one of `inputs`."""
    return check_output_path(path, inputs=inputs, suffixes=FIGURE_SUFFIXES + PAGE_SUFFIXES)


def write_chart(report: Report, path: Path) -> None:
    """Write `report` as an interactive page or as a static figure."""
    path = check_chart_path(path)
    if path.suffix.lower() in PAGE_SUFFIXES:
        write_page(report, path)
    else:
        save_figure(draw_figure(report), path)


def check_display() -> None:
    """Raise `OutputError` where `show_chart` cannot open a window."""
    if pyplot.get_backend().lower() == "agg":  # This is matplotlib's fallback backend.
        raise OutputError("there is no display to open a window on: write the chart to a file")


def show_chart(report: Report) -> None:
    """Open the static figure of `report` in a window, and return when the window closes."""
    draw_figure(report, pyplot.figure)
    pyplot.show()
