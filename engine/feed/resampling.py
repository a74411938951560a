"""backtrader's resampling filters, with every period boundary on the feed's own clock."""

import backtrader as bt

from btpinball.engine.feed.aliases import Feed, Filter


def _is_intraday_bar_over(resampler: Filter, data: Feed) -> bool:
    """Replace backtrader's test, which splits bars in UTC although it labels them in the zone."""
    if resampler._eoscheck(data):
        return True
    if data.datetime[0] < resampler.bar.datetime:
        return False
    length = resampler.p.compression if resampler.p.bar2edge else 1
    open_period, next_period = (
        resampler._gettmpoint(resampler.data.num2date(day).time())[0] // length
        for day in (resampler.bar.datetime, data.datetime[0])
    )
    return bool(open_period != next_period)


class LocalResampler(bt.Resampler):
    _barover_subdays = _is_intraday_bar_over


class LocalReplayer(bt.Replayer):
    _barover_subdays = _is_intraday_bar_over
