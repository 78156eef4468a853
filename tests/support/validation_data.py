"""Validation data of made-up rows whose scores are their true probabilities, with no model and no server."""

import numpy as np
import polars as pl

from breakeven.evaluation.sample import Sample
from breakeven.model.encode import infer_feature
from breakeven.policy.solve import solve
from breakeven.policy.spec import PolicySpec
from breakeven.tables.table import Table

THREE_ACTIONS = {
    "actions": {
        "approve": {"legit": 0, "fraud": "amount"},
        "review": {"legit": 4, "fraud": 4},
        "block": {"legit": "0.1 * amount + 2", "fraud": 0},
    }
}


class Payments:
    """A `ValidationData` of payments whose fraud rate differs by country. The scores know it only if `sees_country`."""

    classes = ("legit", "fraud")
    target = "label"

    def __init__(self, rows=20_000, seed=0, *, sees_country=True, rates=(0.02, 0.05, 0.11)):
        random = np.random.default_rng(seed)
        self.country = random.integers(3, size=rows)
        rate = np.array(rates)[self.country]
        self.labels = (random.random(rows) < rate).astype(np.int64)
        assumed_rate = rate if sees_country else np.full(rows, 0.06)
        # A normal signal with means 0 and 2 has the log likelihood ratio 2 * signal - 2.
        self.logit = 2 * random.normal(2.0 * self.labels) - 2 + np.log(assumed_rate / (1 - assumed_rate))
        self.amount = random.lognormal(4.5, 1, rows)
        self.training_priors = self.default_priors = np.array([0.94, 0.06])
        columns = {
            "amount": self.amount,
            "country": np.array(["DE", "FR", "NA"])[self.country],
            "branch": self.country + 1.0,
        }
        self.table = Table({name: pl.Series(values) for name, values in columns.items()})
        self.column_names = list(columns)

    def feature(self, name):
        return infer_feature(name, self.table)

    def has_columns(self, names):
        return set(names) <= set(self.column_names)

    def sample(self, names=()):
        logits = np.column_stack([np.zeros_like(self.logit), self.logit])
        return Sample(np.arange(len(logits)), self.labels, np.ones(len(logits)), logits, self.table)

    def solve(self, **settings):
        return solve(PolicySpec(**settings), self)
