"""The rule of time: a bar is visible from its end, and fills no order placed after its start.

A step is a call of the strategy. Each step has an arrival, which is the latest end of a bar that is
visible on it, and a stamp, which is the strategy's clock on it.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import inf

import numpy as np

from btpinball.core.alignment import join_as_of
from btpinball.core.arrays import FloatArray
from btpinball.core.errors import DataError, DataWarning, Parameter, issue_warning
from btpinball.core.times import MICROSECONDS_PER_DAY
from btpinball.engine.feed.day_numbers import ROUNDING_ERROR_DAYS
from btpinball.engine.feed.periods import (
    Periods,
    TimeBasis,
    compute_periods,
    create_time_basis,
    find_labelled_end,
)
from btpinball.engine.feed.timing import ONE_DAY, FeedTiming

# backtrader ends a session 10 microseconds before midnight. In a zone, it rounds that up.
SESSION_END_MARGIN_DAYS = 10 / MICROSECONDS_PER_DAY
ZONED_END_MARGIN_DAYS = 1_000 / MICROSECONDS_PER_DAY
# A symbol has ended if another has a bar that starts more than this long after its last bar.
MAX_HOLIDAY_DAYS = 10
# Daily closes match those of another hour if they are this many times nearer than at midnight.
MATCH_ERROR_RATIO = 100
MAX_DAY_OFFSET_HOURS = 12


@dataclass(frozen=True, eq=False)
class Schedule:
    """When a run delivers each bar of a feed.

    Attributes
    ----------
    day_numbers : the values of the datetime line.
    step_days : the stamp of the step on which each bar arrives, at or after its day number.
    deadlines : an order placed at or after this stamp has seen a price later than the bar's start.
    zone : the zone in which the feed shows its times.
    has_ending : whether the symbol ends, in a run that continues.
    """

    day_numbers: FloatArray
    step_days: FloatArray
    deadlines: FloatArray
    zone: dt.tzinfo | None
    has_ending: bool = False


def create_label_schedule(timing: FeedTiming) -> Schedule:
    """Return the schedule of a feed that runs alone, and so keeps its labels."""
    labels = timing.day_numbers
    return Schedule(labels, labels, labels, None if timing.is_dated else timing.zone)


def schedule_feeds(
    named_timings: Sequence[tuple[str, FeedTiming]],
    stock_timings: Sequence[FeedTiming],
    *,
    can_join: bool,
) -> list[Schedule]:
    """Return the schedule of each price feed in `named_timings`. None of them may be empty.

    Stock feeds keep their timestamps, so the finest of `stock_timings` set the stamps. With
    `can_join`, a coarse bar waits for the next step of a finer feed.
    """
    timings = [timing for _, timing in named_timings]
    min_duration = min(timing.size.duration for timing in (*timings, *stock_timings))
    finest_stock = [x for x in stock_timings if x.size.duration == min_duration]
    unknown = [x for x in finest_stock if x.times is None]
    members = timings + [x for x in finest_stock if x.times is not None and len(x.times)]
    finest = [x for x in members if x.size.duration == min_duration]
    # The reference is a feed whose labels are the stamps. Dates of mixed conventions have none.
    late_stock = [x for x in unknown if x.is_stamped_late]
    references = members[len(timings) :] or late_stock
    if not references and (min_duration < ONE_DAY or len({x.convention for x in finest}) == 1):
        references = finest
    reference = references[0] if references else None
    basis = create_time_basis([*members, *unknown], _get_stamp_zone(reference))
    periods = [compute_periods(timing, basis) for timing in members]
    _check_labels(named_timings, members, periods, basis)

    ends = [_make_increasing(x.ends) for x in periods]
    arrivals = _find_arrivals(members, periods, ends)
    steps = [arrivals.searchsorted(x) for x in ends]
    keeps_labels = [reference is not None and x.convention == reference.convention for x in members]
    own_stamps = [
        x.day_numbers
        if keeps_labels[index] or index >= len(timings)
        else ends[index]
        - _get_margin(x, periods[index].zone, x in finest, reference, bool(unknown))
        for index, x in enumerate(members)
    ]
    # A stock feed's label overrides any other stamp, and a kept label overrides a computed one.
    # Among those, a finest bar's comes first.
    priorities = [
        (x in finest) + keeps_labels[i] + 2 * (i >= len(timings)) for i, x in enumerate(members)
    ]
    stamps = _combine_stamps(len(arrivals), steps, own_stamps, priorities)
    day_numbers = [
        stamps[rows] if x in finest and index < len(timings) else np.minimum(own, stamps[rows])
        for index, (x, own, rows) in enumerate(zip(members, own_stamps, steps, strict=True))
    ]

    # The deadline of a start is the earliest day number of any bar that ends after it.
    all_ends = np.concatenate(ends)
    order = all_ends.argsort(kind="stable")
    all_ends, all_days = all_ends[order], np.append(np.concatenate(day_numbers)[order], inf)
    earliest_days = np.minimum.accumulate(all_days[::-1])[::-1]
    last_start = max(x.starts[-1] for x in periods)
    schedules = []
    for index, timing in enumerate(timings):
        starts, days = periods[index].starts, day_numbers[index]
        deadlines = np.minimum(earliest_days[all_ends.searchsorted(starts, "right")], days)
        for other in unknown:  # Any of its bars may be stamped at a start, and begin there.
            is_close = other.stamped_at == "close" and not other.is_dated
            deadlines = np.minimum(deadlines, np.nextafter(starts, inf) if is_close else starts)
        has_own_zone = keeps_labels[index] and not timing.is_dated
        zone = timing.zone if has_own_zone else periods[index].zone
        has_ending = bool(last_start - ends[index][-1] > MAX_HOLIDAY_DAYS)
        step_days = stamps[steps[index]] if can_join else days
        schedules.append(Schedule(days, step_days, deadlines, zone, has_ending))
    return schedules


def _get_stamp_zone(reference: FeedTiming | None) -> dt.tzinfo | None:
    """Return the zone in which the stamps of `reference` fall on their own dates."""
    if reference is None:
        return None
    return (
        reference.known_times.tz
        if reference.is_dated and reference.times is not None
        else reference.zone
    )


def _find_arrivals(
    timings: Sequence[FeedTiming], periods: Sequence[Periods], ends: Sequence[FloatArray]
) -> FloatArray:
    """Return the arrival of each step: the end of each bar that cannot wait for a finer bar."""
    arrivals = np.empty(0)
    members = sorted(zip(timings, periods, ends, strict=True), key=lambda x: x[0].size.duration)
    for _, group in groupby(members, key=lambda x: x[0].size.duration):
        finer, own_arrivals = np.append(arrivals, inf), [arrivals]
        for _, (starts, _, _), bar_ends in group:
            has_finer_bars = finer[finer.searchsorted(starts, "right")] <= bar_ends
            # A feed delivers one bar on each step, so a bar cannot wait past the next one's end.
            can_wait = finer[finer.searchsorted(bar_ends)] < np.append(bar_ends[1:], inf)
            own_arrivals.append(bar_ends[~(has_finer_bars & can_wait)])
        arrivals = np.unique(np.concatenate(own_arrivals))
    return arrivals


def _get_margin(
    timing: FeedTiming,
    zone: dt.tzinfo | None,
    is_finest: bool,
    reference: FeedTiming | None,
    has_unknown_times: bool,
) -> float:
    """Return the days by which the stamp of a bar that loses its label precedes its end."""
    if not timing.is_intraday:
        if is_finest and not has_unknown_times:
            return 1  # The stamp is the period's last date.
        return SESSION_END_MARGIN_DAYS if zone is None else ZONED_END_MARGIN_DAYS
    if is_finest and reference and reference.stamped_at != "close":
        return timing.size.duration / ONE_DAY
    # Finer bars with unknown times may be stamped at their close.
    is_at_end = is_finest or has_unknown_times or timing.stamped_at == "close"
    return 0 if is_at_end else ZONED_END_MARGIN_DAYS


def _combine_stamps(
    step_count: int,
    steps: Sequence[np.typing.NDArray[np.intp]],
    own_stamps: Sequence[FloatArray],
    priorities: Sequence[int],
) -> FloatArray:
    """Return each step's stamp: the latest among its bars of the highest priority."""
    candidates = np.full((max(priorities) + 1, step_count), -inf)
    for rows, days, priority in zip(steps, own_stamps, priorities, strict=True):
        candidates[priority, rows] = np.maximum(candidates[priority, rows], days)
    stamps = candidates[0]
    for days in candidates[1:]:
        stamps = np.where(days > -inf, days, stamps)
    # A stamp that would not precede the next one moves back to the preceding float.
    offsets = np.arange(step_count)
    shifted = np.minimum.accumulate((stamps.view(np.int64) - offsets)[::-1])[::-1]
    return (shifted + offsets).view(np.float64)


