"""The Basel traffic light for one-bar value-at-risk at 1%."""

import numpy as np
import pandas as pd

from btpinball.core.adjustment import MIN_SPLIT_STEP
from btpinball.scoring.evaluation.table import ForecastTable

BASEL_QUANTILES = (0.01, 0.99)
BASEL_BAR_COUNT = 250
ZONES = ("green", "yellow", "red")
MIN_EXCEPTION_COUNTS = (5, 10)  # of the yellow and the red zone
KEY_NAMES = ["model", "quantile", "series"]
COLUMN_NAMES = ["breach_count", "zone", "missing_count", "worst_count", "worst_zone", "worst_end"]


def compute_traffic_lights(table: ForecastTable) -> pd.DataFrame:
    """Return `COLUMN_NAMES` for each forecast at a Basel quantile, and each long enough series.

    An exception is a breach, or a bar after the first forecast that has an outcome and no forecast.
    """
    panel, records, has_outcome = table.panel, [], ~np.isnan(table.actual)
    if table.factors is not None:  # a forecast that spans a split was dropped, and is not missing
        has_outcome[1:] &= np.abs(np.diff(np.log(table.factors))) <= MIN_SPLIT_STEP
    for model, quantile, forecast in table.iterate_forecasts():
        if quantile not in BASEL_QUANTILES or model in table.missing_horizons:
            continue
        is_breach, is_missing = table.find_breaches(forecast, quantile), np.isnan(forecast.values)
        for sequence in panel.iterate_sequences():
            has_started = np.logical_or.accumulate(~is_missing[sequence])
            rows = sequence.start + np.flatnonzero(has_started & has_outcome[sequence])
            if panel.horizons[sequence.start] > 1 or len(rows) < BASEL_BAR_COUNT:
                continue
            totals = np.r_[0, np.cumsum(is_breach[rows] | is_missing[rows])]
            counts = totals[BASEL_BAR_COUNT:] - totals[:-BASEL_BAR_COUNT]
            missing_count = np.count_nonzero(is_missing[rows[-BASEL_BAR_COUNT:]])
            series = panel.series_names[panel.series_codes[sequence.start]]
            worst_end = panel.times[panel.time_codes[rows[counts.argmax() + BASEL_BAR_COUNT - 1]]]
            last = counts[-1] - missing_count, _get_zone(counts[-1]), missing_count
            worst = counts.max(), _get_zone(counts.max()), worst_end
            records.append((model, quantile, series, *last, *worst))
    return pd.DataFrame(records, columns=KEY_NAMES + COLUMN_NAMES).set_index(KEY_NAMES)


def _get_zone(exception_count: int) -> str:
    return ZONES[np.digitize(exception_count, MIN_EXCEPTION_COUNTS)]
