import backtrader as bt
import numpy as np
import pytest

from btpinball import PinballLoss, QuantileLoss
from support import (
    MODES,
    assert_close,
    compute_reference_loss,
    generate_bars,
    record_indicator,
)

BARS, OTHER_BARS = generate_bars(), generate_bars(seed=1)
AVERAGE = BARS.close.rolling(10).mean()
every_mode = pytest.mark.parametrize("mode", MODES)


def create_average(line):
    return bt.ind.SMA(line, period=10)


CASES = {
    "nothing": (lambda s: QuantileLoss(), BARS.close, BARS.open),
    "alias": (lambda s: PinballLoss(), BARS.close, BARS.open),
    "feed": (lambda s: QuantileLoss(s.data1), OTHER_BARS.close, OTHER_BARS.open),
    "lines": (lambda s: QuantileLoss(s.data.high, s.data.low), BARS.high, BARS.low),
    "feeds": (lambda s: QuantileLoss(s.data, s.data1), BARS.close, OTHER_BARS.close),
    "keywords": (
        lambda s: QuantileLoss(predicted=s.data1.low, actual=s.data1.high),
        OTHER_BARS.high,
        OTHER_BARS.low,
    ),
    "actual alone": (lambda s: QuantileLoss(actual=s.data1.high), OTHER_BARS.high, OTHER_BARS.open),
    "predicted alone": (
        lambda s: QuantileLoss(predicted=create_average(s.data)),
        BARS.close,
        AVERAGE,
    ),
    "feed and predicted": (
        lambda s: QuantileLoss(s.data1, predicted=s.data1.low),
        OTHER_BARS.close,
        OTHER_BARS.low,
    ),
    "feed and actual": (
        lambda s: QuantileLoss(s.data1, actual=s.data1.low),
        OTHER_BARS.low,
        OTHER_BARS.open,
    ),
    "none is default": (
        lambda s: QuantileLoss(None, s.data.low, actual=None),
        BARS.close,
        BARS.low,
    ),
    "indicator as actual": (lambda s: QuantileLoss(create_average(s.data)), AVERAGE, BARS.open),
    "other feed's indicator": (
        lambda s: QuantileLoss(s.data1, create_average(s.data)),
        OTHER_BARS.close,
        AVERAGE,
    ),
    "delayed": (
        lambda s: QuantileLoss(predicted=s.data.close(-20)),
        BARS.close,
        BARS.close.shift(20),
    ),
    "arithmetic": (
        lambda s: QuantileLoss(s.data1.high * 2 - 1),
        OTHER_BARS.high * 2 - 1,
        OTHER_BARS.open,
    ),
    "function": (lambda s: QuantileLoss(bt.Max(99, s.data.low)), BARS.low.clip(99), BARS.open),
    "constant": (lambda s: QuantileLoss(s.data1.close, 100), OTHER_BARS.close, BARS.open * 0 + 100),
    "constant first": (
        lambda s: QuantileLoss(100, s.data1.low),
        BARS.open * 0 + 100,
        OTHER_BARS.low,
    ),
    "zero by name": (lambda s: QuantileLoss(predicted=0), BARS.close, BARS.open * 0),
    "LineNum": (
        lambda s: QuantileLoss(s.data1.low, bt.LineNum(3)),
        OTHER_BARS.low,
        BARS.open * 0 + 3,
    ),
}


@every_mode
@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_every_kind_of_input(case, mode):
    factory, actual, predicted = CASES[case]
    expected = compute_reference_loss(actual, predicted)
    recorder = record_indicator(factory, BARS, OTHER_BARS, mode=mode)
    np.testing.assert_allclose(recorder.table[:, 0], expected, rtol=1e-12)
    assert recorder.first_next == np.isnan(expected).sum() + 1


@every_mode
@pytest.mark.parametrize("relative", [False, True])
def test_gaps_are_skipped_or_read_as_zero_with_one_warning(mode, relative):
    bars = BARS.copy()
    bars.iloc[[3, 30, 31, 32, 33, 34], 0] = bars.iloc[[50, 70], 3] = np.nan
    bars.iloc[90, 3] = 0

    def assert_loss(missing):
        params = {"length": 4, "quantile": 0.9, "relative": relative, "missing": missing}
        recorder = record_indicator(lambda s: QuantileLoss(**params), bars, mode=mode)
        assert_close(recorder.table[:, 0], compute_reference_loss(bars.close, bars.open, **params))
        assert recorder.first_next == 4 + relative

    assert_loss("skip")
    with pytest.warns(UserWarning, match="read as zero") as caught:
        assert_loss("zero")
    assert sum(issubclass(warning.category, UserWarning) for warning in caught) == 1


@pytest.mark.parametrize(
    ("factory", "error", "message"),
    [
        (lambda s: QuantileLoss(period=20), TypeError, "Did you mean length="),
        (lambda s: QuantileLoss(quantile=90), ValueError, "did you mean 0.9"),
        (lambda s: QuantileLoss(horizon=0), ValueError, "horizon"),
        (lambda s: QuantileLoss(s.data.low, actual=s.data.high), TypeError, "actual both"),
        (lambda s: QuantileLoss(s.data.low, s.data.high, 20), TypeError, "by name"),
        (lambda s: QuantileLoss(predicted="open"), TypeError, "predicted must be a feed"),
        (lambda s: QuantileLoss(predicted=True), TypeError, "got bool"),
    ],
)
def test_invalid_arguments_are_refused(factory, error, message):
    with pytest.raises(error, match=message):
        record_indicator(factory, BARS)


def test_the_legend_is_short():
    def get_label(**params):
        return record_indicator(
            lambda s: QuantileLoss(predicted=create_average(s.data), **params), BARS
        ).study.plotlabel()

    assert get_label(quantile=0.9) == "QuantileLoss (14, 0.9)"
    assert get_label(horizon=5) == "QuantileLoss (14, 0.5, horizon=5)"
    assert (
        get_label(relative=True, missing="skip") == "QuantileLoss (14, 0.5, relative, missing=skip)"
    )


@pytest.mark.parametrize("mode", ["runonce", "next"])
def test_a_stock_indicator_of_arithmetic_follows_the_feed_of_its_operands(mode):
    def create(strategy):
        return QuantileLoss(create_average(strategy.data1.high - strategy.data1.low), 1.0)

    other = OTHER_BARS.drop(OTHER_BARS.index[30:110:3])
    actual = (other.high - other.low).rolling(10).mean()
    line = record_indicator(create, BARS, other, mode=mode).table[:, 0]
    np.testing.assert_allclose(line, compute_reference_loss(actual, [1.0] * len(other)), rtol=1e-9)
