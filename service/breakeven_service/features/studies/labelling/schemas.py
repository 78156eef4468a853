"""The requests and answers of the label queue, discovery, learning curves and new labels.

A class's docstring is its description in OpenAPI, so what is only for the code's readers is in comments.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, StrictBool, Tag

from breakeven.errors import Notice
from breakeven.policy.setting_types import ClassPrior, Costs, Label, pick_number_or_by_class
from breakeven.studies.labelling.shapes import LearningCurves, Pick, Proposal
from breakeven.tables.spelling import as_text, key_of
from breakeven.training.options import ValidationChoice
from breakeven_service.features.versions.schemas import Columns, DelayDays, HistorySettings, Instant
from breakeven_service.http.schemas import Name, Number, RequestModel, Text

MAX_PROPOSED_ROWS = 5000
MAX_LABELS = 20_000

_MAX_ROW_DIGITS = 11  # a longer key is left as text, and refused, without the cost of converting it


def _check_label_not_blank(label: str) -> str:
    text = as_text(label)
    if not text:
        raise ValueError("A label cannot be empty. Leave the row out")
    return text


RowNumber = Annotated[int, Field(strict=True, ge=0, lt=2**31, description="Counted from 0.")]
ProposalSize = Annotated[int, Field(strict=True, ge=1, le=MAX_PROPOSED_ROWS, description="How many rows to propose.")]
NonBlankLabel = Annotated[Label, AfterValidator(_check_label_not_blank)]
Price = Annotated[Number, Field(ge=1e-6, le=1e12)]
LabelCost = Annotated[
    Annotated[Price, Tag("<number>")] | Annotated[dict[Text, Price], Tag("<by class>")],
    Discriminator(pick_number_or_by_class),
]


# What a labeller said of one row.
class Answer(RequestModel):
    row: RowNumber
    label: NonBlankLabel | None = Field(None, description="Null for a row that was seen, and could not be told.")


def _expand_short_forms(value: object) -> object:
    """Turns `{"7": "ok"}` and `[7]` into lists of answers. Anything else is left for validation to judge."""
    if isinstance(value, dict):
        return [{"row": _parse_row_key(key), "label": label} for key, label in value.items()]
    if isinstance(value, list):
        return [{"row": entry} if isinstance(entry, int) else entry for entry in value]
    return value


def _parse_row_key(key: str) -> int | str:
    if len(key) <= _MAX_ROW_DIGITS and key.isdecimal():
        return int(key)
    return key


def _check_one_label_per_row(answers: list[Answer]) -> list[Answer]:
    """A row may be answered twice, as long as the labels are spellings of the same one."""
    first_labels: dict[int, str] = {}
    for answer in answers:
        if answer.label is None:
            continue
        label = key_of(answer.label)
        first_label = first_labels.setdefault(answer.row, label)
        if label != first_label:
            raise ValueError(f"Row {answer.row} has two labels. Keep one")
    return answers


Answers = Annotated[
    list[Answer],
    Field(max_length=MAX_LABELS),
    BeforeValidator(_expand_short_forms),
    AfterValidator(_check_one_label_per_row),
]


class StudyRequest(RequestModel):
    """The fields that the request of every labelling job has."""

    seed: Annotated[int, Field(strict=True, ge=0, lt=2**31)] = 0
    budget_seconds: Annotated[Number, Field(gt=0, le=3600)] = Field(
        45, description="After this long it answers with what it has, and a warning."
    )

    @classmethod
    def from_stored(cls, stored_request: dict[str, Any]) -> Self:
        """Reads these fields out of a job's request, which has others beside them."""
        return cls.model_validate({key: value for key, value in stored_request.items() if key in cls.model_fields})


# Asks which rows of a dataset a policy would gain most from having labelled.
class QueueRequest(StudyRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "new-loans", "size": 50}]})

    dataset: Name = Field(description="The rows to pick from.")
    size: ProposalSize = 50
    skip: list[RowNumber] = Field([], max_length=MAX_LABELS, description="Rows not to propose.")


# Asks for rows that may belong to a class that no answer has met yet.
class DiscoveryRequest(StudyRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"size": 10, "labelled": [{"row": 7, "label": "ok"}]}]})

    size: ProposalSize = 10
    labelled: Answers | None = Field(None, description="Every answer so far.")
    ordinary: NonBlankLabel | None = Field(
        None, description="The majority's label. Default: the one given most, if twice."
    )
    features: Columns | None = Field(None, description="The columns to look at.")
    ignore: Columns | None = Field(None, description="The columns to leave out.")


# Labels for some rows of a dataset, and the new dataset to make of them.
class LabelsRequest(RequestModel):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "loans-2", "policy": "loans", "labels": [{"row": 7, "label": 1}]}]}
    )

    name: Name = Field(description="Of the new dataset.")
    labels: Answers
    policy: Name | None = Field(None, description="Gives `target`, the classes, and `add_to`: its version's dataset.")
    target: NonBlankLabel | None = Field(None, description="The column of labels. Required without a policy.")
    add_to: Name | None = Field(None, description="Labelled rows to join. With none, this dataset is filled in.")
    chosen: StrictBool = Field(True, description="False only if the rows were drawn at random.")


class CurvesRequest(StudyRequest):
    """A `policy` gives every setting that is left out. Without one, `dataset` and `target` are required."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"policy": "loans", "budget": 2000, "label_cost": 2}]})

    policy: Name | None = None
    dataset: Name | None = None
    target: Text | None = None
    positive: Label | None = None
    costs: Costs | None = None
    prior: ClassPrior | None = Field(None, description="The positive class's real share.")
    budget: Annotated[Number, Field(gt=0, le=1e12)] | None = Field(
        None, description="For more labels, in cost units. Default: what the rows at hand would cost."
    )
    label_cost: LabelCost = Field(1.0, description="Of one more labelled row; or a map by class.")
    features: Columns | None = None
    ignore: Columns | None = None
    group: Text | None = None
    time: Text | None = None
    validation: ValidationChoice | None = None
    outcome_delay_days: DelayDays | None = None
    labels_as_of: Instant | None = None
    weight: Text | None = None
    chosen: Text | None = None
    history: StrictBool | HistorySettings | None = None


Cell = int | float | str | None
Record = dict[str, Cell]  # a row's cells by column, for a labeller to read


# A row of the label queue, with its cells.
@dataclass(frozen=True, kw_only=True)
class QueueItem(Pick):
    record: Record


# A row that discovery proposes, with its cells.
@dataclass(frozen=True, kw_only=True)
class DiscoveryItem(Proposal):
    record: Record


# The result of a label-queue job.
class Queue(BaseModel):
    policy: str
    revision: int
    dataset: str
    target: str | None
    classes: list[str]
    confident: bool = Field(description="False if the model may be no better than chance, so that its cut says little.")
    items: list[QueueItem] = Field(description="The most valuable first.")
    warnings: list[str]
    warning_details: list[Notice] = []


# The result of a discovery job.
class Discovered(BaseModel):
    dataset: str
    features: list[str]
    confident: bool = Field(description="Whether any item is from a spot that chance does not explain.")
    items: list[DiscoveryItem] = Field(description="The most promising first.")
    warnings: list[str]
    warning_details: list[Notice] = []


# The result of a learning-curves job.
@dataclass(frozen=True, kw_only=True)
class Curves(LearningCurves):
    dataset: str
    cost_unit: str | None
