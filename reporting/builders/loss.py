"""The report of a `LossAnalysis`."""

from functools import partial
from itertools import cycle

from btpinball.analysis.loss import LossAnalysis
from btpinball.core.columns import PRICE_COLUMNS
from btpinball.reporting.builders.panels import (
    add_high_rank_shading,
    build_contribution_values,
    build_loss_panel,
    build_price_panel,
    build_rank_band,
    build_rank_panel,
)
from btpinball.reporting.builders.tables import (
    ColumnFormat,
    build_table,
    describe_period,
    format_amounts,
    format_label,
    format_losses,
)
from btpinball.reporting.formatting import format_loss, format_value
from btpinball.reporting.palette import BLUE, DARK_GRAY, GREEN, PURPLE, SKY_BLUE, VERMILION
from btpinball.reporting.specification import Curve, Report, Section, Statistic, Table, Timeline

LOSS_COLORS = (BLUE, PURPLE, GREEN, VERMILION, SKY_BLUE, DARK_GRAY)  # orange is the shading's


def build_loss_report(analysis: LossAnalysis) -> Report:
    subject = f"{analysis.predicted} as a forecast of {analysis.actual}"
    contributions = Section(
        "What makes up the latest loss",
        f"The last {analysis.length:,} bars at quantile {analysis.losses.columns[0]:g}, largest "
        "loss first.",
        [_build_contribution_table(analysis)],
    )
    return Report(
        f"{analysis.name or 'Quantile loss'}: {subject}",
        describe_period(analysis.bars.index),
        [Section("", _describe_chart(analysis), [_build_timeline(analysis)]), contributions],
        _build_statistics(analysis),
    )


def _describe_chart(analysis: LossAnalysis) -> str:
    text = (
        f"The loss measures by how much {analysis.predicted} missed {analysis.actual} over the "
        f"last {analysis.length:,} bars, and the rank places it among its last "
        f"{analysis.history:,} values. "
    )
    if analysis.is_rank_relative and not analysis.relative:
        text += f"It ranks the relative loss, a fraction of {analysis.actual}. "
    if (analysis.actual, analysis.predicted) == ("close", "open"):
        return text + "A high rank means a turbulent market, and is no forecast of its direction."
    return text + "A high rank means that the forecast misses by more than usual."


def _build_timeline(analysis: LossAnalysis) -> Timeline:
    unit = "price" if analysis.actual in PRICE_COLUMNS else analysis.actual
    price = build_price_panel(unit, analysis.bars, analysis.actual)
    if analysis.predicted != "open":
        predicted = analysis.bars[analysis.predicted].to_numpy(float)
        price.layers.append(Curve(analysis.predicted, predicted, GREEN))
    loss, rank = build_loss_panel(analysis.relative, unit), build_rank_panel()
    ranked_loss = "relative loss" if analysis.is_rank_relative else f"loss in {unit} units"
    for quantile, color in zip(analysis.losses, cycle(LOSS_COLORS), strict=False):
        label = f"QuantileLoss ({analysis.length}, {quantile:g})"
        loss.layers.append(Curve(label, analysis.losses[quantile].to_numpy(), color))
        label = f"rank of the {ranked_loss} at {quantile:g}"
        rank.layers.append(Curve(label, analysis.ranks[quantile].to_numpy(), color))
    add_high_rank_shading(price, rank, analysis.ranks.iloc[:, 0].to_numpy())
    band = build_rank_band(list(analysis.band.to_numpy().T))
    if len(analysis.losses.columns) > 1:
        for layer in (band, price.layers[-1]):
            layer.label += f" (at {analysis.losses.columns[0]:g})"
    bar_losses, shares = analysis.bar_losses[["loss", "share"]].to_numpy().T
    loss.layers += [band, *build_contribution_values(bar_losses, shares, analysis.relative)]
    return Timeline(analysis.bars.index, [price, loss, rank])


def _build_statistics(analysis: LossAnalysis) -> list[Statistic]:
    times, statistics = analysis.bars.index, []
    actual = format_amounts([analysis.bars[analysis.actual].iloc[-1]])[0]
    statistics.append(
        Statistic(f"latest {analysis.actual}", actual, format_label(times[-1], times))
    )
    for quantile, latest in analysis.latest.iterrows():
        loss = format_loss(latest["loss"], analysis.relative)
        rank, level = format_value(latest["rank"], ".0%"), format_label(latest["level"], times)
        statistics += [
            Statistic(f"loss at {quantile:g}", loss, f"mean of {analysis.length:,} bars"),
            Statistic(f"rank at {quantile:g}", rank, f"{level} among {analysis.history:,} bars"),
        ]
    return statistics


def _build_contribution_table(analysis: LossAnalysis) -> Table:
    formats: dict[str, ColumnFormat] = {
        "time": ("bar", None),
        "actual": (analysis.actual, format_amounts),
        "predicted": (analysis.predicted, format_amounts),
        "loss": ("loss", partial(format_losses, is_relative=analysis.relative)),
        "share": ("share", ".0%"),
    }
    return build_table(analysis.contributions.reset_index(names="time"), formats)
