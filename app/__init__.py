"""The Quantile Loss (pinball loss) study for backtrader."""

from btpinball.engine import optstrategy_pickling as _pickling
lazy from btpinball.analysis.backtest import analyze_backtest, run_backtest
lazy from btpinball.analysis.evaluation import EvaluationResult, evaluate_forecasts
lazy from btpinball.analysis.loss import LossAnalysis, analyze_loss
lazy from btpinball.analysis.results import BacktestResult, TradingResult, WalkForwardResult
lazy from btpinball.analysis.screen import screen_symbols
lazy from btpinball.analysis.sweep import run_sweep
lazy from btpinball.analysis.walk_forward import run_walk_forward
lazy from btpinball.core.errors import (
    BtpinballError,
    BtpinballWarning,
    DataError,
    DataWarning,
    FailedPointWarning,
    FileFormatError,
    OrderWarning,
    OutputError,
    ParameterError,
)
lazy from btpinball.data.reader import read_prices, read_symbols
lazy from btpinball.data.samples import get_sample_path, load_sample
lazy from btpinball.engine.cerebro import Cerebro
lazy from btpinball.engine.feed import price_feed
lazy from btpinball.engine.recording import get_equity, get_exposure, get_orders, get_trades
lazy from btpinball.indicators.coverage import Coverage
lazy from btpinball.indicators.forecast_bands import ForecastBands
lazy from btpinball.indicators.forecast_study import ForecastStudy
lazy from btpinball.indicators.history_study import HistoryStudy
lazy from btpinball.indicators.loss_bands import LossBands
lazy from btpinball.indicators.loss_rank import LossRank
lazy from btpinball.indicators.pair_study import PairStudy
lazy from btpinball.indicators.quantile_forecast import QuantileForecast
lazy from btpinball.indicators.quantile_loss import PinballLoss, QuantileLoss
lazy from btpinball.indicators.recalibrated_forecast import RecalibratedForecast
lazy from btpinball.indicators.scorecard_analyzer import Scorecard
lazy from btpinball.indicators.shortfall_forecast import ShortfallForecast
lazy from btpinball.reporting.charts import plot, write_report
lazy from btpinball.scoring.forecast import forecast_quantiles, forecast_shortfall
lazy from btpinball.scoring.loss import pinball_loss, rolling_quantile_loss
lazy from btpinball.scoring.rank import rolling_rank
lazy from btpinball.scoring.recalibration import recalibrate_forecasts
lazy from btpinball.scoring.scorecard import scorecard
lazy from btpinball.strategies.base import SampleStrategy
lazy from btpinball.strategies.calm_trend import CalmTrend
lazy from btpinball.strategies.miss_side import MissSide
lazy from btpinball.strategies.per_symbol import PerSymbolStrategy
lazy from btpinball.strategies.quantile_sizer import QuantileSizer
lazy from btpinball.strategies.risk_budget import RiskBudget
lazy from btpinball.strategies.squeeze_breakout import SqueezeBreakout

__all__ = [
    "BacktestResult",
    "BtpinballError",
    "BtpinballWarning",
    "CalmTrend",
    "Cerebro",
    "Coverage",
    "DataError",
    "DataWarning",
    "EvaluationResult",
    "FailedPointWarning",
    "FileFormatError",
    "ForecastBands",
    "ForecastStudy",
    "HistoryStudy",
    "LossAnalysis",
    "LossBands",
    "LossRank",
    "MissSide",
    "OrderWarning",
    "OutputError",
    "PairStudy",
    "ParameterError",
    "PerSymbolStrategy",
    "PinballLoss",
    "QuantileForecast",
    "QuantileLoss",
    "QuantileSizer",
    "RecalibratedForecast",
    "RiskBudget",
    "SampleStrategy",
    "Scorecard",
    "ShortfallForecast",
    "SqueezeBreakout",
    "TradingResult",
    "WalkForwardResult",
    "analyze_backtest",
    "analyze_loss",
    "evaluate_forecasts",
    "forecast_quantiles",
    "forecast_shortfall",
    "get_equity",
    "get_exposure",
    "get_orders",
    "get_sample_path",
    "get_trades",
    "load_sample",
    "pinball_loss",
    "plot",
    "price_feed",
    "read_prices",
    "read_symbols",
    "recalibrate_forecasts",
    "rolling_quantile_loss",
    "rolling_rank",
    "run_backtest",
    "run_sweep",
    "run_walk_forward",
    "scorecard",
    "screen_symbols",
    "write_report",
]

_pickling.register_reducers()
