"""Pickling of strategy classes that a worker cannot import: from a script, notebook or path.

backtrader generates a class for each `params` and `lines` declaration, and stores it in one of its
own modules. Plain cloudpickle sends those by name, so that a worker silently loses the defaults.
"""

import io
import pickle
import sys
from contextlib import ExitStack
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import backtrader as bt
import cloudpickle
from backtrader.lineseries import Lines
from backtrader.metabase import AutoInfoClass
from cloudpickle.cloudpickle import _dynamic_class_reduce

INSTALLATION_DIRECTORIES = {"site-packages", "dist-packages"}
LIBRARY_NAMES = sys.stdlib_module_names | {"backtrader", "btpinball"}
CACHED_FUNCTION_TYPE = type(lru_cache(len))


def _is_installed(module_name: str) -> bool:
    if module_name == "__main__":  # An installed program can run the user's code under this name.
        return False
    path = Path(getattr(sys.modules.get(module_name), "__file__", None) or "")
    is_library = module_name.partition(".")[0] in LIBRARY_NAMES
    return is_library or not INSTALLATION_DIRECTORIES.isdisjoint(path.parts)


def _is_user_module(name: str) -> bool:
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    return path.endswith(".py") and not _is_installed(name)


class _ModuleCopy:
    """A module whose attributes are the globals of its functions, as in the original."""

    def __init__(self, namespace: dict[str, object]) -> None:
        self.__dict__ = namespace


def _cache_function(function: FunctionType, parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, cleanup: ExitStack, copies_imports: bool) -> None:
        super().__init__(file)
        self.cleanup, self.copies_imports = cleanup, copies_imports
        self.generated_classes: set[type] = set()
        self.module_names: set[str] = set()

    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, bt.metabase.MetaParams) and not _is_installed(obj.__module__):
            self._register_module(obj.__module__)
        elif not (isinstance(obj, type) and obj in self.generated_classes):
            return (
                self._reduce_import(obj) if self.copies_imports else super().reducer_override(obj)
            )
        self.generated_classes.update(
            value
            for value in vars(obj).values()
            if isinstance(value, type) and issubclass(value, AutoInfoClass | Lines)
        )
        return _dynamic_class_reduce(obj)

    def _reduce_import(self, obj: object) -> Any:
        """Send a user's module, function or class by value: a worker's import may be stale."""
        if isinstance(obj, ModuleType) and _is_user_module(obj.__name__):
            namespace = self.globals_ref.setdefault(id(vars(obj)), {})
            names = vars(obj).keys() - {"__builtins__", "__loader__", "__spec__"}
            return _ModuleCopy, (namespace,), {name: vars(obj)[name] for name in names}
        if isinstance(obj, CACHED_FUNCTION_TYPE) and not _is_installed(obj.__module__):
            return _cache_function, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, FunctionType | type) and _is_user_module(str(obj.__module__)):
            self._register_module(obj.__module__)
        return super().reducer_override(obj)

    def _register_module(self, name: str) -> None:
        """Send the module's functions and other classes by value too."""
        self.module_names.add(name)
        if name in sys.modules and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            self.cleanup.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])


def dumps(value: object) -> bytes:
    """Pickle `value`, with all code that is not from an installed package by value.

    A worker then runs the caller's definitions and globals, even if it imported older ones before.
    """
    try:
        return _dump_value(value, copies_imports=True)
    except pickle.PicklingError, TypeError:  # A module may hold a lock or a connection.
        return _dump_value(value, copies_imports=False)


def _dump_value(value: object, *, copies_imports: bool) -> bytes:
    with io.BytesIO() as file, ExitStack() as cleanup:
        pickler = _Pickler(file, cleanup, copies_imports)
        pickler.dump(value)
        return pickle.dumps((sys.path, pickler.module_names, file.getvalue()))


def loads(payload: bytes) -> Any:
    """Restore what `dumps` pickled."""
    directories, module_names, content = pickle.loads(payload)
    # A reused worker has the path that it started with, and user code may import while it runs.
    sys.path[:0] = [directory for directory in directories if directory not in sys.path]
    value = pickle.loads(content)
    # backtrader looks a class's module up on each instantiation.
    for name in module_names - sys.modules.keys():
        try:
            import_module(name)
        except ImportError:
            sys.modules[name] = ModuleType(name)
    return value
