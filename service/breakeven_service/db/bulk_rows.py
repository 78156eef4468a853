"""Statements on many rows at once, in plain SQL, for where SQLAlchemy's own would take longer than the database."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, CursorResult

ROWS_PER_STATEMENT = 2_000

T = TypeVar("T")


class BulkTable(NamedTuple):
    """A table whose primary key is the number of an `owner`, and then `id`.

    `column_types` has PostgreSQL's type of `id` and of each other column, by name.
    """

    name: str
    owner: str
    column_types: dict[str, str]

    def insert(self, connection: Connection, owner: int, columns: Sequence[Sequence[Any]], *, replace: bool) -> int:
        """Inserts rows, given as a list for each column. Returns how many were new or, with `replace`, replaced."""
        _, *value_names = self.column_types
        action = "NOTHING"
        if replace:
            action = "UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in value_names)
        start = f"INSERT INTO {self.name} ({self.owner}, {', '.join(self.column_types)}) SELECT {owner:d}, * FROM"
        end = f"WHERE TRUE ON CONFLICT ({self.owner}, id) DO {action}"  # SQLite cannot parse it without a WHERE
        written = 0
        for some_columns in zip(*map(in_chunks, columns), strict=True):
            if connection.dialect.name == "sqlite":
                # One statement of many rows, because `executemany` takes the GIL back for every row.
                row = f"({','.join('?' * len(columns))})"
                rows = f"(VALUES {','.join([row] * len(some_columns[0]))})"
                values = tuple(chain.from_iterable(zip(*some_columns, strict=True)))
            else:
                rows = f"unnest({', '.join(f'%b::{kind}[]' for kind in self.column_types.values())})"
                values = tuple(map(list, some_columns))
            written += connection.exec_driver_sql(f"{start} {rows} {end}", values).rowcount
        return written

    def select(self, connection: Connection, selected: str, owner: int, ids: Sequence[Any]) -> Iterator[Any]:
        """The rows of `SELECT selected`, for each chunk of `ids` in turn."""
        for some_ids in in_chunks(ids):
            yield from self._execute_on(connection, f"SELECT {selected}", owner, some_ids)

    def delete(self, connection: Connection, owner: int, ids: Sequence[Any]) -> None:
        for some_ids in in_chunks(ids):
            self._execute_on(connection, "DELETE", owner, some_ids)

    def _execute_on(self, connection: Connection, verb: str, owner: int, ids: Sequence[Any]) -> CursorResult[Any]:
        start = f"{verb} FROM {self.name} WHERE"
        if connection.dialect.name == "sqlite":
            condition = f"{self.owner} = {owner:d} AND id IN ({','.join('?' * len(ids))})"
            return connection.exec_driver_sql(f"{start} {condition}", tuple(ids))
        # One look-up in the primary key for each id, whatever the statistics say of this owner: see `decision_ids`.
        condition = (
            f"ctid = ANY(ARRAY(SELECT (SELECT ctid FROM {self.name} WHERE {self.owner} = (SELECT {owner:d}) "
            f"AND id = wanted) FROM unnest(%b::{self.column_types['id']}[]) AS wanted))"
        )
        return connection.exec_driver_sql(f"{start} {condition}", (list(ids),))


def in_chunks(items: Sequence[T], size: int = ROWS_PER_STATEMENT) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]
