"""Turns the score route's query and body into a decided batch."""

from dataclasses import dataclass, replace
from functools import lru_cache

from starlette.datastructures import QueryParams

from breakeven._base.quick import try_quickly
from breakeven.errors import InvalidInput
from breakeven.model.records import MAX_CELLS
from breakeven.scoring.json_records import JsonBatch
from breakeven.scoring.kept_columns import names_to_keep
from breakeven.scoring.results.sizes import check_cell_text
from breakeven.scoring.table_records import TableBatch, TableRequest
from breakeven.tables.file_options import FILE_OPTIONS
from breakeven.tables.raw import RawTable
from breakeven.tables.read import read_with_format
from breakeven.tables.spelling import key_of
from breakeven_service.features.scoring.formats import TABLE_FORMATS, unwrap_body
from breakeven_service.features.scoring.loaded_revision import LoadedRevision
from breakeven_service.features.scoring.schemas import ScoreQuery
from breakeven_service.http.forms import media_type_of

EMPTY_QUERY = ScoreQuery()
MAX_BAD_ROWS = 250_000  # that one answer reports; each takes a few hundred bytes, however short the row is

_REPEATABLE_OPTIONS = ("keep", *(name for name, option in FILE_OPTIONS.items() if option.is_list))


@dataclass(frozen=True, slots=True)
class BodyLimits:
    """The largest bodies that the score route takes, in bytes."""

    json_bytes: int
    table_bytes: int

    def for_media_type(self, media_type: bytes) -> int:
        """The limit for a body that is not declared as JSON. One that is not declared as a table may be either."""
        if media_type in TABLE_FORMATS:
            return self.table_bytes
        return max(self.json_bytes, self.table_bytes)


@lru_cache(maxsize=64)
def parse_query(query_string: bytes) -> ScoreQuery:
    """Validates a query string. The result is cached, because a caller sends the same one again and again."""
    parameters = QueryParams(query_string)
    options: dict[str, str | list[str]] = {}
    for key in parameters:
        options[key] = parameters.getlist(key) if key in _REPEATABLE_OPTIONS else parameters[key]
    return ScoreQuery.model_validate(options)


def decide_if_small(loaded: LoadedRevision, body: bytes, query: ScoreQuery, is_stale: bool) -> JsonBatch | None:
    """Decides a short body `{"records": [...]}`, unless that is too much work for the event loop."""
    most_records = body.count(b"{") - 1
    if most_records > loaded.max_small_records:
        return None
    return try_quickly(decide_records, loaded, body, query, is_stale)


def decide_records(loaded: LoadedRevision, body: bytes, query: ScoreQuery, is_stale: bool) -> JsonBatch:
    """Decides the body `{"records": [...]}`."""
    explainer = None
    if query is not EMPTY_QUERY:
        _refuse_table_options(query)
        if query.explain:
            explainer = loaded.explainer
    return JsonBatch(loaded.decider, body, loaded.answer_prefix, explainer, loaded.log_settings, is_stale)


def decide_any_body(
    loaded: LoadedRevision, body: bytes, content_type: bytes, query: ScoreQuery, limits: BodyLimits, is_stale: bool
) -> JsonBatch | TableBatch:
    """Decides JSON records or a table, which may be inside a form or gzip."""
    unwrapped = unwrap_body(body, content_type, max_json_bytes=limits.json_bytes, max_table_bytes=limits.table_bytes)
    if unwrapped.is_records:
        records = decide_records(loaded, unwrapped.data, query, is_stale)
        records.check_size()
        return records

    decider = loaded.decider
    report_errors = query.on_error == "report"
    id_fields = () if loaded.log_settings is None else loaded.log_settings.id_fields
    options = replace(
        query.options(max_bytes=limits.table_bytes),
        max_cells=MAX_CELLS,
        needed_fields=(*decider.decoder.names, *id_fields),
        reports_bad_rows=report_errors,
    )
    table, detected_format = read_with_format(unwrapped.data, options)
    cells_per_row = max(len(decider.readers), decider.chooser.prices.size)  # its fields, or its cost matrix
    options.check_shape(table.rows, cells_per_row)
    check_cell_text(table, _list_used_columns(loaded, table, query), file_bytes=len(unwrapped.data))

    answer_format = TABLE_FORMATS.get(media_type_of(content_type), detected_format)
    request = TableRequest(
        options=options, format=answer_format, keep=query.keep, report_errors=report_errors, max_bad_rows=MAX_BAD_ROWS
    )
    explainer = loaded.explainer if query.explain else None
    batch = TableBatch(decider, table, request, explainer, loaded.log_settings)
    batch.check_size()
    return batch


def _list_used_columns(loaded: LoadedRevision, table: RawTable, query: ScoreQuery) -> list[str]:
    """The table's columns that are read, answered with or stored."""
    names = [reader.feature.name for reader in loaded.decider.readers]
    if loaded.log_settings is not None:
        if loaded.log_settings.keeps_records:
            return list(table.columns)
        names += loaded.log_settings.id_fields
    keys = {key_of(name) for name in names}
    return [column for column in table.columns if key_of(column) in keys] + names_to_keep(table, query.keep)


def _refuse_table_options(query: ScoreQuery) -> None:
    table_options = query.model_dump(exclude={"explain"}, exclude_defaults=True)
    if table_options:
        option = next(iter(table_options))
        raise InvalidInput(
            "invalid_input",
            f"?{option}= is for tables.",
            remedy="Leave it out, or set the Content-Type.",
            parts={"option": option},
            at=f"/{option}",
        )
