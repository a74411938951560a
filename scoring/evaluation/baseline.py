"""The default baseline: a trailing historical quantile at the forecast's own horizon."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from btpinball.core.arrays import FloatArray
from btpinball.scoring.bands import RollingQuantiles
from btpinball.scoring.evaluation.cutoffs import MAX_BAR_RATIO, MAX_CLOSURE_SHARE, build_calendar
from btpinball.scoring.evaluation.panel import Panel
lazy from btpinball.scoring.kernels.compilation import prepare_input
lazy from btpinball.scoring.kernels.evaluation import project_moves

# Clipping the first share resists outliers. The second keeps the short trend of a long-flat price.
CLIPPED_SHARES = (0.1, 0.005)
MAX_SAMPLED_SEQUENCES = 9
MAX_SAMPLED_ROWS = 50_000


def is_price_level(values: FloatArray, horizon: int = 1) -> bool:
    """Return whether the value `horizon` bars earlier predicts a series better than its mean does.

    That holds for a price and not for a return. It is a guess, so it may only refuse or warn.
    """
    present = values[np.isfinite(values)]
    if len(present) < horizon + 2:
        return False
    stride = len(present) // MAX_SAMPLED_ROWS + 1
    later, earlier = present[horizon::stride], present[:-horizon:stride]
    ascending = np.sort(later)
    for share in CLIPPED_SHARES:
        index = min(max(int(share * len(later)), 2), (len(later) - 1) // 2)
        limits = ascending[index], ascending[-1 - index]
        clipped = np.clip(later, *limits)
        if (clipped - np.clip(earlier, *limits)).var() < clipped.var():
            return True
    return False


def has_price_levels(panel: Panel, actual: FloatArray) -> bool:
    """Return `is_price_level` of most rows of the longest sequences."""
    starts = panel.sequence_starts
    longest = np.argsort(-np.diff(starts), kind="stable")[:MAX_SAMPLED_SEQUENCES]
    balance = 0
    for start, stop in zip(starts[longest], starts[longest + 1], strict=True):
        values, distance = actual[start:stop], 1
        if (values < 0).any():  # overlapping returns resemble their neighbours
            distance = max(stop - 1 - max(panel.links[stop - 1], start), 1)
        balance += len(values) if is_price_level(values, distance) else -len(values)
    return balance > 0


def find_cutoff_values(panel: Panel, actual: FloatArray) -> FloatArray:
    """Return the actual at each row's cutoff, or NaN where the table lacks it."""
    values = panel.get_earlier_values(actual, panel.distances)
    if not panel.has_several_horizons or (panel.distances != panel.horizons).any():
        return values
    # Horizons alone are counted in rows, which skips the cutoff if a gap precedes each window.
    calendar = build_calendar(panel.times, panel.time_codes)
    positions, is_first = (
        calendar.positions[panel.time_codes],
        panel.horizons == panel.horizons.min(),
    )
    gaps = pd.Series(positions - panel.get_earlier_values(positions, 1))
    is_long = gaps[is_first] > MAX_BAR_RATIO * gaps[~is_first].dropna().median()
    has_gaps = is_long.mean() > MAX_CLOSURE_SHARE and not calendar.session_codes.any()
    return np.full(len(values), np.nan) if has_gaps else values


class MoveScale(NamedTuple):
    """Each row's value as `origin + unit * move`, where both were known when it was forecast.

    The move is a return for a price, a change for another level, and otherwise the value itself.
    """

    origins: FloatArray | None = None
    units: FloatArray | None = None

    @np.errstate(invalid="ignore")
    def convert_to_moves(self, values: FloatArray) -> FloatArray:
        if self.origins is None or self.units is None:
            return values
        return (values - self.origins) / self.units


def create_move_scale(origins: FloatArray, is_price: bool) -> MoveScale:
    """Create the scale of a level, whose values when each row was forecast are `origins`."""
    units = np.where(origins != 0, np.abs(origins), np.nan) if is_price else np.ones(len(origins))
    return MoveScale(origins, units)


def compute_historical_quantiles(
    panel: Panel, actual: FloatArray, scale: MoveScale, quantiles: Sequence[float], history: int
) -> list[FloatArray]:
    """Forecast each row by the quantiles of its sequence's last `history` known moves."""
    moves = scale.convert_to_moves(actual)
    is_present = ~np.isnan(moves)
    counts = np.concatenate([np.zeros(1, np.int32), np.cumsum(is_present, dtype=np.int32)])
    # One pass covers all sequences. A window that reaches into the previous one is discarded.
    known_counts = counts.take(panel.links + 1)
    earlier_counts = panel.repeat_by_sequence(counts[panel.sequence_starts[:-1]])
    window_ends = np.where(known_counts - earlier_counts >= history, known_counts - 1, np.int32(-1))
    compacted = np.zeros(len(moves))  # padded, so that each line can be expanded in place
    compacted[: counts[-1]] = moves[is_present]
    origins, units = (prepare_input(np.empty(0) if x is None else x) for x in scale)
    lines = RollingQuantiles(history, quantiles).whole(compacted)
    for line in lines:
        project_moves(line, window_ends, origins, units)
    return lines