def _make_increasing(days: FloatArray) -> FloatArray:
    """Move each day number that does not follow the previous one to the next float."""
    offsets = np.arange(len(days))
    return (np.maximum.accumulate(days.view(np.int64) - offsets) + offsets).view(np.float64)


def _check_labels(
    named_timings: Sequence[tuple[str, FeedTiming]],
    members: Sequence[FeedTiming],
    periods: Sequence[Periods],
    basis: TimeBasis,
) -> None:
    """Refuse the labels that cannot be placed in time, and warn of those that are delayed."""
    has_zoned_times = any(x.is_intraday and x.zone is not None for _, x in named_timings)
    intraday = [(x, y) for x, y in zip(members, periods, strict=True) if x.is_intraday]
    for (name, timing), (_, ends, _) in zip(named_timings, periods, strict=False):
        if timing.is_intraday:
            if timing.zone is None and has_zoned_times:
                raise DataError(
                    f"the times of {name} have no zone, and another feed's have one: give them "
                    "their zone with the frame's tz_localize, or with price_feed's tzinput"
                )
        elif find_labelled_end(timing) is None and not basis.is_uniform:
            issue_warning(
                DataWarning(
                    f"the labels of {name} may be either end of its bars, so each bar arrives a "
                    "period after its label: label the bars by their first or last weekday, or "
                    "pass price_feed stamped_at='start' or 'close'"
                )
            )
        elif not (basis.is_uniform or basis.has_intraday or timing.stamped_at):
            if timing.is_evening.any():
                raise DataError(
                    f"{name} has bars labelled {timing.local_times[timing.is_evening][0]:%H:%M}, "
                    "which may close that date or open the next: label them by their trading "
                    "date, or pass price_feed stamped_at='start' or 'close'"
                )
        elif intraday and timing.is_dated and timing.zone is None:
            _check_day_boundary(name, timing, ends, intraday)


