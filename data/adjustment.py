"""One symbol's bars, adjusted for the splits and dividends that their columns state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from btpinball.core.adjustment import (
    ADJUSTMENT_ROLES,
    find_adjustment,
    is_adjusted_name,
    scale_forecast,
)
from btpinball.core.arrays import FloatArray
from btpinball.core.columns import PRICE_COLUMNS, convert_to_identifier, get_role
from btpinball.core.errors import DataError, Parameter

type GapPolicy = Literal["ignore", "warn", "refuse"]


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
    gap_policy : {"ignore", "warn", "refuse"}
        What a gap of a whole ratio gets: nothing with `adjust=False`, and only a warning where
        the source states a complete adjustment.
    factors : ndarray or None
        What the prices of each loaded row were multiplied by, if any changed.
    """

    symbol: str
    bars: pd.DataFrame
    undeclared_columns: tuple[str, ...] = ()
    gap_policy: GapPolicy = "ignore"
    factors: FloatArray | None = None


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
    adjustment = find_adjustment(bars)
    gap_policy: GapPolicy = "warn" if adjustment and adjustment.is_complete else "refuse"
    if adjustment is None or (adjustment.factors == 1).all():
        return SymbolBars(symbol, bars, (), gap_policy)
    factors = adjustment.factors
    numbers = bars.select_dtypes("float")
    traded = dict(zip(numbers.columns.tolist(), numbers.to_numpy().T, strict=True))
    declared = set(map(convert_to_identifier, () if price_columns is None else price_columns))
    scaled = [x for x in traded if x in PRICE_COLUMNS or convert_to_identifier(x) in declared]
    columns = {name: traded[name] * factors for name in scaled}
    # A price that equals the close must equal the adjusted close, without rounding error.
    is_exact = (adjustment.close > 0) & np.isfinite(adjustment.close) & (traded["close"] > 0)
    for name in scaled:
        is_close = is_exact & (traded[name] == traded["close"])
        columns[name] = np.where(is_close, adjustment.close, columns[name])
    if "volume" in traded:
        columns["volume"] = traded["volume"] / factors  # this preserves the traded value
    further = [x for x in traded if x not in columns and get_role(x) not in ADJUSTMENT_ROLES]
    undeclared = [x for x in further if price_columns is None and not is_adjusted_name(x)]
    if actual in scaled:
        own_forecasts = [x for x in forecasts if x in further]
        columns |= {name: scale_forecast(name, traded[name], factors) for name in own_forecasts}
    elif actual in undeclared and set(forecasts) & set(scaled):
        raise create_undeclared_error(actual)
    block = np.array([*(traded | columns).values()])
    adjusted = pd.DataFrame(block.T, bars.index, numbers.columns, copy=False)
    if len(traded) < bars.shape[1]:
        adjusted = pd.concat([adjusted, bars.drop(columns=numbers.columns)], axis="columns")
    adjusted.attrs = bars.attrs
    undeclared = [x for x in undeclared if x != actual and x not in forecasts]
    return SymbolBars(symbol, adjusted, tuple(undeclared), gap_policy, factors)


def create_undeclared_error(column: str) -> DataError:
    """Return the error for reading one of `SymbolBars.undeclared_columns`."""
    return DataError(
        t"the prices were adjusted, and the units of column {column!r} are unknown: pass "
        t"{Parameter('price_columns', [column])} if it is in the units of the traded price, or "
        t"{Parameter('price_columns', [])} to leave every further column as it is"
    )
