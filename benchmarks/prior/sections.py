"""The measurements, each as a Markdown table. `groups` map a title to its models."""

import timeit
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from benchmarks.prior import peers
from benchmarks.prior.drifts import DRIFTS
from benchmarks.prior.stream import BOUNDS, Stream, share_of_gain
from benchmarks.prior.traffic import FACTORS, Subject
from benchmarks.quality.report import table
from breakeven._base.arrays import Floats
from breakeven.traffic.estimate import PriorEstimate, estimate_prior, most_likely_prior
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.tracking import propose_move

Groups = dict[str, list[Subject]]

SIZES = (2_000, 20_000, 200_000)
COSTED_SIZE = 20_000
RAREST = 0.001
DRAWS = 20
PLAIN_EM = "EM, converged"


@dataclass(frozen=True)
class Batch:
    subject: Subject
    prior: float
    counts: Floats

    @classmethod
    def of(cls, subject: Subject, prior: float, records: int, rng: Generator) -> "Batch":
        """Only a synthetic problem has rows enough for a batch of any size. A real set gives what it can."""
        pool = subject.pool
        return cls(subject, prior, pool.draw(prior, records, rng) if subject.drifted else pool.deal(prior, rng))

    def estimated(self) -> PriorEstimate:
        scores = Histogram.from_counts(self.counts)
        return estimate_prior(scores, self.subject.reference, current_prior=self.subject.training_prior)

    def own_priors(self) -> dict[str, float]:
        found = self.estimated()
        return {
            "the true prior": self.prior,
            PLAIN_EM: most_likely_prior(Histogram.from_counts(self.counts), self.subject.training_prior),
            "`estimate`": found.estimate,
            "`suggested_prior`": found.suggested_prior,
        }


def intervals(groups: Groups, rng: Generator) -> str:
    rows = []
    for title, subjects in groups.items():
        for records in SIZES if subjects[0].drifted else (0,):
            batches = [
                Batch.of(subject, prior, records, rng)
                for subject in subjects
                for prior in (*map(subject.times, FACTORS.values()), *([RAREST] if records else []))
                for _ in range(DRAWS)
            ]
            found = [(batch.prior, batch.estimated()) for batch in batches]
            shares = np.mean([(e.low <= prior <= e.high, not e.fits, bool(e.warnings)) for prior, e in found], axis=0)
            sizes = sorted({each.records for _, each in found})
            span = f"{records:,}" if records else f"{sizes[0]:,} to {sizes[-1]:,}"
            rows.append([f"{title} ({len(subjects)})", span, *(f"{share:.1%}" for share in shares)])
    return table("Pure prior shifts", ["models", "records", "coverage", "`fits` false", "any warning"], rows)


def costs(groups: Groups, rng: Generator) -> str:
    rows = []
    for title, subjects in groups.items():
        means = {method: np.mean(own, axis=(0, 2)) for method, own in _relative_costs(subjects, rng).items()}
        best = means["the true prior"]
        for number, (method, own) in enumerate(means.items()):
            excess = (own - best).sum() / (means[PLAIN_EM] - best).sum()
            rows.append(["" if number else title, method, *(f"{cost:.3f}" for cost in own), f"{excess:.2f}"])
    return table("Cost relative to no correction", ["models", "prior used", *FACTORS, "excess ÷ EM's"], rows)


def _relative_costs(subjects: list[Subject], rng: Generator) -> dict[str, Floats]:
    """By method, (subjects, factors, draws)."""
    by_subject = [
        [
            Batch.of(subject, subject.times(factor), COSTED_SIZE, rng)
            for factor in FACTORS.values()
            for _ in range(DRAWS)
        ]
        for subject in subjects
    ]
    counts = [np.array([batch.counts for batch in own]) for own in by_subject]
    theirs = peers.quapy_estimates([subject.evidence for subject in subjects], counts)
    found = defaultdict(list)
    for batch, others in zip((batch for own in by_subject for batch in own), theirs, strict=True):
        for method, assumed in (batch.own_priors() | dict(zip(peers.TITLES, others, strict=True))).items():
            found[method].append(batch.subject.relative_cost(assumed, batch.prior))
    return {method: np.reshape(own, (len(subjects), len(FACTORS), DRAWS)) for method, own in found.items()}


