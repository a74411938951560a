"""The factors that convert traded prices to prices adjusted for splits and dividends."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.core.columns import match_roles, normalize_name
from btpinball.core.errors import DataError, Parameter

# The roles of the columns that state an adjustment, most preferred first.
CUMULATIVE_ROLES = ("adjusted_close", "adjustment_factor", "adjustment_divisor")
ADJUSTMENT_ROLES = (*CUMULATIVE_ROLES, "split_ratio")
# A larger step in the logarithm of the factor is a split, and a smaller one a dividend.
MIN_SPLIT_STEP = np.log(1.2)
# A gap matches a stated split if it differs from it by less than this share, in logarithms.
MAX_SPLIT_ERROR = 1 / 3


class Adjustment(NamedTuple):
    """The column that states an adjustment, and the factor of each row's prices."""

    role: str
    stated: FloatArray
    factors: FloatArray


def find_adjustment_factors(frame: pd.DataFrame) -> FloatArray | None:
    """Return the factor by which to multiply each row's prices, or None if `frame` states none.

    >>> find_adjustment_factors(pd.DataFrame({"close": [400, 101], "Split Ratio": [1, 4]}))
    array([0.25, 1.  ])
    """
    adjustment = find_adjustment(frame)
    return None if adjustment is None else adjustment.factors


def find_adjustment(frame: pd.DataFrame) -> Adjustment | None:
    """Return the most preferred adjustment that `frame`, one series, oldest first, states."""
    roles = match_roles(frame.columns.tolist())
    for role in (x for x in ADJUSTMENT_ROLES if x in roles and "close" in roles):
        column = frame.iloc[:, roles[role][0]]
        if column.dtype.kind in "fiu":
            stated = column.to_numpy(np.float64, na_value=np.nan)
            if not np.isnan(stated).all():
                return Adjustment(role, stated, _compute_factors(frame, roles, role, stated))
    return None


def _compute_factors(
    frame: pd.DataFrame, roles: dict[str, list[int]], role: str, stated: FloatArray
) -> FloatArray:
    close = _get_floats(frame, roles["close"][0])
    name = frame.columns[roles[role][0]]
    if role != "split_ratio" and (is_invalid := (stated <= 0) & (close > 0)).any():
        raise DataError(
            t"column {name!r} must be positive to adjust the prices, got {stated[is_invalid][0]:g} "
            t"at {frame.index[is_invalid][0]}: correct it, or pass "
            t"{Parameter('adjust', False)}"
        )
    if role == "adjusted_close":
        return _fill_factors(close, stated)
    gaps = compute_gaps(close, _get_floats(frame, roles.get("open", roles["close"])[0]))
    if role == "split_ratio":
        return _accumulate_splits(stated, gaps)
    with np.errstate(all="ignore"):
        stated = np.where(stated > 0, stated if role == "adjustment_factor" else 1 / stated, np.nan)
    factors = np.where(np.isnan(stated), _fill_factors(close, close * stated), stated)
    steps = np.diff(np.log(factors), prepend=np.log(factors[0]))
    is_contradicted = (np.abs(steps) > MIN_SPLIT_STEP) & (np.abs(gaps - steps) > np.abs(gaps))
    if is_contradicted.any():
        raise DataError(
            t"applying column {name!r} would add a price jump at "
            t"{frame.index[is_contradicted][0]}: pass {Parameter('adjust', False)} if the "
            t"prices are already adjusted, or else add an 'Adj Close' column"
        )
    return factors


def compute_gaps(close: FloatArray, opens: FloatArray) -> FloatArray:
    """Return the logarithm of the last positive close over each open, or NaN if there is none."""
    is_valid = (close > 0) & (close < np.inf)
    if not is_valid.all():
        close = np.where(is_valid, close, np.nan)
    opens = np.where((opens > 0) & (opens < np.inf), opens, close)
    last_close = close if is_valid.all() else pd.Series(close).ffill().to_numpy()
    gaps = np.full(len(close), np.nan)
    gaps[1:] = np.log(last_close[:-1] / opens[1:])
    return gaps


def is_adjusted_name(name: object) -> bool:
    """Return whether the column `name` says that its values are already adjusted."""
    text = normalize_name(str(name))
    return "adj" in text.replace("unadj", "")


def scale_forecast(
    name: object, values: FloatArray, factors: FloatArray, horizon: int | NDArray[np.int64] = 1
) -> FloatArray:
    """Convert a forecast of a traded price to the units of the adjusted price.

    A forecast whose origin precedes a split could be in the units of either side, and becomes NaN.

    >>> scale_forecast("q50", np.array([400.0, 400, 101]), np.array([0.25, 1, 1]))
    array([100.,  nan, 101.])
    """
    if is_adjusted_name(name):
        return values
    origins = np.maximum(np.arange(len(factors)) - horizon, 0)
    spans_split = np.abs(np.log(factors / factors[origins])) > MIN_SPLIT_STEP
    return np.where(spans_split, np.nan, values * factors)


def _get_floats(frame: pd.DataFrame, index: int) -> FloatArray:
    return frame.iloc[:, index].to_numpy(np.float64, na_value=np.nan)


def _accumulate_splits(ratios: FloatArray, gaps: FloatArray) -> FloatArray:
    """Return the factors for the splits at which prices jump. yfinance lists applied ones too."""
    # Vendors write a 4-for-1 split as 4 or as 0.25, so the gap gives the direction.
    ratios = np.where((ratios > 0) & (ratios < np.inf), ratios, 1)
    ratios = np.where(np.log(ratios) * gaps < 0, 1 / ratios, ratios)
    is_unapplied = np.abs(gaps - np.log(ratios)) < MAX_SPLIT_ERROR * np.abs(np.log(ratios))
    cumulative_ratios = np.cumprod(np.where(is_unapplied, ratios, 1))
    factors: FloatArray = cumulative_ratios / cumulative_ratios[-1]
    return factors


def _fill_factors(close: FloatArray, adjusted_close: FloatArray) -> FloatArray:
    """Return `adjusted_close / close`. A bar with no valid ratio takes a neighbour's.

    >>> _fill_factors(np.array([0, 8, 8, 4.0]), np.array([4, 4, np.nan, 4]))
    array([0.5, 0.5, 0.5, 1. ])
    """
    with np.errstate(all="ignore"):
        ratios = adjusted_close / close
        is_valid = (ratios > 0) & (ratios < np.inf)
        if is_valid.all():
            return ratios
        valid = pd.DataFrame({"ratio": ratios, "price": adjusted_close})
        valid[~is_valid] = np.nan
        previous, reference = valid.ffill().bfill().fillna(1).to_numpy().T
        following = valid["ratio"].bfill().to_numpy()
        # Where a split lies between the neighbours, the right factor keeps the price continuous.
        is_following = abs(close * following - reference) < abs(close * previous - reference)
    return np.where(is_following, following, previous)
