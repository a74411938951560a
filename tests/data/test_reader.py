"""Each kind of text file gives the right bars, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

from btpinball import read_prices
from btpinball.core.errors import DataWarning, FileFormatError, ParameterError
from btpinball.core.read_options import Options
from btpinball.data.sources import find_only_source

CLEAN = """\
Date,Open,High,Low,Close,Volume
2024-01-12,1190,1201,1188.5,1198.75,61200
2024-01-16,1199,1210.25,1195,1204.5,73400
"""
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)
BARS = pd.DataFrame(
    [[1190, 1201, 1188.5, 1198.75, 61200], [1199, 1210.25, 1195, 1204.5, 73400]],
    pd.DatetimeIndex(["2024-01-12", "2024-01-16"], name="date").as_unit("us"),
    ["open", "high", "low", "close", "volume"],
    float,
)


def read_table(path, **options):
    return find_only_source(path, Options(keep_text=True, **options)).read()


def assert_bars(frame):
    pd.testing.assert_frame_equal(frame, BARS, check_exact=True)


def create_long_text(cell, last_cell, separator=","):
    """Return more rows than the layout is detected from, with another close in the last."""
    days = pd.date_range("2020-01-01", periods=150).strftime("%Y-%m-%d")
    rows = zip(["date", *days], ["close", *[cell] * 149, last_cell], strict=True)
    return "".join(separator.join(row) + "\n" for row in rows)


LAYOUTS = {
    "newest first": HEADER + SECOND + FIRST,
    "no header": FIRST + SECOND,
    "no header, a title": "ACME daily\n" + FIRST + SECOND,
    "no header, a time column": "".join(f"{x[:10]},00:00{x[10:]}" for x in [FIRST, SECOND]),
    "no header, a symbol and a period": "".join(
        f"ACME,D,{row.replace('-', '')}" for row in [FIRST, SECOND]
    ),
    "titles": "ACME, daily\nFrom,2024-01-12,Rows,2\n\n" + CLEAN,
    "padded title": "title,a" + " " * 15_000 + "b\n" + CLEAN,
    "tickers": HEADER.replace("Date", "Price") + "Ticker,V,V,V,V,V\nDate,,,,,\n" + FIRST + SECOND,
    "numeric tickers": HEADER + "Ticker,7203,7203,7203,7203,7203\n" + FIRST + SECOND,
    "units": HEADER + ",USD,USD,USD,USD,shares\n" + FIRST + SECOND,
    "ticker prefix": "Date,V.Open,V.High,V.Low,V.Close,V.Volume\n" + FIRST + SECOND,
    "empty rows": HEADER + "\n" + FIRST + ",,,,,\n  \n" + SECOND + "\n\n",
    "many blank lines": ("\n" * 1001).join(["", HEADER, FIRST, SECOND, ""]),
    "index column": f",{HEADER}0,{FIRST}1,{SECOND}",
    "unnamed dates": CLEAN.removeprefix("Date"),
    "trailing separators": HEADER + (FIRST + SECOND).replace("\n", ",\n"),
    "brackets": "<DATE>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>\n" + FIRST + SECOND,
    "single letters": "T,O,H,L,C,V\n" + FIRST + SECOND,
    "spaces": CLEAN.replace(",", "  "),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "code page": CLEAN.replace(",1", ",£1").encode("cp1252"),
    "K in volume": CLEAN.replace("61200", "61.2K").replace("73400", "0.0734M"),
}


@pytest.mark.parametrize("content", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(write_file, content):
    assert_bars(read_prices(write_file(content)))


@pytest.mark.parametrize(
    "row",
    [
        "Total,,,,,134600",
        "Total,2389,2411.25,2383.5,2403.25,134600",
        "Gesamt,2389,2411.25",
        "2024-01-16,0.24 Dividend",
        "2024-01-16,0.24 Dividend,,,,",
        "2024-01-16,0.24,Dividend,,,",
        "2024-01-16" + ",4:1 Stock Split" * 5,
        "2024-01-15,null,null,null,null,0",
        "2024-01-15,.,.,.,.,.",
        "Downloaded from example.com as of 01-17-2024",
        HEADER.strip(),
    ],
)
def test_rows_that_are_not_bars_are_dropped(write_file, row):
    for line, text in [(3, f"{HEADER}{FIRST}{row}\n{SECOND}"), (4, CLEAN + row)]:
        with pytest.warns(DataWarning, match=f"dropped 1 row .*, from line {line}$"):
            assert_bars(read_prices(write_file(text)))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("R$ 1.204,50", 1204.5),
        ("1\xa0204,5 €", 1204.5),
        ("1204.5 USD", 1204.5),
        ("1 204,5 zł", 1204.5),
        ("1204.5 BRL", 1204.5),
        ("1204.5 THB", 1204.5),
        ("1204.5 KRW", 1204.5),
        ("1'204.5", 1204.5),
        ("12'750", 12750),
        ("1 204.567", 1204.567),
        ("12,34,567.5", 1234567.5),
        ("1.204.500", 1204500),
        ("1,204,500,000", 1204500000),
        ("0,125", 0.125),
        ("-$3.5", -3.5),
        ("−3,5", -3.5),
        ("(3.5)", -3.5),
        ("1,5E-05", 1.5e-5),
        ("0.00012345678901234567", 0.00012345678901234567),
    ],
)
def test_numbers(write_file, cell, expected):
    frame = read_prices(write_file(f"date;close;forecast\n2024-01-12;{cell};{cell}\n"))
    assert frame.to_numpy().tolist() == [[expected, expected]]


REFUSALS = {
    "": "is empty",
    "\ufeff\n \n": "is empty",
    "Dear reader,\nno prices here": "no table",
    HEADER: "no rows of prices",
    "date,open,close\n2024-01-12,1,\n": "no rows of prices under 'close'",
    'date,close,note\n2024-01-12,1,"a\n2024-01-13,2,"b\n': "line 2 has a quote",
    "date;close\n2024-01-12;119.380\n": "line 2 has '119.380'.*decimal=','",
    'date,close\n2024-01-12,"119,380"\n': "decimals or thousands",
    "date,close,volume\n2024-01-12,71.234,12.500\n": "decimals or thousands",
    "date,close\n2024-01-12,998\n2024-01-13,1.002\n": "line 3 .*decimals or thousands",
    "[[1700000000000, 1, 2, 0.5, 1.5]]": "the file is JSON",
    "<!DOCTYPE html><html>1,2</html>": "the file is HTML",
    "date,close\n2024-01-12,112'315\n": "32nds",
    "date,close\n2024-01-12,112-16+\n": "32nds",
    "Date,Open,Adj Close\n2024-01-12,2,1\n": "no close among 'Date', 'Open', 'Adj Close'",
    "date,q05,q95\n2024-01-12,1,2\n": r"forecasts \('q05', 'q95'\).*actual=",
    "date,y_pred\n2024-01-12,1\n": r"forecasts \('y_pred'\)",
    "Datum,Prognose\n2024-01-12,1\n": r"forecasts \('Prognose'\)",
    "date,Sales,0.5\n2024-01-12,1,2\n": r"forecasts \('0.5'\).*actual=",
    "Datum,Hoog,Laag,Slot,Volume\n2024-01-12,2,1,2,9\n": "no close among",
    "time,bid,ask\n2024-01-12,1,2\n": "no close among",
    "open,close\n1,2\n": "no column of dates.*columns={'date': ...}",
    "2024-01-12,1,3,2,2.5\n": "no header.*order",
    "1618909204,31.6,1\n1618909204,31.7,3\n": "list of trades",
    "time,price\n2024-01-12 09:30,1\n2024-01-12 09:30,2\n": "list of trades",
    "Date,Side,Qty,Price\n2024-01-12,BUY,10,1.5\n2024-01-16,SELL,10,2.5\n": "list of trades",
    "Entry Time,Entry Price,Exit Price,PnL\n2024-01-12,1,2,1\n": "list of trades",
    'date,note,close\n2024-01-12,"a\nb",1\n\n2024-01-13,c,x\n': "line 5 has 'x'",
    CLEAN + SECOND.replace("1199", "1200"): "line 4 has '2024-01-16'.*line 3",
    CLEAN + "2024-01-17,1199,12": "line 4 .* cut off.*'2024-01-17,1199,12'",
    CLEAN + '2024-01-17,1,1,1,1,"73,4': "line 4 is cut off.*73,4",
    CLEAN.replace("1190,", ""): "line 2 has 5 cells",
    CLEAN.replace("1190", "1,190"): "line 2 has 7 cells",
    **{
        CLEAN.replace("1195", text): f"line 3 has '{text}' under 'Low'"
        for text in ["halt", "inf", "1.2K", "5%"]
    },
    create_long_text("1.5", "closed"): "line 151 has 'closed'",
    create_long_text('"1,204.5"', '"12,5"'): "line 151 has '12,5'.*decimal",
    create_long_text('"1,204.5"', '"0,125"'): "line 151 has '0,125'.*decimal",
    create_long_text("1.204,5", "12.5", ";"): "line 151 has '12.5'.*decimal",
}


@pytest.mark.parametrize(("content", "cause"), REFUSALS.items(), ids=range(len(REFUSALS)))
def test_refusals(write_file, content, cause):
    with pytest.raises(FileFormatError, match=cause) as error:
        read_prices(write_file(content))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(("last_cell", "expected"), [("999,5", 1250), ("0.999", 1.25)])
def test_late_cell_determines_the_decimal_mark(write_file, last_cell, expected):
    assert read_prices(write_file(create_long_text("1.250", last_cell, ";"))).iloc[0, 0] == expected


@pytest.mark.parametrize("header", ["date,close,vol", '"date","close","vol"'])
def test_point_is_the_decimal_mark_between_commas(write_file, header):
    assert read_prices(write_file(f"{header}\n2024-01-12,108.712,0\n")).iloc[0, 0] == 108.712


def test_decimal_option_makes_an_apostrophe_a_thousands_mark(write_file):
    path = write_file("date,close\n2024-01-12,112'315\n")
    assert read_prices(path, decimal=".").iloc[0, 0] == 112315


def test_options_determine_an_ambiguous_file(write_file):
    path = write_file("Tag;Anfang;Ende ß\n01.02.2024;119.000;119.380\n".encode("cp1252"))
    columns = {"close": "ende ß", "open": "column 2"}
    frame = read_prices(path, columns=columns, dayfirst=True, decimal=",")
    assert frame.loc["2024-02-01"].to_dict() == {"open": 119000, "close": 119380}


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"columns": ["Close"]}, TypeError, "columns must"),
        ({"dayfirst": "yes"}, TypeError, "dayfirst must"),
        ({"symbol": 1}, TypeError, "symbol must"),
        ({"decimal": ";"}, ParameterError, "decimal must"),
        ({"encoding": "utf-9"}, ParameterError, "encoding must"),
        ({"date_format": "dd/mm/yyyy"}, ParameterError, "date_format must"),
        ({"columns": {"shut": "Close"}}, ParameterError, "no role 'shut'"),
        ({"columns": {"close": "Low", "open": "Low"}}, ParameterError, "two roles"),
        ({"decimal": ","}, FileFormatError, "line 3 has '1210.25'"),
        ({"date_format": "%d/%m/%Y"}, FileFormatError, "line 2 .* does not match"),
        ({"columns": {"close": "Shut"}}, FileFormatError, "'Shut' is not one of the columns"),
    ],
)
def test_invalid_options(write_file, options, error, cause):
    with pytest.raises(error, match=cause):
        read_prices(write_file(CLEAN), **options)


def test_one_warning_reports_all_dropped_rows(write_file):
    path = write_file(CLEAN + FIRST + "2024-01-17,null,null,null,null,0\n\nSource: ACME\n")
    with pytest.warns(DataWarning, match="2 rows with no prices, from line 5.*1 row rep") as record:
        assert_bars(read_prices(path))
    assert len(record) == 1


def test_preferred_name_wins_and_the_rest_are_kept(write_file):
    header = "date,Price,Adj Close,close_time,Prev. Close,CLOSE, Plot ,Plot,0.05"
    frame = read_prices(write_file(f"{header}\n2024-01-12,1,2,3,4,5,6,7,8\n"))
    others = ["Price", "Adj Close", "close_time", "Prev. Close", "Plot", "Plot.1", "0.05"]
    assert frame.columns.tolist() == ["close", *others]
    assert frame.iloc[0].tolist() == [5, 1, 2, 3, 4, 6, 7, 8]


@pytest.mark.parametrize(
    "header", ["DATE,DGS10", "observation_date,Value", "Day,y", "Date,Data", "date,X"]
)
def test_only_numeric_column_is_the_close(write_file, header):
    frame = read_prices(path := write_file(f"{header},Note\n2024-01-12,1.5,final\n"))
    assert frame.iloc[0].to_dict() == {"close": 1.5}
    assert read_table(path, actual="close").columns.tolist() == ["close", "Note"]


def test_displaced_close_is_kept(write_file):
    frame = read_prices(write_file("date,close,adj\n2024-01-12,1,2\n"), columns={"close": "adj"})
    assert frame.iloc[0].to_dict() == {"close": 2, "close.1": 1}


def test_stray_text_in_a_forecast_column_is_missing(write_file):
    path = write_file("date;actual;q05\n2024-01-12;1,5;\n2024-01-13;2;oops\n2024-01-14;3;2,5\n")
    with pytest.warns(DataWarning, match="line 3 has 'oops' under 'q05'"):
        np.testing.assert_array_equal(read_prices(path)["q05"], [np.nan, np.nan, 2.5])


def test_table_keeps_text_and_needs_no_close(write_file):
    path = write_file(",Sales,0.5,Region\n2024-01-12,1,2,NA\n2024-01-13,3,4,EU \n2024-01-14,5,6,\n")
    frame = read_table(path, actual="sales")
    assert frame.columns.tolist() == ["Sales", "0.5", "Region"]
    assert frame["Region"].fillna("none").tolist() == ["NA", "EU", "none"]
    assert read_prices(path, columns={"close": "Sales"}).columns.tolist() == ["close", "0.5"]
    with pytest.raises(FileFormatError, match="'Revenue' is not one of the columns.*actual="):
        read_table(path, actual="Revenue")


@pytest.mark.parametrize("prices", ["0,0,0,0", "1,2,1,0"])
def test_zero_close_is_dropped_unless_the_prices_are_a_spread(write_file, prices):
    text = f"date,open,high,low,close\n2024-01-11,1,2,1,2\n2024-01-12,{prices}\n"
    with pytest.warns(
        DataWarning, match="dropped 1 row with zero in place of the close, from line 3"
    ):
        assert len(read_prices(write_file(text))) == 1
    assert len(read_prices(write_file(text + "2024-01-15,0,1,-1,0\n"))) == 3


def test_high_below_the_low_is_reported(write_file):
    with pytest.warns(DataWarning, match="1 row whose high is below the low, from line 2"):
        read_prices(write_file("date,high,low,close\n2024-01-11,1,2,1\n"))


def test_headerless_adjusted_close_is_not_the_volume(write_file):
    path = write_file("".join(f"2024-01-1{x},{x},{x},{x},{x},{x * 0.5},700\n" for x in range(1, 6)))
    with pytest.raises(FileFormatError, match="adjusted close.*columns={'volume'"):
        read_prices(path)
    assert set(read_prices(path, columns={"volume": "column 7"}).volume) == {700}


def test_headerless_constant_volume_is_the_volume(write_file):
    rows = (f"{1705017600 + 60 * x}{f',{40_000 + x}' * 4},1,7\n" for x in range(6))
    assert set(read_prices(write_file("".join(rows))).volume) == {1}


def test_bars_are_writable(write_file):
    frame = read_prices(write_file(CLEAN))
    frame.iloc[0, 0] = 1
    assert frame.iloc[0, 0] == 1
