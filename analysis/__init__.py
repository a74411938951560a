"""Backtests, sweeps, screens and evaluations as typed results. It never prints or draws."""
