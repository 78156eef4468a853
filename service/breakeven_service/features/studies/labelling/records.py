"""The cells of proposed rows, as JSON for a labeller to read."""

from datetime import datetime

from breakeven.tables.raw import find_column
from breakeven.tables.table import Table
from breakeven_service.features.studies.labelling.schemas import Cell, Record

_MAX_CELLS = 100_000
_MAX_CELL_CHARACTERS = 300
_MAX_EXACT_INTEGER = 2**53  # past this, a float does not hold every integer


def read_records(table: Table, rows: list[int], *, preferred: list[str], hidden: str = "") -> list[Record]:
    """A record for each of `rows`, without the column `hidden`.

    A long list of rows from a wide table keeps fewer columns: the `preferred` ones before any other.
    """
    columns = _choose_columns(table, preferred, hidden, max_columns=_MAX_CELLS // max(len(rows), 1))
    records: list[Record] = [{} for _ in rows]
    for name in columns:
        values = table.columns[name].gather(rows).to_list()
        for record, value in zip(records, values, strict=True):
            record[name] = _to_json_cell(value)
    return records


def _choose_columns(table: Table, preferred: list[str], hidden: str, *, max_columns: int) -> list[str]:
    """The columns to show, in the table's order."""
    visible = list(table.columns)
    if hidden:
        visible = [name for name in visible if not find_column(name, [hidden])]
    preferred_columns = {find_column(name, table.columns) for name in preferred}
    by_priority = [name for name in visible if name in preferred_columns]
    by_priority += [name for name in visible if name not in preferred_columns]
    kept = set(by_priority[:max_columns])
    return [name for name in visible if name in kept]


def _to_json_cell(value: str | float | datetime | None) -> Cell:
    if value is None:
        return None
    if isinstance(value, str):
        if len(value) > _MAX_CELL_CHARACTERS:
            return value[: _MAX_CELL_CHARACTERS - 1] + "…"
        return value
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if value.is_integer() and abs(value) < _MAX_EXACT_INTEGER:
        return int(value)
    return value
