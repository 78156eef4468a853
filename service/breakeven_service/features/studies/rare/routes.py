from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from breakeven.studies.rare.shapes import Associations, RareCaseReport
from breakeven_service.features.studies.rare import operations
from breakeven_service.features.studies.rare.schemas import AssociationsRequest, RareCasesRequest, Rules
from breakeven_service.http.routing import CurrentCaller, Db, PathName, PathNumber, needs, router_for
from breakeven_service.jobs.routes import ACCEPTED, Wait, answer_job

router = router_for("rare cases", "/v1")


@router.get("/models/{name}/versions/{version}/rules", dependencies=needs("read"))
def list_rules(database: Db, name: PathName, version: PathNumber) -> Rules:
    """The rules of a version that a rule learner trained, in the table's own names and units."""
    return operations.list_rules(database, name, version)


@router.post(
    "/models/{name}/versions/{version}/rare-cases",
    response_model=RareCaseReport,
    responses=ACCEPTED,
    dependencies=needs("write"),
)
async def report_rare_cases(
    request: Request,
    database: Db,
    caller: CurrentCaller,
    name: PathName,
    version: PathNumber,
    body: RareCasesRequest | None = None,
    wait: Wait = False,
) -> Response:
    """The subgroups of the positive class, and how much of each the version catches on held-out rows."""
    asked = body or RareCasesRequest()
    job = await run_in_threadpool(operations.request_report, database, name, version, asked, by=caller.name)
    return await answer_job(request, database, job, wait=wait, status=200)


@router.post(
    "/datasets/{name}/associations", response_model=Associations, responses=ACCEPTED, dependencies=needs("write")
)
async def find_associations(
    request: Request,
    database: Db,
    caller: CurrentCaller,
    name: PathName,
    body: AssociationsRequest | None = None,
    wait: Wait = False,
) -> Response:
    """Rare items that occur together far more than chance would have it."""
    asked = body or AssociationsRequest()
    job = await run_in_threadpool(operations.request_associations, database, name, asked, by=caller.name)
    return await answer_job(request, database, job, wait=wait, status=200)
