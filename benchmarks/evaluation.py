"""evaluate_forecasts beside utilsforecast, and scorecard beside scikit-learn and arch."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from arch.univariate.backtest import christoffersen_conditional_coverage, kupiec_pof
from scipy.special import ndtri
from sklearn.metrics import mean_pinball_loss
from utilsforecast.evaluation import evaluate
from utilsforecast.losses import calibration, quantile_loss

from btpinball import evaluate_forecasts, scorecard
from timing import generate_random_bars, measure_best_times, print_comparison, print_heading

MODEL_WIDTHS = {"calibrated": 1.0, "narrow": 0.7, "wide": 1.3}
LEVELS = [0, 20, 40, 60, 80]  # of central intervals: quantiles 0.1 to 0.9
BARS_PER_SERIES = 1_000


def generate_table(series_count):
    """Return a cross-validation table of one-bar forecasts of random walks."""
    moves = np.random.default_rng(0).standard_normal((series_count, BARS_PER_SERIES))
    actual = 1_000 + moves.cumsum(axis=1).ravel()
    previous = actual - moves.ravel()
    times = np.tile(pd.date_range("2020", periods=BARS_PER_SERIES), series_count)
    names = pd.Index([f"series{index}" for index in range(series_count)])
    columns = {"unique_id": names.repeat(BARS_PER_SERIES), "ds": times, "y": actual}
    for model, width in MODEL_WIDTHS.items():
        for level in LEVELS:
            half_width = width * ndtri(0.5 + level / 200)
            columns[f"{model}-lo-{level}"] = previous - half_width
            columns[f"{model}-hi-{level}"] = (
                previous + half_width if level else columns[f"{model}-lo-0"]
            )
    return pd.DataFrame(columns, copy=False)


def evaluate_with_peer(table):
    metrics = [quantile_loss, calibration]
    return evaluate(table, metrics, models=list(MODEL_WIDTHS), level=LEVELS, agg_fn="mean")


def compare_evaluation(table):
    peer_scores = evaluate_with_peer(table).set_index("metric")
    for (model, quantile), loss in evaluate_forecasts(table).scores["loss"].items():
        np.testing.assert_allclose(loss, peer_scores.loc[f"quantile_loss_q{quantile}", model])
    for name, frame, baseline, target in [
        ("pandas", table, None, 2),
        ("Polars", pl.from_pandas(table), None, None),
        ("pandas, with a historical baseline too", table, "historical", None),
    ]:
        jobs = {
            "ours": partial(evaluate_forecasts, frame, baseline=baseline, returns=False),
            "utilsforecast": partial(evaluate_with_peer, frame),
        }
        case = f"{len(table):,} rows, 3 models, 9 quantiles, {name}"
        print_comparison(case, measure_best_times(jobs, rounds=3), faster=target)


def measure_peak_memory(table):
    tracemalloc.start()
    evaluate_forecasts(table)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def compare_sizes(table):
    large_table = generate_table(10 * len(table) // BARS_PER_SERIES)
    jobs = {
        "ours": lambda: evaluate_forecasts(large_table),
        "a tenth of the rows": lambda: evaluate_forecasts(table),
    }
    print_comparison(f"{len(large_table):,} rows", measure_best_times(jobs, rounds=2), within=12)
    small_peak, large_peak = map(measure_peak_memory, (table, large_table))
    print(
        f"\nPeak memory beyond the table: {small_peak / 1e6:,.0f} MB, "
        f"and {large_peak / 1e6:,.0f} MB for ten times the rows."
    )


def compute_peer_scorecard(actual, forecasts):
    rows, stack = [], np.array(list(forecasts.values()))
    for index, (quantile, values) in enumerate(forecasts.items()):
        # arch tests a value-at-risk in the lower tail only.
        tail = (actual, -values, quantile) if quantile <= 0.5 else (-actual, values, 1 - quantile)
        crossed = (stack[:index] > values).any(0) | (stack[index + 1 :] < values).any(0)
        loss = mean_pinball_loss(actual, values, alpha=quantile)
        p_values = kupiec_pof(*tail).pval, christoffersen_conditional_coverage(*tail).pval
        rows.append([len(actual), 0, loss, np.mean(actual < values), *p_values, crossed.sum()])
    return rows


def compare_scorecard(bar_count):
    bars = generate_random_bars(bar_count)
    actual, opens = bars["close"].to_numpy(), bars["open"].to_numpy()
    forecasts = {q: opens + 0.04 * ndtri(q) + 1e-6 for q in (0.05, 0.5, 0.95)}  # with no ties
    jobs = {
        "ours": lambda: scorecard(actual, forecasts),
        "scikit-learn and arch": lambda: compute_peer_scorecard(actual, forecasts),
    }
    np.testing.assert_allclose(*(job() for job in jobs.values()), atol=1e-7)
    print_comparison(f"3 quantiles, {bar_count:,} bars", measure_best_times(jobs), faster=2)


def main():
    print_heading("scorecard")
    for bar_count in (5_000, 1_000_000):
        compare_scorecard(bar_count)
    print_heading("evaluate_forecasts")
    table = generate_table(1_000)
    compare_evaluation(table)
    compare_sizes(table)


if __name__ == "__main__":
    main()
