"""`client.strategies`: the ways to train, and comparisons of them on a caller's rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack, cast

from breakeven._base.progress import Progress, silent
from breakeven.client.datasets import UploadOptions, upload_under_free_name
from breakeven.client.jobs import run_job, start_job, wait_for_job
from breakeven.client.transport import Transport, api_path
from breakeven.errors import InvalidInput
from breakeven.shapes import Job, Json, Version
from breakeven.tables.sources import TableSource


class ComparisonFields(TypedDict, total=False):
    """The fields of a request for a comparison.

    `target` and `costs` are required. The others mean what they mean in training, or in a policy.
    """

    target: str
    costs: Mapping[str, Any]
    strategies: Sequence[str]
    strategy_options: Mapping[str, Mapping[str, Any]]
    budget_seconds: float
    positive: str | int | bool
    features: Sequence[str]
    ignore: Sequence[str]
    prior: float | Mapping[str, float]
    seed: int
    group: str
    time: str
    validation: Literal["auto", "random"]
    outcome_delay_days: float
    labels_as_of: str
    weight: str
    chosen: str
    effort: Literal["fast", "default"]
    constraints: Mapping[str, Any]
    catches: Sequence[str]


class RemoteStrategies:
    """A server's training strategies, and comparisons of them."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def all(self) -> list[Json]:
        """Every strategy, with its options."""
        return list(self._transport.iter_items("/v1/strategies"))

    def get(self, name: str) -> Json:
        return cast(Json, self._transport.get(api_path("strategies", name)))

    def compare(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **request: Unpack[ComparisonFields],
    ) -> Json:
        """Rank strategies on `rows` or a `dataset`, and wait for the ranking.

        `rows` are uploaded and kept, so that the winner can be trained on them. They get the name `dataset`, with a
        suffix if another table has that name.
        """
        body = {"dataset": self._ensure_dataset(rows, dataset, read), **request}
        return run_job(self._transport, "/v1/comparisons", body, progress=progress)

    def start_comparison(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        **request: Unpack[ComparisonFields],
    ) -> Job:
        """Start what `compare` does, and return its job without waiting."""
        body = {"dataset": self._ensure_dataset(rows, dataset, read), **request}
        return start_job(self._transport, "/v1/comparisons", body)

    def comparisons(self) -> Iterator[Job]:
        """The job of every comparison, newest first."""
        return self._transport.iter_items("/v1/comparisons")

    def comparison(self, comparison_id: str, *, progress: Progress = silent) -> Json:
        """Wait for a comparison, and return its result."""
        job = self._transport.get(api_path("comparisons", comparison_id))  # refuses the id of any other kind of job
        return wait_for_job(self._transport, job["id"], progress=progress)

    def train(
        self, comparison_id: str, model: str, *, strategy: str | None = None, progress: Progress = silent
    ) -> Version:
        """Train a new version of `model` as the comparison trained `strategy`, which is by default its winner."""
        path = api_path("comparisons", comparison_id, "train")
        body = {"model": model, "strategy": strategy}
        return cast(Version, run_job(self._transport, path, body, progress=progress))

    def _ensure_dataset(self, rows: TableSource | None, dataset: str | None, read: UploadOptions | None) -> str:
        """Upload `rows` to keep and return the name that they got. With no rows, return `dataset`."""
        if rows is not None:
            return upload_under_free_name(self._transport, dataset or "compared", rows, read)["name"]
        if dataset is None:
            raise InvalidInput("invalid_input", "Give rows, or the name of a dataset.", at="/dataset")
        return dataset
