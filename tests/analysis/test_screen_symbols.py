import numpy as np
import pandas as pd
import polars as pl
import pytest

from btpinball import LossRank, forecast_quantiles, load_sample, screen_symbols
from btpinball.core.errors import FileFormatError, ParameterError
from support import compute_reference_loss, compute_reference_rank, generate_bars, record_line

FRAMES = {symbol: generate_bars(300, seed) for seed, symbol in enumerate(["AA", "BB", "CC"])}


@pytest.fixture
def directory(tmp_path):
    for symbol, bars in FRAMES.items():
        bars.to_csv(tmp_path / f"{symbol}.csv")
    return tmp_path


def test_rows_equal_the_reference_and_are_ordered_by_rank():
    table = screen_symbols(FRAMES, length=10, quantile=0.7, history=100)
    assert table["rank"].is_monotonic_decreasing
    for symbol, bars in FRAMES.items():
        losses = compute_reference_loss(bars.close, bars.open, 10, 0.7, relative=True)
        misses = ((bars.close - bars.open) / bars.close.shift())[-10:]
        row = table.loc[symbol]
        assert [row["previous_rank"], row["rank"]] == [*compute_reference_rank(losses, 100)[-2:]]
        assert row["recent_loss"] == pytest.approx(losses[-60:])
        assert row["loss"] == row["recent_loss"][-1]
        assert row["above_share"] == pytest.approx(misses.clip(0).sum() / misses.abs().sum())
        assert row["miss_side"] == ("above" if misses.sum() > 0 else "below")
        assert (row["last_time"], row["bar_count"], row["status"]) == (bars.index[-1], 300, "ok")


def test_rank_with_missing_bars_is_the_indicators():
    bars = load_sample("ibm")[:400]
    bars.iloc[[-5, -40], bars.columns.get_loc("open")] = np.nan
    bars.iloc[[-9, -100], bars.columns.get_loc("close")] = np.nan
    table = screen_symbols(bars)
    assert table["rank"].item() == record_line(lambda _: LossRank(), bars)[-1]
    assert table["bar_count"].item() == 396


@pytest.mark.slow
def test_every_layout_gives_the_same_table(directory, tmp_path_factory):
    long = pd.concat(FRAMES, names=["ticker"]).reset_index()
    long.to_csv(path := tmp_path_factory.mktemp("long") / "all.csv", index=False)
    wide = pd.concat(FRAMES, axis="columns", sort=True)
    paths = sorted(directory.iterdir())
    layouts = [directory, paths, {x.stem: x for x in paths}, path, long, pl.from_pandas(long)]
    for prices in [*layouts, long.set_index(["date", "ticker"]), wide, wide.swaplevel(axis=1)]:
        pd.testing.assert_frame_equal(screen_symbols(prices), screen_symbols(FRAMES))


def test_closes_alone_are_scored_against_the_previous_close():
    table = screen_symbols(pd.DataFrame({symbol: bars.close for symbol, bars in FRAMES.items()}))
    for symbol, bars in FRAMES.items():
        expected = bars.close.pct_change().abs()[-14:].mean() / 2
        assert table.at[symbol, "loss"] == pytest.approx(expected)
        assert "previous close" in table.at[symbol, "message"]


def test_short_stale_and_unreadable_files_stop_nothing(directory):
    FRAMES["AA"][-100:].to_csv(directory / "short.csv")
    FRAMES["AA"][:-20].to_csv(directory / "stale.csv")
    FRAMES["AA"][:-2].to_csv(directory / "recent.csv")
    (directory / "invalid.csv").write_text("<html>Too many requests</html>")
    (directory / "empty.csv").touch()
    table = screen_symbols(directory)
    assert table["status"][table["status"] != "ok"].to_dict() == {
        "stale": "stale",
        "short": "short",
        "invalid": "unreadable",
        "empty": "unreadable",
    }
    assert table.at["short", "message"] == "needs 264 bars, and has 100"
    assert table.at["stale", "message"] == "28 days behind the newest symbol"
    assert table.index[-4:].tolist() == ["stale", "short", "empty", "invalid"]
    assert table["rank"][-3:].isna().all()
    assert table["rank"][list(FRAMES)].equals(screen_symbols(FRAMES)["rank"][list(FRAMES)])


