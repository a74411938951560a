"""The report of a sweep's table."""

from itertools import combinations

import numpy as np
import pandas as pd

from btpinball.analysis.grid import find_best_point, rank_points
from btpinball.core.errors import DataError, Message, Parameter
from btpinball.core.wording import format_count
from btpinball.reporting.builders.tables import (
    ColumnFormat,
    ColumnFormats,
    build_table,
    get_parameter_format,
)
from btpinball.reporting.builders.trading import (
    add_status,
    describe_run,
    get_objective_format,
    select_metric_formats,
)
from btpinball.reporting.formatting import (
    format_label,
    format_number,
    format_params,
    format_times,
    format_value,
)
from btpinball.reporting.model import Callout, HeatMap, Report, Section

REQUIRED_COLUMNS = ("total_return", "trade_count", "costs", "unfilled_count", "insolvent", "error")
MAX_HEAT_MAP_PARAMETERS = 4  # Their pairs give six heat maps.
IN_SAMPLE_WARNING = Message(
    t"Every figure here is in sample: the best point was chosen on the bars that score it, so "
    t"expect less of it. For an out-of-sample result, walk forward with {Parameter('train_bars')} "
    t"and {Parameter('test_bars')}."
)


def build_sweep_report(table: pd.DataFrame) -> Report:
    attrs = table.attrs
    objective, parameters = attrs["objective"], attrs["parameters"]
    required_names = (objective, *parameters, *REQUIRED_COLUMNS)
    if missing_names := [name for name in required_names if name not in table]:
        raise DataError(f"the sweep's table lacks the columns {missing_names}: pass all of them")
    ranked = rank_points(table, objective)
    points = add_status(pd.concat([ranked, table.drop(ranked.index)]))
    # Dropping the UTC offsets leaves the local times.
    times = pd.DatetimeIndex([attrs[key][:19] for key in ("start", "end")])
    costs = dict.fromkeys(format_value(x, ",.2f") for x in table["costs"].agg(["min", "max"]))
    settings = [
        f"{format_count(len(table), 'point')}, {' to '.join(format_times(times))}",
        f"starting cash {format_number(attrs['cash'])}, costs paid {' to '.join(costs)}",
        f"fixed: {format_params(attrs['params'])}" if attrs["params"] else "",
    ]
    findings = [*map(Callout, attrs["summary"].splitlines()), Callout(IN_SAMPLE_WARNING)]
    if count := int(table["insolvent"].sum()):
        text = f"{format_count(count, 'point')} became insolvent. Such points rank last."
        findings.append(Callout(text, "bad", "Insolvent"))
    if count := int(table["unfilled_count"].gt(0).sum()):
        text = f"{format_count(count, 'point')} had unfilled orders. A backtest gives the reason."
        findings.append(Callout(text, "caution", "Note"))
    metric_formats = select_metric_formats(points, objective)
    formats: ColumnFormats = {name: get_parameter_format(name, table[name]) for name in parameters}
    formats |= metric_formats
    if table["error"].notna().any():
        formats["error"] = ColumnFormat("error", is_page_only=True)
    caption = (
        "Selection p tests whether the point's Sharpe ratio beats that of buy-and-hold, allowing "
        "for the number of points tried: below 0.05, luck is an unlikely cause."
    )
    baselines = pd.DataFrame.from_dict(attrs["baselines"], "index").reset_index(names="run")
    description = (
        "Blue is better than the median cell, which need not mean a profit, and orange is worse. "
        "The outlined cell is the best in hindsight. Trust a broad region more than one cell. A "
        "gray cell has no point, or one that failed, became insolvent or never traded."
    )
    return Report(
        f"Sweep of {describe_run(attrs['strategy'], attrs['symbols'])}",
        settings,
        findings,
        [
            Section("", description, build_graphics=lambda: _build_heat_maps(table, ranked)),
            Section(
                f"Points, the best {metric_formats[objective].name} first",
                blocks=[build_table(points, formats, caption)],
            ),
            Section(
                "For comparison",
                blocks=[build_table(baselines, {"run": ColumnFormat("run")} | metric_formats)],
            ),
        ],
        attrs["warnings"],
    )


def _build_heat_maps(table: pd.DataFrame, ranked: pd.DataFrame) -> list[HeatMap]:
    """Return a heat map for each pair of parameters, of the best point over the others."""
    objective = table.attrs["objective"]
    objective_name, number_format, *_ = get_objective_format(objective)
    scored = ranked[
        np.isfinite(ranked[objective]) & ~ranked["insolvent"] & (ranked["trade_count"] > 0)
    ]
    names: list[str] = list(table.attrs["parameters"])
    labels = pd.DataFrame(
        {name: [format_label(x) or "None" for x in table[name]] for name in names}, table.index
    )
    varied = [name for name in names if labels[name].nunique() > 1] or names
    varied = sorted(varied, key=lambda name: labels[name].nunique())[-MAX_HEAT_MAP_PARAMETERS:]
    axis_labels = {name: _list_axis_labels(table[name], labels[name]) for name in varied}
    pairs = list(combinations(varied, 2)) or [("", name) for name in varied]
    labels[""], axis_labels[""] = "", pd.Index([""])
    best_index, heat_maps = find_best_point(table, objective), []
    for row_name, column_name in pairs:
        rows, columns = axis_labels[row_name], axis_labels[column_name]
        cells = pd.DataFrame(
            {
                "row": rows.get_indexer(pd.Index(labels[row_name])),
                "column": columns.get_indexer(pd.Index(labels[column_name])),
            },
            table.index,
        )
        best_cells = cells.loc[scored.index].drop_duplicates()
        values = np.full((len(rows), len(columns)), np.nan)
        values[best_cells["row"], best_cells["column"]] = scored.loc[best_cells.index, objective]
        heat_map = HeatMap(
            objective_name + (", at the best of the other parameters" if len(pairs) > 1 else ""),
            row_name,
            column_name,
            list(rows),
            list(columns),
            values,
            number_format if isinstance(number_format, str) else ",.4g",
            is_lower_better=objective == "max_drawdown",
        )
        if best_index is not None:
            row, column = cells.to_numpy()[table.index == best_index][0].tolist()
            heat_map.highlighted_cell = row, column
        heat_maps.append(heat_map)
    _share_color_scale(heat_maps)
    return heat_maps


def _share_color_scale(heat_maps: list[HeatMap]) -> None:
    """Center the scale on the median cell. Nearly every cell would beat the median point."""
    values = np.concatenate([np.empty(0), *(x.values[np.isfinite(x.values)] for x in heat_maps)])
    for heat_map in heat_maps if len(values) else []:
        heat_map.center = float(np.median(values))
        heat_map.extent = float(np.abs(values - heat_map.center).max())


def _list_axis_labels(column: pd.Series, labels: pd.Series[str]) -> pd.Index:
    """Return the distinct `labels`, in numeric order where `column` holds numbers."""
    order = column.sort_values().index if column.dtype.kind in "iuf" else column.sort_index().index
    return pd.Index(labels.loc[order].tolist(), dtype=str).unique()
