"""The route that makes a dataset of labels. Those that queue a job are declared in a module each."""

from fastapi import Response

from breakeven_service.features.datasets.schemas import Dataset
from breakeven_service.features.studies.labelling import operations
from breakeven_service.features.studies.labelling.schemas import LabelsRequest
from breakeven_service.http.routing import CurrentCaller, Db, PathName, needs, router_for

router = router_for("labelling", "/v1")


@router.post("/datasets/{name}/labels", status_code=201, dependencies=needs("write"))
def add_labels(database: Db, caller: CurrentCaller, name: PathName, body: LabelsRequest, response: Response) -> Dataset:
    """Labels for some rows of this dataset make a new one. The rows are marked, so that they only help the fit."""
    dataset, is_new = operations.store_labelled_dataset(database, name, body, by=caller.name)
    response.status_code = 201 if is_new else 200
    return dataset
