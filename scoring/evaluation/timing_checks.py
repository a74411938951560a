"""Evidence that a forecast spans several bars, or has seen its own bar.

Each function takes consecutive bars, and the code of each bar's series. These are guesses: they
withhold a verdict or warn, and change no score.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray, shift_values
from btpinball.core.errors import Message, Parameter
from btpinball.scoring.codes import Integers

MAX_EXAMINED_ROWS = 5_000
MIN_SERIES_LENGTH = 20
MAX_LAG = 260
# A correlation counts if it is this many standard errors from zero.
MIN_Z_SCORE, MIN_RESPONSE_Z_SCORE = 4.5, 2.5

# The errors of a two-bar forecast have an autocorrelation of 0.5, and those of a long path near 1.
MIN_PERSISTENCE, MIN_HIGH_PERSISTENCE = 0.35, 0.75
MIN_OVERLAP_CORRELATION = 0.25  # halfway between 0 and the -0.5 of a change in overlapping errors
MIN_CORRECTION_CORRELATION = 0.3
MAX_RESTART_RATIO = 0.8  # an interval that narrows to this ratio starts another window
MIN_WIDENING_SHARE = 0.95
MIN_STEP_COUNT, MAX_SHORT_PATH_LENGTH = 8, 50

AUTOCORRELATION_MARGIN = 1.5
MIN_MOVE_CORRELATION, MIN_SIZE_CORRELATION, MIN_COPY_CORRELATION = 0.1, 0.35, 0.9
MIN_LEAK_SLOPE = 0.6  # of the move on the response; a perfect causal forecast gives at most 0.5
MAX_TIGHT_GAP_RATIO = 0.3  # of the first decile of the gaps to their median
MAX_COPY_ERROR = 0.05  # as a share of the interval's width, and of the bar's move


class RecentRows(NamedTuple):
    """One model's last rows."""

    actual: FloatArray
    center: FloatArray
    widths: FloatArray  # zero for a single quantile
    series_codes: Integers


@np.errstate(all="ignore")
def describe_missing_horizons(models: Mapping[str, RecentRows]) -> dict[str, Message]:
    """Return the finding and its remedy for each model that appears not to be for one bar ahead."""
    overlaps, paths = {}, {}
    for model, rows in models.items():
        # Most errors are plainly not persistent, which spares the slower checks.
        is_persistent = len(rows.actual) >= MIN_SERIES_LENGTH and (
            _compute_persistence(rows.actual - rows.center, rows.series_codes) > MIN_PERSISTENCE
        )
        if is_persistent and (horizon := _find_overlap(rows)):
            overlaps[model] = Message(
                t"has outcomes that overlap, as those of a {horizon}-bar forecast do: pass "
                t"{Parameter('horizon', horizon)}, or {Parameter('horizon', 1)} if it is for one "
                t"bar."
            )
        elif _is_widening(rows) or _has_accumulating_errors(rows, is_persistent):
            paths[model] = Message(
                t"widens or accumulates errors, as a forecast of several steps from one origin "
                t"does: add a cutoff or a horizon column, or pass the number of steps as "
                t"{Parameter('horizon', ...)}, or {Parameter('horizon', 1)} if it is for one bar."
            )
    # The models share their rows, so one that follows each outcome shows that there is no path.
    return overlaps if paths and any(map(_is_responsive, models.values())) else overlaps | paths


def _compute_growth(rows: RecentRows) -> FloatArray:
    return rows.widths / _shift_series(rows.widths, rows.series_codes)


def _is_widening(rows: RecentRows) -> bool:
    """Return whether the interval widens at nearly every step, apart from each window's first."""
    growth = _compute_growth(rows)
    step_count = np.count_nonzero(growth > MAX_RESTART_RATIO)
    widening_count = np.count_nonzero(growth > 1 + 1e-9)
    return bool(step_count >= MIN_STEP_COUNT and widening_count >= MIN_WIDENING_SHARE * step_count)


