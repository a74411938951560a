"""The interactive page of a finished strategy or of a result."""

from dataclasses import dataclass, field
from html import escape
from pathlib import Path

from btpinball.core.times import DateLike
from btpinball.reporting.dispatch import Reportable, build_report
from btpinball.reporting.files import PAGE_SUFFIXES, OutputPath, check_output_path
from btpinball.reporting.page.document import write_page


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
    return ReportFile(output_path, write_page(report, output_path))
