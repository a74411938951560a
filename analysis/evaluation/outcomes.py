"""The actual values: their adjustment for splits, and whether they are levels or returns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.loading import get_numbers, is_target_name
from btpinball.core.adjustment import ADJUSTMENT_ROLES, find_adjustment_factors
from btpinball.core.arrays import FloatArray
from btpinball.core.columns import PRICE_COLUMNS, convert_to_identifier, match_roles
from btpinball.core.errors import DataError, Message, Parameter
from btpinball.data.adjustment import adjust_bars
from btpinball.data.gaps import warn_of_split_gaps
from btpinball.scoring.evaluation.baseline import MoveScale, create_move_scale, has_price_levels
from btpinball.scoring.evaluation.panel import Panel, RowSelection


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The actual column, and the prices beside it, in the order of `panel`."""

    panel: Panel
    name: str
    values: FloatArray
    role: str | None  # such as "close", if the column's name is that of a price
    is_price: bool  # whether it has such a role, or is one of `price_columns`
    returns: bool | None  # the user's argument
    prices: dict[str, FloatArray]  # by role
    factors: FloatArray | None  # by which `values` and `prices` were adjusted

    @property
    def is_level(self) -> bool:
        """Whether a move is measured from the last known value. The values never decide that."""
        return self.is_price if self.returns is None else not self.returns

    @cached_property
    def ambiguity(self) -> Message | None:
        """The remedy, if nothing says that the actual is a level and its values look like one."""
        if self.returns is None and not self.is_price and has_price_levels(self.panel, self.values):
            return self.describe_returns_option()
        return None

    def describe_returns_option(self) -> Message:
        return Message(
            t"pass {Parameter('returns', False)} if {self.name} is a level such as a price, or "
            t"{Parameter('returns', True)} if it is a return or another stationary value"
        )

    def create_move_scale(self, purpose: str, bar_count: int | None = None) -> MoveScale:
        """Return the scale of moves over `bar_count` bars, or over each row's horizon."""
        if self.ambiguity:
            raise DataError(f"{purpose} depends on the kind of actual: ", self.ambiguity)
        if not self.is_level:
            return MoveScale()
        origins = self.panel.get_earlier_values(self.values, bar_count or self.panel.horizons)
        return create_move_scale(origins, self.is_price)


def load_outcomes(
    frame: pd.DataFrame,
    panel: Panel,
    order: RowSelection,
    column: Hashable,
    *,
    returns: bool | None,
    adjust: bool,
    price_columns: Sequence[str] | None,
) -> Outcomes:
    """Read `column` of `frame`. If it is a traded price, adjust each series as the table states."""
    roles = {
        role: frame.columns[indexes[0]]
        for role, indexes in match_roles(list(frame.columns)).items()
        if role in (*PRICE_COLUMNS, *ADJUSTMENT_ROLES)
        and frame.dtypes.iloc[indexes[0]].kind in "fiu"
    }
    role = next((x for x in roles if roles[x] == column and not is_target_name(column)), None)
    declared = set(map(convert_to_identifier, price_columns or ()))
    is_price = role is not None or convert_to_identifier(column) in declared
    values, factors = get_numbers(frame, column)[order], None
    prices = {x: frame[roles[x]].to_numpy(float, na_value=np.nan)[order] for x in roles if is_price}
    if adjust and "close" in prices and role != "adjusted_close":
        names = {x: x if x in PRICE_COLUMNS else roles[x] for x in roles}
        bars = pd.DataFrame({names[x]: prices[x] for x in prices}, copy=False)
        bars.index = panel.times[panel.time_codes]
        adjusted, factors = _adjust_sequences(bars, panel)
        if factors is not None:
            prices = {x: adjusted[x].to_numpy() for x in PRICE_COLUMNS if x in prices}
            values = prices[role] if role else values * factors
    return Outcomes(panel, str(column), values, role, is_price, returns, prices, factors)


def _adjust_sequences(bars: pd.DataFrame, panel: Panel) -> tuple[pd.DataFrame, FloatArray | None]:
    """Return the adjusted `bars` and their factors, which are None if no price changes."""
    parts, factors = [], np.ones(len(panel))
    for rows in panel.iterate_sequences():
        symbol = str(panel.series_names[panel.series_codes[rows.start]]) or "close"
        loaded = adjust_bars(symbol, bars.iloc[rows], [])
        warn_of_split_gaps(loaded)
        parts.append(loaded.bars)
        if (stated := find_adjustment_factors(bars.iloc[rows])) is not None:
            factors[rows] = stated
    return (bars, None) if (factors == 1).all() else (pd.concat(parts), factors)
