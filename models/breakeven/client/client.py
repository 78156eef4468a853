"""`Client`, the entry point to a server from Python."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Self, Unpack, cast

from breakeven._base.progress import Progress, silent
from breakeven._base.python_values import ensure_list
from breakeven.client.datasets import UploadOptions, both_rows_and_dataset, upload_dataset, upload_under_free_name
from breakeven.client.jobs import get_job, run_job, start_job, wait_for_job
from breakeven.client.labelling import RemoteLabelling
from breakeven.client.models import RemoteModel
from breakeven.client.policies import RemotePolicy
from breakeven.client.rare import RemoteRareCases
from breakeven.client.strategies import RemoteStrategies
from breakeven.client.transport import Transport, api_path
from breakeven.errors import read_warnings, warnings_as_json
from breakeven.shapes import Dataset, Job, Json, ModelSummary, Revision, TrainingSettings, Version
from breakeven.tables.pandas_index import index_warnings, with_index_columns
from breakeven.tables.sources import TableSource, as_file

_COLUMN_SETTINGS = ("target", "features", "group", "time", "weight", "score_column", "chosen")


class Client:
    """A client of one Breakeven server. Safe to share between threads.

    `url` and `key` default to BREAKEVEN_URL and BREAKEVEN_API_KEY. Errors are those of `breakeven.errors`.
    `retries` applies only to requests that are safe to send again.
    """

    def __init__(
        self, url: str | None = None, *, key: str | None = None, timeout_seconds: float | None = 300, retries: int = 3
    ) -> None:
        self._transport = Transport(url, key, timeout_seconds=timeout_seconds, retries=retries)
        self.labelling = RemoteLabelling(self._transport)
        self.rare = RemoteRareCases(self._transport)
        self.strategies = RemoteStrategies(self._transport)

    def __repr__(self) -> str:
        return f"<Client of {self._transport.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def policy(self, name: str) -> RemotePolicy:
        """A handle on the policy of that name, which need not exist yet. No request is sent."""
        return RemotePolicy(self._transport, name)

    def policies(self) -> list[Revision]:
        """The live revision of every policy."""
        return list(self._transport.iter_items("/v1/policies"))

    def model(self, name: str) -> RemoteModel:
        """A handle on the model of that name, which need not exist yet. No request is sent."""
        return RemoteModel(self._transport, name)

    def models(self) -> list[ModelSummary]:
        return list(self._transport.iter_items("/v1/models"))

    def upload(self, name: str, rows: TableSource, **options: Unpack[UploadOptions]) -> Dataset:
        """Store `rows` as a dataset.

        Uploading the same table again changes nothing. Another table under that name raises `Conflict`.
        """
        return _warn_of_index(upload_dataset(self._transport, name, as_file(rows), options), rows)

    def datasets(self) -> list[Dataset]:
        return list(self._transport.iter_items("/v1/datasets"))

    def delete_dataset(self, name: str) -> None:
        self._transport.send("DELETE", api_path("datasets", name))

    def train(
        self,
        model: str,
        rows: TableSource | None = None,
        *,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **settings: Unpack[TrainingSettings],
    ) -> Version:
        """Train a new version of `model` on `rows` or a `dataset`, and wait for it.

        The version's warnings begin with those of reading `rows`.
        """
        progress(0.0, "uploading")
        path = api_path("models", model, "versions")
        dataset = None
        if rows is not None:
            dataset = self._upload_training_rows(model, rows, read, settings)
            settings["dataset"] = dataset["name"]
        version = cast(Version, run_job(self._transport, path, settings, progress=progress))
        if dataset is not None:
            details = warnings_as_json([*read_warnings(dataset), *read_warnings(version)])
            version["warnings"] = details["warnings"]
            version["warning_details"] = details["warning_details"]
        return version

    def start_training(
        self,
        model: str,
        rows: TableSource | None = None,
        *,
        read: UploadOptions | None = None,
        **settings: Unpack[TrainingSettings],
    ) -> Job:
        """Start what `train` does, and return its job without waiting."""
        path = api_path("models", model, "versions")
        if rows is not None:
            settings["dataset"] = self._upload_training_rows(model, rows, read, settings)["name"]
        return start_job(self._transport, path, settings)

    def jobs(self) -> Iterator[Job]:
        """Every job, newest first."""
        return self._transport.iter_items("/v1/jobs")

    def job(self, job_id: str) -> Job:
        return get_job(self._transport, job_id)

    def cancel(self, job_id: str) -> Job:
        """Stop a job that is queued or running."""
        return cast(Job, self._transport.request_json("POST", api_path("jobs", job_id, "cancel")))

    def delete_job(self, job_id: str) -> None:
        """Delete a job that has ended, with its result. A version that it made stays."""
        self._transport.send("DELETE", api_path("jobs", job_id))

    def wait(self, job_id: str, *, progress: Progress = silent) -> Json:
        """Wait for a job, and return its result or raise its error. An interruption leaves the job running."""
        return wait_for_job(self._transport, job_id, progress=progress)

    def _upload_training_rows(
        self, model: str, rows: TableSource, read: UploadOptions | None, settings: TrainingSettings
    ) -> Dataset:
        """Store `rows` as a dataset that is named after the model."""
        if "dataset" in settings:
            raise both_rows_and_dataset()
        rows = with_index_columns(rows, _columns_named_in(settings))
        return _warn_of_index(upload_under_free_name(self._transport, model, rows, read), rows)


def _columns_named_in(settings: TrainingSettings) -> list[str]:
    values: Json = dict(settings)
    named = [values.get(setting) or () for setting in _COLUMN_SETTINGS]
    history = values.get("history")
    if isinstance(history, Mapping):
        named += [*(history.get("keys") or ()), history.get("amounts") or ()]
    return [name for names in named for name in ensure_list(names)]


def _warn_of_index(dataset: Dataset, rows: TableSource) -> Dataset:
    """Adds to the dataset's warnings that a named index of `rows` was left out."""
    notices = index_warnings(rows)
    if not notices:
        return dataset
    return cast(Dataset, {**dataset, **warnings_as_json([*read_warnings(dataset), *notices])})
