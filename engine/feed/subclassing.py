"""Classes for the objects that user code has created, whose behaviour a run must change."""

from functools import lru_cache


@lru_cache(maxsize=256)
def derive_class(own_class: type, *bases: type) -> type:
    """Return a class with `bases` that is named as `own_class`, for assignment to `__class__`."""
    namespace = {
        "__module__": own_class.__module__,
        # An object that is pickled or copied during the run gets its own class back.
        "__reduce_ex__": lambda self, _: (object.__new__, (own_class,), vars(self)),
    }
    # backtrader's metaclasses would register the class, and derive its lines and parameters again.
    return type.__new__(type(own_class), own_class.__name__, bases, namespace)