def power(groups: Groups, rng: Generator) -> str:
    def cell(subjects: list[Subject], drift: str, records: int) -> str:
        batches = [
            Batch(each, each.training_prior, each.drifted[drift].draw(each.training_prior, records, rng))
            for each in subjects
            for _ in range(DRAWS)
        ]
        found = [(batch.prior, batch.estimated()) for batch in batches]
        caught, misled = np.mean([(not e.fits, e.fits and not e.low <= prior <= e.high) for prior, e in found], axis=0)
        return f"{caught:.0%} ({misled:.0%})"

    rows = [
        ["" if number else title, drift, *(cell(subjects, drift, records) for records in SIZES)]
        for title, subjects in _synthetic(groups)
        for number, drift in enumerate(DRIFTS)
    ]
    title = "Drifted features: `fits` false (and true with an interval that misses the prior)"
    return table(title, ["models", "drift", *(f"{size:,} records" for size in SIZES)], rows)


def streams(groups: Groups, rng: Generator) -> str:
    rows = []
    for title, subjects in groups.items():
        for records in (2_000, 20_000) if subjects[0].drifted else ():
            gains, moves, calm, later, drifted = np.transpose([_stream(each, records, rng) for each in subjects])
            spread = f"{np.median(gains):.0%} ({gains.min():.0%} to {gains.max():.0%})"
            counts = (f"{each.sum():.0f}" for each in (calm, moves, later))
            met = f"{(gains >= 0.9).sum()} of {len(gains)}"
            runs = len(DRIFTS) * len(subjects)
            rows.append([title, f"{records:,}", spread, met, *counts, f"{drifted.sum():.0f} of {runs}"])
    header = ["models", "records in an interval", "gain recovered, median", "90% or more", "moves: calm", "rate x 4"]
    return table("Tracking", [*header, "holding", "drifts that moved it"], rows)


def _stream(subject: Subject, records: int, rng: Generator) -> tuple[float, int, int, int, int]:
    """200 calm intervals, then 50 at four times the rate; from there, either 150 more or 20 of each drift."""
    stream = Stream(subject.reference, subject.training_prior, rng, records)
    prior = subject.times(4)
    stream.run(subject.pool, subject.training_prior, 200)
    calm = stream.moves
    gain = share_of_gain(subject, stream.run(subject.pool, prior, 50), prior)
    drifted = sum(stream.moves_under(pool, prior, 20) > 0 for pool in subject.drifted.values())
    return gain, stream.moves - calm, calm, stream.moves_under(subject.pool, prior, 150), drifted


def speed(groups: Groups, rng: Generator) -> str:
    subject = next(_synthetic(groups))[1][0]
    current_prior = subject.training_prior
    (min_prior, max_prior) = BOUNDS
    history = np.array([subject.pool.draw(subject.times(1 + 3 * (i > 900)), 500, rng) for i in range(1000)])
    calls = {
        "`estimate_prior`": Batch(subject, current_prior, history[0]).estimated,
        "`propose_move`, 1,000 intervals with a change": lambda: propose_move(
            history,
            subject.reference,
            current_prior=current_prior,
            was_tracked=False,
            min_prior=min_prior,
            max_prior=max_prior,
        ),
    }
    rows = [[name, f"{1000 * np.median(timeit.repeat(call, number=1, repeat=50)):.1f}"] for name, call in calls.items()]
    return table("Time", ["call", "ms"], rows)


def _synthetic(groups: Groups) -> Iterator[tuple[str, list[Subject]]]:
    return ((title, subjects) for title, subjects in groups.items() if subjects[0].drifted)
