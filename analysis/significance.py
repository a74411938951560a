"""Tests of Sharpe ratios between accounts, and their conclusions in plain sentences."""

from collections.abc import Mapping
from math import isnan, sqrt

from btpinball.analysis.metrics import Account, Metrics
from btpinball.scoring.sharpe import SharpeEstimate
from btpinball.scoring.significance import SIGNIFICANCE_LEVEL

CONTROL_LABEL = "without the loss"
BENCHMARK_LABEL = "benchmark"
BUY_AND_HOLD_LABEL = "buy and hold"
OUT_OF_SAMPLE_LABEL = "out of sample"
IN_SAMPLE_LABEL = "in sample"
# How a sentence names a row of the comparison. Any other control is named by its label.
ROW_NAMES = {
    CONTROL_LABEL: "the same rules without the loss signal",
    BENCHMARK_LABEL: "the benchmark",
    BUY_AND_HOLD_LABEL: "buy-and-hold",
}
MIN_BAR_COUNT = 100
MIN_FILL_COUNT = 10


def estimate_sharpe_ratio(account: Account) -> SharpeEstimate | None:
    """Return None for an account that never changed, or whose returns end in insolvency."""
    return None if account.is_insolvent else SharpeEstimate.from_returns(account.compute_returns())


def explain_missing_test(account: Account) -> str | None:
    """Return why the account's Sharpe ratio cannot be tested, or None if it can."""
    if account.is_insolvent:
        return "the account became insolvent"
    if (bar_count := len(account.equity) - 1) < MIN_BAR_COUNT:
        return f"there are too few bars ({bar_count:,}, and a test needs {MIN_BAR_COUNT})"
    if (fill_count := len(account.fill_indexes)) < MIN_FILL_COUNT:
        return (
            f"there are too few trades ({fill_count} filled order{'' if fill_count == 1 else 's'}, "
            f"and a test needs {MIN_FILL_COUNT})"
        )
    return None


def compare_sharpe_ratios(accounts: Mapping[str, Account]) -> dict[str, SharpeEstimate]:
    """Return the first account's Sharpe ratio minus each other one's, where that can be tested."""
    (_, own_account), *others = accounts.items()
    if explain_missing_test(own_account) or (own := estimate_sharpe_ratio(own_account)) is None:
        return {}
    estimates = {label: estimate_sharpe_ratio(account) for label, account in others}
    return {label: own - estimate for label, estimate in estimates.items() if estimate is not None}


def describe_performance(subject: str, metrics: Metrics, *, defines_ratio: bool = False) -> str:
    """Return a sentence with the total return and the Sharpe ratio."""
    if not metrics["trade_count"]:
        return f"{subject} never held a position."
    total_return, ratio = metrics["total_return"], metrics["sharpe_ratio"]
    text = f"{subject} {'lost' if total_return < 0 else 'gained'} {abs(total_return):,.1%}"
    definition = " (return per unit of risk)" if defines_ratio else ""
    return (
        f"{text}." if isnan(ratio) else f"{text}, with a Sharpe ratio{definition} of {ratio:z.2f}."
    )


def describe_row(label: str, metrics: Metrics) -> str:
    name = ROW_NAMES.get(label, f"the control with {label}")
    return describe_performance(name[0].upper() + name[1:], metrics)


def format_p_value(p_value: float) -> str:
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {p_value:.{3 if p_value < 2 * SIGNIFICANCE_LEVEL else 2}f}"


def summarize_comparison(
    name: str,
    account: Account,
    rows: Mapping[str, Metrics],
    differences: Mapping[str, SharpeEstimate],
    bars_per_year: float,
) -> str:
    """Return a line on the first of `rows`, whose account is `account`, and one on each other."""
    (own_label, own_metrics), *others = rows.items()
    subject = name
    if own_label == OUT_OF_SAMPLE_LABEL:
        subject = f"Out of sample, with parameters chosen only on earlier bars, {name}"
    lines = [describe_performance(subject, own_metrics, defines_ratio=True)]
    for label, metrics in sorted(others, key=lambda row: row[0] != BUY_AND_HOLD_LABEL):
        if label != IN_SAMPLE_LABEL:
            lines.append(describe_row(label, metrics))
            if label in differences:
                lines[-1] += " " + _describe_difference(label, differences[label], bars_per_year)
    if own_metrics["trade_count"] and (reason := explain_missing_test(account)):
        lines.append(f"No test can tell this result from luck, because {reason}.")
    return "\n".join(lines)


def _describe_difference(label: str, difference: SharpeEstimate, bars_per_year: float) -> str:
    if isnan(p_value := difference.compute_p_value()):
        is_control = label == CONTROL_LABEL
        return (
            "The loss signal changed nothing." if is_control else "There is no difference to test."
        )
    is_higher, scale = difference.value > 0, sqrt(bars_per_year)
    text = f"The strategy's Sharpe ratio is {'higher' if is_higher else 'lower'}"
    if not isnan(scale):
        low, high = (scale * x for x in difference.compute_interval(SIGNIFICANCE_LEVEL))
        text += (
            f" by {scale * abs(difference.value):.2f} ({1 - SIGNIFICANCE_LEVEL:.0%} interval for "
            f"the difference: {low:+z.2f} to {high:+z.2f})"
        )
    if p_value < SIGNIFICANCE_LEVEL:
        verdict = "is unlikely to be luck"
        conclusion = f"the loss signal {'helped' if is_higher else 'hurt'} on these bars"
    else:
        verdict, conclusion = "could be luck", "this does not show whether the loss signal helps"
    text += f". That {verdict} ({format_p_value(p_value)})"
    return f"{text}, so {conclusion}." if label == CONTROL_LABEL else f"{text}."
