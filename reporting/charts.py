"""A result's chart: a static figure or an interactive page, in a file or in a window."""

from dataclasses import dataclass, field
from html import escape
from pathlib import Path

lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from btpinball.core.errors import OutputError
from btpinball.core.times import DateLike
from btpinball.reporting.dispatch import Reportable, build_report
from btpinball.reporting.files import OutputPath, check_output_path, write_atomically
from btpinball.reporting.model import Report
lazy from btpinball.reporting.page.document import render_page
lazy from btpinball.reporting.static.figure import draw_figure, save_figure

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
PAGE_SUFFIXES = (".html", ".htm")


@dataclass(frozen=True)
class ReportFile:
    """A page that was written. It serves as its path, and a notebook displays the page."""

    path: Path
    html: str = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        # The frame keeps the page's scripts and styles apart from the notebook's.
        return (
            f'<iframe srcdoc="{escape(self.html)}" sandbox="allow-scripts" title="report" '
            'style="width: 100%; height: 900px; border: 0"></iframe>'
        )


def plot(
    strategy_or_result: Reportable,
    path: OutputPath | None = None,
    *,
    start: DateLike | None = None,
    end: DateLike | None = None,
) -> Figure:
    """Draw a finished strategy or a result as a matplotlib figure.

    It needs no display, shows in a notebook, and does not change matplotlib's backend or style.

    Parameters
    ----------
    strategy_or_result
        A strategy that has run, or what `analyze_loss`, `run_backtest`, `run_sweep`,
        `run_walk_forward`, `screen_symbols` or `evaluate_forecasts` returned.
    path : str or path, optional
        Where to save the figure. It ends in .png, .svg or .pdf.
    start, end : str or date, optional
        The first and the last bar to draw. "2008" stands for the whole year.

    Returns
    -------
    matplotlib.figure.Figure
        Its x axes accept dates, as in `figure.axes[0].set_xlim("2008-09", "2008-12")`.

    Raises
    ------
    TypeError
        If `strategy_or_result` is none of those.
    DataError
        If there are no bars to draw.
    ParameterError
        If `start` or `end` is not a date, or the result has no dates.
    OutputError
        If `path` cannot be written. An existing file is then unchanged.

    Examples
    --------
    >>> from btpinball import analyze_loss, load_sample
    >>> figure = plot(analyze_loss(load_sample("goog")), start="2008", end="2008")
    >>> len(figure.axes)
    3
    """
    output_path = None if path is None else check_output_path(path, suffixes=FIGURE_SUFFIXES)
    figure = draw_figure(build_report(strategy_or_result, start=start, end=end))
    if output_path is not None:
        save_figure(figure, output_path)
    return figure


def write_report(
    strategy_or_result: Reportable,
    path: OutputPath,
    *,
    start: DateLike | None = None,
    end: DateLike | None = None,
) -> ReportFile:
    """Write one self-contained HTML page, with charts that zoom and tables that sort.

    Parameters
    ----------
    strategy_or_result
        A strategy that has run, or what `analyze_loss`, `run_backtest`, `run_sweep`,
        `run_walk_forward`, `screen_symbols` or `evaluate_forecasts` returned.
    path : str or path
        The file to write. It ends in .html.
    start, end : str or date, optional
        The first and the last bar to draw. Tables and metrics still cover the whole result.

    Returns
    -------
    ReportFile
        A path-like object. As the last value of a notebook's cell, it displays the page.

    Raises
    ------
    TypeError
        If `strategy_or_result` is none of those.
    DataError
        If there are no bars to draw.
    ParameterError
        If `start` or `end` is not a date, or the result has no dates.
    OutputError
        If `path` cannot be written. An existing file is then unchanged.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from btpinball import analyze_loss, load_sample
    >>> with TemporaryDirectory() as directory:
    ...     write_report(analyze_loss(load_sample("goog")), f"{directory}/goog.html").path.name
    'goog.html'
    """
    output_path = check_output_path(path, suffixes=PAGE_SUFFIXES)
    report = build_report(strategy_or_result, start=start, end=end)
    return ReportFile(output_path, _write_page(report, output_path))


def write_chart(report: Report, path: Path) -> None:
    """Write `report` as a page or as a figure, whichever the suffix of `path` names."""
    if path.suffix.lower() in PAGE_SUFFIXES:
        _write_page(report, path)
    else:
        save_figure(draw_figure(report), path)


def _write_page(report: Report, path: Path) -> str:
    html = render_page(report)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")
    return html


def check_display() -> None:
    """Raise `OutputError` where `show_chart` cannot open a window."""
    if pyplot.get_backend().lower() == "agg":  # This is matplotlib's fallback backend.
        raise OutputError("there is no display to open a window on: write the chart to a file")


def show_chart(report: Report) -> None:
    """Open the static figure of `report` in a window, and return when the window closes."""
    draw_figure(report, pyplot.figure)
    pyplot.show()