def test_unreadable_entries_of_a_mapping_stop_nothing(tmp_path):
    bars = FRAMES["AA"]
    prices = {"a": bars, "b": tmp_path / "none.csv", "c": bars[["open"]], "d": bars[:0]}
    assert screen_symbols(prices)["status"].tolist() == ["ok", "short", "unreadable", "unreadable"]


def test_prices_are_adjusted_unless_opted_out():
    bars = FRAMES["AA"]
    unadjusted = bars.copy()
    unadjusted.iloc[:-5, :4] *= 4
    prices = {"a": bars, "b": unadjusted.assign(**{"Adj Close": bars.close}), "c": unadjusted}
    table, raw_table = (screen_symbols(prices, adjust=adjust) for adjust in (True, False))
    assert table["loss"]["b"] == pytest.approx(table["loss"]["a"])
    assert raw_table["loss"]["b"] == table["loss"]["c"] != table["loss"]["b"]
    assert "4-for-1" in table["message"]["c"]


@pytest.mark.parametrize("end", [None, "2021-01-29"])
def test_the_forecasts_are_the_built_in_ones_in_traded_prices(end):
    bars = FRAMES["AA"].assign(**{"Adj Close": FRAMES["AA"].close})
    bars.iloc[:-5, :4] *= 4
    row = screen_symbols(bars, end=end).iloc[0]
    expected = forecast_quantiles(bars, [0.05, 0.95], ahead=True)[:end].iloc[-1]
    assert [row["forecast_5"], row["forecast_95"]] == pytest.approx(expected.tolist())
    assert row["close"] == pytest.approx(bars.close[:end].iloc[-1])


def test_end_repeats_an_earlier_screen():
    prices = FRAMES | {"LATE": FRAMES["AA"][-5:], "ZONED": FRAMES["BB"].tz_localize("Asia/Tokyo")}
    expected = screen_symbols({symbol: bars[:"2021-01"] for symbol, bars in prices.items()})
    pd.testing.assert_frame_equal(screen_symbols(prices, end="2021-01"), expected)
    assert expected["status"].tolist() == ["ok"] * 4 + ["short"]
    assert expected.at["LATE", "message"] == "needs 264 bars, and has 0"


@pytest.mark.parametrize("typed_date", ["2021-03-26", "2201-02-26"])
def test_a_mistyped_future_date_makes_no_other_symbol_stale(typed_date):
    bars = FRAMES["AA"]
    mistyped = bars.rename(index={bars.index[-1]: pd.Timestamp(typed_date)})
    table = screen_symbols({"TYPO": mistyped, "OK": bars, "OLD": bars[:-20]})
    assert table["status"].to_dict() == {"OK": "ok", "TYPO": "ok", "OLD": "stale"}
    assert "check its date" in table.at["TYPO", "message"]


def test_opens_that_repeat_the_closes_are_not_scored():
    closes = FRAMES["AA"][["close"]]
    pd.testing.assert_frame_equal(
        screen_symbols(closes.assign(open=closes["close"])), screen_symbols(closes)
    )


def test_negative_closes_are_named_while_they_affect_the_rank():
    bars = FRAMES["AA"].copy()
    bars.loc[bars.index[-100], "close"] *= -1
    assert "negative" in screen_symbols(bars)["message"].item()
    assert screen_symbols(bars, history=50)["message"].isna().all()


def test_invalid_arguments_are_named(directory):
    with pytest.raises(ParameterError, match="history must be"):
        screen_symbols(FRAMES, history=0)
    with pytest.raises(ParameterError, match="Did you mean quantile="):
        screen_symbols(FRAMES, quantil=0.1)
    with pytest.raises(ParameterError, match="2 inputs have the symbol 'AA'"):
        screen_symbols([directory, directory / "AA.csv"])
    with pytest.raises(FileFormatError, match="missing"):
        screen_symbols(directory / "missing")
