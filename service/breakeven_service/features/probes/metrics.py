"""Prometheus metrics. A request only adds to a list; those are counted a moment later, all at once.

With several workers, `serve` sets PROMETHEUS_MULTIPROC_DIR before they start, and each reads them all from there.
"""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Metric, disable_created_metrics, generate_latest
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

COUNTED_WITHIN_SECONDS = 0.1

_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_SPANS, _SECONDS = "breakeven_spans", "breakeven_seconds"

Answer = tuple[str, str, int]  # the route, the method and the status


class Metrics:
    """Only the event loop adds to it. `decisions` gives, by policy and action, how many are new since its last call."""

    def __init__(self, decisions: Callable[[], Iterable[tuple[str, str, float]]]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry, self._new_decisions = CollectorRegistry(), decisions
        self._is_shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        self._policies: set[str] = set()
        self._waiting: dict[Answer, list[float]] = defaultdict(list)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, registry=self._registry)

        self._requests = counter("breakeven_requests", "Requests answered.", "route", "method", "status")
        self._decisions = counter("breakeven_decisions", "Records decided, replays aside.", "policy", "action")
        # A Histogram takes one observation at a time, which would cost a twentieth of a single record's time.
        self._spans, self._seconds = counter(_SPANS, "", "route", "bound"), counter(_SECONDS, "", "route")

    def answered(self, answer: Answer, seconds: float) -> None:
        if not self._waiting:
            asyncio.get_running_loop().call_later(COUNTED_WITHIN_SECONDS, self.count)
        self._waiting[answer].append(seconds)

    def count(self) -> None:
        waiting, self._waiting = self._waiting, defaultdict(list)
        for (route, method, status), seconds in waiting.items():
            self._requests.labels(route, method, status).inc(len(seconds))
            self._seconds.labels(route).inc(sum(seconds))
            for bound, count in enumerate(np.bincount(np.searchsorted(_BOUNDS, seconds)).tolist()):
                if count:
                    self._spans.labels(route, bound).inc(count)
        for policy, action, count in self._new_decisions():
            self._decisions.labels(policy, action).inc(count)
            self._policies.add(policy)

    def keep_only(self, policies: Set[str]) -> None:
        """Forgets deleted policies. The files that several workers share cannot, and keep theirs until a restart."""
        for policy in () if self._is_shared else self._policies - policies:
            self._decisions.remove_by_labels({"policy": policy})
            self._policies.remove(policy)

    def text(self, gauges: list[Metric]) -> bytes:
        source: Any = self._registry
        if self._is_shared:
            source = MultiProcessCollector(None)  # type: ignore[no-untyped-call]
        families = {family.name: family for family in source.collect()}
        durations = _histogram(*(families.pop(name).samples if name in families else [] for name in (_SPANS, _SECONDS)))
        return generate_latest(_Collected([*families.values(), durations, *gauges]))


class _Collected(list[Metric]):
    def collect(self) -> Iterator[Metric]:
        return iter(self)


def _histogram(spans: list[Any], seconds: list[Any]) -> Metric:
    family = HistogramMetricFamily("breakeven_request_duration_seconds", "From head to answer.", labels=["route"])
    counts: dict[str, Any] = defaultdict(lambda: np.zeros(len(_BOUNDS) + 1))
    for sample in spans:
        counts[sample.labels["route"]][int(sample.labels["bound"])] = sample.value
    for sample in seconds:
        bounds, route = [*(str(float(each)) for each in _BOUNDS), "+Inf"], sample.labels["route"]
        family.add_metric([route], list(zip(bounds, counts[route].cumsum().tolist(), strict=True)), sample.value)
    return family
