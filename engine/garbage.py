"""Garbage collection around runs, which create many objects that refer to each other."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

GC_THRESHOLD = 200_000  # The number of allocations between collections.


@contextmanager
def collect_garbage_rarely() -> Iterator[None]:
    """backtrader keeps every order and notification, and each collection would traverse them."""
    threshold, *older_thresholds = gc.get_threshold()
    if not 0 < threshold < GC_THRESHOLD:
        yield
        return
    gc.set_threshold(GC_THRESHOLD, *older_thresholds)
    try:
        yield
    finally:
        gc.set_threshold(threshold, *older_thresholds)


@contextmanager
def collect_new_garbage() -> Iterator[None]:
    """On exit, free the block's finished runs, which are reference cycles with large arrays."""
    gc.freeze()  # The collection then skips all older objects, and takes microseconds.
    try:
        with collect_garbage_rarely():
            yield
    finally:
        gc.collect()
        gc.unfreeze()
