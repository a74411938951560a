import numpy as np
import pandas as pd
import polars as pl
import pytest

from btpinball import LossRank, load_sample, screen_symbols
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
        assert row["rank"] == compute_reference_rank(losses, 100)[-1]
        assert row["recent_loss"] == pytest.approx(losses[-60:])
        assert row["loss"] == row["recent_loss"][-1]
        assert row["above_share"] == pytest.approx(misses.clip(0).sum() / misses.abs().sum())
        assert row["miss_side"] == ("above" if misses.sum() > 0 else "below")
        assert (row["last_time"], row["bar_count"], row["status"]) == (bars.index[-1], 300, "ok")


def test_rank_with_absent_bars_is_the_indicators():
    bars = load_sample("ibm")[:400]
    bars.iloc[[-5, -40], bars.columns.get_loc("open")] = np.nan
    bars.iloc[[-9, -100], bars.columns.get_loc("close")] = np.nan
    table = screen_symbols(bars)
    assert table["rank"].item() == record_line(lambda _: LossRank(), bars)[-1]
    assert table["bar_count"].item() == 396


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
    assert table["rank"][-3:].isna().all()
    assert table["rank"][list(FRAMES)].equals(screen_symbols(FRAMES)["rank"][list(FRAMES)])


def test_unreadable_entries_of_a_mapping_stop_nothing(tmp_path):
    bars = FRAMES["AA"]
    prices = {"a": bars, "b": tmp_path / "none.csv", "c": bars[["open"]], "d": bars[:0]}
    assert screen_symbols(prices)["status"].tolist() == ["ok", "unreadable", "unreadable", "short"]


def test_prices_are_adjusted_unless_opted_out():
    bars = FRAMES["AA"]
    unadjusted = bars.copy()
    unadjusted.iloc[:-5, :4] *= 4
    prices = {"a": bars, "b": unadjusted.assign(**{"Adj Close": bars.close}), "c": unadjusted}
    table, raw_table = (screen_symbols(prices, adjust=adjust) for adjust in (True, False))
    assert table["loss"]["b"] == pytest.approx(table["loss"]["a"])
    assert raw_table["loss"]["b"] == table["loss"]["c"] != table["loss"]["b"]
    assert "4-for-1" in table["message"]["c"]


def test_invalid_arguments_are_named(directory):
    with pytest.raises(ParameterError, match="history must be"):
        screen_symbols(FRAMES, history=0)
    with pytest.raises(ParameterError, match="Did you mean quantile="):
        screen_symbols(FRAMES, quantil=0.1)
    with pytest.raises(ParameterError, match="2 inputs have the symbol 'AA'"):
        screen_symbols([directory, directory / "AA.csv"])
    with pytest.raises(FileFormatError, match="missing"):
        screen_symbols(directory / "missing")
