"""One declaration gives a kind of job its route and its work. The app and the job run in the test's own process."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
from pydantic import BaseModel, Field
from starlette.testclient import TestClient

from breakeven.errors import InvalidInput
from breakeven_service.core.settings import Settings
from breakeven_service.db.models import AuditRow
from breakeven_service.features.datasets.job_dataset import load_job_dataset
from breakeven_service.features.datasets.operations import delete_dataset, find_dataset
from breakeven_service.http.schemas import RequestModel
from breakeven_service.jobs.claims import claim_next
from breakeven_service.jobs.kind import JobKind, JsonBody
from breakeven_service.jobs.operations import NewJob, validate_and_enqueue
from breakeven_service.runtime import job_kinds
from breakeven_service.runtime.app import create_app
from breakeven_service.runtime.job_process import run_job
from tests.support.loans import loans, ok, problem, upload

PATH = "/v1/datasets/loans/count"


class CountRequest(RequestModel):
    times: int = Field(1, ge=0)


class Count(BaseModel):
    rows: int


def validate_count(session, request, *, name):
    if request.times == 13:
        raise InvalidInput("unlucky", "Not 13.", at="/times")
    return NewJob(request.model_dump(), dataset=find_dataset(session, name))


def run_count(context):
    times = context.job.request["times"]
    if times == 0:
        raise InvalidInput("nothing_counted", "Nothing was counted.", remedy="Count once.", parts={"times": times})
    context.succeed({"rows": times * load_job_dataset(context).table.rows})


COUNT = JobKind(
    name="count",
    path="/v1/datasets/{name}/count",
    request=JsonBody(CountRequest, required=False),
    result=Count,
    status=201,
    validate=validate_count,
    run=run_count,
    tag="datasets",
    operation="count_rows",
    description="Counts the rows.",
)


@pytest.fixture
def database(instance):
    with instance.database() as database:
        yield database


@pytest.fixture
def serve(instance, database):
    """Starts an app that has the kind `COUNT` and the dataset `loans`, with settings that no variable holds."""

    @contextmanager
    def serve(**changes):
        database_url = instance.settings["database_url"] or None
        settings = Settings(data_dir=instance.settings["data_dir"], database_url=database_url, api_key="key", **changes)
        with TestClient(create_app(settings), headers={"Authorization": "Bearer key"}) as api:
            upload(api, "loans", loans(100))
            yield api

    job_kinds.JOB_KINDS.append(COUNT)
    yield serve
    job_kinds.JOB_KINDS.remove(COUNT)


def run_next_job(database):
    run_job(database, claim_next(database), Settings())


def test_a_declared_kind_is_queued_run_and_answered(serve, database):
    with serve() as api:
        once = {"json": {"times": 2}, "headers": {"Idempotency-Key": "once"}}
        response = api.post(PATH, **once)
        job = ok(response, 202)
        assert (job["kind"], job["state"], job["request"]) == ("count", "queued", {"times": 2})
        assert response.headers["Location"] == f"/v1/jobs/{job['id']}"
        problem(api.delete("/v1/datasets/loans"), 409, "dataset_in_use")
        with database.read() as session:
            entry = session.query(AuditRow).filter_by(action="job.queued").one()
        assert entry.details == {"kind": "count", "dataset": "loans"}

        run_next_job(database)
        assert ok(api.get(response.headers["Location"]))["result"] == {"rows": 200}
        assert ok(api.post(f"{PATH}?wait=true", **once), 201) == {"rows": 200}


def test_a_declared_kind_refuses_bad_requests_and_keeps_its_works_error(serve, database):
    with serve() as api:
        problem(api.post(PATH, json={"times": -1}), 422, "invalid_input")
        problem(api.post(PATH, json={"times": 13}), 422, "unlucky")
        problem(api.post(f"{PATH}?wait=maybe"), 422, "invalid_input")
        problem(api.post("/v1/datasets/-/count"), 422, "invalid_input")
        problem(api.post("/v1/datasets/other/count"), 404, "dataset_not_found")
        reader = ok(api.post("/v1/keys", json={"name": "reader", "scopes": ["read"]}), 201)["key"]
        problem(api.post(PATH, headers={"Authorization": f"Bearer {reader}"}), 403)
        assert ok(api.get("/v1/jobs"))["items"] == []

        job = api.post(PATH, json={"times": 0}).headers["Location"]
        run_next_job(database)
        error = ok(api.get(job))["error"]
        assert (error["code"], error["remedy"], error["parts"]) == ("nothing_counted", "Count once.", {"times": 0})


def test_a_declared_kind_is_in_openapi(serve):
    with serve() as api:
        route = ok(api.get("/openapi.json"))["paths"][COUNT.path]["post"]
    assert route["operationId"] == "count_rows_v1_datasets__name__count_post"
    assert (route["tags"], route["description"]) == (["datasets"], "Counts the rows.")
    assert route["security"] == [{"key": ["write"]}]
    assert [parameter["name"] for parameter in route["parameters"]] == ["name", "wait"]
    for status, schema in (("201", "Count"), ("202", "Job")):
        assert route["responses"][status]["content"]["application/json"]["schema"]["$ref"].endswith(f"/{schema}")


def test_the_queue_has_the_apps_limit_and_not_the_environments(serve, monkeypatch):
    monkeypatch.setenv("BREAKEVEN_MAX_QUEUED_JOBS", "1")
    with serve(max_queued_jobs=2) as api:
        assert ok(api.post(PATH), 202)["request"] == {"times": 1}
        ok(api.post(PATH), 202)
        assert problem(api.post(PATH), 429, "too_many_jobs")["parts"] == {"limit": 2}


def test_a_request_is_validated_again_if_its_dataset_is_replaced_meanwhile(serve, database):
    validated_rows = []

    def validate():
        with database.read() as session:
            dataset = find_dataset(session, "loans")
        validated_rows.append(dataset.details["rows"])
        if len(validated_rows) == 1:
            delete_dataset(database, "loans")
            upload(api, "loans", loans(50))
        return NewJob({}, dataset=dataset)

    with serve() as api:
        validate_and_enqueue(database, Settings(), "count", validate, by="tests")
        assert validated_rows == [100, 50]
        assert len(ok(api.get("/v1/jobs"))["items"]) == 1


def test_kinds_that_share_a_name_share_their_work():
    for kind in job_kinds.JOB_KINDS:
        assert job_kinds.find_kind(kind.name).run is kind.run


def test_an_app_with_every_kind_loads_nothing_that_only_their_work_needs(tmp_path):
    code = f"""
import sys
from breakeven_service.core.settings import Settings
from breakeven_service.runtime.app import create_app

create_app(Settings(data_dir={str(tmp_path)!r}, database_url=None)).app.openapi()
loaded = {{"sklearn", "imblearn", "joblib", "polars", "pyarrow", "scipy.sparse", "scipy.stats"}} & sys.modules.keys()
assert not loaded, loaded
"""
    subprocess.run([sys.executable, "-c", code], check=True)
