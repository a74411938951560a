"""Which columns are scored, and the refusals where their names do not say."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from btpinball import BtpinballError, BtpinballWarning, evaluate_forecasts, load_sample
from btpinball.analysis.evaluation.columns import find_quantile_columns

ACTUAL = np.random.default_rng(0).standard_normal(40)
QUARTERS = pd.period_range("2010Q1", periods=40, freq="Q")


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        ("model", {0.025: "q2.5", 0.05: "q05", 0.9: "P90"}),
        ("model", {0.05: "p5", 0.95: "p95"}),
        ("garch", {0.975: "garch_q975"}),
        ("NHITS", {0.1: "NHITS_ql0.1", 0.5: "NHITS-median"}),
        ("Auto-ETS", {0.9975: "Auto-ETS-hi-99.5"}),
        ("sales", {0.05: "sales_q0.050"}),
        ("sales", {0.1: "sales_0.1", 0.9: "sales_0.9"}),
        ("sales", {0.05: "sales_0.9_lower", 0.95: "sales_0.9_upper"}),
    ],
)
def test_quantile_names(model, columns):
    others = ["q100", "PSAR_0.02", "p", "seq10", "mean"]
    assert find_quantile_columns([*columns.values(), *others]) == {model: columns}


@pytest.mark.parametrize("names", [[f"q{x}" for x in range(1, 10)], ["q5"], ["q1", "q10", "q90"]])
def test_a_single_digit_is_ambiguous(names):
    with pytest.raises(BtpinballError, match=f"'{names[0]}'.*deciles.*forecasts="):
        evaluate_forecasts(pd.DataFrame({"y": ACTUAL} | dict.fromkeys(names, 0.0)))


@pytest.mark.parametrize("name", ["y", "actual", "target"])
def test_only_a_close_gets_the_built_in_forecast(name, tmp_path):
    closes = load_sample("ibm").close
    table = pd.DataFrame({name: closes, "mean_ci_lower": closes.shift() - 2})
    table.to_csv(tmp_path / "table.csv")
    for source in (table, tmp_path / "table.csv"):
        with pytest.raises(BtpinballError, match="'mean_ci_lower'.*forecasts="):
            evaluate_forecasts(source)


@pytest.mark.parametrize(
    "name", ["yhat_lower", "ETS_lo_80", "VaR95", "97.5%", "es025", "x_0.1", "q2_5", "0.1_y"]
)
def test_a_column_that_may_be_a_forecast_is_not_dropped_silently(name):
    table = pd.DataFrame({"y": ACTUAL, "q10": -1.0, "mean": 0.0, name: -2.0})
    with pytest.warns(BtpinballWarning, match=f"not scored \\('{name}'\\)"):
        assert list(evaluate_forecasts(table).labels.values()) == ["q10"]


@pytest.mark.parametrize(
    "columns",
    [
        {("sales", 0.1): -1.0, ("sales", 0.9): 1.0, ("y", ""): ACTUAL},
        {("sales", 0.8, "lower"): -1.0, ("sales", 0.8, "upper"): 1.0, ("y", "", ""): ACTUAL},
    ],
)
def test_the_header_rows_of_sktime(columns, tmp_path):
    table = pd.DataFrame(columns, QUARTERS)
    table.to_csv(tmp_path / "table.csv")
    flat = pd.DataFrame({"y": ACTUAL, "sales_q10": -1.0, "sales_q90": 1.0})
    for source in (table, tmp_path / "table.csv"):
        assert_frame_equal(evaluate_forecasts(source).scores, evaluate_forecasts(flat).scores)


def test_a_file_of_forecasts_with_no_actual_is_refused_for_that_reason(tmp_path):
    pd.DataFrame({"0.1": ACTUAL, "0.9": ACTUAL + 1}, QUARTERS).to_csv(tmp_path / "table.csv")
    with pytest.raises(BtpinballError, match="no actual values"):
        evaluate_forecasts(tmp_path / "table.csv")


def test_a_price_beside_a_target_is_a_feature_or_else_ambiguous():
    table = pd.DataFrame({"price": 9.99, "target": ACTUAL, "q10": -1.0}, QUARTERS)
    assert evaluate_forecasts(table.assign(item_id="a")).actual == "target"
    with pytest.raises(BtpinballError, match="could be any of.*'target'.*actual="):
        evaluate_forecasts(table)


@pytest.mark.parametrize("name", ["q05_garch", "VaR", "yhat", "pred_05"])
def test_an_unrecognized_forecast_of_a_close_is_not_replaced_by_the_built_in_one(name):
    with pytest.raises(BtpinballError, match=f"'{name}'.*'built-in'"):
        evaluate_forecasts(load_sample("ibm").assign(**{name: 1.0}))


def test_names_that_mix_fractions_and_percentiles_are_refused():
    with pytest.raises(BtpinballError, match=r"'q0\.5'.*fractions"):
        evaluate_forecasts(pd.DataFrame({"y": ACTUAL, "q0.5": -3.0, "q99.5": 3.0}))
