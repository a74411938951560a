"""Known bars in random formats are read exactly or refused, and no content crashes the reader."""

import csv
import io
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from btpinball import read_prices
from btpinball.core.errors import DataError, DataWarning
from btpinball.data.prices import iterate_prices, open_table

DATE_FORMATS = [
    *["%Y-%m-%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%d.%m.%y", "%m/%d/%Y"],
    *["%b %d, %Y", "%d-%b-%y"],
]
FORMATS = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t"),
        "line_end": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "decimal": st.sampled_from(".,"),
        "group": st.sampled_from(["", "mark", "mark", "\xa0"]),
        "currency": st.sampled_from(["{}", "{}", "${}", "{} €", "{} USD"]),
        "missing": st.sampled_from(["", "null", "-", "NaN"]),
        "date": st.sampled_from(DATE_FORMATS),
        "time_of_day": st.sampled_from(["%H:%M", "%H:%M:%S.000", "%I:%M %p", "%H%M%S"]),
        "timestamp": st.sampled_from(["joined", "separate", "offset", "s", "ms", "us"]),
        "name": st.sampled_from([str.title, "<{}>".format, " {} ".format]),
        "order": st.permutations(range(6)),
        "has_title": st.booleans(),
        "has_blank_line": st.booleans(),
        "is_newest_first": st.booleans(),
    }
)
# Fragments that reach the parsers' branches.
TOKENS = [
    *',,,;\t\n\n\r"" -:./()%$=#\0é年T0',
    *["date", "time", "close", "low", "Ticker", "A.Close", "Total", "Dividend", "null", "inf"],
    *["2024-01-12", "24/01/15", "240115", "45303", "1705017600", "9" * 20, "1e999", "1.5"],
    *["24:00", " PM", "+05:30", " EST", " ET", "Z", "Jan", "K", "'"],
]


@st.composite
def generate_bars(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    count = draw(st.sampled_from([1, 3, 20, 130]))
    level = draw(st.sampled_from([0.6, 120, 995, 45_000, 2e7]))
    prices = level * rng.uniform(0.99, 1.01, (count, 5))
    prices = prices.round(draw(st.sampled_from([0, 2, 3, 3, 15])))
    prices[:, [2, 1]] = np.sort(prices[:, 1:3])
    start = pd.Timestamp("2001-01-01") + pd.Timedelta(days=draw(st.integers(0, 5000)))
    times = pd.date_range(start, periods=count, freq=draw(st.sampled_from(["D", "7h", "MS"])))
    bars = pd.DataFrame(prices, times, ["open", "high", "low", "close", "q05"])
    bars.insert(4, "volume", rng.integers(0, draw(st.sampled_from([900, 10**7])), count) * 1.0)
    bars.iloc[: draw(st.sampled_from([0, 2, 110])), 5] = np.nan
    return bars


def format_number(value, style):
    if np.isnan(value):
        return style["missing"]
    group = ".,".replace(style["decimal"], "") if style["group"] == "mark" else style["group"]
    marks = str.maketrans({",": group, ".": style["decimal"]})
    return style["currency"].format(f"{value:,}".removesuffix(".0").translate(marks))


def format_time(time, style):
    if style["timestamp"] in ("s", "ms", "us"):
        return [(time - pd.Timestamp(0)) // pd.Timedelta(1, style["timestamp"])]
    if style["timestamp"] == "offset":
        local = time.tz_localize("UTC").tz_convert("America/New_York")
        return [local.strftime(f"{style['date']} {style['time_of_day']}%z")]
    parts = [time.strftime(style["date"]), time.strftime(style["time_of_day"])]
    return parts if style["timestamp"] == "separate" else [" ".join(parts)]


def format_file(bars, style):
    bars = bars.iloc[:: -1 if style["is_newest_first"] else 1, style["order"]]
    names = ["date", "time"][: 1 + (style["timestamp"] == "separate")] + list(bars.columns)
    rows = [[name if name == "q05" else style["name"](name) for name in names]]
    for time, values in zip(bars.index, bars.to_numpy().tolist(), strict=True):
        rows.append(format_time(time, style) + [format_number(value, style) for value in values])
    if style["has_blank_line"]:
        rows.insert(2, [])
    if style["has_title"]:
        rows.insert(0, ["Société Générale, daily", "2024-01-31"])
    text = io.StringIO()
    dialect = {"lineterminator": style["line_end"], "quoting": style["quoting"]}
    csv.writer(text, delimiter=style["separator"], **dialect).writerows(rows)
    return text.getvalue().encode(style["encoding"])


def read_with_options(path, style):
    is_unix = style["timestamp"] in ("s", "ms", "us")
    return read_prices(
        path, date_format=None if is_unix else style["date"], decimal=style["decimal"]
    )


def convert_to_utc(bars):
    return bars.tz_convert(None) if bars.index.tz else bars


@pytest.mark.slow
@settings(max_examples=100)
@given(generate_bars(), FORMATS)
def test_bars_are_exact_or_an_option_determines_them(tmp_path_factory, bars, style):
    path = tmp_path_factory.getbasetemp() / "formats.csv"
    path.write_bytes(format_file(bars, style))
    try:
        result = read_prices(path)
    except DataError as error:
        names = {getattr(part, "name", None) for part in error.message.parts}
        if "columns" in names or not names & {"dayfirst", "date_format", "decimal"}:
            raise
        result = read_with_options(path, style)
    assert result.columns.tolist() == bars.columns.tolist()
    assert convert_to_utc(result).index.tolist() == bars.index.tolist()
    np.testing.assert_array_equal(result, bars)


@pytest.mark.slow
@given(generate_bars(), FORMATS, st.floats(0, 1))
def test_truncation_changes_no_value_but_the_last(tmp_path_factory, bars, style, share):
    path = tmp_path_factory.getbasetemp() / "truncated.csv"
    style |= {"order": range(6), "encoding": "cp1252"}
    content = format_file(bars, style)
    path.write_bytes(content[: int(len(content) * share)])
    with warnings.catch_warnings(action="ignore", category=DataWarning), suppress(DataError):
        result = convert_to_utc(read_with_options(path, style)).drop(columns="q05", errors="ignore")
        np.testing.assert_array_equal(result, bars.loc[result.index, result.columns])


@pytest.mark.slow
@settings(max_examples=100)
@given(generate_bars(), FORMATS, st.randoms(use_true_random=False))
def test_corrupt_text_gives_sorted_bars_or_a_data_error(tmp_path_factory, bars, style, random):
    text = format_file(bars[:5], style | {"encoding": "utf-8"}).decode()
    for _ in range(random.randint(1, 4)):
        start = random.randint(0, len(text))
        text = text[:start] + random.choice(TOKENS) + text[start + random.choice([0, 1, 10]) :]
    path = tmp_path_factory.getbasetemp() / "corrupt.csv"
    path.write_bytes(text.encode())
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        with suppress(DataError):
            assert len(open_table(path).build_frame().columns)
        with suppress(DataError):
            for _, result in iterate_prices(path):
                assert isinstance(result, DataError) or result.bars.index.is_monotonic_increasing
