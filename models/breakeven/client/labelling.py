"""`client.labelling`: which rows to label next, and whether more labels are worth buying."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from breakeven._base.progress import Progress, silent
from breakeven.client.datasets import UploadOptions, dataset_for_request, upload_under_free_name
from breakeven.client.jobs import run_job
from breakeven.client.transport import Transport, api_path
from breakeven.errors import InvalidInput
from breakeven.shapes import Dataset, Json
from breakeven.tables.sources import TableSource

LabelsByRow = Mapping[int, object]  # rows are counted from 0

_MAX_POLICY_PREFIX_LENGTH = 80  # so that "-unlabelled" still fits in a dataset's name


class RemoteLabelling:
    """The studies of what to label next.

    Each takes `rows` or a `dataset`, and passes other keywords on as fields of the request's body. Rows that are to be
    labelled stay on the server, under the name in the answer's `dataset`.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def queue(
        self,
        policy: str,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **request: Any,
    ) -> Json:
        """Pick the `size` rows whose labels are worth most to a policy."""
        preferred_name = f"{policy[:_MAX_POLICY_PREFIX_LENGTH]}-unlabelled"
        body = {"dataset": self._ensure_dataset(preferred_name, rows, dataset, read), **request}
        return run_job(self._transport, api_path("policies", policy, "label-queue"), body, progress=progress)

    def discover(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        labelled: LabelsByRow | None = None,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **request: Any,
    ) -> Json:
        """Pick the `size` rows likeliest to be of small groups that have no label yet.

        `labelled` holds every label that has been given so far.
        """
        dataset_name = self._ensure_dataset("unlabelled", rows, dataset, read)
        body = {"labelled": _labels_as_json(labelled or {}), **request}
        return run_job(self._transport, api_path("datasets", dataset_name, "discover"), body, progress=progress)

    def add_labels(self, dataset: str, labels: LabelsByRow, *, name: str, **request: Any) -> Dataset:
        """Make the new dataset `name` from the rows of `dataset` that have `labels`.

        With `policy=`, it has the rows of that policy's version and then these, ready to train on.
        """
        body = {"name": name, "labels": _labels_as_json(labels), **request}
        path = api_path("datasets", dataset, "labels")
        return cast(Dataset, self._transport.request_json("POST", path, body, with_idempotency_key=True))

    def learning_curves(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **request: Any,
    ) -> Json:
        """Measure whether more labels are worth buying, and of which class.

        Give a `policy`, or a `target` and `costs`.
        """
        with dataset_for_request(self._transport, rows, dataset, read) as dataset_name:
            body = {"dataset": dataset_name, **request}
            return run_job(self._transport, "/v1/learning-curves", body, progress=progress)

    def _ensure_dataset(
        self, preferred_name: str, rows: TableSource | None, dataset: str | None, read: UploadOptions | None
    ) -> str:
        """Return `dataset`, or upload `rows` to keep and return the name that they got."""
        if rows is not None and dataset is None:
            return upload_under_free_name(self._transport, preferred_name, rows, read)["name"]
        if rows is None and dataset is not None:
            return dataset
        raise InvalidInput("invalid_input", "Give rows or a dataset's name: one of the two.", at="/dataset")


def _labels_as_json(labels: LabelsByRow) -> list[Json]:
    return [{"row": row, "label": label} for row, label in labels.items()]
