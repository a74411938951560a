"""`price_feed`: from a frame or a path, and the user's options, to a `PriceFeed`."""

import datetime as dt
import os
from dataclasses import replace
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd

from btpinball.core.date_range import parse_bounds
from btpinball.core.errors import DataError, Parameter, ParameterError
from btpinball.core.frames import convert_to_bars, convert_to_pandas
from btpinball.core.validation import check_count, check_flag, check_names
from btpinball.data.adjustment import adjust_unambiguous_columns, warn_of_split_gaps
from btpinball.data.reader import ReadOptions, read_prices
from btpinball.engine.feed.aliases import ParameterValue
from btpinball.engine.feed.bar_size import BarSize, infer_bar_size
from btpinball.engine.feed.day_numbers import Zone, convert_to_datetime64, convert_to_zone
from btpinball.engine.feed.frame_feed import PriceFeed
from btpinball.engine.feed.timing import FeedTiming, StampedAt, describe_times

type FeedParams = dict[str, ParameterValue]

# backtrader's default is 10 microseconds before midnight, which in a zone can round to midnight.
ZONED_SESSION_END = dt.time(23, 59, 59, 999_000)
OPTION_NAMES = [
    "adjust",
    "stamped_at",
    *ReadOptions.__annotations__,
    *bt.DataBase.params._getkeys(),
    *PriceFeed.plotinfo._getkeys(),
]


def price_feed(
    frame_or_path: object,
    *,
    adjust: bool = True,
    stamped_at: StampedAt | None = None,
    **options: ParameterValue,
) -> PriceFeed:
    """Create a backtrader feed from a frame or a price file.

    The bars are sorted by time and set the timeframe. Further numeric columns become lines, such
    as `self.data.q05`. Beside a finer feed, each bar is delivered when its period ends.

    Parameters
    ----------
    frame_or_path : DataFrame or path
        A pandas, Polars or Arrow frame of one symbol, or a file that `read_prices` reads.
    adjust : bool
        Scale the prices by the adjusted close over the close. With no adjusted close, warn of
        gaps that look like splits.
    stamped_at : {"start", "close"}, optional
        The end of its period that labels a bar. The default is the start, except for weeks and
        months that are evidently labelled by their last day.
    **options
        backtrader's feed parameters, such as `name`, `fromdate`, `todate` and `tz`. With a path,
        also the options of `read_prices`, such as `symbol`.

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
    >>> feed = price_feed(bars.assign(q05=0.98 * bars.close.shift()), fromdate="2010-01-01")
    >>> feed.getlinealiases()[-1]
    'q05'
    """
    check_names("price_feed", options, OPTION_NAMES)
    check_flag("adjust", adjust)
    if stamped_at not in (None, "start", "close"):
        raise ParameterError(
            t"{Parameter('stamped_at')} must be 'start' or 'close', got {stamped_at!r}"
        )
    bars = convert_to_bars(_load_frame(frame_or_path, options))
    bars, ambiguous_columns = adjust_unambiguous_columns(bars) if adjust else (bars, [])
    timing = _resolve_timing(pd.DatetimeIndex(bars.index), options)
    rows = _select_rows(timing, options)
    # Stock charts fail on a volume of NaN.
    bars["volume"] = np.nan_to_num(bars["volume"]) if "volume" in bars else 0.0
    times = timing.known_times[rows]
    bars = bars.iloc[rows].set_axis(times)
    if adjust:
        warn_of_split_gaps(bars, options.get("name"))
    timing = replace(timing, times=times, closes=bars["close"].to_numpy(), stamped_at=stamped_at)
    _check_distinct_times(times, timing)
    options["timeframe"], options["compression"] = timing.size
    options |= {"dataname": bars, "timing": timing, "ambiguous_columns": tuple(ambiguous_columns)}
    return PriceFeed(**options)


def _load_frame(frame_or_path: object, options: FeedParams) -> pd.DataFrame:
    """Return the frame, and remove the reader's options from `options`."""
    read_options = {
        name: options.pop(name) for name in ReadOptions.__annotations__ & options.keys()
    }
    if isinstance(frame_or_path, str | os.PathLike):
        options.setdefault("name", read_options.get("symbol") or Path(frame_or_path).stem)
        return read_prices(frame_or_path, **read_options)
    frame = convert_to_pandas(frame_or_path)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"price_feed takes a DataFrame or a path, got {type(frame).__name__}")
    for name in (name for name, value in read_options.items() if value is not None):
        raise ParameterError(t"{Parameter(name)} applies to a path, and not to a frame")
    return frame


def _resolve_timing(times: pd.DatetimeIndex, options: FeedParams) -> FeedTiming:
    """Apply `timeframe`, `compression`, `tzinput` and `tz`, and update `options` for backtrader."""
    input_zone = convert_to_zone("tzinput", options.pop("tzinput", None))
    if times.tz is None and input_zone is not None:
        times = _localize_times(times, input_zone)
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
    return replace(timing, times=times.tz_localize(None), zone=own_zone)


def _localize_times(times: pd.DatetimeIndex, zone: dt.tzinfo) -> pd.DatetimeIndex:
    localized = times.tz_localize(zone, ambiguous=True, nonexistent="NaT")
    if localized.hasnans:
        raise DataError(
            t"{times[localized.isna()][0]} does not exist in {zone}, because daylight saving skips "
            t"it: check {Parameter('tzinput')}"
        )
    return localized


def _select_rows(timing: FeedTiming, options: FeedParams) -> slice:
    """Return the rows from `fromdate` to `todate`, and make those options local datetimes."""
    times, zone = timing.known_times, timing.zone or dt.UTC
    is_zoneless_date = timing.is_dated and timing.zone is None  # any offset names its own date
    positions: list[int | None] = [None, None]
    for index, name in enumerate(("fromdate", "todate")):
        if options.get(name) is not None:
            bound = parse_bounds(name, options[name], zone)[index]
            local_bound = (bound if is_zoneless_date else bound.tz_convert(zone)).tz_localize(None)
            options[name] = local_bound.to_pydatetime(warn=False)
            label = (local_bound if timing.is_dated else bound).to_datetime64()
            positions[index] = int(
                convert_to_datetime64(times).searchsorted(label, "right" if index else "left")
            )
    if None not in positions and options["fromdate"] > options["todate"]:
        raise ParameterError(
            t"{Parameter('fromdate')} is after {Parameter('todate')}: ",
            f"got {options['fromdate']:%Y-%m-%d %H:%M} and {options['todate']:%Y-%m-%d %H:%M}",
        )
    return slice(*positions)


def _check_distinct_times(times: pd.DatetimeIndex, timing: FeedTiming) -> None:
    if (indexes := np.flatnonzero(np.diff(timing.day_numbers) <= 0)).size:
        raise DataError(
            f"backtrader cannot distinguish {times[indexes[0]]} from {times[indexes[0] + 1]}, "
            "since it stores times to 10 microseconds: aggregate the rows into longer bars"
        )
