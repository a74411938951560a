import numpy as np
import pandas as pd
import pytest

from btpinball import LossBands, LossRank, QuantileLoss
from support import (
    MODES,
    assert_close,
    compute_reference_loss,
    compute_reference_rank,
    generate_bars,
    record_indicator,
    record_line,
)

BARS, OTHER_BARS = generate_bars(300), generate_bars(300, seed=1)
every_mode = pytest.mark.parametrize("mode", MODES)


@every_mode
def test_default_input_is_the_relative_loss_of_a_feed(mode):
    for factory, bars in [(lambda s: LossRank(), BARS), (lambda s: LossRank(s.data1), OTHER_BARS)]:
        recorder = record_indicator(factory, BARS, OTHER_BARS, mode=mode)
        expected = compute_reference_rank(
            compute_reference_loss(bars.close, bars.open, relative=True), 250
        )
        assert_close(recorder.table[:, 0], expected)
        assert recorder.first_next == 264


@every_mode
@pytest.mark.parametrize("indicator", [LossRank, LossBands])
@pytest.mark.slow
def test_default_input_skips_missing_bars(indicator, mode):
    bars = BARS.copy()
    bars.iloc[[100, 200], 0] = bars.iloc[150, 3] = np.nan
    loss = compute_reference_loss(bars.close, bars.open, relative=True, missing="skip")
    expected = compute_reference_rank(loss, 20)
    if indicator is LossBands:
        expected = pd.Series(loss).rolling(20).quantile(0.2)
    assert_close(record_line(lambda s: indicator(history=20), bars, mode=mode), expected)


@every_mode
def test_any_line_can_be_ranked(mode):
    line = record_line(lambda s: LossRank(loss=s.data.volume // 100, history=20), BARS, mode=mode)
    assert_close(line, compute_reference_rank(list(BARS.volume // 100), 20))


@every_mode
@pytest.mark.parametrize("length", [3, 14, 31])
@pytest.mark.slow
def test_a_flat_loss_ranks_half(mode, length):
    flat = BARS.assign(open=1.1, close=1.3)
    line = record_line(lambda s: LossRank(QuantileLoss(length=length), history=50), flat, mode=mode)
    assert set(line[length + 48 :]) == {0.5}


@every_mode
def test_bands_match_pandas(mode):
    window = pd.Series(compute_reference_loss(BARS.close, BARS.open)).rolling(250)
    recorder = record_indicator(lambda s: LossBands(QuantileLoss()), BARS, mode=mode)
    assert_close(recorder.table, np.transpose([window.quantile(q) for q in (0.2, 0.5, 0.8)]))


def test_bands_are_drawn_in_the_panel_of_their_loss():
    def get_plotmaster(factory):
        strategy = record_indicator(factory, BARS)
        return strategy.study.plotinfo.plotmaster, strategy.getindicators()[0]

    for factory in [
        lambda s: LossBands(QuantileLoss()),
        lambda s: LossBands(QuantileLoss().loss),
        lambda s: LossBands(QuantileLoss(plotmaster=QuantileLoss())),
    ]:
        master, first = get_plotmaster(factory)
        assert master is first
    assert get_plotmaster(lambda s: LossBands())[0] is None
    assert get_plotmaster(lambda s: LossBands(QuantileLoss(plot=False)))[0] is None


def test_invalid_arguments_are_refused():
    with pytest.raises(TypeError, match="Did you mean history="):
        record_indicator(lambda s: LossRank(period=5), BARS)
    with pytest.raises(TypeError, match="loss both by position and by name"):
        record_indicator(lambda s: LossRank(s.data.low, loss=s.data.high), BARS)
    with pytest.raises(ValueError, match="either side"):
        record_indicator(lambda s: LossBands(lower=0.8, upper=0.2), BARS)


def test_the_rank_has_guides():
    assert record_indicator(lambda s: LossRank(), BARS).study.plotinfo.plothlines == [0.2, 0.5, 0.8]
