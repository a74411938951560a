"""Which columns of a table hold the actual, the forecasts and the shortfalls."""

import re
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real

import pandas as pd

from btpinball.core.arrays import FloatArray, convert_to_floats
from btpinball.core.columns import find_column, format_names, match_name, match_roles
from btpinball.core.errors import DataError, Parameter, ParameterError
from btpinball.scoring.quantile_scores import normalize_quantile

type ColumnsByQuantile = Mapping[float, Hashable]
type ColumnsByModel = Mapping[str, ColumnsByQuantile]

DEFAULT_MODEL = "model"
GENERIC_TARGET_HEADINGS = ("y", "actual", "target")  # of outcomes that need not be prices
_NUMBER = r"(?P<number>\d+(?:\.\d+)?)"
_PREFIX = r"(?:(?P<model>.+?)[-_ .])?"
_INTERVAL_PATTERN = re.compile(rf"{_PREFIX}(?P<side>lo|hi)-{_NUMBER}")
_MEDIAN_PATTERN = re.compile(r"(?P<model>.+)-median")
_FRACTION_PATTERN = re.compile(rf"{_PREFIX}(?P<number>0\.\d+)")
_QUANTILE_PATTERN = re.compile(rf"{_PREFIX}(?:quantile|ql|q|p)(?P<separator>[-_]?){_NUMBER}", re.I)
_SHORTFALL_PATTERN = re.compile(rf"{_PREFIX}(?:es|cvar)(?P<separator>[-_]?){_NUMBER}", re.I)


def find_quantile_columns(headings: Iterable[Hashable]) -> dict[str, dict[float, Hashable]]:
    """Recognize quantile columns by their headings.

    >>> find_quantile_columns(["y", "ETS", "ETS-lo-90", "0.1", "q975", "lgbm_q05"])
    {'ETS': {0.05: 'ETS-lo-90'}, 'model': {0.1: '0.1', 0.975: 'q975'}, 'lgbm': {0.05: 'lgbm_q05'}}
    """
    parsed = {heading: _parse_quantile_heading(str(heading)) for heading in headings}
    return _group_by_model(parsed)


def find_shortfall_columns(
    headings: Iterable[Hashable], forecasts: ColumnsByModel
) -> dict[str, dict[float, Hashable]]:
    """Recognize shortfall columns, such as garch_es025, that have a quantile column too."""
    matches = {x: _SHORTFALL_PATTERN.fullmatch(str(x)) for x in headings}
    parsed = {x: _parse_percentile(match) for x, match in matches.items() if match}
    return _group_by_model({k: x for k, x in parsed.items() if x[1] in forecasts.get(x[0], {})})


def _parse_quantile_heading(heading: str) -> tuple[str, float] | None:
    if match := _INTERVAL_PATTERN.fullmatch(heading):
        half_level = float(match["number"]) / 200
        return match["model"] or DEFAULT_MODEL, 0.5 + (
            half_level if match["side"] == "hi" else -half_level
        )
    if match := _MEDIAN_PATTERN.fullmatch(heading):
        return match["model"], 0.5
    if match := _QUANTILE_PATTERN.fullmatch(heading):
        # q1 to q4 are more often quarters or quartiles than percentiles, and q100 may be 1.
        is_quarter = match["number"] in ("1", "2", "3", "4") and not match["separator"]
        is_ambiguous = is_quarter or match["number"] == "100"
        return None if is_ambiguous else _parse_percentile(match)
    # A model's name before a bare fraction could be an indicator's setting, as in PSAR_0.02.
    if (match := _FRACTION_PATTERN.fullmatch(heading)) and not match["model"]:
        return DEFAULT_MODEL, float(match["number"])
    return None


def _parse_percentile(match: re.Match[str]) -> tuple[str, float]:
    """Read 0.05, 5 and 05 as 0.05, and 2.5 and 025 as 0.025."""
    text = match["number"]
    scale = 1 if text.startswith("0.") else 100 if "." in text else 10 ** max(len(text), 2)
    return match["model"] or DEFAULT_MODEL, round(float(text) / scale, 14)


