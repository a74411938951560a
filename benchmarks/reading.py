"""The price-file reader beside pandas.read_csv."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from btpinball import read_prices, read_symbols
from timing import generate_random_bars, measure_best_times, print_comparison, print_heading

DAY_FIRST_FORMAT = "%d/%m/%Y %H:%M"


def read_with_pandas(path, **options):
    return pd.read_csv(path, index_col=0, parse_dates=True, **options)


def write_clean_file(bars, path):
    bars.to_csv(path)
    return partial(read_with_pandas, path)


def write_formatted_file(bars, path):
    """Write quoted thousands and day-first dates, newest first. pandas is told the formats."""
    prices = (bars.drop(columns="volume") * 100).map("{:,.2f}".format)
    table = prices.assign(volume=bars["volume"].map("{:,}".format))
    table[::-1].to_csv(path, date_format=DAY_FIRST_FORMAT)
    return lambda: read_with_pandas(path, thousands=",", date_format=DAY_FIRST_FORMAT).sort_index()


def generate_daily_bars(count, seed=0):
    days = pd.bdate_range("2010-01-01", periods=count, name="date")
    return generate_random_bars(count, seed).set_axis(days)


def assert_same_bars(bars, expected):
    np.testing.assert_array_equal(bars.index, expected.index)
    np.testing.assert_allclose(bars, expected, rtol=1e-15)


def compare_file(label, write_file, bars, path, rounds, target=None):
    jobs = {"ours": partial(read_prices, path), "read_csv": write_file(bars, path)}
    assert_same_bars(jobs["ours"](), jobs["read_csv"]())
    times = measure_best_times(jobs, rounds)
    print_comparison(f"{label}, {len(bars):,} rows", times, faster=target)


def compare_directory(directory, file_count):
    directory.mkdir()
    for seed in range(file_count):
        generate_daily_bars(2_500, seed).to_csv(directory / f"S{seed}.csv")
    jobs = {
        "ours": partial(read_symbols, directory),
        "read_csv": lambda: {path.stem: read_with_pandas(path) for path in directory.iterdir()},
    }
    assert_same_bars(jobs["ours"]()["S0"], jobs["read_csv"]()["S0"])
    print_comparison(f"{file_count} clean files of 2,500 rows", measure_best_times(jobs, 3))


def compare_widths(path, column_count):
    """Read a table of closes and as many notes, beside one that is a quarter as wide."""
    jobs = {}
    for name, count in [("ours", column_count), ("a quarter of the columns", column_count // 4)]:
        days = pd.bdate_range("2010-01-01", periods=20, name="date")
        closes = pd.DataFrame(np.random.default_rng(0).uniform(1, 900, (20, count)).round(2), days)
        notes = pd.DataFrame("text", days, range(count))
        closes.add_prefix("S").join(notes.add_prefix("note")).to_csv(file := path.with_stem(name))
        jobs[name] = partial(read_symbols, file)
    times = measure_best_times(jobs, 2)
    print_comparison(f"{column_count:,} symbols and as many text columns", times, within=5)


def main():
    print_heading("Reading price files")
    large, small = generate_random_bars(10**6), generate_daily_bars(2_500)
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "prices.csv")
        compare_file("clean", write_clean_file, large, path, rounds=3, target=2)
        compare_file("clean", write_clean_file, small, path, rounds=10, target=1)
        compare_file("formatted", write_formatted_file, large[:200_000], path, rounds=3)
        compare_file("formatted", write_formatted_file, small, path, rounds=10)
        compare_directory(Path(name, "symbols"), file_count=100)
        compare_widths(path, column_count=2_000)


if __name__ == "__main__":
    main()
