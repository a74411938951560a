import datetime as dt

import numpy as np
import pandas as pd
import pytest

from btpinball import DataError, ParameterError
from btpinball.core.times import locate_date_range

HOURS = pd.date_range("2023-10-01", "2024-04-30", freq="h")


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "America/Sao_Paulo", "America/New_York"])
@pytest.mark.parametrize(
    ("start", "end", "first", "last"),
    [
        ("2024", "2024-02", "2024-01-01 00:00", "2024-02-29 23:00"),
        ("2023-11-5", "20240310", "2023-11-05 00:00", "2024-03-10 23:00"),
        (dt.date(2024, 1, 2), dt.date(2024, 1, 2), "2024-01-02 00:00", "2024-01-02 23:00"),
        ("2024-01-02 09:30", pd.Timestamp("2024-01-03"), "2024-01-02 10:00", "2024-01-03 00:00"),
        (np.datetime64("2024-01"), "2024-01-02T16:00", "2024-01-01 00:00", "2024-01-02 16:00"),
    ],
)
def test_a_period_is_included_whole_on_the_local_clock(unit, zone, start, end, first, last):
    times = HOURS.tz_localize("UTC").tz_convert(zone).as_unit(unit)
    selected = times[locate_date_range(times, start, end)]
    assert selected[[0, -1]].strftime("%Y-%m-%d %H:%M").tolist() == [first, last]


def test_an_offset_is_respected():
    times = HOURS.tz_localize("UTC").tz_convert("Asia/Tokyo")
    assert times[locate_date_range(times, "2024-01-02T00:00Z")][0].hour == 9


@pytest.mark.parametrize("text", ["01/02/2024", "now", "2024-13", "2024-01-02T00:00Z", ""])
def test_an_ambiguous_date_is_refused(text):
    with pytest.raises(ParameterError, match="write it as 2008-12-31"):
        locate_date_range(HOURS, text)


def test_an_empty_range_is_refused():
    with pytest.raises(DataError, match="the data runs 2023-10-01 to 2024-04-30"):
        locate_date_range(HOURS, "2024-02", "2024-01")
    with pytest.raises(TypeError, match="end must be a date"):
        locate_date_range(HOURS, end=2024)
