"""The report of a `LossAnalysis`."""

from functools import partial
from itertools import cycle

import pandas as pd

from btpinball.analysis.loss import LossAnalysis
from btpinball.core.columns import PRICE_COLUMNS
from btpinball.reporting.builders import panels
from btpinball.reporting.builders.tables import ColumnFormat, ColumnFormats, build_table, link_rows
from btpinball.reporting.formatting import (
    describe_period,
    format_losses,
    format_numbers,
    format_p_values,
    format_percents,
)
from btpinball.reporting.model import Block, Callout, Curve, Report, Section, TextTable, TimeChart
from btpinball.reporting.palette import BLUE, DARK_GRAY, GREEN, PURPLE, SKY_BLUE, VERMILION

LOSS_COLORS = (BLUE, PURPLE, GREEN, VERMILION, SKY_BLUE, DARK_GRAY)  # The shading is orange.
LARGEST_LOSS_COUNT = 50
BRIEF_LOSS_COUNT = 5


def build_loss_report(analysis: LossAnalysis) -> Report:
    quantile, actual, predicted = analysis.losses.columns[0], analysis.actual, analysis.predicted
    meaning = "the forecast misses by more than usual"
    if (actual, predicted) == ("close", "open"):
        meaning = "the market is turbulent, and is no forecast of its direction"
    contributions = _build_bar_table(analysis, analysis.contributions)
    return Report(
        f"{analysis.name or 'Quantile loss'}: {predicted} as a forecast of {actual}",
        [describe_period(analysis.bars.index)],
        [*map(Callout, analysis.summary)],
        [
            Section(
                "",
                f"The rank places the loss among its last {analysis.history:,} values. A high rank "
                f"means that {meaning}.",
                build_graphics=lambda: [_build_timeline(analysis)],
            ),
            Section(
                f"The {analysis.length:,} bars that followed each rank",
                "Volatility is the typical size of one bar's return, and return is the whole "
                "change. Below a p of 0.05, a row differs from the rest by more than chance "
                "explains. The ATR rank does the same for the average true range over the price.",
                _build_outcome_tables(analysis.outcomes),
            ),
            Section(
                f"The largest of the last {analysis.length:,} losses at quantile {quantile:g}",
                "Their mean is the latest loss.",
                [contributions] if contributions.total_row_count else [],
            ),
            Section(
                "The largest losses of the whole history",
                f"Each is one bar's own loss at quantile {quantile:g}, with its share of the "
                f"{analysis.length:,} bars that end with it.",
                build_details=lambda: [_build_bar_table(analysis, _find_largest_losses(analysis))],
            ),
        ],
        analysis.warnings,
        loss_definition=f"“The loss” is the quantile (pinball) loss: how far {actual} was from "
        f"{predicted}, on average over the last {analysis.length:,} bars. It is not money lost.",
    )


def _build_timeline(analysis: LossAnalysis) -> TimeChart:
    unit = "price" if analysis.actual in PRICE_COLUMNS else analysis.actual
    price = panels.build_price_panel(unit, analysis.bars, analysis.actual)
    if analysis.predicted != "open":
        predicted = analysis.bars[analysis.predicted].to_numpy(float)
        price.layers.append(Curve(analysis.predicted, predicted, GREEN))
    loss, rank = panels.build_loss_panel(analysis.relative, unit), panels.build_rank_panel()
    ranked_loss = "relative loss" if analysis.is_rank_relative else f"loss in {unit} units"
    for quantile, color in zip(analysis.losses, cycle(LOSS_COLORS), strict=False):
        label = f"QuantileLoss ({analysis.length}, {quantile:g})"
        loss.layers.append(Curve(label, analysis.losses[quantile].to_numpy(), color))
        label = f"rank of the {ranked_loss} at {quantile:g}"
        rank.layers.append(Curve(label, analysis.ranks[quantile].to_numpy(), color))
    panels.add_high_rank_shading(price, rank, analysis.ranks.iloc[:, 0].to_numpy())
    band = panels.build_rank_band(list(analysis.band.to_numpy().T))
    if len(analysis.losses.columns) > 1:
        for layer in (band, price.layers[-1]):
            layer.label += f" (at {analysis.losses.columns[0]:g})"
    bar_losses, shares = analysis.bar_losses[["loss", "share"]].to_numpy().T
    loss.layers.append(band)
    panels.add_contributions(loss, bar_losses, shares)
    price.group = loss.group = rank.group = analysis.name
    return TimeChart(analysis.bars.index, [price, loss, rank])


def _build_outcome_tables(outcomes: pd.DataFrame) -> list[Block]:
    """Return one table, with the columns of the loss and then those of ATR."""
    rows = outcomes.copy()
    formats: ColumnFormats = {}
    for prefix, name in [("", "loss rank"), ("atr_", "ATR rank")]:
        if f"{prefix}count" in rows:
            marks = rows[f"{prefix}is_current"].items()
            rows[f"{prefix}range"] = [f"{label}{' ◀ now' * is_now}" for label, is_now in marks]
        formats |= {
            f"{prefix}range": ColumnFormat(name),
            f"{prefix}count": ColumnFormat("cases", ",.0f"),
            f"{prefix}volatility": ColumnFormat("volatility", format_percents),
            f"{prefix}volatility_p": ColumnFormat("its p", format_p_values, is_page_only=True),
            f"{prefix}return": ColumnFormat("return", format_percents),
            f"{prefix}return_p": ColumnFormat("its p", format_p_values, is_page_only=True),
        }
    return [build_table(rows, formats)] if len(rows) else []


def _find_largest_losses(analysis: LossAnalysis) -> pd.DataFrame:
    losses = analysis.bar_losses.reset_index(drop=True).nlargest(LARGEST_LOSS_COUNT, "loss")
    bars = analysis.bars.iloc[losses.index]
    values = {"actual": bars[analysis.actual].array, "predicted": bars[analysis.predicted].array}
    return losses.assign(**values).set_axis(bars.index)


def _build_bar_table(analysis: LossAnalysis, bars: pd.DataFrame) -> TextTable:
    rows = bars[bars["loss"] > 0].reset_index(names="time")
    formats = {
        "time": ColumnFormat("bar"),
        "loss": ColumnFormat("loss", partial(format_losses, is_relative=analysis.relative)),
        "share": ColumnFormat("share", ".0%"),
        "actual": ColumnFormat(analysis.actual, format_numbers),
        "predicted": ColumnFormat(analysis.predicted, format_numbers),
    }
    table = build_table(rows, formats, brief_row_count=BRIEF_LOSS_COUNT)
    return link_rows(table, rows["time"], rows["time"])
