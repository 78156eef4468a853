"""Pooled rows cannot be told apart, and still cost about the same."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import build_cost_matrix
from breakeven.errors import Forbidden
from breakeven.evaluation.pooling import GROUP_ROWS, pool_samples
from breakeven.evaluation.reports import evaluate
from breakeven.evaluation.sample import Sample
from breakeven.model.form import Feature
from breakeven.tables.table import Table

CLASSES = ("no", "yes")
SHOPS = tuple(f"shop {number}" for number in range(200))


def make_sample(rows, shops):
    random = np.random.default_rng(0)
    logit = random.normal(-3.5, 1.5, rows)
    labels = (random.random(rows) < 1 / (1 + np.exp(-logit))).astype(np.int64)
    amount = pl.Series(random.lognormal(4, 1, rows)).scatter([1, 2, 3], None)
    shop = pl.Series(random.choice(SHOPS[:shops], rows)).scatter(0, SHOPS[-1])
    logits = np.column_stack([np.zeros(rows), logit])
    return Sample(np.arange(rows), labels, random.uniform(1, 2, rows), logits, Table({"amount": amount, "shop": shop}))


def make_chooser(false_positive=5.0):
    costs = {"false_positive": false_positive, "false_negative": "amount if shop == 'shop 0' else 2 * amount"}
    return Chooser(
        CompiledPolicy(
            classes=CLASSES,
            costs=build_cost_matrix(costs, CLASSES),
            training_priors=(0.93, 0.07),
            priors=(0.93, 0.07),
            fields=(Feature("amount", "number"), Feature("shop", "category", SHOPS)),
        )
    )


def as_matrix(sample):
    return np.nan_to_num(np.column_stack([sample.labels, sample.weights, sample.logits, sample.field_values]), nan=-9)


@pytest.mark.parametrize(("rows", "shops"), [(300, 1), (3000, 3), (3000, 150)])
def test_every_row_has_nine_twins_whatever_the_costs(rows, shops):
    sample = make_sample(rows, shops)
    [pooled] = pool_samples([sample], [make_chooser()])
    _, group_sizes = np.unique(as_matrix(pooled), axis=0, return_counts=True)
    assert GROUP_ROWS <= group_sizes.min() <= group_sizes.max() < 2 * GROUP_ROWS
    for other in pool_samples([sample, sample], [make_chooser(50.0), make_chooser()]):
        assert np.array_equal(as_matrix(other), as_matrix(pooled))


def test_the_figures_stay_close():
    sample = make_sample(20_000, 3)
    chooser = make_chooser()
    [pooled] = pool_samples([sample], [chooser])
    exact = evaluate(sample, chooser).performance
    close = evaluate(pooled, chooser).performance
    assert close.cost_per_record == pytest.approx(exact.cost_per_record, rel=0.05)
    assert close.recall == pytest.approx(exact.recall, abs=0.03)


def test_too_few_rows_are_refused():
    sample = make_sample(3000, 150)
    with pytest.raises(Forbidden, match="too few"):
        pool_samples([sample], [make_chooser()], may_be_rough=False)
    with pytest.raises(Forbidden, match="too few"):
        pool_samples([replace(sample, labels=(sample.rows < 9).astype(np.int64))], [make_chooser()])
