"""The report of a screen's table."""

from functools import partial

import numpy as np
import pandas as pd

from btpinball.core.wording import format_count, format_list
from btpinball.reporting.builders.tables import ColumnFormat, ColumnFormats, build_table
from btpinball.reporting.formatting import (
    format_numbers,
    format_percents,
    format_shares,
)
from btpinball.reporting.model import (
    Block,
    Callout,
    Cell,
    DotPlot,
    DotSeries,
    Report,
    Section,
    Status,
    TextColumn,
)
from btpinball.reporting.palette import BLUE, GRAY
from btpinball.scoring.rank import HIGH_RANK, LOW_RANK

MAX_PLOTTED_SYMBOLS = 40
MAX_SYMBOL_COUNT = 10_000
STATUSES: dict[str, Status] = {"stale": "caution", "short": "caution", "unreadable": "bad"}
STATUS_SUBJECTS = {
    "stale": "Stale, with no recent bar",
    "short": "Too short to rank",
    "unreadable": "Unreadable",
}
COLUMN_FORMATS: ColumnFormats = {
    "symbol": ColumnFormat("symbol"),
    "status": ColumnFormat("status", None, STATUSES.get),
    "rank": ColumnFormat("rank", partial(format_shares, decimals=0)),
    "previous_rank": ColumnFormat("previous rank", partial(format_shares, decimals=0)),
    "loss": ColumnFormat("loss", format_percents),
    "miss_side": ColumnFormat("misses"),
    "close": ColumnFormat("close", partial(format_numbers, digits=5)),
    "forecast_5": ColumnFormat("next 5%", partial(format_numbers, digits=5)),
    "forecast_95": ColumnFormat("next 95%", partial(format_numbers, digits=5)),
    "last_time": ColumnFormat("last bar"),
    "bar_count": ColumnFormat("bars", ",.0f", is_page_only=True),
}
CAPTION = (
    "Misses is the side of the open on which the recent closes mostly fell. The next close is "
    "forecast to lie between next 5% and next 95% on nine bars in ten."
)


def build_screen_report(screen: pd.DataFrame) -> Report:
    length, quantile, history = (screen.attrs[x] for x in ("length", "quantile", "history"))
    current = screen[screen["status"] == "ok"]
    table = build_table(
        screen.reset_index(names="symbol"),
        COLUMN_FORMATS,
        CAPTION,
        brief_row_count=MAX_SYMBOL_COUNT,
        max_row_count=MAX_SYMBOL_COUNT,
    )
    recent_losses = screen["recent_loss"].head(MAX_SYMBOL_COUNT)
    sparklines = [Cell("", sparkline=np.array(losses, dtype=float)) for losses in recent_losses]
    table.columns.insert(5, TextColumn("recent loss", sparklines, is_page_only=True))
    notes: list[Block] = [
        Callout(
            str(message), STATUSES.get(rows["status"].iloc[0], "caution"), format_list(rows.index)
        )
        for message, rows in screen.groupby("message", sort=False)
    ]
    description = (
        "The rank places each symbol's latest loss in its own history, so a high rank means that "
        "the symbol is turbulent by its own standard."
    )
    return Report(
        f"Screen of {format_count(len(screen), 'symbol')}",
        [
            f"the latest {length:,}-bar relative loss at quantile {quantile:g}, ranked among each "
            f"symbol's last {history:,} values"
        ],
        _build_findings(screen, current["rank"]),
        [
            Section("", description, [table]),
            Section("Notes", blocks=notes),
            Section("", build_graphics=lambda: [_build_rank_plot(current)] if len(current) else []),
        ],
    )


def _build_findings(screen: pd.DataFrame, ranks: pd.Series[float]) -> list[Callout]:
    findings = []
    for level, bound, symbols in [
        ("high", f"above {HIGH_RANK:.0%}", ranks.index[ranks > HIGH_RANK]),
        ("low", f"below {LOW_RANK:.0%}", ranks.index[ranks < LOW_RANK]),
    ]:
        if len(symbols):
            text = f"The loss is {level}, with a rank {bound}, for {format_list(symbols)}."
            findings.append(Callout(text))
    if len(ranks) and not findings:
        text = f"Every current symbol has an ordinary rank, from {LOW_RANK:.0%} to {HIGH_RANK:.0%}."
        findings.append(Callout(text))
    for name, status in STATUSES.items():
        if len(symbols := screen.index[screen["status"] == name]):
            findings.append(Callout(f"{format_list(symbols)}.", status, STATUS_SUBJECTS[name]))
    return findings


def _build_rank_plot(current: pd.DataFrame) -> DotPlot:
    highest = current.nlargest(MAX_PLOTTED_SYMBOLS, "rank")
    ranges = np.full(len(highest), LOW_RANK), np.full(len(highest), HIGH_RANK)
    return DotPlot(
        f"the {len(highest)} highest ranks" if len(highest) < len(current) else "ranks",
        [str(symbol) for symbol in highest.index],
        [
            DotSeries("latest", highest["rank"].to_numpy(float), BLUE, ranges),
            DotSeries("previous", highest["previous_rank"].to_numpy(float), GRAY, ranges),
        ],
        axis_label="",
        guide=0.5,
        is_percent=True,
        range_label="ordinary",
        limits=(-0.02, 1.02),
    )
