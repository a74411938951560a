"""The layout of a result, as plain data. The terminal, the figure and the page all render it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Literal, cast

import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.core.errors import Message, Parameter
from btpinball.core.times import DateLike

type CurveStyle = Literal["solid", "dashed", "area", "bars", "dots"]
type Status = Literal["good", "caution", "bad", "neutral"]


@dataclass
class Curve:
    """A value for each bar. An area or bars extend from zero to the value."""

    label: str
    values: FloatArray
    color: str
    style: CurveStyle = "solid"


@dataclass
class Band:
    """A filled range for each bar, with a line at its median."""

    label: str
    lower: FloatArray
    median: FloatArray
    upper: FloatArray
    color: str


@dataclass
class Candles:
    """Prices, drawn as a line of closes until few enough are in view. NaN where no bar exists."""

    label: str
    open: FloatArray
    high: FloatArray
    low: FloatArray
    close: FloatArray
    is_connected: bool = False  # Whether the line of closes continues across NaN.


@dataclass
class Markers:
    """Events, such as fills or breaches. `values` is NaN on the bars that have none."""

    label: str
    values: FloatArray
    color: str
    style: str  # "up" or "down", the direction of a triangle.


@dataclass
class Shading:
    """A background on the bars where `values` is 1."""

    label: str
    values: FloatArray
    color: str


@dataclass
class HoverValues:
    """Values that only a page's tooltip shows."""

    label: str
    values: FloatArray
    is_percent: bool


type Layer = Curve | Band | Candles | Markers | Shading | HoverValues


@dataclass
class Subplot:
    """Layers over one y axis."""

    title: str
    layers: list[Layer] = field(default_factory=list)
    guides: Sequence[float] = ()
    is_percent: bool = False
    height: float = 1.0  # In units of an indicator's panel.
    limits: tuple[float, float] | None = None  # None scales the axis to the bars in view.
    group: str = ""  # The symbol or the model. The panels of one group share a tooltip.


@dataclass
class TimeChart:
    """Panels over one x axis that counts bars. A report has at most one timeline."""

    times: pd.Index
    panels: list[Subplot]
    default_start: int = 0  # The index of the first bar to draw when `Report.start` is None.


@dataclass
class DotSeries:
    label: str
    values: FloatArray
    color: str
    ranges: tuple[FloatArray, FloatArray] | None = None  # The expected range of each value.


@dataclass
class DotPlot:
    """A row for each category, with a dot for each series."""

    title: str
    categories: list[str]
    series: list[DotSeries]
    axis_label: str
    guide: float
    is_percent: bool
    range_label: str = ""
    limits: tuple[float, float] | None = None  # A dot beyond them becomes an arrow at the edge.


@dataclass
class HeatMap:
    """A grid of values. `center` is white, and `extent` away from it is the full color."""

    title: str
    row_title: str
    column_title: str
    row_labels: list[str]
    column_labels: list[str]
    values: FloatArray
    format_spec: str
    center: float = 0.0
    extent: float = 0.0
    is_lower_better: bool = False
    highlighted_cell: tuple[int, int] | None = None


@dataclass
class Cell:
    """A table's cell. A page sorts by `number`, where there is one."""

    text: str
    number: float | None = None
    status: Status = "neutral"
    sparkline: FloatArray | None = None


@dataclass
class TextColumn:
    name: str
    cells: list[Cell]
    is_numeric: bool = False
    is_page_only: bool = False


@dataclass
class RowLinks:
    """For each row of a table: its first and last time on the chart, and its `Subplot.group`."""

    start_times: pd.Index
    end_times: pd.Index
    groups: list[str] | None = None


@dataclass
class TextTable:
    columns: list[TextColumn]
    total_row_count: int  # Includes the rows that were left out of `columns`.
    caption: str = ""
    brief_row_count: int = 20  # The most rows that the terminal and the figure show.
    links: RowLinks | None = None

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


@dataclass
class Callout:
    """A conclusion or a warning, in sentences."""

    text: str | Message
    status: Status = "neutral"
    subject: str = ""


type Graphic = TimeChart | DotPlot | HeatMap
type Block = Graphic | TextTable | Callout


@dataclass
class Section:
    """A title and its content.

    Every output shows `blocks`. The figure and the page add the result of `build_graphics`, and
    the page adds `description` and the result of `build_details`. Those two are functions, so that
    an output does not compute what it omits.
    """

    title: str
    description: str = ""
    blocks: list[Block] = field(default_factory=list)
    build_graphics: Callable[[], Sequence[Graphic]] = list
    build_details: Callable[[], Sequence[Block]] = list


@dataclass
class Report:
    title: str
    settings: list[str]  # The period, the costs and the parameters.
    findings: list[Callout]  # The conclusions, which lead every output.
    sections: list[Section]
    warnings: Sequence[str | Message] = ()  # A command prints them on stderr, not in its text.
    loss_definition: str = (
        "“The loss” is the quantile (pinball) loss: by default, how far recent closes were from "
        "their opens, so it measures turbulence and is not money lost."
    )
    start: DateLike | None = None
    end: DateLike | None = None
    format_parameter: Callable[[Parameter], str] = str

    def list_blocks(self) -> list[Block]:
        return [block for section in self.sections for block in section.blocks]

    def find_timeline(self) -> TimeChart | None:
        return next((x for x in self.list_blocks() if isinstance(x, TimeChart)), None)


def map_text[T](node: T, function: Callable[[str | Message], str]) -> T:
    """Return a copy of a part of a report, with `function` applied to all its text."""
    result: object = node
    if isinstance(node, str | Message):
        result = function(node)
    elif isinstance(node, list):
        result = [map_text(item, function) for item in node]
    elif is_dataclass(node) and not isinstance(node, type):
        result = replace(node, **{name: map_text(x, function) for name, x in vars(node).items()})
    return cast(T, result)
