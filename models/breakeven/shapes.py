"""The API's JSON as static types, for callers in Python.

At run time each value is a plain dict, with all that the server sent. The types are written out, so that a type checker
can read them and importing them costs nothing; a test holds each to the OpenAPI document, by names and by types.
Times are ISO 8601 text, and an interval is a list of its two ends.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NotRequired, TypedDict

Json = dict[str, Any]

MAX_MISSING_WORDS = 50


class FileOptions(TypedDict, total=False):
    """How to read a file, where the file itself leaves that open.

    The API's query and the command line's options are made from these. Each has its description, and perhaps the most
    characters or items that the API takes.
    """

    decimal: Annotated[Literal["point", "comma", ".", ","], "The decimal mark."]
    date_order: Annotated[Literal["dmy", "mdy"], "Whether 03/04/2026 has the day or the month first."]
    encoding: Annotated[str, "Default: UTF-8, UTF-16 or Windows-1252.", 40]
    sheet: Annotated[str, "Of a workbook that has several.", 100]
    missing: Annotated[Sequence[str], "More words that stand for no value, such as -999.", MAX_MISSING_WORDS]
    header_row: Annotated[int, "The line or sheet row of the header, counted from 1; 0 if there is none."]
    column_names: Annotated[Sequence[str], "For a file with no header; with a header row, in place of its names.", 2000]
    skip_footer: Annotated[int, "How many rows at the end are notes or totals, and are left out."]
    delimiter: Annotated[str, "What separates cells: comma, semicolon, tab, bar, space, or one sign.", 10]
    quoting: Annotated[
        Literal["doubled", "backslash", "none"],
        "How a quote inside a quoted cell is written; none if quotes are plain text.",
    ]


class TrainingSettings(TypedDict, total=False):
    """How a model version is trained. A later version inherits each setting that it leaves out; None resets one."""

    dataset: str | None
    target: str | None
    positive: str | int | bool | None
    features: Sequence[str] | None
    ignore: Sequence[str] | None
    prior: float | Mapping[str, float] | None
    seed: int | None
    group: str | None
    time: str | None
    validation: Literal["auto", "random"] | None
    outcome_delay_days: float | None
    labels_as_of: str | None
    weight: str | None
    score_column: str | None
    effort: Literal["fast", "default"] | None
    strategy: str | None
    strategy_options: Mapping[str, Any] | None
    monotone: Mapping[str, Literal[-1, 1]] | None
    history: bool | Mapping[str, Any] | None
    chosen: str | None


class _SettingsWithoutPrior(TypedDict, total=False):
    model: str
    version: int | Literal["latest"] | None
    costs: Mapping[str, Any]
    cost_unit: str | None
    absent_is_missing: bool | None
    cost_fields: Sequence[str] | None
    constraints: Mapping[str, Any] | None
    catches: Sequence[str] | None
    evidence_dataset: str | None
    id_field: str | Sequence[str] | None
    keep_records: bool | None
    on_store_failure: Literal["fail", "answer"] | None
    outcome_delay_days: float | None
    assume_outcome: Mapping[str, Any] | None
    explore: Mapping[str, Any] | None
    track_prior: Mapping[str, float] | None


class PolicySettings(_SettingsWithoutPrior, total=False):
    """A policy's settings as a caller gives them; None resets one. `breakeven.policy.spec` defines each."""

    prior: float | Mapping[str, Any] | None


class PreviewSettings(_SettingsWithoutPrior, total=False):
    """A change to a policy's settings, and how to try it."""

    prior: float | Mapping[str, Any] | Literal["observed"] | None
    decisions: Mapping[str, Any] | None
    current_actions_as: Mapping[str, str]
    charts: bool


class WarningDetail(TypedDict):
    """A warning as data. An answer's `warning_details` are in the order of its `warnings`."""

    code: str
    cause: str
    remedy: str
    parts: Json


class Dataset(TypedDict):
    """A table that was uploaded."""

    name: str
    rows: int
    columns: list[Json]
    warnings: list[str]
    warning_details: list[WarningDetail]
    settings: NotRequired[Json]
    digest: str
    created_at: str
    created_by: str


class ModelSummary(TypedDict):
    """A model, and the numbers of its versions."""

    name: str
    latest_version: int
    versions: list[int]


class Validation(TypedDict):
    """How a version's rows were held out, and why."""

    scheme: Literal["random", "group", "time"]
    time: str | None
    group: str | None
    reason: str
    outcome_delay_days: float | None
    young_rows: int


class Version(TypedDict):
    """One trained or imported version of a model, with its held-out metrics."""

    model: str
    version: int
    classes: list[str]
    positive: str
    training_prior: float
    training_priors: dict[str, float]
    features: list[Json]
    left_out: dict[str, str]
    codes: list[Json]
    gaps: list[Json]
    strategy: str
    holds_training_rows: bool | None
    origin: str
    rows: int
    unlabelled_rows: int
    metrics: dict[str, float]
    metric_intervals: dict[str, list[float]]
    monotone_cost: Json | None
    history: Json | None
    settings: TrainingSettings
    validation: Validation
    warnings: list[str]
    warning_details: list[WarningDetail]
    digest: str
    created_at: str
    created_by: str


