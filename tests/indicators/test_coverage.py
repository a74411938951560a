import numpy as np
import pytest

from btpinball import Coverage, QuantileForecast, plot
from btpinball.core.errors import ParameterError
from btpinball.scoring.coverage_interval import compute_coverage_interval
from support import MODES, assert_close, generate_bars, record_indicator, record_line


@pytest.mark.parametrize("mode", MODES)
def test_share_below_with_missing_bars_left_out(mode):
    bars = generate_bars(400)
    bars.iloc[[5, 300, 301], 0] = bars.iloc[320, 3] = np.nan
    bars.iloc[330, [0, 3]] = 100  # A tie does not count as below.
    below = (bars.close < bars.open).astype(float).where((bars.close - bars.open).notna())
    expected = below.rolling(250, min_periods=1).mean()
    assert_close(
        record_line(lambda s: Coverage(), bars, mode=mode), [np.nan] * 249 + list(expected[249:])
    )


def test_the_chart_marks_the_target_and_the_range_of_chance():
    strategy = record_indicator(
        lambda s: Coverage(predicted=s.data.low, quantile=0.05), generate_bars(300)
    )
    panel = plot(strategy).axes[1]
    assert [line.get_ydata()[0] for line in panel.lines[1:]] == [6 / 250, 0.05, 20 / 250]


def test_the_horizon_of_a_forecast_widens_the_range_of_chance():
    recorder = record_indicator(lambda s: Coverage(QuantileForecast(horizon=10)), generate_bars())
    low, target, high = recorder.study.get_guide_lines()
    assert (low, high) == compute_coverage_interval(250, 0.05, horizon=10)
    assert low < 6 / 250 < target < 20 / 250 < high


def test_a_quantile_of_zero_is_refused():
    with pytest.raises(ParameterError, match="above 0 and below 1"):
        record_indicator(lambda s: Coverage(quantile=0), generate_bars())
