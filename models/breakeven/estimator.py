"""The library as a scikit-learn estimator."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from numbers import Real
from typing import Any, Literal, Self, get_args

import msgspec
import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven._base.python_values import ensure_list
from breakeven.decision.choice import ACTION, BY_CLASS
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.errors import InvalidInput, quote, quote_all
from breakeven.policy.schemas import check_settings
from breakeven.policy.spec import SETTING_NAMES, PolicySpec
from breakeven.scoring.in_memory import InMemoryValidationData
from breakeven.scoring.pipeline import Decider
from breakeven.scoring.table_records import TableBatch, TableRequest
from breakeven.tables.infer import typed_table
from breakeven.tables.labels import class_index
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.sources import is_pandas, raw_table
from breakeven.tables.spelling import as_text, key_of
from breakeven.tables.table import Table
from breakeven.training.labels import read_labels
from breakeven.training.options import MAX_OUTCOME_DELAY_DAYS, Effort, TrainingOptions, ValidationChoice, read_instant
from breakeven.training.train import train

_TARGET = "(y)"  # the name of the column that holds y
_READ_OPTIONS = ReadOptions()
_MIN_ROWS_PER_CLASS = 3  # one to hold out, and two to fit on
_MAX_SEED = 2**31 - 1


class InvalidValue(InvalidInput, ValueError):
    """An `InvalidInput` that is also a `ValueError`, which is what scikit-learn's callers expect."""


@contextmanager
def _raise_as_value_error() -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidValue(
            error.code, error.cause, remedy=error.remedy, parts=error.parts, faults=error.faults
        ) from None


class BreakevenClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A calibrated classifier that predicts by the action of least expected cost.

    `costs`, `prior`, `constraints` and `catches` are a policy's settings, spelled and checked as in the API. They never
    enter the fit, so they may be set after it. With no `costs`, every mistake costs 1. The other parameters are a
    model version's; `ignore`, `group`, `time` and `weight` name columns of a frame. X may have text, times and missing
    values.

    Fitting sets `classes_` and `positive_`, and from held-out rows `metrics_`, `monotone_cost_` and `warnings_`.
    `validation_` says how those rows were held out.
    """

    def __init__(
        self,
        *,
        costs: Mapping[str, Any] | None = None,
        prior: float | Mapping[Any, Any] | None = None,
        constraints: Mapping[str, Any] | None = None,
        catches: Sequence[str] | None = None,
        positive: object = None,
        ignore: Sequence[str] | None = None,
        group: str | None = None,
        time: str | None = None,
        validation: ValidationChoice = "auto",
        outcome_delay_days: float | None = None,
        labels_as_of: str | date | None = None,
        weight: str | None = None,
        effort: Effort = "default",
        strategy: str = "natural",
        strategy_options: dict[str, Any] | None = None,
        monotone: Mapping[str, Literal[-1, 1]] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.costs = costs
        self.prior = prior
        self.constraints = constraints
        self.catches = catches
        self.positive = positive
        self.ignore = ignore
        self.group = group
        self.time = time
        self.validation = validation
        self.outcome_delay_days = outcome_delay_days
        self.labels_as_of = labels_as_of
        self.weight = weight
        self.effort = effort
        self.strategy = strategy
        self.strategy_options = strategy_options
        self.monotone = monotone
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @_raise_as_value_error()
    def fit(self, X: Any, y: Any) -> Self:
        """Trains as the service does, and checks the policy's settings against the result."""
        raw = self._read_features(X, reset=True)
        labels = self._read_labels(X, y)
        # The columns are typed beside a stand-in for the labels, as typing would take a label such as "NA" for none.
        stand_in = pl.repeat(1.0, raw.rows, eager=True)
        typed = typed_table(replace(raw, columns=raw.columns | {_TARGET: stand_in}), _READ_OPTIONS)
        table = Table(typed.columns | {_TARGET: labels}, notations=typed.notations)

        options = self._build_training_options(table, is_array=not _is_frame(X))
        self._is_positive_arbitrary = _needs_named_positive(table, options)
        if self._is_positive_arbitrary:
            # Any class will do, until a setting speaks of the positive one.
            options = replace(options, positive=as_text(self.classes_.tolist()[-1]))
        fitted = train(table, options, cores=effective_n_jobs(self.n_jobs))

        self._validation_data = InMemoryValidationData(fitted, table, _TARGET)
        # Where each of `classes_`, which are sorted, stands among the model's classes, whose last is the positive one.
        self._model_class_indices = np.array(
            [class_index(label, fitted.classes, at="/y") for label in self.classes_.tolist()]
        )
        self.positive_ = self.classes_[self._model_class_indices.argmax()]
        self.metrics_ = fitted.metrics
        self.validation_ = msgspec.to_builtins(fitted.validation)
        del self.validation_["last_time"]  # as the API shows it
        self.monotone_cost_ = msgspec.to_builtins(fitted.monotone_cost)
        self.warnings_ = [warning.detail for warning in [*typed.warnings, *fitted.warnings]]
        self._validation_data.build_decider(self._build_spec())
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probabilities, corrected to `prior`, as (rows, classes) in the order of `classes_`."""
        _, batch = self._decide_rows(X)
        return np.ascontiguousarray(batch.decisions[BY_CLASS + self._model_class_indices].T)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class that each row's cheapest action stands for.

        Where the actions are the classes, it is that one. Otherwise it is the positive class if the action
        counts as flagging, and else the likeliest other class.
        """
        decider, batch = self._decide_rows(X)
        predicted = _find_predicted_classes(decider.compiled_policy, batch.decisions)
        labels_in_model_order = self.classes_[np.argsort(self._model_class_indices)]
        return np.asarray(labels_in_model_order[predicted])

    def decide(self, X: Any) -> Any:
        """The results that the service would give: a pandas frame for a pandas frame, and otherwise a polars one."""
        _, batch = self._decide_rows(X)
        results = batch.frame()
        if is_pandas(X):
            return results.to_pandas().set_axis(X.index)
        return results

    @_raise_as_value_error()
    def _decide_rows(self, X: Any) -> tuple[Decider, TableBatch]:
        check_is_fitted(self, "metrics_")
        decider = self._validation_data.build_decider(self._build_spec())
        rows = self._read_features(X, reset=False)
        return decider, TableBatch(decider, rows, TableRequest(options=_READ_OPTIONS))

    def _build_spec(self) -> PolicySpec:
        """Checks those parameters that are settings of a policy, as they stand now."""
        classes = self._validation_data.classes
        parameters = self.get_params(deep=False)
        settings = check_settings({name: value for name, value in parameters.items() if name in SETTING_NAMES})
        if "costs" not in settings:
            # These are not checked: their actions are the labels, which may be longer than an action's name may be.
            settings["costs"] = _build_zero_one_costs(classes)
        spec = PolicySpec(**settings)
        if self._is_positive_arbitrary and _depends_on_positive_class(spec):
            raise InvalidInput(
                "positive_required",
                f"No class of {quote_all(classes)} is clearly the rare one.",
                remedy="Name it with positive=, and fit again.",
                at="/positive",
            )
        return spec

    def _read_features(self, X: Any, *, reset: bool) -> RawTable:
        """X as a table. With `reset` its columns are remembered; otherwise they are checked against those."""
        if _is_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            if hasattr(self, "feature_names_in_") and all(isinstance(name, str) for name in X.columns):
                return raw_table(X, _READ_OPTIONS)
        values = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        if hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_
        else:
            names = [f"x{index}" for index in range(values.shape[1])]
        return raw_table(pl.DataFrame(dict(zip(names, values.T, strict=True))), _READ_OPTIONS)

    def _read_labels(self, X: Any, y: Any) -> pl.Series:
        """Sets `classes_`, and returns y as a column of text."""
        if y is None:
            raise ValueError("BreakevenClassifier requires y to be passed, but the target y is None.")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        labels = [as_text(label) for label in self.classes_.tolist()]
        distinct_keys = {key_of(label) for label in labels}
        if len(labels) < 2 or len(distinct_keys) < len(labels):
            raise InvalidInput(
                "one_class",
                f"y has {quote_all(labels)}: only one class, or one class in two spellings.",
                remedy="Give two classes or more.",
                at="/y",
            )
        return pl.Series(labels).gather(codes)

    def _check_monotone(self) -> dict[str, Literal[-1, 1]] | None:
        if self.monotone is None:
            return None
        if not isinstance(self.monotone, Mapping) or not all(isinstance(name, str) for name in self.monotone):
            raise InvalidInput(
                "invalid_monotone",
                f"monotone is {quote(self.monotone)}.",
                remedy='Give directions by name, such as {"income": -1}. The columns of an array are x0, x1 and so on.',
                parts={"option": "monotone"},
                at="/monotone",
            )
        return dict(self.monotone)

    def _build_training_options(self, table: Table, *, is_array: bool) -> TrainingOptions:
        if self.effort not in get_args(Effort):
            raise _invalid_parameter("effort", self.effort, "Use fast or default.")
        if self.validation not in get_args(ValidationChoice):
            raise _invalid_parameter("validation", self.validation, "Use auto or random.")
        options = TrainingOptions(
            target=_TARGET,
            positive=None if self.positive is None else as_text(self.positive),
            ignore=None if self.ignore is None else tuple(ensure_list(self.ignore)),
            seed=_draw_seed(self.random_state),
            group=self.group,
            time=self.time,
            validation=self.validation,
            outcome_delay_days=_check_delay(self.outcome_delay_days),
            labels_as_of=_read_labels_as_of(self.labels_as_of),
            weight=self.weight,
            effort=self.effort,
            strategy=self.strategy,
            strategy_options=self.strategy_options,
            monotone=self._check_monotone(),
            history=False,  # it needs the service, so it is not suggested either
            min_rows_per_class=_MIN_ROWS_PER_CLASS,
        ).resolve_columns(table.columns)
        if is_array:
            # Naming the features keeps any from being left out as an identifier: an array has no names to tell by.
            return replace(options, features=tuple(options.candidate_columns(table.columns)), ignore=None)
        return options


