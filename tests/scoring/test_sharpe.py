import numpy as np
import pytest
from arch.bootstrap import CircularBlockBootstrap

from btpinball.scoring.sharpe import MAX_BLOCK_COUNT, OVERLAP, SelectionTest, SharpeEstimate


def generate_returns(count=2_500, seed=0):
    """Return a market's heavy-tailed returns, and those of a rule that holds it half the time."""
    generator = np.random.default_rng(seed)
    market = 0.0004 + 0.01 * generator.standard_t(5, count)
    return market * (generator.random(count // 10) < 0.5).repeat(10), market


def estimate_difference(own, other):
    return SharpeEstimate.from_returns(own) - SharpeEstimate.from_returns(other)


def compute_p_values(differences):
    test = SelectionTest()
    for difference in differences:
        test.add_difference(difference)
    return test.compute_p_values()


@pytest.mark.slow
def test_standard_error_agrees_with_a_block_bootstrap():
    own, market = generate_returns()
    bootstrap = CircularBlockBootstrap(50, own, market, seed=0)
    draws = bootstrap.apply(lambda x, y: x.mean() / x.std() - y.mean() / y.std(), 2_000)
    assert estimate_difference(own, market).standard_error == pytest.approx(draws.std(), rel=0.07)


def test_interval_excludes_zero_at_the_level_of_the_p_value():
    difference = estimate_difference(*generate_returns())
    interval = difference.compute_interval(difference.compute_p_value())
    assert min(map(abs, interval)) == pytest.approx(0, abs=1e-9)


def test_one_point_gets_the_one_sided_p_value():
    own, market = generate_returns()
    difference = estimate_difference(own + 0.0004, market)
    assert difference.value > 0
    [p_value] = compute_p_values([difference])
    assert p_value == pytest.approx(difference.compute_p_value() / 2, abs=0.015)


def test_copies_of_a_point_cost_nothing_and_different_points_do():
    _, market = generate_returns()
    own = generate_returns()[0] + 0.0004
    difference = estimate_difference(own, market)
    others = [
        estimate_difference(market * np.roll(own > 0.0004, x), market) for x in range(30, 900, 30)
    ]
    [alone] = compute_p_values([difference])
    assert compute_p_values([difference] * 30).tolist() == [alone] * 30
    assert compute_p_values([difference, *others])[0] > 2 * alone


def test_point_with_no_test_leaves_the_others_unchanged():
    own, market = generate_returns()
    difference, unchanged = (
        estimate_difference(own, market),
        estimate_difference(2 * market, market),
    )
    assert SharpeEstimate.from_returns(np.zeros(500)) is None
    assert np.isnan(unchanged.compute_p_value())
    expected = [np.nan, *compute_p_values([difference]), np.nan]
    np.testing.assert_array_equal(compute_p_values([None, difference, unchanged]), expected)


def test_size_of_an_estimate_is_bounded():
    estimate = SharpeEstimate.from_returns(generate_returns(200_000)[1])
    assert len(estimate.influences) == OVERLAP * MAX_BLOCK_COUNT
