import backtrader as bt
import numpy as np
import pandas as pd
import polars as pl
import pytest

from btpinball import (
    DataWarning,
    LossRank,
    ParameterError,
    analyze_loss,
    evaluate_forecasts,
    load_sample,
)
from btpinball.analysis.loss import classify_rank
from support import (
    assert_close,
    compute_reference_loss,
    compute_reference_rank,
    generate_bars,
    record_line,
)

# Prices in whole cents give equal losses, which rounding errors would order arbitrarily.
BARS = generate_bars(300).mul(np.random.default_rng(0).uniform(1, 1.001, 300), axis="index")


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("relative_rank", [False, True])
def test_every_bar_matches_the_definition(relative, relative_rank):
    def compute_loss(length, relative):
        return pd.Series(compute_reference_loss(BARS.close, BARS.open, length, 0.9, relative))

    options = {"relative": relative, "relative_rank": relative_rank}
    analysis = analyze_loss(BARS, length=10, quantiles=0.9, history=50, **options)
    losses, ranked = compute_loss(10, relative), compute_loss(10, relative_rank)
    assert_close(analysis.losses[0.9], losses)
    assert_close(analysis.ranks[0.9], compute_reference_rank(list(ranked), 50))
    assert_close(analysis.band["upper"], ranked.rolling(50).quantile(0.8) * losses / ranked)
    assert_close(analysis.bar_losses["share"], compute_loss(1, relative) / (10 * losses))
    assert_close(analysis.contributions["loss"], compute_loss(1, relative)[-10:].nlargest(10))


def test_the_default_rank_is_that_of_the_indicator():
    bars = load_sample()
    assert_close(analyze_loss(bars).ranks[0.5], record_line(lambda _: LossRank(), bars))


def test_end_does_not_change_the_rank_of_a_bar():
    bars = load_sample()
    assert analyze_loss(bars, end="2005").ranks.equals(analyze_loss(bars).ranks[:"2005"])
    assert analyze_loss(bars, end="2004").history == (len(bars[:"2004"]) - 14) // 2


def test_the_line_is_above_its_band_where_the_rank_is_high():
    analysis = analyze_loss(load_sample())
    assert (analysis.losses[0.5] > analysis.band["upper"]).equals(analysis.ranks[0.5] > 0.8)


def test_returns_are_ranked_in_their_own_units():
    bars = BARS.assign(**{"Return %": BARS.close.pct_change(), "VaR": -0.02})
    analysis = analyze_loss(bars, actual="Return %", predicted="VaR")
    assert not analysis.is_rank_relative


@pytest.mark.parametrize("actual", ["Units Sold", "y", "Net %"])
@pytest.mark.parametrize("other_columns", [[], ["close"]])
def test_a_frame_reads_as_its_file_does(tmp_path, actual, other_columns):
    frame = BARS[other_columns].assign(**{actual: BARS.volume, "Model $": 500.0})
    frame.to_csv(path := tmp_path / "sales.csv")
    for source in (frame, path):
        analysis = analyze_loss(source, actual=actual, predicted="model $")
        assert (analysis.actual, analysis.predicted) == (actual, "Model $")
        assert not analysis.is_rank_relative
        assert_close(analysis.losses[0.5], compute_reference_loss(frame[actual], frame["Model $"]))


def test_a_split_is_adjusted_or_named():
    bars = BARS.copy()
    bars.iloc[:150, :4] *= 4
    with pytest.warns(DataWarning, match="4-for-1"):
        analyze_loss(bars)
    bars["Adj Close"] = BARS.close
    np.testing.assert_allclose(analyze_loss(bars).losses, analyze_loss(BARS).losses, rtol=1e-9)
    assert analyze_loss(bars, adjust=False).bars.close.iloc[0] == 4 * BARS.close.iloc[0]


def test_a_forecast_column_is_adjusted_as_the_evaluation_adjusts_it():
    bars = BARS.assign(**{"Adj Close": BARS.close * np.linspace(0.8, 1, 300)})
    bars["model"] = bars.close.shift()
    analysis = analyze_loss(bars, predicted="model")
    expected = evaluate_forecasts(bars, forecasts={0.5: "model"}).scores["loss"]["model"].item()
    assert analysis.bar_losses["loss"].mean() == pytest.approx(expected)


