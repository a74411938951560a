"""The built-in forecaster beside the usual models: pinball loss, coverage and speed."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from arch import arch_model
from arch.data import nasdaq, sp500, vix, wti
from backtesting.test import EURUSD
from scipy.signal import lfilter
from scipy.stats import gmean, norm

import timing
from btpinball import forecast_quantiles, load_sample

FIRST_SCORED_BAR = 1000
DAILY_REFIT_BARS, INTRADAY_REFIT_BARS = 250, 1000
HISTORY_BARS = 250
EWMA_DECAY = 0.94
SLOT_PRIOR_BARS = 5  # Each time of day's mean move is shrunk towards the overall mean.
BAND = [0.05, 0.95]
QUANTILES = [*BAND, 0.01]
BASELINE = "GARCH-t"


# Each model returns the quantiles of every bar's return, computed from earlier bars.
def forecast_builtin(bars, quantiles):
    return forecast_quantiles(bars, quantiles).to_numpy() / bars[["close"]].shift().to_numpy() - 1


def forecast_from_closes(bars, quantiles):
    return forecast_builtin(bars[["close"]], quantiles)


def forecast_without_times(bars, quantiles):
    return forecast_builtin(bars.reset_index(drop=True), quantiles)


def forecast_historical(bars, quantiles):
    window = bars.close.pct_change().shift().rolling(HISTORY_BARS)
    return np.column_stack([window.quantile(q) for q in quantiles])


def forecast_ewma_normal(bars, quantiles):
    variance = (bars.close.pct_change() ** 2).ewm(alpha=1 - EWMA_DECAY).mean().shift()
    return np.outer(variance**0.5, norm.ppf(quantiles))


def estimate_time_of_day_factors(returns, training_count):
    """Return each bar's factor: the relative mean move at its time of day in the training bars."""
    minutes = returns.index.hour * 60 + returns.index.minute
    moves = returns.abs()[:training_count]
    slots = (moves / moves.mean()).groupby(minutes[:training_count])
    factors = (slots.sum() + SLOT_PRIOR_BARS) / (slots.count() + SLOT_PRIOR_BARS)
    return factors.reindex(minutes, fill_value=1).to_numpy()


def forecast_garch(
    bars, quantiles, refit_bars=DAILY_REFIT_BARS, is_asymmetric=False, is_seasonal=False
):
    """Fit GARCH(1,1)-t, or its GJR form, on an expanding window."""
    returns = bars.close.pct_change()
    forecasts = np.full((len(bars), len(quantiles)), np.nan)
    for start in range(FIRST_SCORED_BAR, len(bars), refit_bars):
        stop = min(start + refit_bars, len(bars))
        scales = np.full(len(bars), returns[:start].std())  # The optimizer needs unit variance.
        if is_seasonal:
            scales *= estimate_time_of_day_factors(returns, start)
        # scaled[i] is the return of bar i + 1, so the forecast made there is for bar i + 2.
        scaled = (returns.to_numpy() / scales)[1:stop]
        model = arch_model(scaled, o=int(is_asymmetric), dist="t", rescale=False)
        fit = model.fit(last_obs=start - 1, disp="off", show_warning=False)
        moments = fit.forecast(start=start - 2)
        shocks = model.distribution.ppf(quantiles, [fit.params["nu"]])
        mean, variance = moments.mean.to_numpy()[:-1], moments.variance.to_numpy()[:-1]
        forecasts[start:stop] = (mean + variance**0.5 * shocks) * scales[start:stop, None]
    return forecasts


BUILTIN_MODELS = {"btpinball": forecast_builtin, "btpinball, closes only": forecast_from_closes}
DAILY_MODELS = BUILTIN_MODELS | {
    "historical": forecast_historical,
    "EWMA-normal": forecast_ewma_normal,
    "GJR-GARCH-t": partial(forecast_garch, is_asymmetric=True),
    BASELINE: forecast_garch,
}
INTRADAY_MODELS = BUILTIN_MODELS | {
    "btpinball, no timestamps": forecast_without_times,
    "time-of-day GARCH-t": partial(
        forecast_garch, refit_bars=INTRADAY_REFIT_BARS, is_seasonal=True
    ),
    BASELINE: partial(forecast_garch, refit_bars=INTRADAY_REFIT_BARS),
}


