"""`client.rare`: a version's rules, its rare cases, and rare associations in a table."""

from __future__ import annotations

from typing import Any

from breakeven._base.progress import Progress, silent
from breakeven.client.datasets import UploadOptions, dataset_for_request
from breakeven.client.jobs import run_job
from breakeven.client.models import version_path
from breakeven.client.transport import Transport, api_path
from breakeven.errors import InvalidInput
from breakeven.shapes import Json
from breakeven.tables.sources import TableSource


class RemoteRareCases:
    """The studies of what a model knows and what it misses.

    A method that is given no `version` uses the newest. Other keywords are passed on as fields of the request's body.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def rules(self, model: str, *, version: int | None = None) -> list[Json]:
        """A version's rules. There are none unless a rule learner trained it, and found some."""
        path = version_path(self._transport, model, version, "rules")
        return list(self._transport.get(path)["items"])

    def report(
        self,
        model: str,
        rows: TableSource | None = None,
        *,
        version: int | None = None,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **request: Any,
    ) -> Json:
        """Find the subgroups of the positive class in labelled `rows` or a `dataset`; by default in held-out rows."""
        path = version_path(self._transport, model, version, "rare-cases")
        with dataset_for_request(self._transport, rows, dataset, read) as dataset_name:
            return run_job(self._transport, path, {"dataset": dataset_name, **request}, progress=progress)

    def associations(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **request: Any,
    ) -> Json:
        """Find rare items that occur together in `rows` or a `dataset`."""
        with dataset_for_request(self._transport, rows, dataset, read) as dataset_name:
            if dataset_name is None:
                raise InvalidInput("invalid_input", "Give rows, or a dataset's name.", at="/dataset")
            path = api_path("datasets", dataset_name, "associations")
            return run_job(self._transport, path, request, progress=progress)
