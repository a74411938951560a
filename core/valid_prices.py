"""The definition of a price at which an order can fill."""

from math import inf
from typing import overload

import numpy as np
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray


@overload
def is_valid_price(price: float) -> bool: ...
@overload
def is_valid_price(price: FloatArray) -> NDArray[np.bool_]: ...
def is_valid_price(price: float | FloatArray) -> bool | NDArray[np.bool_]:
    """Return whether `price` is finite and not zero. Zero marks a bar with no trades."""
    return (price != 0) & (price > -inf) & (price < inf)
