"""Reducers that let `optstrategy` send a cerebro to its workers, and get the results back.

backtrader keeps `itertools` objects in its state, and those cannot be pickled. The reducers are for
their types and not for `bt.Cerebro`, so that they cover its subclasses and need no import of it.
"""

import copyreg
import gc
import io
import itertools
import sys
from collections.abc import Iterator
from typing import Any
lazy import ast

lazy import backtrader as bt

type Reduction = tuple[Any, ...]  # The result of `__reduce__`.


def _reduce_counter(counter: object) -> Reduction:
    # The repr is the only way to read a counter without advancing it.
    arguments = repr(counter).removeprefix("count(").removesuffix(")")
    return itertools.count, ast.literal_eval(f"({arguments},)")


def _reduce_grid(product: object) -> Reduction:
    """Reduce a product that `optstrategy` created. Any other fails, as it does by default."""
    # A product refers to its inputs and, once it has been iterated, to its last result.
    match [referent for referent in gc.get_referents(product) if isinstance(referent, tuple)]:
        case [((type() as strategy,), _, _) as inputs, *results] if _is_strategy(strategy):
            # Only Cerebro.run iterates a grid, and it exhausts it.
            return _restore_grid, (((strategy,), (), ()) if results else inputs,)
    raise TypeError("cannot pickle 'itertools.product' object")


def _is_strategy(candidate: type) -> bool:
    return "backtrader" in sys.modules and issubclass(candidate, bt.Strategy)


def _restore_grid(inputs: tuple[tuple[object, ...], ...]) -> Iterator[object]:
    # A worker's result can refer to the cerebro, and so to its writers' open streams.
    for writer_class in (bt.WriterFile, *bt.WriterFile.__subclasses__()):
        copyreg.pickle(writer_class, _reduce_writer)
    return itertools.product(*inputs)


def _reduce_writer(writer: object) -> Reduction:
    state = vars(writer).copy()
    if not isinstance(state.get("out"), io.StringIO):
        state["out"] = None
    return object.__new__, (type(writer),), state


def register_reducers() -> None:
    """Make a cerebro picklable, whether backtrader is imported before or after this call."""
    copyreg.pickle(itertools.count, _reduce_counter)
    copyreg.pickle(itertools.product, _reduce_grid)
