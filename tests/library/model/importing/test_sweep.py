"""Random models give their library's log-odds, once each question of the import has its true answer."""

import pytest

from breakeven.errors import InvalidInput
from tests.support.faults import scale
from tests.support.foreign_models import draw_model, import_file, log_odds_of, table_of


def import_following_advice(trained, *, parquet):
    """Starts with no option, and states only those that a refusal names."""
    options = {}
    types = {}
    while True:
        try:
            return import_file(trained.file, table_of(trained.frame, parquet=parquet, types=types), **options)
        except InvalidInput as error:
            option = error.parts["option"]
            if option == "types":
                assert error.parts["column"] not in types
                types[error.parts["column"]] = "category"
            else:
                assert option not in options
                options[option] = trained.answers[option]


@pytest.mark.parametrize("seed", range(scale(80, 3000)))
def test_a_random_model_scores_as_in_its_library(seed):
    trained = draw_model(seed)
    imported = import_following_advice(trained, parquet=seed % 3 == 0)
    assert log_odds_of(imported) == pytest.approx(trained.log_odds, abs=2e-5)
