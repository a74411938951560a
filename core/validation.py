"""Argument validation. Each check returns the value as a built-in type, or raises."""

from collections.abc import Collection
from difflib import get_close_matches
from numbers import Real

lazy import numpy as np

from btpinball.core.errors import Parameter, ParameterError, UnknownParameterError

# Other libraries' names for the size of a window.
WINDOW_PARAMETER_NAMES = {"period", "window", "lookback", "length", "history"}


def check_number(name: str, value: object) -> float:
    # The exact types come first because the check against Real is ten times slower.
    if type(value) is float or type(value) is int:
        return float(value)
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return float(value)


def check_count(name: str, value: object) -> int:
    """Require a positive integer, such as a number of bars."""
    number = check_number(name, value)
    if not (number >= 1 and number.is_integer()):
        raise ParameterError(t"{Parameter(name)} must be a positive whole number, got {value}")
    return int(number)


def check_fraction(name: str, value: object, *, inclusive: bool = True) -> float:
    """Require a number from 0 to 1; with `inclusive=False`, neither 0 nor 1 itself."""
    number = check_number(name, value)
    if 0 < number < 1 or (inclusive and number in (0, 1)):
        return number
    interval = "from 0 to 1" if inclusive else "above 0 and below 1"
    hint = f": did you mean {number / 100:g}?" if 1 < number < 100 else ""
    raise ParameterError(t"{Parameter(name)} must be {interval}, got {number:g}{hint}")


def check_band(
    lower: object, upper: object, *, inclusive: bool = True
) -> tuple[float, float, float]:
    """Return the quantiles of a band around the median, in ascending order."""
    low = check_fraction("lower", lower, inclusive=inclusive)
    high = check_fraction("upper", upper, inclusive=inclusive)
    if not low <= 0.5 <= high or low == high:
        raise ParameterError(
            f"lower and upper must lie either side of 0.5, got {low:g} and {high:g}"
        )
    return low, 0.5, high


def check_flag(name: str, value: object) -> bool:
    if not (isinstance(value, bool) or isinstance(value, np.bool_)):  # noqa: SIM101 (np is lazy)
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_names(owner: str, names: Collection[str], valid_names: Collection[str]) -> None:
    """Reject an unknown parameter name, and suggest the closest valid one."""
    for name in names:
        if name not in valid_names:
            matches = get_close_matches(name, valid_names, n=1)
            if name in WINDOW_PARAMETER_NAMES:
                matches = [other for other in valid_names if other in WINDOW_PARAMETER_NAMES]
            hint = f" Did you mean {matches[0]}=?" if matches else ""
            raise UnknownParameterError(
                f"{owner} has no parameter {name!r}.{hint} It takes {', '.join(valid_names)}"
            )
