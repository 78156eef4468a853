"""The library as a scikit-learn estimator."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from breakeven._base.arrays import Floats
from breakeven._base.python_values import ensure_list
from breakeven.decision.choice import ACTION, BY_CLASS
from breakeven.errors import InvalidInput, quote, quote_all
from breakeven.policy.stated import checked_terms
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
from breakeven.training.options import Effort, TrainingOptions, labels_of
from breakeven.training.train import train

_TARGET = "(y)"
_READ = ReadOptions()
_FEWEST_ROWS_PER_CLASS = 3  # one to hold out, and two to fit on


class InvalidValue(InvalidInput, ValueError):
    """scikit-learn's callers expect a ValueError."""


@contextmanager
def _value_errors() -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidValue(error.code, error.detail, faults=error.faults) from None


class BreakevenClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A calibrated model, and the decision of least expected cost.

    `costs`, `prior`, `constraints` and `catches` are a policy's, in its spellings. They never enter the fit, so they
    may be set after it. With no `costs`, every mistake costs 1. The other parameters are a version's; `ignore`,
    `group`, `time` and `weight` name columns of a frame. X may have text, times and missing values.

    A fitted one has `classes_`, `positive_`, and from held-out rows `metrics_` and `warnings_`.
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
        weight: str | None = None,
        effort: Effort = "default",
        strategy: str = "natural",
        strategy_options: dict[str, Any] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.costs, self.prior, self.constraints, self.catches = costs, prior, constraints, catches
        self.positive, self.ignore, self.group, self.time, self.weight = positive, ignore, group, time, weight
        self.strategy, self.strategy_options = strategy, strategy_options
        self.effort, self.random_state, self.n_jobs = effort, random_state, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @_value_errors()
    def fit(self, X: Any, y: Any) -> Self:
        raw, labels = self._raw(X, reset=True), self._labels(X, y)
        # The labels join as they are: typing would take one such as "NA" for no label.
        typed = typed_table(replace(raw, columns=raw.columns | {_TARGET: pl.repeat(1.0, raw.rows, eager=True)}), _READ)
        table = Table(typed.columns | {_TARGET: labels})
        options = self._options(table, names_features=not _is_frame(X))
        fitted = train(table, options, cores=effective_n_jobs(self.n_jobs))
        self._basis = InMemoryValidationData(fitted, table, _TARGET)
        self._places = np.array([class_index(label, fitted.classes, at="/y") for label in self.classes_.tolist()])
        self.positive_ = self.classes_[self._places.argmax()]
        self.metrics_, self.warnings_ = fitted.metrics, [*typed.warnings, *fitted.warnings]
        self._decider()
        return self

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes) in the order of `classes_`, corrected to `prior`."""
        fields = self._decided(X)[1].fields
        return np.ascontiguousarray(fields[BY_CLASS + self._places].T)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class that the cheapest action stands for.

        Where the actions are the classes, it is that one. Otherwise it is the positive class if the action
        counts as flagging, and else the likeliest other class.
        """
        decider, batch = self._decided(X)
        rule, actions = decider.rule, batch.fields[ACTION].astype(np.int64)
        keys = [key_of(label) for label in rule.classes]
        if set(map(key_of, rule.costs.actions)) <= set(keys):
            chosen = np.array([keys.index(key_of(action)) for action in rule.costs.actions])[actions]
        else:
            others = batch.fields[BY_CLASS : BY_CLASS + len(keys) - 1].argmax(axis=0)
            chosen = np.where(np.array(rule.is_catch())[actions], len(keys) - 1, others)
        return np.asarray(self.classes_[np.argsort(self._places)[chosen]])

    def decide(self, X: Any) -> Any:
        """The service's results, as a pandas frame for a pandas frame, and otherwise a polars one."""
        results = self._decided(X)[1].frame()
        return results.to_pandas().set_axis(X.index) if is_pandas(X) else results

    @_value_errors()
    def _decided(self, X: Any) -> tuple[Decider, TableBatch]:
        check_is_fitted(self, "metrics_")
        decider = self._decider()
        return decider, TableBatch(decider, self._raw(X, reset=False), TableRequest(options=_READ))

    def _decider(self) -> Decider:
        classes, costs = self._basis.classes, self.costs
        if costs is None:
            costs = {"actions": {action: {label: int(label != action) for label in classes} for action in classes}}
        terms = checked_terms(costs=costs, prior=self.prior, constraints=self.constraints, catches=self.catches)
        if self._is_positive_open and ("actions" not in terms.costs or terms.constraints or type(terms.prior) is float):
            detail = f"No class of {quote_all(classes)} is clearly the rare one. Name it with positive=, and fit again."
            raise InvalidInput("positive_required", detail, at="/positive")
        return self._basis.decider(terms)

    def _raw(self, X: Any, *, reset: bool) -> RawTable:
        if _is_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            if hasattr(self, "feature_names_in_") and all(isinstance(name, str) for name in X.columns):
                return raw_table(X, _READ)
        values = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(values.shape[1])])
        return raw_table(pl.DataFrame(dict(zip(names, values.T, strict=True))), _READ)

    def _labels(self, X: Any, y: Any) -> pl.Series:
        if y is None:
            raise ValueError("BreakevenClassifier requires y to be passed, but the target y is None.")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        labels = [as_text(label) for label in self.classes_.tolist()]
        if len(set(map(key_of, labels))) < max(len(labels), 2):
            detail = (
                f"y has {quote_all(labels)}: only one class, or one class in two spellings. Give two classes or more."
            )
            raise InvalidInput("one_class", detail, at="/y")
        return pl.Series(labels).gather(codes)

    def _options(self, table: Table, *, names_features: bool) -> TrainingOptions:
        """No column of an array is left out as an identifier: it has no name to tell by."""
        if self.effort not in ("fast", "default"):
            raise InvalidInput("invalid_input", f"effort is {quote(self.effort)}. Use fast or default.", at="/effort")
        state = self.random_state
        options = TrainingOptions(
            target=_TARGET,
            positive=None if self.positive is None else as_text(self.positive),
            ignore=None if self.ignore is None else tuple(ensure_list(self.ignore)),
            seed=state if isinstance(state, int) else int(check_random_state(state).randint(2**31 - 1)),
            group=self.group,
            time=self.time,
            weight=self.weight,
            effort=self.effort,
            strategy=self.strategy,
            strategy_options=self.strategy_options,
            min_rows_per_class=_FEWEST_ROWS_PER_CLASS,
        ).named_as_in(table.columns)
        if names_features:
            options = replace(options, features=tuple(options.candidates(table.columns)), ignore=None)
        self._is_positive_open = False
        try:
            labels_of(table, options)
        except InvalidInput as error:
            if error.code != "positive_required":
                raise
            self._is_positive_open = True  # which matters only to terms that speak of the positive class
            return replace(options, positive=as_text(self.classes_.tolist()[-1]))
        return options


def _is_frame(X: object) -> bool:
    return isinstance(X, pl.DataFrame) or is_pandas(X)
