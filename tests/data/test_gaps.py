"""A gap of a whole ratio stops a backtest, a similar one warns, and a crash does neither."""

import numpy as np
import pandas as pd
import pytest

from btpinball import DataError, DataWarning, load_sample
from btpinball.data.gaps import check_split_gaps, describe_split_gaps
from btpinball.data.prices import load_bars
from support import generate_bars

BARS = generate_bars(100)[["open", "close"]]
DAY = f"{BARS.index[60]:%Y-%m-%d}"


def create_gap(ratio):
    """Return bars whose close in row 59 is `ratio` times the next open."""
    scale = ratio * BARS.open.iloc[60] / BARS.close.iloc[59]
    return BARS.mul(np.where(np.arange(100) < 60, scale, 1), axis=0)


@pytest.mark.parametrize(
    ("ratio", "name"), [(2.05, "2-for-1"), (1.95, "2-for-1"), (9, "9-for-1"), (0.1, "1-for-10")]
)
def test_whole_ratio_is_refused_unless_it_is_accepted(ratio, name):
    with pytest.raises(DataError, match=f"{name} on {DAY}.*adjust=False"):
        check_split_gaps(load_bars(create_gap(ratio)))
    check_split_gaps(load_bars(create_gap(ratio), adjust=False))


@pytest.mark.parametrize(
    ("ratio", "name"), [(1.5, "3-for-2"), (2.1, "2.1-for-1"), (0.4, "1-for-2.5")]
)
def test_other_ratio_is_a_warning(ratio, name):
    with pytest.warns(DataWarning, match=f"{name} on {DAY}"):
        check_split_gaps(load_bars(create_gap(ratio)))


def test_only_a_gap_inside_the_traded_rows_is_refused():
    loaded = load_bars(create_gap(2))
    check_split_gaps(loaded, slice(60))
    with pytest.warns(DataWarning, match="2-for-1"):
        check_split_gaps(loaded, slice(60, None))
    with pytest.raises(DataError, match="2-for-1"):
        check_split_gaps(loaded, slice(59, 61))


@pytest.mark.parametrize("kind", ["no splits", "equal", "partly empty"])
def test_column_that_misses_the_split_does_not_excuse_it(kind):
    bars = create_gap(2)
    columns = {
        "no splits": {"splits": 0},
        "equal": {"adj_close": bars.close},
        "partly empty": {"adj_close": (bars.close * np.linspace(0.9, 1, 100))[70:]},
    }
    with pytest.raises(DataError, match="2-for-1"):
        check_split_gaps(load_bars(bars.assign(**columns[kind])))


def test_gap_that_a_complete_adjustment_leaves_is_a_warning():
    bars = create_gap(2)
    with pytest.warns(DataWarning, match="2-for-1"):
        check_split_gaps(load_bars(bars.assign(adj_close=bars.close * np.linspace(0.9, 1, 100))))


def test_crashes_and_returns_are_not_splits():
    intraday_crash = BARS.copy()
    intraday_crash.iloc[60:, 1] /= 2
    intraday_crash.iloc[61:, 0] /= 2
    returns = pd.DataFrame({"close": BARS.close.pct_change()})
    crashes = [create_gap(1 / 0.7), create_gap(1 / 0.62), intraday_crash]
    for bars in (*crashes, load_sample("goog"), load_sample("ibm"), returns, BARS[:1]):
        assert describe_split_gaps(load_bars(bars)) is None
