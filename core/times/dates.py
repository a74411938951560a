"""Calendar dates in any common spelling. The order of their fields is decided once for a column."""

import re
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from itertools import chain

import numpy as np

from btpinball.core.columns import normalize_name
from btpinball.core.table import Integers
from btpinball.core.times.time_of_day import TIME_START_REGEX
from btpinball.core.times.zones import DatetimeArray

# The dates of a column under each order of their fields, such as "dmy".
type Candidates = dict[str, DatetimeArray]

# The start of each month's name in English, German, French, Spanish, Portuguese, Italian, Polish
# and Russian.
MONTH_PREFIXES = [
    "jan ene gen sty янв",
    "feb fev lut фев",
    "mar mrz мар",
    "apr avr abr kwi апр",
    "may mai mag maj май мая",
    "jun juin giu cze июн",
    "jul juil lug lip июл",
    "aug aou ago sie авг",
    "sep set wrz сен",
    "oct okt out ott paz окт",
    "nov lis ноя",
    "dec dez dic gru дек",
]
MONTHS = {
    normalize_name(prefix): month
    for month, prefixes in enumerate(MONTH_PREFIXES, 1)
    for prefix in prefixes.split()
}
# The first three letters, or the abbreviation, of each weekday in the same languages.
WEEKDAY_PREFIXES = """
    mon tue wed thu fri sat sun mo di mi do fr sa so die mit don fre sam son lun mer jeu ven dim
    mie jue vie sab dom seg ter qua qui sex fei gio pon wt wto sr sro czw pt pia sob nie
    пн вт ср чт пт сб вс пон вто сре чет пят суб вос
"""
WEEKDAYS = set(WEEKDAY_PREFIXES.split())
# Ordinal endings and particles, which follow a number and say nothing about the date.
FILLER = re.compile(
    r"st|nd|rd|th|er|de|of|at|г|r|m|z|utc|gmt|(星期|周).|[年月日火水木金土曜一二三四五六년월일]+"
)
QUARTER = re.compile(r"([0-9]{4})[- ]?Q([1-4])")
DATE_TOKEN = re.compile(r"[0-9]+|[^\W_0-9]+")
DATE_TEXT = re.compile(r"\w[\w\s/.,'()（）-]{3,60}")
# A layout has Y for four digits, M for a month's name and n for one or two digits. Each lists its
# possible orders of year, month and day.
FIELD_ORDERS = {
    "Ynn": ["ymd"],
    "YMn": ["ymd"],
    "nnY": ["dmy", "mdy"],
    "nMY": ["dmy"],
    "MnY": ["mdy"],
    "nnn": ["dmy", "mdy", "ymd"],
    "nMn": ["dmy", "ymd"],
    "Mnn": ["mdy"],
    "Yn": ["ym"],
    "YM": ["ym"],
    "nY": ["my"],
    "MY": ["my"],
    "Mn": ["my"],
}
LAYOUTS = ["", *FIELD_ORDERS]
MAX_YEARS_AHEAD = 10


@lru_cache(maxsize=1024)
def is_time(text: str) -> bool:
    """Return whether `text` looks like a date or a Unix time. Short numbers do not."""
    text = text.strip()
    if len(text) > 100:
        return False
    if number := re.fullmatch(r"-?(\d+)(?:[.,](\d+))?", text):
        return 8 <= len(number[1]) <= 19 and not (number[2] or "").strip("0")
    time_start = TIME_START_REGEX.search(text)
    return bool(split_date(text[: time_start.start()] if time_start else text)[0])


@lru_cache(maxsize=2**15)
def split_date(text: str) -> tuple[int, int, int, int]:
    """Return the index of the layout of `text`, which is 0 for no date, and its fields as written.

    >>> index, *fields = split_date("Fri, January 5th, 2024")
    >>> LAYOUTS[index], fields
    ('MnY', [1, 5, 2024])
    """
    if quarter := QUARTER.fullmatch(text):
        return LAYOUTS.index("Yn"), int(quarter[1]), 3 * int(quarter[2]) - 2, 1
    tokens = DATE_TOKEN.findall(text) if DATE_TEXT.fullmatch(text) else []
    if tokens and len(digits := tokens[0]) in (6, 8) and digits.isdigit():
        # The third pair of digits is a month in 20240131, and a century in 31012024.
        year_is_first = len(digits) == 8 and digits[4:6] not in ("19", "20")
        first, second = (4, 6) if year_is_first else (2, 4)
        tokens[:1] = digits[:first], digits[first:second], digits[second:]
    layout, fields = "", []
    for token in tokens:
        if token.isascii() and token.isdigit():
            layout += {1: "n", 2: "n", 4: "Y"}.get(len(token), "?")
            fields.append(int(token))
        elif not (fields and FILLER.fullmatch(token.lower())):
            word = normalize_name(token)
            month = MONTHS.get(word[:4]) or MONTHS.get(word[:3], 0)
            if word[:3] not in WEEKDAYS:
                layout += "M" if month else "?"
                fields.append(month)
    if len(fields) == 4 and layout[0] == "M" and fields[0] == 3:  # mardi and martes are not March
        layout, fields = layout[1:], fields[1:]
    if layout not in FIELD_ORDERS:
        return 0, 0, 0, 0
    return LAYOUTS.index(layout), fields[0], fields[1], fields[2] if len(fields) > 2 else 1


