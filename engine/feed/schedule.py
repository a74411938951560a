"""The rule of time: a bar is visible from its end, and fills no order placed after its start.

A step is a call of the strategy. Each step has an arrival, which is the latest end of a bar that is
visible on it, and a stamp, which is the strategy's clock on it.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import inf
from operator import attrgetter

import numpy as np

from btpinball.core.alignment import join_as_of
from btpinball.core.arrays import FloatArray
from btpinball.core.errors import DataError, DataWarning, issue_warning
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


@dataclass(eq=False)
class _Member:
    """A feed whose times are known. Only a price feed has a `name`."""

    name: str | None
    timing: FeedTiming
    periods: Periods
    is_finest: bool
    keeps_labels: bool

    @property
    def priority(self) -> int:
        """A step takes its stamp from its bars of the highest priority."""
        return 3 if self.name is None else self.is_finest + self.keeps_labels


def schedule_feeds(
    named_timings: Sequence[tuple[str, FeedTiming]],
    stock_timings: Sequence[FeedTiming],
    *,
    can_join: bool,
) -> list[Schedule]:
    """Return the schedule of each price feed in `named_timings`. None of them may be empty.

    Stock feeds keep their timestamps, and only the finest of `stock_timings` count. With
    `can_join`, a coarse bar waits for the next step of a finer feed.
    """
    timings = [timing for _, timing in named_timings]
    min_duration = min(timing.size.duration for timing in (*timings, *stock_timings))
    finest, finest_stock = (
        [x for x in group if x.size.duration == min_duration] for group in (timings, stock_timings)
    )
    unknown = [x for x in finest_stock if x.times is None]
    known = [x for x in finest_stock if x.times is not None and len(x.times)]
    reference = _select_reference(finest, known, unknown)
    basis = create_time_basis([*timings, *known, *unknown], _get_stamp_zone(reference))
    members = []
    for name, timing in (*named_timings, *((None, x) for x in known)):
        periods = compute_periods(timing, basis)
        periods = periods._replace(ends=_make_increasing(periods.ends))
        keeps_labels = name is None or bool(reference and timing.convention == reference.convention)
        members.append(
            _Member(name, timing, periods, timing.size.duration == min_duration, keeps_labels)
        )
    _check_labels(members, basis)

    arrivals = _find_arrivals(members)
    steps = [arrivals.searchsorted(member.periods.ends) for member in members]
    own_stamps = [_compute_own_stamps(member, reference, bool(unknown)) for member in members]
    stamps = _combine_stamps(len(arrivals), steps, own_stamps, [x.priority for x in members])
    # A coarse bar that waits for a finer one still shows its own end.
    day_numbers = [
        stamps[rows] if member.is_finest and member.name else np.minimum(own, stamps[rows])
        for member, own, rows in zip(members, own_stamps, steps, strict=True)
    ]
    deadlines = _compute_deadlines(members, day_numbers, unknown)
    last_start = max(member.periods.starts[-1] for member in members)
    return [
        Schedule(
            day_numbers[index],
            stamps[steps[index]] if can_join else day_numbers[index],
            deadlines[index],
            x.timing.zone if x.keeps_labels and not x.timing.is_dated else x.periods.zone,
            has_ending=bool(last_start - x.periods.ends[-1] > MAX_HOLIDAY_DAYS),
        )
        for index, x in enumerate(members[: len(timings)])
    ]


def _select_reference(
    finest: list[FeedTiming], known_stock: list[FeedTiming], unknown_stock: list[FeedTiming]
) -> FeedTiming | None:
    """Return the feed whose convention the stamps follow, or None for dates of several."""
    if stock := known_stock or [x for x in unknown_stock if x.is_stamped_late]:
        return stock[0]
    if finest and (finest[0].is_intraday or len({x.convention for x in finest}) == 1):
        return finest[0]
    return None


def _get_stamp_zone(reference: FeedTiming | None) -> dt.tzinfo | None:
    """Return the zone in which the stamps of `reference` fall on their own dates."""
    if reference is None:
        return None
    has_dates = reference.is_dated and reference.times is not None
    return reference.known_times.tz if has_dates else reference.zone


def _find_arrivals(members: Sequence[_Member]) -> FloatArray:
    """Return the arrival of each step: the end of each bar that cannot wait for a finer bar."""
    arrivals = np.empty(0)
    get_duration = attrgetter("timing.size.duration")
    for _, group in groupby(sorted(members, key=get_duration), key=get_duration):
        finer, own_arrivals = np.append(arrivals, inf), [arrivals]
        for member in group:
            starts, ends, _ = member.periods
            has_finer_bars = finer[finer.searchsorted(starts, "right")] <= ends
            # A feed delivers one bar on each step, so a bar cannot wait past the next one's end.
            can_wait = finer[finer.searchsorted(ends)] < np.append(ends[1:], inf)
            own_arrivals.append(ends[~(has_finer_bars & can_wait)])
        arrivals = np.unique(np.concatenate(own_arrivals))
    return arrivals


def _compute_own_stamps(
    member: _Member, reference: FeedTiming | None, has_unknown_times: bool
) -> FloatArray:
    """Return the stamp that each bar would give a step of its own."""
    timing, (_, ends, zone) = member.timing, member.periods
    if member.keeps_labels:
        return timing.day_numbers
    if not timing.is_intraday:
        if member.is_finest and not has_unknown_times:
            return ends - 1  # This is the period's last date.
        return ends - (SESSION_END_MARGIN_DAYS if zone is None else ZONED_END_MARGIN_DAYS)
    if member.is_finest and reference and reference.stamped_at != "close":
        return ends - timing.size.duration / ONE_DAY
    # Finer bars with unknown times may be stamped at their close.
    is_at_end = member.is_finest or has_unknown_times or timing.stamped_at == "close"
    return ends if is_at_end else ends - ZONED_END_MARGIN_DAYS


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


def _compute_deadlines(
    members: Sequence[_Member], day_numbers: Sequence[FloatArray], unknown: Sequence[FeedTiming]
) -> list[FloatArray]:
    """For each bar's start, return the earliest day number of any bar that ends after it."""
    ends = np.concatenate([member.periods.ends for member in members])
    order = ends.argsort(kind="stable")
    ends, days = ends[order], np.append(np.concatenate(day_numbers)[order], inf)
    earliest_days = np.minimum.accumulate(days[::-1])[::-1]
    results = []
    for member, own_days in zip(members, day_numbers, strict=True):
        starts = member.periods.starts
        deadlines = np.minimum(earliest_days[ends.searchsorted(starts, "right")], own_days)
        for other in unknown:  # A feed with unknown times may have a bar at any start.
            is_close = other.stamped_at == "close" and not other.is_dated
            deadlines = np.minimum(deadlines, np.nextafter(starts, inf) if is_close else starts)
        results.append(deadlines)
    return results


