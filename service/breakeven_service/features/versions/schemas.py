"""The requests and answers of the routes for models and versions, and the details that are stored with a version.

A class's docstring is its description in OpenAPI, so what is only for the code's readers is in comments.
"""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, StrictBool, Tag, model_validator

from breakeven.errors import Notice
from breakeven.model.fitted import Scheme, Validation
from breakeven.model.form import FeatureType, Statistic
from breakeven.model.importing.options import Iterations
from breakeven.policy.setting_types import ClassPrior, Label
from breakeven.tables.options import MAX_COLUMNS
from breakeven.training.options import (
    MAX_OUTCOME_DELAY_DAYS,
    Effort,
    HistoryOptions,
    TrainingOptions,
    ValidationChoice,
    read_instant,
)
from breakeven_service.features.datasets.schemas import NotationView
from breakeven_service.http.schemas import CommaSeparated, Name, RequestModel, Text

RECALIBRATED = "recalibrated"  # the `origin` of a version that a recalibration made


Columns = Annotated[list[Text], Field(max_length=MAX_COLUMNS)]
# Any number passes here, so that the library can say what a direction means. `strict` keeps `true` from counting as 1.
Direction = Annotated[int, Field(strict=True, json_schema_extra={"enum": [-1, 1]})]
Directions = Annotated[dict[Text, Direction], Field(max_length=MAX_COLUMNS)]


def _check_instant(text: str) -> str:
    read_instant(text)
    return text


DelayDays = Annotated[float, Field(strict=True, ge=0, le=MAX_OUTCOME_DELAY_DAYS)]
Instant = Annotated[Text, AfterValidator(_check_instant)]


class HistorySettings(RequestModel):
    """What is left out is chosen."""

    keys: Annotated[list[Text | Columns], Field(max_length=MAX_COLUMNS)] | None = Field(
        None, description="Columns that name entities, such as cards. A list of columns is one key."
    )
    amounts: Columns | None = Field(None, description="Columns of numbers to sum for each entity.")


def _pick_history_branch(value: object) -> str:
    return "<stated>" if isinstance(value, dict | HistorySettings) else "<switch>"


