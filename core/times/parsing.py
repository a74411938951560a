"""A column of times, of any type. Each distinct date and time of day is parsed once."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from btpinball.core.errors import DataError, Fragment, Message, Parameter
from btpinball.core.numbers import is_number, parse_numbers
from btpinball.core.read_options import Options, lacks_weekday, suggest_column
from btpinball.core.table import Column, Integers, encode_texts, try_cast
from btpinball.core.times.dates import (
    LAYOUTS,
    MAX_YEARS_AHEAD,
    Candidates,
    add_centuries,
    find_stated_order,
    parse_dates,
    split_date,
)
from btpinball.core.times.time_of_day import (
    TIME_START,
    is_all_midnight,
    parse_times_of_day,
    split_times_of_day,
)
from btpinball.core.times.zones import (
    DatetimeArray,
    ZoneError,
    apply_offsets,
    convert_to_wall_clock,
    resolve_offsets,
)

NOT_A_TIME = np.datetime64("NaT", "us")
MIN_SERIAL = 10_000  # 1927: smaller numbers are years or row numbers
MIN_LAST_SERIAL = 27_400  # 1975: a series that ends earlier may count days since 1960 or 1970
# Ticks of 100 ns, as .NET and Windows count them, look like Unix times in nanoseconds before 1992.
TICK_RANGE = 10**17, 7 * 10**17
GREGORIAN_RANGE = np.datetime64("1600", "us"), np.datetime64("2400", "us")
WEEK_NAME = re.compile(r"week|\bwk|\bkw\b|woche|sema[in]|settim|tydzie|недел|周|週", re.IGNORECASE)


@dataclass
class ParsedTimes:
    """A column's times on the source's own wall clock, with NaT where a cell is invalid.

    Attributes
    ----------
    column, cause : where an invalid cell is reported, and why it is invalid.
    offsets, zone : the microseconds east of UTC and the time zone, where the text gives them.
    index : the source's own timestamps, which are kept as they are.
    ambiguity : why `local` is only one of several interpretations.
    alternatives : the interpretations under the other orders of day, month and year.
    """

    local: DatetimeArray
    column: Column
    cause: str = "is not a time in a known format, or in that of the other rows"
    offsets: Integers | None = None
    zone: tzinfo | None = None
    index: pd.DatetimeIndex | None = None
    ambiguity: Message | None = None
    alternatives: list[DatetimeArray] = field(default_factory=list)

    def check_rows(self, rows: Integers) -> None:
        """Refuse an ambiguous column, and an invalid time in `rows`."""
        if self.ambiguity:
            raise DataError(self.ambiguity)
        if (is_invalid := np.isnat(self.local)[rows]).any():
            row = rows[is_invalid.argmax()]
            if not self.column.get_text(row):
                raise DataError(
                    f"{self.column.describe_row(row)} has no time: add it, or drop the row"
                )
            raise DataError(
                t"{self.column.describe_cell(row)}, which {self.cause}: "
                t"correct it, or pass {Parameter('date_format', ...)} or {suggest_column('date')}"
            )

    @cached_property
    def instants(self) -> Integers:
        """Integers in the order of time. They count in UTC where the source has a time zone."""
        if self.index is not None:
            return np.asarray(self.index.view(np.int64))
        microseconds = self.local.view(np.int64)
        return microseconds if self.offsets is None else microseconds - self.offsets

    def build_index(self, rows: Integers | slice = slice(None)) -> pd.DatetimeIndex:
        """Return the times of `rows` in the source's time zone. Dates in text need no zone."""
        if self.index is not None:
            return self.index[rows]
        local = self.local[rows]
        if self.offsets is None or is_all_midnight(local):
            return pd.DatetimeIndex(local, copy=False)
        return apply_offsets(local, self.offsets[rows], self.zone)


