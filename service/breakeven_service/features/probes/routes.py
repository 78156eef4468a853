"""The liveness and readiness probes, and the metrics."""

import asyncio
from contextlib import suppress

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from breakeven_service.auth.snapshot import Snapshot
from breakeven_service.db.database import Database
from breakeven_service.db.errors import DATABASE_ERRORS
from breakeven_service.features.probes.metrics import COUNTED_WITHIN_SECONDS
from breakeven_service.http.routing import Db, needs, router_for
from breakeven_service.jobs.operations import count_unfinished

router = router_for("probes", "")

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(request: Request) -> dict[str, str]:
    """It can score: its kernels are compiled, and its view of the database is recent enough."""
    snapshot = await request.app.state.live.current()
    return {"status": "stale" if snapshot.stale else "ok"}


@router.get(
    "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}, dependencies=needs("metrics")
)
async def metrics(request: Request, database: Db) -> Response:
    """For Prometheus: the counts of all of this server's workers."""
    await asyncio.sleep(1.5 * COUNTED_WITHIN_SECONDS)  # so that all that was answered before is in it
    gauges = await run_in_threadpool(_read_gauges, database, request.scope["snapshot"])
    text = await run_in_threadpool(request.app.state.metrics.render, gauges)
    return Response(text, media_type=_PROMETHEUS_TEXT)


def _read_gauges(database: Database, snapshot: Snapshot) -> list[Metric]:
    stale = GaugeMetricFamily("breakeven_stale", "1 while the database is out of reach.", int(snapshot.stale))
    revisions = GaugeMetricFamily("breakeven_policy_revision", "Each policy's live revision.", labels=["policy"])
    for name, revision in snapshot.revisions.items():
        revisions.add_metric([name], revision.number)
    jobs = GaugeMetricFamily("breakeven_jobs", "Unfinished jobs, of the whole instance.", labels=["state"])
    if not snapshot.stale:
        with suppress(*DATABASE_ERRORS):
            for state, count in count_unfinished(database).items():
                jobs.add_metric([state], count)
    return [stale, revisions, jobs]
