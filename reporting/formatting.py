"""Numbers, times and users' text as they are shown. Users' text is never executable."""

from collections.abc import Sequence
from math import floor, isfinite, isnan, log10

lazy import numpy as np
lazy import pandas as pd

SECONDS_PER_DAY = 86_400
MAX_ALIGNED_EXPONENT_RANGE = 3


def sanitize_text(text: object) -> str:
    """Replace control characters, which a terminal would interpret, with spaces."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def escape_csv_text(text: str) -> str:
    """Prefix text that a spreadsheet would evaluate as a formula."""
    text = sanitize_text(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def format_number(value: float, digits: int = 10) -> str:
    """Format `value` to `digits` significant digits, with no exponent: 0.00005, not 5e-05."""
    rounded = float(f"{value:.{digits}g}") + 0  # adding turns -0.0 into 0.0
    if 1e-15 < abs(rounded) < 1:
        return np.format_float_positional(rounded)
    return f"{rounded:,.15g}"


def format_numbers(values: Sequence[float], digits: int = 10) -> list[str]:
    """Format `values` with one number of decimals, unless their magnitudes differ greatly.

    >>> format_numbers([106.9, 115.3164, float("nan")], 6)
    ['106.900', '115.316', '-']
    """
    finite = [value for value in values if isfinite(value) and value]
    exponents = sorted(floor(log10(abs(value))) for value in finite) or [0]
    if exponents[-1] - exponents[0] > MAX_ALIGNED_EXPONENT_RANGE:
        return ["-" if isnan(value) else format_number(value, digits) for value in values]
    decimals = max(0, digits - 1 - exponents[len(exponents) // 2], 1 - exponents[0])
    while decimals and all(round(x, decimals) == round(x, decimals - 1) for x in finite):
        decimals -= 1
    return [format_value(value, f"z,.{decimals}f") for value in values]


def format_value(value: float, format_spec: str) -> str:
    """Format `value` by `format_spec`, or return a dash if it is NaN."""
    return "-" if isnan(value) else format(value, format_spec)


def format_cell_value(value: float, format_spec: str) -> str:
    """Format `value` as `format_value` does, with no plus sign on zero."""
    return format_value(value, format_spec if value else format_spec.lstrip("+"))


def format_loss(loss: float, is_relative: bool) -> str:
    if isnan(loss):
        return "-"
    return f"{format_number(loss * 100, 3)}%" if is_relative else format_number(loss, 4)


def is_daily(times: pd.DatetimeIndex) -> bool:
    """Return whether every time is at the start of its day or, as backtrader has it, at the end."""
    seconds = times.dropna().tz_localize(None).to_numpy("datetime64[s]").view(np.int64)
    return bool(((seconds + 1) % SECONDS_PER_DAY <= 1).all())


def format_time(time: pd.Timestamp, times: pd.Index) -> str:
    """Format a bar's time, with no time of day where `times` are days or longer."""
    return f"{time:%Y-%m-%d}" if is_daily(pd.DatetimeIndex(times[-500:])) else str(time)
