"""How often each study is confident on tables whose columns and labels have nothing to do with each other."""

from itertools import product

import numpy as np

from benchmarks.labelling.discovery import discovery_of
from benchmarks.labelling.planted import NOISE
from benchmarks.quality.cases import TARGET
from benchmarks.quality.product import table_of
from benchmarks.quality.report import table
from breakeven._base.deadline import Deadline
from breakeven.studies.labelling.curves import LabellingBudget, learning_curves
from breakeven.studies.labelling.queue import beats_chance
from breakeven.training.options import TrainingOptions
from breakeven.training.train import train

SIZES = (400, 800, 1500, 3000)


def report() -> str:
    found = []
    options = TrainingOptions(target=TARGET, effort="fast")
    for seed, (draw, rows) in enumerate(product(NOISE.values(), SIZES)):
        rng = np.random.default_rng(seed)
        frame = draw(rng, rows)
        labelled = table_of(frame.with_columns(**{TARGET: rng.binomial(1, 0.08, rows)}))
        fitted = train(labelled, options)
        found.append(
            [
                beats_chance(fitted.metrics["auc"], fitted.metric_intervals["auc"][0]),
                discovery_of(frame).propose(1, {})[0].confident,
                # At the default costs no constant action is better than another, so luck shows most.
                learning_curves(labelled, options, None, LabellingBudget(), Deadline()).confident,
            ]
        )
    counts = [f"{count} of {len(found)}" for count in np.sum(found, axis=0)]
    return table("Confident on pure noise", ["the queue", "discovery", "learning curves"], [counts])
