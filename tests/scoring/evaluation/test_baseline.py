import numpy as np
import pandas as pd
import pytest

from btpinball import load_sample
from btpinball.scoring.evaluation.baseline import (
    MoveScale,
    compute_historical_quantiles,
    create_move_scale,
    is_price_level,
)
from btpinball.scoring.evaluation.panel import build_panel
from support import assert_close

CLOSES = load_sample("ibm").close


def compute_baseline(actual, horizon=1, series=None, kind="price"):
    actual = np.asarray(actual)
    panel, _ = build_panel(len(actual), series=series, horizon=horizon)
    origins = panel.get_earlier_values(actual, horizon)
    scale = MoveScale() if kind == "return" else create_move_scale(origins, kind == "price")
    return compute_historical_quantiles(panel, actual, scale, [0.1], 50)[0]


def test_the_historical_baseline_suits_prices_levels_and_returns():
    def compute_trailing_quantile(moves):
        return moves.rolling(50).quantile(0.1).shift()

    returns, level = CLOSES / CLOSES.shift() - 1, CLOSES - CLOSES.median()
    for kind, actual, expected in [
        ("price", CLOSES, CLOSES.shift() * (1 + compute_trailing_quantile(returns))),
        ("level", level, level.shift() + compute_trailing_quantile(level.diff())),
        ("return", returns, compute_trailing_quantile(returns)),
    ]:
        baseline = compute_baseline(actual, kind=kind)
        np.testing.assert_allclose(baseline, expected, rtol=1e-10)


@pytest.mark.parametrize("tick", [0, -1, 1e6])
@pytest.mark.parametrize("scale", [1, 1e-3])
def test_one_bad_tick_leaves_the_baseline_of_other_bars_alone(tick, scale):
    clean = CLOSES.to_numpy() * scale
    corrupted = np.where(np.arange(len(clean)) == 100, tick, clean)
    baseline, expected = map(compute_baseline, (corrupted, clean))
    assert_close(baseline[160:], expected[160:])
    assert np.isnan(baseline[101]) == (tick == 0)


def test_the_baseline_has_the_horizon_of_the_forecast():
    returns = CLOSES / CLOSES.shift(10) - 1
    expected = (CLOSES * (1 + returns.rolling(50).quantile(0.1))).shift(10)
    np.testing.assert_allclose(compute_baseline(CLOSES, horizon=10), expected, rtol=1e-10)


def test_no_window_spans_two_series():
    parts = [CLOSES[:300].mask(np.arange(300) % 40 == 7), CLOSES[1000:1200] * 5]
    baseline = compute_baseline(pd.concat(parts), series=pd.Index([0] * 300 + [1] * 200))
    assert_close(baseline, np.concatenate([compute_baseline(part) for part in parts]))


def test_a_long_flat_price_is_a_level_and_a_return_is_not():
    generator = np.random.default_rng(0)
    trend = 10 * np.exp(generator.normal(0.01, 0.04, 80).cumsum())
    assert is_price_level(np.r_[10 + generator.normal(0, 0.02, 920), trend].round(2))
    assert not is_price_level(CLOSES.pct_change().to_numpy())
    assert not is_price_level(generator.standard_t(3, 1000))
