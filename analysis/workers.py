"""Calls of one object's methods on joblib's workers, where a failure loses only its own call."""

import threading
import traceback
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray
lazy import joblib

from btpinball.core.errors import Parameter, ParameterError
from btpinball.core.validation import check_number
from btpinball.engine.garbage import collect_new_garbage
from btpinball.engine.strategy_serialization import dumps, loads

_worker_state = threading.local()  # A Dask worker may have several threads.


@dataclass(frozen=True)
class Failure:
    """Why a call failed, as text, since an exception may not pickle."""

    message: str
    traceback: str
    has_exited: bool = False  # If so, repeating the call in this process would end the program.


DEAD_WORKER = Failure("the worker process died, as after a crash or out of memory", "", True)


class WorkerPool[Target]:
    """Sends `target` to each of `n_jobs` workers once, and calls its methods there."""

    def __init__(self, target: Target, n_jobs: int) -> None:
        if not (check_number("n_jobs", n_jobs).is_integer() and n_jobs):
            raise ParameterError(
                t"{Parameter('n_jobs')} must be a number of workers, or -1 for all cores, "
                t"got {n_jobs}"
            )
        self._target, self._n_jobs = target, int(n_jobs)
        self._job: tuple[UUID, NDArray[np.uint8]] | None = None
        if joblib.effective_n_jobs(self._n_jobs) > 1:
            # joblib sends a large array once: as a memory map, or scattered by Dask.
            self._job = uuid4(), np.frombuffer(_serialize_target(target), np.uint8)

    def map_method[Result](
        self, method: Callable[..., Result], indexes: Sequence[int], *arguments: object
    ) -> Generator[Result | Failure]:
        """Yield `method(target, index, *arguments)` in order. Closing this stops the workers."""
        if self._job is None:
            yield from (_call_and_collect(method, self._target, x, *arguments) for x in indexes)
            return
        position, is_searching = 0, False
        while position < len(indexes):
            # Any call in progress may have killed a worker. One call at a time finds which.
            batch = indexes[position : position + 1 if is_searching else None]
            call = joblib.delayed(_call_in_worker)
            outcomes = joblib.Parallel(self._n_jobs, return_as="generator")(
                call(*self._job, method, index, *arguments) for index in batch
            )
            try:
                for outcome in outcomes:
                    position += 1
                    yield outcome
            except Exception as error:
                # Dask is optional, so its exception is recognized by name.
                if (
                    not isinstance(error, BrokenProcessPool)
                    and "Killed" not in type(error).__name__
                ):
                    raise
                if is_searching:
                    position += 1
                    yield DEAD_WORKER
                is_searching = not is_searching
            finally:
                with warnings.catch_warnings(action="ignore"):  # joblib warns of cancelled tasks.
                    outcomes.close()


def _serialize_target(target: object) -> bytes:
    try:
        return dumps(target)
    except Exception as error:
        raise ParameterError(
            t"cannot send the strategy, its parameters or {Parameter('setup')} to the workers "
            t"({error}): create such objects inside its __init__, or pass {Parameter('n_jobs', 1)}"
        ) from error


def _call_in_worker(
    job_id: UUID, payload: NDArray[np.uint8], method: Callable[..., Any], *arguments: object
) -> Any:
    if getattr(_worker_state, "job_id", None) != job_id:
        _worker_state.target = loads(payload.tobytes())
        _worker_state.job_id = job_id
    return _call_and_collect(method, _worker_state.target, *arguments)


def _call_and_collect[Result](
    function: Callable[..., Result], *arguments: object
) -> Result | Failure:
    with collect_new_garbage():
        return call_isolated(function, *arguments)


def call_isolated[Result](function: Callable[..., Result], *arguments: object) -> Result | Failure:
    """Return the result or the failure of one call."""
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        message = _escape_controls(f"{type(error).__name__}: {error}".removesuffix(": "))
        lines = map(_escape_controls, traceback.format_exc().split("\n"))
        return Failure(message, "\n".join(lines), has_exited=isinstance(error, SystemExit))


def _escape_controls(text: str) -> str:
    """Replace the characters that a terminal would act on by their escape sequences."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)
