"""A report as one HTML file that holds all its scripts, styles and data."""

from functools import partial
from math import isfinite
from pathlib import Path

import jinja2
import numpy as np

from btpinball.core.arrays import FloatArray
from btpinball.core.errors import Message, Parameter
from btpinball.reporting import geometry, palette
from btpinball.reporting.content import select_content
from btpinball.reporting.formatting import format_numbers, format_shares, format_value
from btpinball.reporting.model import DotPlot, Report, TextTable, TimeChart
lazy from btpinball.reporting.page.timeline import EmbeddedTimeline

SPARKLINE_SIZE = (120, 24)
MAX_UNWRAPPED_CELL_LENGTH = 24
DOWNSAMPLING_ADVICE = Message(
    t"For every bar, write the page again with {Parameter('start')} and {Parameter('end')}."
)

type RowLink = tuple[int, int, str]  # The indexes of the first and last bar, and a panel group.


def render_page(report: Report) -> str:
    content = select_content(report, "page")
    timeline, embedded = content.find_timeline(), None
    if timeline is not None:
        tables = [block for block in content.list_blocks() if isinstance(block, TextTable)]
        links = [link for table in tables for link in _locate_rows(timeline, table) if link]
        embedded = EmbeddedTimeline(timeline, [index for link in links for index in link[:2]])
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["type_name"] = lambda value: type(value).__name__
    environment.tests["finite"] = isfinite
    return environment.get_template("page.html").render(
        report=content,
        embedded=embedded,
        downsampling_advice=DOWNSAMPLING_ADVICE.render(report.format_parameter),
        max_unwrapped_cell_length=MAX_UNWRAPPED_CELL_LENGTH,
        geometry=geometry,
        palette=palette,
        compute_sparkline_points=_compute_sparkline_points,
        count_table_characters=_count_table_characters,
        describe_category=_describe_category,
        format_value=format_value,
        locate_rows=partial(_locate_rows, timeline),
    )


def _locate_rows(timeline: TimeChart | None, table: TextTable) -> list[RowLink | None]:
    """Return each row's bars, or None for a row that lies outside of `timeline`."""
    if (links := table.links) is None or timeline is None:
        return []
    firsts = timeline.times.searchsorted(links.start_times).tolist()
    lasts = (timeline.times.searchsorted(links.end_times, side="right") - 1).tolist()
    rows = zip(firsts, lasts, links.groups or [""] * len(firsts), strict=True)
    return [(first, last, group) if first <= last else None for first, last, group in rows]


def _describe_category(plot: DotPlot, row: int) -> str:
    """Return the tooltip of a dot plot's row: its category, then a line for each series."""
    lines = [plot.categories[row]]
    for series in plot.series:
        values = [array[row] for array in (series.values, *(series.ranges or ()))]
        value, *bounds = format_shares(values) if plot.is_percent else format_numbers(values, 3)
        suffix = f" ({plot.range_label}: {' to '.join(bounds)})" if bounds else ""
        lines.append(f"{series.label}: {value}{suffix}")
    return "\n".join(lines)


def _count_table_characters(table: TextTable) -> int:
    """Return the width of `table` with its long texts wrapped, which sets its printed font size."""
    character_count = 0
    for column in table.columns:
        texts = [*column.name.split(), *(cell.text for cell in column.cells)]
        character_count += min(max(map(len, texts), default=0), MAX_UNWRAPPED_CELL_LENGTH) + 2
    return character_count


def _compute_sparkline_points(values: FloatArray) -> str:
    """Return the `points` of an SVG polyline, scaled from zero to the largest value."""
    width, height = SPARKLINE_SIZE
    values = values[np.isfinite(values)]
    x = np.linspace(1, width - 1, len(values))
    y = height - 1 - (height - 2) * values / (values.max(initial=0) or 1)
    return " ".join(f"{a:.0f},{b:.1f}" for a, b in zip(x, y, strict=True))
