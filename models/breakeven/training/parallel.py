"""Folds side by side: on threads, or on whatever backend the caller has given joblib, such as Dask."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits


class Ticker:
    """Counts steps from any thread, and reports their share. In another process it is silent."""

    def __init__(self, report: Callable[[float], None] | None = None, steps: int = 1) -> None:
        self._report, self._steps = report, steps
        self._done, self._lock = 0.0, Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Ticker, ()

    def __call__(self) -> None:
        self._move(lambda done: done + 1)

    def reach(self, share: float) -> None:
        self._move(lambda done: max(done, share * self._steps))

    def _move(self, step: Callable[[float], float]) -> None:
        with self._lock:
            self._done = step(self._done)
            if self._report is not None:
                self._report(min(self._done / self._steps, 1))


def side_by_side(calls: Sequence[Callable[[], Any]], cores: int, tick: Ticker) -> list[Any]:
    """Their results, in order. `cores` may be -1, for all that the backend has."""
    results = []
    for result in Parallel(n_jobs=cores, prefer="threads", return_as="generator")(map(delayed(_alone), calls)):
        results.append(result)
        tick.reach(len(results) / len(calls))
    return results


def _alone(call: Callable[[], Any]) -> Any:
    """A sum that BLAS spreads over threads differs in its last bits, and with them the model."""
    with threadpool_limits(1):
        return call()
