"""Numbers as people write them: "$1,204.50", "1.204,5 €", "73.4K", "null"."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from btpinball.core.synonyms import CURRENCY_CODES
from btpinball.core.table import (
    SAMPLE_SIZE,
    Column,
    Mask,
    convert_to_arrow,
    is_formula_text,
    match_pattern,
    try_cast,
)

# Every pattern here is valid both for `re` and for Arrow's RE2.
OTHER_MARK = {".": ",", ",": "."}
# The last alternative is a spreadsheet error in any language: #N/A, #DIV/0!, #WERT!.
MISSING = r"(?i:|-+|–|—|\.|n/?a|n\.a\.|n/?d|<na>|nan|null|none|#[^#\d\s].*)"
SPACE = "[ \t\xa0\u2009\u202f]"
# Ł is the £ of a Windows-1252 file that was detected as Windows-1250.
CURRENCY_SIGN = "(?:[A-Z]{0,2}\\$|[Ł¢-¥₠-⃀￥])"
CURRENCY_NAME = rf"(?:{'|'.join(CURRENCY_CODES.split())}|zł|kr\.?|Kč|Rs\.?|руб\.?|元|円|p)"
DIGIT_GAP = "[ '’\xa0\u2009\u202f]"
EXPONENTS = {"[Kk]": 3, "万": 4, r"M|Mio\.?": 6, "[亿億]": 8, r"B|Mrd\.?": 9}
MULTIPLIER = f"(?:{'|'.join(EXPONENTS)})"
# From any spelling to Arrow's. An exponent, unlike a product, gives the nearest float.
REWRITES = {
    rf"{CURRENCY_SIGN}|{CURRENCY_NAME}|{SPACE}|['’%)]": "",
    r"^[(−]": "-",
    r"^(.*)-$": r"-\1",
} | {f"(?:{suffix})$": f"e{exponent}" for suffix, exponent in EXPONENTS.items()}


def build_number_pattern(mark: str) -> str:
    # Indian numbers group all but their last three digits in twos.
    groups = (
        rf"(?:{group}\d{{3}})+|(?:{group}\d\d)+{group}\d{{3}}"
        for group in (f"[{OTHER_MARK[mark]}]", DIGIT_GAP)
    )
    digits = rf"(?:(?:\d+|[1-9]\d?\d?(?:{'|'.join(groups)}))(?:[{mark}]\d*)?|[{mark}]\d+)"
    # A name needs a space after it, or a symbol such as BTC1 would be a number.
    prefix = f"(?:{CURRENCY_SIGN}{SPACE}*|{CURRENCY_NAME}{SPACE}+)"
    scale = rf"(?:[eE][-+]?\d+|{SPACE}?(?:{MULTIPLIER}|%))?"
    amount = f"{digits}{scale}(?:{SPACE}?(?:{CURRENCY_SIGN}|{CURRENCY_NAME}))?"
    unsigned = f"{prefix}?{amount}"
    return rf"^(?:[-+−]?{unsigned}|{prefix}[-−]{amount}|\({unsigned}\)|{digits}-)$"


NUMBER_PATTERNS = {mark: build_number_pattern(mark) for mark in OTHER_MARK}
# Compiling a full pattern takes longer than matching thousands of cells with one of these.
GROUPED_PATTERNS = {
    mark: rf"^-?(?:\d+|[1-9]\d?\d?(?:[{other}]\d\d\d)+)(?:[{mark}]\d+)?$"
    for mark, other in OTHER_MARK.items()
}
NUMBER_REGEXES = {mark: re.compile(x, re.ASCII) for mark, x in NUMBER_PATTERNS.items()}
MISSING_REGEX = re.compile(MISSING)


@dataclass
class Numbers:
    """A column's numbers, with NaN where a cell is missing or invalid.

    `is_invalid` marks the cells of text. It may be None if there are none.
    """

    values: NDArray[np.float64]
    is_invalid: Mask | None = None
    has_affixes: bool = False  # such as a currency, a multiplier or a percent sign


def is_missing(text: str) -> bool:
    return bool(MISSING_REGEX.fullmatch(text.strip()))


@lru_cache(maxsize=1024)  # Finding a file's header tests the same cells several times.
def is_number(text: str, marks: str = ".,") -> bool:
    """Return whether `text` is a number under one of the decimal `marks`."""
    text = text.strip()
    return bool(NUMBER_REGEXES[marks[0]].match(text) or NUMBER_REGEXES[marks[-1]].match(text))


def is_numeric(column: Column) -> bool:
    """Return whether `column` has values, and is not mostly text."""
    return not is_mostly_text(column) and bool(column.sample)


def has_fractions(column: Column) -> bool:
    """Return whether `column` has a number such as 12.5, which is no name and no time of day."""
    return any(re.search(r"[1-9]\d*[.,]\d*[1-9]", x) and is_number(x) for x in column.sample)


def is_mostly_text(column: Column) -> bool:
    """Return whether `column` holds timestamps, or more text than numbers and formulas."""
    if column.dtype_kind in "fiub" or not column.is_text:
        return isinstance(column.values, pd.DatetimeIndex)
    others = [text for text in column.sample if not (is_number(text) or is_formula_text(text))]
    return sum(not is_missing(text) for text in others) > len(column.sample) - len(others)


def find_required_mark(text: str) -> str | None:
    """Return the decimal mark under which `text` is a number, unless both or neither fit."""
    marks = [mark for mark, regex in NUMBER_REGEXES.items() if regex.match(text)]
    return marks[0] if len(marks) == 1 else None


def detect_decimal_mark(columns: Iterable[Column], *, reads_all_rows: bool) -> str | None:
    """Return the decimal mark that `columns` require, or None where every cell reads both ways."""
    text_columns = [column for column in columns if column.is_text]
    for size in (3, SAMPLE_SIZE):
        texts = (text for column in text_columns for text in column.sample[:size])
        if votes := [*filter(None, map(find_required_mark, texts))]:
            return max(votes, key=votes.count)
    for column in text_columns if reads_all_rows else ():
        for chunk in convert_to_arrow(column.values).chunks:
            marked = chunk.filter(pc.match_substring_regex(chunk, "[.,]")).unique()
            marks = (find_required_mark(text.strip()) for text in marked.to_pylist())
            if mark := next(filter(None, marks), None):
                return mark
    return None


def parse_numbers(column: Column, mark: str) -> Numbers:
    """Parse `column`, whose decimal mark is `mark`."""
    if isinstance(column.values, np.ndarray):
        return Numbers(column.values.astype(np.float64, copy=False))
    if mark == "." and column.is_text and (plain := try_cast(column.values, pa.float64())):
        return Numbers(np.asarray(plain))
    texts, is_invalid = convert_to_arrow(column.values), None
    if not match_pattern(texts, GROUPED_PATTERNS[mark]).all():
        texts = pc.utf8_trim_whitespace(texts)
        is_valid = match_pattern(texts, NUMBER_PATTERNS[mark])
        is_invalid = ~is_valid
        if is_invalid.any():
            others = texts.filter(is_invalid).fill_null("")
            is_invalid[~is_valid] = ~match_pattern(others, f"^{MISSING}$")
            texts = pc.if_else(is_valid, texts, None)
    texts = pc.replace_substring(texts, OTHER_MARK[mark], "")
    if mark == ",":
        texts = pc.replace_substring(texts, ",", ".")
    rewrites, has_affixes = iter(REWRITES.items()), False
    while (parsed := try_cast(texts, pa.float64())) is None:
        texts, has_affixes = pc.replace_substring_regex(texts, *next(rewrites)), True
    return Numbers(np.asarray(parsed), is_invalid, has_affixes)