def _has_accumulating_errors(rows: RecentRows, is_persistent: bool) -> bool:
    actual, center, widths, series_codes = rows
    errors = actual - center
    if len(errors) < MIN_STEP_COUNT:
        return False
    series_length = len(errors) / (1 + np.count_nonzero(np.diff(series_codes)))
    if series_length < (MAX_SHORT_PATH_LENGTH if widths.any() else MIN_SERIES_LENGTH):
        # In so few rows, a bias cannot be told from errors that accumulate.
        errors /= np.sqrt(_compute_series_means(errors**2, series_codes))
        products = errors * _shift_series(errors, series_codes)
        products = products[~np.isnan(products)]
        return bool(products.sum() > MIN_PERSISTENCE * len(products))
    # The forecast alone may drift, as a value-at-risk does with the exposure.
    if not is_persistent or _compute_persistence(actual, series_codes) < MIN_PERSISTENCE:
        return False
    # A slow one-bar forecast lags, but keeps moving toward the actual.
    if _is_correlated(_compute_steps(rows), shift_values(errors), MIN_CORRECTION_CORRELATION):
        return False
    # The changes of errors that accumulate are uncorrelated. Those of other errors give -0.5.
    return bool(
        _compute_autocorrelations(_compute_changes(errors, series_codes), 1)[1]
        > -MIN_OVERLAP_CORRELATION
        or _compute_persistence(errors, series_codes) > MIN_HIGH_PERSISTENCE
    )


def _compute_steps(rows: RecentRows) -> FloatArray:
    """Return the changes of the center, except where another window starts."""
    changes = _compute_changes(rows.center, rows.series_codes)
    return np.where(_compute_growth(rows) <= MAX_RESTART_RATIO, np.nan, changes)


def _is_responsive(rows: RecentRows) -> bool:
    """Return whether the center responds to the previous outcome, or has seen its own bar."""
    responses = _compute_changes(_compute_steps(rows), rows.series_codes)
    moves = (
        _compute_changes(x, rows.series_codes) for x in (rows.actual, rows.center - rows.actual)
    )
    return any(
        _is_correlated(responses, shift_values(x), MIN_MOVE_CORRELATION, MIN_RESPONSE_Z_SCORE)
        for x in moves
    )


def _find_overlap(rows: RecentRows) -> int | None:
    """Return the horizon, if each error is a moving sum of two or more bars' shocks.

    A shock enters such a sum once and leaves it `horizon` bars later, so the correlation of its
    changes is -0.5 at that lag alone. A lagging one-bar forecast has no such lag.
    """
    errors, row_count = rows.actual - rows.center, len(rows.actual)
    correlations = _compute_autocorrelations(_compute_changes(errors, rows.series_codes))
    lag = int(correlations[1:].argmin()) + 1
    strength = -correlations[lag]
    is_isolated = np.abs(np.delete(correlations, [0, lag])).max() < strength * 2 / 3
    is_significant = strength > max(MIN_OVERLAP_CORRELATION, MIN_Z_SCORE / row_count**0.5)
    return lag if lag > 1 and is_isolated and is_significant else None


@np.errstate(all="ignore")
def detect_look_ahead(
    actual: FloatArray,
    forecast: FloatArray,
    quantile: float,
    series_codes: Integers,
    *,
    is_price: bool,
    opens: FloatArray | None,
) -> bool:
    """Return whether a forecast responds to the direction or the size of its own bar's move.

    That is evidence only for a price or a return, whose moves cannot be known in advance. A
    forecast of a later price may know the bar's open, so moves are measured from `opens`.
    """
    if len(actual) < MIN_SERIES_LENGTH * len(np.unique(series_codes)):
        return False  # a shock or a season that the series share would count once for each
    # A return is not persistent, and a forecast of its risk is, unlike a regression's.
    if not is_price and not (
        _compute_persistence(actual, series_codes) < MIN_PERSISTENCE
        and _compute_persistence(forecast, series_codes) > MIN_HIGH_PERSISTENCE
    ):
        return False
    previous = _shift_series(actual, series_codes)
    if is_price:
        origins = previous if opens is None else opens
    else:
        origins = _compute_series_medians(actual, series_codes)
    moves, sign = actual - origins, np.sign(quantile - 0.5)
    changes = _compute_changes(forecast, series_codes)
    # A second difference isolates the newest bar in a moving average.
    responses = _compute_changes(changes, series_codes)
    # A causal forecast can follow a trend or a season in the moves.
    autocorrelation = np.abs(_compute_autocorrelations(moves)[1:]).max(initial=0)
    minimum = max(MIN_MOVE_CORRELATION, AUTOCORRELATION_MARGIN * autocorrelation)
    if _is_correlated(responses, moves, minimum):
        # An accurate forecast also moves with its bar, but by no less than the expected move.
        is_valid = ~np.isnan(responses + moves)
        if np.polyfit(responses[is_valid], moves[is_valid], 1)[0] > MIN_LEAK_SLOPE:
            return True
        # A forecast that is never breached may be merely wide. Such a forecast is seldom close to
        # the actual, as the bar's own low often is, and it does not repeat the actual's changes.
        gaps = (forecast - actual) * (sign or -1)
        if np.mean(gaps < 0) <= min(quantile, 1 - quantile) / 20:
            gap_ratios = np.nan_to_num(gaps / _compute_series_medians(gaps, series_codes))
            if np.quantile(gap_ratios, 0.1) < MAX_TIGHT_GAP_RATIO or (
                _is_correlated(changes, actual - previous, MIN_COPY_CORRELATION)
            ):
                return True

    # A causal width already holds what is known of the move's size, so a move in units of that
    # width is no larger after the width grew.
    widths = (forecast - (previous if is_price else origins)) * sign
    widths = np.where(widths > 0, widths, np.nan)
    growth = np.log(widths / _shift_series(widths, series_codes))
    growth[(np.abs(growth) < 1e-9) | (changes == 0)] = np.nan
    return _is_correlated(growth, np.abs(moves) / widths, MIN_SIZE_CORRELATION)


