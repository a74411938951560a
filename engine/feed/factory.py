"""`price_feed`: from a frame or a path, and the user's options, to a `PriceFeed`."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.errors import DataError, Parameter, ParameterError
from btpinball.core.times import (
    check_existing_times,
    convert_to_zone,
    localize_times,
    parse_bounds,
    remove_zone,
)
from btpinball.core.validation import check_count, check_names
from btpinball.data.gaps import check_split_gaps
from btpinball.data.prices import DEFAULT_SYMBOL, ReadOptions, SymbolBars, load_bars
from btpinball.engine.feed.aliases import ParameterValue
from btpinball.engine.feed.day_numbers import Zone, convert_to_datetime64
from btpinball.engine.feed.frame_feed import PriceFeed
from btpinball.engine.feed.timing import (
    BarSize,
    FeedTiming,
    StampedAt,
    describe_times,
    infer_bar_size,
)

type FeedParams = dict[str, ParameterValue]

# backtrader's default is 10 microseconds before midnight, which in a zone can round to midnight.
ZONED_SESSION_END = dt.time(23, 59, 59, 999_000)
OPTION_NAMES = [
    "adjust",
    "price_columns",
    "stamped_at",
    *ReadOptions.__annotations__,
    *bt.DataBase.params._getkeys(),
    *PriceFeed.plotinfo._getkeys(),
]


def price_feed(
    frame_or_path: object,
    *,
    adjust: bool = True,
    price_columns: Sequence[str] | None = None,
    stamped_at: StampedAt | None = None,
    **options: ParameterValue,
) -> PriceFeed:
    """Create a backtrader feed from a frame or a price file.

    The bars are sorted by time and set the timeframe. Further numeric columns become lines, such
    as `self.data.q05`. Beside a finer feed, no bar is visible before its period ends.

    Parameters
    ----------
    frame_or_path : DataFrame or path
        A pandas, Polars or Arrow frame of one symbol, or a file that `read_prices` reads.
    adjust : bool
        Apply the adjustment for splits and dividends that the data states. With none stated,
        refuse a gap that looks like a split.
    price_columns : list of str, optional
        The further columns that are in price units, and are adjusted too. Without it, a further
        column of adjusted prices cannot be read unless its name has "adj".
    stamped_at : {"start", "close"}, optional
        The end of its period that labels a bar. The default is the start, except for weeks and
        months that are labelled by their last weekday or day.
    **options
        backtrader's feed parameters, such as `name`, `fromdate`, `todate` and `tz`, and the
        options of `read_prices`, such as `symbol`.

    Returns
    -------
    PriceFeed
        A feed for `cerebro.adddata`. It can be run more than once.

    Raises
    ------
    DataError
        If there is no close, the rows are not one series labelled by time, or two timestamps are
        too close for backtrader to distinguish.
    ParameterError
        If an option is unknown or invalid.

    Examples
    --------
    >>> from btpinball import load_sample
    >>> bars = load_sample("ibm")
    >>> bars["q05"] = 0.98 * bars.close.shift()
    >>> feed = price_feed(bars, price_columns=["q05"], fromdate="2010-01-01")
    >>> feed.getlinealiases()[-1]
    'q05'
    """
    check_names("price_feed", options, OPTION_NAMES)
    if stamped_at not in (None, "start", "close"):
        raise ParameterError(
            t"{Parameter('stamped_at')} must be 'start' or 'close', got {stamped_at!r}"
        )
    read_options = {x: options.pop(x) for x in ReadOptions.__annotations__ if x in options}
    loaded = load_bars(frame_or_path, adjust=adjust, price_columns=price_columns, **read_options)
    if loaded.symbol != DEFAULT_SYMBOL:
        options.setdefault("name", loaded.symbol)
    params, rows = create_feed_params(loaded, stamped_at, **options)
    check_split_gaps(replace(loaded, symbol=options.get("name") or loaded.symbol), rows)
    return PriceFeed(**params)


def create_feed_params(
    loaded: SymbolBars, stamped_at: StampedAt | None = None, **options: ParameterValue
) -> tuple[FeedParams, slice]:
    """Return the arguments of a `PriceFeed`, and the rows of `loaded` that it has."""
    timing = _resolve_timing(pd.DatetimeIndex(loaded.bars.index), options)
    rows = _select_rows(timing, options)
    times, names = timing.known_times[rows], loaded.bars.columns.tolist()
    columns = dict(zip(names, loaded.bars.to_numpy(float)[rows].T, strict=True))
    # Stock charts fail on a volume of NaN.
    columns["volume"] = np.nan_to_num(columns.get("volume", np.zeros(len(times))))
    timing = replace(timing, times=times, closes=columns["close"], stamped_at=stamped_at)
    _check_distinct_times(times, timing)
    options["timeframe"], options["compression"] = timing.size
    bars = pd.DataFrame(np.array(list(columns.values())).T, times, list(columns), copy=False)
    options |= {"dataname": bars, "timing": timing, "undeclared_columns": loaded.undeclared_columns}
    return options | {"factors": loaded.factors, "first_row": rows.start or 0}, rows


def _resolve_timing(times: pd.DatetimeIndex, options: FeedParams) -> FeedTiming:
    """Apply `timeframe`, `compression`, `tzinput` and `tz`, and update `options` for backtrader."""
    input_zone = convert_to_zone("tzinput", options.pop("tzinput", None))
    if times.tz is None and input_zone is not None:
        check_existing_times(times, input_zone, "tzinput")
        times = localize_times(times, input_zone)
    zone = convert_to_zone("tz", options.get("tz") or times.tz)
    if zone is not None:
        options["tz"] = Zone(zone)
        options.setdefault("sessionend", ZONED_SESSION_END)
    size = infer_bar_size(times)
    timeframe = options.get("timeframe", size.timeframe)
    if timeframe not in range(bt.TimeFrame.Ticks, bt.TimeFrame.NoTimeFrame + 1):
        raise ParameterError(
            t"{Parameter('timeframe')} must be a constant such as bt.TimeFrame.Days, "
            t"got {timeframe!r}"
        )
    compression = options.get("compression", size.compression if timeframe == size.timeframe else 1)
    size = BarSize(timeframe, check_count("compression", compression))
    timing = describe_times(times, size, zone)
    if not timing.is_dated:
        return timing
    # Dates stay dates: in UTC, midnight in Tokyo is on the day before.
    own_zone = convert_to_zone("tz", times.tz) or zone
    return replace(timing, times=remove_zone(times), zone=own_zone)


def _select_rows(timing: FeedTiming, options: FeedParams) -> slice:
    """Return the rows from `fromdate` to `todate`, and make those options local datetimes."""
    times, zone = timing.known_times, timing.zone or dt.UTC
    # Beside plain dates, a bound with an offset keeps its own date.
    is_plain_date = timing.is_dated and timing.zone is None
    indexes: list[int | None] = [None, None]
    for index, name in enumerate(("fromdate", "todate")):
        if options.get(name) is not None:
            bound = parse_bounds(name, options[name], zone)[index]
            local_bound = remove_zone(bound if is_plain_date else bound.tz_convert(zone))
            options[name] = local_bound.to_pydatetime(warn=False)
            label = (local_bound if timing.is_dated else bound).to_datetime64()
            indexes[index] = int(
                convert_to_datetime64(times).searchsorted(label, "right" if index else "left")
            )
    if None not in indexes and options["fromdate"] > options["todate"]:
        raise ParameterError(
            t"{Parameter('fromdate')} is after {Parameter('todate')}: ",
            f"got {options['fromdate']:%Y-%m-%d %H:%M} and {options['todate']:%Y-%m-%d %H:%M}",
        )
    return slice(*indexes)


def _check_distinct_times(times: pd.DatetimeIndex, timing: FeedTiming) -> None:
    if (indexes := np.flatnonzero(np.diff(timing.day_numbers) <= 0)).size:
        raise DataError(
            f"backtrader cannot distinguish {times[indexes[0]]} from {times[indexes[0] + 1]}, "
            "since it stores times to 10 microseconds: aggregate the rows into longer bars"
        )
