"""Why a table has no column for a field: nested objects give reasons other than that it is absent."""

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, clip, quote
from breakeven.tables.nesting import fields_of, parents_of
from breakeven.tables.raw import RawTable, find_column


def lies_in_null_object(name: str, table: RawTable, unread_columns: list[str]) -> bool:
    """Whether a field has no column because its object is null in every row.

    Raises if it is an object itself, or may lie in a column that was not opened, such as a Parquet map.
    """
    own_fields = fields_of(name, unread_columns)
    if own_fields:
        cause = f"{quote(name)} holds objects, with fields such as {quote(own_fields[0])}."
        raise InvalidInput("nested_column", cause, remedy="Give it plain values.", parts={"column": clip(name)})
    for parent in parents_of(name):
        column = find_column(parent, table.columns)
        if column is None:
            continue
        cells = table.columns[column]
        if cells.count() == 0:
            return True
        is_unopened = table.typed and (cells.dtype.is_nested() or cells.dtype == pl.Binary)
        if is_unopened and not fields_of(column, table.columns):
            cause = f"{quote(name)} cannot be read from {quote(column)}, which holds lists, maps or bytes."
            remedy = "Send it as a struct, or its fields as columns with dotted names."
            raise InvalidInput("nested_column", cause, remedy=remedy, parts={"column": clip(column)})
    return False
