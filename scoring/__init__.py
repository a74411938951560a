"""The maths and its argument checks. Nothing here knows of backtrader."""
