"""Lists, a page at a time. A cursor is the sort key of the last item given."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

from breakeven.errors import InvalidInput, quote

T = TypeVar("T")


class PageQuery(BaseModel):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str | None = Field(None, pattern=r"^[A-Za-z0-9._-]{1,100}$", description="`next` of the page before.")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None


def page_of(
    session: Session,
    statement: Select[Any],
    key: InstrumentedAttribute[Any],
    query: PageQuery,
    view: Callable[[Any], T],
    *,
    descending: bool = False,
) -> Page[T]:
    if query.cursor is not None:
        is_number = key.type.python_type is int
        if is_number and not (query.cursor.isdecimal() and len(query.cursor) < 10):
            raise InvalidInput(
                "invalid_input", f"{quote(query.cursor)} is no cursor of this list. Send its next.", at="/cursor"
            )
        last = int(query.cursor) if is_number else query.cursor
        statement = statement.where(key < last if descending else key > last)
    statement = statement.add_columns(key).order_by(key.desc() if descending else key)
    rows = session.execute(statement.limit(query.limit + 1)).all()
    cursor = str(rows[-2][-1]) if len(rows) > query.limit else None
    return Page(items=[view(row[0]) for row in rows[: query.limit]], next=cursor)
