"""The types, the compiler options and the disk cache that every kernel shares."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.extending import register_jitable
from numpy import ascontiguousarray, float64, void
from numpy.typing import NDArray

from btpinball.core.arrays import FloatArray
from btpinball.core.errors import DataError

type RecordArray = NDArray[void]
# One element of a RecordArray. Numba exposes its fields as attributes, which no stub describes.
type Record = Any

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _hash_kernel_sources() -> bytes:
    paths = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).digest()


class _KernelCache(FunctionCache):
    """Numba's cache, but faster to load, invalidated by any kernel's source, and never fatal."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        # Numba hashes only the kernel's own file, so an upgraded callee would leave it stale.
        self._cache_file._source_stamp = self._cache_file._source_stamp, _hash_kernel_sources()

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The base method first loads the compiler's registries and SciPy, which takes 0.25 s.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(signature, target_context)  # type: ignore[no-untyped-call]
        except Exception:  # Unpickling a damaged file can raise any exception.
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        # Saving reads the index, which stays damaged if it cannot be rewritten.
        with suppress(Exception):
            super().save_overload(signature, result)  # type: ignore[no-untyped-call]


def compile_kernel[**P, R](
    function: Callable[P, R], *, releases_gil: bool = False
) -> Callable[P, R]:
    """Compile `function` on its first call, and cache the machine code on disk."""
    kernel = numba.njit(nogil=releases_gil, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Numba raises it if no cache directory is writable.
        kernel._cache = _KernelCache(function)
    return cast("Callable[P, R]", kernel)


def compile_concurrent_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a kernel beside which other threads run. That would slow a call for one bar."""
    return compile_kernel(function, releases_gil=True)


def compile_inline[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` into the kernels that call it. Called from Python, it is not compiled.

    It cannot allocate arrays, and in return does not count references to them.
    """
    register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function)
    return function


def prepare_input(values: FloatArray) -> FloatArray:
    """Return `values` as a contiguous, read-only float array, copying only if necessary.

    Numba compiles a kernel again for each combination of its arrays' layouts and write flags.
    """
    view = ascontiguousarray(values, float64).view()
    view.setflags(False)  # type: ignore[call-arg]  # The keyword form takes twice as long.
    return view


def prepare_pair(actual: FloatArray, predicted: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Prepare two inputs that must have one length, because kernels do not check their bounds."""
    if len(actual) != len(predicted):
        raise DataError(
            f"the inputs must have the same length, but actual has {len(actual)}, "
            f"predicted has {len(predicted)}"
        )
    return prepare_input(actual), prepare_input(predicted)
