"""The static figure of a finished strategy or of a result."""

from matplotlib.figure import Figure

from btpinball.core.times import DateLike
from btpinball.reporting.dispatch import Reportable, build_report
from btpinball.reporting.files import FIGURE_SUFFIXES, OutputPath, check_output_path
from btpinball.reporting.static.figure import draw_figure, save_figure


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
