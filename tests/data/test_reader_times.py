"""Times in any common form give the right instants on the file's own clock."""

import re

import pandas as pd
import pytest

from btpinball import read_prices
from btpinball.core.errors import DataWarning, FileFormatError


@pytest.fixture
def read_times(write_file):
    def read_index(cells, name="time", **options):
        text = f"{name};close\n" + "".join(f"{cell};1\n" for cell in cells)
        return read_prices(write_file(text), **options).index

    return read_index


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["01/02/2024", "13/02/2024"], ["2024-02-01", "2024-02-13"]),
        (["1/2/24", "1/13/24"], ["2024-01-02", "2024-01-13"]),
        (["2-Jan-62", "2-Jan-05"], ["1962-01-02", "2005-01-02"]),
        (["Fri, January 5th, 2024", "Mon, Sept 9, 2024"], ["2024-01-05", "2024-09-09"]),
        (["15. März 2024", "2 août 2024"], ["2024-03-15", "2024-08-02"]),
        (["Dienstag, 12. Dezember 2023", "Mi, 13. Dez 2023"], ["2023-12-12", "2023-12-13"]),
        (["mardi 5 mars 2024", "martes, 12 de marzo de 2024"], ["2024-03-05", "2024-03-12"]),
        (["sexta-feira, 5 de janeiro de 2024", "пн, 8 янв 2024 г."], ["2024-01-05", "2024-01-08"]),
        (["2023Q4", "2024-Q1", "2024M02"], ["2023-10-01", "2024-01-01", "2024-02-01"]),
        (["13/01/2024 1:30:00 p. m."], ["2024-01-13 13:30"]),
        (["20240112093000000"], ["2024-01-12 09:30"]),
        (["2024年1月5日", "2024年12月31日(火)"], ["2024-01-05", "2024-12-31"]),
        (["2024年1月5日 9時30分"], ["2024-01-05 09:30"]),
        (["2024-01", "2024-02"], ["2024-01-01", "2024-02-01"]),
        (["202401", "202402"], ["2024-01-01", "2024-02-01"]),
        (["2023", "2024"], ["2023-01-01", "2024-01-01"]),
        (["2024-01-12", "2024-01-12 09:30:00.25"], ["2024-01-12", "2024-01-12 09:30:00.25"]),
        (["2024-01-12 12-AM", "2024-01-12 12-PM"], ["2024-01-12", "2024-01-12 12:00"]),
        (["2024-01-12 23:00", "2024-01-12 24:00"], ["2024-01-12 23:00", "2024-01-13"]),
        (["20240112 093000"], ["2024-01-12 09:30"]),
        (["202401120930"], ["2024-01-12 09:30"]),
        (["991230", "991231", "000103"], ["1999-12-30", "1999-12-31", "2000-01-03"]),
        (["45303", "45303,395833333"], ["2024-01-12", "2024-01-12 09:30"]),
        (["-86400", "86400000", "1705017600"], ["1969-12-31", "1972-09-27", "2024-01-12"]),
        (["1705017600123456000"], ["2024-01-12 00:00:00.123456"]),
        (["13.01.2024 08:00:00.000 GMT+0800"], ["2024-01-13 08:00+08:00"]),
        (["2024-01-12T09:30+05:30"], ["2024-01-12 09:30+05:30"]),
        (["2024-01-12T09:30:00Z"], ["2024-01-12 09:30Z"]),
        (["2024-01-12 09:30 EST"], ["2024-01-12 09:30-05:00"]),
        (["2024-07-12 09:30 ET"], ["2024-07-12 09:30-04:00"]),
        (["20240712 09:30:00 US/Eastern"], ["2024-07-12 09:30-04:00"]),
        (["2024-03-29 00:00+01:00", "2024-04-02 00:00+02:00"], ["2024-03-29", "2024-04-02"]),
    ],
)
def test_time_formats(read_times, cells, expected):
    assert list(map(str, read_times(cells))) == [str(pd.Timestamp(time)) for time in expected]


