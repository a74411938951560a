"""Which column of a table has which role. The options decide first, and then the column names."""

import re
from collections.abc import Sequence

from btpinball.core.columns import (
    BAR_COLUMNS,
    PRICE_COLUMNS,
    format_names,
    get_role,
    match_name,
    match_roles,
    normalize_name,
)
from btpinball.core.errors import DataError, Parameter, ParameterError
from btpinball.core.numbers import has_fractions, is_numeric
from btpinball.core.read_options import HEADER_SYMBOLS, Options, suggest_column
from btpinball.core.synonyms import IDENTIFIER_NAMES, TRADE_NAMES
from btpinball.core.table import Column
from btpinball.core.times.columns import find_date_column, find_time_column

type Roles = dict[str, Column]

TRADE_KEYS = set(TRADE_NAMES.split())
# P10 and VAR are not matched in capitals, in which they may be tickers.
FORECAST_NAME = re.compile(
    r"(?i:forecast|predict|quantil|yhat|[-_](?:lo|hi)[-_]\d|\bpred(?:s?\b|_)|_preds?\b"
    r"|prognos|progno[zs]a|pr[eé]vis|pron[oó]stic|прогноз|预测|予測)"
    r"|(?i:(?<![a-z])(?:lower|upper|(?:q|var)[ _]?\d))"
    r"|(?:^|_q?)0?\.\d+$|^\d+(?:\.\d+)?%$|^p\d+$|VaR"
)
# AAPL, BRK.B, ^GSPC, EURUSD=X, 7203, "IBM US Equity", and short ones in lower case.
TICKER = re.compile(r"[A-Z0-9^][A-Z0-9.=/:&_^-]*(?: .*)?|[a-z]{1,5}(?:[.-][a-z]{1,4})?")
# The synonyms of a role that may also be a ticker or a company, such as C, LOW, NAV and Target.
AMBIGUOUS_NAME = re.compile(r"[A-Z]{1,4}|[ohlcvt]|Target")
TRADES_MESSAGE = "the rows look like a list of trades or ticks, not bars: aggregate them into bars"


def assign_roles(columns: Sequence[Column], options: Options) -> Roles:
    """Map "date", "close" and any other role that is present to its column.

    Where `options.actual` replaces a missing close, that column is also under "actual".
    """
    roles = find_label_roles(columns, options)
    if "date" not in roles:
        raise DataError(
            t"no column of dates among {format_columns(columns)}: name one with "
            t"{suggest_column('date')}",
            "" if columns and columns[0].lines else ", or give the frame a DatetimeIndex",
        )
    if any(column.header for column in columns):
        assign_prices(columns, roles, options)
        _check_trade_list(columns, roles, options)
        if "close" not in roles:
            roles["close"] = _find_only_close(columns, roles, options)
    elif "close" not in roles:
        _assign_by_position(columns, roles)
    return roles


def find_label_roles(columns: Sequence[Column], options: Options) -> Roles:
    """Return the roles that `options` names, and the date, the time of day and the symbol."""
    roles = find_named_columns(columns, options)
    others = get_unassigned(columns, roles)
    if "date" not in roles:
        fallback = others[0] if options.date_format and others else None
        if date := find_date_column(others) or fallback:
            roles["date"] = date
    if "date" in roles and "time" not in roles:
        candidates = [x for x in columns if x is roles["date"] or x not in roles.values()]
        if time := find_time_column(candidates, roles["date"]):
            roles["time"] = time
    is_symbol_stated = "symbol" in roles or options.symbol_layout is not None
    if not is_symbol_stated and (symbol := _find_symbol_column(columns, roles)):
        roles["symbol"] = symbol
    return roles


def _find_symbol_column(columns: Sequence[Column], roles: Roles) -> Column | None:
    """Return the column that is named as the symbols, or else an unnamed index of text."""
    others = get_unassigned(columns, roles)
    named = [x for x in others if get_role(x.header) == "symbol" and _is_label(x)]
    if named:
        return named[match_roles([column.header for column in named])["symbol"][0]]
    # pandas writes the keys of `concat` with no name, before or after the dates.
    has_header = any(column.header for column in columns)
    keys = columns[: 1 + has_header] if "date" in roles else []
    return next((x for x in others[:1] if x in keys and not (x.header or is_numeric(x))), None)


