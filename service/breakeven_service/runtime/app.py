"""The app factory: builds one worker's parts, and the routes that use them."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from breakeven.scoring.pipeline import warm_up
from breakeven_service.auth.access import AccessChecker
from breakeven_service.auth.snapshot import SnapshotCache
from breakeven_service.core.settings import MEGABYTE, Settings, is_loopback
from breakeven_service.db.audit import Repeated
from breakeven_service.db.database import Database
from breakeven_service.db.lease import LEASE_SECONDS
from breakeven_service.features.audit.routes import router as audit_router
from breakeven_service.features.datasets.routes import router as datasets_router
from breakeven_service.features.decisions.recorder import Recorder
from breakeven_service.features.decisions.routes import router as decisions_router
from breakeven_service.features.evaluation.routes import router as evaluation_router
from breakeven_service.features.history.routes import router as history_router
from breakeven_service.features.keys.routes import caller_router
from breakeven_service.features.keys.routes import router as keys_router
from breakeven_service.features.monitor.routes import router as monitor_router
from breakeven_service.features.outcomes.routes import router as outcomes_router
from breakeven_service.features.policies.routes import router as policies_router
from breakeven_service.features.probes.metrics import Metrics
from breakeven_service.features.probes.routes import router as probes_router
from breakeven_service.features.scoring.cache import PolicyCache
from breakeven_service.features.scoring.endpoint import ScoreEndpoint
from breakeven_service.features.scoring.open_inference.routes import router as open_inference_router
from breakeven_service.features.scoring.routes import router as scoring_router
from breakeven_service.features.studies.comparisons.routes import router as comparisons_router
from breakeven_service.features.studies.labelling.routes import router as labelling_router
from breakeven_service.features.studies.rare.routes import router as rare_router
from breakeven_service.features.traffic.routes import router as traffic_router
from breakeven_service.features.traffic.tallies import TallyWriter
from breakeven_service.features.versions.routes import router as versions_router
from breakeven_service.http.admission import AdmissionLimiter
from breakeven_service.http.control import MAX_CONTROL_BYTES
from breakeven_service.http.problems import answer_error
from breakeven_service.http.reports import ReportLimiter
from breakeven_service.jobs.kind_routes import build_router
from breakeven_service.jobs.routes import router as jobs_router
from breakeven_service.runtime.job_kinds import JOB_KINDS
from breakeven_service.runtime.middleware import Middleware, ResponseWatcher, answer_failure
from breakeven_service.runtime.pages import add_api_page, add_console
from breakeven_service.runtime.replays import answer_repeated_request

_DESCRIPTION = """Turns rare-event predictions into the cheapest decision.

