"""The actual values: their adjustment for splits, and whether they are levels or returns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from btpinball.analysis.evaluation.loading import get_numbers, is_target_name, resolve_column
from btpinball.core.adjustment import ADJUSTMENT_ROLES
from btpinball.core.arrays import FloatArray
from btpinball.core.columns import PRICE_COLUMNS, convert_to_identifier, match_roles
from btpinball.core.errors import DataError, Message, Parameter
from btpinball.data.adjustment import adjust_bars
from btpinball.data.gaps import warn_of_split_gaps
from btpinball.scoring.codes import RowSelection
from btpinball.scoring.evaluation.baseline import (
    MoveScale,
    create_move_scale,
    find_cutoff_values,
    has_price_levels,
)
from btpinball.scoring.evaluation.panel import Panel


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The actual column, and the prices beside it, in the order of `panel`."""

    panel: Panel
    name: str
    values: FloatArray
    role: str | None  # such as "close", if the column's name is that of a price
    is_price: bool  # whether it has such a role, or is one of `price_columns`
    returns: bool | None  # the user's argument
    prices: dict[str, FloatArray]  # adjusted, by role
    factors: FloatArray | None  # by which `values` was adjusted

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

    def create_move_scale(self, purpose: str, origins: FloatArray | None = None) -> MoveScale:
        """Return the scale of moves from `origins`, which default to the actuals at the cutoffs."""
        if self.ambiguity:
            raise DataError(f"{purpose} depends on the kind of actual: ", self.ambiguity)
        if not self.is_level:
            return MoveScale()
        if origins is None:
            origins = find_cutoff_values(self.panel, self.values)
        return create_move_scale(origins, self.is_price)


def load_outcomes(
    frame: pd.DataFrame,
    panel: Panel,
    order: RowSelection,
    column: Hashable,
    *,
    returns: bool | None,
    adjust: bool,
    price_columns: Sequence[str],
) -> Outcomes:
    """Read `column` of `frame`. If it is a traded price, adjust each series as the table states."""
    roles = {
        role: frame.columns[indexes[0]]
        for role, indexes in match_roles(list(frame.columns)).items()
        if role in (*PRICE_COLUMNS, *ADJUSTMENT_ROLES)
        and frame.dtypes.iloc[indexes[0]].kind in "fiu"
    }
    role = next((x for x in roles if roles[x] == column and not is_target_name(column)), None)
    declared = {convert_to_identifier(resolve_column(frame, x)) for x in price_columns}
    is_price = role is not None or convert_to_identifier(column) in declared
    values, factors = get_numbers(frame, column)[order], None
    prices = {x: frame[roles[x]].to_numpy(float, na_value=np.nan)[order] for x in roles if is_price}
    if adjust and "close" in prices:
        rows = panel.nearest_rows  # a series is adjusted once, whatever its horizons
        columns = {x if x in PRICE_COLUMNS else roles[x]: prices[x][rows] for x in prices}
        bars = pd.DataFrame(columns, panel.times[panel.time_codes[rows]], copy=False)
        parts = []
        for name, (_, part) in zip(
            panel.series_names, bars.groupby(panel.series_codes[rows]), strict=True
        ):
            parts.append(adjust_bars(str(name or column), part, []))
            warn_of_split_gaps(parts[-1])
        if any(part.factors is not None for part in parts):
            indexes = panel.observation_codes[rows].searchsorted(panel.observation_codes)
            factors = np.concatenate(
                [np.ones(len(x.bars)) if x.factors is None else x.factors for x in parts]
            )[indexes]
            bars = pd.concat(part.bars for part in parts)
            prices = {x: bars[x].to_numpy()[indexes] for x in PRICE_COLUMNS if x in prices}
            if role == "adjusted_close":  # it and its forecasts are in adjusted units already
                factors = None
            else:
                values = prices[role] if role in prices else values * factors
    return Outcomes(panel, str(column), values, role, is_price, returns, prices, factors)
