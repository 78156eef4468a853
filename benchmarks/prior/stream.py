"""The tracker on simulated traffic. It is asked after every interval, and its answer decides the next one."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from benchmarks.prior.traffic import Pool, Subject
from breakeven._base.arrays import Floats
from breakeven.traffic.reference import ReferenceDistribution
from breakeven.traffic.tracking import propose_move

BOUNDS = (0.0001, 0.9)


@dataclass
class Stream:
    reference: ReferenceDistribution
    current_prior: float
    rng: Generator
    records: int = 2000  # in an interval
    window: int = 100  # intervals
    moves: int = 0
    history: list[Floats] = field(default_factory=list)

    def run(self, pool: Pool, prior: float, intervals: int) -> list[float]:
        """The prior by which each interval was decided."""
        assumed = []
        for _ in range(intervals):
            assumed.append(self.current_prior)
            self.history = [*self.history, pool.draw(prior, self.records, self.rng)][-self.window :]
            move = propose_move(
                np.array(self.history),
                self.reference,
                current_prior=self.current_prior,
                was_tracked=self.moves > 0,
                min_prior=BOUNDS[0],
                max_prior=BOUNDS[1],
            )
            if move:
                self.current_prior = move.prior
                self.moves = self.moves + 1
        return assumed

    def moves_under(self, pool: Pool, prior: float, intervals: int) -> int:
        """In one possible future, which leaves this stream as it is."""
        future = replace(self)
        future.run(pool, prior, intervals)
        return future.moves - self.moves


def share_of_gain(subject: Subject, assumed: list[float], prior: float) -> float:
    """Of what knowing `prior` from the first interval would have saved, over keeping the training prior."""
    tracked = np.mean([subject.relative_cost(each, prior) for each in assumed])
    return float((1 - tracked) / (1 - subject.relative_cost(prior, prior)))
