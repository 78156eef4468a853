"""Which columns are learned from as text, and the features that each gives."""

from collections.abc import Sequence

from msgspec.structs import replace

from breakeven.model.form import Feature
from breakeven.tables.table import Table
from breakeven.training.catalog.registry import find_strategy
from breakeven.training.options import TrainingOptions


def find_text_columns(table: Table, options: TrainingOptions) -> list[str]:
    """The columns of text among those that may become features, whether or not the strategy can use them."""
    if options.score_column is not None:
        return []
    return [name for name in options.candidate_columns(table.columns) if table.holds_text(name)]


def can_use_text(options: TrainingOptions) -> bool:
    return "text" in find_strategy(options.strategy).can_use


def add_text_features(
    features: Sequence[Feature], table: Table, options: TrainingOptions, n_scores: int
) -> tuple[Feature, ...]:
    """Appends features, so that each column of text has `n_scores` of the type text.

    One that is a category as well is hashed, since new values of it are to be expected.
    """
    text_columns = find_text_columns(table, options) if can_use_text(options) else []
    firsts = []
    added = []
    for feature in features:
        is_text = feature.name in text_columns
        is_open_category = is_text and feature.type == "category" and not feature.flag
        firsts.append(replace(feature, hashed=True) if is_open_category else feature)
        if is_text:
            count = n_scores - 1 if feature.type == "text" else n_scores
            added += [Feature(feature.name, "text", notation=feature.notation)] * count
    return (*firsts, *added)
