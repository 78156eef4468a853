"""The app factory."""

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
from breakeven_service.auth.snapshot import SnapshotCache
from breakeven_service.core.settings import MEGABYTE, Settings
from breakeven_service.db.audit import Repeated
from breakeven_service.db.database import Database
from breakeven_service.db.lease import LEASE_SECONDS
from breakeven_service.features.audit.routes import router as audit
from breakeven_service.features.datasets.routes import router as datasets
from breakeven_service.features.decisions.recorder import Recorder
from breakeven_service.features.decisions.routes import router as decisions
from breakeven_service.features.evaluation.routes import router as evaluation
from breakeven_service.features.keys.routes import caller_router
from breakeven_service.features.keys.routes import router as keys
from breakeven_service.features.monitor.routes import router as monitor
from breakeven_service.features.outcomes.routes import router as outcomes
from breakeven_service.features.policies.routes import router as policies
from breakeven_service.features.probes.metrics import Metrics
from breakeven_service.features.probes.routes import router as monitoring
from breakeven_service.features.recalibration.routes import router as recalibration
from breakeven_service.features.scoring.cache import PolicyCache
from breakeven_service.features.scoring.endpoint import ScoreEndpoint
from breakeven_service.features.scoring.open_inference.routes import router as inference
from breakeven_service.features.scoring.routes import router as scoring
from breakeven_service.features.studies.comparisons.routes import router as comparisons
from breakeven_service.features.studies.labelling.routes import router as labelling
from breakeven_service.features.studies.rare.routes import router as rare
from breakeven_service.features.traffic.routes import router as traffic
from breakeven_service.features.traffic.tallies import Tallies
from breakeven_service.features.versions.routes import router as versions
from breakeven_service.http.admission import AdmissionLimiter
from breakeven_service.http.problems import answer_error
from breakeven_service.jobs.routes import router as jobs
from breakeven_service.runtime.middleware import Middleware, Watched, answer_failure
from breakeven_service.runtime.pages import add_api_page, add_console
from breakeven_service.runtime.replays import first_answer

_DESCRIPTION = """Turns rare-event predictions into the cheapest decision.

Upload a **dataset**, train a **model**, give a **policy** your costs, and **score** records with it.
Costs and priors change without retraining."""


class _AnswerErrors:
    """Catches what a route raises, before the framework would answer it with a bare 500."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            return await self._app(scope, receive, watched := Watched(scope, send))
        except BaseException as error:
            return await answer_failure(error, scope, receive, watched)


def create_app(settings: Settings) -> Middleware:
    """For a database that is migrated already."""
    database, live = Database(settings), SnapshotCache(settings)
    cache = PolicyCache(database, max_bytes=settings.model_cache_mb * MEGABYTE)
    tallies, recorder = Tallies(database), Recorder(settings)
    score, metrics = ScoreEndpoint(cache, tallies, recorder, settings), Metrics(tallies.new_decisions)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        warm_up()
        preloading = asyncio.create_task(cache.preload(live.start().revisions))
        await asyncio.wait([preloading], timeout=0.3)
        gc.freeze()  # or a full collection walks every imported module, in the middle of a request
        tasks = [
            asyncio.create_task(each) for each in (tallies.keep_writing(), _follow(live, cache, metrics, preloading))
        ]
        yield
        for task in (preloading, *tasks):
            task.cancel()
        await tallies.write()
        for part in (recorder, live, score, database):
            part.close()

    app = _framework(lifespan)
    app.state.database, app.state.settings, app.state.score = database, settings, score
    app.state.tallies, app.state.live, app.state.metrics = tallies, live, metrics
    for name, megabytes, turns in (
        ("uploads", settings.max_upload_mb, 2),
        ("reports", 4 * settings.max_score_json_mb, 4),
    ):
        room = AdmissionLimiter(
            name, max_bytes=megabytes * MEGABYTE, max_requests=settings.max_large_requests, turns=turns
        )
        setattr(app.state, name, room)
    return Middleware(app, score, live, metrics, settings)


async def _follow(live: SnapshotCache, cache: PolicyCache, metrics: Metrics, first: asyncio.Task[None]) -> None:
    await first
    followed = None
    while True:
        await asyncio.sleep(LEASE_SECONDS)
        if (snapshot := live.leased()) is not None and snapshot is not followed:
            metrics.keep_only(snapshot.revisions.keys())
            await cache.preload((followed := snapshot).revisions)


def _framework(lifespan: Lifespan[FastAPI]) -> FastAPI:
    app = FastAPI(
        title="Breakeven",
        version=version("breakeven"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,  # whose address would be wrong behind a proxy
        swagger_ui_oauth2_redirect_url=None,
        separate_input_output_schemas=False,
        exception_handlers={HTTPException: answer_error, RequestValidationError: answer_error, Repeated: first_answer},
    )
    app.add_middleware(_AnswerErrors)
    for router in (datasets, versions, policies, scoring, inference, evaluation, traffic):
        app.include_router(router)
    for router in (decisions, outcomes, monitor, recalibration):
        app.include_router(router)
    for router in (comparisons, rare, labelling, jobs, keys, caller_router, audit, monitoring):
        app.include_router(router)
    add_console(app)
    add_api_page(app)
    return app
