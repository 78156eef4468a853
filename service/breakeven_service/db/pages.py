"""Lists, a page at a time. A cursor is the sort key of the last item given."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field
from pydantic_core import to_json
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

from breakeven.errors import InvalidInput, quote

T = TypeVar("T")

PAGE_BYTES = 2**22

_ROWS_PER_FETCH = 16  # few, because one row may be megabytes
_MAX_CURSOR_DIGITS = 9  # so that it fits a 32-bit column


class PageQuery(BaseModel):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str | None = Field(None, pattern=r"^[A-Za-z0-9._-]{1,100}$", description="`next` of the page before.")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None


def read_page(
    session: Session,
    statement: Select[Any],
    sort_key: InstrumentedAttribute[Any],
    query: PageQuery,
    to_item: Callable[[Any], T],
    *,
    descending: bool = False,
) -> Page[T]:
    """One page of the rows that `statement` selects, in the order of `sort_key`, which must be unique among them.

    A page ends early, with the item that takes it past `PAGE_BYTES` of JSON.
    """
    if query.cursor is not None:
        last_key = _parse_cursor(query.cursor, sort_key)
        statement = statement.where(sort_key < last_key if descending else sort_key > last_key)
    statement = statement.add_columns(sort_key).order_by(sort_key.desc() if descending else sort_key)
    statement = statement.limit(query.limit + 1)  # one more shows whether a page follows
    items: list[T] = []
    page_bytes = 0
    next_cursor = None
    with session.execute(statement.execution_options(yield_per=_ROWS_PER_FETCH)) as result:
        for columns in result:
            if len(items) == query.limit or page_bytes > PAGE_BYTES:
                return Page(items=items, next=next_cursor)
            items.append(to_item(columns[0]))
            page_bytes += len(to_json(items[-1]))
            next_cursor = str(columns[-1])  # the sort key
    return Page(items=items, next=None)


def _parse_cursor(cursor: str, sort_key: InstrumentedAttribute[Any]) -> int | str:
    if sort_key.type.python_type is not int:
        return cursor
    if not cursor.isdecimal() or len(cursor) > _MAX_CURSOR_DIGITS:
        raise InvalidInput(
            "invalid_input",
            f"{quote(cursor)} is no cursor of this list.",
            remedy="Send its next.",
            parts={"value": cursor},
            at="/cursor",
        )
    return int(cursor)