def _group_by_model(
    parsed: Mapping[Hashable, tuple[str, float] | None],
) -> dict[str, dict[float, Hashable]]:
    models: dict[str, dict[float, Hashable]] = {}
    for heading, result in parsed.items():
        if result and 0 < result[1] < 1:
            quantile = normalize_quantile(result[1])
            first = models.setdefault(result[0], {}).setdefault(quantile, heading)
            if first != heading and quantile != 0.5:  # lo-0, hi-0 and median are one forecast
                raise DataError(
                    t"columns {first!r} and {heading!r} both read as quantile {quantile:g}: "
                    t"name the columns with {Parameter('forecasts', ...)}"
                )
    return models


def check_columns_by_quantile(name: str, given: object) -> dict[float, Hashable]:
    """Validate a `{quantile: column}` argument, and sort it by quantile."""
    if not isinstance(given, Mapping) or not all(isinstance(x, str | Real) for x in given.values()):
        raise TypeError(f"{name} must map quantiles to column names, as in {{0.05: 'q05'}}")
    columns = {normalize_quantile(quantile): column for quantile, column in given.items()}
    if not columns or len(columns) < len(given):
        raise ParameterError(
            t"{Parameter(name)} must have one or more quantiles, each once, got {list(given)}"
        )
    return {quantile: columns[quantile] for quantile in sorted(columns)}


def check_columns_by_model(name: str, given: object) -> dict[str, dict[float, Hashable]]:
    """Validate a `{model: {quantile: column}}` argument. `{quantile: column}` is one model."""
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a mapping, as in {{'garch': {{0.05: 'q05'}}}}")
    if all(isinstance(key, Real) and not isinstance(given[key], Mapping) for key in given):
        given = {DEFAULT_MODEL: given}
    return {str(model): check_columns_by_quantile(name, x) for model, x in given.items()}


def find_optional_column(frame: pd.DataFrame, name: str) -> str | None:
    """Return the column or index level called `name` in any letter case, if there is just one."""
    matches = match_name(name, [*frame.columns, *(x for x in frame.index.names if x not in frame)])
    return matches[0] if len(matches) == 1 else None


def resolve_column(frame: pd.DataFrame, name: Hashable) -> Hashable:
    """Return the column or index level that a user means by `name`."""
    if name in frame.columns:
        return name
    return find_optional_column(frame, str(name)) or find_column(frame, str(name))


def get_labels(frame: pd.DataFrame, name: Hashable) -> pd.Index:
    """Return the values of a column or an index level."""
    name = resolve_column(frame, name)
    if name in frame.columns:
        labels: pd.Index = pd.Index(frame[name], copy=False)
        return labels
    return frame.index.get_level_values(str(name))


def get_numbers(frame: pd.DataFrame, name: Hashable) -> FloatArray:
    """Return a column as floats. It must have at least one number."""
    values = frame[resolve_column(frame, name)]
    try:
        numbers = convert_to_floats(str(name), values.to_numpy())
    except TypeError:
        raise DataError(f"column {values.name!r} holds text, not numbers") from None
    if pd.isna(numbers[-1]) and pd.isna(numbers).all():
        raise DataError(f"column {values.name!r} is empty")
    return numbers


def find_actual_column(frame: pd.DataFrame) -> Hashable:
    """Return the column that holds the outcomes, where the user named none."""
    if "y" in frame and not {"ds", "unique_id"}.isdisjoint(frame):  # a close there is a feature
        return "y"
    roles = match_roles(list(frame.columns))
    if indexes := roles.get("close"):
        return frame.columns[indexes[0]]
    raise DataError(
        t"there is no column of outcomes among {format_names(frame.columns)}: "
        t"name one with {Parameter('actual', ...)}"
    )


def get_actual_name(frame: pd.DataFrame, column: Hashable) -> str:
    """Return the name of the actual. The reader calls a file's y or target its close."""
    headings = (heading for heading, x in frame.attrs.get("headings", {}).items() if x == column)
    return next((x for x in headings if x.casefold() in GENERIC_TARGET_HEADINGS), str(column))
