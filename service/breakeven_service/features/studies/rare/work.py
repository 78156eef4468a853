"""The work of the two jobs. Only a job's own process imports this."""

from dataclasses import asdict

from breakeven._base.deadline import Deadline
from breakeven.studies.rare.associations import associations
from breakeven.studies.rare.items import baskets_of_lines, baskets_of_rows
from breakeven.studies.rare.report import rare_case_report
from breakeven.training.features import choose_features
from breakeven_service.features.datasets.operations import find_dataset, load_table
from breakeven_service.features.studies.rare.operations import item_columns, plan_report
from breakeven_service.features.studies.rare.schemas import AssociationsRequest, RareCasesRequest
from breakeven_service.jobs.context import JobContext


def run_rare_cases(context: JobContext) -> None:
    asked = context.job.request
    request = RareCasesRequest.model_validate(asked["settings"])
    pace = Deadline(request.budget_seconds, context.progress)
    context.progress(0.0, "reading the rows")
    with context.database.read() as session:
        plan = plan_report(session, asked["model"], asked["version"], request)
        sample = plan.basis.sample(plan.names)
    assert sample.table is not None
    report = rare_case_report(
        sample,
        plan.chooser,
        choose_features(sample.table, sample.rows, plan.options)[0],
        group=plan.options.group,
        max_cases=request.max_cases,
        seed=request.seed,
        pace=pace,
    )
    context.succeed(asdict(report))


def run_associations(context: JobContext) -> None:
    request = AssociationsRequest.model_validate(context.job.request["settings"])
    pace = Deadline(request.budget_seconds, context.progress)
    context.progress(0.0, "reading the rows")
    with context.database.read() as session:
        dataset = find_dataset(session, context.job.request["dataset"])
        names = item_columns(dataset, request)
        table = load_table(session, dataset, only=names)
    if request.item is None:
        baskets = baskets_of_rows(table, min_rows=request.min_rows)
    else:
        basket = names[1] if request.basket else None
        baskets = baskets_of_lines(
            table, item=names[0], basket=basket, separator=request.separator, min_rows=request.min_rows
        )
    context.succeed(asdict(associations(baskets, request, pace)))
