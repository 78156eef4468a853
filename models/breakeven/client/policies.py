"""The client's handle on one policy: changing it, asking about it, and scoring by it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, cast

from breakeven._base.lazy_imports import pl
from breakeven._base.python_values import encode_json, ensure_list
from breakeven.client.chunks import ChunkedScoring
from breakeven.client.datasets import UploadOptions, dataset_for_request
from breakeven.client.history import PastUpload, entity_path
from breakeven.client.models import RemoteModel
from breakeven.client.text_columns import LiveFields
from breakeven.client.transport import Transport, api_path
from breakeven.errors import InvalidInput
from breakeven.scoring.interface import Records, ScoreOptions, ScoringInterface, ValidatedOptions, with_revision
from breakeven.shapes import (
    Dataset,
    Entity,
    Evaluation,
    FileOptions,
    HistoryReport,
    HistorySummary,
    Json,
    OutcomesReport,
    PolicySettings,
    Preview,
    PreviewSettings,
    PriorEstimate,
    Revision,
)
from breakeven.tables.notation import PLAIN, notation_from_json
from breakeven.tables.options import ColumnType
from breakeven.tables.pandas_index import advising_on_index
from breakeven.tables.sources import TableSource, as_file
from breakeven.tables.write import TableFormat

if TYPE_CHECKING:
    from breakeven.scoring.local import LocalPolicy


class Change(PolicySettings, total=False):
    """The settings to write, with a note for the revision and the conditions of writing.

    With `if_revision`, a policy that is at another revision is left as it is, and PreconditionFailed is raised.
    `accept_new_fields` allows a change after which records need more fields than they did.
    """

    note: str | None
    if_revision: int | None
    accept_new_fields: bool


class RemotePolicy(ScoringInterface):
    """A policy on a server. It holds nothing but the name, so each call meets the live revision."""

    def __init__(self, transport: Transport, name: str) -> None:
        self.name = name
        self._transport = transport
        self._path = api_path("policies", name)

    def __repr__(self) -> str:
        return f"<RemotePolicy {self.name!r} at {self._transport.url}>"

    def get(self, revision: int | None = None) -> Revision:
        """That revision, or by default the live one."""
        path = self._path if revision is None else api_path("policies", self.name, "revisions", revision)
        return cast(Revision, self._transport.get(path))

    def revisions(self) -> list[Revision]:
        """Every revision, oldest first."""
        return list(self._transport.iter_items(f"{self._path}/revisions"))

    def history(self) -> list[Revision]:
        """Another name for `revisions`. For what the policy knows of past records, see `describe_history`."""
        return self.revisions()

    def set(self, **change: Unpack[Change]) -> Revision:
        """Makes the policy, or sets every field of it. The model is by default the one of the same name."""
        return self._write("PUT", self._path, {"model": self.name, **change})

    def update(self, **change: Unpack[Change]) -> Revision:
        """Replaces the fields that it names. Nothing is retrained."""
        return self._write("PATCH", self._path, dict(change))

    def rollback(
        self,
        revision: int,
        *,
        include_log_settings: bool = False,
        note: str | None = None,
        if_revision: int | None = None,
        accept_new_fields: bool = False,
    ) -> Revision:
        """Makes a new revision that decides as that one did.

        `id_field`, `keep_records` and the log's other settings stay as they are, unless `include_log_settings`.
        """
        change = {
            "revision": revision,
            "include_log_settings": include_log_settings,
            "note": note,
            "if_revision": if_revision,
            "accept_new_fields": accept_new_fields,
        }
        return self._write("POST", f"{self._path}/rollback", change)

    def delete(self, *, purge: bool = False) -> None:
        """Deletes the policy and its revisions. One with stored decisions needs `purge`, which deletes those too."""
        self._transport.send("DELETE", self._path, query={"purge": purge})

    def preview(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        target: str | None = None,
        by: str | None = None,
        read: UploadOptions | None = None,
        **change: Unpack[PreviewSettings],
    ) -> Preview:
        """What `update` would do, on labelled `rows` or a `dataset`; by default on held-out rows.

        `by`, a column or "day", "week" or "month", adds `groups`. With `prior="observed"` the policy's prior stays as
        it is, and the rows are costed as they are.
        """
        request = {"target": target, "by": by, **change}
        return cast(Preview, self._post_with_rows("preview", rows, dataset, read, request))

    def evaluate(
        self,
        rows: TableSource | None = None,
        *,
        dataset: str | None = None,
        read: UploadOptions | None = None,
        **request: Any,
    ) -> Evaluation:
        """The live revision's cost, metrics and curves, on the same rows as `preview`.

        `request` may have `target`, `beta`, `by`, `prior` to weight the rows to, or `decisions` to use the stored ones.
        """
        return cast(Evaluation, self._post_with_rows("evaluation", rows, dataset, read, request))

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
        return model.estimate_prior(rows, version=live["version"], dataset=dataset, read=read)

    def score_in_parts(
        self, rows: TableSource, /, *, for_workbook: bool = False, **options: Unpack[ScoreOptions]
    ) -> Iterator[pl.DataFrame]:
        """The results of `score` as consecutive frames. Of a large CSV or TSV file, only a few blocks are in memory.

        With `for_workbook`, the kept columns hold a workbook's cells, which only `write_frames` can use.
        """
        validated = ValidatedOptions.validate(options)
        output_format: TableFormat = "xlsx" if for_workbook else "arrow"
        scoring = ChunkedScoring(self._transport, f"{self._path}/score", validated, self._fetch_fields, output_format)
        for results in scoring.frames(rows):
            yield with_revision(results, scoring.revision)

    def report_outcomes(self, outcomes: TableSource | list[Json], **options: Unpack[FileOptions]) -> OutcomesReport:
        """Reports the true labels of stored decisions, each as an `id` and a `label`. Unknown ids are only counted."""
        body = {"outcomes": outcomes} if isinstance(outcomes, list) else as_file(outcomes)
        report = self._transport.request_json(
            "POST", f"{self._path}/outcomes", body, query=options, with_idempotency_key=True
        )
        return cast(OutcomesReport, report)

    def add_history(self, records: TableSource | Records, **options: Unpack[FileOptions]) -> HistoryReport:
        """Gives a policy with history past records, with or without labels, in any order. Nothing is decided."""
        upload = PastUpload(self._transport, f"{self._path}/history", options)
        if isinstance(records, Mapping):
            raise InvalidInput("invalid_input", "Put the record in a list: add_history([record]).")
        rows = encode_json({"records": records}) if isinstance(records, list | tuple) else cast(TableSource, records)
        with advising_on_index(rows):
            return upload.add(rows, self._fetch_fields)

    def describe_history(self) -> HistorySummary:
        """The fields that the policy's history reads, and how many past records it has."""
        return cast(HistorySummary, self._transport.get(f"{self._path}/history"))

    def entity(self, key: str | Sequence[str], value: object, *, at: str | None = None) -> Entity:
        """What is known of one entity, such as `("card", "c1")` or `(["card", "shop"], ["c1", "s1"])`.

        `at` is the time to which its sums are decayed.
        """
        return cast(Entity, self._transport.get(entity_path(self.name, key, value), at=at))

    def erase_entity(self, key: str | Sequence[str], value: object) -> None:
        """Erases what is known of one entity, which then reads as new."""
        self._transport.send("DELETE", entity_path(self.name, key, value))

    def monitor(self, **query: Any) -> Json:
        """The monitor's report on the policy's traffic and outcomes. `query` holds that route's parameters."""
        return cast(Json, self._transport.get(f"{self._path}/monitor", **query))

    def make_dataset(
        self, name: str, *, more_fields: Iterable[str] = (), since: str | None = None, until: str | None = None
    ) -> Dataset:
        """Makes a dataset to train on, of the kept records that have outcomes. `since` and `until` are ISO times."""
        body = {"name": name, "more_fields": ensure_list(more_fields), "since": since, "until": until}
        return cast(Dataset, self._transport.request_json("POST", f"{self._path}/datasets", body))

    def download(self, revision: int | None = None) -> LocalPolicy:
        """That revision, or the live one, as an object that decides in this process. One with history is refused."""
        from breakeven.scoring.local import LocalPolicy

        response = self._transport.send("GET", f"{self._path}/download", query={"revision": revision}, idempotent=True)
        return LocalPolicy(response.content)

    def _write(self, method: str, path: str, change: Json) -> Revision:
        """Sends a change. Its two conditions go in the query and in a header, and the rest is the body."""
        body = dict(change)
        query = {"accept_new_fields": body.pop("accept_new_fields", False)}
        expected_revision = body.pop("if_revision", None)
        headers = {} if expected_revision is None else {"If-Match": f'"{expected_revision}"'}
        return cast(
            Revision,
            self._transport.request_json(method, path, body, query=query, headers=headers, with_idempotency_key=True),
        )

    def _post_with_rows(
        self, route: str, rows: TableSource | None, dataset: str | None, read: UploadOptions | None, body: Json
    ) -> Any:
        """Posts to one of the policy's routes that takes a dataset. `rows` are uploaded as one, for just this call."""
        with dataset_for_request(self._transport, rows, dataset, read) as dataset_name:
            request = {"dataset": dataset_name, **body}
            return self._transport.request_json("POST", f"{self._path}/{route}", request, idempotent=True)

    def _score_json(self, body: bytes, *, explain: bool) -> bytes:
        path = f"{self._path}/score"
        return self._transport.send("POST", path, body, query={"explain": explain}, retry_if_refused=True).content

    def _score_table(self, rows: TableSource, options: ValidatedOptions) -> tuple[pl.DataFrame, int]:
        scoring = ChunkedScoring(self._transport, f"{self._path}/score", options, self._fetch_fields)
        results = pl.concat(scoring.frames(rows))
        return results, scoring.revision

    def _fetch_fields(self) -> LiveFields:
        """The live revision's number, and the type and notation of each field that it reads.

        The fields of an id are left out, because an id counts as it is spelled.
        """
        live = self.get()
        version = RemoteModel(self._transport, live["model"]).get(live["version"])
        feature_types = {feature["name"]: feature["type"] for feature in version["features"]}
        types = feature_types | live["fields"]
        id_fields = tuple(ensure_list(live["id_field"] or ()))
        for name in id_fields:
            types.pop(name, None)
        shown: dict[str, Any] = live.get("field_notations", {}) | {
            feature["name"]: feature.get("notation") for feature in version["features"]
        }
        notations = {name: notation_from_json(shown.get(name)) or PLAIN for name in types}
        return LiveFields(live["revision"], cast(dict[str, ColumnType], types), notations, id_fields)
