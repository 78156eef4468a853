"""The job that finds rare items which occur together in a dataset."""

from dataclasses import asdict
from typing import NamedTuple

from sqlalchemy.orm import Session

from breakeven._base.deadline import Deadline
from breakeven.errors import InvalidInput, clip, pointer, quote
from breakeven.studies.rare.shapes import Associations
from breakeven.tables.table import column_named
from breakeven_service.features.datasets.operations import column_names, find_dataset, load_table
from breakeven_service.features.studies.rare.schemas import AssociationsRequest
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.kind import JobKind, JsonBody
from breakeven_service.jobs.operations import NewJob


class _ItemColumns(NamedTuple):
    """The columns to read, as the dataset spells them. Only a table of order lines or lists has an `item`."""

    names: list[str]
    item: str | None = None
    basket: str | None = None


def validate_associations(session: Session, request: AssociationsRequest, *, name: str) -> NewJob:
    dataset = find_dataset(session, name)
    _find_item_columns(request, column_names(dataset))  # raises if they cannot serve
    return NewJob({"dataset": name, "settings": request.model_dump(mode="json", exclude_unset=True)}, dataset=dataset)


def run_associations(context: JobContext) -> None:
    from breakeven.studies.rare.associations import find_associations
    from breakeven.studies.rare.items import build_baskets_from_lines, build_baskets_from_rows

    request = AssociationsRequest.model_validate(context.job.request["settings"])
    deadline = Deadline(request.budget_seconds, context.report_progress)
    context.report_progress(0.0, "reading the rows")
    with context.database.read() as session:
        dataset = find_dataset(session, context.job.request["dataset"])
        columns = _find_item_columns(request, column_names(dataset))
        table = load_table(session, dataset, only=columns.names)
    if columns.item is None:
        baskets = build_baskets_from_rows(table, min_rows=request.min_rows)
    else:
        baskets = build_baskets_from_lines(
            table, item=columns.item, basket=columns.basket, separator=request.separator, min_rows=request.min_rows
        )
    context.succeed(asdict(find_associations(baskets, request, deadline)))


ASSOCIATIONS = JobKind(
    name="associations",
    path="/v1/datasets/{name}/associations",
    request=JsonBody(AssociationsRequest, required=False),
    result=Associations,
    validate=validate_associations,
    run=run_associations,
    tag="rare cases",
    operation="find_associations",
    description="Rare items that occur together far more than chance would have it.",
)


def _find_item_columns(request: AssociationsRequest, columns: list[str]) -> _ItemColumns:
    if request.item is None:
        return _ItemColumns(_select_columns(request, columns))
    item = column_named(request.item, columns, at="/item")
    if request.basket is None:
        return _ItemColumns([item], item=item)
    basket = column_named(request.basket, columns, at="/basket")
    if basket == item:
        raise InvalidInput(
            "invalid_input",
            f"{quote(item)} is the item.",
            remedy="Name another basket.",
            parts={"column": clip(item)},
            at="/basket",
        )
    return _ItemColumns([item, basket], item=item, basket=basket)


def _select_columns(request: AssociationsRequest, columns: list[str]) -> list[str]:
    """For a table with a basket in each row: the request's `columns`, or all but its `ignore`, in the table's order."""
    if request.columns is not None:
        field = "columns"
        wanted = _resolve_names(request.columns, columns, field)
        selected = [name for name in columns if name in wanted]
    else:
        field = "ignore"
        ignored = _resolve_names(request.ignore or [], columns, field)
        selected = [name for name in columns if name not in ignored]
    if len(selected) < 2:
        raise InvalidInput(
            "invalid_input",
            "Items must come from two columns or more.",
            remedy="Use more, or name one of lists in item, with a separator.",
            at=pointer(field),
        )
    return selected


def _resolve_names(names: list[str], columns: list[str], field: str) -> set[str]:
    """The columns that the names in this field of the request mean."""
    return {column_named(name, columns, at=pointer(field, index)) for index, name in enumerate(names)}
