"""A report as one matplotlib figure, laid out from top to bottom."""

import io
from collections.abc import Callable, Sequence
from itertools import batched, groupby
from pathlib import Path
from textwrap import wrap

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D, Bbox

from btpinball.reporting.content import select_content
from btpinball.reporting.files import write_atomically
from btpinball.reporting.formatting import truncate_text
from btpinball.reporting.geometry import compute_dot_plot_height, has_date_labels
from btpinball.reporting.model import (
    Block,
    Callout,
    Cell,
    DotPlot,
    HeatMap,
    Report,
    TextTable,
    TimeChart,
)
from btpinball.reporting.palette import (
    BLACK,
    DARK_GRAY,
    GRAY,
    GRID_COLOR,
    RANGE_COLOR,
    STATUS_COLORS,
)
from btpinball.reporting.static.categorical import draw_dot_plot, draw_heat_map
from btpinball.reporting.static.fonts import select_fonts
from btpinball.reporting.static.timeline import draw_timeline

SCREEN_DPI, FILE_DPI = 80, 130  # At SCREEN_DPI, a window fits a laptop's screen.
FONT_SIZE = 9
MAX_CELL_LENGTH = 40
# These lengths are in inches. CHARACTER_WIDTH is that of a digit at FONT_SIZE.
WIDTH, MARGIN, PANEL_HEIGHT, LINE_HEIGHT, CHARACTER_WIDTH = 11, 0.2, 1.35, 0.185, 0.08
STYLE: dict[str, object] = {
    "font.size": FONT_SIZE,
    "text.parse_math": False,  # A $ in a name does not start TeX.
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


class NotebookFigure(Figure):
    """A figure that a notebook displays although pyplot does not manage it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def draw_figure(report: Report, create_figure: Callable[..., Figure] = NotebookFigure) -> Figure:
    """Draw `report`. The user's matplotlib settings are not read or changed."""
    content, font_families = select_fonts(select_content(report, "figure"))
    with matplotlib.style.context(["default", STYLE | {"font.family": font_families}]):
        layout = FigureLayout(create_figure(figsize=(WIDTH, WIDTH), dpi=SCREEN_DPI))
        layout.add_paragraph(content.title, size=13, is_bold=True)
        layout.add_paragraph(" · ".join(content.settings), color=DARK_GRAY)
        layout.add_section("", content.findings)
        for section in content.sections:
            layout.add_section(section.title, section.blocks)
        return layout.fit_figure()


def save_figure(figure: Figure, path: Path) -> None:
    with matplotlib.style.context(["default", STYLE]), write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format=path.suffix[1:].lower(), dpi=FILE_DPI)


