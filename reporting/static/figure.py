"""A report's graphics as one matplotlib figure."""

import io
from collections.abc import Callable
from dataclasses import replace
from itertools import batched, count
from pathlib import Path
from textwrap import wrap

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from btpinball.core.errors import DataError
from btpinball.reporting.files import write_atomically
from btpinball.reporting.formatting import truncate_text
from btpinball.reporting.geometry import compute_row_height
from btpinball.reporting.palette import BLACK, DARK_GRAY, GRAY, GRID_COLOR
from btpinball.reporting.specification import DotPlot, HeatMap, Report, Section, Timeline
from btpinball.reporting.static.categorical import draw_dot_plot, draw_heat_map
from btpinball.reporting.static.fonts import select_fonts
from btpinball.reporting.static.timeline import draw_timeline

SCREEN_DPI, FILE_DPI = 90, 130  # a window must fit a laptop's screen
WIDTH_INCHES, PANEL_INCHES, TITLE_LINE_INCHES = 11, 1.45, 0.24
MAX_ALIGNED_LABELS = 10  # the time that aligning takes is quadratic
STYLE: dict[str, object] = {
    "font.size": 9,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "text.color": BLACK,
    "axes.labelcolor": DARK_GRAY,
    "axes.edgecolor": GRAY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GRID_COLOR,
    "xtick.color": DARK_GRAY,
    "ytick.color": DARK_GRAY,
}

type Row = Timeline | tuple[DotPlot | HeatMap, ...]


class NotebookFigure(Figure):
    """A figure that a notebook displays although pyplot does not manage it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def draw_figure(report: Report, create_figure: Callable[..., Figure] = NotebookFigure) -> Figure:
    """Draw the graphics of `report`. The user's matplotlib settings are not read or changed."""
    report, font_families = select_fonts(_remove_page_content(report))
    rows = [row for section in report.sections for row in _arrange_rows(section)]
    if not rows:
        raise DataError("there is nothing to draw: only an HTML page can show this result")
    heights = [height for row in rows for height in _compute_heights(row)]
    subtitle_lines = wrap(report.subtitle, 150, max_lines=3)
    header_height = TITLE_LINE_INCHES * (1.4 + 0.75 * len(subtitle_lines))
    label_height = sum(0.3 if isinstance(row, Timeline) else 0.9 for row in rows)
    height = sum(heights) + header_height + label_height
    with matplotlib.style.context(["default", STYLE | {"font.family": font_families}]):
        figure = create_figure(figsize=(WIDTH_INCHES, height), dpi=SCREEN_DPI)
        figure.set_layout_engine("constrained", rect=(0, 0, 1, 1 - header_height / height))
        title = truncate_text(report.title, 90)
        figure.suptitle(title, x=0.01, y=1 - 0.1 / height, ha="left", size=13, in_layout=False)
        subtitle = "\n".join(subtitle_lines)
        figure.text(0.01, 1 - 0.36 / height, subtitle, va="top", color=DARK_GRAY)
        grid = figure.add_gridspec(len(heights), 2, height_ratios=heights, hspace=0)
        indexes = count()
        for row in rows:
            if isinstance(row, Timeline):
                cells = [grid[next(indexes), :] for _ in row.panels]
                draw_timeline(_add_shared_axes(figure, cells), row)
                continue
            index = next(indexes)
            for column, graphic in enumerate(row):
                axes = figure.add_subplot(grid[index, column if len(row) > 1 else slice(None)])
                if isinstance(graphic, DotPlot):
                    draw_dot_plot(axes, graphic)
                else:
                    draw_heat_map(axes, graphic)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    with matplotlib.style.context(["default", STYLE]), write_atomically(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=FILE_DPI)


def _remove_page_content(report: Report) -> Report:
    sections = [
        Section("", "", [x for x in section.blocks if isinstance(x, Timeline | DotPlot | HeatMap)])
        for section in report.sections
        if not section.is_page_only
    ]
    return replace(report, sections=sections, statistics=[])


def _arrange_rows(section: Section) -> list[Row]:
    """Give each timeline the full width, and put the other graphics two in a row."""
    timelines = [block for block in section.blocks if isinstance(block, Timeline)]
    others = [block for block in section.blocks if isinstance(block, DotPlot | HeatMap)]
    return [*timelines, *batched(others, 2, strict=False)]


def _compute_heights(row: Row) -> list[float]:
    if isinstance(row, Timeline):
        return [PANEL_INCHES * panel.height for panel in row.panels]
    inches = [
        len(graphic.categories) * compute_row_height(graphic) / 110
        if isinstance(graphic, DotPlot)
        else min(0.45 * len(graphic.row_labels), 5)
        for graphic in row
    ]
    return [max(inches) + 0.15]


def _add_shared_axes(figure: Figure, cells: list[SubplotSpec]) -> list[Axes]:
    first = figure.add_subplot(cells[0])
    all_axes = [first, *(figure.add_subplot(cell, sharex=first) for cell in cells[1:])]
    if len(all_axes) <= MAX_ALIGNED_LABELS:
        figure.align_ylabels(all_axes)
    return all_axes