def test_only_a_name_or_an_option_makes_a_column_a_price():
    bars = BARS.assign(vwap=BARS.close)
    assert not analyze_loss(bars, actual="vwap").is_rank_relative
    assert analyze_loss(bars, actual="vwap", price_columns=["vwap"]).is_rank_relative


def test_outcomes_match_their_definition():
    bars = load_sample("ibm")[:900]
    analysis = analyze_loss(
        bars, length=10, history=100, start=bars.index[150], end=bars.index[800]
    )
    atr = record_line(lambda _: bt.ind.ATR(period=10), bars)
    atr_ranks = pd.Series(compute_reference_rank(list(atr / bars.close), 100), bars.index)
    close = bars.close[:801]
    followed = pd.DataFrame(
        {
            "volatility": (close.pct_change() ** 2).rolling(10).mean().shift(-10) ** 0.5,
            "return": close.shift(-10) / close - 1,
        }
    )[150:-10]
    for prefix, ranks in {"": analysis.ranks[0.5], "atr_": atr_ranks}.items():
        ranges = pd.cut(ranks, np.linspace(0, 1, 6), labels=False)
        groups = followed.groupby(ranges)
        outcomes = analysis.outcomes.rename(columns=lambda x, p=prefix: x.removeprefix(p))
        outcomes = outcomes.iloc[:, 6:] if prefix else outcomes.iloc[:, :6]
        assert outcomes["count"].tolist() == groups.size().tolist()
        np.testing.assert_allclose(outcomes[["volatility", "return"]], groups.mean(), rtol=1e-9)
        assert np.flatnonzero(outcomes["is_current"]).tolist() == [ranges[close.index[-1]]]


def test_outcomes_skip_missing_closes_and_need_prices():
    bars = BARS.copy()
    bars.loc[bars.index[[200, 210]], "close"] = [np.nan, np.inf]
    assert (analyze_loss(bars).outcomes["volatility"].dropna() < 0.05).all()
    assert "atr_count" not in analyze_loss(bars[["open", "close"]]).outcomes
    analysis = analyze_loss(bars, actual="volume")
    assert analysis.outcomes.empty
    assert len(analysis.summary) == 1


def test_the_summary_claims_only_what_was_tested():
    summary = " ".join(analyze_loss(load_sample("ibm")).summary)
    assert "volatility after a rank of" in summary
    assert "differences in return between ranks could be chance" in summary
    assert "too few bars to test" in analyze_loss(BARS[:80]).summary[-1]
    assert "too few bars to test" in analyze_loss(BARS, start=BARS.index[-1]).summary[-1]


def test_polars_and_newest_first_frames_give_the_same_result():
    expected = analyze_loss(BARS).ranks
    assert_close(analyze_loss(pl.from_pandas(BARS[::-1].reset_index())).ranks, expected)


def test_a_missing_last_window_has_no_level():
    bars = BARS.copy()
    bars.iloc[-14:, 0] = np.nan
    analysis = analyze_loss(bars)
    assert analysis.latest["level"].tolist() == ["absent"]
    assert analysis.contributions.empty


@pytest.mark.parametrize(
    ("rank", "expected"),
    [(0.05, "unusually low"), (0.15, "low"), (0.8, "ordinary"), (0.95, "unusually high")],
)
def test_rank_levels(rank, expected):
    assert classify_rank(rank) == expected


def test_invalid_arguments_are_refused():
    with pytest.raises(ParameterError, match="quantiles is empty"):
        analyze_loss(BARS, quantiles=[])
    with pytest.raises(TypeError, match="Did you mean length"):
        analyze_loss(BARS, lenght=3)


def test_a_zero_price_is_missing_and_a_zero_sale_is_not():
    zero_bars, missing_bars = BARS.copy(), BARS.copy()
    zero_bars.iloc[-20, :4], missing_bars.iloc[-20, :4] = 0, np.nan
    with pytest.warns(DataWarning, match="zero"):
        analysis = analyze_loss(zero_bars)
    pd.testing.assert_frame_equal(analysis.ranks, analyze_loss(missing_bars).ranks)
    sales = pd.DataFrame({"y": BARS.volume % 3, "model": 1.0})
    analysis = analyze_loss(sales, actual="y", predicted="model")
    assert_close(analysis.losses[0.5], compute_reference_loss(sales.y, sales.model))