@pytest.mark.parametrize("date_format", ["%y/%m/%d", "%y%m%d", "%d.%m.%y", "%d%m%y", "%m/%d/%y"])
@pytest.mark.parametrize("start", ["1999-11-01", "2004-01-02", "2024-01-02"])
@pytest.mark.parametrize("step", [1, -1])
def test_order_of_rows_determines_two_digit_years(read_times, date_format, start, step):
    days = pd.bdate_range(start, periods=60)
    assert read_times(days.strftime(date_format)[::step]).tolist() == days.tolist()


def test_two_digit_years_span_a_century(read_times):
    days = pd.date_range("1928-01-31", "2020-12-31", freq="ME")
    assert read_times(days.strftime("%m/%d/%y")).tolist() == days.tolist()


def test_name_determines_the_order(read_times):
    assert read_times(["050607"], "<DTYYMMDD>")[0] == pd.Timestamp("2005-06-07")
    assert read_times(["05/06/2007"], "Date (dd/mm/yyyy)")[0] == pd.Timestamp("2007-06-05")


@pytest.mark.parametrize(
    "cells",
    [["01/02/2024"], ["24/01/15", "24/01/16"], ["02.01.03 1:30 PM EST"], ["030102"], ["12-Jan-15"]],
)
def test_each_hint_for_ambiguous_dates_works(read_times, cells):
    with pytest.raises(FileFormatError, match="line 2") as error:
        read_times(cells)
    hints = re.findall(r"(\w+)='?(\S+?)'? for (\d+ \w+ \d+)", str(error.value))
    assert len(hints) > 1
    for name, value, day in hints:
        value = {"True": True, "False": False}.get(value, value)
        assert read_times(cells, **{name: value})[0].date() == pd.Timestamp(day).date()


