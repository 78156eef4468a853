"""Runs fits in parallel: on threads, or on whatever backend the caller has given joblib, such as Dask."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")


class ProgressCounter:
    """Counts finished steps, from any thread, and reports their share of all `steps`. Call it once for each step.

    A copy that is pickled for another process reports nothing.
    """

    def __init__(self, report: Callable[[float], None] | None = None, steps: int = 1) -> None:
        self._report = report
        self._total_steps = steps
        self._steps_done = 0.0
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return ProgressCounter, ()

    def __call__(self) -> None:
        with self._lock:
            self._steps_done += 1
            self._report_share()

    def advance_to(self, share: float) -> None:
        """Raises the count to at least `share`, which makes up for steps that other processes took."""
        with self._lock:
            self._steps_done = max(self._steps_done, share * self._total_steps)
            self._report_share()

    def _report_share(self) -> None:
        if self._report is not None:
            self._report(min(self._steps_done / self._total_steps, 1))


def run_in_parallel(calls: Sequence[Callable[[], Result]], cores: int, progress: ProgressCounter) -> list[Result]:
    """Runs `calls` in parallel, and returns their results in order. `cores` may be -1, for all that the backend has."""
    parallel = Parallel(n_jobs=cores, prefer="threads", return_as="generator")
    results = []
    for result in parallel(delayed(_call_with_one_blas_thread)(call) for call in calls):
        results.append(result)
        progress.advance_to(len(results) / len(calls))
    return results


def _call_with_one_blas_thread(call: Callable[[], Result]) -> Result:
    # A sum that BLAS spreads over threads differs in its last bits, and with them the model.
    with threadpool_limits(1):
        return call()
