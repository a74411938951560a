"""One symbol's rows as validated bars, oldest first."""

from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from btpinball.core.arrays import FloatArray
from btpinball.core.columns import BAR_COLUMNS, PRICE_COLUMNS
from btpinball.core.errors import DataError, MultipleSeriesError, NoPricesError, Parameter
from btpinball.core.numbers import is_number
from btpinball.core.read_options import Options, suggest_column
from btpinball.core.roles import TRADES_MESSAGE
from btpinball.core.table import Column, Integers, Mask, is_formula_text
from btpinball.core.times.dates import is_monotonic
from btpinball.core.times.time_of_day import is_all_midnight
from btpinball.core.wording import format_count
from btpinball.data.values import DECIMAL_HINT, ParsedTable

# In a file with no header, a larger share of bars outside their range shows another column order.
MAX_OUT_OF_RANGE_SHARE = 0.2


def build_bars(
    parsed: ParsedTable, rows: Integers, options: Options, notes: list[str]
) -> pd.DataFrame:
    """Return the bars in `rows`, and append to `notes` what was dropped or is doubtful."""
    roles = parsed.roles
    _check_cells(parsed, rows, notes)
    if parsed.is_file:
        rows = _drop_zero_rows(parsed, rows, notes)
        if np.isnan(parsed.numbers["close"].values)[rows].all():
            raise NoPricesError(f"there are no rows of prices under {roles['close'].name!r}")
    parsed.times.check_rows(rows)
    sorted_rows = _sort_rows(parsed, rows, notes)
    is_whole = sorted_rows is rows and len(rows) == len(parsed.is_bar)
    rows, selection = sorted_rows, slice(None) if is_whole else sorted_rows

    block = np.empty((len(parsed.numbers), len(rows)))
    for target, numbers in zip(block, parsed.numbers.values(), strict=True):
        target[:] = numbers.values[selection]
    _check_prices(parsed, dict(zip(parsed.numbers, block, strict=True)), rows, options, notes)

    renamed = {"close": roles["actual"].name} if "actual" in roles else {}
    names = _build_column_index(*(renamed.get(name, name) for name in parsed.numbers)).view()
    index = parsed.times.build_index(selection)
    index.name = "date"
    bars = pd.DataFrame(block.T, index, names, copy=False)
    if options.keep_text:
        columns = parsed.get_text_columns() | {x.name: x for x in [roles.get("symbol")] if x}
        labels = {name: convert_to_labels(column, rows) for name, column in columns.items()}
        bars = pd.concat([bars, pd.DataFrame(labels, index)], axis="columns")
    bars.attrs["source_names"] = {roles[role].name: role for role in BAR_COLUMNS if role in roles}
    return bars


def convert_to_labels(column: Column, rows: Integers) -> pd.api.extensions.ExtensionArray:
    """Return `rows` of a column that holds no measurements. A frame's column keeps its dtype."""
    if isinstance(column.source, pd.Index):
        labels: pd.api.extensions.ExtensionArray = column.source.array.take(rows)
        return labels
    texts = column.get_texts(rows)
    return pd.array(pc.if_else(pc.equal(texts, ""), None, texts), dtype="str")


@lru_cache
def _build_column_index(*names: str) -> pd.Index:
    """Return `names` as an index. Building one is a tenth of the time to read a small file."""
    return pd.Index(names)


def describe_dropped_rows(parsed: ParsedTable) -> list[str]:
    """Return a note about the rows that have content and are not bars, if there are any."""
    if parsed.is_bar.all():
        return []
    rows = np.flatnonzero(~parsed.is_bar)
    columns = {*parsed.roles.values(), *parsed.columns.values()}
    rows = rows[np.any([np.asarray(x.get_texts(rows)) != "" for x in columns], axis=0)]
    return [f"dropped {_describe_rows(parsed, rows, 'with no prices')}"] if len(rows) else []


def _describe_rows(parsed: ParsedTable, rows: Integers, description: str) -> str:
    first_row = parsed.roles["date"].describe_row(int(rows.min()))
    return f"{format_count(len(rows), 'row')} {description}, from {first_row}"


def _check_cells(parsed: ParsedTable, rows: Integers, notes: list[str]) -> None:
    """Refuse text under a price or the volume. Note it elsewhere, where it is a missing value."""
    for name, numbers in parsed.numbers.items():
        if numbers.is_invalid is None or not len(invalid_rows := rows[numbers.is_invalid[rows]]):
            continue
        column = parsed.columns[name]
        note = describe_invalid_cells(column, invalid_rows, parsed.decimal_mark)
        cell = column.describe_cell(invalid_rows[0])
        if name not in BAR_COLUMNS:
            notes.append(note)
        elif is_formula_text(column.get_text(invalid_rows[0])):
            raise DataError(f"{cell}: open the file in a spreadsheet and save it again")
        else:
            is_actual = column is parsed.roles.get("actual")
            parameter = Parameter("actual", ...) if is_actual else suggest_column(name)
            raise DataError(
                t"{cell}, which is not a valid {'number' if is_actual else name}: correct it, or "
                t"pass {parameter}"
            )


def describe_invalid_cells(column: Column, invalid_rows: Integers, mark: str) -> str:
    """Return a note about text among numbers. Refuse a number with the other decimal mark."""
    for row, text in zip(invalid_rows, column.get_texts(invalid_rows[:100]), strict=False):
        if is_number(str(text)) and not is_number(str(text), mark):
            raise DataError(
                t"{column.describe_cell(row)}, but the decimal mark is {mark!r} elsewhere: "
                t"correct the cell, or {DECIMAL_HINT}"
            )
    count = format_count(len(invalid_rows), "row")
    return f"{column.describe_cell(invalid_rows[0])}, so text there is read as missing in {count}"


