"""Classes for the objects that user code has created, whose behaviour a run must change."""

from functools import lru_cache


@lru_cache(maxsize=256)
def derive_class(own_class: type, *bases: type) -> type:
    """Return a class with `bases` that is named as `own_class`, for assignment to `__class__`."""
    # backtrader's metaclasses would register the class, and derive its lines and parameters again.
    namespace = {"__module__": own_class.__module__}
    return type.__new__(type(own_class), own_class.__name__, bases, namespace)
