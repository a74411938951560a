"""The symbols in a table, which its header or a named column states. Values never add one."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from copy import copy
from itertools import accumulate

import numpy as np

from btpinball.core.columns import BAR_COLUMNS, get_role, match_name, match_roles, normalize_name
from btpinball.core.errors import DataError
from btpinball.core.numbers import is_mostly_text
from btpinball.core.read_options import HEADER_SYMBOLS, NO_SYMBOLS, Options
from btpinball.core.roles import (
    TICKER,
    find_close_candidates,
    find_label_roles,
    get_unassigned,
    has_price_names,
    is_other_kind,
)
from btpinball.core.table import Column, Integers, Row, Table, encode_texts
from btpinball.core.times.columns import find_time_column, holds_dates
from btpinball.data.parsing.layout import SYMBOL_LEVEL_NAMES
from btpinball.data.splicing import NO_SYMBOLS_OPTION, check_distinct_symbols
from btpinball.data.values import ParsedTable

type Groups = dict[str, list[Column]]

FIELD_ROLES = {*BAR_COLUMNS, "adjusted_close"}
NAME_SEPARATOR = re.compile(r"[._ :|,-]+")


def split_columns(table: Table, options: Options) -> Groups:
    """Map each symbol that the header names to its columns. The only key is "" if it names none."""
    columns = table.get_used_columns()
    for labels in table.label_rows:
        if groups := _split_by_label_row(table, labels):
            return groups
    if options.symbol_layout == HEADER_SYMBOLS:
        others = get_unassigned(columns, find_label_roles(columns, options))
        return _group_closes(table, [x for x in others if x.header and not is_mostly_text(x)])
    is_named = options.column_names.keys() & BAR_COLUMNS or options.actual
    if is_named or options.symbol_layout == NO_SYMBOLS or not any(table.header):
        return {"": columns}
    named = [column for column in columns if column.header and get_role(column.header) != "date"]
    if ("close" in match_roles(table.header) and has_price_names(named)) or is_other_kind(columns):
        return {"": columns}
    if groups := _split_by_affix(table):
        return groups
    closes = find_close_candidates(columns, find_label_roles(columns, options))
    names = [column.name for column in closes]
    if match_name(options.symbol or "", names):
        return _group_closes(table, closes)
    is_ticker = [x.isupper() if len(names) == 1 else bool(TICKER.fullmatch(x)) for x in names]
    is_ambiguous = all(get_role(name) in BAR_COLUMNS for name in names)  # such as C and O
    if 2 * sum(is_ticker) <= len(names) or is_ambiguous:
        return {"": columns}
    if len(closes) == 1:
        return {names[0]: columns}
    check_distinct_symbols(closes)
    return _group_closes(table, closes)


def _group_closes(table: Table, closes: list[Column]) -> Groups:
    """Make each of `closes` the close of the symbol that is its name."""
    symbols = {column: column.name for column in closes}
    fields = ["close" if column in symbols else column.header for column in table.columns]
    groups = _group_columns(table, fields, [symbols.get(x, "") for x in table.columns])
    return groups or {"": table.get_used_columns()}


def _split_by_label_row(table: Table, labels: Row) -> Groups:
    """Split a header of two levels. A spreadsheet merges the repeats in the upper one."""
    level_names = {x for x in labels if normalize_name(x) in SYMBOL_LEVEL_NAMES}
    # In a frame nothing is merged, and a column with no symbol has an empty label.
    filled_labels = _fill_forward(labels) if table.columns[0].lines else labels
    symbols = ["" if label in level_names else label for label in filled_labels]
    fields = [re.sub(r"(?<=\D)\.\d+$", "", name) for name in table.header]
    filled = zip(fields, _fill_forward(fields), labels, strict=True)
    fields = [field or (label and previous) for field, previous, label in filled]
    for index, (label, name) in enumerate(zip(labels, table.header, strict=True)):
        if get_role(label) == "date" and not (label.isupper() or name):
            fields[index], symbols[index] = label, ""  # reset_index leaves ("Date", "")
        elif label in level_names and get_role(name) != "date":
            fields[index] = ""  # the name of the other level, such as Price
    groups = _group_columns(table, fields, symbols)
    # In a file, a row with no level name may hold a title or units.
    return groups if level_names or len(groups) > 1 or not table.columns[0].lines else {}


def _fill_forward(row: Row) -> list[str]:
    return list(accumulate(row, lambda previous, cell: cell or previous, initial=""))[1:]


def _split_by_affix(table: Table) -> Groups:
    """Split column names such as "AAPL.Close" or "Close_AAPL"."""
    candidates = []
    for is_field_first in (False, True):
        fields, symbols = zip(*(_split_name(x, is_field_first) for x in table.header), strict=True)
        groups, counts = _group_columns(table, fields, symbols), Counter(symbols)
        # "Prev Close" on its own names no symbol.
        if len(groups) > 1 or any(x.isupper() or counts[x] > 2 for x in groups):
            candidates.append(groups)
    return max(candidates, key=len, default={})


def _split_name(name: str, is_field_first: bool) -> tuple[str, str]:
    """Return the longest field name at one end of `name`, and the symbol at the other.

    >>> _split_name("BRK.B Adj Close", is_field_first=False)
    ('Adj Close', 'BRK.B')
    """
    separators = [] if get_role(name) else NAME_SEPARATOR.finditer(name[:100])
    pairs = [(name[: match.start()], name[match.end() :]) for match in separators]
    for field, symbol in reversed(pairs) if is_field_first else (x[::-1] for x in pairs):
        if len(field) > 1 and get_role(field) in FIELD_ROLES:
            return field.strip("(')"), symbol.strip("(')")
    return name, ""


def _group_columns(table: Table, fields: Row, symbols: Row) -> Groups:
    """Group the columns by `symbols`, under the names `fields`. Each group needs a close."""
    indexes: dict[str, list[int]] = defaultdict(list)
    for index, symbol in enumerate(symbols):
        indexes[symbol].append(index)
    roles = {x: match_roles([fields[index] for index in own]) for x, own in indexes.items()}
    priced = [symbol for symbol in indexes if symbol and "close" in roles[symbol]]
    if not priced:
        return {}
    columns = list(map(_rename_column, table.columns, fields, strict=True))
    shared = [
        index
        for index, symbol in enumerate(symbols)
        if not symbol or ("close" not in roles[symbol] and "date" in roles[symbol])
    ]
    dated = [index for index in shared if holds_dates(columns[index])]
    if len(priced) > 1:
        # A price or a volume with no symbol may be that of any one of them, and so may text.
        time = dated and find_time_column([columns[i] for i in shared], columns[dated[0]])
        kept = {*dated, *(i for i in shared if columns[i] is time or _is_common(columns[i]))}
        shared = sorted(kept)
    blocks = _split_blocks(shared, dated, [indexes[symbol][0] for symbol in priced])
    groups = {}
    for symbol, block in zip(priced, blocks, strict=True):
        group = indexes[symbol] if "date" in roles[symbol] else block + indexes[symbol]
        groups[symbol] = Table([copy(columns[index]) for index in group]).get_used_columns()
    return groups


def _rename_column(column: Column, header: str) -> Column:
    renamed = copy(column)  # unlike `replace`, this keeps the cached values
    renamed.header = header
    return renamed


def _is_common(column: Column) -> bool:
    """Return whether `column`, which names no symbol, belongs to all the symbols of a table."""
    role = get_role(column.header)
    if role in ("date", "time") or column.is_index:
        return True
    return role not in FIELD_ROLES and bool(column.sample) and not is_mostly_text(column)


def _split_blocks(shared: list[int], dated: list[int], starts: list[int]) -> list[list[int]]:
    """Return the `shared` columns of each symbol, whose first columns are at `starts`.

    Where some of the `dated` columns lie between symbols, each symbol has only those of its block.
    """
    edges = [index for index in dated if starts[0] < index < starts[-1]]
    if not edges:
        return [shared] * len(starts)
    locate = bisect_right if dated[0] < starts[0] else bisect_left  # dates start or end a block
    blocks = defaultdict(list)
    for index in shared:
        blocks[locate(edges, index)].append(index)
    return [blocks[locate(edges, start)] for start in starts]


def split_rows(parsed: ParsedTable) -> dict[str, Integers]:
    """Map each symbol in the symbol column to its rows. The only key is "" if there is none."""
    rows = np.flatnonzero(parsed.is_bar)
    if "symbol" not in parsed.roles or not len(rows):
        return {"": rows}
    column = parsed.roles["symbol"]
    codes, names = encode_texts(column.get_texts(rows))
    if "" in names and len(names) > 1:
        is_empty = codes == names.index("")
        # A spreadsheet writes a symbol only in its first row. Elsewhere an empty cell is unknown.
        if is_empty[0] or (~is_empty[1:] & (np.diff(codes) == 0)).any():
            raise DataError(
                t"{column.describe_row(rows[is_empty][0])} has no symbol under {column.name!r}: "
                t"add it (pandas reads the ticker NA as missing), or pass {NO_SYMBOLS_OPTION} if "
                t"the rows are one series"
            )
        codes = codes[np.maximum.accumulate(np.where(is_empty, 0, np.arange(len(rows))))]
    ends = np.cumsum(np.bincount(codes, minlength=len(names)))
    groups = np.split(rows[np.argsort(codes, kind="stable")], ends[:-1])
    return {name: group for name, group in zip(names, groups, strict=True) if len(group)}
