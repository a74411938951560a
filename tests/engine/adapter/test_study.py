"""What the base class does for subclasses and for backtrader's chart."""

from types import SimpleNamespace

import numpy as np
import pytest

from btpinball import QuantileLoss
from support import (
    MODES,
    assert_close,
    generate_bars,
    record_indicator,
)

BARS = generate_bars()
every_mode = pytest.mark.parametrize("mode", MODES)


def test_a_subclass_cannot_set_parameters_too_late():
    class Passes(QuantileLoss):
        def __init__(self):
            super().__init__(length=5)

    class PassesLine(QuantileLoss):
        def __init__(self):
            super().__init__(self.data.high)

    class Changes(QuantileLoss):
        def __init__(self):
            self.p.length = 5

    for subclass in (Passes, PassesLine, Changes):
        with pytest.raises(TypeError, match="declare `params`"):
            record_indicator(lambda s, subclass=subclass: subclass(), BARS)


def test_a_calculation_that_returns_a_bare_array_is_refused():
    class BareArray(QuantileLoss):
        def calculate(self):
            return SimpleNamespace(warmup=1, whole=np.subtract)

    with pytest.raises(ValueError, match="list of arrays"):
        record_indicator(lambda s: BareArray(), BARS)


@every_mode
def test_two_numbers_follow_the_strategys_feed(mode):
    recorder = record_indicator(
        lambda s: QuantileLoss(actual=3, predicted=1, length=2), BARS, mode=mode
    )
    assert_close(recorder.table[:, 0], [np.nan] + [1] * (len(BARS) - 1))
    assert recorder.first_next == 2


def test_a_subclass_gets_backtraders_calls_in_order():
    calls = []

    class CallRecorder(QuantileLoss):
        def prenext(self):
            calls.append("prenext")

        def nextstart(self):
            calls.append("nextstart")

        def next(self):
            calls.append("next")

    record_indicator(lambda s: CallRecorder(length=3), BARS[:5])
    assert calls == ["prenext", "prenext", "nextstart", "next", "next"]


@pytest.mark.parametrize(("count", "name"), [(14, "loss 0.0003"), (13, "loss"), (0, "loss")])
def test_the_stock_legend_gives_the_last_value_in_full(count, name):
    study = record_indicator(
        lambda s: QuantileLoss(), BARS[:count].assign(open=1.1, close=1.1006)
    ).study
    study._plotinit()
    assert study.plotlines.loss._name == name
    assert not study.plotinfo.plotlinevalues
    assert not study.plotlines.loss._plotvaluetag
