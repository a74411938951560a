"""Legends and number labels, for every kind of axes."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, MaxNLocator

from btpinball.reporting.formatting import format_numbers, truncate_text

MAX_LABEL_LENGTH = 70
GUIDE_STYLE = (0, (4, 3))

type LegendEntry = tuple[Artist, str]


class NumberFormatter(Formatter):
    """Gives every tick the same number of decimals."""

    def __init__(self, is_percent: bool) -> None:
        self.scale, self.suffix = (100, "%") if is_percent else (1, "")

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        texts = format_numbers([float(value) * self.scale for value in values], 10)
        return [text + self.suffix for text in texts]


def format_number_axis(axis: Axis, is_percent: bool, interval_count: int) -> None:
    axis.set_major_locator(MaxNLocator(interval_count, steps=[1, 2, 5, 10], min_n_ticks=3))
    axis.set_major_formatter(NumberFormatter(is_percent))


def add_legend(axes: Axes, entries: list[LegendEntry], line_length: int, title: str = "") -> None:
    """Add a legend above `axes`, in as many columns as fit in `line_length` characters."""
    if not entries:
        return
    labels = [truncate_text(label, MAX_LABEL_LENGTH) for _, label in entries]
    lengths = [len(label) + 8 for label in labels]  # This counts the handle and the spacing.
    axes.legend(
        [handle for handle, _ in entries],
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=len(labels) if sum(lengths) <= line_length else max(1, line_length // max(lengths)),
        title=truncate_text(title, MAX_LABEL_LENGTH),
        title_fontsize=10,
        alignment="left",
        frameon=False,
        borderaxespad=0,
        borderpad=0.25,
        columnspacing=1.4,
        handlelength=1.6,
        handletextpad=0.5,
    )
