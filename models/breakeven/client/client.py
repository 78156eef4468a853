from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Self, Unpack, cast

from breakeven._base.progress import Progress, silent
from breakeven.client import datasets
from breakeven.client.datasets import UploadOptions
from breakeven.client.labelling import Labelling
from breakeven.client.models import RemoteModel
from breakeven.client.policies import RemotePolicy
from breakeven.client.rare import RareCases
from breakeven.client.strategies import Strategies
from breakeven.client.transport import Transport, error_of, path_of
from breakeven.errors import InvalidInput
from breakeven.shapes import Dataset, Job, Json, ModelSummary, Revision, TrainingSettings, Version
from breakeven.tables.sources import TableSource, as_file

_POLL_SECONDS = 0.2


class Client:
    """A Breakeven server. Safe to share between threads.

    `url` and `key` are by default BREAKEVEN_URL and BREAKEVEN_API_KEY. Errors are those of `breakeven.errors`.
    `retries` counts only for requests that are safe to send again.
    """

    def __init__(
        self, url: str | None = None, *, key: str | None = None, timeout_seconds: float | None = 300, retries: int = 3
    ) -> None:
        self._transport = Transport(url, key, timeout_seconds=timeout_seconds, retries=retries)
        self.labelling = Labelling(self._transport, self.wait)
        self.rare = RareCases(self._transport, self.wait)
        self.strategies = Strategies(self._transport, self.wait)

    def __repr__(self) -> str:
        return f"<Client of {self._transport.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def policy(self, name: str) -> RemotePolicy:
        return RemotePolicy(self._transport, name)

    def policies(self) -> list[Revision]:
        return list(self._transport.every("/v1/policies"))

    def model(self, name: str) -> RemoteModel:
        return RemoteModel(self._transport, name)

    def models(self) -> list[ModelSummary]:
        return list(self._transport.every("/v1/models"))

    def upload(self, name: str, rows: TableSource, **options: Unpack[UploadOptions]) -> Dataset:
        """The same table again changes nothing. Another table under that name is a Conflict."""
        return datasets.upload(self._transport, name, as_file(rows), options)

    def datasets(self) -> list[Dataset]:
        return list(self._transport.every("/v1/datasets"))

    def delete_dataset(self, name: str) -> None:
        self._transport.send("DELETE", path_of("datasets", name))

    def train(
        self,
        model: str,
        rows: TableSource | None = None,
        *,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **settings: Unpack[TrainingSettings],
    ) -> Version:
        """A new version, from `rows` or a `dataset`. Its warnings begin with those of reading `rows`."""
        progress(0.0, "uploading")
        job, warnings = self._started(model, rows, read, settings)
        version = cast(Version, self.wait(job["id"], progress=progress))
        version["warnings"][:0] = warnings
        return version

    def start_training(
        self,
        model: str,
        rows: TableSource | None = None,
        *,
        read: UploadOptions | None = None,
        **settings: Unpack[TrainingSettings],
    ) -> Job:
        """`train`, without waiting."""
        return self._started(model, rows, read, settings)[0]

    def jobs(self) -> Iterator[Job]:
        """Newest first."""
        return self._transport.every("/v1/jobs")

    def job(self, job_id: str) -> Job:
        return cast(Job, self._transport.get(path_of("jobs", job_id)))

    def cancel(self, job_id: str) -> Job:
        return cast(Job, self._transport.json("POST", path_of("jobs", job_id, "cancel")))

    def wait(self, job_id: str, *, progress: Progress = silent) -> Json:
        """The job's result; or raises its error. An interruption leaves it running."""
        while (job := self.job(job_id))["state"] in ("queued", "running"):
            progress(job["progress"], job["stage"])
            time.sleep(_POLL_SECONDS)
        if job["error"] is not None:
            raise error_of(job["error"])
        progress(1.0, job["stage"])
        return job["result"] or {}

    def _started(
        self, model: str, rows: TableSource | None, read: UploadOptions | None, settings: TrainingSettings
    ) -> tuple[Job, list[str]]:
        path, warnings = path_of("models", model, "versions"), []
        if rows is not None:
            if "dataset" in settings:
                raise InvalidInput("invalid_input", "Give rows or a dataset's name, not both.", at="/dataset")
            dataset = datasets.upload_near(self._transport, model, as_file(rows), read or {})
            settings["dataset"], warnings = dataset["name"], dataset["warnings"]
        return self._transport.json("POST", path, settings, once=True), warnings
