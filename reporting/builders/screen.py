"""The report of a screen's table."""

from functools import partial

import numpy as np
import pandas as pd

from btpinball.reporting.builders.tables import (
    ColumnFormat,
    build_table,
    format_count,
    format_losses,
)
from btpinball.reporting.palette import BLUE
from btpinball.reporting.specification import Cell, DotPlot, DotSeries, Report, Section, Statistic
from btpinball.scoring.rank import HIGH_RANK, LOW_RANK

MAX_PLOTTED_SYMBOLS = 40
COLUMN_FORMATS: dict[str, ColumnFormat] = {
    "symbol": ("symbol", None),
    "rank": ("rank", ".0%"),
    "loss": ("loss", partial(format_losses, is_relative=True)),
    "miss_side": ("closes against opens", None),
    "last_time": ("last bar", None),
    "bar_count": ("bars", ",.0f"),
    "message": ("note", None),
}


def build_screen_report(screen: pd.DataFrame) -> Report:
    length, quantile, history = (screen.attrs[x] for x in ("length", "quantile", "history"))
    ranks = screen["rank"][screen["status"] == "ok"]
    rows = screen.reset_index(names="symbol")
    has_notes = rows["message"].fillna("").any()
    table = build_table(rows if has_notes else rows.drop(columns="message"), COLUMN_FORMATS)
    table.headings.insert(3, "recent loss")
    for row, (_, symbol) in zip(table.rows, screen.iterrows(), strict=False):
        row[1].status = "bad" if symbol["status"] == "ok" and symbol["rank"] > HIGH_RANK else None
        row.insert(3, Cell("", sparkline=np.array(symbol["recent_loss"], dtype=float)))
    description = (
        "The rank places each symbol's latest loss in its own history, so a high rank means that "
        "the symbol is turbulent by its own standard. Select a heading to sort."
    )
    high_count, low_count = (ranks > HIGH_RANK).sum(), (ranks < LOW_RANK).sum()
    return Report(
        f"Screen of {format_count(len(screen), 'symbol')}",
        f"The relative QuantileLoss ({length}, {quantile:g}), ranked among {history:,} bars",
        [
            Section("", description, [table]),
            Section("", "", [_build_rank_plot(ranks)] if len(ranks) else []),
        ],
        [
            Statistic("high loss", f"{high_count:,}", f"rank above {HIGH_RANK:.0%}"),
            Statistic("ordinary", f"{len(ranks) - high_count - low_count:,}", "rank in between"),
            Statistic("low loss", f"{low_count:,}", f"rank below {LOW_RANK:.0%}"),
            Statistic("not counted", f"{len(screen) - len(ranks):,}", "stale, short or unreadable"),
        ],
    )


def _build_rank_plot(ranks: pd.Series[float]) -> DotPlot:
    highest = ranks.nlargest(MAX_PLOTTED_SYMBOLS)
    ranges = np.full(len(highest), LOW_RANK), np.full(len(highest), HIGH_RANK)
    return DotPlot(
        f"The {len(highest)} highest ranks" if len(highest) < len(ranks) else "Ranks",
        [str(symbol) for symbol in highest.index],
        [DotSeries("latest rank", np.asarray(highest, np.float64), BLUE, ranges)],
        axis_label="",
        guide=0.5,
        is_percent=True,
        range_label="ordinary",
        limits=(-0.02, 1.02),
    )
