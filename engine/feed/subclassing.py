"""Classes for the objects that user code has created, whose behaviour a run must correct."""

from functools import lru_cache


@lru_cache(maxsize=256)
def combine_classes(own_class: type, correction: type) -> type:
    """Return a subclass of both, named as `own_class`, for assignment to `__class__`."""
    if issubclass(correction, own_class):
        return correction
    # backtrader's metaclasses would register the class, and derive its lines and parameters again.
    namespace = {"__module__": own_class.__module__}
    return type.__new__(type(own_class), own_class.__name__, (own_class, correction), namespace)
