"""One short file per indicator, over one adapter to backtrader."""
