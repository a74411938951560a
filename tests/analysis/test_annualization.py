import numpy as np
import pandas as pd
import pytest

from btpinball.analysis.annualization import compute_bars_per_year


def generate_session_times(day_count, bar_count, frequency, start="2024-01-08"):
    days = pd.bdate_range(start, periods=day_count) + pd.Timedelta("9.5h")
    sessions = [pd.date_range(day, periods=bar_count, freq=frequency) for day in days]
    return sessions[0].append(sessions[1:])


CASES = {
    "weekdays": (pd.bdate_range("2020", periods=1_000), 261),
    "two weeks of weekdays": (pd.bdate_range("2020", periods=10), 252),
    "every day": (pd.date_range("2020", periods=1_000), 365.25),
    "two weeks of every day": (pd.date_range("2020", periods=14), 365.25),
    "weeks": (pd.date_range("2020", periods=100, freq="W"), 52.2),
    "five weeks": (pd.date_range("2020", periods=5, freq="W"), 52.2),
    "months": (pd.date_range("2020", periods=60, freq="ME"), 12),
    "years": (pd.date_range("2000", periods=20, freq="YE"), 1),
    "three sessions": (generate_session_times(3, 390, "min"), 390 * 252),
    "sessions around a weekend": (generate_session_times(3, 390, "min", "2024-01-11"), 390 * 252),
    "a year of sessions": (generate_session_times(260, 7, "h"), 7 * 261),
    "zoned sessions": (generate_session_times(4, 7, "h").tz_localize("Australia/Sydney"), 7 * 252),
    "ten days of 24 hours": (pd.date_range("2020", periods=240, freq="h"), 24 * 365.25),
    "a year of 24 hours": (pd.date_range("2020", periods=9_000, freq="h"), 24 * 365.25),
    "years of missing data": (
        pd.bdate_range("2010", "2011").union(pd.bdate_range("2020", "2021")),
        261,
    ),
}


@pytest.mark.parametrize(("times", "expected"), CASES.values(), ids=CASES)
def test_bars_per_year_count_trading_time(times, expected):
    assert compute_bars_per_year(times) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    "times",
    [generate_session_times(1, 390, "min"), pd.date_range("2024-01-08", periods=72, freq="h")],
    ids=["one session", "24 hours with no weekend"],
)
def test_span_that_does_not_show_the_calendar_is_not_annualized(times):
    assert np.isnan(compute_bars_per_year(times))


def test_short_range_takes_the_calendar_from_earlier_bars():
    times = pd.date_range("2023-01-01", "2024-01-10", freq="h")
    assert compute_bars_per_year(times, len(times) - 30) == pytest.approx(24 * 365.25)
