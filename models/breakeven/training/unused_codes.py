"""Warns of the codes that a strategy passes over, because it reads the raw features."""

from breakeven.errors import Notice
from breakeven.training.catalog.strategy import Strategy
from breakeven.training.preprocessing.code_search import find_codes
from breakeven.training.validation.sample import TrainingSample


def unused_code_warnings(strategy: Strategy, sample: TrainingSample) -> list[Notice]:
    """Names the columns that another strategy would have read as codes, or have combined."""
    if "codes" in strategy.can_use:
        return []
    data = sample.labelled_rows(sample.draw_fitted_rows(), target=sample.n_classes - 1)
    found = find_codes(sample.features, data.rows, data.fold_labels())
    indices = {index for code in found.singles + found.combinations for index in code.features}
    return strategy.unused_column_warnings("codes", [sample.features[index].name for index in sorted(indices)])