def _make_increasing(days: FloatArray) -> FloatArray:
    """Move each day number that does not follow the previous one to the next float."""
    offsets = np.arange(len(days))
    return (np.maximum.accumulate(days.view(np.int64) - offsets) + offsets).view(np.float64)


def _check_labels(members: Sequence[_Member], basis: TimeBasis) -> None:
    """Refuse the labels that cannot be placed in time, and warn of those that are delayed."""
    intraday = [member for member in members if member.timing.is_intraday]
    has_zoned_times = any(x.name and x.timing.zone is not None for x in intraday)
    for member in (x for x in members if x.name):
        name, timing = member.name, member.timing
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
                    "which may close that date or open the next: convert them to the market's "
                    "zone, label them by date, or pass price_feed stamped_at='start' or 'close'"
                )
        elif intraday and timing.is_dated and timing.zone is None:
            _check_day_boundary(member, intraday)


def _check_day_boundary(member: _Member, intraday: Sequence[_Member]) -> None:
    """Refuse plain dates whose closes show that their days end after the intraday midnight."""
    closes, ends = member.timing.closes, member.periods.ends
    candidates = [
        (x.timing.closes, x.periods.ends) for x in intraday if x.timing.closes is not None
    ]
    if closes is None or not candidates:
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
            f"the closes of {member.name} match the intraday closes {is_match.argmax()} h after "
            "midnight, so its bars would be visible before they end: give it the market's zone ",
            "with the frame's tz_localize or price_feed's tzinput=, or give the intraday feed "
            "stamped_at='close'",
        )
