"""JSON and CSV."""

import json

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from btpinball import run_walk_forward
from btpinball.core.errors import OutputError
from btpinball.reporting.csv_output import format_csv, write_tables
from btpinball.reporting.export import build_export_tables, build_json, print_json
from btpinball.reporting.files import check_export_directory
from support import generate_bars

TABLE = pd.DataFrame({"value": [-1.5, np.inf]}, pd.Index(["=A1", "b"], name="@name"))
TRADING_FIELDS = (
    "summary warnings strategy symbols params cash commission start end insolvency_time metrics "
    "comparison trades open_orders"
)
TRADING_TABLES = "comparison equity trades orders"
DOCUMENTED_OUTPUTS = {
    "chart": (
        "summary actual predicted length history relative is_rank_relative start end latest "
        "outcomes contributions",
        "loss outcomes",
    ),
    "backtest": (TRADING_FIELDS, TRADING_TABLES),
    "walk_forward": (
        f"{TRADING_FIELDS} parameters objective train_bars test_bars in_sample_params folds",
        f"{TRADING_TABLES} folds",
    ),
    "sweep": (
        "summary warnings strategy symbols parameters params objective cash commission start end "
        "in_sample best points baselines",
        "sweep",
    ),
    "screen": ("length quantile history symbols", "screen"),
    "score": (
        "summary recommended actual horizon by ranking forecasts intervals shortfalls "
        "traffic_lights",
        "scores ranking intervals shortfalls traffic_lights breaches",
    ),
}


@pytest.mark.parametrize("kind", DOCUMENTED_OUTPUTS)
def test_json_and_tables_have_the_documented_names(get_result, kind, capsys):
    field_names, table_names = DOCUMENTED_OUTPUTS[kind]
    print_json(build_json(get_result(kind)))
    fields = json.loads(capsys.readouterr().out)
    assert set(fields) == set(field_names.split())
    assert all(sentence.endswith(".") for sentence in fields.get("summary", []))
    assert list(build_export_tables(get_result(kind))) == table_names.split()


def test_json_has_nulls_and_iso_times(get_result):
    rows = {row["symbol"]: row for row in build_json(get_result("screen"))["symbols"]}
    assert (rows["broken"]["rank"], rows["broken"]["last_time"]) == (None, None)
    assert rows["b"]["last_time"] == "2021-07-16T00:00:00"


def test_json_has_no_best_point_if_none_traded(get_result):
    assert build_json(get_result("sweep").assign(trade_count=0))["best"] is None


def test_a_parameter_never_replaces_a_field_of_a_fold():
    names = ["fold", "param_fold", "train_sharpe_ratio", "test_start", "exposure"]

    class Hold(bt.Strategy):
        params = tuple((name, 0) for name in names)

        def next(self):
            self.order_target_size(target=10)

    grid = {name: [value] for value, name in enumerate(names, 70)}
    result = run_walk_forward(Hold, generate_bars(90), grid, train_bars=30, test_bars=30, n_jobs=1)
    fields = build_json(result)
    assert fields["parameters"] == [
        "param_param_fold",
        "param_fold",
        "param_train_sharpe_ratio",
        "param_test_start",
        "param_exposure",
    ]
    assert [row["fold"] for row in fields["folds"]] == [1, 2]
    assert [fields["folds"][0][name] for name in fields["parameters"]] == [70, 71, 72, 73, 74]
    header = format_csv(build_export_tables(result)["folds"]).splitlines()[0].split(",")
    assert header == list(fields["folds"][0])


def test_csv_escapes_formulas_and_keeps_negative_numbers():
    assert format_csv(TABLE) == "'@name,value\n'=A1,-1.5\nb,inf\n"


@pytest.mark.parametrize(
    "content", [b"'@name,value\nc,3\n", b"\xef\xbb\xbf'@name,value\r\nc,3\r\n"]
)
def test_csv_replaces_a_file_with_the_same_header(tmp_path, content):
    (path := tmp_path / "a.csv").write_bytes(content)
    write_tables({path: TABLE})
    assert path.read_text() == format_csv(TABLE)


@pytest.mark.parametrize("content", [b"'@name,value,note\n", b"'@name\n", b"", b"\xff\xfe\x00"])
def test_csv_replaces_another_file_only_with_force(tmp_path, content):
    (path := tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(OutputError, match="force=True"):
        write_tables({path: TABLE})
    assert path.read_bytes() == content
    write_tables({path: TABLE}, force=True)
    assert path.read_text() == format_csv(TABLE)


def test_export_writes_nothing_if_any_file_is_refused(tmp_path):
    (existing := tmp_path / "b.csv").write_text("mine")
    tables = {tmp_path / "a.csv": TABLE, existing: TABLE}
    with pytest.raises(OutputError, match=r"b\.csv exists"):
        write_tables(tables)
    with pytest.raises(OutputError, match="is the input file"):
        write_tables(tables, [existing], force=True)
    assert list(tmp_path.iterdir()) == [existing]
    with pytest.raises(OutputError, match="not a writable directory"):
        check_export_directory(existing / "c", [])
