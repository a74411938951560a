"""A user's file or frame as a pandas frame: its actual, its columns and the panel of its rows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import pandas as pd

from btpinball.analysis.evaluation.columns import has_forecast_columns
from btpinball.core.arrays import FloatArray, convert_to_floats
from btpinball.core.columns import (
    find_column,
    format_names,
    match_name,
    match_roles,
    normalize_name,
)
from btpinball.core.errors import DataError, Parameter
from btpinball.core.frames import find_row_labels
from btpinball.core.synonyms import SYNONYMS
from btpinball.core.validation import check_count
from btpinball.data.prices import ReadOptions, SymbolBars, mask_zero_prices, open_table
from btpinball.data.sources import InputTable, collect_symbols, iterate_sources, try_reading
from btpinball.scoring.codes import RowSelection
from btpinball.scoring.evaluation.grouping import Segments
from btpinball.scoring.evaluation.labels import (
    CUTOFF_NAME,
    build_labelled_panel,
    convert_to_horizons,
    find_optional_column,
)
from btpinball.scoring.evaluation.panel import Panel

HORIZON_NAME = "horizon"
TARGET_NAMES = SYNONYMS["actual"].split()  # y, actual and the like, which need not be prices
TARGETS_BY_KEY = {"ds": "y", "unique_id": "y", "item_id": "target"}  # Nixtla's and AutoGluon's


def load_frame(
    source: object, actual: str | None, has_series: bool, has_forecasts: bool, options: ReadOptions
) -> pd.DataFrame:
    """Read prices as validated bars, and any other table as the rows that it has."""
    table = open_table(source, **options)
    names = table.column_names
    is_long = has_series or any(match_name(x, names) for x in (CUTOFF_NAME, HORIZON_NAME))
    default_actual = _find_default_actual(names)
    # Without forecasts or an actual, a table with no close may be a wide table of prices.
    has_prices = bool(options.get("columns") or options.get("symbol")) or (
        not (actual or has_forecasts or has_forecast_columns(names))
        if default_actual is None
        else not is_target_name(default_actual)
    )
    if is_long or not has_prices:
        frame = table.build_frame()
    else:
        try:
            frame = _load_symbols(table, actual)
        except DataError as error:
            try:
                frame = table.build_frame()
            except DataError:
                raise error from None
            if default_actual is None or _is_dated_prices(frame):
                raise
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"the table has two columns called {name!r}: drop or rename one")
    if frame.empty:
        raise DataError("the table has no rows")
    return frame


def _load_symbols(table: InputTable, actual: str | None) -> pd.DataFrame:
    """Return the unadjusted bars, with an index level for the symbol if there are several."""
    sources = iterate_sources(table, replace(table.options, actual=actual, keep_text=True))
    loaded = collect_symbols((source.symbol, try_reading(source.read)) for source in sources)
    frames = {x: mask_zero_prices(SymbolBars(x, bars)).bars for x, bars in loaded.items()}
    first = next(iter(frames.values()))
    if len(frames) == 1:
        return first
    indexes = match_roles(table.column_names).get("symbol")
    frame = pd.concat(frames, names=[table.column_names[indexes[0]] if indexes else "symbol"])
    frame.attrs = first.attrs
    return frame


def _is_dated_prices(frame: pd.DataFrame) -> bool:
    times = find_row_labels(frame).times
    has_dates = times is not None and times.dtype.kind not in "iu"
    return has_dates and not find_optional_column(frame, CUTOFF_NAME)


def is_target_name(name: Hashable) -> bool:
    return normalize_name(str(name)) in TARGET_NAMES


def _find_library_target(names: Sequence[Hashable]) -> str | None:
    """Return the target of a table in a library's layout, in which a price is only a feature."""
    return next((x for key, x in TARGETS_BY_KEY.items() if key in names and x in names), None)


def _find_default_actual(names: Sequence[Hashable]) -> Hashable | None:
    if target := _find_library_target(names):
        return target
    if indexes := match_roles(names).get("close"):
        return names[indexes[0]]
    return next(filter(is_target_name, names), None)


def find_actual_column(frame: pd.DataFrame, actual: str | None, has_forecasts: bool) -> Hashable:
    """Return the column that holds the outcomes."""
    if actual is not None:
        return resolve_column(frame, actual)
    names = list(frame.columns)
    if (column := _find_default_actual(names)) is None:
        raise DataError(
            t"the forecasts have no actual values to be scored against, among "
            t"{format_names(frame.columns)}: add a column called y, or name one with "
            t"{Parameter('actual', ...)}"
        )
    candidates = list(dict.fromkeys([column, *filter(is_target_name, names)]))
    is_ambiguous = len(candidates) > 1 and not _find_library_target(names)
    if is_ambiguous and (has_forecasts or has_forecast_columns(names)):
        raise DataError(
            t"the actual could be any of {format_names(candidates)}: name it with "
            t"{Parameter('actual', ...)}"
        )
    return column


def resolve_column(frame: pd.DataFrame, name: Hashable) -> Hashable:
    """Return the column or index level that a user means by `name`."""
    if name in frame.columns:
        return name
    return find_optional_column(frame, str(name)) or find_column(frame, str(name))


def get_labels(frame: pd.DataFrame, name: Hashable) -> pd.Index:
    """Return the values of a column or an index level."""
    name = resolve_column(frame, name)
    if name in frame.columns:
        labels: pd.Index = pd.Index(frame[name], copy=False)
        return labels
    return frame.index.get_level_values(str(name))


def get_numbers(frame: pd.DataFrame, name: Hashable) -> FloatArray:
    """Return a column or an index level as floats. It must have at least one number."""
    values = get_labels(frame, name)
    try:
        numbers = convert_to_floats(str(name), values.to_numpy())
    except TypeError:
        raise DataError(f"column {values.name!r} holds text, not numbers") from None
    if pd.isna(numbers[-1]) and pd.isna(numbers).all():
        raise DataError(f"column {values.name!r} is empty")
    return numbers


def build_frame_panel(
    frame: pd.DataFrame, series: Sequence[str], horizon: int | str | None, lag: int
) -> tuple[Panel, RowSelection, bool]:
    """Return the panel of `frame`, its row order, and whether anything states the horizon."""
    keys = _combine_series_keys(frame, series)
    if horizon is None:
        horizon = find_optional_column(frame, HORIZON_NAME)
    if isinstance(horizon, str):
        horizons = convert_to_horizons(f"column {horizon!r}", get_numbers(frame, horizon))
        return build_labelled_panel(frame, keys, horizons)
    if horizon is None and lag > 1 and not find_optional_column(frame, CUTOFF_NAME):
        horizon = lag
    count = None if horizon is None else check_count("horizon", horizon)
    return build_labelled_panel(frame, keys, count)


def _combine_series_keys(frame: pd.DataFrame, keys: Sequence[str]) -> pd.Index | None:
    labels = [get_labels(frame, key) for key in keys]
    if len(labels) <= 1:
        return next(iter(labels), None)
    combined = Segments.from_labels(labels)
    return pd.Index(map(format_segment, combined.index))[combined.codes]


def format_segment(labels: tuple[Hashable, ...]) -> str:
    """Return the text of a segment, given its label for each key."""
    return ", ".join("(none)" if pd.isna([x])[0] else str(x) for x in labels)
