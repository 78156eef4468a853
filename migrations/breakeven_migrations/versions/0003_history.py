"""Policies' histories: their records, the states of their entities, and what was erased."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, PrimaryKeyConstraint, SmallInteger, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "histories",
        Column("log_id", Integer, nullable=False, autoincrement=False),
        Column("catalog", LargeBinary, nullable=False),
        PrimaryKeyConstraint("log_id", name="pk_histories"),
    )
    op.create_table(
        "history_records",
        Column("history_id", Integer, nullable=False, autoincrement=False),
        Column("id", Text().with_variant(Text(collation="C"), "postgresql"), nullable=False),
        Column("time", Double, nullable=False),
        Column("inputs", LargeBinary, nullable=False),
        Column("action", Text, nullable=False),
        Column("outcome", SmallInteger, nullable=False),
        PrimaryKeyConstraint("history_id", "id", name="pk_history_records"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "history_entities",
        Column("view_id", Integer, nullable=False, autoincrement=False),
        Column("id", BigInteger, nullable=False, autoincrement=False),
        Column("state", LargeBinary, nullable=False),
        PrimaryKeyConstraint("view_id", "id", name="pk_history_entities"),
    )
    op.create_table(
        "history_erasures",
        Column("history_id", Integer, nullable=False, autoincrement=False),
        Column("id", BigInteger, nullable=False, autoincrement=False),
        PrimaryKeyConstraint("history_id", "id", name="pk_history_erasures"),
    )
    if op.get_bind().dialect.name == "postgresql":
        # A state is rewritten with each record: leave room for that on its own page, and never compress it.
        op.execute("ALTER TABLE history_entities SET (fillfactor = 60, toast_tuple_target = 8160)")