def _drop_zero_rows(parsed: ParsedTable, rows: Integers, notes: list[str]) -> Integers:
    """Drop the zeros that some vendors write for a day with no trades. A spread keeps them."""
    if "low" not in parsed.roles or parsed.numbers["close"].values[rows].all():
        return rows
    prices = {x: parsed.numbers[x].values[rows] for x in PRICE_COLUMNS if x in parsed.roles}
    if (prices["low"] < 0).any():
        return rows
    is_zero: Mask = ~np.nan_to_num([*prices.values()]).any(axis=0)
    is_zero |= (prices["close"] == 0) & (prices["low"] > 0)
    if is_zero.any():
        notes.append(
            f"dropped {_describe_rows(parsed, rows[is_zero], 'with zero in place of the close')}"
        )
    return rows[~is_zero]


def _sort_rows(parsed: ParsedTable, rows: Integers, notes: list[str]) -> Integers:
    """Sort `rows` by time and drop exact repeats. Refuse different rows for one time."""
    all_instants = parsed.times.instants
    instants = all_instants[rows]
    if (instants[1:] > instants[:-1]).all():
        return rows
    _check_disorder(parsed, rows)
    rows = rows[np.argsort(instants, kind="stable")]
    is_repeat = np.diff(all_instants[rows]) == 0
    if not is_repeat.any():
        return rows
    earlier, later = rows[:-1][is_repeat], rows[1:][is_repeat]
    differs = np.zeros(len(later), bool)
    for numbers in parsed.numbers.values():
        first, second = numbers.values[earlier], numbers.values[later]
        differs |= (first != second) & ~(np.isnan(first) & np.isnan(second))
    for column in parsed.get_text_columns().values():
        differs |= np.asarray(column.get_texts(earlier)) != np.asarray(column.get_texts(later))
    if differs.any():
        date = parsed.roles["date"]
        hint = t"keep one row for each time, or name the symbols with {suggest_column('symbol')}"
        if "high" not in parsed.roles and not is_all_midnight(parsed.times.local):
            hint = t"{TRADES_MESSAGE}, or else {hint}"
        raise MultipleSeriesError(
            t"{date.describe_cell(later[differs][0])}, the time of "
            t"{date.describe_row(earlier[differs][0])}, with other values: {hint}"
        )
    notes.append(f"dropped {_describe_rows(parsed, later, 'repeating an earlier one')}")
    return rows[np.r_[True, ~is_repeat]]


def _check_disorder(parsed: ParsedTable, rows: Integers) -> None:
    """Refuse rows that are out of order only because their times were written wrongly."""
    local = parsed.times.local[rows]
    if is_monotonic(local):
        return
    times, date = pd.DatetimeIndex(local), parsed.roles["date"]
    # In another locale, a spreadsheet converts the dates that it can, and leaves the rest as text.
    month_count, day_count = np.where(times.day <= 12, times.day - times.month, 0) * [[1], [-1]]
    months = local.astype("M8[M]")
    swapped = months + month_count.astype("m8[M]") + (local - months) + day_count.astype("m8[D]")
    if is_monotonic(swapped):
        raise DataError(
            f"{date.describe_cell(rows[(month_count != 0).argmax()])}, and the rows are in order "
            "only with the day and the month exchanged wherever both are 12 or less, as a "
            "spreadsheet leaves them: export the rows again, or sort them if the dates are right"
        )
    if (times.hour.min(), times.hour.max()) == (1, 12) and is_monotonic(local.astype("M8[D]")):
        raise DataError(
            f"the times under {parsed.roles.get('time', date).name!r} are out of order, and look "
            "like a 12-hour clock: write AM or PM in each, or use a 24-hour clock"
        )


def _check_prices(
    parsed: ParsedTable,
    bars: dict[str, FloatArray],
    rows: Integers,
    options: Options,
    notes: list[str],
) -> None:
    if not (parsed.roles["close"].header or options.column_names.keys() & PRICE_COLUMNS):
        _check_column_order(bars, is_volume_named="volume" in options.column_names)
    if bars.keys() >= {"high", "low"} and (is_inverted := bars["high"] < bars["low"]).any():
        notes.append(
            f"kept {_describe_rows(parsed, rows[is_inverted], 'whose high is below the low')}"
        )


def _check_column_order(bars: dict[str, FloatArray], is_volume_named: bool) -> None:
    """Refuse roles that were assigned by position, where the values contradict them."""
    if "low" not in bars:
        return
    ends = [bars["open"], bars["close"]]
    is_out_of_range = (bars["high"] < np.maximum(*ends)) | (bars["low"] > np.minimum(*ends))
    if is_out_of_range.mean() > MAX_OUT_OF_RANGE_SHARE:
        raise DataError(
            t"there is no header, and the prices are not in the order open, high, low, close: "
            t"name each as 'column 2' and so on, with {suggest_column('close')}, or aggregate "
            t"the rows into bars if they are trades"
        )
    if "volume" in bars and not is_volume_named and len(bars) > len(BAR_COLUMNS):
        with np.errstate(all="ignore"):
            steps = np.diff(np.log([bars["close"], bars["volume"]]))
        close_steps, volume_steps = steps[:, np.isfinite(steps).all(axis=0) & (steps[0] != 0)]
        # An adjusted close has the returns of the close, and a volume does not.
        follows_close = np.abs(volume_steps - close_steps) < np.abs(close_steps) / 4
        if len(follows_close) > 1 and follows_close.mean() > 0.5:
            raise DataError(
                t"there is no header, and the column after the close looks like an adjusted "
                t"close: name the volume as 'column 7' or so, with {suggest_column('volume')}"
            )
