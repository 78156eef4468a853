"""A model on a server: its versions, their files, and how they do on other rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from breakeven.client.datasets import UploadOptions, dataset_for_request
from breakeven.client.jobs import run_job
from breakeven.client.transport import Transport, api_path
from breakeven.shapes import Evaluation, PriorEstimate, Version
from breakeven.tables.sources import TableSource


class RemoteModel:
    """A model on a server. A method that is given no `version` uses the newest."""

    def __init__(self, transport: Transport, name: str) -> None:
        self.name = name
        self._transport = transport
        self._path = api_path("models", name)

    def __repr__(self) -> str:
        return f"<RemoteModel {self.name!r} at {self._transport.url}>"

    def get(self, version: int | None = None) -> Version:
        return cast(Version, self._transport.get(version_path(self._transport, self.name, version)))

    def versions(self) -> list[Version]:
        return list(self._transport.iter_items(f"{self._path}/versions"))

    def delete(self, version: int) -> None:
        self._transport.send("DELETE", version_path(self._transport, self.name, version))

    def export(self, version: int | None = None) -> bytes:
        """Download a version as one file, which gives the same answers on another server."""
        path = version_path(self._transport, self.name, version, "export")
        return self._transport.send("GET", path, idempotent=True).content

    def import_file(self, content: bytes, *, empty_cells: Mapping[str, str] | None = None, **options: Any) -> Version:
        """Make a new version from a file.

        The file is an export, or else a LightGBM or XGBoost model, which needs the `dataset` and `target` to be
        calibrated on. `options` may also have `predictions`, `features`, `classes`, `missing`, `iterations`,
        `category_columns`, `positive`, `prior`, `weight`, `group`, `time`, `validation`, `outcome_delay_days` and
        `labels_as_of`. `empty_cells` has the model's category that the missing values of a column stand for, by column.
        """
        if empty_cells:
            options["empty_cells"] = [f"{column}:{category}" for column, category in empty_cells.items()]
        return cast(Version, run_job(self._transport, f"{self._path}/imports", content, query=options))

    def evaluate(
        self,
        rows: TableSource | None = None,
        *,
        version: int | None = None,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        **request: Any,
    ) -> Evaluation:
        """Measure a version on labelled `rows` or a `dataset`, or by default on its held-out rows.

        `request` may have `costs`, `prior` ("observed" costs the rows as they are), and `by` to add `groups`.
        """
        path = version_path(self._transport, self.name, version, "evaluation")
        with dataset_for_request(self._transport, rows, dataset, read) as dataset_name:
            body = {"dataset": dataset_name, **request}
            return cast(Evaluation, self._transport.request_json("POST", path, body, idempotent=True))

    def estimate_prior(
        self,
        rows: TableSource | None = None,
        *,
        version: int | None = None,
        dataset: str | None = None,
        read: UploadOptions | None = None,
    ) -> PriorEstimate:
        """Estimate the share of the positive class among `rows` or a `dataset`, which need no labels."""
        path = version_path(self._transport, self.name, version, "prior")
        with dataset_for_request(self._transport, rows, dataset, read) as dataset_name:
            return cast(
                PriorEstimate, self._transport.request_json("POST", path, {"dataset": dataset_name}, idempotent=True)
            )


def version_path(transport: Transport, model: str, version: int | None, *route: str) -> str:
    """The path of a model's version, or of a `route` under it. With no `version`, it asks the server for the newest."""
    if version is None:
        version = int(transport.get(api_path("models", model))["latest_version"])
    return api_path("models", model, "versions", version, *route)
