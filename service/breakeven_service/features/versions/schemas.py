from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag

from breakeven.model.form import FeatureType
from breakeven.tables.options import MAX_COLUMNS
from breakeven.tables.spelling import as_text
from breakeven.training.options import Effort, TrainingOptions
from breakeven_service.http.schemas import CommaSeparated, Name, RequestModel, Share, Text

Label = Annotated[Text, BeforeValidator(lambda value: as_text(value) if isinstance(value, int | float) else value)]
Columns = Annotated[list[Text], Field(max_length=MAX_COLUMNS)]
ClassPrior = Annotated[
    Annotated[Share, Tag("<number>")] | Annotated[dict[Text, Share], Tag("<by class>")],
    Discriminator(lambda value: "<by class>" if isinstance(value, dict) else "<number>"),
]


class FitSettings(RequestModel):
    """What is learned from which rows, whatever the strategy."""

    dataset: Name | None = Field(None, description="Required for a model's first version.")
    target: Text | None = Field(None, description="The column of labels. Required for a model's first version.")
    positive: Label | None = Field(None, description="The class of interest. Default: 1, true, yes or the rare one.")
    features: Columns | None = Field(None, description="The columns to use.")
    ignore: Columns | None = Field(None, description="The columns to leave out.")
    prior: ClassPrior | None = Field(None, description="The positive class's real share, if the file is a sample.")
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**31)] | None = Field(0, description="Fixes the model.")
    group: Text | None = Field(None, description="Rows with the same value here stay in one fold.")
    time: Text | None = Field(None, description="Folds run forward in this column.")
    weight: Text | None = Field(None, description="How many real rows a row stands for; never money.")
    chosen: Text | None = Field(None, description="Marks rows that were picked for labelling. They only help the fit.")
    effort: Effort | None = Field("default", description="`fast` fits one small model.")


class TrainingSettings(FitSettings):
    """A later version inherits each setting that it leaves out; null resets one."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "loans", "target": "defaulted"}]})

    score_column: Text | None = Field(None, description="Calibrate these scores, and fit nothing else.")
    strategy: Text | None = Field("natural", description="How to train: a name from `GET /v1/strategies`.")
    strategy_options: dict[Text, Any] | None = Field(None, description="Not inherited by another strategy.")

    def options(self) -> TrainingOptions:
        stated = self.model_dump(exclude={"dataset"}, exclude_none=True)
        fields: dict[str, Any] = {key: tuple(each) if isinstance(each, list) else each for key, each in stated.items()}
        return TrainingOptions(**fields)


class ImportQuery(RequestModel):
    """A Breakeven export needs none of these."""

    wait: bool = Field(False, description="Answer with the version, in place of the job.")
    dataset: Name | None = Field(None, description="Labelled rows that the model was not trained on.")
    target: Text | None = None
    positive: Text | None = Field(None, description="The class that the model's score is high for.")
    prior: float | None = Field(None, ge=1e-15, lt=1)
    features: CommaSeparated = Field([], description="For a model with no feature names: its columns, in order.")
    predictions: Text | None = Field(None, description="A column of the model's own predictions, to check against.")
    group: Text | None = None
    time: Text | None = None
    weight: Text | None = None


class VersionFeature(BaseModel):
    name: str
    type: FeatureType


class FeatureReport(VersionFeature):
    importance: float = Field(description="Its mean absolute effect on the log-odds, as `explain` measures effects.")
    typical: float | str | None = Field(description="A middle value, or a common category.")
    categories: list[str] = Field(description="Up to 200 of those that the version knows.")


class Features(BaseModel):
    rows: int = Field(description="How many rows the importances were measured on.")
    features: list[FeatureReport]


class VersionDetails(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    classes: list[str] = Field(description="The positive class is last.")
    positive: str
    training_prior: float = Field(description="The positive share of the rows that it was calibrated on.")
    training_priors: dict[str, float]
    features: list[VersionFeature]
    left_out: dict[str, str] = Field(description="Columns that are no features, and why.")
    strategy: str
    holds_training_rows: bool | None = Field(
        None, description="Whether the model, and so its export, holds encoded training rows. Null if never recorded."
    )
    origin: str = Field(description="`trained`, `recalibrated`, or the library that it was imported from.")
    rows: int
    unlabelled_rows: int
    metrics: dict[str, float] = Field(description="From held-out rows, weighted to a stated prior.")
    metric_intervals: dict[str, tuple[float, float]] = Field(description="At 95%.")
    settings: TrainingSettings
    warnings: list[str]


class StoredDetails(VersionDetails):
    """`typical` has each feature's typical values, encoded, with null for missing; explanations start from them.

    `fitted_on` is the digest of the table that the model was fitted or first calibrated on.
    """

    typical: list[list[float | None]]
    fitted_on: str

    def has_evidence_in(self, digest: str) -> bool:
        """Whether its evidence numbers the rows of that table. A recalibrated version's are past decisions."""
        return digest == self.fitted_on and self.origin != "recalibrated"


class _VersionName(BaseModel):
    model: str
    version: int


class Version(VersionDetails, _VersionName):
    digest: str = Field(description="The same for the same scorer, on any instance.")
    created_at: datetime
    created_by: str


class ModelSummary(BaseModel):
    name: str
    latest_version: int
    versions: list[int]
