import json
from pathlib import Path

import pandas as pd
import pytest

from btpinball import screen_symbols
from support import generate_bars


@pytest.fixture
def prices(tmp_path):
    (directory := tmp_path / "prices").mkdir()
    for seed, symbol in enumerate(["AA", "=1+1", "[bold]"]):
        generate_bars(300, seed).to_csv(directory / f"{symbol}.csv")
    generate_bars(12, freq="MS").to_csv(directory / "ambiguous.csv", date_format="%d/%m/%Y")
    return directory


def test_text_has_a_row_for_each_symbol_and_flags_in_its_messages(run_command, prices):
    result = run_command("screen prices --length 10 --history 100")
    for symbol, row in screen_symbols(prices, length=10, history=100)[:3].iterrows():
        expected = {f"{row['rank']:.0%}", row.miss_side, "2021-02-26", "ok"}
        assert set(result.get_row(symbol)) >= expected
    assert set(result.get_row("ambiguous")) == {"-", "unreadable"}
    assert "--dayfirst" in result.out


def test_to_screens_an_earlier_day(run_command, prices):
    rows = json.loads(run_command("screen prices/AA.csv --history 50 --to 2020-09 --json").out)
    expected = screen_symbols({"AA": generate_bars(300)[:"2020-09"]}, history=50)
    assert rows["symbols"][0]["rank"] == expected["rank"].item()


@pytest.mark.slow
def test_json_export_and_page_have_every_symbol(run_command, prices):
    expected = screen_symbols(prices)
    rows = json.loads(run_command("screen prices --json --export . --out a.html").out)["symbols"]
    assert [row["symbol"] for row in rows] == list(expected.index)
    assert [row["rank"] for row in rows] == [*expected["rank"][:3], None]
    assert set(pd.read_csv("screen.csv")["symbol"]) == {"AA", "'=1+1", "[bold]", "ambiguous"}
    assert "ambiguous" in Path("a.html").read_text()


def test_export_into_the_input_directory_is_refused(run_failing_command, prices):
    assert "is the input directory" in run_failing_command("screen prices --export prices")


@pytest.mark.parametrize(
    ("options", "expected"), [("missing", "missing"), ("--quantile 50", "--quantile must be")]
)
def test_invalid_option_is_one_line(run_failing_command, options, expected):
    assert expected in run_failing_command(f"screen {options}")
