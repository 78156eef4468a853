from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from breakeven._base.progress import Progress, silent
from breakeven.client.datasets import UploadOptions, named, upload_near
from breakeven.client.studies import Studies
from breakeven.client.transport import path_of
from breakeven.errors import InvalidInput
from breakeven.shapes import Dataset, Json
from breakeven.tables.sources import TableSource, as_file

Labels = Mapping[int, object]  # by row, counted from 0


class Labelling(Studies):
    """What to label next. Each takes `rows` or a `dataset`, and passes other keywords on as the request's fields.

    Rows to be labelled stay on the server, under the name in the answer's `dataset`.
    """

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
        """The `size` rows whose labels are worth most to a policy."""
        body = {"dataset": self._kept(f"{policy[:80]}-unlabelled", rows, dataset, read), **request}
        return self._result(path_of("policies", policy, "label-queue"), body, progress)

    def discover(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        labelled: Labels | None = None,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **request: Any,
    ) -> Json:
        """The `size` rows likeliest to be of small groups that `labelled`, every answer so far, has not met."""
        path = path_of("datasets", self._kept("unlabelled", rows, dataset, read), "discover")
        return self._result(path, {"labelled": _listed(labelled or {}), **request}, progress)

    def add_labels(self, dataset: str, labels: Labels, *, name: str, **request: Any) -> Dataset:
        """The new dataset `name`. With `policy=`, it has that version's rows and then these, ready to train on."""
        body = {"name": name, "labels": _listed(labels), **request}
        return cast(
            Dataset, self._transport.json("POST", path_of("datasets", dataset, "labels"), body, repeatable=True)
        )

    def learning_curves(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **request: Any,
    ) -> Json:
        """Whether more labels are worth buying, and of which class. Give a `policy`, or a `target` and `costs`."""
        with named(self._transport, rows, dataset, read) as name:
            return self._result(path_of("learning-curves"), {"dataset": name, **request}, progress)

    def _kept(self, near: str, rows: TableSource | None, dataset: str | None, read: UploadOptions | None) -> str:
        if rows is not None and dataset is None:
            return upload_near(self._transport, near, as_file(rows), read or {})["name"]
        if rows is None and dataset is not None:
            return dataset
        raise InvalidInput("invalid_input", "Give rows or a dataset's name: one of the two.", at="/dataset")


def _listed(labels: Labels) -> list[Json]:
    return [{"row": row, "label": label} for row, label in labels.items()]
