"""A study reads the wall-clock label of each bar, whatever backtrader stores."""

from types import SimpleNamespace

import pandas as pd
import pytest

from btpinball import price_feed
from btpinball.engine.adapter.study import Study
from btpinball.engine.adapter.timestamps import LocalTime
from support import MODES, create_csv_feed, create_stock_feed, generate_bars, record_indicator

HOURS = generate_bars(60, freq="h")
FRAMES = {
    "days": generate_bars(20),
    "days in Tokyo": generate_bars(20).tz_localize("Asia/Tokyo"),
    "hours": HOURS,
    "hours in New York": generate_bars(
        60, freq="h", start=pd.Timestamp("2024-03-09", tz="America/New_York")
    ),
}


class Clock(Study):
    inputs = ("feed",)
    lines = ("seconds",)

    def resolve_sources(self, args, kwargs):
        feed = self.get_single_input(args, kwargs)
        return [feed.close, LocalTime(feed)]

    def calculate(self):
        return SimpleNamespace(warmup=1, whole=lambda _, x: [x], step=lambda _, __, x: [x])


def record_times(*feeds, mode):
    recorder = record_indicator(lambda s: Clock(s.datas[-1]), *feeds, mode=mode)
    return list(pd.to_datetime(recorder.table[:, 0], unit="s"))


@pytest.mark.parametrize("mode", ["runonce", "no-preload"])
@pytest.mark.parametrize("create_feed", [price_feed, create_stock_feed])
@pytest.mark.parametrize("name", FRAMES)
def test_labels_are_on_the_clock_of_the_frame(name, create_feed, mode):
    expected = list(FRAMES[name].index.tz_localize(None))
    assert record_times(create_feed(FRAMES[name]), mode=mode) == expected


@pytest.mark.parametrize("mode", MODES)
def test_delayed_bar_keeps_its_label(mode):
    days = FRAMES["days"][:8]
    assert record_times(HOURS, days, mode=mode) == list(days.index)


def test_daily_csv_bar_is_labelled_by_its_date():
    times = record_times(create_csv_feed(FRAMES["days"]), mode="runonce")
    assert times == list(FRAMES["days"].index)
