from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack, cast

from breakeven._base.progress import Progress, silent
from breakeven.client.datasets import UploadOptions, upload_near
from breakeven.client.transport import Transport, path_of
from breakeven.errors import InvalidInput
from breakeven.shapes import Job, Json, Version
from breakeven.tables.sources import TableSource, as_file


class ComparisonRequest(TypedDict, total=False):
    """`target` and `costs` are required. The others are as in training, or as in a policy."""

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
    weight: str
    chosen: str
    effort: Literal["fast", "default"]
    constraints: Mapping[str, Any]
    catches: Sequence[str]


class Strategies:
    """The ways to train, and comparisons of them."""

    def __init__(self, transport: Transport, wait: Callable[..., Json]) -> None:
        self._transport, self._wait = transport, wait

    def all(self) -> list[Json]:
        return list(self._transport.every("/v1/strategies"))

    def get(self, name: str) -> Json:
        return cast(Json, self._transport.get(path_of("strategies", name)))

    def compare(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **request: Unpack[ComparisonRequest],
    ) -> Json:
        """Ranks strategies on `rows` or a `dataset`.

        `rows` are uploaded and kept, under or near the name `dataset`, so that the winner can be trained on them.
        """
        job = self.start_comparison(rows, dataset=dataset, read=read, **request)
        return self._wait(job["id"], progress=progress)

    def start_comparison(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        **request: Unpack[ComparisonRequest],
    ) -> Job:
        """`compare`, without waiting."""
        if rows is not None:
            dataset = upload_near(self._transport, dataset or "compared", as_file(rows), read or {})["name"]
        elif dataset is None:
            raise InvalidInput("invalid_input", "Give rows, or the name of a dataset.", at="/dataset")
        return cast(Job, self._transport.json("POST", "/v1/comparisons", {"dataset": dataset, **request}))

    def comparisons(self) -> Iterator[Job]:
        """Their jobs, newest first."""
        return self._transport.every("/v1/comparisons")

    def comparison(self, comparison_id: str, *, progress: Progress = silent) -> Json:
        """Its result, once it has one."""
        return self._wait(self._transport.get(path_of("comparisons", comparison_id))["id"], progress=progress)

    def train(
        self, comparison_id: str, model: str, *, strategy: str | None = None, progress: Progress = silent
    ) -> Version:
        """A new version of `model`, trained as the comparison trained `strategy`: by default its winner."""
        body = {"model": model, "strategy": strategy}
        job = self._transport.json("POST", path_of("comparisons", comparison_id, "train"), body)
        return cast(Version, self._wait(job["id"], progress=progress))
