from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack, cast

from breakeven._base.lazy_imports import pl
from breakeven._base.python_values import ensure_list
from breakeven.client.chunks import TableScoring
from breakeven.client.datasets import UploadOptions, named
from breakeven.client.models import RemoteModel
from breakeven.client.transport import Transport, path_of
from breakeven.scoring.interface import Scoring, ValidatedOptions
from breakeven.shapes import (
    Evaluation,
    FileOptions,
    Json,
    OutcomesReport,
    PolicySettings,
    Preview,
    PriorEstimate,
    Revision,
)
from breakeven.tables.sources import TableSource, as_file

if TYPE_CHECKING:
    from breakeven.scoring.local import LocalPolicy


class Change(PolicySettings, total=False):
    """With `if_revision`, a policy that is at another revision is left as it is, and PreconditionFailed is raised."""

    note: str | None
    if_revision: int | None
    accept_new_fields: bool


class RemotePolicy(Scoring):
    """A policy on a server. It holds nothing but the name, so each call meets the live revision."""

    def __init__(self, transport: Transport, name: str) -> None:
        self._transport, self.name, self._path = transport, name, path_of("policies", name)

    def __repr__(self) -> str:
        return f"<RemotePolicy {self.name!r} at {self._transport.url}>"

    def get(self, revision: int | None = None) -> Revision:
        path = self._path if revision is None else path_of("policies", self.name, "revisions", revision)
        return cast(Revision, self._transport.get(path))

    def history(self) -> list[Revision]:
        """Oldest first."""
        return list(self._transport.every(f"{self._path}/revisions"))

    def set(self, **change: Unpack[Change]) -> Revision:
        """Makes the policy, or sets every field of it. The model is by default the one of the same name."""
        return self._write("PUT", "", {"model": self.name, **change})

    def update(self, **change: Unpack[Change]) -> Revision:
        """Replaces the fields that it names. Nothing is retrained."""
        return self._write("PATCH", "", dict(change))

    def rollback(
        self, revision: int, *, note: str | None = None, if_revision: int | None = None, accept_new_fields: bool = False
    ) -> Revision:
        """Makes a new revision equal to that one."""
        conditions = {"if_revision": if_revision, "accept_new_fields": accept_new_fields}
        return self._write("POST", "/rollback", {"revision": revision, "note": note, **conditions})

    def delete(self, *, purge: bool = False) -> None:
        self._transport.send("DELETE", self._path, query={"purge": purge})

    def preview(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        target: str | None = None,
        read: UploadOptions | None = None,
        **change: Unpack[PolicySettings],
    ) -> Preview:
        """What `update` would do, on labelled `rows` or a `dataset`; by default on held-out rows."""
        return cast(Preview, self._ask("preview", rows, dataset, read, {"target": target, **change}))

    def evaluate(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        **request: Any,
    ) -> Evaluation:
        """On the same rows as `preview`. `request` may have `target`, `beta`, or `decisions` for the stored ones."""
        return cast(Evaluation, self._ask("evaluation", rows, dataset, read, request))

    def estimate_prior(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        window_hours: float | None = None,
    ) -> PriorEstimate:
        """Today's share of the positive class: among `rows` or a `dataset`, or else in what the policy has scored."""
        if rows is None and dataset is None:
            return cast(PriorEstimate, self._transport.get(f"{self._path}/prior", window_hours=window_hours))
        live = self.get()
        model = RemoteModel(self._transport, live["model"])
        return model.estimate_prior(rows, version=int(live["version"]), dataset=dataset, read=read)

    def report_outcomes(self, outcomes: TableSource | list[Json], **options: Unpack[FileOptions]) -> OutcomesReport:
        """Each has an `id` and a `label`. Unknown ids are counted, and the rest are kept."""
        body = {"outcomes": outcomes} if isinstance(outcomes, list) else as_file(outcomes)
        report = self._transport.json("POST", f"{self._path}/outcomes", body, query=options, repeatable=True)
        return cast(OutcomesReport, report)

    def monitor(self, **query: Any) -> Json:
        return cast(Json, self._transport.get(f"{self._path}/monitor", **query))

    def download(self, revision: int | None = None) -> LocalPolicy:
        """That revision, or the live one, as an object that decides in this process."""
        from breakeven.scoring.local import LocalPolicy

        query = {"revision": revision}
        return LocalPolicy(self._transport.send("GET", f"{self._path}/download", query=query, repeatable=True).content)

    def _write(self, method: str, path: str, body: Json) -> Revision:
        query, expected = {"accept_new_fields": body.pop("accept_new_fields", False)}, body.pop("if_revision", None)
        headers = {} if expected is None else {"If-Match": f'"{expected}"'}
        return cast(
            Revision, self._transport.json(method, self._path + path, body, query=query, headers=headers, once=True)
        )

    def _ask(
        self, what: str, rows: TableSource | None, dataset: str | None, read: UploadOptions | None, body: Json
    ) -> Any:
        with named(self._transport, rows, dataset, read) as name:
            return self._transport.json("POST", f"{self._path}/{what}", {"dataset": name, **body}, repeatable=True)

    def _score_json(self, body: bytes, *, explain: bool) -> bytes:
        path, query = f"{self._path}/score", {"explain": explain}
        return self._transport.send("POST", path, body, query=query, refusals_repeatable=True).content

    def _score_table(self, rows: TableSource, asked: ValidatedOptions) -> tuple[pl.DataFrame, int]:
        return TableScoring(self._transport, f"{self._path}/score", asked, self._field_types).run(rows)

    def _field_types(self) -> tuple[int, dict[str, str]]:
        """An id is left out: it counts as it is spelled."""
        live = self.get()
        version = RemoteModel(self._transport, live["model"]).get(int(live["version"]))
        types = {feature["name"]: feature["type"] for feature in version["features"]} | live["fields"]
        ids = ensure_list(live["id_field"] or ())
        return live["revision"], {name: kind for name, kind in types.items() if name not in ids}
