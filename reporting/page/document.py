"""A report as one HTML file that holds all its scripts, styles and data."""

from importlib.resources import files
from itertools import chain
from pathlib import Path

import jinja2
import numpy as np
from markupsafe import Markup
lazy from bokeh.document import Document
lazy from bokeh.embed import components
lazy from bokeh.resources import Resources

from btpinball.core.arrays import FloatArray
from btpinball.core.errors import Message, Parameter
from btpinball.reporting.content import select_content
from btpinball.reporting.files import write_atomically
from btpinball.reporting.formatting import format_value
from btpinball.reporting.geometry import get_series_shape, has_cell_labels, list_legend_layers
from btpinball.reporting.model import DotPlot, Report, Table, Timeline
from btpinball.reporting.palette import STATUS_COLORS, compute_color_scale, compute_heat_map_colors
lazy from btpinball.reporting.page.dot_plot import create_dot_plot
lazy from btpinball.reporting.page.timeline import TimelineBuilder

SCRIPT_NAMES = ("tooltips.js", "timeline.js", "tables.js")
SPARKLINE_SIZE = (120, 24)
MAX_UNFILTERED_ROW_COUNT = 15
MAX_UNWRAPPED_CELL_LENGTH = 24
DOWNSAMPLING_ADVICE = Message(
    t"For every bar, write the page again with {Parameter('start')} and {Parameter('end')}."
)

type RowLink = tuple[int, int, str]  # The indexes of the first and last bar, and a panel group.


def write_page(report: Report, path: Path) -> str:
    """Write the page of `report` to `path`, and return its text."""
    html = render_page(report)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")
    return html


def render_page(report: Report) -> str:
    content = select_content(report, "page")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["type_name"] = lambda value: type(value).__name__
    return environment.from_string(_read_asset("page.html")).render(
        report=content,
        plots=EmbeddedPlots(content),
        style=Markup(_read_asset("page.css")),
        script=Markup("\n".join(map(_read_asset, SCRIPT_NAMES))),
        downsampling_advice=DOWNSAMPLING_ADVICE.render(report.format_parameter),
        max_unfiltered_row_count=MAX_UNFILTERED_ROW_COUNT,
        max_unwrapped_cell_length=MAX_UNWRAPPED_CELL_LENGTH,
        status_colors=STATUS_COLORS,
        get_id=id,
        compute_color_scale=compute_color_scale,
        compute_heat_map_colors=compute_heat_map_colors,
        compute_sparkline_points=_compute_sparkline_points,
        count_table_characters=_count_table_characters,
        format_value=format_value,
        get_series_shape=get_series_shape,
        has_cell_labels=has_cell_labels,
        list_legend_layers=list_legend_layers,
    )


class EmbeddedPlots:
    """The Bokeh plots of a report: their scripts, and by the id of each block its HTML."""

    def __init__(self, content: Report) -> None:
        self.scripts = Markup()
        self.containers: dict[int, list[Markup]] = {}
        self.links: dict[int, list[RowLink | None]] = {}
        self.stored_bar_count = 0
        blocks = content.list_blocks()
        if not any(isinstance(block, Timeline | DotPlot) for block in blocks):
            return  # The page needs no Bokeh.
        document = Document()
        plots = {id(x): [create_dot_plot(x)] for x in blocks if isinstance(x, DotPlot)}
        for timeline in (block for block in blocks if isinstance(block, Timeline)):
            self.links = {id(x): _locate_rows(x, timeline) for x in blocks if isinstance(x, Table)}
            links = filter(None, chain.from_iterable(self.links.values()))
            builder = TimelineBuilder(timeline, [index for link in links for index in link[:2]])
            builder.connect_document(document)
            plots[id(timeline)], self.stored_bar_count = builder.plots, builder.stored_bar_count
        with document.models.freeze():  # Otherwise each root makes Bokeh visit all earlier ones.
            for plot in chain.from_iterable(plots.values()):
                document.add_root(plot)
        script, all_containers = components(document.roots)
        library = Resources(mode="inline", components=["bokeh"], log_level="warn").render_js()
        containers = map(Markup, all_containers)
        self.scripts = Markup(library + script)
        self.containers = {key: [next(containers) for _ in group] for key, group in plots.items()}


def _read_asset(name: str) -> str:
    return files("btpinball.reporting.page").joinpath(name).read_text(encoding="utf-8")


def _locate_rows(table: Table, timeline: Timeline) -> list[RowLink | None]:
    """Return each row's bars, or None for a row that lies outside of `timeline`."""
    if (links := table.links) is None:
        return []
    firsts = timeline.times.searchsorted(links.start_times).tolist()
    lasts = (timeline.times.searchsorted(links.end_times, side="right") - 1).tolist()
    rows = zip(firsts, lasts, links.groups or [""] * len(firsts), strict=True)
    return [(first, last, group) if first <= last else None for first, last, group in rows]


def _count_table_characters(table: Table) -> int:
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
