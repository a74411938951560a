"""The tables of measurements in the manual's pages on the line and the sample strategies."""

import re
from pathlib import Path

import backtrader as bt
import pandas as pd
import pytest

from btpinball import (
    CalmTrend,
    MissSide,
    RiskBudget,
    SqueezeBreakout,
    load_sample,
    rolling_quantile_loss,
    rolling_rank,
    run_backtest,
)
from support import record_line

REFERENCE_DIRECTORY = Path(__file__).parents[2] / "docs" / "reference"

pytestmark = pytest.mark.slow


def read_table_rows(page, sample):
    """Map the first cell of each row for `sample` to the cells after the sample's name."""
    text = (REFERENCE_DIRECTORY / page).read_text("utf-8")
    rows = re.findall(rf"^\| (.+?) \| {sample.upper()} \| (.+) \|$", text, re.MULTILINE)
    return {label: cells.split(" | ") for label, cells in rows}


@pytest.mark.parametrize("sample", ["goog", "ibm"])
def test_correlations_of_the_line(sample):
    bars = load_sample(sample)
    loss = rolling_quantile_loss(bars.close, bars.open, relative=True)
    lines = {
        "relative loss": loss,
        "its rank": rolling_rank(loss),
        "ATR over price": record_line(lambda _: bt.ind.ATR(), bars) / bars.close,
        "volatility": (bars.close.pct_change() ** 2).rolling(14).mean().shift(-14),
        "return": bars.close.shift(-14) / bars.close,
    }
    correlations = pd.DataFrame(lines).dropna().corr("spearman").iloc[:3, 2:]
    expected = correlations.map("{:.2f}".format).T.to_dict("list")
    assert read_table_rows("reading-the-line.md", sample) == expected


def format_results(comparison):
    """Return the table's cells: return, drawdown and Sharpe ratio, then the p-value."""
    cells = []
    for row in comparison.iloc[[0, 1, -1]].itertuples():
        cells.append(f"{row.total_return:+.0%} / {row.max_drawdown:.0%} / {row.sharpe_ratio:.2f}")
        if len(cells) > 1:
            cells.append(f"{row.sharpe_p:.2f}")
    return cells


@pytest.mark.parametrize(("sample", "breach_shares"), [("goog", [4.2, 6.4]), ("ibm", [3.8, 6.8])])
def test_results_of_the_sample_strategies(sample, breach_shares):
    comparisons = {
        f"`{strategy.__name__}`": run_backtest(strategy, load_sample(sample)).comparison
        for strategy in (CalmTrend, SqueezeBreakout, MissSide, RiskBudget)
    }
    expected = {name: format_results(comparison) for name, comparison in comparisons.items()}
    assert read_table_rows("strategies.md", sample) == expected
    p_values = pd.concat(comparisons)["sharpe_p"]
    significant = [("`CalmTrend`", "without the loss")] if sample == "goog" else []
    assert p_values.index[p_values < 0.05].tolist() == significant
    shares = comparisons["`RiskBudget`"]["breach_share"][["RiskBudget", "fixed exposure"]]
    assert (100 * shares).round(1).tolist() == breach_shares
