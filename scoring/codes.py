"""The array types of the labels and the selections of a table's rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Codes = NDArray[np.int32]
type Integers = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type RowSelection = slice | NDArray[np.intp] | Mask
