from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from breakeven_service.features.datasets.schemas import Dataset
from breakeven_service.features.studies.labelling import operations
from breakeven_service.features.studies.labelling.schemas import (
    Curves,
    CurvesRequest,
    Discovered,
    DiscoveryRequest,
    LabelsRequest,
    Queue,
    QueueRequest,
)
from breakeven_service.http.routing import CurrentCaller, Db, PathName, needs, router_for
from breakeven_service.jobs.routes import ACCEPTED, Wait, answer_job

router = router_for("labelling", "/v1")


@router.post("/policies/{name}/label-queue", dependencies=needs("write"), response_model=Queue, responses=ACCEPTED)
async def label_queue(
    request: Request, database: Db, caller: CurrentCaller, name: PathName, body: QueueRequest, wait: Wait = False
) -> Response:
    """The rows of a dataset whose labels are worth most: near the policy's cut, and unlike each other."""
    job = await run_in_threadpool(operations.request_queue, database, name, body, by=caller.name)
    return await answer_job(request, database, job, wait=wait, status=200)


@router.post("/datasets/{name}/discover", dependencies=needs("write"), response_model=Discovered, responses=ACCEPTED)
async def discover(
    request: Request,
    database: Db,
    caller: CurrentCaller,
    name: PathName,
    body: DiscoveryRequest | None = None,
    wait: Wait = False,
) -> Response:
    """Rows that are likely to belong to small, compact groups that no answer has met yet. It needs no model."""
    asked = body or DiscoveryRequest()
    job = await run_in_threadpool(operations.request_discovery, database, name, asked, by=caller.name)
    return await answer_job(request, database, job, wait=wait, status=200)


@router.post("/datasets/{name}/labels", status_code=201, dependencies=needs("write"))
def add_labels(database: Db, caller: CurrentCaller, name: PathName, body: LabelsRequest, response: Response) -> Dataset:
    """Labels for some rows of this dataset make a new one. The rows are marked, so that they only help the fit."""
    dataset, is_new = operations.make_dataset(database, name, body, by=caller.name)
    response.status_code = 201 if is_new else 200
    return dataset


@router.post("/learning-curves", dependencies=needs("write"), response_model=Curves, responses=ACCEPTED)
async def learning_curves(
    request: Request, database: Db, caller: CurrentCaller, body: CurvesRequest, wait: Wait = False
) -> Response:
    """Is more data worth buying? Cost by the rows of each class, and the class mix for a labelling budget."""
    job = await run_in_threadpool(operations.request_curves, database, body, by=caller.name)
    return await answer_job(request, database, job, wait=wait, status=200)
