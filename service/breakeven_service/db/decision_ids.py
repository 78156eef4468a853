"""The conditions that find stored decisions through the primary key, whatever the database's statistics say.

PostgreSQL takes a log that it has not analysed yet to hold one row. The index by time then looks as good to it as the
primary key, and it would read the whole log to find one id.
"""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Dialect, Text, and_, bindparam, literal, select, text
from sqlalchemy.dialects.postgresql import ARRAY

from breakeven_service.db.models import DecisionRow

# For each id, the first row at or after it in the order of the primary key, which no other index can give.
_POSTGRESQL_HAS_ID = text("""
    decisions.ctid = ANY(ARRAY(
        SELECT found.ctid
        FROM unnest(:wanted_ids) AS wanted (id), LATERAL (
            SELECT ctid, log_id, id FROM decisions
            WHERE (log_id, id) >= ((SELECT :wanted_log_id), wanted.id)
            ORDER BY log_id, id LIMIT 1
        ) AS found
        WHERE found.log_id = :wanted_log_id AND found.id = wanted.id
    ))
""")


def has_id_in(dialect: Dialect, log_id: int, ids: Collection[str]) -> ColumnElement[bool]:
    """The condition that a decision is in this log, and has one of these ids."""
    if dialect.name == "sqlite":
        return and_(DecisionRow.log_id == log_id, DecisionRow.id.in_(ids))
    wanted_ids = bindparam("wanted_ids", list(ids), ARRAY(Text))
    return and_(_POSTGRESQL_HAS_ID.bindparams(wanted_ids, wanted_log_id=log_id))


def is_in_log(log_id: int) -> ColumnElement[bool]:
    """The condition that a decision is in this log, which the planner then takes to be of the average size."""
    return DecisionRow.log_id == select(literal(log_id)).scalar_subquery()
