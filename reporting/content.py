"""The part of a report that each output shows. No renderer selects or omits anything itself."""

from dataclasses import replace
from typing import Literal

import pandas as pd

from btpinball.core.errors import Message, Parameter, ParameterError
from btpinball.core.times import locate_date_range
from btpinball.reporting.downsampling import select_bars
from btpinball.reporting.formatting import describe_period, sanitize_text
from btpinball.reporting.model import Block, Callout, Report, Section, TextTable, map_text

MAX_FIGURE_ROW_COUNT = 40  # Of a table's rows, and of a section's blocks.

type Output = Literal["terminal", "figure", "page"]


def select_content(report: Report, output: Output) -> Report:
    """Return `report` with all that `output` shows in `blocks`, and with printable text."""
    sections = [
        Section(section.title, section.description, blocks)
        for section in report.sections
        if (blocks := _select_blocks(section, output))
    ]
    content = replace(report, settings=[*filter(None, report.settings)], sections=sections)
    if output != "terminal":
        notes = [Callout(warning, "caution", "Note") for warning in report.warnings]
        content.findings = report.findings + notes
        _limit_timeline(content)

    def render_text(text: str | Message) -> str:
        return sanitize_text(Message(text).render(report.format_parameter))

    return map_text(content, render_text)


def _select_blocks(section: Section, output: Output) -> list[Block]:
    blocks = [*section.blocks]
    if output == "figure" and (omitted_count := len(blocks) - MAX_FIGURE_ROW_COUNT) > 0:
        blocks[MAX_FIGURE_ROW_COUNT:] = [Callout(f"A page has {omitted_count:,} more.")]
    if output != "terminal":
        blocks += section.build_graphics()
    if output == "page":
        blocks += section.build_details()
    return [
        _limit_table(block, output) if isinstance(block, TextTable) else block for block in blocks
    ]


def _limit_table(table: TextTable, output: Output) -> TextTable:
    row_count = len(table.columns[0].cells)
    if output != "page":
        row_count = min(row_count, table.brief_row_count)
    if output == "figure":
        row_count = min(row_count, MAX_FIGURE_ROW_COUNT)
    columns = [
        replace(column, cells=column.cells[:row_count])
        for column in table.columns
        if output == "page" or not column.is_page_only
    ]
    caption = table.caption
    if row_count < table.total_row_count:
        caption = f"The first {row_count:,} of {table.total_row_count:,} rows. {caption}".strip()
    return replace(table, columns=columns, caption=caption)


def _limit_timeline(content: Report) -> None:
    """Keep the timeline's bars from `content.start` to `content.end`, and state that range."""
    timeline = content.find_timeline()
    has_dates = timeline is not None and isinstance(timeline.times, pd.DatetimeIndex)
    if not has_dates and (content.start, content.end) != (None, None):
        raise ParameterError(
            t"this result has no dates to select with {Parameter('start')} or {Parameter('end')}"
        )
    if timeline is None:
        return
    bars = slice(0, len(timeline.times))
    if has_dates:
        bars = locate_date_range(pd.DatetimeIndex(timeline.times), content.start, content.end)
    if content.start is None and timeline.default_start < bars.stop:
        bars = slice(timeline.default_start, bars.stop)
    if (bars.start, bars.stop) != (timeline.default_start, len(timeline.times)):
        content.settings.append(f"the chart shows {describe_period(timeline.times[bars])}")
    timeline.times = timeline.times[bars]
    for panel in timeline.panels:
        panel.layers = [select_bars(layer, bars) for layer in panel.layers]