def get_unassigned(columns: Sequence[Column], roles: Roles) -> list[Column]:
    assigned = set(roles.values())
    return [column for column in columns if column not in assigned]


def find_named_columns(columns: Sequence[Column], options: Options) -> Roles:
    """Return the roles that the option `columns` gives."""
    roles = {role: _find_column(columns, role, x) for role, x in options.column_names.items()}
    if len(set(roles.values())) < len(roles):
        raise ParameterError(
            t"{Parameter('columns')} gives one column two roles: {options.column_names}"
        )
    return roles


def _find_column(columns: Sequence[Column], role: str, name: str) -> Column:
    by_name = {f"column {number}": x for number, x in enumerate(columns, 1) if x.header}
    by_name |= {column.name: column for column in columns}
    matches = match_name(name, by_name) or [
        other for other in by_name if normalize_name(other) == normalize_name(name)
    ]
    if len(matches) != 1:
        raise DataError(
            t"{name!r} is not one of the columns {format_columns(columns)}: pass one in "
            t"{suggest_column(role)}"
        )
    return by_name[matches[0]]


def format_columns(columns: Sequence[Column]) -> str:
    return format_names(column.name for column in columns) or "no columns"


def assign_prices(columns: Sequence[Column], roles: Roles, options: Options) -> None:
    """Add to `roles` the prices and the volume that the column names state."""
    others = [x for x in get_unassigned(columns, roles) if x.header]
    if not has_price_names(_exclude_labels(columns, roles)):
        others = list(filter(_is_label, others))
    matched = match_roles([column.header for column in others])
    found = {role: [others[index] for index in indexes] for role, indexes in matched.items()}
    if "close" not in roles and options.actual is not None:
        closes = [x for x in found.get("close", []) if get_role(x.header) != "actual"]
        by_name = {column.name: column for column in get_unassigned(columns, roles)}
        if not closes and (actuals := match_name(options.actual, by_name)):
            roles["close"] = roles["actual"] = by_name[actuals[0]]
    for role in BAR_COLUMNS:
        if role not in roles and (candidates := get_unassigned(found.get(role, []), roles)):
            roles[role] = candidates[0]
            if role in PRICE_COLUMNS or _has_repeated_close(columns, roles):
                _check_repeats(role, candidates)


def _check_trade_list(columns: Sequence[Column], roles: Roles, options: Options) -> None:
    is_close_named = "close" in options.column_names or "actual" in roles
    if not is_close_named and "high" not in roles and _is_trade_list(columns):
        raise DataError(
            t"{TRADES_MESSAGE}, or pass {suggest_column('close')} to read each row as a bar"
        )


def has_price_names(columns: Sequence[Column]) -> bool:
    """Return whether the names of `columns`, which exclude the dates, are those of one symbol.

    Among tickers, C, O, LOW and NAV name no price.
    """
    names = [column.header for column in columns]
    roles = {role: indexes[0] for role, indexes in match_roles(names).items()}
    prices = [names[roles[role]] for role in PRICE_COLUMNS if role in roles]
    if not prices:
        return False
    if not all(map(AMBIGUOUS_NAME.fullmatch, prices)) or is_other_kind(columns):
        return True
    has_range = roles.keys() >= {"high", "low"} and abs(roles["high"] - roles["low"]) == 1
    if has_range and len(prices) == len(PRICE_COLUMNS):
        return True
    bar_indexes = {roles[role] for role in BAR_COLUMNS if role in roles}
    others = [x for i, x in enumerate(columns) if i not in bar_indexes and _is_price(x)]
    if not others:  # only single capitals, as in "C, V", leave any doubt
        return has_range or len(bar_indexes) == 1 or any(len(x) > 1 or x.islower() for x in prices)
    is_abbreviation = "close" in roles and len(prices[-1]) > 1 and prices[-1].isupper()
    return is_abbreviation and not any(TICKER.fullmatch(column.header) for column in others)


