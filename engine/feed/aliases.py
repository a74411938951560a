"""Names for backtrader's objects. backtrader has no type annotations, so each is `Any`."""

from typing import Any

type Feed = Any
type Line = Any
type Indicator = Any
type Strategy = Any
type Broker = Any
type Order = Any
type Filter = Any
type LineSource = Any  # A feed, a line, an indicator or a strategy.
type Input = Any  # A study's argument: a feed, a line, an indicator or a number.
# A `params`, `lines` or `plotinfo` class attribute, which backtrader's metaclass replaces.
type Declaration = Any
type ParameterValue = Any
