"""Side-by-side timing, and the rows that every benchmark prints."""

import gc
import time

import numpy as np
import pandas as pd

MIN_ROUND_SECONDS = 0.02  # a faster job is repeated, or it would measure cold caches


def measure_best_times(jobs, rounds=5):
    """Return the best wall time of each named job. Jobs alternate, so that they share any noise."""
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(rounds):
        for name, job in jobs.items():
            gc.collect()
            deadline = time.perf_counter() + MIN_ROUND_SECONDS
            while (start := time.perf_counter()) < deadline:
                job()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def format_duration(seconds):
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def print_heading(title):
    print(f"\n### {title}\n\n| case | btpinball | beside | speed | target |\n|---|---|---|---|---|")


def print_comparison(case, times, *, faster=None, within=None):
    """Print "ours" beside the fastest other job: to be `faster` times as fast, or take at most
    `within` times as long."""
    ours = times["ours"]
    peer = min((name for name in times if name != "ours"), key=times.get)
    ratio = ours / times[peer]
    speed = f"{ratio:.2f}x the time" if within else f"{1 / ratio:.1f}x as fast"
    target = ""
    if (limit := within or faster) and limit < np.inf:
        met = ratio <= within if within else 1 / ratio >= faster
        target = f"{limit}x: {'met' if met else 'MISSED'}"
    cells = [case, format_duration(ours), f"{peer}, {format_duration(times[peer])}", speed, target]
    print(f"| {' | '.join(cells)} |", flush=True)


def generate_random_bars(count, seed=0):
    """Minute bars of a random walk near 100, in cents."""
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(rng.standard_t(4, count)) * min(2e-3, 0.3 / count**0.5))
    open_ = np.r_[100, close[:-1]] + rng.normal(0, 0.02, count)
    wicks = rng.exponential(0.03, (2, count))
    columns = {
        "open": open_,
        "high": np.maximum(open_, close) + wicks[0],
        "low": np.minimum(open_, close) - wicks[1],
        "close": close,
        "volume": rng.integers(1, 100_000, count),
    }
    times = pd.date_range("2001-01-01", periods=count, freq="min", name="date")
    return pd.DataFrame(columns, times).round(2)