def find_close_candidates(columns: Sequence[Column], roles: Roles) -> list[Column]:
    """Return the numeric columns that may each be a close, in a table that names no price."""
    others = get_unassigned(columns, roles)
    if has_price_names(_exclude_labels(columns, roles)) or is_other_kind(columns):
        return []
    # A first column with no name numbers the rows.
    closes = [x for x in others if (x.header or x is not columns[0]) and _is_price(x)]
    # Beside one volume or symbol, several columns are prices with unknown names.
    has_volume = any(get_role(x.header) == "volume" and _is_label(x) for x in columns)
    return [] if len(closes) > 1 and (has_volume or "symbol" in roles) else closes


def _exclude_labels(columns: Sequence[Column], roles: Roles) -> list[Column]:
    labels = {roles.get(role) for role in ("date", "time", "symbol")}
    return [column for column in columns if column.header and column not in labels]


def _is_price(column: Column) -> bool:
    return not _is_label(column) and is_numeric(column)


def _is_label(column: Column) -> bool:
    """Return whether `column` has a role other than a price. V, SYM and Stock may hold prices."""
    if (role := get_role(column.header)) not in ("date", "time", "symbol", "volume"):
        return False
    if normalize_name(column.header) in IDENTIFIER_NAMES:
        return True
    is_ticker = len(column.header) <= 3 and column.header.isupper() and is_numeric(column)
    return not (is_ticker or (role != "volume" and has_fractions(column)))


def is_other_kind(columns: Sequence[Column]) -> bool:
    """Return whether the names are those of forecasts, quotes or trades, and not symbols."""
    return (
        any(FORECAST_NAME.search(column.header) for column in columns)
        or {"bid", "ask"} <= {normalize_name(column.header) for column in columns}
        or _is_trade_list(columns)
    )


def _is_trade_list(columns: Sequence[Column]) -> bool:
    keys = {normalize_name(column.header) for column in columns}
    return "close" not in keys and len(keys & TRADE_KEYS) > 1


def _has_repeated_close(columns: Sequence[Column], roles: Roles) -> bool:
    return "close" in roles and [x.header for x in columns].count(roles["close"].header) > 1


def _check_repeats(role: str, columns: Sequence[Column]) -> None:
    """Refuse several `columns` for one `role`, unless they hold the same values."""
    if any(not column.get_texts().equals(columns[0].get_texts()) for column in columns[1:]):
        raise DataError(
            t"{format_columns(columns)} hold different values for the {role}, as if for several "
            t"symbols: choose one with {suggest_column(role)}"
        )


def _assign_by_position(columns: Sequence[Column], roles: Roles) -> None:
    """Add to `roles` those of a table with no header: the prices follow the time."""
    following = get_unassigned(columns[columns.index(roles["date"]) + 1 :], roles)
    numeric = list(filter(is_numeric, following))
    if len(numeric) in (0, 2, 3):
        raise DataError(
            t"there is no header to name the close: pass {suggest_column('close')} with one of "
            t"{format_columns(columns)}, or aggregate the rows into bars if they are a list of "
            t"trades"
        )
    for role, column in zip(BAR_COLUMNS if numeric[1:] else ["close"], numeric, strict=False):
        roles.setdefault(role, column)


def _find_only_close(columns: Sequence[Column], roles: Roles, options: Options) -> Column:
    """Return the only numeric column. Otherwise say why the table has no close."""
    names, parameter = format_columns(columns), suggest_column("close")
    if options.actual is not None:
        raise DataError(
            t"{options.actual!r} is not one of the columns {names}: pass one in "
            t"{Parameter('actual', ...)}"
        )
    if len(candidates := find_close_candidates(columns, roles)) == 1:
        return candidates[0]
    if forecasts := [column for column in columns if FORECAST_NAME.search(column.header)]:
        raise DataError(
            t"there are forecasts ({format_columns(forecasts)}) and no close: name the column of "
            t"actual values with {Parameter('actual', ...)} to score them, or with {parameter}"
        )
    hints = [t"no close among {names}: pass {parameter}"]
    if candidates:
        header_symbols = Parameter("columns", {"symbol": HEADER_SYMBOLS})
        hints.append(t", or {header_symbols} if each column holds the closes of one symbol")
    if not names.isascii() and columns[0].lines:
        hints.append(t", or {Parameter('encoding', ...)} if the names are garbled")
    raise DataError(*hints)