class FigureLayout:
    """Adds each block below the previous one. Positions are inches from the top left corner."""

    def __init__(self, figure: Figure) -> None:
        self.figure, self.y = figure, MARGIN
        self.to_fractions = Affine2D()  # `fit_figure` sets it, once the height is known.
        self.transform = self.to_fractions + figure.transFigure
        self.boxes: dict[Axes, Bbox] = {}

    def fit_figure(self) -> Figure:
        height = self.y + MARGIN
        self.figure.set_size_inches(WIDTH, height)
        self.to_fractions.scale(1 / WIDTH, -1 / height).translate(0, 1)
        for axes, box in self.boxes.items():
            axes.set_position(box.transformed(self.to_fractions))
        return self.figure

    def add_section(self, title: str, blocks: Sequence[Block]) -> None:
        self.y += 0.1
        self.add_paragraph(title, size=10, is_bold=True)
        for _, group in groupby(blocks, type):
            adjacent_graphics = []
            for block in group:
                match block:
                    case Callout():
                        self._add_finding(block)
                    case TextTable():
                        self._add_table(block)
                    case TimeChart():
                        self._add_timeline(block)
                    case _:
                        adjacent_graphics.append(block)
            for row in batched(adjacent_graphics, 2, strict=False):
                self._add_graphic_row(row)

    def add_paragraph(
        self,
        text: str,
        *,
        color: str = BLACK,
        size: float = FONT_SIZE,
        is_bold: bool = False,
        x: float = MARGIN,
    ) -> None:
        scale, weight = size / FONT_SIZE, "bold" if is_bold else "normal"
        # Prose is narrower than digits, and bold prose is about as wide.
        character_width = CHARACTER_WIDTH * scale * (1 if is_bold else 0.83)
        for line in wrap(text, int((WIDTH - MARGIN - x) / character_width)):
            self._add_text(x, line, color=color, size=size, weight=weight)
            self.y += LINE_HEIGHT * scale

    def _add_text(self, x: float, text: str, *, size: float, **style: str) -> None:
        baseline = self.y + 0.72 * LINE_HEIGHT * size / FONT_SIZE
        self.figure.text(x, baseline, text, style, size=size, transform=self.transform)

    def _add_line(self, x: list[float], y: list[float], color: str, width: float) -> None:
        line = Line2D(x, y, color=color, linewidth=width, solid_capstyle="butt")
        self.figure.add_artist(line).set_transform(self.transform)

    def _add_finding(self, finding: Callout) -> None:
        top, text = self.y, ": ".join(filter(None, [finding.subject, str(finding.text)]))
        self.add_paragraph(text, x=MARGIN + 0.12)
        color = RANGE_COLOR if finding.status == "neutral" else STATUS_COLORS[finding.status]
        self._add_line([MARGIN + 0.02] * 2, [top, self.y], color, 2.5)
        self.y += 0.05

    def _add_table(self, table: TextTable) -> None:
        rows = [tuple(Cell(column.name) for column in table.columns), *table.rows]
        lengths = np.array([[len(cell.text) for cell in row] for row in rows]).max(axis=0)
        widths = (np.minimum(lengths, MAX_CELL_LENGTH) + 3) * CHARACTER_WIDTH
        scale = min(1, (WIDTH - 2 * MARGIN) / widths.sum())
        edges = MARGIN + scale * np.append(0, widths.cumsum())
        right_edges = edges[1:] - 3 * CHARACTER_WIDTH * scale
        for row_index, row in enumerate(rows):
            for index, (column, cell) in enumerate(zip(table.columns, row, strict=True)):
                self._add_text(
                    (right_edges if column.is_numeric else edges)[index],
                    truncate_text(cell.text, MAX_CELL_LENGTH),
                    size=FONT_SIZE * scale,
                    ha="right" if column.is_numeric else "left",
                    color=STATUS_COLORS[cell.status] if row_index else DARK_GRAY,
                )
            self.y += LINE_HEIGHT
            if not row_index:
                self._add_line([MARGIN, right_edges[-1]], [self.y] * 2, GRAY, 0.6)
                self.y += 0.03
        self.y += 0.04
        self.add_paragraph(table.caption, color=DARK_GRAY, size=FONT_SIZE - 1)
        self.y += 0.06

    def _add_timeline(self, timeline: TimeChart) -> None:
        first = self.figure.add_axes((0, 0, 1, 1))
        others = (self.figure.add_axes((0, 0, 1, 1), sharex=first) for _ in timeline.panels[1:])
        all_axes = [first, *others]
        draw_timeline(all_axes, timeline)
        left = MARGIN + 0.45 + max(map(_estimate_tick_label_width, all_axes))
        for index, (axes, panel) in enumerate(zip(all_axes, timeline.panels, strict=True)):
            top = self.y + self._measure_legend_height(axes)
            self.y = top + PANEL_HEIGHT * panel.height
            self.boxes[axes] = Bbox.from_extents(left, self.y, WIDTH - 2 * MARGIN, top)
            axes.yaxis.set_label_coords((MARGIN + 0.3 - left) / self.boxes[axes].width, 0.5)
            self.y += 0.42 if has_date_labels(timeline, index) else 0.1
        self.y += LINE_HEIGHT * bool(all_axes[-1].get_xlabel())

    def _add_graphic_row(self, graphics: Sequence[DotPlot | HeatMap]) -> None:
        width, bottoms = (WIDTH - MARGIN) / len(graphics), []
        for index, graphic in enumerate(graphics):
            axes = self.figure.add_axes((0, 0, 1, 1))
            left, right = index * width + MARGIN + 0.1, (index + 1) * width - MARGIN
            if isinstance(graphic, DotPlot):
                draw_dot_plot(axes, graphic)
                height = 0.1 + compute_dot_plot_height(graphic) / 110
            else:
                draw_heat_map(axes, graphic)
                height = float(np.clip(0.4 * len(graphic.row_labels), 0.7, 5))
                left, right = left + 0.25, right - 0.1 * width - 0.4  # For a title and the scale.
            top = self.y + max(self._measure_legend_height(axes), 0.3)
            left += _estimate_tick_label_width(axes)
            self.boxes[axes] = Bbox.from_extents(left, top + height, right, top)
            bottoms.append(top + height)
        self.y = max(bottoms) + 0.5

    def _measure_legend_height(self, axes: Axes) -> float:
        legend = axes.get_legend()
        return 0 if legend is None else legend.get_window_extent().height / self.figure.dpi


def _estimate_tick_label_width(axes: Axes) -> float:
    labels = axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks()))
    return CHARACTER_WIDTH * max(map(len, labels), default=0)