@pytest.mark.parametrize(
    "zone", ["America/New_York", pytest.param("Australia/Adelaide", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("date_format", ["%Y-%m-%d %H:%M:%S%z", "%d.%m.%Y %H:%M GMT%z"])
def test_mixed_offsets_keep_the_wall_time_and_the_instant(read_times, zone, date_format):
    times = pd.date_range("2023-01-01", "2023-12-31", freq="5h", tz=zone)
    for options in [{}, {"date_format": date_format}]:
        result = read_times(times.strftime(date_format), **options)
        assert list(map(str, result)) == list(map(str, times))


@pytest.mark.parametrize("suffix", ["%Z", "America/Chicago"])
def test_zone_names_across_the_repeated_hour(read_times, suffix):
    times = pd.date_range("2023-11-04", periods=60, freq="h", tz="America/Chicago")
    result = read_times(times.strftime(f"%Y-%m-%d %H:%M {suffix}"))
    assert list(map(str, result)) == list(map(str, times))


@pytest.mark.parametrize("date_format", ["%m/%d/%Y", "%d/%m/%y", "%b-%y"])
@pytest.mark.parametrize("frequency", ["MS", "QS"])
def test_monthly_dates_need_no_option(read_times, date_format, frequency):
    months = pd.date_range("1998-01-01", periods=30, freq=frequency)
    assert read_times(months.strftime(date_format)).tolist() == months.tolist()


@pytest.mark.parametrize("template", ["2024-{}", "2024{}"])
def test_week_numbers_are_not_months(read_times, template):
    cells = [template.format(week) for week in ("01", "02", "10")]
    with pytest.raises(FileFormatError, match="week number.*date_format="):
        read_times(cells, "Week", columns={"date": "Week"})
    times = read_times(cells, "Week", date_format=template.format("%V").replace("2024", "%G"))
    assert times.strftime("%m-%d").tolist() == ["01-01", "01-08", "03-04"]


def test_footer_may_name_a_zone(write_file):
    path = write_file("time,close\n2026-03-02 10:30,1.5\nExported as of 03-02-2026 04:10pm CDT\n")
    with pytest.warns(DataWarning, match="dropped 1 row"):
        assert read_prices(path).index.tolist() == [pd.Timestamp("2026-03-02 10:30")]


def test_shuffled_rows_are_sorted(read_times):
    days = pd.bdate_range("2024-01-01", periods=40)
    assert read_times(days.to_series().sample(frac=1, random_state=0)).tolist() == days.tolist()


@pytest.mark.parametrize("frequency", ["h", "D", "M"])
def test_periods_in_parquet_are_read_as_their_starts(tmp_path, frequency):
    periods = pd.period_range("2024-01-01", periods=3, freq=frequency)
    pd.DataFrame({"close": 1.0}, periods).to_parquet(path := tmp_path / "periods.parquet")
    assert read_prices(path).index.tolist() == periods.to_timestamp().tolist()


def test_date_format_reads_anything_else(read_times):
    assert read_times(["2024|012"], date_format="%Y|%j")[0] == pd.Timestamp("2024-01-12")
    times = read_times(["2024-01-12 09:30 IST"], date_format="%Y-%m-%d %H:%M IST")
    assert times[0] == pd.Timestamp("2024-01-12 09:30")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("date,time,close\n20240112,500,1\n\n20240112,93000,2\n", ["00:05", "09:30"]),
        ("date,time,close\n45303,0.25,1\n45303,0.5,2\n", ["06:00", "12:00"]),
        ("Time,Day,close\n09:30,2024-01-12,1\n10:30,2024-01-12,2\n", ["09:30", "10:30"]),
        (
            "date,timestamp,close\n2024-01-12,1705050000,1\n2024-01-12,1705053600,2\n",
            ["09:00", "10:00"],
        ),
        ("Year,Month,Day,Hour,close\n2024,1,12,9,1\n", ["09:00"]),
        ("close,Tag,Monat,Jahr,Zeit\n1,12,Jan,2024,09:30\n", ["09:30"]),
        ("year,month,day,hour,minute,close\n2024,1,12,9,5,1\n", ["09:05"]),
        ("when,year,month,close\n2024-01-12 09:30,2024,1,1\n", ["09:30"]),
        ("cutoff,when,close\n2024-01-11,2024-01-12 09:30,1\n", ["09:30"]),
        ("date,time,close\n2024-01-12,2024-01-12 09:30,1\n", ["09:30"]),
    ],
)
def test_time_of_day_in_another_column(write_file, text, expected):
    times = read_prices(write_file(text)).index
    assert times.tolist() == [pd.Timestamp(f"2024-01-12 {time}") for time in expected]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["13/02/2024", "02/14/2024"], "line 3 has '02/14/2024'"),
        (["2024-01-12", "2024-02-30"], "line 3 has '2024-02-30'"),
        (["2024-01-12", ""], "line 3 has no time"),
        (["soon", "2024-01-12"], "line 2 has 'soon'"),
        (["2024-01-12", "today"], "line 3 has 'today'"),
        (["2024-01-12 09:00Z", "2024-01-12 10:00"], "line 3 .* no zone"),
        (["2024-01-12 09:00 IST"], "line 2 .* ambiguous zone"),
        (["2024-01-12 24:30"], "line 2 .* time of day"),
        (["15/01/2567", "16/01/2567"], "line 2 .* Gregorian"),
        (["14021025"], "line 2 .* Gregorian"),
        (["R6.1.15"], "line 2 has 'R6.1.15'"),
        (["19737", "19738"], "line 2 has '19737'"),
        (["2024-11-01", "2024-12-01", "2024-01-15", "2024-01-16"], "line 2 .* month exchanged"),
        (["16/01/2024", "15/01/2024", "01/12/2024", "02/01/2023"], "line 4 .* month exchanged"),
        ([f"2024-01-12 {hour}:00" for hour in (11, 12, 1)], "12-hour clock"),
        (["2024-03-10 01:30 ET", "2024-03-10 02:30 ET"], "line 3 .* daylight saving"),
        (["638396640000000000", "638397504000000000"], "line 2 .* ticks of 100 ns"),
        (["Jan-20", "Jan-21", "Jan-22"], "line 2 has 'Jan-20'"),
        (["1.70502E+12"], "line 2 has '1.70502E.*rounded"),
        (["1705017600000", "1705017660000000"], "line 2 .* unit"),
    ],
)
def test_invalid_times_are_refused(read_times, cells, cause):
    with pytest.raises(FileFormatError, match=cause):
        read_times(cells)
