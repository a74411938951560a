"""Column roles: which column name of a file or a frame means the close, the date and so on."""

import keyword
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache

lazy import pandas as pd

from btpinball.core.errors import DataError, ParameterError
from btpinball.core.synonyms import CURRENCY_CODES, SYNONYMS
from btpinball.core.wording import format_list

PRICE_COLUMNS = ("open", "high", "low", "close")
BAR_COLUMNS = (*PRICE_COLUMNS, "volume")
_IGNORED_CHARACTERS = re.compile(r"^\d\. |\+(?!/)|[\s<>_./*$:,'\"()\[\]\u0300-\u036f\ufeff-]")
# A currency or a date format, as in "Close (USD)" and "Date (dd/mm/yy)", or the zone of a time.
_CURRENCIES = "|".join([*CURRENCY_CODES.split(), r"(?i:rs\.?)", "[$€£Ł¥₹元円手股株]"])
_UNIT_SUFFIX = re.compile(rf"[(\[](?:in )?(?:{_CURRENCIES}|(?i:[dmy/.-]{{6,10}}))[)\]]$")
_ZONE_SUFFIX = re.compile(r"[(\[][A-Z]{2,4}[)\]]$")
_ADJUSTED = r"(?:split|div(?:idend)?)?adj(?:usted|ustment)?"
_ADJUSTED_AFFIX = re.compile(f"^{_ADJUSTED}|{_ADJUSTED}$|[qh]fq$")
_INITIALS = frozenset("ohlcv")
# In a table with no open, these may be the bounds of a forecast.
_BOUND_NAMES = frozenset({"min", "max", "minimum", "maximum"})


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Remove case, accents, punctuation and numbering.

    >>> normalize_name("4. <Clôture>")
    'cloture'
    """
    return _IGNORED_CHARACTERS.sub("", unicodedata.normalize("NFKD", name.strip()).casefold())


# Each role's synonyms, with their ranks: the lowest is the most preferred.
_RANKS = {
    role: {normalize_name(synonym): rank for rank, synonym in enumerate(synonyms.split())}
    for role, synonyms in SYNONYMS.items()
}


@lru_cache(maxsize=4096)
def _rank_name(name: str) -> dict[str, tuple[int, bool]]:
    """Map each role that `name` can have to its rank, and whether a unit had to be removed."""
    text = unicodedata.normalize("NFKC", name.strip())
    without_unit = _UNIT_SUFFIX.sub("", text)
    if normalize_name(without_zone := _ZONE_SUFFIX.sub("", text)) in _RANKS["date"]:
        without_unit = without_zone
    keys = [(normalize_name(without_unit), True), (normalize_name(name), False)]
    if (price := _ADJUSTED_AFFIX.sub("", keys[0][0])) != keys[0][0] and price in _RANKS["close"]:
        keys.insert(0, ("adjusted", True))  # such as "Adj Price" or "close_split_adjusted"
    return {
        role: (ranks[key], has_unit)
        for key, has_unit in keys
        for role, ranks in _RANKS.items()
        if key in ranks
    }


def get_role(name: str) -> str | None:
    """Return the role that `name` has when no other column competes for it.

    >>> get_role("Schlusskurs"), get_role("Time (UTC)"), get_role("q05")
    ('close', 'date', None)
    """
    return next(iter(_rank_name(name)), None)


def match_roles(names: Sequence[Hashable]) -> Mapping[str, Sequence[int]]:
    """Map each role to the indexes of the names that match its most preferred synonym.

    The roles are "date", "time", "symbol", "adjusted_close", the other keys of `SYNONYMS` and those
    in `BAR_COLUMNS`. With no price, the adjusted close or else the actual becomes the close.

    >>> match_roles(["Time", "Last", "Close", "close"])
    {'date': [0], 'close': [2, 3]}
    >>> match_roles(["unique_id", "ds", "y"])
    {'date': [1], 'symbol': [0], 'close': [2]}
    """
    return _match_roles(*map(str, names))


@lru_cache(maxsize=64)  # The files of one directory usually have the same column names.
def _match_roles(*names: str) -> Mapping[str, Sequence[int]]:
    keys = set(map(normalize_name, names))
    initials = keys & _INITIALS
    # A lone initial other than "c" has no role: in a table of forecasts, "h" is the horizon.
    ignored = initials - {"c"} if len(initials) == 1 else set()
    if "open" not in map(get_role, names):
        ignored |= _BOUND_NAMES
    candidates = {
        index: _rank_name(name)
        for index, name in enumerate(names)
        if normalize_name(name) not in ignored
    }
    roles = {}
    for role in SYNONYMS:
        if ranks := {index: found[role] for index, found in candidates.items() if role in found}:
            best_rank = min(ranks.values())
            roles[role] = [index for index, rank in ranks.items() if rank == best_rank]
            for index in roles[role]:
                del candidates[index]
    actual = roles.pop("actual", None)
    if not roles.keys() & PRICE_COLUMNS and "adjusted_close" in roles:
        roles["close"] = roles.pop("adjusted_close")
    elif actual and _is_actual_the_close(names, roles, actual[0]):
        roles["close"] = actual
    return roles


def _is_actual_the_close(names: Sequence[str], roles: dict[str, list[int]], actual: int) -> bool:
    """Return whether the name at `actual` is the close, although others name prices."""
    if "close" not in roles:  # a low and a high may be the bounds of a forecast
        return not roles.keys() & {"open", "adjusted_close"}
    is_explicit = normalize_name(names[actual]) not in ("y", "target")
    is_close = "close" in normalize_name(names[roles["close"][0]])
    return is_explicit and not (is_close or roles.keys() & {"open", "high", "low"})


def convert_to_identifier(name: Hashable) -> str:
    """Return the Python identifier under which a feed exposes the column `name`.

    >>> convert_to_identifier("Adj Close"), convert_to_identifier(0.05)
    ('adj_close', 'line_0_05')
    """
    text = re.sub(r"\W+", "_", str(name).lower()).strip("_")
    return text if text.isidentifier() and not keyword.iskeyword(text) else f"line_{text}"


def format_names(names: Iterable[Hashable]) -> str:
    """Quote and list column names or symbols, for a message."""
    return format_list(map(repr, names), 40)


def match_name(name: str, candidates: Iterable[Hashable]) -> list[str]:
    """Return `name` if it is a candidate, or else those that differ only in case and padding."""
    names = [candidate for candidate in candidates if isinstance(candidate, str)]
    if name in names:
        return [name]
    return [other for other in names if other.strip().casefold() == name.strip().casefold()]


def find_column(frame: pd.DataFrame, name: str) -> str:
    """Return the column of `frame` that a user means by `name`, which may be its source name.

    >>> import pandas as pd
    >>> find_column(pd.DataFrame(columns=["close", "Q05"]), " q05")
    'Q05'
    """
    if not isinstance(name, str):
        raise TypeError(f"a column name must be a string, got {name!r}")
    source_names = frame.attrs.get("source_names", {})
    columns = {source: role for source, role in source_names.items() if role in frame}
    columns.update({column: column for column in frame.columns})
    matches = {columns[match] for match in match_name(name, columns)}
    if len(matches) != 1:
        cause = "several columns are called" if matches else "there is no column"
        raise ParameterError(f"{cause} {name!r}: choose from {format_names(frame.columns)}")
    return str(matches.pop())


def find_numeric_column(frame: pd.DataFrame, name: str) -> str:
    """Return the column that `find_column` finds, which must hold at least one number."""
    column = find_column(frame, name)
    if frame[column].dtype.kind not in "iuf":
        raise DataError(f"column {column!r} holds text, not numbers")
    if frame[column].isna().all():
        raise DataError(f"column {column!r} is empty")
    return column
