"""Adjustment of prices for splits and dividends, and detection of unadjusted splits."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from btpinball.core.adjustment import (
    ADJUSTMENT_ROLES,
    CUMULATIVE_ROLES,
    find_adjustment_factors,
    find_adjustment_role,
    is_adjusted_name,
    scale_forecast,
)
from btpinball.core.adjustment_factors import compute_adjustment_factors
from btpinball.core.columns import (
    PRICE_COLUMNS,
    convert_to_identifier,
    get_role,
    match_roles,
)
from btpinball.core.errors import DataError, DataWarning, Parameter, issue_warning
from btpinball.data.column_units import Units, classify_units, lag_values

SPLIT_RATIOS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
SPLIT_TOLERANCE = 0.06
MIN_FALL_RATIO = 1.4  # of the previous close to the close
MAX_RISE_RATIO = 0.55  # a 2-for-3 reverse split is much rarer than a rise of 50%
MIN_SPLIT_TO_MEDIAN_MOVE = 10
MAX_LISTED_SPLITS = 3


def adjust_prices(bars: pd.DataFrame) -> pd.DataFrame:
    """Scale the prices of `bars` by the adjusted close over the close.

    Volume is divided by the same factor, which preserves the traded value. Any other column is
    scaled if it follows the unadjusted close. Adjusting the result again changes nothing.

    Parameters
    ----------
    bars : DataFrame
        Bars, oldest first, with lower-case price columns.

    Returns
    -------
    DataFrame
        The adjusted bars, or `bars` itself if it has no adjusted close.

    Raises
    ------
    DataError
        If a column follows the price and could be in either units.

    Examples
    --------
    >>> bars = pd.DataFrame({"close": [400.0, 101.0], "Adj Close": [100.0, 101.0]})
    >>> adjust_prices(bars)["close"].tolist()
    [100.0, 101.0]
    """
    adjusted, ambiguous_columns = adjust_unambiguous_columns(bars)
    if ambiguous_columns:
        raise create_ambiguity_error(ambiguous_columns[0])
    return adjusted


def adjust_unambiguous_columns(bars: pd.DataFrame) -> tuple[pd.DataFrame, list[Hashable]]:
    """Return the adjusted bars without the columns of ambiguous units, and those columns' names."""
    adjusted_column = _find_adjusted_close(bars)
    if adjusted_column is None:
        return bars, []
    close, adjusted_close = (bars[name].to_numpy(float) for name in ("close", adjusted_column))
    is_valid = (close > 0) & (adjusted_close > 0) & np.isfinite(close) & np.isfinite(adjusted_close)
    if not is_valid.any() or (close == adjusted_close)[is_valid].all():
        return bars, []
    factor = compute_adjustment_factors(close, adjusted_close)
    result = bars.copy()
    ambiguous_columns: list[Hashable] = []
    for name in bars.select_dtypes("number").columns.drop([adjusted_column]):
        values = bars[name].to_numpy(float)
        match classify_units(name, values, close, factor):
            case Units.UNADJUSTED:
                # Dividing first keeps a price that equals the close equal to the adjusted close.
                ratio = np.divide(values, close, out=np.ones_like(close), where=is_valid)
                result[name] = np.where(is_valid, ratio * adjusted_close, values * factor)
            case Units.UNADJUSTED_PREVIOUS_BAR:
                result[name] = values * lag_values(factor)
            case Units.AMBIGUOUS:
                ambiguous_columns.append(name)
    if "volume" in bars:
        result["volume"] = bars["volume"] / factor
    return result.drop(columns=ambiguous_columns), ambiguous_columns


def create_ambiguity_error(column: Hashable) -> DataError:
    return DataError(
        t"column {column!r} could be in the units of the close or of the adjusted close: if it is "
        t"unadjusted, pass {Parameter('adjust', False)}; if it is adjusted, start its heading "
        t"with 'adj'"
    )


def warn_of_split_gaps(bars: pd.DataFrame, name: str | None = None) -> None:
    """Issue a `DataWarning` if `describe_split_gaps` finds any. `name` identifies the series."""
    if description := describe_split_gaps(bars):
        issue_warning(DataWarning(f"{name}: {description}" if name else description))


