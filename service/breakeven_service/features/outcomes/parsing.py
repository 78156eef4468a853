"""Reads a body of outcomes, which is JSON or a table."""

import codecs
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import msgspec

from breakeven._base.serialisation import GZIP_MAGIC, gunzip
from breakeven.decision_log.ids import VALID_ID_DESCRIPTION, build_id, id_fault, read_id
from breakeven.errors import MAX_FAULTS, Fault, InvalidInput, pointer, quote, quote_all, suggestion
from breakeven.scoring.results.sizes import check_cell_text
from breakeven.scoring.table_records import read_table_ids
from breakeven.tables.cells import Cells
from breakeven.tables.escaping import escape_formula, unescape_formula
from breakeven.tables.labels import class_index
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, find_column, invalid_rows
from breakeven.tables.read import read_with_format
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


class ParsedOutcomes(NamedTuple):
    """Each id's label, as the live revision spells it. Where an id comes twice, the later one counts.

    An id that has no decision stands for the first of its `other_readings` that has one. Most ids have none.
    """

    labels: LabelsById
    other_readings: dict[str, list[str]]


class _PostedOutcome(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: str | int | float | list[str | int | float]
    label: str | int | float | bool | None


class _PostedOutcomes(msgspec.Struct, forbid_unknown_fields=True):
    outcomes: list[_PostedOutcome]


def parse_outcomes(body: bytes, live: RevisionContent, options: ReadOptions) -> ParsedOutcomes:
    """Reads the outcomes in a body."""
    if body.startswith(GZIP_MAGIC):
        body = gunzip(body, options.max_bytes)
    file_format = "json"
    if _JSON_REQUEST.match(body[:_SNIFFED_BYTES]):
        labels = _parse_json(body, live.compiled_policy.classes)
    else:
        table, file_format = read_with_format(body, replace(options, needed_fields=tuple(live.settings.id_fields())))
        labels = _parse_table(table, live, options, file_bytes=len(body))

    # Reading CSV has taken the apostrophe off an id such as '-X9v, though the file's writer may have meant it.
    respell = escape_formula if file_format == "csv" else unescape_formula
    field_count = len(live.settings.id_fields())
    other_readings = {}
    for decision_id in labels:
        if field_count > 1 or respell(decision_id) != decision_id:
            readings = [reading for reading in read_id(decision_id, field_count, respell) if reading != decision_id]
            if readings:
                other_readings[decision_id] = readings
    return ParsedOutcomes(labels, other_readings)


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


def _parse_table(table: RawTable, live: RevisionContent, options: ReadOptions, *, file_bytes: int) -> LabelsById:
    """A row with no label says nothing, and takes nothing back. Only such a row may have no id."""
    id_columns = _find_id_columns(table, live)
    label_columns = _find_label_columns(table, live)
    check_cell_text(table, [*id_columns, *label_columns], file_bytes=file_bytes)
    labels = read_labels(table, label_columns, live.compiled_policy.classes, options)
    ids = read_table_ids(table, id_columns, {}, fault_limit=0)

    labels_by_id: LabelsById = {}
    faults: dict[int, Fault] = {}
    for row, (decision_id, label) in enumerate(zip(ids, labels, strict=True)):
        if label is None:
            continue
        if decision_id:
            labels_by_id[decision_id] = label
        elif len(faults) < MAX_FAULTS:
            fault = id_fault(id_columns, [table.columns[name][row] for name in id_columns], row)
            faults[row] = Fault(pointer("outcomes", row, "id"), fault.detail)
    if faults:
        raise invalid_rows(table, faults)
    return labels_by_id


def _find_id_columns(table: RawTable, live: RevisionContent) -> list[str]:
    """The policy's id fields if the table has them all, or else its column "id"."""
    for names in (live.settings.id_fields(), ("id",)):
        columns = _find_columns(table, names)
        if names and len(columns) == len(names):
            return columns
    raise _wrong_columns(table)


def _find_label_columns(table: RawTable, live: RevisionContent) -> list[str]:
    """The column "label", the target's, or both."""
    target = live.version.details["settings"]["target"] or "label"
    columns = list(dict.fromkeys(_find_columns(table, ["label", target])))
    if not columns:
        raise _wrong_columns(table)
    return columns


def _find_columns(table: RawTable, names: Iterable[str]) -> list[str]:
    """Those of `names` that the table has, as it spells them."""
    matches = [find_column(name, table.columns) for name in names]
    return [match for match in matches if match is not None]


def _wrong_columns(table: RawTable) -> InvalidInput:
    return InvalidInput("invalid_input", f"The body has the fields {quote_all(table.columns)}.", remedy=_SHAPE_REMEDY)


def read_labels(
    table: RawTable, columns: list[str], classes: tuple[str, ...], options: ReadOptions
) -> list[str | None]:
    """Each row's class. If there are two `columns`, they must agree."""
    cells = Cells(table, options)
    if len(columns) == 1:
        return _match_classes(cells.categories(columns[0]), classes, table)

    try:
        labels, target_labels = [_match_classes(cells.categories(column), classes, table) for column in columns]
    except InvalidInput as error:
        raise _ambiguous_label(columns, error.cause, at=error.faults[0].pointer) from None
    for row, (label, target_label) in enumerate(zip(labels, target_labels, strict=True)):
        if label != target_label:
            finding = table.locate(row, f"One has {quote(label)}, and the other {quote(target_label)}.")
            raise _ambiguous_label(columns, finding, at=pointer("outcomes", row, "label"))
    return labels


def _ambiguous_label(columns: list[str], finding: str, *, at: str) -> InvalidInput:
    return InvalidInput(
        "ambiguous_label",
        f"Either of the columns {quote_all(columns)} could hold the outcomes, and they differ. {finding}",
        remedy="Remove or rename the one that does not hold them.",
        parts={"columns": columns},
        at=at,
    )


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
