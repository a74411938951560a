"""The daylight-saving policy, compared with the standard library's `fold`."""

import datetime as dt
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from btpinball.core.errors import DataError, ParameterError
from btpinball.core.times import check_existing_times, convert_to_zone, localize_times, remove_zone

NEW_YORK = ZoneInfo("America/New_York")


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Dublin", "America/Havana"])
@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_row_order_restores_the_repeated_hour(zone, step):
    expected = pd.date_range("2022-10-01", "2023-12-01", freq="30min", tz=zone)[::step]
    assert localize_times(remove_zone(expected), ZoneInfo(zone)).equals(expected)


@pytest.mark.parametrize("is_end", [False, True])
def test_lone_repeated_time_is_the_first_unless_it_is_an_end(is_end):
    expected = dt.datetime(2024, 11, 3, 1, 30, tzinfo=NEW_YORK, fold=is_end)
    (time,) = localize_times(pd.DatetimeIndex(["2024-11-03 01:30"]), NEW_YORK, is_end=is_end)
    assert time.timestamp() == expected.timestamp()


def test_skipped_time_becomes_the_transition_and_is_refused_as_a_bar():
    times = pd.DatetimeIndex(["2024-03-10 02:30"])
    assert localize_times(times, NEW_YORK)[0] == pd.Timestamp("2024-03-10 07:00Z")
    with pytest.raises(DataError, match="02:30:00 does not exist in America/New_York.*tzinput"):
        check_existing_times(times, NEW_YORK, "tzinput")


def test_zoned_times_are_converted():
    times = pd.DatetimeIndex(["2024-07-01 12:00Z"])
    assert localize_times(times, NEW_YORK)[0].hour == 8
    assert localize_times(times, None) is times


def test_zone_parameter_is_validated():
    assert convert_to_zone("tz", "America/New_York") == NEW_YORK
    with pytest.raises(ParameterError, match="tz must be a time zone.*'Mars'"):
        convert_to_zone("tz", "Mars")
    with pytest.raises(TypeError, match="tz must be a time zone or its name, got int"):
        convert_to_zone("tz", 5)