_History = Annotated[
    Annotated[StrictBool, Tag("<switch>")] | Annotated[HistorySettings, Tag("<stated>")],
    Discriminator(_pick_history_branch),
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
    group: Text | None = Field(None, description="The column of entities, such as customers. Default: it is found.")
    time: Text | None = Field(None, description="Folds run forward in this column. Default: it is found.")
    validation: ValidationChoice | None = Field("auto", description="`random` says that the rows are independent.")
    outcome_delay_days: DelayDays | None = Field(
        None, description="How long labels take. Younger rows are left out, and so is a gap before each period."
    )
    labels_as_of: Instant | None = Field(
        None, description="When the labels were extracted. Default: the upload. Not inherited with another dataset."
    )
    weight: Text | None = Field(None, description="How many real rows a row stands for; never money.")
    chosen: Text | None = Field(None, description="Marks rows that were picked for labelling. They only help the fit.")
    effort: Effort | None = Field("default", description="`fast` fits one small model.")
    history: _History | None = Field(
        None, description="Learn from what each row's card, shop or machine did before. `true` chooses the columns."
    )


class TrainingSettings(FitSettings):
    """A later version inherits each setting that it leaves out; null resets one."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "loans", "target": "defaulted"}]})

    score_column: Text | None = Field(None, description="Calibrate these scores, and fit nothing else.")
    strategy: Text | None = Field("natural", description="How to train: a name from `GET /v1/strategies`.")
    strategy_options: dict[Text, Any] | None = Field(None, description="Not inherited by another strategy.")
    monotone: Directions | None = Field(
        None,
        description="By feature: 1 if the positive class's probability never falls as it rises, -1 if never rises.",
    )

    def to_options(self, uploaded_at: datetime | None = None) -> TrainingOptions:
        """These settings as the library takes them, for a dataset that was uploaded at that time."""
        options = self.model_dump(exclude={"dataset"}, exclude_none=True)
        for name in ("features", "ignore"):
            if name in options:
                options[name] = tuple(options[name])
        if isinstance(self.history, HistorySettings):
            options["history"] = HistoryOptions.from_setting(options["history"])
        for name, instant in (("labels_as_of", self.labels_as_of), ("uploaded_at", uploaded_at)):
            if instant is not None:
                options[name] = read_instant(instant)
        return TrainingOptions(**options)


# What a model's owner can say of it that its file does not.
class ForeignModelSettings(RequestModel):
    predictions: Text | None = Field(None, description="A column of the model's own predictions, to check against.")
    classes: CommaSeparated = Field([], description="The labels, in the order in which the model numbers them.")
    missing: CommaSeparated = Field(
        [], description="XGBoost's `missing` in training: a number, `nan` for its default, or 0 for a sparse matrix."
    )
    iterations: Iterations | None = Field(None, description="The trees to use of an XGBoost model that stopped early.")
    category_columns: CommaSeparated = Field([], description="The columns that LightGBM had as pandas categories.")
    empty_cells: CommaSeparated = Field(
        [], description="`COLUMN:CATEGORY`: the model's category that the dataset's missing values there stand for."
    )


class ImportQuery(ForeignModelSettings):
    """A Breakeven export needs none of these."""

    wait: bool = Field(False, description="Answer with the version, in place of the job.")
    dataset: Name | None = Field(None, description="Labelled rows that the model was not trained on.")
    target: Text | None = None
    positive: Text | None = Field(None, description="The class of interest, as in training.")
    prior: float | None = Field(None, ge=1e-15, lt=1)
    features: CommaSeparated = Field([], description="For a model with no feature names: its columns, in order.")
    group: Text | None = None
    time: Text | None = None
    validation: ValidationChoice | None = None
    outcome_delay_days: float | None = Field(None, ge=0, le=MAX_OUTCOME_DELAY_DAYS)
    labels_as_of: Instant | None = None
    weight: Text | None = None


# A column that a version reads.
class VersionFeature(BaseModel):
    name: str
    type: FeatureType
    notation: NotationView = None
    optional: bool = Field(False, description="Whether a record may lack it.", exclude_if=lambda optional: not optional)


# A feature, with how much it matters and what its values look like.
class FeatureReport(VersionFeature):
    from_history: bool = Field(
        False,
        description="Whether it is worked out from earlier records, and not sent.",
        exclude_if=lambda is_so: not is_so,
    )
    importance: float = Field(description="Its mean absolute effect on the log-odds, as `explain` measures effects.")
    typical: float | str | None = Field(description="A middle value, or a common category.")
    categories: list[str] = Field(description="Up to 200 of those that the version knows.")


# The report on all of a version's features.
class Features(BaseModel):
    rows: int = Field(description="How many rows the importances were measured on.")
    features: list[FeatureReport]


# How a version's rows were held out.
class ValidationView(BaseModel):
    scheme: Scheme
    time: str | None = Field(None, description="The column that orders the rows, stated or found.")
    group: str | None = Field(None, description="The column of entities, stated or found.")
    reason: str = Field(description="What was chosen and why, in plain words.")
    outcome_delay_days: float | None = Field(None, description="The gap before each period, stated or estimated.")
    young_rows: int = Field(0, description="Rows that were left out, because their labels may not have come in.")


class StoredValidation(ValidationView):
    """A `Validation` as JSON. `last_time` is one row's value, and so is not shown."""

    last_time: float | None = Field(None, allow_inf_nan=False)


class MonotoneCostView(BaseModel):
    """On held-out rows, as a mean over five prices of a miss, and weighted to a stated prior."""

    savings: float
    unconstrained_savings: float = Field(description="Of the same training without `monotone`.")
    savings_lost: float = Field(description="Below 0 where the directions help.")
    savings_lost_interval: tuple[float, float] = Field(description="At 95%.")


class CodeView(BaseModel):
    """A column whose values each have an effect of their own, or several columns whose combinations do."""

    columns: list[str]
    min_rows: int = Field(description="The training rows that a value needed for that.")


class GapView(BaseModel):
    """The days from one date column to another, which the model reads as a number."""

    start: str
    end: str
    whole_days: bool = Field(description="Whether it counts calendar days, because one has no time of day.")


class HistoryFeatureView(BaseModel):
    """A number that is worked out from an entity's earlier records. Reasons and formulas call it by its `name`."""

    name: str
    key: str | list[str]
    statistic: Statistic
    half_life_days: float | None = Field(description="Null for `days_since`.")
    amount: str | None


class HistoryView(BaseModel):
    """What a version knows of earlier records. Savings are on held-out rows, as a mean over five prices of a miss."""

    model_config = ConfigDict(allow_inf_nan=False)

    time: str
    keys: list[str | list[str]]
    amounts: list[str]
    half_lives_days: list[float]
    outcome_delay_days: float | None = Field(description="Null if past outcomes are not used.")
    features: list[HistoryFeatureView]
    savings: float
    savings_without_history: float
    savings_added: float
    savings_added_interval: tuple[float, float] = Field(description="At 95%.")


class VersionDetails(BaseModel):
    """What is both stored with a version and shown of it."""

    model_config = ConfigDict(allow_inf_nan=False)

    classes: list[str] = Field(description="The positive class is last.")
    positive: str
    training_prior: float = Field(description="The positive share of the rows that it was calibrated on.")
    training_priors: dict[str, float]
    features: list[VersionFeature]
    left_out: dict[str, str] = Field(description="Columns that are no features, and why.")
    codes: list[CodeView] = []
    gaps: list[GapView] = []
    strategy: str
    holds_training_rows: bool | None = Field(
        None, description="Whether the model, and so its export, holds encoded training rows."
    )
    origin: str = Field(description="`trained`, `recalibrated`, or the library that it was imported from.")
    rows: int
    unlabelled_rows: int
    metrics: dict[str, float] = Field(description="From held-out rows, weighted to a stated prior.")
    metric_intervals: dict[str, tuple[float, float]] = Field(description="At 95%.")
    monotone_cost: MonotoneCostView | None = Field(None, description="Null unless it was trained with `monotone`.")
    history: HistoryView | None = Field(None, description="Null unless it was trained with `history`.")
    settings: TrainingSettings
    validation: ValidationView
    warnings: list[str]
    warning_details: list[Notice] = []

    @model_validator(mode="before")
    @classmethod
    def _add_validation(cls, details: Any) -> Any:
        """A version from before format 3 has no `validation`, and was validated just as its settings say."""
        if not isinstance(details, dict) or "validation" in details:
            return details
        settings = TrainingSettings.model_validate(details.get("settings"))
        return details | {"validation": msgspec.to_builtins(Validation.as_stated(settings.time, settings.group))}


class StoredDetails(VersionDetails):
    """The `details` of a version's row, which an export carries too.

    `typical` has each feature's typical values, encoded, with null for missing; explanations start from them.

    `fitted_on` is the digest of the table that the model was fitted or first calibrated on.

    `first_origin` is, for a recalibrated version, the `origin` of its first ancestor.
    """

    validation: StoredValidation
    typical: list[list[float | None]]
    fitted_on: str
    first_origin: str | None = None

    @property
    def is_imported(self) -> bool:
        """Whether another library fitted the model, even if it has been recalibrated since."""
        return (self.first_origin or self.origin) not in ("trained", RECALIBRATED)

    def has_out_of_fold_rows_in(self, digest: str) -> bool:
        """Whether the version's out-of-fold predictions are for the rows of the table with this digest.

        Those of a recalibrated version are for past decisions, and so for no table.
        """
        return digest == self.fitted_on and self.origin != RECALIBRATED


class _VersionName(BaseModel):
    """A base class of its own, so that these fields come first in a version's JSON."""

    model: str
    version: int


# A version as the API shows it.
class Version(VersionDetails, _VersionName):
    digest: str = Field(description="The same for the same scorer, on any instance.")
    created_at: datetime
    created_by: str


# A model, which is no more than a name and the versions under it.
class ModelSummary(BaseModel):
    name: str
    latest_version: int
    versions: list[int]
