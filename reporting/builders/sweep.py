"""The report of a sweep's table."""

from itertools import combinations

import numpy as np
import pandas as pd

from btpinball.analysis.sweep import rank_points
from btpinball.core.errors import DataError
from btpinball.reporting.builders.backtest import describe_run
from btpinball.reporting.builders.tables import (
    build_table,
    format_count,
    format_label,
    get_label_format,
)
from btpinball.reporting.formatting import format_value
from btpinball.reporting.specification import Block, HeatMap, Report, Section, Statistic
from btpinball.reporting.text.metrics import METRIC_FORMATS

MAX_HEAT_MAP_PARAMETERS = 4  # which give six heat maps


def build_sweep_report(table: pd.DataFrame) -> Report:
    objective, parameters = table.attrs["objective"], table.attrs["parameters"]
    if missing := [name for name in (objective, *parameters) if name not in table]:
        raise DataError(f"the sweep's table has lost the columns {missing}: pass all its columns")
    ranked = rank_points(table, objective)
    # An insolvent point's objective may be higher than the best point's.
    is_insolvent = ranked.reindex(columns=["insolvent"])["insolvent"].eq(True).fillna(False)
    scored = ranked[ranked[objective].notna() & ~is_insolvent]
    formats = {name: get_label_format(name, table[name]) for name in parameters}
    formats[objective] = METRIC_FORMATS[objective]  # first, since a phone shows few columns
    formats |= {name: x for name, x in METRIC_FORMATS.items() if name != "unfilled_count"}
    for name in ("insolvent", "error"):
        if name in table and table[name].dropna().any():
            formats[name] = (name, None)
    all_points = pd.concat([scored, table.drop(scored.index)])
    description = (
        "Blue is better than the median cell, which need not mean a profit, and orange is worse. "
        "The outlined cell is best in hindsight, so it will probably do worse on new bars. Trust "
        "a broad region more than one cell, and check it with a walk-forward test."
    )
    subtitle = f"{format_count(len(table), 'point')}, "
    subtitle += f"{table.attrs['start'][:10]} to {table.attrs['end'][:10]}"
    if unscored_count := len(table) - len(scored):
        subtitle += f" · {unscored_count:,} not in the heat map: failed, insolvent or undefined"
    return Report(
        f"Sweep of {describe_run(table.attrs['strategy'], table.attrs['symbols'])}",
        subtitle,
        [
            Section("", description, _build_heat_maps(table, scored)),
            Section(
                "Points",
                "Best first. Select a heading to sort.",
                [build_table(all_points, formats)],
            ),
        ],
        _build_statistics(scored, parameters, objective) if len(scored) else [],
    )


def _build_statistics(
    scored: pd.DataFrame, parameters: list[str], objective: str
) -> list[Statistic]:
    heading, format_spec = METRIC_FORMATS[objective]
    best, median = (
        format_value(x, format_spec)
        for x in (scored[objective].iloc[0], scored[objective].median())
    )
    return [
        Statistic(f"best {heading}", best, "in sample"),
        Statistic(f"median {heading}", median, f"of {len(scored):,} points"),
        *(
            Statistic(name, _format_values(scored[name])[0], "at the best point")
            for name in parameters
        ),
    ]


def _format_values(column: pd.Series) -> list[str]:
    values = pd.Index(column, tupleize_cols=False)
    return [format_label(value, values) or "None" for value in column]


def _build_heat_maps(table: pd.DataFrame, scored: pd.DataFrame) -> list[Block]:
    """Return a heat map for each pair of parameters, of the best point over the others."""
    objective = table.attrs["objective"]
    heading, format_spec = METRIC_FORMATS[objective]
    names: list[str] = list(table.attrs["parameters"])
    labels = pd.DataFrame({x: _format_values(table[x]) for x in names}, table.index)
    varied = [name for name in names if labels[name].nunique() > 1] or names
    varied = sorted(varied, key=lambda name: labels[name].nunique())[-MAX_HEAT_MAP_PARAMETERS:]
    axis_labels = {name: _list_axis_labels(table[name], labels[name]) for name in varied}
    pairs = list(combinations(varied, 2)) or [("", name) for name in varied]
    labels[""], axis_labels[""] = "", pd.Index([""])
    heat_maps = []
    for row_name, column_name in pairs:
        rows, columns = axis_labels[row_name], axis_labels[column_name]
        best_points = labels.loc[scored.index].drop_duplicates([row_name, column_name])
        cells = (
            rows.get_indexer(pd.Index(best_points[row_name])),
            columns.get_indexer(pd.Index(best_points[column_name])),
        )
        values = np.full((len(rows), len(columns)), np.nan)
        values[cells] = scored.loc[best_points.index, objective]
        heat_maps.append(
            HeatMap(
                heading + (", at the best of the other parameters" if len(pairs) > 1 else ""),
                row_name,
                column_name,
                list(rows),
                list(columns),
                values,
                format_spec,
                is_lower_better=objective == "max_drawdown",
                highlighted_cell=(int(cells[0][0]), int(cells[1][0])) if len(scored) else None,
            )
        )
    _share_color_scale(heat_maps)
    return [*heat_maps]


def _share_color_scale(heat_maps: list[HeatMap]) -> None:
    """Center on the median cell, since nearly every cell beats the median point."""
    values = np.concatenate([np.empty(0), *(x.values[np.isfinite(x.values)] for x in heat_maps)])
    for heat_map in heat_maps if len(values) else []:
        heat_map.center = float(np.median(values))
        heat_map.extent = float(np.abs(values - heat_map.center).max())


def _list_axis_labels(column: pd.Series, labels: pd.Series[str]) -> pd.Index:
    """Return the distinct `labels`, in numeric order where `column` holds numbers."""
    order = column.sort_values().index if column.dtype.kind in "iuf" else column.sort_index().index
    return pd.Index(labels.loc[order].tolist(), dtype=str).unique()
