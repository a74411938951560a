"""The adapter that runs a `Calculation` in any of backtrader's modes."""