def convert_trades_to_bars(prices, times=None):
    """Return a bar for each row of trade prices."""
    columns = {"high": prices.max(axis=1), "low": prices.min(axis=1), "close": prices[:, -1]}
    return pd.DataFrame(columns, times)


def simulate_volatility(shocks, persistence):
    """Return a volatility whose logarithm is autoregressive in the earlier `shocks`."""
    return np.exp(lfilter([0, 1], [1, -persistence], shocks))


def simulate_days(seed, *, persistence=0.98, vol_of_vol=0.1, leverage=0.0, jump_rate=0.0):
    """Simulate 4,000 daily bars with stochastic volatility, overnight gaps and 50 trades a day."""
    rng, bar_count = np.random.default_rng(seed), 4000
    trades = rng.normal(0, (0.85 / 50) ** 0.5, (bar_count, 51))
    trades[:, 0] = rng.normal(0, 0.15**0.5, bar_count)
    shocks = leverage * trades.sum(axis=1) + (1 - leverage**2) ** 0.5 * rng.normal(size=bar_count)
    trades *= 0.012 * simulate_volatility(vol_of_vol * shocks, persistence)[:, None]
    trades[:, 0] += (rng.random(bar_count) < jump_rate) * rng.normal(0, 0.06, bar_count)
    return convert_trades_to_bars(100 * np.exp(trades.cumsum()).reshape(trades.shape))


def simulate_sessions(seed, *, day_count, bar_minutes, hours):
    """Simulate a stock with stochastic volatility, overnight gaps and a U-shaped regular session.

    Outside 9:30 to 16:00 the volatility is lower, and a bar has two trades and heavier tails.
    """
    rng = np.random.default_rng(seed)
    days = pd.bdate_range("2021-01-04", periods=day_count).to_numpy()
    minutes = np.arange(60 * hours[0], 60 * hours[1], bar_minutes, dtype=int)
    times = pd.DatetimeIndex(np.add.outer(days, minutes.astype("timedelta64[m]")).ravel())
    minutes = np.tile(minutes, day_count)
    is_regular = (minutes >= 570) & (minutes < 960)
    pattern = 1 + 2 * np.exp((570 - minutes) / 30) + 0.5 * np.exp((minutes - 960) / 30)
    scales = np.where(is_regular, pattern, 0.5 / rng.chisquare(4, len(times)) ** 0.5)
    scales *= simulate_volatility(0.03 * rng.normal(size=len(times)), 0.995)
    trades = rng.normal(0, 1e-4 * bar_minutes**0.5, (len(times), 20)) * scales[:, None]
    trades[~is_regular] *= np.r_[10**0.5, np.zeros(18), 10**0.5]
    trades[minutes == minutes[0], 0] += rng.normal(0, 0.006, day_count)
    prices = 100 * np.exp(trades.cumsum()).reshape(trades.shape)
    return convert_trades_to_bars(prices.round(2), times)


def load_main_series():
    indexes = {"S&P 500": sp500.load(), "NASDAQ": nasdaq.load()}
    samples = {"GOOG": load_sample("goog"), "IBM": load_sample("ibm")}
    return samples | {name: bars.rename(columns=str.lower) for name, bars in indexes.items()}


def load_other_series():
    return {
        "WTI, closes": wti.load().dropna().set_axis(["close"], axis=1),
        "VIX, closes": vix.load().dropna().set_axis(["close"], axis=1),
        "simulated, clustered": simulate_days(1),
        "simulated, leverage": simulate_days(2, leverage=-0.7),
        "simulated, jumps": simulate_days(3, jump_rate=0.015),
        "simulated, short memory": simulate_days(4, persistence=0.85, vol_of_vol=0.2),
        "simulated, constant": simulate_days(5, vol_of_vol=0),
    }


def load_intraday_series():
    return {
        "EUR/USD, hourly": EURUSD.rename(columns=str.lower),  # backtesting.py installs it.
        "simulated stock, 30 minutes": simulate_sessions(
            6, day_count=750, bar_minutes=30, hours=(9.5, 16)
        ),
        "simulated stock, 1 minute, extended hours": simulate_sessions(
            7, day_count=21, bar_minutes=1, hours=(4, 20)
        ),
    }