Upload a **dataset**, train a **model**, give a **policy** your costs, and **score** records with it.
Costs and priors change without retraining."""

# In the order in which /docs shows their sections.
_ROUTERS = (
    datasets_router,
    versions_router,
    policies_router,
    scoring_router,
    open_inference_router,
    evaluation_router,
    traffic_router,
    decisions_router,
    outcomes_router,
    history_router,
    monitor_router,
    comparisons_router,
    rare_router,
    labelling_router,
    jobs_router,
    keys_router,
    caller_router,
    audit_router,
    probes_router,
)

_PRELOAD_WAIT_SECONDS = 0.3  # after this a new worker starts to serve, and goes on loading policies meanwhile
_UPLOADS_AT_ONCE = 2
_CONTROL_BODIES_AT_ONCE = 2
_BULK_BODIES_AT_ONCE = 4


def create_app(settings: Settings) -> Middleware:
    """The ASGI app of one worker. The database must have been migrated."""
    database = Database(settings)
    snapshots = SnapshotCache(settings)
    access = AccessChecker(snapshots, on_loopback=is_loopback(settings.host))
    scoring_database = Database(settings)  # a pool of its own, which no route can use up
    policies = PolicyCache(scoring_database, max_bytes=settings.model_cache_mb * MEGABYTE)
    tallies = TallyWriter(database)
    recorder = Recorder(settings)
    score_endpoint = ScoreEndpoint(policies, tallies, recorder, access, settings)
    metrics = Metrics(tallies.take_new_decisions)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        warm_up()
        preloading = asyncio.create_task(policies.preload(snapshots.start().revisions))
        await asyncio.wait([preloading], timeout=_PRELOAD_WAIT_SECONDS)
        gc.freeze()  # or a full collection walks every imported module, in the middle of a request
        writing_tallies = asyncio.create_task(tallies.keep_writing())
        following = asyncio.create_task(_follow_live_revisions(snapshots, policies, metrics, after=preloading))
        yield
        for task in (preloading, writing_tallies, following):
            task.cancel()
        await tallies.write()
        for part in (recorder, snapshots, score_endpoint, scoring_database, database):
            part.close()

    app = _create_fastapi_app(lifespan)
    app.state.database = database
    app.state.settings = settings
    app.state.score = score_endpoint
    app.state.tallies = tallies
    app.state.live = snapshots
    app.state.access = access
    app.state.metrics = metrics
    _add_admission_limiters(app, settings)
    return Middleware(app, score_endpoint, snapshots, metrics, settings)


def _create_fastapi_app(lifespan: Lifespan[FastAPI]) -> FastAPI:
    """The framework's part of the app: every route and page, and the handling of errors."""
    app = FastAPI(
        title="Breakeven",
        version=version("breakeven"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,  # the address of such a redirect would be wrong behind a proxy
        swagger_ui_oauth2_redirect_url=None,
        separate_input_output_schemas=False,
        exception_handlers={
            HTTPException: answer_error,
            RequestValidationError: answer_error,
            Repeated: answer_repeated_request,
        },
    )
    app.add_middleware(_AnswerErrors)
    for router in _ROUTERS:
        app.include_router(router)
    for kind in JOB_KINDS:
        app.include_router(build_router(kind))
    add_console(app)
    add_api_page(app)
    return app


def _add_admission_limiters(app: FastAPI, settings: Settings) -> None:
    """Limits the large requests that are not for scoring."""
    app.state.reports = ReportLimiter()
    app.state.control_bodies = AdmissionLimiter(
        "large control requests",
        max_bytes=settings.max_large_requests * MAX_CONTROL_BYTES,
        max_requests=settings.max_large_requests,
        permits=_CONTROL_BODIES_AT_ONCE,
    )
    app.state.uploads = AdmissionLimiter(
        "uploads",
        max_bytes=settings.max_upload_mb * MEGABYTE,
        max_requests=settings.max_large_requests,
        permits=_UPLOADS_AT_ONCE,
    )
    app.state.bulk_bodies = AdmissionLimiter(
        "requests with outcomes or records",
        max_bytes=_BULK_BODIES_AT_ONCE * settings.max_score_json_mb * MEGABYTE,
        max_requests=settings.max_large_requests,
        permits=_BULK_BODIES_AT_ONCE,
    )


async def _follow_live_revisions(
    snapshots: SnapshotCache, policies: PolicyCache, metrics: Metrics, *, after: asyncio.Task[None]
) -> None:
    """With each new snapshot, loads its revisions ahead of their requests, and drops deleted policies' metrics."""
    await after
    previous = None
    while True:
        await asyncio.sleep(LEASE_SECONDS)
        snapshot = snapshots.leased()
        if snapshot is None or snapshot is previous:
            continue
        previous = snapshot
        metrics.keep_only(snapshot.revisions.keys())
        await policies.preload(snapshot.revisions)


class _AnswerErrors:
    """Middleware that answers what a route raises, before the framework would answer it with a bare 500."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        watched_send = ResponseWatcher(scope, send)
        try:
            await self._app(scope, receive, watched_send)
        except BaseException as error:
            await answer_failure(error, scope, receive, watched_send)