class Revision(TypedDict):
    """One revision of a policy: its settings, and what they came to on its model version."""

    name: str
    revision: int

    # The settings, with defaults filled in. `prior` is the one in force, and `prior_source` says where it came from.
    model: str
    version: int
    costs: Json
    prior: float | Json
    cost_unit: str | None
    absent_is_missing: bool
    cost_fields: list[str] | None
    constraints: Json | None
    catches: list[str] | None
    evidence_dataset: str | None
    id_field: str | list[str] | None
    keep_records: bool
    on_store_failure: Literal["fail", "answer"]
    outcome_delay_days: float
    assume_outcome: Json | None
    explore: Json | None
    track_prior: dict[str, float] | None

    # What they came to.
    tracking: Literal["on", "paused"] | None
    prior_source: Literal["stated", "version", "training_data", "tracked"]
    training_prior: float
    classes: list[str]
    positive: str
    actions: list[str]
    summary: str
    threshold: float | None
    model_threshold: float | None
    score_threshold: float | None
    bands: list[Json] | None
    constraint_results: list[Json]
    fields: dict[str, str]
    field_notations: Json
    changes: dict[str, Json]
    warnings: list[str]
    warning_details: list[WarningDetail]
    note: str | None
    created_at: str
    created_by: str


class Job(TypedDict):
    """Work that the server does in the background. `progress` goes from 0 to 1."""

    id: str
    kind: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    stage: str
    request: Json
    result: Json | None
    error: Json | None
    attempts: int
    created_at: str
    created_by: str
    finished_at: str | None


class ScoreResult(TypedDict):
    """The decision on one record. A key that does not apply is left out."""

    action: str
    probability: float
    model_probability: float
    threshold: float | None
    expected_cost: float
    probabilities: NotRequired[dict[str, float]]
    expected_costs: NotRequired[dict[str, float]]
    reasons: NotRequired[list[Json]]
    id: NotRequired[str]
    replayed: NotRequired[bool]
    stored: NotRequired[bool]
    explored: NotRequired[bool]
    revision: NotRequired[int]


class ScoreHead(TypedDict):
    """Which revision and which model version decided: the first keys of a `ScoreAnswer`."""

    policy: str
    revision: int
    model: str
    version: int
    training_prior: float
    prior: float | Json


class ScoreAnswer(ScoreHead):
    """The decisions on a list of records, in the order of the records."""

    results: list[ScoreResult]
    warnings: list[str]
    warning_details: NotRequired[list[WarningDetail]]
    stale: NotRequired[bool]


class Evaluation(TypedDict):
    """The cost, metrics and curves of a policy or a model version on labelled rows."""

    rows: int
    prior: float
    observed_prior: float
    selection: Json
    performance: Json
    metrics: dict[str, float | None]
    beta: float
    h_measure_beta: list[float]
    curves: dict[str, dict[str, list[float]]]
    by: str | None
    groups: list[Json] | None
    warnings: list[str]
    warning_details: list[WarningDetail]


class Preview(TypedDict):
    """How a policy does now, and would do after a change, on the same labelled rows."""

    rows: int
    prior: float
    observed_prior: float
    selection: Json
    current: Json
    proposed: Json
    changed_share: float
    cost_change_per_record: float
    intervals: dict[str, list[float]]
    charts: Json | None
    by: str | None
    groups: list[Json] | None
    policy: Json
    warnings: list[str]
    warning_details: list[WarningDetail]


class PriorEstimate(TypedDict):
    """The positive class's share among unlabelled records, with its 95% interval."""

    estimate: float
    low: float
    high: float
    suggested_prior: float
    records: int
    fits: bool
    warnings: list[str]
    warning_details: list[WarningDetail]


class OutcomesReport(TypedDict):
    """How many reported outcomes were new, corrected, unchanged, or for an unknown id."""

    recorded: int
    corrected: int
    unchanged: int
    unknown: int
    unknown_ids: list[str]


class HistoryReport(TypedDict):
    """How many past records were new to a policy's history, changed, or known already."""

    added: int
    updated: int
    unchanged: int
    warnings: list[str]
    warning_details: list[WarningDetail]


class HistorySummary(TypedDict):
    """The fields that a policy's history reads, and how many past records it has."""

    time: str
    keys: list[str | list[str]]
    amounts: list[str]
    records: int
    last_time: str | float | None


class Entity(TypedDict):
    """What is known of one entity. `sums` has its decayed sums at the time `at`, for each half-life."""

    key: str | list[str]
    value: str | list[str]
    records: int
    last_time: str | float
    at: str | float
    sums: list[Json]
