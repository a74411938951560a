"""The interface through which an indicator runs a formula."""

from collections.abc import Callable, Sequence
from typing import Protocol

from btpinball.core.arrays import FloatArray


class Calculation(Protocol):
    """One study, run two ways with one result. Both give a value per output line, or NaN."""

    @property
    def warmup(self) -> int:
        """The number of bars up to and including the first value."""

    @property
    def whole(self) -> Callable[..., Sequence[FloatArray]]:
        """`whole(*arrays)` takes every bar at once and keeps no state."""

    @property
    def step(self) -> Callable[..., Sequence[float]]:
        """`step(new_bar, *values)` takes the next bar or, if not `new_bar`, revises the last."""