def parse_times(date_column: Column, time_column: Column | None, options: Options) -> ParsedTimes:
    """Parse `date_column`. Where it holds only dates, add the times of day in `time_column`."""
    times = _parse_column(date_column, options)
    if times.index is None and not options.date_format and _is_other_calendar(times.local):
        return _reject_column(date_column, "is not a date in the Gregorian calendar")
    if time_column is None or not time_column.sample or not is_all_midnight(times.local):
        return times
    codes, texts = encode_texts(time_column.get_texts())
    if all(re.fullmatch(r"0(\.\d+)?|", text) for text in texts):  # a spreadsheet's day fractions
        texts = [text and str(timedelta(seconds=round(float(text) * 86_400))) for text in texts]
    # A spreadsheet removes the leading zeros from 000500.
    width = max((len(text) + 1) // 2 * 2 if text.isdigit() else 0 for text in texts)
    texts = [text.zfill(width) if text.isdigit() else text or "?" for text in texts]
    if times.index is not None and times.index.tz is not None:
        texts = [f"{text} {times.index.tz}" for text in texts]
    return _add_times_of_day(times, time_column, pa.chunked_array([texts]).take(codes))


def _reject_column(column: Column, cause: str) -> ParsedTimes:
    return ParsedTimes(np.full(len(column.source), NOT_A_TIME), column, cause)


def _is_other_calendar(local: DatetimeArray) -> bool:
    """Return whether the years are those of another era, as 2567 and 1402 are for 2024."""
    start, end = GREGORIAN_RANGE
    return (
        bool(len(local) and (local[0] < start or local[0] > end))
        and not ((local >= start) & (local <= end)).any()
    )


def _parse_column(column: Column, options: Options) -> ParsedTimes:
    if isinstance(column.values, pd.DatetimeIndex):
        return ParsedTimes(convert_to_wall_clock(column.values), column, index=column.values)
    if options.date_format:
        return _parse_with_format(column, options.date_format)
    if column.is_text and (iso := try_cast(column.values, pa.timestamp("us"))) is not None:
        return ParsedTimes(np.asarray(iso), column)
    if 2 * sum(map(is_number, column.sample)) > len(column.sample):
        return _parse_numbers(column, options)
    return _parse_texts(column, column.get_texts(), options)


def _parse_with_format(column: Column, date_format: str) -> ParsedTimes:
    """Parse `column` by `date_format`. If that has only a date, any time of day is detected."""
    texts, time_texts = column.get_texts(), None
    example = datetime(2001, 1, 1).strftime(date_format)
    if not (re.search("%[HIzZ]", date_format) or re.search(TIME_START, example)):
        texts, time_texts = split_times_of_day(texts)
    if example.isdigit():
        texts = pc.utf8_lpad(texts, len(example), "0")
    index, cause = pd.Index(texts.to_pandas()), f"does not match {date_format!r}"
    if lacks_weekday(date_format):
        index, date_format = index + " 1", f"{date_format} %u"
    instants = pd.to_datetime(index, format=date_format, errors="coerce", utc=True).tz_convert(None)
    times = ParsedTimes(np.asarray(instants, "M8[us]"), column, cause)
    if (local_format := re.sub("%[zZ].*", "", date_format)) != date_format:
        local = pd.to_datetime(index, format=local_format, errors="coerce", exact=False)
        times.offsets = np.asarray(local - instants, "m8[us]").view(np.int64)
        times.local = times.local + times.offsets.view("m8[us]")
    if "%y" in date_format:
        is_valid = ~np.isnat(times.local)
        valid = pd.DatetimeIndex(times.local[is_valid])
        is_late = add_centuries(np.asarray(valid.year) % 100) < valid.year
        times.local = times.local.copy()
        times.local[is_valid] = valid.where(~is_late, valid - pd.DateOffset(years=100))
    return times if time_texts is None else _add_times_of_day(times, column, time_texts)


def _parse_numbers(column: Column, options: Options) -> ParsedTimes:
    """Parse dates that are written as digits, spreadsheet serial numbers, or Unix times."""
    # A spreadsheet rounds a long number such as 1705017600000 to 1.70502E+12.
    if any(re.search(r"^\d[.,]\d{1,8}E\+", text) for text in column.sample):
        cause = "was rounded by a spreadsheet, so the file must be exported again"
        return _reject_column(column, cause)
    numbers = parse_numbers(column, "," if "," in "".join(column.sample) else ".").values
    is_valid = np.abs(numbers) < 2.0**63
    valid = numbers[is_valid]
    typical = np.median(np.abs(valid)) if len(valid) else 0
    if typical >= 32 * 10**6 and not _has_packed_times(typical):
        return _parse_unix_times(column, numbers)
    digits = pa.chunked_array([np.where(is_valid, numbers, 0).astype(np.int64)]).cast(pa.string())
    if typical < 10**6:
        is_whole = (valid % 1 == 0).all()
        return _parse_short_numbers(column, numbers, digits if is_whole else None, options)
    if typical < 32 * 10**6:
        return _parse_texts(column, pc.utf8_lpad(digits, 8, "0"), options)
    texts = pc.utf8_rpad(digits, 17, "0").to_pandas()
    local = pd.to_datetime(texts, format="%Y%m%d%H%M%S%f", errors="coerce")
    is_complete = (numbers > typical / 2) & local.notna()
    if is_complete.mean() > 0.5:
        return ParsedTimes(np.asarray(local.where(is_complete), "M8[us]"), column)
    return _parse_unix_times(column, numbers)


def _has_packed_times(typical: float) -> bool:
    """Recognise a date followed by minutes, seconds or milliseconds, such as 202401120930."""
    return any(1900_00_00 <= typical / scale < 2100_00_00 for scale in (10**4, 10**6, 10**9))


def _parse_short_numbers(
    column: Column, numbers: NDArray[np.float64], digits: pa.ChunkedArray | None, options: Options
) -> ParsedTimes:
    """Parse numbers below a million: 240131, 202401, 2024, or a spreadsheet serial number."""
    last_year = datetime.now().year + MAX_YEARS_AHEAD
    is_serial = (numbers >= MIN_SERIAL) & (numbers < (last_year - 1899) * 365)
    is_serial &= (is_serial & (numbers >= MIN_LAST_SERIAL)).any()
    # A serial number with 15 digits resolves about a microsecond, so round to milliseconds.
    milliseconds = np.where(is_serial, numbers * 86_400_000, 0).round().astype("m8[ms]")
    serials = ParsedTimes(np.where(is_serial, column.epoch + milliseconds, NOT_A_TIME), column)
    if digits is None:
        return serials
    valid = numbers[np.isfinite(numbers)]
    if ((valid >= 1800) & (valid <= last_year)).all():
        return _parse_texts(column, pc.binary_join_element_wise(digits, "1", "-"), options)
    years, months = np.divmod(valid, 100)
    if ((years >= 1800) & (years <= last_year) & (months >= 1) & (months <= 12)).all() and (
        len(np.unique(months)) > 1 and not find_stated_order(column.header)
    ):
        return _parse_texts(column, pc.utf8_replace_slice(digits, 4, 4, "-"), options)
    # 040131 may have lost its zero, but few serial numbers in a row are also valid dates.
    is_padded = any(len(text) == 6 for text in column.sample)
    padded = pc.utf8_lpad(digits, 6, "0")
    if is_padded or find_stated_order(column.header):
        return _parse_texts(column, padded, options)
    distinct = padded.filter(np.isfinite(numbers)).unique().to_pylist()
    candidates = parse_dates(distinct, "", options.dayfirst).values()
    if len(distinct) > 31 and any(not np.isnat(dates).any() for dates in candidates):
        return _parse_texts(column, padded, options)
    return serials


def _parse_unix_times(column: Column, numbers: NDArray[np.float64]) -> ParsedTimes:
    sizes = np.abs(np.nan_to_num(numbers, nan=np.inf, posinf=np.inf))
    # Each unit is a thousand times the next, so only one puts the later times after 1973.
    late_size = np.quantile(sizes[np.isfinite(sizes)], 0.9)
    if TICK_RANGE[0] <= late_size < TICK_RANGE[1]:
        cause = "may count ticks of 100 ns, as .NET and Windows do, and must be converted to a date"
        return _reject_column(column, cause)
    power = max(0, int(np.log10(late_size) - 8) // 3)
    seconds = sizes / 1000.0**power
    # Times close to 1970 are real only in a series that passes through the following years.
    is_isolated = (seconds < 1e7) & ~((seconds >= 1e7) & (seconds < 1e8)).any()
    is_valid = ~is_isolated & (seconds < 9e9)
    microseconds = np.where(is_valid, numbers, 0) * 1000.0 ** (2 - power)
    local = np.where(is_valid, microseconds.round().astype(np.int64).view("M8[us]"), NOT_A_TIME)
    return ParsedTimes(local, column, "is not a Unix time in the unit of the other rows")


def _parse_texts(column: Column, texts: pa.ChunkedArray, options: Options) -> ParsedTimes:
    date_texts, time_texts = split_times_of_day(texts)
    codes, distinct = encode_texts(date_texts)
    if not distinct:
        return ParsedTimes(np.array([], "M8[us]"), column)
    if WEEK_NAME.search(column.header) and LAYOUTS[split_date(distinct[0])[0]] in ("Yn", "nY"):
        return _reject_column(column, "is a week number, for which the ISO format is '%G-%V'")
    candidates = parse_dates(distinct, column.header, options.dayfirst)
    local, *alternatives = (dates.astype("M8[us]")[codes] for dates in candidates.values())
    times = ParsedTimes(local, column, alternatives=alternatives)
    if alternatives:
        times.ambiguity = _describe_ambiguity(column, candidates, codes, distinct)
    if options.dayfirst is not None:
        times.cause = f"is not a valid date with the {'day' if options.dayfirst else 'month'} first"
    return times if time_texts is None else _add_times_of_day(times, column, time_texts)


def _describe_ambiguity(
    column: Column, candidates: Candidates, codes: Integers, texts: list[str]
) -> Message | None:
    """Name the options that choose among `candidates`, or return None if they all agree."""
    first = next(iter(candidates.values()))
    # Candidates that fail on different rows are all wrong, which those rows will report.
    candidates = {x: y for x, y in candidates.items() if (np.isnat(y) == np.isnat(first)).all()}
    differs = np.any(
        [x.view(np.int64) != first.view(np.int64) for x in candidates.values()], axis=0
    )
    if not differs.any():
        return None
    code = int(differs.argmax())
    choices: list[Fragment] = []
    for order, dates in candidates.items():
        if "ymd" in candidates:
            option = _suggest_format(texts[code], order)
        else:
            option = Parameter("dayfirst", order == "dmy")
        choices += [", or ", t"{option} for {dates[code].item():%d %B %Y}"]
    cell = column.describe_cell(int((codes == code).argmax()))
    return Message(f"{cell}, whose order of day, month and year is ambiguous: pass ", *choices[1:])


def _suggest_format(text: str, order: str) -> Parameter:
    """Return the `date_format` that reads the date `text`, whose fields are in `order`."""
    directives = iter(order)

    def replace_field(match: re.Match[str]) -> str:
        if match[0].isdigit():
            return f"%{next(directives, 'd')}"
        return f"%{next(directives, 'm')}".replace("m", "b")

    return Parameter(
        "date_format", re.sub(r"\d\d?|(?<=\d.)[A-Za-z]{3}(?=.\d)", replace_field, text)
    )


def _add_times_of_day(days: ParsedTimes, column: Column, texts: pa.ChunkedArray) -> ParsedTimes:
    """Add to `days` the times of day and the time zones of `column`, which are `texts`."""
    durations, zone_codes, zone_names = parse_times_of_day(texts)
    alternatives = [dates + durations for dates in days.alternatives]
    times = replace(days, local=days.local + durations, alternatives=alternatives, index=None)
    if (np.isnat(durations) & ~np.isnat(days.local)).any():
        times.column, times.cause = column, "has no valid time of day"
    # A footer may name a zone, and calendar dates need none.
    has_zone = np.array(zone_names, object).astype(bool)[zone_codes] & ~np.isnat(times.local)
    if has_zone.any() and not is_all_midnight(times.local):
        try:
            times.offsets, times.zone = resolve_offsets(times.local, zone_codes, zone_names)
        except ZoneError as error:
            times.ambiguity = Message(
                t"{column.describe_cell(error.row)}, which has {error}: write the UTC offset, or "
                t"pass a {Parameter('date_format')} that has the zone as literal text"
            )
    return times
