"""The declaration of a kind of job, from which its route is built and by which a job's process finds its work."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel

from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.operations import NewJob


@dataclass(frozen=True)
class JsonBody:
    """A request that is sent as a JSON body.

    A body that is not `required` may be left out, which gives every field its default. OpenAPI shows such a body
    under `title`.
    """

    model: type[BaseModel]
    required: bool = True
    title: str = "Body"


@dataclass(frozen=True)
class FileUpload:
    """A request whose body is a file, and whose options are in the query. The query's model must declare `wait`."""

    query: type[BaseModel]


@dataclass(frozen=True, kw_only=True)
class JobKind:
    """One kind of job: how it is asked for, checked and done. List it in `runtime/job_kinds.py`.

    It gets the route `POST path`, which needs the scope `write`. The route answers 202 with the job and its
    `Location`; or, with `?wait=true`, `status` with the `result`.

    `validate(session, request, **arguments)` runs in the API's process, in a read transaction. It refuses whatever can
    be refused without doing the work, and returns the job to queue. `arguments` are the parameters of the path, of
    which `version` is a number and any other a name; and for a `FileUpload` also `file`, the bytes.

    `before_validating(database, request)` is for a kind that must wait for something before that transaction begins.

    `run(context)` does the work in the job's own process, and ends with `context.succeed`. It may be run again after a
    crash. The API's process imports the module too, so `run` imports scikit-learn, SciPy and polars, and whatever
    needs them, inside the function.

    `answer_at_once(database, request, by=..., **arguments)` is for a kind that some requests need no job for. It is
    called before `validate`, and returns the result, or None if a job is needed.
    """

    name: str  # stored with each job, so it cannot change once it is released
    path: str
    request: JsonBody | FileUpload
    result: type
    status: int = 200
    validate: Callable[..., NewJob]
    run: Callable[[JobContext], None]
    answer_at_once: Callable[..., BaseModel | None] | None = None
    before_validating: Callable[..., None] | None = None

    # How OpenAPI presents the route. Its summary and its operation id are made from `operation`.
    tag: str
    operation: str
    description: str
