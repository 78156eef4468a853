from __future__ import annotations

from typing import Any

from breakeven._base.progress import Progress, silent
from breakeven.client.datasets import UploadOptions, named
from breakeven.client.models import RemoteModel
from breakeven.client.studies import Studies
from breakeven.client.transport import path_of
from breakeven.errors import InvalidInput
from breakeven.shapes import Json
from breakeven.tables.sources import TableSource


class RareCases(Studies):
    """Where no `version` is given, it is the newest. `request` has the fields of the route's body."""

    def rules(self, model: str, *, version: int | None = None) -> list[Json]:
        """Empty unless a rule learner trained the version, and found some."""
        return list(self._transport.get(self._at(model, version, "rules"))["items"])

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
        """The subgroups of the positive class: in labelled `rows` or a `dataset`, or by default in held-out rows."""
        path = self._at(model, version, "rare-cases")
        with named(self._transport, rows, dataset, read) as name:
            return self._result(path, {"dataset": name, **request}, progress)

    def associations(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        progress: Progress = silent,
        **request: Any,
    ) -> Json:
        """Rare items that occur together, in `rows` or a `dataset`."""
        with named(self._transport, rows, dataset, read) as name:
            if name is None:
                raise InvalidInput("invalid_input", "Give rows, or a dataset's name.", at="/dataset")
            return self._result(path_of("datasets", name, "associations"), request, progress)

    def _at(self, model: str, version: int | None, part: str) -> str:
        number = RemoteModel(self._transport, model).get()["version"] if version is None else version
        return path_of("models", model, "versions", number, part)
