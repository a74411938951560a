"""Warnings and refusals of a symbol's bars, for splits that no column states."""

from btpinball.core.errors import DataError, DataWarning, Parameter, issue_warning
from btpinball.core.split_gaps import Gap, describe_gaps, find_gaps, format_gaps
from btpinball.data.adjustment import SymbolBars


def check_split_gaps(loaded: SymbolBars, rows: slice = slice(None)) -> None:
    """Refuse a backtest of `rows` across a gap of a whole ratio. Warn of other suspicious gaps."""
    labels = loaded.bars.index
    first, stop, _ = rows.indices(len(labels))
    gaps = [gap for gap in _find_gaps(loaded) if gap.row < stop]
    splits = [gap for gap in gaps if gap.is_whole and gap.row > first]
    if splits and loaded.gap_policy == "refuse":
        raise DataError(
            t"{loaded.symbol}: a price gap looks like a split ({format_gaps(labels, splits)}), "
            t"which would count as a real move: use adjusted prices, state it in an 'Adj Close' "
            t"or a 'Split Ratio' column, or pass {Parameter('adjust', False)} if the move is real"
        )
    if gaps:
        issue_warning(DataWarning(f"{loaded.symbol}: {describe_gaps(labels, gaps)}"))


def warn_of_split_gaps(loaded: SymbolBars) -> None:
    """Issue a `DataWarning` if any gap looks like a split."""
    if description := describe_split_gaps(loaded):
        issue_warning(DataWarning(f"{loaded.symbol}: {description}"))


def describe_split_gaps(loaded: SymbolBars) -> str | None:
    """Describe the gaps that look like splits, or return None if there are none."""
    gaps = _find_gaps(loaded)
    return describe_gaps(loaded.bars.index, gaps) if gaps else None


def _find_gaps(loaded: SymbolBars) -> list[Gap]:
    bars, names = loaded.bars, loaded.bars.columns.tolist()
    if loaded.gap_policy == "ignore" or "close" not in names:
        return []
    # Indexing one array is several times as fast as selecting the frame's columns.
    indexes = [names.index(name) for name in ("close", "open" if "open" in names else "close")]
    close, opens = bars.to_numpy().T[indexes].astype(float, copy=False)
    return find_gaps(close, opens)
