"""The labelled rows of a table as arrays, with their weights, groups and folds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from msgspec import structs
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision.priors import class_priors
from breakeven.model.encode import encode_dataset
from breakeven.model.fitted import Validation, class_shares
from breakeven.model.form import Feature, record_fields
from breakeven.tables.table import Table
from breakeven.training.labels import Labels, target_classes
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.inputs import LabelledRows, estimate_input_count
from breakeven.training.preprocessing.text_features import add_text_features
from breakeven.training.text.learner import TextLabels, TextLearner, Texts, read_texts
from breakeven.training.validation.folds import (
    Fold,
    add_chosen_rows,
    are_separate_events,
    forward_folds,
    join_duplicates,
    number_groups,
    period_folds,
    stratified_folds,
)
from breakeven.training.validation.near_copies import find_near_copies, join_near_copies
from breakeven.training.validation.plan import ValidationPlan, plan_validation

# A larger table is subsampled before base learners are fitted. A cell is one input of one row.
_MAX_FITTED_ROWS = 200_000
_MAX_FITTED_CELLS = 24_000_000
_MIN_FITTED_ROWS_PER_CLASS = 1000

# One fitted row in this many lacks its optional features.
_ROWS_PER_BLANK = 8

# Where live entities may be known or new, learners see one in this many as new.
_ENTITIES_PER_NEW_ONE = 3

_WEIGHT_DECIMALS = 9
_MIN_WEIGHT = 1e-9


@dataclass(frozen=True)
class TrainingSample:
    """Everything that a fit reads, with one entry for each labelled row.

    A row's stated weight is split in two: the mean weight of its class, and its own weight relative to that mean.
    Fits use only the relative `weights`. The means add `class_shift` to the logits afterwards, exactly as a prior
    would. So a downsampled table gives the same model whether its user states weights or a prior.

    Rows that were picked for labelling are never held out, and do not count in the means.

    Text features have the models of all the rows, and `rows` has their cross-fitted scores. Those rest on the other
    rows' labels, so a fit that holds rows out must take its scores from `with_text_from`.
    """

    features: tuple[Feature, ...]
    rows: Floats  # (rows, features)
    labels: Labels
    weights: Floats
    class_shift: Floats  # for each class, the log of its mean weight over the first class's
    groups: Ints  # rows that a learner must not tell each other's labels: copies, and those of an entity that is new
    folds: list[Fold]
    seed: int
    validation: Validation
    entities: Ints  # rows that are not independent. Unless the folds run forward, they are held out together
    times: Floats | None = None  # seconds, unless the time is a plain number; None unless the folds run forward
    delay: float = 0.0  # how long after its row a label is known, in the unit of `times`
    level_shift: Floats | float = 0.0  # for each class's logit, from the held-out rows' level to that of later rows
    text_learner: TextLearner | None = None  # None without text

    @classmethod
    def from_table(cls, table: Table, features: tuple[Feature, ...], labels: Labels, options: TrainingOptions) -> Self:
        """Plans the validation, and builds a sample with exactly these features."""
        return cls.from_plan(table, features, plan_validation(table, labels, options), options, fits_model=True)

    @classmethod
    def from_plan(
        cls,
        table: Table,
        features: tuple[Feature, ...],
        plan: ValidationPlan,
        options: TrainingOptions,
        *,
        fits_model: bool,
    ) -> Self:
        """Encodes the plan's rows, and splits them into folds. Without `fits_model`, a score is only calibrated."""
        labels = plan.labels
        if fits_model:
            features = add_text_features(features, table, options, len(target_classes(len(labels.classes))))
        texts = read_texts(table, labels.rows, features)
        near_copies = find_near_copies(texts, features) if plan.times is None else []
        rows = encode_dataset(table, features)
        if len(labels.rows) < len(rows):
            rows = rows[labels.rows]
        seed = options.seed % 2**64
        rng = np.random.default_rng(seed)
        # The duplicates of a lone category are its values, and there is nothing else to learn from.
        is_lone_category = len(record_fields(features)) == 1 and features[0].type == "category"
        duplicates_are_copies = not is_lone_category and not are_separate_events(rows, labels.codes)

        def join_copies(groups: Ints | None) -> Ints:
            if groups is None:
                groups = np.arange(len(rows))
            if duplicates_are_copies:
                groups = join_duplicates(groups, rows, labels.codes)
            for copies in near_copies:
                groups = join_near_copies(groups, copies, labels.codes)
            # Numbered at random, so that `groups % n` splits them without regard to the order of the file.
            return np.asarray(rng.permutation(groups.max() + 1)[groups])

        entities = join_copies(plan.entities)
        times = plan.times
        groups = entities
        if plan.entities_may_return and plan.entities is not None:
            groups = join_copies(_group_some_entities(plan.entities, labels.codes) if times is None else None)
        folds = _split_into_folds(labels, entities, plan, rng, fits_model=fits_model)
        weights, class_shift = _split_weights(labels, options)
        sample = cls(
            features,
            rows,
            labels,
            weights,
            class_shift,
            groups,
            folds,
            seed,
            plan.validation,
            entities,
            times,
            plan.delay,
        )
        return sample._with_text_models(texts) if texts else sample

    def _with_text_models(self, texts: Texts) -> Self:
        """Fits the text features on all the rows."""
        targets = target_classes(self.n_classes)
        labels = TextLabels(self.codes, targets, self.weights, self.groups, self.times, self.seed)
        learner = TextLearner.from_texts(texts, self.features, labels, self.draw_fitted_rows)
        every_row = np.ones(len(self.rows), np.bool_)
        features = list(self.features)
        rows = self.rows.copy()
        for index, (model, scores) in learner.fit(every_row, every_row).items():
            features[index] = structs.replace(features[index], text=model)
            rows[:, index] = scores
        return replace(self, features=tuple(features), rows=rows, text_learner=learner)

    def with_text_from(self, training: Flags | Ints, held_out: Flags | Ints) -> Self:
        """The sample with text scores that rest on the labels of the `training` rows alone.

        Only those rows and the `held_out` ones have any.
        """
        if self.text_learner is None:
            return self
        is_training, is_scored = np.zeros((2, len(self.rows)), np.bool_)
        is_training[training] = is_scored[training] = is_scored[held_out] = True
        sample = self.without_text()
        for index, scores in self.text_learner.scores(is_training, is_scored).items():
            sample.rows[is_scored, index] = scores
        return sample

    def without_text(self) -> Self:
        """The sample with no text score in any row."""
        is_text = np.array([feature.type == "text" for feature in self.features])
        return replace(self, rows=np.where(is_text, np.nan, self.rows), text_learner=None)

    def labelled_rows(self, selection: Flags | Ints, target: int) -> LabelledRows:
        """Returns some of the rows to fit on, labelled for the class `target` against the rest.

        Some lack their optional features, so that the model learns what to make of a record without them.
        """
        every_row = LabelledRows(self.rows, self.codes == target, self.weights, self.groups, self.times, self.delay)
        selected = every_row.take(selection)
        rows = np.asfortranarray(selected.rows)
        for index, feature in enumerate(self.features):
            if feature.optional:
                rows[::_ROWS_PER_BLANK, index] = np.nan
        return replace(selected, rows=rows)

    @property
    def codes(self) -> Ints:
        """Each row's class, as an index in `labels.classes`."""
        return self.labels.codes

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.labels.classes)

    def chosen_shift(self, is_training: Flags, target: int) -> float:
        """Returns how far the chosen rows raise the log-odds of the class `target` among the marked rows.

        They are picked by their features, so they change the mix and not the chance that a given row has the class.
        A score that counts from the log-odds of all the marked rows needs this added.
        """
        if len(self.labels.chosen) == 0:
            return 0.0

        def log_odds(mask: Flags) -> float:
            is_target = self.codes[mask] == target
            rest_weight, target_weight = np.bincount(is_target, self.weights[mask], minlength=2).clip(_MIN_WEIGHT)
            return float(np.log(target_weight / rest_weight))

        return log_odds(is_training) - log_odds(is_training & ~self.labels.is_chosen)

    def draw_fitted_rows(self, max_rows: int = _MAX_FITTED_ROWS) -> Flags:
        """Marks the rows to fit base learners on: all, or in a large table a random part of its largest classes.

        Every call with one `max_rows` marks the same rows.
        """
        counts = np.bincount(self.codes)
        row_budget = min(max_rows, _MAX_FITTED_ROWS, _MAX_FITTED_CELLS // estimate_input_count(self.features))
        row_budget = max(row_budget, _MIN_FITTED_ROWS_PER_CLASS * self.n_classes)
        keep_chance = np.ones(self.n_classes)
        # From the rarest class on, each may have an equal part of what the earlier ones have left.
        for classes_done, code in enumerate(np.argsort(counts, kind="stable")):
            kept_rows = min(counts[code], row_budget // (self.n_classes - classes_done))
            keep_chance[code] = kept_rows / counts[code]
            row_budget -= kept_rows
        rng = np.random.default_rng([self.seed, 1])
        return rng.random(len(self.codes)) < keep_chance[self.codes]


def _group_some_entities(entities: Ints, codes: Ints) -> Ints:
    """Makes a group of each of some entities, and of each row of the others.

    An entity that is one group is encoded as a new one is. Learners must see both kinds, or calibrating on new
    entities would put the level of known ones off. Taken evenly by positives and size, both have the table's rate.
    """
    order = np.lexsort((np.bincount(entities), np.bincount(entities, codes)))
    is_grouped = np.isin(entities, order[_ENTITIES_PER_NEW_ONE // 2 :: _ENTITIES_PER_NEW_ONE])
    return number_groups(np.where(is_grouped, entities, -1.0 - np.arange(len(entities))))


def _split_into_folds(
    labels: Labels, entities: Ints, plan: ValidationPlan, rng: Generator, *, fits_model: bool
) -> list[Fold]:
    """Splits the natural rows, by time if there is one, and then adds the chosen rows where they may be trained on."""
    is_chosen = labels.is_chosen
    is_natural = ~is_chosen
    natural_codes = labels.codes[is_natural]
    times = plan.times
    if times is None:
        _, natural_entities = np.unique(entities[is_natural], return_inverse=True)
        folds = stratified_folds(natural_entities, natural_codes, rng)
    elif fits_model:
        folds = forward_folds(natural_codes, times[is_natural], plan.delay)
    else:
        folds = period_folds(natural_codes, times[is_natural])
    if is_chosen.any():
        return add_chosen_rows(folds, is_chosen, entities, times, plan.delay)
    return folds


def _split_weights(labels: Labels, options: TrainingOptions) -> tuple[Floats, Floats]:
    """Returns each row's weight relative to its class's mean, and the shift of the logits that the means amount to."""
    natural = labels.without_chosen()
    class_means = np.bincount(natural.codes, natural.weights) / np.bincount(natural.codes)
    weights = labels.weights / class_means[labels.codes]
    is_chosen = labels.is_chosen
    if is_chosen.any():
        weights[is_chosen] = _chosen_row_weights(natural, options)[labels.codes[is_chosen]]
    # Rounded, so that equal weights come to exactly 1.
    weights = np.maximum(weights.round(_WEIGHT_DECIMALS), _MIN_WEIGHT)
    return weights, np.log(class_means / class_means[0])


def _chosen_row_weights(natural: Labels, options: TrainingOptions) -> Floats:
    """Returns the weight of a chosen row of each class.

    Chosen rows come from the real mix, so they are weighted down as the natural rows were downsampled.
    """
    real_shares = class_shares(natural.codes, natural.weights, len(natural.classes))
    if options.prior is not None:
        real_shares = class_priors(options.prior, natural.classes, real_shares)
    sampling_rates = np.bincount(natural.codes) / real_shares
    return np.asarray(sampling_rates / sampling_rates.max())
