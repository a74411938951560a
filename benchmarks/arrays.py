"""The array functions, beside the fastest other way to compute the same values."""

import gc
import warnings
from itertools import product

import bottleneck
import numbagg
import numpy as np
import pandas as pd
import polars as pl
import talib

from btpinball import pinball_loss, rolling_quantile_loss, rolling_rank
from btpinball.scoring.bands import RollingQuantiles
from timing import generate_random_bars, measure_best_times, print_comparison, print_heading

QUANTILE = 0.9
HISTORY = 250


def compute_numpy_loss(error):
    return np.maximum(QUANTILE * error, (QUANTILE - 1) * error)


def create_polars_loss(error):
    return pl.max_horizontal(QUANTILE * error, (QUANTILE - 1) * error)


def create_rolling_loss_jobs(actual, predicted, length, relative=False, missing="zero"):
    """Each library gets its own type of input, converted before the timing starts."""
    may_skip = relative or missing == "skip"
    min_count = 1 if may_skip else length

    def compute_losses():
        error = actual - predicted
        if missing == "zero" and np.isnan(error.sum()):
            error = np.nan_to_num(actual) - np.nan_to_num(predicted)
        losses = compute_numpy_loss(error)
        if relative:
            losses[0] = np.nan
            losses[1:] /= np.abs(actual[:-1])
            losses[1:][actual[:-1] == 0] = np.nan
        return losses

    def create_polars_line(a, p):
        loss = create_polars_loss(a.fill_null(0) - p.fill_null(0) if missing == "zero" else a - p)
        if relative:
            loss = pl.when(a.shift() != 0).then(loss / a.shift().abs())
        return loss.rolling_mean(length, min_samples=min_count)

    symbols = range(actual.size // len(actual))
    columns = {f"a{i}": x for i, x in enumerate(np.atleast_2d(actual.T))}
    columns |= {f"p{i}": x for i, x in enumerate(np.atleast_2d(predicted.T))}
    lines = {f"l{i}": create_polars_line(pl.col(f"a{i}"), pl.col(f"p{i}")) for i in symbols}
    jobs = {
        "ours": lambda: rolling_quantile_loss(
            actual, predicted, length, QUANTILE, relative=relative, missing=missing
        ),
        "Polars": pl.DataFrame(columns, nan_to_null=True).lazy().select(**lines).collect,
        "bottleneck": lambda: bottleneck.move_mean(compute_losses(), length, min_count, axis=0),
        "numbagg": lambda: numbagg.move_mean(
            compute_losses(), window=length, min_count=min_count, axis=0
        ),
    }
    if not may_skip:  # TA-Lib cannot leave a bar out.
        jobs["TA-Lib"] = lambda: (
            np.transpose([talib.SMA(x, length) for x in compute_losses().T])
            if actual.ndim > 1
            else talib.SMA(compute_losses(), length)
        )
    return jobs


def create_pinball_jobs(actual, predicted):
    frame = pl.DataFrame({"a": actual, "p": predicted}).lazy()
    return {
        "ours": lambda: pinball_loss(actual, predicted, QUANTILE),
        "NumPy": lambda: compute_numpy_loss(actual - predicted),
        "Polars": frame.select(create_polars_loss(pl.col("a") - pl.col("p"))).collect,
    }


def compare_with_one_talib_pass(case, values):
    """One pass of PERCENTRANK counts no ties, so its values are not compared."""
    jobs = {
        "ours": lambda: rolling_rank(values, HISTORY),
        "one pass of TA-Lib": lambda: talib.PERCENTRANK(values, HISTORY - 1),
    }
    print_comparison(case, measure_best_times(jobs, 3), faster=2)


def create_rank_jobs(values):
    return {
        "ours": lambda: rolling_rank(values, HISTORY),
        "Polars": lambda: (pl.Series(values).rolling_rank(HISTORY) - 0.5) / HISTORY,
        "bottleneck": lambda: (
            ((bottleneck.move_rank(values, HISTORY) + 1) * (HISTORY - 1) + 1) / (2 * HISTORY)
        ),
        # PERCENTRANK counts the earlier values below, so ties take a second pass.
        "TA-Lib": lambda: (
            0.5
            + (talib.PERCENTRANK(values, HISTORY - 1) - talib.PERCENTRANK(-values, HISTORY - 1))
            * ((HISTORY - 1) / (200 * HISTORY))
        ),
    }


def create_band_jobs(values, quantiles=(0.2, 0.5, 0.8)):
    return {
        "ours": lambda: RollingQuantiles(HISTORY, quantiles).whole(values),
        "pandas": lambda: [pd.Series(values).rolling(HISTORY).quantile(q) for q in quantiles],
        "Polars": lambda: [
            pl.Series(values).rolling_quantile(q, "linear", HISTORY) for q in quantiles
        ],
    }


def compare_jobs(case, jobs, checked_rows=slice(HISTORY, None), rounds=5, faster=2):
    """Time the jobs, after checking that they agree on `checked_rows`."""
    expected = np.asarray(jobs["ours"]()).squeeze()[checked_rows]
    for job in jobs.values():
        assert np.allclose(np.asarray(job()).squeeze()[checked_rows], expected, 1e-6, 1e-9), case
    gc.freeze()  # Otherwise each round's collection scans Numba's and numbagg's objects.
    print_comparison(case, measure_best_times(jobs, rounds), faster=faster)


def compare_rolling_losses(actual, predicted):
    print_heading("rolling_quantile_loss")
    cases = [(4_000, 20), (2_000_000, 60), *product([5_000, 1_000_000, 10_000_000], [14, 250])]
    for bar_count, length in sorted(cases):
        jobs = create_rolling_loss_jobs(actual[:bar_count], predicted[:bar_count], length)
        faster = 3 if bar_count >= 1_000_000 else 1.5
        compare_jobs(f"{bar_count:,} bars, length {length}", jobs, faster=faster)
    panel = [x[:2_500_000].reshape(500, 5_000).T for x in (actual, predicted)]
    actual, predicted = actual[:1_000_000], predicted[:1_000_000]
    with_gaps = np.where(np.random.default_rng(0).random(len(actual)) < 0.01, np.nan, predicted)
    for case, arguments in {
        "1,000,000 bars, 1% missing": (actual, with_gaps, 14),
        'the same, missing="skip"': (actual, with_gaps, 14, False, "skip"),
        "1,000,000 bars, relative": (actual, predicted, 14, True),
        "1,000,000 bars, length 5,000": (actual, predicted, 5_000),
        "500 symbols by 5,000 bars": (*panel, 14),
    }.items():
        compare_jobs(case, create_rolling_loss_jobs(*arguments), slice(4_999, None))


def compare_other_functions(actual, predicted):
    print_heading("pinball_loss, rank and bands")
    for bar_count, faster in [(5_000, 1.5), (1_000_000, 2)]:
        pair = actual[:bar_count], predicted[:bar_count]
        losses = rolling_quantile_loss(*pair, relative=True)[14:]
        size = f"{bar_count:,} bars"
        compare_jobs(f"pinball_loss, {size}", create_pinball_jobs(*pair), faster=faster)
        compare_jobs(f"rolling_rank, {size}", create_rank_jobs(losses), rounds=3)
        compare_with_one_talib_pass(f"rolling_rank, {size}", losses)
        compare_jobs(f"three bands, {size}", create_band_jobs(losses), np.s_[:, HISTORY:], rounds=3)


def main():
    warnings.filterwarnings("ignore", "missing values")
    bars = generate_random_bars(10_000_000)
    actual, predicted = bars["close"].to_numpy(), bars["open"].to_numpy()
    compare_rolling_losses(actual, predicted)
    compare_other_functions(actual, predicted)


if __name__ == "__main__":
    main()
