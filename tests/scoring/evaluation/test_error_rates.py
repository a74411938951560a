"""How often each test rejects a calibrated forecast, and a clearly wrong one."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from btpinball import evaluate_forecasts, pinball_loss, scorecard
from btpinball.scoring.evaluation.evaluator import Evaluator
from btpinball.scoring.evaluation.grouping import Segments
from btpinball.scoring.evaluation.panel import build_panel
from btpinball.scoring.evaluation.ranking import score_and_rank_models
from btpinball.scoring.evaluation.table import Forecast, ForecastTable

pytestmark = pytest.mark.slow

MAX_SIZE, MIN_POWER = 0.08, 0.9
SIZE_TRIAL_COUNT, POWER_TRIAL_COUNT = 300, 40
REJECTIONS = ["breaking its promise", "needlessly padded"]


class Design(NamedTuple):
    """Forecasts of random walks, at each of `steps`, with `spacing` bars between cutoffs."""

    series_count: int
    cutoff_count: int
    steps: range = range(1, 2)
    spacing: int = 1
    correlation: float = 0
    volatility_shift: float = 0  # of the logarithm of the volatility of all series
    shift_length: int = 1  # in bars
    quantile: float = 0.1


class Simulation:
    """Outcomes for a `Design`, in units of their horizon's standard deviation."""

    def __init__(self, design):
        self.design, self.generator = design, np.random.default_rng(0)
        axes = (
            range(design.series_count),
            design.spacing * np.arange(design.cutoff_count),
            design.steps,
        )
        series, cutoffs, steps = (x.ravel() for x in np.meshgrid(*axes, indexing="ij"))
        labels = len(series), pd.Index(cutoffs + steps), pd.Index(series)
        self.panel, order = build_panel(*labels, cutoffs=pd.Index(cutoffs))
        self.series, self.cutoffs, self.steps = series[order], cutoffs[order], steps[order]
        self.deviations = self.steps**0.5
        sample = stats.norm.ppf(np.linspace(0, 1, 20_001)[1:-1])
        self.sample = np.outer(sample, np.exp(design.volatility_shift * sample[250::500])).ravel()
        self.quantile = np.quantile(self.sample, design.quantile)
        self.shortfall = self.sample[self.sample / self.quantile > 1].mean()

    def generate_actual(self):
        design, bar_count = self.design, (self.cutoffs + self.steps).max()
        common, *own = self.generator.standard_normal((design.series_count + 1, bar_count))
        shocks = design.correlation**0.5 * common + (1 - design.correlation) ** 0.5 * np.array(own)
        shifts = self.generator.normal(0, design.volatility_shift, bar_count)
        walks = np.pad(
            shocks * np.exp(shifts.repeat(design.shift_length)[:bar_count]), [(0, 0), (1, 0)]
        )
        walks = walks.cumsum(axis=1)
        return walks[self.series, self.cutoffs + self.steps] - walks[self.series, self.cutoffs]

    def create_forecast(self, standardized):
        return {self.design.quantile: Forecast("", standardized * self.deviations)}

    def create_noisy_forecast(self):
        return self.create_forecast(self.quantile + self.generator.normal(0, 0.3, len(self.steps)))

    def compute_p_values(self, actual, scale=1.0):
        """Test the true forecast times `scale`, against the true one or else among noisy ones."""
        band = self.create_forecast(scale * self.quantile)
        band[1 - self.design.quantile] = Forecast("", -scale * self.quantile * self.deviations)
        models = {"model": band}
        baseline = self.create_forecast(self.quantile)
        if scale == 1:
            models["noisy"] = band | self.create_noisy_forecast()
            baseline = self.create_noisy_forecast()
        shortfalls = {"model": self.create_forecast(scale * self.shortfall)}
        evaluator = Evaluator(
            ForecastTable(self.panel, actual, models, baseline, shortfalls=shortfalls)
        )
        columns, test = evaluator.score_model("model")
        columns["binomial_p"] = test.compute_binomial_p(test.hits)
        if scale == 1:
            columns["dm_p"] = evaluator.score_model("noisy").columns["dm_p"]
        columns |= evaluator._score_shortfall("model", self.design.quantile)
        return {name: x[0] for name, x in columns.items() if name.endswith("_p")}

    def measure_rejection_rates(self, trial_count, scale=1.0):
        rows = [self.compute_p_values(self.generate_actual(), scale) for _ in range(trial_count)]
        return (pd.DataFrame(rows) < 0.05).mean()


def create_windows(series_count, cutoff_count, horizon=12, **options):
    steps = range(1, horizon + 1)
    return Design(series_count, cutoff_count, steps, horizon, shift_length=horizon, **options)


