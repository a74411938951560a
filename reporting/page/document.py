"""A report as one HTML file that holds all its scripts, styles and data."""

from dataclasses import dataclass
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
from btpinball.reporting.files import write_atomically
from btpinball.reporting.formatting import format_cell_value, sanitize_text
from btpinball.reporting.geometry import get_series_shape, has_room_for_values
from btpinball.reporting.palette import compute_diverging_colors
from btpinball.reporting.specification import DotPlot, Report, Timeline, map_text
lazy from btpinball.reporting.page.dot_plot import create_dot_plot
lazy from btpinball.reporting.page.timeline import compute_timeline_step, create_timeline_plots

SPARKLINE_SIZE = (120, 24)


@dataclass
class EmbeddedPlots:
    """The scripts that draw the plots, and the plots' containers by the id of their block."""

    scripts: Markup
    containers: dict[int, list[Markup]]


def write_page(report: Report, path: Path) -> str:
    """Write the page of `report` to `path`, and return its text."""
    html = render_page(report)
    with write_atomically(path) as temporary:
        temporary.write_text(html, encoding="utf-8")
    return html


def render_page(report: Report) -> str:
    report = map_text(report, sanitize_text)
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["type_name"] = lambda value: type(value).__name__
    return environment.from_string(_read_asset("page.html")).render(
        report=report,
        plots=_embed_plots(report),
        style=Markup(_read_asset("page.css")),
        script=Markup(_read_asset("page.js")),
        get_id=id,
        compute_diverging_colors=compute_diverging_colors,
        compute_sparkline_points=_compute_sparkline_points,
        compute_timeline_step=lambda timeline: compute_timeline_step(timeline),  # loads Bokeh
        format_cell_value=format_cell_value,
        get_series_shape=get_series_shape,
        has_room_for_values=has_room_for_values,
    )


def _read_asset(name: str) -> str:
    return files("btpinball.reporting.page").joinpath(name).read_text(encoding="utf-8")


def _embed_plots(report: Report) -> EmbeddedPlots:
    blocks = [block for block in report.list_blocks() if isinstance(block, Timeline | DotPlot)]
    if not blocks:  # and the page needs no Bokeh
        return EmbeddedPlots(Markup(), {})
    document = Document()
    plots = {
        id(block): create_timeline_plots(block, document)
        if isinstance(block, Timeline)
        else [create_dot_plot(block)]
        for block in blocks
    }
    with document.models.freeze():  # or each root makes Bokeh traverse all the earlier ones
        for plot in chain.from_iterable(plots.values()):
            document.add_root(plot)
    script, all_containers = components(document.roots)
    library = Resources(mode="inline", components=["bokeh"], log_level="warn").render_js()
    containers = map(Markup, all_containers)
    return EmbeddedPlots(
        Markup(library + script),
        {key: [next(containers) for _ in group] for key, group in plots.items()},
    )


def _compute_sparkline_points(values: FloatArray) -> str:
    """Return the `points` of an SVG polyline, scaled from zero to the largest value."""
    width, height = SPARKLINE_SIZE
    values = values[np.isfinite(values)]
    x = np.linspace(1, width - 1, len(values))
    y = height - 1 - (height - 2) * values / (values.max(initial=0) or 1)
    return " ".join(f"{a:.0f},{b:.1f}" for a, b in zip(x, y, strict=True))