def parse_dates(texts: Sequence[str], header: str, dayfirst: bool | None) -> Candidates:
    """Parse the distinct `texts`, in file order, under each plausible order of their fields.

    More than one candidate means that the column is ambiguous. An invalid date is NaT.
    """
    rows = np.fromiter(chain.from_iterable(map(split_date, texts)), np.int64).reshape(-1, 4)
    indexes = rows[:, 0]
    # The most common layout applies. Of equally common ones, the first in the file does.
    layout_index = indexes[np.bincount(indexes, indexes > 0)[indexes].argmax()]
    layout, values = LAYOUTS[layout_index] or "Ynn", rows[:, 1:].T * (indexes == layout_index)
    orders = FIELD_ORDERS[layout]
    if (stated_order := find_stated_order(header)) in orders and dayfirst is None:
        orders = [stated_order]
    elif dayfirst is not None and "dmy" in orders and "mdy" in orders:
        orders = [order for order in orders if order != ("mdy" if dayfirst else "dmy")]
    candidates = {order: build_dates(values, order, "Y" not in layout) for order in orders}
    invalid_counts = {order: np.isnat(dates).sum() for order, dates in candidates.items()}
    candidates = {
        x: candidates[x] for x in orders if invalid_counts[x] == min(invalid_counts.values())
    }
    if "ymd" in candidates and len(candidates) > 1:
        candidates = select_year_position(candidates, dayfirst)
    if len(candidates) > 1:
        # The other order of a monthly series has only the first twelve days of each January.
        monthly = {x: y for x, y in candidates.items() if is_monthly(y) and measure_span(y) > 360}
        return monthly if len(monthly) == 1 else candidates
    if layout == "Mn" and not is_monthly(candidates["my"]):  # Jan-20 may also be 20 January
        candidates["my"][:] = np.datetime64("NaT", "D")
    return candidates


def find_stated_order(header: str) -> str:
    """Return the order of fields in a header such as "<DTYYMMDD>", or else ""."""
    found = re.search(r"(?:yy|mm|dd){3,4}$", normalize_name(header))
    return "".join(dict.fromkeys(found[0])) if found else ""


def build_dates(fields: Integers, order: str, has_short_year: bool) -> DatetimeArray:
    named = dict(zip(f"{order}d"[:3], fields, strict=True))
    years, months, days = named["y"], named["m"], named["d"]
    is_valid = (months >= 1) & (months <= 12) & (days >= 1)
    if has_short_year:
        years = years.copy()
        years[is_valid] = add_centuries(years[is_valid])
    first_days = (12 * (years - 1970) + months - 1).astype("M8[M]")
    dates = first_days.astype("M8[D]") + (days - 1).astype("m8[D]")
    is_valid &= (dates.astype("M8[M]") == first_days) & (years >= 1000)
    return np.where(is_valid, dates, np.datetime64("NaT", "D"))


def add_centuries(short_years: Integers) -> Integers:
    """Expand two-digit years, in file order, so that none is far ahead and a series is continuous.

    >>> add_centuries(np.arange(1928, 2021) % 100)[[0, -1]]
    array([1928, 2020])
    """
    last_year = date.today().year + MAX_YEARS_AHEAD
    years = np.unwrap(last_year - (last_year - short_years) % 100, period=100, discont=97)
    return np.asarray(years - 100 * (years.max(initial=0) > last_year), np.int64)


def select_year_position(candidates: Candidates, dayfirst: bool | None) -> Candidates:
    """Decide whether 24/01/15 starts or ends with its year. Keep both if nothing shows which."""
    year_first = {"ymd": candidates["ymd"]}
    year_last = {order: dates for order, dates in candidates.items() if order != "ymd"}
    # The wrong order turns days into years, which spreads the dates over decades.
    if measure_span(candidates["ymd"]) > min(map(measure_span, year_last.values())):
        return year_last
    for is_plausible in (is_monotonic, is_past):
        first_is_plausible = is_plausible(candidates["ymd"])
        if first_is_plausible != any(map(is_plausible, year_last.values())):
            return year_first if first_is_plausible else year_last
    return candidates if dayfirst is None else year_last


def measure_span(dates: DatetimeArray) -> int:
    days = dates[~np.isnat(dates)].astype(np.int64)
    return int(np.ptp(days)) if len(days) else 0


def is_monthly(dates: DatetimeArray) -> bool:
    """Return whether most `dates` are one to six months apart, all on the same day of the month."""
    dates = np.unique(dates[~np.isnat(dates)])
    months = dates.astype("M8[M]")
    steps = np.diff(months).astype(np.int64)
    return len(np.unique(dates - months)) == 1 and len(steps) > 0 and bool(np.median(steps) <= 6)


def is_monotonic(dates: DatetimeArray) -> bool:
    steps = np.diff(dates[~np.isnat(dates)].astype(np.int64))
    return bool((steps >= 0).all() or (steps <= 0).all())


def is_past(dates: DatetimeArray) -> bool:
    """Return whether no date is later than next year, which a forecast may reach."""
    return not (dates >= np.datetime64(str(date.today().year + 2))).any()
