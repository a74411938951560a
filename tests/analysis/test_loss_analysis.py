import numpy as np
import pandas as pd
import polars as pl
import pytest

from btpinball import DataWarning, LossRank, ParameterError, analyze_loss, load_sample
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
