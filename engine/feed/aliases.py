"""Names for backtrader's objects. backtrader has no type annotations, so each is `Any`."""

from typing import Any

type Feed = Any
type Line = Any
type Indicator = Any
type Strategy = Any
type Broker = Any
type Order = Any
type Filter = Any
type LineSource = Any  # a feed, a line, an indicator or a strategy
type Input = Any  # what a user passes to a study: a feed, a line, an indicator or a number
type Declaration = Any  # a `params`, `lines` or `plotinfo` class attribute, which is replaced
type ParameterValue = Any
