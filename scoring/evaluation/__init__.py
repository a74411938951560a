"""The evaluator behind `evaluate_forecasts`, `scorecard` and the `Scorecard` analyzer."""
