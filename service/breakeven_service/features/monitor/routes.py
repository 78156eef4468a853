"""The monitor's route."""

from typing import Annotated

from fastapi import Query

from breakeven_service.features.monitor import operations
from breakeven_service.features.monitor.schemas import Monitor, MonitorQuery
from breakeven_service.http.routing import FLUSH_TALLIES, REPORT, CurrentCaller, Db, PathName, needs, router_for

router = router_for("feedback", "/v1/policies/{name}")


@router.get("/monitor", dependencies=[*needs("read"), REPORT, FLUSH_TALLIES])
def monitor_policy(
    database: Db, caller: CurrentCaller, name: PathName, query: Annotated[MonitorQuery, Query()]
) -> Monitor:
    return operations.monitor_policy(database, name, query, is_limited=caller.is_limited)