LONG_DESIGNS = {
    "independent": Design(1, 2000, quantile=0.025),
    "overlapping": Design(1, 4000, range(10, 11), quantile=0.05),
    "overlapping upper tail": Design(1, 3000, range(5, 6), quantile=0.95),
    "correlated": Design(20, 400, correlation=0.64, quantile=0.05),
    "overlapping and correlated": Design(6, 1000, range(3, 4), correlation=0.5, quantile=0.9),
}
SHORT_DESIGNS = {
    "1 cutoff": create_windows(200, 1),
    "1 cutoff, correlated": create_windows(100, 1, correlation=0.03),
    "5 cutoffs, correlated": create_windows(50, 5, correlation=0.4),
    "1 cutoff, common volatility": create_windows(200, 1, volatility_shift=0.3),
    "3 cutoffs, common volatility": create_windows(100, 3, volatility_shift=0.3),
    "5 cutoffs, common volatility": create_windows(60, 5, volatility_shift=0.3),
    "12 days, correlated": Design(50, 12, correlation=0.4, quantile=0.05),
    "30 days, both": Design(50, 30, correlation=0.4, volatility_shift=0.3, quantile=0.025),
    "1 step, correlated": Design(200, 1, correlation=0.2, volatility_shift=0.3),
    "1 step, highly correlated": Design(200, 1, correlation=0.8),
    "4 series": create_windows(4, 10, 4, correlation=0.3),
    "1 series, 40 windows": create_windows(1, 40),
}


@pytest.mark.parametrize("name", LONG_DESIGNS | SHORT_DESIGNS)
def test_size(name):
    rates = Simulation((LONG_DESIGNS | SHORT_DESIGNS)[name]).measure_rejection_rates(
        SIZE_TRIAL_COUNT
    )
    assert rates.max() <= MAX_SIZE, rates


@pytest.mark.parametrize(
    "design",
    [
        Design(20, 8, correlation=0.05, volatility_shift=0.3, quantile=0.05),
        Design(100, 8, correlation=0.1, volatility_shift=0.3, quantile=0.05),
    ],
)
def test_size_with_a_skewed_difference_in_loss(design):
    """A narrow forecast beats a wide one of equal expected loss on all but a few bad days."""
    simulation = Simulation(design)
    sample, narrow = simulation.sample[::7], np.quantile(simulation.sample, 0.13)
    narrow_loss = pinball_loss(sample, narrow, 0.05).mean()
    wide = optimize.brentq(
        lambda x: pinball_loss(sample, x, 0.05).mean() - narrow_loss, -10, simulation.quantile
    )
    models = {"narrow": simulation.create_forecast(narrow)}
    baseline = simulation.create_forecast(wide)
    tables = (
        ForecastTable(simulation.panel, simulation.generate_actual(), models, baseline)
        for _ in range(1000)
    )
    p_values = np.array([Evaluator(x).score_model("narrow").columns["dm_p"] for x in tables])
    assert np.mean(p_values >= 0) > 0.8
    assert np.mean(p_values < 0.05) <= MAX_SIZE


