"""Numbers, times and users' text as they are shown."""

from collections.abc import Mapping, Sequence
from math import floor, isfinite, isnan, log10

lazy import numpy as np
lazy import pandas as pd

from btpinball.core.wording import format_count
lazy from btpinball.reporting.ticks import get_precision

MAX_ALIGNED_EXPONENT_RANGE = 3
MAX_PERCENT_DECIMALS = 4
PRECISION_SAMPLE_SIZE = 500
TIME_TEXT_LENGTHS = {"day": 10, "minute": 16, "second": 19, "millisecond": 23}


def sanitize_text(text: str) -> str:
    """Replace control characters, which a terminal would interpret, with spaces."""
    return text if text.isprintable() else "".join(x if x.isprintable() else " " for x in text)


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_value(value: float, format_spec: str) -> str:
    """Format `value` by `format_spec`. NaN is a dash, and what rounds to zero has no sign."""
    if isnan(value):
        return "-"
    text = format(value, format_spec)
    return text if text.strip("+-0.%") else text.lstrip("+-")


def format_number(value: float, digits: int = 10) -> str:
    """Format `value` to `digits` significant digits, with no exponent: 0.00005, not 5e-05."""
    rounded = float(f"{value:.{digits}g}")
    if 1e-15 < abs(rounded) < 1:
        return np.format_float_positional(rounded)
    return format_value(rounded, ",.15g")


def format_numbers(values: Sequence[float], digits: int = 7) -> list[str]:
    """Format `values` with one number of decimals, unless their magnitudes differ greatly.

    >>> format_numbers([106.9, 115.3164, float("nan")], 6)
    ['106.900', '115.316', '-']
    """
    finite = [value for value in values if isfinite(value) and value]
    exponents = sorted(floor(log10(abs(value))) for value in finite) or [0]
    if exponents[-1] - exponents[0] > MAX_ALIGNED_EXPONENT_RANGE:
        return [format_number(value, digits) for value in values]
    decimals = max(0, digits - 1 - exponents[len(exponents) // 2], 1 - exponents[0])
    while decimals and all(round(x, decimals) == round(x, decimals - 1) for x in finite):
        decimals -= 1
    return [format_value(value, f",.{decimals}f") for value in values]


def format_percents(fractions: Sequence[float], digits: int = 3) -> list[str]:
    """Format `fractions` as percentages, to `digits` significant digits."""
    texts = format_numbers([100 * fraction for fraction in fractions], digits)
    return [text if text == "-" else f"{text}%" for text in texts]


def format_shares(shares: Sequence[float], decimals: int = 1) -> list[str]:
    """Format `shares` as percentages, with enough decimals that none is rounded to 0% or 100%.

    >>> format_shares([0.95, 0.9996])
    ['95.00%', '99.96%']
    """
    margin = min((min(share, 1 - share) for share in shares if 0 < share < 1), default=1)
    while decimals < MAX_PERCENT_DECIMALS and 100 * margin < 0.501 * 10**-decimals:
        decimals += 1
    return [format_value(share, f".{decimals}%") for share in shares]


def format_losses(losses: Sequence[float], is_relative: bool) -> list[str]:
    return format_percents(losses) if is_relative else format_numbers(losses, 4)


def format_p_values(p_values: Sequence[float]) -> list[str]:
    return ["<0.001" if p < 0.001 else format_value(p, ".3f") for p in p_values]


def format_times(times: pd.DatetimeIndex) -> list[str]:
    """Format `times` in their own zone, as precisely as they need. NaT gives an empty string."""
    length = TIME_TEXT_LENGTHS[get_precision(times)]
    return [text[:length] for text in times.strftime("%Y-%m-%d %H:%M:%S.%f").fillna("")]


def format_label(value: object) -> str:
    """Format a name or a parameter's value. A missing value gives an empty string."""
    if value is pd.NaT or value is pd.NA or (isinstance(value, float) and isnan(value)):
        return ""
    if isinstance(value, float):
        return format_number(value)
    return str(getattr(value, "__name__", value))


def format_params(params: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={format_label(value)}" for name, value in params.items())


def format_time(time: object, times: pd.Index) -> str:
    """Format `time`, a timestamp or a step number, as precisely as the bars `times` need."""
    if not isinstance(time, pd.Timestamp):
        return str(time)
    return format_times(pd.DatetimeIndex(times[-PRECISION_SAMPLE_SIZE:]).insert(0, time))[0]


def describe_period(times: pd.Index, bar_count: int | None = None) -> str:
    """`bar_count` is needed where several series or horizons share `times`."""
    first, last = (format_time(time, times) for time in (times[0], times[-1]))
    zone = getattr(times, "tz", None)
    count = format_count(bar_count or len(times), "bar")
    return f"{count}, {first} to {last}" + (f" ({zone})" if zone else "")
