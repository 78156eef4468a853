from __future__ import annotations

from typing import Any, cast

from breakeven.client.datasets import UploadOptions, named
from breakeven.client.transport import Transport, path_of
from breakeven.shapes import Evaluation, PriorEstimate, Version
from breakeven.tables.sources import TableSource


class RemoteModel:
    """A model on a server. Where no `version` is given, it is the newest."""

    def __init__(self, transport: Transport, name: str) -> None:
        self._transport, self.name, self._path = transport, name, path_of("models", name)

    def __repr__(self) -> str:
        return f"<RemoteModel {self.name!r} at {self._transport.url}>"

    def get(self, version: int | None = None) -> Version:
        return cast(Version, self._transport.get(self._at(version)))

    def versions(self) -> list[Version]:
        return list(self._transport.every(f"{self._path}/versions"))

    def delete(self, version: int) -> None:
        self._transport.send("DELETE", self._at(version))

    def export(self, version: int | None = None) -> bytes:
        """One file that gives the same answers on another server."""
        return self._transport.send("GET", f"{self._at(version)}/export", repeatable=True).content

    def import_file(self, content: bytes, **options: Any) -> Version:
        """An export; or a LightGBM or XGBoost model, with the `dataset` and `target` to calibrate it on."""
        query = {"wait": True, **options}
        return cast(Version, self._transport.json("POST", f"{self._path}/imports", content, query=query, once=True))

    def evaluate(
        self,
        rows: TableSource | None = None,
        *,
        version: int | None = None,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        **request: Any,
    ) -> Evaluation:
        """On labelled `rows` or a `dataset`; by default on held-out rows. `request` may have `costs` and `prior`."""
        path = f"{self._at(version)}/evaluation"
        with named(self._transport, rows, dataset, read) as name:
            return cast(Evaluation, self._transport.json("POST", path, {"dataset": name, **request}, repeatable=True))

    def estimate_prior(
        self,
        rows: TableSource | None = None,
        *,
        version: int | None = None,
        dataset: str | None = None,
        read: UploadOptions | None = None,
    ) -> PriorEstimate:
        """The share of the positive class among `rows` or a `dataset`, which need no labels."""
        path = f"{self._at(version)}/prior"
        with named(self._transport, rows, dataset, read) as name:
            return cast(PriorEstimate, self._transport.json("POST", path, {"dataset": name}, repeatable=True))

    def _at(self, version: int | None) -> str:
        number = self._transport.get(self._path)["latest_version"] if version is None else version
        return path_of("models", self.name, "versions", number)