def _check_day_boundary(
    name: str, timing: FeedTiming, ends: FloatArray, intraday: Sequence[tuple[FeedTiming, Periods]]
) -> None:
    """Refuse plain dates whose closes show that their days end after the intraday midnight."""
    candidates = [(x.closes, y.ends) for x, y in intraday if x.closes is not None]
    if (closes := timing.closes) is None or not candidates:
        return
    # The feed with the nearest last close is the one that is likely to have the same symbol.
    finer_closes, finer_ends = min(candidates, key=lambda x: abs(x[0][-1] - closes[-1]))
    hours = np.arange(MAX_DAY_OFFSET_HOURS + 1)
    times = ends + hours[:, None] / 24 + 4 * ROUNDING_ERROR_DAYS
    errors = np.abs(join_as_of(finer_closes, finer_ends, times) - closes)
    errors = errors[:, np.isfinite(errors).all(axis=0) & (ends <= finer_ends[-1] + 1)]
    medians = np.median(errors, axis=1) if errors.size else np.zeros(1)
    if (is_match := MATCH_ERROR_RATIO * medians < medians[0]).any():
        raise DataError(
            f"the closes of {name} match the intraday closes {is_match.argmax()} h after midnight, "
            "so its bars would be visible before they end: give it the market's zone with ",
            t"{Parameter('tzinput', ...)}, or the intraday feed {Parameter('stamped_at', 'close')}",
        )