def detect_copy(actual: FloatArray, center: FloatArray, widths: FloatArray) -> bool:
    """Return whether a forecast is centered on the outcome itself, or a fixed distance from it."""
    moves, errors = np.abs(np.diff(actual)), actual - center
    is_copied = np.abs(errors[1:]) < MAX_COPY_ERROR * np.minimum(widths[1:], moves)
    is_copied = (is_copied | (np.abs(np.diff(errors)) < 1e-6 * moves))[moves > 0]
    return len(is_copied) >= MIN_SERIES_LENGTH and bool(is_copied.mean() > 0.75)


def _shift_series(values: FloatArray, series_codes: Integers) -> FloatArray:
    shifted = shift_values(values)
    shifted[1:][series_codes[1:] != series_codes[:-1]] = np.nan
    return shifted


def _compute_changes(values: FloatArray, series_codes: Integers) -> FloatArray:
    return values - _shift_series(values, series_codes)


def _compute_series_means(values: FloatArray, series_codes: Integers) -> FloatArray:
    return (np.bincount(series_codes, values) / np.bincount(series_codes))[series_codes]


def _compute_persistence(values: FloatArray, series_codes: Integers) -> float:
    """Return the rank correlation of each value with the previous one, within its series."""
    deviations = values - _compute_series_means(values, series_codes)
    return float(_compute_autocorrelations(deviations, 1)[1])


def _compute_series_medians(values: FloatArray, series_codes: Integers) -> FloatArray:
    return pd.Series(values).groupby(series_codes).transform("median").to_numpy()


def _standardize_ranks(values: FloatArray) -> FloatArray:
    """Return centered ranks with a sum of squares of one, and zero for NaN."""
    is_present, ranks = ~np.isnan(values), np.zeros(len(values))
    _, codes, counts = np.unique(values[is_present], return_inverse=True, return_counts=True)
    ranks[is_present] = (counts.cumsum() - (counts + len(codes)) / 2)[codes]
    return ranks / (np.linalg.norm(ranks) or 1.0)


def _is_correlated(
    first: FloatArray, second: FloatArray, minimum: float, z_score: float = MIN_Z_SCORE
) -> bool:
    is_valid = np.isfinite(first) & np.isfinite(second)
    correlation = _standardize_ranks(first[is_valid]) @ _standardize_ranks(second[is_valid])
    return bool(correlation > max(minimum, z_score / max(int(is_valid.sum()), 1) ** 0.5))


def _compute_autocorrelations(values: FloatArray, max_lag: int = MAX_LAG) -> FloatArray:
    """Return the rank autocorrelation at each lag from zero."""
    ranks = _standardize_ranks(values)
    lag_count = min(max_lag, len(ranks) // 4)
    return np.array([ranks[lag:] @ ranks[: len(ranks) - lag] for lag in range(lag_count + 1)])
