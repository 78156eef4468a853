"""A decision is found by its id without reading its log, even in a log that PostgreSQL has no statistics of."""

import pytest
from sqlalchemy import event, insert, text

from breakeven.tables.options import ReadOptions
from breakeven_service.db.models import DecisionRow
from breakeven_service.features.decisions import operations
from breakeven_service.features.decisions.rows import _read_stored
from breakeven_service.features.decisions.schemas import DecisionPageQuery
from breakeven_service.features.outcomes.operations import report_outcomes
from breakeven_service.features.policies.operations import find_policy
from tests.support.loans import RECORD, ok, score

LOG_ROWS = 5000


def rows_read(plan):
    own_rows = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
    return max([own_rows, *map(rows_read, plan.get("Plans", []))])


def check_plan(cursor, statement, parameters, is_sqlite):
    if is_sqlite:
        plan = str(cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters).fetchall())
        assert "sqlite_autoindex_decisions_1" in plan, (statement, plan)
        return
    cursor.execute("SAVEPOINT explaining")
    [[[explained]]] = cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}", parameters).fetchall()
    cursor.execute("ROLLBACK TO explaining")
    assert rows_read(explained["Plan"]) <= 20, (statement, explained)


@pytest.fixture
def database(shared):
    with shared.database() as database:
        yield database


def test_every_query_by_id_goes_through_the_primary_key(api, policy, name, database):
    ok(api.patch(policy + "?accept_new_fields=true", json={"id_field": "ref"}))
    score(api, name, [RECORD | {"ref": "first"}])
    with database.write() as session:
        log_id = find_policy(session, name).log_id
        first = session.get_one(DecisionRow, (log_id, "first"))
        row = {"revision": first.revision, "decided_at": first.decided_at, "entry": first.entry}
        session.execute(text("DELETE FROM decisions WHERE log_id = :log_id"), {"log_id": log_id})
        for filled_log_id in (-log_id, log_id):
            if filled_log_id == log_id and not database.is_sqlite:
                session.execute(text("ANALYZE decisions"))
            rows = [row | {"log_id": filled_log_id, "id": f"{number:036}"} for number in range(LOG_ROWS)]
            session.connection().execute(insert(DecisionRow), rows)

    checked = []

    @event.listens_for(database.engine, "before_cursor_execute")
    def explain(connection, cursor, statement, parameters, *_):
        if "decisions" in statement:
            check_plan(cursor.connection.cursor(), statement, parameters, database.is_sqlite)
            checked.append(statement.split()[0])

    wanted = f"{LOG_ROWS // 2:036}"
    with database.read() as session:
        assert list(_read_stored(session.connection(), log_id, [wanted, "", "zz", wanted[:-1]])) == [wanted]
    report = report_outcomes(database, name, f"id,label\n{wanted},1\nunknown,0\n".encode(), ReadOptions())
    assert report.recorded == report.unknown == 1
    assert operations.get_decision(database, name, wanted).outcome == "1"
    assert len(operations.list_decisions(database, name, DecisionPageQuery(limit=3)).items) == 3
    operations.erase_decision(database, name, wanted)
    assert set(checked) == {"SELECT", "UPDATE", "DELETE"}
    assert api.get(f"{policy}/decisions/{wanted}").status_code == 404
