"""The routes that estimate a prior from unlabelled records."""

from typing import Annotated

from fastapi import Query

from breakeven.policy.setting_types import MAX_WINDOW_HOURS
from breakeven.traffic.estimate import PriorEstimate
from breakeven_service.features.traffic import operations
from breakeven_service.features.traffic.schemas import PriorRequest
from breakeven_service.http.routing import (
    FLUSH_TALLIES,
    REPORT,
    BulkBody,
    CurrentCaller,
    Db,
    PathName,
    PathNumber,
    json_body,
    needs,
    router_for,
)

router = router_for("feedback", "/v1")


@router.post(
    "/models/{name}/versions/{version}/prior", dependencies=needs("read"), openapi_extra=json_body(PriorRequest)
)
def estimate_prior(database: Db, name: PathName, version: PathNumber, body: BulkBody) -> PriorEstimate:
    """Estimates the share of the positive class among unlabelled records."""
    return operations.estimate_for_version(database, name, version, body)


@router.get("/policies/{name}/prior", dependencies=[*needs("read"), REPORT, FLUSH_TALLIES])
def estimate_live_prior(
    database: Db,
    caller: CurrentCaller,
    name: PathName,
    window_hours: Annotated[float, Query(gt=0, le=MAX_WINDOW_HOURS)] = 168,
) -> PriorEstimate:
    """Estimates the share of the positive class from what the policy has scored with its present version."""
    return operations.estimate_for_policy(database, name, window_hours, is_limited=caller.is_limited)
