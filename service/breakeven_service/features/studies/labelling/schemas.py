from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, StrictBool, Tag

from breakeven.studies.labelling.shapes import LearningCurves, Pick, Proposal
from breakeven.tables.spelling import as_text, key_of
from breakeven_service.features.policies.schemas import Costs
from breakeven_service.features.versions.schemas import ClassPrior, Columns, Label
from breakeven_service.http.schemas import Name, Number, RequestModel, Text

MAX_SIZE, MAX_LABELS = 5000, 20_000


def _not_blank(label: str) -> str:
    if not as_text(label):
        raise ValueError("A label cannot be empty. Leave the row out")
    return as_text(label)


Row = Annotated[int, Field(strict=True, ge=0, lt=2**31, description="Counted from 0.")]
Size = Annotated[int, Field(strict=True, ge=1, le=MAX_SIZE, description="How many rows to propose.")]
Given = Annotated[Label, AfterValidator(_not_blank)]
Price = Annotated[Number, Field(ge=1e-6, le=1e12)]
LabelCost = Annotated[
    Annotated[Price, Tag("<number>")] | Annotated[dict[Text, Price], Tag("<by class>")],
    Discriminator(lambda value: "<by class>" if isinstance(value, dict) else "<number>"),
]


class Answer(RequestModel):
    row: Row
    label: Given | None = Field(None, description="Null for a row that was seen, and could not be told.")


def _as_list(value: Any) -> Any:
    """Also takes labels by row, and bare rows."""
    if isinstance(value, dict):
        return [
            {"row": int(row) if row[:12].isdecimal() and len(row) < 12 else row, "label": value[row]} for row in value
        ]
    return [{"row": each} if isinstance(each, int) else each for each in value] if isinstance(value, list) else value


def _consistent(answers: list[Answer]) -> list[Answer]:
    labels: dict[int, str] = {}
    for answer in answers:
        if answer.label is not None and labels.setdefault(answer.row, key_of(answer.label)) != key_of(answer.label):
            raise ValueError(f"Row {answer.row} has two labels. Keep one")
    return answers


Answers = Annotated[list[Answer], Field(max_length=MAX_LABELS), BeforeValidator(_as_list), AfterValidator(_consistent)]


class Study(RequestModel):
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**31)] = 0
    budget_seconds: Annotated[Number, Field(gt=0, le=3600)] = Field(
        45, description="After this long it answers with what it has, and a warning."
    )


class QueueRequest(Study):
    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "new-loans", "size": 50}]})

    dataset: Name = Field(description="The rows to pick from.")
    size: Size = 50
    skip: list[Row] = Field([], max_length=MAX_LABELS, description="Rows not to propose.")


class DiscoveryRequest(Study):
    model_config = ConfigDict(json_schema_extra={"examples": [{"size": 10, "labelled": [{"row": 7, "label": "ok"}]}]})

    size: Size = 10
    labelled: Answers | None = Field(None, description="Every answer so far.")
    ordinary: Given | None = Field(None, description="The majority's label. Default: the one given most, if twice.")
    features: Columns | None = Field(None, description="The columns to look at.")
    ignore: Columns | None = Field(None, description="The columns to leave out.")


class LabelsRequest(RequestModel):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "loans-2", "policy": "loans", "labels": [{"row": 7, "label": 1}]}]}
    )

    name: Name = Field(description="Of the new dataset.")
    labels: Answers
    policy: Name | None = Field(None, description="Gives `target`, the classes, and `add_to`: its version's dataset.")
    target: Given | None = Field(None, description="The column of labels. Required without a policy.")
    add_to: Name | None = Field(None, description="Labelled rows to join. With none, this dataset is filled in.")
    chosen: StrictBool = Field(True, description="False only if the rows were drawn at random.")


class CurvesRequest(Study):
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
    weight: Text | None = None
    chosen: Text | None = None


Record = dict[str, int | float | str | None]


@dataclass(frozen=True, kw_only=True)
class QueueItem(Pick):
    record: Record


@dataclass(frozen=True, kw_only=True)
class DiscoveryItem(Proposal):
    record: Record


class Queue(BaseModel):
    policy: str
    revision: int
    dataset: str
    target: str | None
    classes: list[str]
    confident: bool = Field(description="False if the model may be no better than chance, so that its cut says little.")
    items: list[QueueItem] = Field(description="The most valuable first.")
    warnings: list[str]


class Discovered(BaseModel):
    dataset: str
    features: list[str]
    confident: bool = Field(description="Whether any item is from a spot that chance does not explain.")
    items: list[DiscoveryItem] = Field(description="The most promising first.")
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Curves(LearningCurves):
    dataset: str
    cost_unit: str | None