@pytest.mark.parametrize("name", LONG_DESIGNS)
def test_power(name):
    simulation = Simulation(LONG_DESIGNS[name])
    rates = simulation.measure_rejection_rates(POWER_TRIAL_COUNT, 0.5)
    assert rates.drop("cluster_p").min() >= MIN_POWER, rates
    volatilities = np.where(simulation.cutoffs // 100 % 10 == 0, 10, 1)
    trials = (simulation.generate_actual() * volatilities for _ in range(POWER_TRIAL_COUNT))
    p_values = [simulation.compute_p_values(actual, 2)["cluster_p"] for actual in trials]
    assert np.mean(np.array(p_values) < 0.05) >= MIN_POWER


@pytest.mark.parametrize(("cutoff_count", "correlation"), [(1, 0), (3, 0.01), (5, 0.03)])
@pytest.mark.parametrize("scale", [0.3, 3])
def test_power_with_few_cutoffs(cutoff_count, correlation, scale):
    simulation = Simulation(create_windows(200, cutoff_count, correlation=correlation))
    rates = simulation.measure_rejection_rates(POWER_TRIAL_COUNT, scale)
    assert rates.drop(["cluster_p", "christoffersen_p", "dm_p"]).min() >= MIN_POWER, rates
    assert rates["dm_p"] >= MIN_POWER if cutoff_count >= 4 else rates["dm_p"] == 0


def test_power_with_one_step_of_many_series():
    rates = Simulation(Design(500, 1)).measure_rejection_rates(POWER_TRIAL_COUNT, 0.1)
    assert rates["binomial_p"] >= MIN_POWER
    simulation = Simulation(Design(500, 1))
    assert simulation.compute_p_values(simulation.generate_actual() - 10)["binomial_p"] < 0.001


def test_power_against_moderate_clustering():
    generator, p_values = np.random.default_rng(0), []
    for _ in range(POWER_TRIAL_COUNT):
        actual = generator.standard_normal(2500) * generator.lognormal(0, 0.4, 125).repeat(20)
        p_values += [
            *evaluate_forecasts(pd.DataFrame({"y": actual, "q05": -1.9})).scores["cluster_p"]
        ]
    assert np.mean(np.array(p_values) < 0.05) >= MIN_POWER


@pytest.mark.parametrize(
    "design",
    [
        Design(1, 30),
        create_windows(1, 10),
        create_windows(4, 10, 4, correlation=0.3),
        create_windows(100, 1),
        create_windows(100, 5, correlation=0.4),
    ],
)
@pytest.mark.parametrize("scale", [0.3, 3])
def test_a_clearly_wrong_forecast_is_not_on_target_where_power_is_low(design, scale):
    simulation, verdicts = Simulation(design), []
    for _ in range(20):
        forecasts = {"model": simulation.create_forecast(scale * simulation.quantile)}
        table = ForecastTable(simulation.panel, simulation.generate_actual(), forecasts)
        verdicts += [*Evaluator(table).compute_scores()["verdict"]]
    assert verdicts.count("on target") <= 2


@pytest.mark.parametrize(
    "design",
    [Design(1, 1500), create_windows(50, 3, 6, volatility_shift=0.3), create_windows(8, 30, 6)],
)
def test_any_bad_verdict_over_nine_quantiles_segments_and_periods(design):
    simulation, has_bad_verdict = Simulation(design), []
    quantiles = {q: np.quantile(simulation.sample, q) for q in np.arange(1, 10) / 10}
    forecasts = {
        "model": {q: Forecast("", x * simulation.deviations) for q, x in quantiles.items()}
    }
    times = simulation.panel.time_codes
    segmentations = [
        Segments.from_labels([pd.Index(x)]) for x in (times % 6, times * 6 // (times.max() + 1))
    ]
    for _ in range(150):
        table = ForecastTable(simulation.panel, simulation.generate_actual(), forecasts)
        verdicts = pd.concat(
            Evaluator(table, x).compute_scores()["verdict"].reset_index(drop=True)
            for x in [None, *segmentations]
        )
        has_bad_verdict.append(verdicts.isin(REJECTIONS).any())
    assert np.mean(has_bad_verdict) <= MAX_SIZE


@pytest.mark.parametrize(
    "design", [Design(1, 400), create_windows(100, 4, correlation=0.02), create_windows(20, 8, 4)]
)
def test_equal_models_are_seldom_told_from_the_best(design):
    simulation, standings = Simulation(design), []
    for _ in range(100):
        models = {str(index): simulation.create_noisy_forecast() for index in range(4)}
        table = ForecastTable(simulation.panel, simulation.generate_actual(), models)
        standings.append(set(score_and_rank_models(Evaluator(table))[1]["standing"]))
    assert np.mean([x == {"best", "tied"} for x in standings]) >= 1 - MAX_SIZE


@pytest.mark.parametrize("quantile", [0.05, 0.95])
def test_size_and_power_with_ties(quantile):
    generator, true_quantile = np.random.default_rng(0), 2 * np.sign(quantile - 0.5)
    size_trials, power_trials = [], []
    for _ in range(200):
        actual = generator.standard_normal(1000).round()
        noisy = true_quantile + generator.integers(-1, 2, (2, 1000))
        row = scorecard(actual, {quantile: true_quantile}, horizon=1).iloc[0]
        pair = scorecard(actual, {quantile: noisy[0]}, baseline={quantile: noisy[1]}, horizon=1)
        size_trials.append([row.kupiec_p, pair.dm_p.item()])
        row = scorecard(actual, {quantile: 0}, baseline={quantile: true_quantile}, horizon=1).iloc[
            0
        ]
        power_trials.append([row.kupiec_p, row.dm_p])
    assert np.mean(np.array(size_trials) < 0.05, axis=0).max() <= MAX_SIZE
    assert np.mean(np.array(power_trials) < 0.05, axis=0).min() >= MIN_POWER


@pytest.mark.parametrize(
    ("bar_count", "horizon", "degrees", "tick"),
    [(2500, 1, 3, 1e-9), (2500, 10, 3, 1e-9), (2500, 5, 4, 3), (1000, 1, 1000, 2)],
)
def test_shortfall_with_heavy_tails_and_ties(bar_count, horizon, degrees, tick):
    generator, (panel, _) = np.random.default_rng(0), build_panel(bar_count, horizon=horizon)
    walks = generator.standard_t(degrees, (400, bar_count + horizon)).cumsum(axis=1)
    samples = tick * ((walks[:, horizon:] - walks[:, :-horizon]) / tick).round()
    quantile = np.full(bar_count, np.quantile(samples, 0.05, method="inverted_cdf"))
    shortfall = quantile - np.maximum(quantile[0] - samples, 0).mean() / 0.05

    def measure_rejection_rate(scale, samples):
        forecasts, shortfalls = (
            {"m": {0.05: Forecast("", scale * x)}} for x in (quantile, shortfall)
        )
        tables = (ForecastTable(panel, x, forecasts, shortfalls=shortfalls) for x in samples)
        return np.mean(
            [Evaluator(x)._score_shortfall("m", 0.05)["calibration_p"] < 0.05 for x in tables]
        )

    assert measure_rejection_rate(1, samples) <= MAX_SIZE
    assert measure_rejection_rate(0.6, samples[:100]) >= MIN_POWER


def test_a_forecast_with_no_breaches_is_rejected_on_independent_series():
    actual, series = np.random.default_rng(0).standard_normal(5000), np.arange(5000) // 100
    assert scorecard(actual, {0.01: -10}, series=series)["kupiec_p"].item() < 0.001