def _invalid_parameter(name: str, value: object, remedy: str) -> InvalidInput:
    cause = f"{name} is {quote(value)}."
    return InvalidInput("invalid_input", cause, remedy=remedy, parts={"option": name}, at=f"/{name}")


def _check_delay(days: Any) -> float | None:
    if days is None:
        return None
    if isinstance(days, bool) or not isinstance(days, Real) or not 0 <= float(days) <= MAX_OUTCOME_DELAY_DAYS:
        raise _invalid_parameter("outcome_delay_days", days, f"Give a number from 0 to {MAX_OUTCOME_DELAY_DAYS:,}.")
    return float(days)


def _read_labels_as_of(value: str | date | None) -> float | None:
    try:
        return None if value is None else read_instant(value)
    except ValueError as remedy:
        raise _invalid_parameter("labels_as_of", value, f"{remedy}.") from None


def _is_frame(X: object) -> bool:
    return isinstance(X, pl.DataFrame) or is_pandas(X)


def _draw_seed(random_state: Any) -> int:
    if isinstance(random_state, int):
        return random_state
    return int(check_random_state(random_state).randint(_MAX_SEED))


def _needs_named_positive(table: Table, options: TrainingOptions) -> bool:
    """Whether training would refuse to choose the positive class by itself."""
    try:
        read_labels(table, options)
    except InvalidInput as error:
        if error.code == "positive_required":
            return True
        raise
    return False


def _depends_on_positive_class(spec: PolicySpec) -> bool:
    """Only costs by action, and priors by class, name their classes."""
    return "actions" not in spec.costs or bool(spec.constraints) or isinstance(spec.prior, float)


def _build_zero_one_costs(classes: Sequence[str]) -> dict[str, Any]:
    """Costs with an action for each class, which costs 0 on that class and 1 on any other."""
    costs_by_action = {}
    for action in classes:
        costs_by_action[action] = {label: 0.0 if label == action else 1.0 for label in classes}
    return {"actions": costs_by_action}


def _find_predicted_classes(compiled_policy: CompiledPolicy, decisions: Floats) -> Ints:
    """For each column of `decisions`, the index among the model's classes that `predict` describes."""
    actions = decisions[ACTION].astype(np.int64)
    class_keys = [key_of(label) for label in compiled_policy.classes]
    action_keys = [key_of(action) for action in compiled_policy.costs.actions]
    if set(action_keys) <= set(class_keys):
        class_of_action = np.array([class_keys.index(key) for key in action_keys])
        return np.asarray(class_of_action[actions])
    positive_index = len(class_keys) - 1
    likeliest_negative = decisions[BY_CLASS : BY_CLASS + positive_index].argmax(axis=0)
    is_flagged = np.array(compiled_policy.catch_mask())[actions]
    return np.where(is_flagged, positive_index, likeliest_negative)
