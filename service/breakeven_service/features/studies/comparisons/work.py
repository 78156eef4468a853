"""The work of a comparison's job. Only the job's own process imports this."""

from breakeven.studies.comparison.compare import compare
from breakeven.studies.comparison.shapes import entrants_of
from breakeven_service.features.datasets.operations import find_dataset, load_table
from breakeven_service.features.studies.comparisons.operations import request_of
from breakeven_service.features.studies.comparisons.schemas import Comparison
from breakeven_service.jobs.context import JobContext


def run_comparison(context: JobContext) -> None:
    request = request_of(context.job)
    with context.database.read() as session:
        table = load_table(session, find_dataset(session, request.dataset))
    with context.cores() as cores:
        found = compare(
            table,
            request.settings().options(),
            request.terms(),
            entrants_of(request.strategies, request.strategy_options),
            budget_seconds=request.budget_seconds,
            cores=cores,
            progress=context.progress,
        )
    named = {"id": context.job.id, "winner": found.ranking[0]["strategy"], "summary": found.summary()}
    context.succeed(Comparison.model_validate(vars(found) | named).model_dump(mode="json"))
