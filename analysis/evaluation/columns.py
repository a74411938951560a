"""Which columns of a table hold the forecasts and the shortfalls."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real

from btpinball.core.columns import format_names, get_role
from btpinball.core.errors import DataError, DataWarning, Parameter, ParameterError, issue_warning
from btpinball.core.roles import FORECAST_NAME
from btpinball.scoring.evaluation.table import normalize_quantile, sort_by_quantile

type ColumnsByQuantile = Mapping[float, Hashable]
type ColumnsByModel = Mapping[str, ColumnsByQuantile]
type ModelQuantile = tuple[str, float]

BUILT_IN = "built-in"
DEFAULT_MODEL = "model"
DEFAULT_QUANTILES = (0.05, 0.95)
_NUMBER = r"(?P<number>\d+(?:\.\d+)?)"
_FRACTION = r"(?P<number>0\.\d+)"
_PREFIX = r"(?:(?P<model>.+?)[-_ .])?"
_INTERVAL_PATTERNS = [
    re.compile(rf"{_PREFIX}(?P<side>lo|hi)-{_NUMBER}"),  # Nixtla's level, in percent
    re.compile(rf"{_PREFIX}{_FRACTION}_(?P<side>lower|upper)"),  # sktime's level
]
_MEDIAN_PATTERN = re.compile(r"(?P<model>.+)-median")
_FRACTION_PATTERN = re.compile(rf"{_PREFIX}{_FRACTION}")
_QUANTILE_PATTERN = re.compile(rf"{_PREFIX}(?:quantile|ql|q|p)[-_]?{_NUMBER}", re.I)
_SHORTFALL_PATTERN = re.compile(rf"{_PREFIX}(?:es|cvar)[-_]?{_NUMBER}", re.I)
# Names of bounds that `FORECAST_NAME` does not match.
_BOUND_PATTERN = re.compile(r"(?i)(?<![a-z])(?:lo|hi|lwr|upr|percentile)(?![a-z])|^0\.\d")


def select_columns(
    names: Sequence[Hashable],
    actual: Hashable,
    forecasts: ColumnsByModel | None,
    shortfalls: ColumnsByModel,
    baseline: ColumnsByQuantile,
) -> tuple[ColumnsByModel, ColumnsByModel]:
    """Return the forecast and shortfall columns that were given, or else those among `names`."""
    if forecasts is None:
        given = {actual, *baseline.values(), *(x for y in shortfalls.values() for x in y.values())}
        names = [name for name in names if name not in given]
        forecasts = find_quantile_columns(names)
        shortfalls = shortfalls or _find_shortfall_columns(names, forecasts)
        scored = {x for y in [*forecasts.values(), *shortfalls.values()] for x in y.values()}
        hint = t"name each column's quantile, as in {Parameter('forecasts', {0.05: ...})}"
        # A model's own name heads its point forecast.
        unscored = [
            x for x in names if x not in {*scored, *forecasts} and _is_forecast_like(str(x))
        ]
        is_close = get_role(str(actual)) in ("close", "adjusted_close")
        if not forecasts and (unscored or not is_close):
            raise DataError(
                t"no quantile forecast of {actual!r} was recognized among the columns "
                t"({format_names(names) or 'none'}): {hint}",
                f", where the column {BUILT_IN!r} is the built-in forecast" * is_close,
            )
        if unscored:
            message = t"columns that may be forecasts are not scored ({format_names(unscored)}): "
            issue_warning(DataWarning(message, hint))
        if not forecasts:
            quantiles = {*DEFAULT_QUANTILES, *baseline}.union(*shortfalls.values())
            forecasts = {BUILT_IN: dict.fromkeys(sorted(quantiles), BUILT_IN)}
    if len(forecasts) == len(shortfalls) == 1:  # one model's shortfall needs no name
        shortfalls = dict(zip(forecasts, shortfalls.values(), strict=True))
    for model, columns in shortfalls.items():
        if unmatched := columns.keys() - forecasts.get(model, {}).keys():
            raise ParameterError(
                t"the shortfall of {model} at {min(unmatched):g} needs the forecast of that "
                t"quantile too: add it to {Parameter('forecasts')}"
            )
    return forecasts, shortfalls


def has_forecast_columns(names: Sequence[Hashable]) -> bool:
    return any(_is_forecast_like(str(name)) or _parse_column_name(str(name)) for name in names)


def find_quantile_columns(names: Sequence[Hashable]) -> dict[str, dict[float, Hashable]]:
    """Recognize quantile columns by their names.

    >>> find_quantile_columns(["y", "ETS", "ETS-lo-90", "0.1", "q975", "lgbm_q05"])
    {'ETS': {0.05: 'ETS-lo-90'}, 'model': {0.1: '0.1', 0.975: 'q975'}, 'lgbm': {0.05: 'lgbm_q05'}}
    """
    parsed = {name: x for name in names if (x := _parse_column_name(str(name)))}
    known = set(parsed.values())
    if ambiguous := [name for name, x in parsed.items() if _is_ambiguous(str(name), *x, known)]:
        raise DataError(
            t"the names {format_names(ambiguous)} may be percentiles, deciles or quartiles: use "
            t"names such as q05 and q90, or give each column's quantile, as in "
            t"{Parameter('forecasts', {0.1: str(ambiguous[0])})}"
        )
    numbers = {
        name: match["number"]
        for name in parsed
        if (match := _QUANTILE_PATTERN.fullmatch(str(name)))
    }
    in_percent = {parsed[name][0] for name, x in numbers.items() if x[:2] not in ("0.", "1.", "0")}
    if mixed := [x for x in numbers if numbers[x][:2] == "0." and parsed[x][0] in in_percent]:
        raise DataError(
            t"the names {format_names(mixed)} may be fractions, or percentiles as the others are: "
            t"give each column's quantile with {Parameter('forecasts', ...)}"
        )
    # One fraction after a name may be an indicator's setting, as in PSAR_0.02.
    counts = Counter(model for model, _ in parsed.values())
    return _group_by_model(
        {
            name: (model, quantile)
            for name, (model, quantile) in parsed.items()
            if counts[model] > 1 or not _is_named_fraction(str(name))
        }
    )


def _find_shortfall_columns(
    names: Sequence[Hashable], forecasts: ColumnsByModel
) -> dict[str, dict[float, Hashable]]:
    """Recognize shortfall columns, such as garch_es025, that have a quantile column too."""
    matches = {name: _SHORTFALL_PATTERN.fullmatch(str(name)) for name in names}
    parsed = {name: _parse_percentile(match) for name, match in matches.items() if match}
    return _group_by_model({k: x for k, x in parsed.items() if x[1] in forecasts.get(x[0], {})})


def _is_forecast_like(name: str) -> bool:
    is_parsed = _parse_column_name(name) or _SHORTFALL_PATTERN.fullmatch(name)
    is_duplicate = name.endswith(("-lo-0", "-hi-0", "-median"))
    return (
        bool(is_parsed or FORECAST_NAME.search(name) or _BOUND_PATTERN.search(name))
        and not is_duplicate
    )


def _is_named_fraction(name: str) -> bool:
    match = _FRACTION_PATTERN.fullmatch(name)
    return bool(match and match["model"] and not _QUANTILE_PATTERN.fullmatch(name))


def _is_ambiguous(name: str, model: str, quantile: float, known: set[ModelQuantile]) -> bool:
    """Return whether `name` ends in one digit, with no column such as q95 to show that q5 is 5%."""
    match = _QUANTILE_PATTERN.fullmatch(name)
    is_digit = match is not None and len(match["number"]) == 1 and quantile > 0
    return is_digit and (model, round(1 - quantile, 14)) not in known


def _parse_column_name(name: str) -> ModelQuantile | None:
    for pattern, full_level in zip(_INTERVAL_PATTERNS, (100, 1), strict=True):
        if match := pattern.fullmatch(name):
            sign = 1 if match["side"] in ("hi", "upper") else -1
            quantile = 0.5 + sign * float(match["number"]) / full_level / 2
            return match["model"] or DEFAULT_MODEL, round(quantile, 14)
    if match := _MEDIAN_PATTERN.fullmatch(name):
        return match["model"], 0.5
    match = _QUANTILE_PATTERN.fullmatch(name) or _FRACTION_PATTERN.fullmatch(name)
    return _parse_percentile(match) if match else None


def _parse_percentile(match: re.Match[str]) -> ModelQuantile:
    """Read 0.05, 5 and 05 as 0.05, 2.5 and 025 as 0.025, and 100 and 1.0 as the maximum."""
    text = match["number"]
    scale = 1 if text.startswith("0.") else 100 if "." in text else 10 ** max(len(text), 2)
    quantile = 1 if text in ("100", "1.0") else round(float(text) / scale, 14)
    return match["model"] or DEFAULT_MODEL, quantile


def _group_by_model(parsed: Mapping[Hashable, ModelQuantile]) -> dict[str, dict[float, Hashable]]:
    models: dict[str, dict[float, Hashable]] = {}
    for name, (model, quantile) in parsed.items():
        if 0 < quantile < 1:
            first = models.setdefault(model, {}).setdefault(normalize_quantile(quantile), name)
            if first != name and quantile != 0.5:  # lo-0, hi-0 and median are one forecast
                raise DataError(
                    t"columns {first!r} and {name!r} both read as quantile {quantile:g}: "
                    t"name the columns with {Parameter('forecasts', ...)}"
                )
    return {model: dict(sorted(columns.items())) for model, columns in models.items()}


def check_columns_by_quantile(name: str, given: object) -> dict[float, Hashable]:
    """Validate a `{quantile: column}` argument, and sort it by quantile."""
    if not isinstance(given, Mapping) or not all(isinstance(x, str | Real) for x in given.values()):
        raise TypeError(f"{name} must map quantiles to column names, as in {{0.05: 'q05'}}")
    return sort_by_quantile(name, list(given), list(given.values()))


def check_columns_by_model(name: str, given: object) -> dict[str, dict[float, Hashable]]:
    """Validate a `{model: {quantile: column}}` argument. `{quantile: column}` is one model."""
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a mapping, as in {{'garch': {{0.05: 'q05'}}}}")
    if all(isinstance(key, Real) and not isinstance(given[key], Mapping) for key in given):
        given = {DEFAULT_MODEL: given}
    return {str(model): check_columns_by_quantile(name, x) for model, x in given.items()}
