"""The factors that convert traded prices to prices adjusted for splits and dividends."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray, shift_values
from btpinball.core.columns import match_roles, normalize_name
from btpinball.core.errors import DataError, Parameter

# The roles of the columns that state an adjustment, most preferred first.
CUMULATIVE_ROLES = ("adjusted_close", "adjustment_factor", "adjustment_divisor")
ADJUSTMENT_ROLES = (*CUMULATIVE_ROLES, "split_ratio")
# A larger step in the logarithm of the factor is a split, and a smaller one a dividend.
MIN_SPLIT_STEP = np.log(1.2)
# A split of a smaller ratio is never inverted, and an adjusted close is trusted to include it.
MIN_LARGE_SPLIT = np.log(1.4)
# A gap fits a split ratio if it differs from it by an ordinary gap, or by this share of it.
MAX_SPLIT_ERROR = 1 / 3
MIN_ORDINARY_GAP = 0.02
AMBIGUITY_HINT = (
    t"pass {Parameter('adjust', False)} if the prices are already adjusted, or else add an "
    t"'Adj Close' column"
)


class Adjustment(NamedTuple):
    """The factor of each row's prices.

    Attributes
    ----------
    close : the adjusted close as stated, or NaN. Multiplying by `factors` would round it.
    is_complete : whether a cumulative column has a value for each bar and changes the returns.
    """

    factors: FloatArray
    close: FloatArray
    is_complete: bool


def find_adjustment(frame: pd.DataFrame) -> Adjustment | None:
    """Return the adjustment that `frame` states. It holds one series, oldest first.

    >>> find_adjustment(pd.DataFrame({"close": [400, 101], "Split Ratio": [1, 4]})).factors
    array([0.25, 1.  ])
    """
    columns = _find_numeric_columns(frame)
    role = next((role for role in CUMULATIVE_ROLES if role in columns), None)
    if "close" not in columns or not (role or "split_ratio" in columns):
        return None
    close = _get_floats(columns["close"])
    gaps = compute_gaps(close, _get_floats(columns.get("open", columns["close"])))
    factors, stated = np.ones(len(close)), np.full(len(close), np.nan)
    if role:
        stated = _get_floats(columns[role])
        factors = _compute_factors(role, columns[role], close, gaps)
    is_complete = np.ptp(np.log(factors)) > 1e-4 and not (np.isnan(stated) & (close > 0)).any()
    adjusted_close = stated if role == "adjusted_close" else np.full(len(close), np.nan)
    if "split_ratio" in columns:
        remaining_gaps = gaps - np.diff(np.log(factors), prepend=np.nan)
        splits = _accumulate_splits(columns["split_ratio"], remaining_gaps, bool(role))
        factors, adjusted_close = factors * splits, adjusted_close * splits
    return Adjustment(factors, adjusted_close, bool(is_complete))


def _find_numeric_columns(frame: pd.DataFrame) -> dict[str, pd.Series[float]]:
    """Return the columns that an adjustment needs, by role, unless they hold no number."""
    roles = match_roles(frame.columns.tolist())
    if roles.keys().isdisjoint(ADJUSTMENT_ROLES):
        return {}
    needed = (role for role in ("open", "close", *ADJUSTMENT_ROLES) if role in roles)
    columns = {role: frame.iloc[:, roles[role][0]] for role in needed}
    return {
        role: column
        for role, column in columns.items()
        if column.dtype.kind in "fiu" and not np.isnan(_get_floats(column)).all()
    }


def _compute_factors(
    role: str, column: pd.Series[float], close: FloatArray, gaps: FloatArray
) -> FloatArray:
    """Return the factors that `column`, which has one of `CUMULATIVE_ROLES`, states."""
    stated = _get_floats(column)
    if (is_invalid := (stated <= 0) & (close > 0)).any():
        raise DataError(
            t"column {column.name!r} must be positive to adjust the prices, got "
            t"{stated[is_invalid][0]:g} at {column.index[is_invalid][0]}: correct it, or pass "
            t"{Parameter('adjust', False)}"
        )
    if role == "adjusted_close":
        return _fill_factors(close, stated)
    with np.errstate(all="ignore"):
        stated = np.where(stated > 0, stated if role == "adjustment_factor" else 1 / stated, np.nan)
    factors: FloatArray = np.where(np.isnan(stated), _fill_factors(close, close * stated), stated)
    steps = np.diff(np.log(factors), prepend=np.nan)
    is_contradicted = (np.abs(steps) > MIN_SPLIT_STEP) & (np.abs(gaps - steps) > np.abs(gaps))
    if is_contradicted.any():
        raise DataError(
            t"applying column {column.name!r} would add a price jump at "
            t"{column.index[is_contradicted][0]}: {AMBIGUITY_HINT}"
        )
    return factors


def compute_gaps(close: FloatArray, opens: FloatArray) -> FloatArray:
    """Return the logarithm of the last positive close over each open, or NaN if there is none."""
    close = np.where((close > 0) & (close < np.inf), close, np.nan)
    opens = np.where((opens > 0) & (opens < np.inf), opens, close)
    return np.log(shift_values(_get_floats(pd.Series(close).ffill())) / opens)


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


def _get_floats(column: pd.Series[float]) -> FloatArray:
    return np.asarray(column.to_numpy(np.float64, na_value=np.nan), np.float64)


def _accumulate_splits(column: pd.Series[float], gaps: FloatArray, is_adjusted: bool) -> FloatArray:
    """Return the factors for the splits at which prices jump. yfinance lists applied ones too."""
    ratios = _get_floats(column)
    ratios = np.where((ratios > 0) & (ratios < np.inf) & np.isfinite(gaps), ratios, 1)
    is_large = np.abs(np.log(ratios)) > MIN_LARGE_SPLIT
    # Vendors write a 4-for-1 split as 4 or as 0.25, so the gap gives the direction.
    ratios = np.where(is_large & (np.log(ratios) * gaps < 0), 1 / ratios, ratios)
    is_split = is_large if is_adjusted else ratios != 1
    other_gaps = np.abs(gaps[~is_split & np.isfinite(gaps)])
    ordinary_gap = max(MIN_ORDINARY_GAP, np.quantile(other_gaps, 0.99) if len(other_gaps) else 0)
    tolerances = MAX_SPLIT_ERROR * np.abs(np.log(ratios))
    tolerances = np.where(is_large, tolerances, np.maximum(tolerances, ordinary_gap))
    is_unapplied = is_split & (np.abs(gaps - np.log(ratios)) < tolerances)
    is_ambiguous = is_split & (is_unapplied == (np.abs(gaps) < tolerances))
    if is_ambiguous.any() and not is_adjusted:
        raise DataError(
            t"column {column.name!r} lists a split at {column.index[is_ambiguous][0]}, and the "
            t"prices do not show whether it has been applied: {AMBIGUITY_HINT}"
        )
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
