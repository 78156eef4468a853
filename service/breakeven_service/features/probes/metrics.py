"""Prometheus metrics.

A request only appends its duration to a list, and those lists are counted a moment later, all at once.
With several workers, `serve` sets PROMETHEUS_MULTIPROC_DIR before they start, and each reads them all from there.
"""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Metric, disable_created_metrics, generate_latest
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

COUNTED_WITHIN_SECONDS = 0.1

_BUCKET_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_BUCKET_NAMES = [*(str(float(bound)) for bound in _BUCKET_BOUNDS), "+Inf"]
# prometheus_client's Histogram takes one observation at a time, which would cost a twentieth of a single record's
# time. So durations are kept in these two counters, and turned into a histogram when they are scraped.
_BUCKET_COUNTS = "breakeven_bucket_counts"
_TOTAL_SECONDS = "breakeven_total_seconds"

RequestLabels = tuple[str, str, int]  # the route, the method and the status
DecisionCount = tuple[str, str, float]  # the policy, the action and the number of records


class Metrics:
    """One worker's counters. Not thread-safe: only the event loop adds to them.

    `new_decisions` gives the decisions that were made since it was last called.
    """

    def __init__(self, new_decisions: Callable[[], Iterable[DecisionCount]]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._new_decisions = new_decisions
        self._is_multiprocess = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        self._counted_policies: set[str] = set()
        self._uncounted_durations: dict[RequestLabels, list[float]] = defaultdict(list)
        self._registry = CollectorRegistry()
        self._requests = self._counter("breakeven_requests", "Requests answered.", ["route", "method", "status"])
        self._decisions = self._counter("breakeven_decisions", "Records decided, replays aside.", ["policy", "action"])
        self._bucket_counts = self._counter(_BUCKET_COUNTS, "", ["route", "bucket"])
        self._total_seconds = self._counter(_TOTAL_SECONDS, "", ["route"])

    def observe_request(self, labels: RequestLabels, seconds: float) -> None:
        """Notes a request, to be counted within `COUNTED_WITHIN_SECONDS`."""
        if not self._uncounted_durations:
            asyncio.get_running_loop().call_later(COUNTED_WITHIN_SECONDS, self._update_counters)
        self._uncounted_durations[labels].append(seconds)

    def keep_only(self, policies: Set[str]) -> None:
        """Forgets deleted policies. The files that several workers share cannot, and keep theirs until a restart."""
        if self._is_multiprocess:
            return
        for policy in self._counted_policies - policies:
            self._decisions.remove_by_labels({"policy": policy})
            self._counted_policies.remove(policy)

    def render(self, gauges: list[Metric]) -> bytes:
        """Every worker's counters, and `gauges`, in Prometheus's text format."""
        source = MultiProcessCollector(None) if self._is_multiprocess else self._registry  # type: ignore[no-untyped-call]
        families = {family.name: family for family in source.collect()}
        durations = _build_histogram(families.pop(_BUCKET_COUNTS, None), families.pop(_TOTAL_SECONDS, None))
        return generate_latest(_FixedCollector([*families.values(), durations, *gauges]))

    def _counter(self, name: str, description: str, labels: list[str]) -> Counter:
        return Counter(name, description, labels, registry=self._registry)

    def _update_counters(self) -> None:
        uncounted = self._uncounted_durations
        self._uncounted_durations = defaultdict(list)
        for (route, method, status), durations in uncounted.items():
            self._requests.labels(route, method, status).inc(len(durations))
            self._total_seconds.labels(route).inc(sum(durations))
            bucket_counts = np.bincount(np.searchsorted(_BUCKET_BOUNDS, durations))
            for bucket, count in enumerate(bucket_counts.tolist()):
                if count:
                    self._bucket_counts.labels(route, bucket).inc(count)
        for policy, action, count in self._new_decisions():
            self._decisions.labels(policy, action).inc(count)
            self._counted_policies.add(policy)


@dataclass
class _FixedCollector:
    """Metrics that are collected already, in the form that `generate_latest` takes."""

    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def _build_histogram(bucket_counts: Metric | None, total_seconds: Metric | None) -> Metric:
    """The histogram of durations by route. The counters are None until a worker has answered a request."""
    histogram = HistogramMetricFamily("breakeven_request_duration_seconds", "From head to answer.", labels=["route"])
    if bucket_counts is None or total_seconds is None:
        return histogram
    counts_by_route: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(_BUCKET_NAMES))
    for sample in bucket_counts.samples:
        counts_by_route[sample.labels["route"]][int(sample.labels["bucket"])] = sample.value
    for sample in total_seconds.samples:
        route = sample.labels["route"]
        cumulative_counts = np.cumsum(counts_by_route[route]).tolist()
        histogram.add_metric([route], list(zip(_BUCKET_NAMES, cumulative_counts, strict=True)), sample.value)
    return histogram