def describe_split_gaps(bars: pd.DataFrame) -> str | None:
    """Name the gaps that look like splits. Return None if none does, or with an adjusted close."""
    if "close" not in bars:
        return None
    close = bars["close"].to_numpy(float)
    rows = np.flatnonzero((close > 0) & (close < np.inf))
    if (close < 0).any() or len(rows) < 3:  # returns and spreads do not split
        return None
    close = close[rows]
    ratios = close[:-1] / close[1:]
    candidates = np.flatnonzero((ratios > MIN_FALL_RATIO) | (ratios < MAX_RISE_RATIO))
    if not len(candidates) or _find_adjusted_close(bars) is not None:
        return None
    min_gap = MIN_SPLIT_TO_MEDIAN_MOVE * np.median(np.abs(np.log(ratios)))
    opens = bars["open"].to_numpy(float)[rows] if "open" in bars else close
    gaps = np.log(close[candidates] / np.where(opens > 0, opens, close)[candidates + 1])
    distances = np.abs(np.abs(gaps)[:, None] - np.log(SPLIT_RATIOS))
    is_split = (distances.min(axis=1) < SPLIT_TOLERANCE) & (np.abs(gaps) > min_gap)
    descriptions = [
        _describe_split(
            bars.index[rows[candidates[index] + 1]], gaps[index], distances[index].argmin()
        )
        for index in np.flatnonzero(is_split)[:MAX_LISTED_SPLITS]
    ]
    if not descriptions:
        return None
    if unlisted_count := is_split.sum() - len(descriptions):
        descriptions.append(f"and {unlisted_count:,} more")
    return (
        f"a price gap looks like a split ({', '.join(descriptions)}), and counts as a real move: "
        "use adjusted prices, or add an 'Adj Close' column"
    )


def _describe_split(label: Hashable, gap: float, ratio_index: int) -> str:
    new_shares, old_shares = float(SPLIT_RATIOS[ratio_index]).as_integer_ratio()
    if gap < 0:
        new_shares, old_shares = old_shares, new_shares
    is_date = isinstance(label, pd.Timestamp) and label == label.normalize()
    return f"{new_shares}-for-{old_shares} on {f'{label:%Y-%m-%d}' if is_date else label}"


def _find_adjusted_close(bars: pd.DataFrame) -> Hashable | None:
    indexes = match_roles(list(bars.columns)).get("adjusted_close")
    if not indexes or "close" not in bars or bars.dtypes.iloc[indexes[0]].kind not in "fiu":
        return None
    return bars.columns[indexes[0]] if bars.iloc[:, indexes[0]].notna().any() else None


@dataclass(frozen=True)
class SymbolBars:
    """One symbol's validated bars, adjusted unless `adjust=False`.

    Attributes
    ----------
    bars : DataFrame
        Oldest first: the columns of `BAR_COLUMNS` that the source has, then its further columns
        under their own names.
    undeclared_columns : tuple of str
        Further columns that were not scaled, and may be in the units of the traded price.
    can_have_splits : bool
        Whether adjustment was requested and the source states none that covers every split.
    """

    symbol: str
    bars: pd.DataFrame
    undeclared_columns: tuple[str, ...] = ()
    can_have_splits: bool = False


def adjust_bars(
    symbol: str,
    bars: pd.DataFrame,
    price_columns: Sequence[str] | None,
    actual: str = "close",
    forecasts: Sequence[str] = (),
) -> SymbolBars:
    """Apply the adjustment that `bars` states to its prices, its volume and `price_columns`.

    The columns `forecasts` are in the units of the column `actual`.
    """
    role = find_adjustment_role(bars) if "close" in bars else None
    can_have_splits = role not in CUMULATIVE_ROLES
    factors = find_adjustment_factors(bars) if role else None
    if factors is None or (factors == 1).all():
        return SymbolBars(symbol, bars, (), can_have_splits)
    declared = set(map(convert_to_identifier, price_columns or ()))
    numeric = {name: bars[name].to_numpy() for name in bars.select_dtypes("number")}
    scaled = [x for x in numeric if x in PRICE_COLUMNS or convert_to_identifier(x) in declared]
    columns = {name: numeric[name] * factors for name in scaled}
    if role == "adjusted_close":
        # A price that equals the close must equal the adjusted close, without rounding error.
        stated = bars.iloc[:, match_roles(bars.columns.tolist())[role][0]].to_numpy()
        close = np.where(stated / factors > 0, stated, columns["close"])
        for name in scaled:
            is_close = (numeric[name] == numeric["close"]) & (numeric["close"] > 0)
            columns[name] = np.where(is_close, close, columns[name])
    if "volume" in numeric:
        columns["volume"] = numeric["volume"] / factors
    further = [x for x in numeric if x not in columns and get_role(x) not in ADJUSTMENT_ROLES]
    if actual in scaled:
        columns |= {x: scale_forecast(x, numeric[x], factors) for x in forecasts if x in further}
    undeclared = [x for x in further if not (is_adjusted_name(x) or x in (actual, *forecasts))]
    adjusted = pd.DataFrame({name: columns.get(name, bars[name]) for name in bars}, bars.index)
    adjusted.attrs = bars.attrs
    return SymbolBars(
        symbol, adjusted, tuple(undeclared) if price_columns is None else (), can_have_splits
    )


def create_undeclared_error(column: str) -> DataError:
    """Return the error for reading one of `SymbolBars.undeclared_columns`."""
    return DataError(
        t"the prices were adjusted, and the units of column {column!r} are unknown: pass "
        t"{Parameter('price_columns', [column])} if it is in the units of the traded price, or "
        t"{Parameter('price_columns', [])} to leave every further column as it is"
    )