def compute_errors(bars, models):
    """Return each model's errors on the scored bars, with a column per quantile."""
    returns = bars[["close"]].pct_change().to_numpy()
    return {
        name: pd.DataFrame(returns - forecast(bars, QUANTILES), bars.index, QUANTILES).iloc[
            FIRST_SCORED_BAR:
        ]
        for name, forecast in models.items()
    }


def compute_scores(errors):
    """Return each model's loss over the baseline's, with a row per quantile."""
    losses = pd.DataFrame(
        {name: (x * (QUANTILES - 1.0 * (x < 0))).mean() for name, x in errors.items()}
    )
    return losses.div(losses[BASELINE], axis=0).assign(
        basis_points=1e4 * losses[BASELINE], coverage=(errors["btpinball"] < 0).mean()
    )


def print_row(*cells):
    print(f"| {' | '.join(cells)} |")


def print_table_heading(title, *headings):
    print(f"\n### {title}\n")
    print_row(*headings)
    print_row(*["---"] * len(headings))


def print_losses(title, series, models):
    """Print the loss table, and return the errors by series and model."""
    errors = {name: compute_errors(bars, models) for name, bars in series.items()}
    scores = pd.concat({name: compute_scores(by_model) for name, by_model in errors.items()})
    names = [name for name in models if name != BASELINE]
    headings = ["series", "quantile", f"{BASELINE}'s loss", *names, "btpinball's coverage"]
    print_table_heading(f"{title}: pinball loss over {BASELINE}'s", *headings)
    for label, quantiles in [("5% and 95%", BAND), ("1%", [0.01])]:
        rows = scores[scores.index.isin(quantiles, level=1)]
        for (name, quantile), row in rows.iterrows():
            ratios = [f"{ratio:.3f}" for ratio in row[names]]
            loss = f"{row.basis_points:.3g} bp"
            print_row(name, f"{quantile:.0%}", loss, *ratios, f"{row.coverage:.2%}")
        means = [f"**{mean:.3f}**" for mean in gmean(rows[names])]
        print_row("**geometric mean**", label, "", *means, "")
    return errors


def format_hourly_range(errors):
    rates = ((errors[BAND[0]] < 0) | (errors[BAND[1]] > 0)).groupby(errors.index.hour).mean()
    return f"{rates.min():.0%} to {rates.max():.0%}"


def print_hourly_ranges(errors):
    title = "Closes outside the 90% band, in the lowest and the highest hour"
    print_table_heading(title, "series", *INTRADAY_MODELS)
    for name, by_model in errors.items():
        print_row(name, *map(format_hourly_range, by_model.values()))


def print_speed(series):
    timing.print_heading("Forecasting 5% and 95%")
    for name in ("S&P 500", "NASDAQ"):
        bars = series[name][:5000]
        jobs = {
            "ours": partial(forecast_quantiles, bars, BAND),
            BASELINE: partial(forecast_garch, bars, BAND),
        }
        times = timing.measure_best_times(jobs, rounds=3)
        timing.print_comparison(f"{name}, {len(bars):,} bars", times, faster=300)


def print_scaling():
    print_table_heading("Time a bar, for 5% and 95%", "minute bars", "horizon 1", "horizon 10")
    all_bars = timing.generate_random_bars(10_000_000)
    for bar_count in (100_000, 1_000_000, 10_000_000):
        bars = all_bars[:bar_count]
        jobs = {h: partial(forecast_quantiles, bars, BAND, horizon=h) for h in (1, 10)}
        times = timing.measure_best_times(jobs, rounds=2).values()
        print_row(f"{bar_count:,}", *(timing.format_duration(x / bar_count) for x in times))


def main():
    warnings.filterwarnings("ignore", "a price gap")  # VIX really doubled on 2018-02-05.
    series = load_main_series()
    print_losses("Samples and indexes", series, DAILY_MODELS)
    print_losses("Other daily series", load_other_series(), DAILY_MODELS)
    print_hourly_ranges(print_losses("Intraday series", load_intraday_series(), INTRADAY_MODELS))
    print_speed(series)
    print_scaling()


if __name__ == "__main__":
    main()
