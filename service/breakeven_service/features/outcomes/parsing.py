"""Reads a body of outcomes, which is JSON or a table."""

import codecs
import re
from collections.abc import Iterable

import msgspec

from breakeven._base.serialisation import GZIP_MAGIC, gunzip
from breakeven.decision_log.ids import VALID_ID_DESCRIPTION, build_id
from breakeven.errors import Fault, InvalidInput, pointer, quote, quote_all, suggestion
from breakeven.scoring.table_records import read_table_ids
from breakeven.tables.cells import Cells
from breakeven.tables.labels import class_index
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, find_column, invalid_rows
from breakeven.tables.read import read_file
from breakeven_service.features.policies.revision import RevisionContent

LabelsById = dict[str, str | None]  # a label of None takes an outcome back

# The start of a body that is meant as {"outcomes": [...]}. Any other JSON is a table.
_JSON_REQUEST = re.compile(
    rb"""
    (?:\xef\xbb\xbf)? \s* \{ \s*                                # a byte order mark or none, then an object
    (?: "outcomes"                                              # that has the right key,
      | \}                                                      # or is empty,
      | "(?!records"|data")[^"]*" \s* : \s* \[ \s* [{\]]        # or has its list under a mistyped key
    )
    """,
    re.VERBOSE,
)
_SNIFFED_BYTES = 1000
_SHAPE_REMEDY = 'Send {"outcomes": [{"id": ID, "label": LABEL}, ...]}, or a table with those two columns.'


class _PostedOutcome(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: str | int | float | list[str | int | float]
    label: str | int | float | bool | None


class _PostedOutcomes(msgspec.Struct, forbid_unknown_fields=True):
    outcomes: list[_PostedOutcome]


def parse_outcomes(body: bytes, live: RevisionContent, options: ReadOptions) -> LabelsById:
    """Each id's label, as the live revision spells it. Where an id comes twice, the later one counts."""
    if body.startswith(GZIP_MAGIC):
        body = gunzip(body, options.max_bytes)
    if _JSON_REQUEST.match(body[:_SNIFFED_BYTES]):
        return _parse_json(body, live.compiled_policy.classes)
    return _parse_table(read_file(body, options), live, options)


def _parse_json(body: bytes, classes: tuple[str, ...]) -> LabelsById:
    try:
        outcomes = msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=_PostedOutcomes).outcomes
    except (ValueError, RecursionError) as error:
        raise _invalid_json(str(error)) from None
    ids = []
    for index, outcome in enumerate(outcomes):
        decision_id = build_id(outcome.id if isinstance(outcome.id, list) else [outcome.id])
        if decision_id is None:
            raise InvalidInput(
                "invalid_input",
                f"{quote(outcome.id)} is no id.",
                remedy=f"Send {VALID_ID_DESCRIPTION}.",
                parts={"value": quote(outcome.id)},
                at=pointer("outcomes", index, "id"),
            )
        ids.append(decision_id)
    labels = _match_classes([outcome.label for outcome in outcomes], classes)
    return dict(zip(ids, labels, strict=True))


def _invalid_json(message: str) -> InvalidInput:
    """The error for a message of msgspec's, such as "Object contains unknown field `lable` - at `$.outcomes[3]`"."""
    _, _, path = message.partition(" - at `$")
    at = pointer(*re.findall(r"\w+", path))
    cause = f"{message[:200]}."
    unknown_field = re.search("unknown field `(.*?)`", message)
    if unknown_field is None:
        return InvalidInput("invalid_input", cause, remedy=_SHAPE_REMEDY, at=at)
    field = unknown_field.group(1)
    known_fields = ["id", "label"] if at else ["outcomes"]
    remedy = suggestion(field, known_fields)
    return InvalidInput("invalid_input", cause, remedy=remedy, parts={"field": field[:200]}, at=at)


def _parse_table(table: RawTable, live: RevisionContent, options: ReadOptions) -> LabelsById:
    """Reads a table of ids and labels. A row with no label says nothing, and takes nothing back."""
    label_column = find_column("label", table.columns)
    target = live.version.details["settings"]["target"]
    if label_column is None and target:
        label_column = find_column(target, table.columns)
    id_columns = _find_id_columns(table, live)
    if label_column is None or id_columns is None:
        raise InvalidInput(
            "invalid_input", f"The body has the fields {quote_all(table.columns)}.", remedy=_SHAPE_REMEDY
        )

    faults_by_row: dict[int, Fault] = {}
    ids = read_table_ids(table, id_columns, faults_by_row, fault_limit=table.rows)
    labels = _match_classes(Cells(table, options).categories(label_column), live.compiled_policy.classes, table)
    faults = {row: fault for row, fault in faults_by_row.items() if labels[row] is not None}
    if faults:
        raise invalid_rows(table, faults)
    return {decision_id: label for decision_id, label in zip(ids, labels, strict=True) if label is not None}


def _find_id_columns(table: RawTable, live: RevisionContent) -> tuple[str, ...] | None:
    """The policy's id fields if the table has them all, or else its column "id", or else None."""
    id_fields = live.settings.id_fields()
    if id_fields and all(find_column(name, table.columns) for name in id_fields):
        return id_fields
    if find_column("id", table.columns) is not None:
        return ("id",)
    return None


def _match_classes(
    labels: Iterable[object], classes: tuple[str, ...], table: RawTable | None = None
) -> list[str | None]:
    """The class that each label means, as `classes` spells it. None stays None. The labels may be of a `table`."""
    class_by_label: dict[object, str | None] = {None: None}
    matched = []
    for index, label in enumerate(labels):
        if label not in class_by_label:
            at = pointer("outcomes", index, "label")
            try:
                class_by_label[label] = classes[class_index(label, classes, at=at)]
            except InvalidInput as error:
                if table is None:
                    raise
                cause = table.locate(index, error.cause)
                parts = error.parts | table.row_parts(index)
                raise InvalidInput(error.code, cause, remedy=error.remedy, parts=parts, at=at) from None
        matched.append(class_by_label[label])
    return matched
