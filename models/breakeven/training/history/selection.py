"""Picks from a pool, one by one, the features that pay for what they cost to serve."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import MAX_HISTORY_AMOUNTS, OUTCOME_STATISTICS
from breakeven.training.history.probe import Cuts, Probe
from breakeven.training.history.stream import Candidate, Pool
from breakeven.training.options import Key

_MAX_CHOSEN_FEATURES = 32
_MAX_CHOSEN_KEYS = 4
_MAX_CHOSEN_HALF_LIVES = 5

# A gain, in log-likelihood, must pass the log of the number of candidates by this much. Chance seldom does, so the
# held-out rows may take part in the choice and still not be flattered by it. A new key or amount must pass by more.
_NEW_SUMS_MARGIN = 4.5
_FEATURE_MARGIN = 1.5
# It must also be this many standard errors, with each episode of an entity counted once.
_NEW_SUMS_Z = 3.0
_FEATURE_Z = 2.3
# Outcomes pay through an entity's bursts, of which a file may have only a handful. n of them give a z of at most √n.
_OUTCOMES_Z = 1.6
_MAX_TRIES = 40  # for each feature
# Every key is a read and a write for each record. So it must bring this share of what history brings.
_MIN_KEY_SHARE = 0.025
_MIN_FEATURE_SHARE = 0.001
# A feature is ranked by its gain, times this for each key, amount or half-life that it would add.
_DISCOUNT = 0.8
_KINDRED_STATISTICS = {"positives": "positive_rate", "days_since": "count"}


@dataclass(frozen=True)
class Selector:
    """`entities_of` numbers a key's entities in the probe's rows. What is stated is kept anyway, and so is free."""

    probe: Probe
    pool: Pool
    entities_of: Callable[[Key], Ints]
    stated_keys: Collection[Key] = ()
    stated_amounts: Collection[str] = ()

    def select(self) -> list[Candidate]:
        """The features that pay, the best first, and then their siblings."""
        probe = self.probe
        gains: dict[int, float] = {}  # by index in the pool
        while len(gains) < _MAX_CHOSEN_FEATURES:
            cuts = probe.find_cuts(self.pool.bins)
            index = self._find_next(probe, cuts, gains)
            if index is None:
                break
            gains[index] = cuts.gains[index]
            probe = probe.with_inputs(self.pool.bins[[index]])
        return self._with_siblings([self.pool.candidates[index] for index in self._drop_needless_keys(gains)])

    def _find_next(self, probe: Probe, cuts: Cuts, gains: dict[int, float]) -> int | None:
        candidates = self.pool.candidates
        chosen = [candidates[index] for index in gains]
        ranks = cuts.gains * self._weigh(chosen)
        ranks[list(gains)] = 0
        sizes = Counter(each.key for each in candidates)
        least_share = _MIN_FEATURE_SHARE * sum(gains.values())
        tries = 0
        for index in np.argsort(-ranks, kind="stable")[: np.count_nonzero(ranks)].tolist():
            candidate = candidates[index]
            is_new = _needs_new_sums(candidate, chosen)
            if is_new:
                least_gain, least_z = np.log(len(candidates)) + _NEW_SUMS_MARGIN, _NEW_SUMS_Z
            else:
                least_gain, least_z = np.log(sizes[candidate.key]) + _FEATURE_MARGIN, _FEATURE_Z
            if candidate.statistic in OUTCOME_STATISTICS:
                least_z = _OUTCOMES_Z
            if cuts.gains[index] < max(least_gain, least_share):
                continue
            cut = cuts.strata[index], cuts.last_left_bins[index]
            evidence = probe.weigh_evidence(self.pool.bins[index], *cut, self.entities_of(candidate.key))
            # An entity's mean amount hardly changes, and so may pass only by telling a few entities or days apart.
            overstatement = evidence.design_effect if is_new and candidate.amount is not None else 1.0
            if evidence.z >= least_z and cuts.gains[index] >= overstatement * least_gain:
                return int(index)
            tries += 1
            if tries == _MAX_TRIES:
                break
        return None

    def _weigh(self, chosen: list[Candidate]) -> Floats:
        """What each candidate's gain is worth beside those `chosen`: less if it needs more state, and 0 if too much."""
        keys = {*self.stated_keys, *(each.key for each in chosen)}
        amounts = {*self.stated_amounts, *(each.amount for each in chosen if each.amount is not None)}
        half_lives = {half_life for each in chosen for half_life in each.half_lives}
        weights = np.zeros(len(self.pool.candidates))
        for index, each in enumerate(self.pool.candidates):
            adds_key = each.key not in keys
            adds_amount = each.amount is not None and each.amount not in amounts
            added_half_lives = len(each.half_lives - half_lives)
            is_too_much = (
                (adds_key and len(keys) >= _MAX_CHOSEN_KEYS)
                or (adds_amount and len(amounts) >= MAX_HISTORY_AMOUNTS)
                or len(half_lives) + added_half_lives > _MAX_CHOSEN_HALF_LIVES
            )
            weights[index] = 0 if is_too_much else _DISCOUNT ** (adds_key + adds_amount + added_half_lives)
        return weights

    def _drop_needless_keys(self, gains: dict[int, float]) -> list[int]:
        """Drops each key, from the last to be chosen on, that has little left to tell beside the others."""
        chosen = list(gains)
        if self.stated_keys:
            return chosen
        least_gain = max(_MIN_KEY_SHARE * sum(gains.values()), np.log(len(self.pool.candidates) or 1))
        for key in reversed(dict.fromkeys(self.pool.candidates[index].key for index in chosen)):
            own = [index for index in chosen if self.pool.candidates[index].key == key]
            others = [index for index in chosen if index not in own]
            if not others:
                break
            cuts = self.probe.with_inputs(self.pool.bins[others]).find_cuts(self.pool.bins[own])
            if cuts.gains.max() < least_gain:
                chosen = others
        return chosen

    def _with_siblings(self, paying: list[Candidate]) -> list[Candidate]:
        """Adds what pays at the other half-lives in use, and each key's time since its last record.

        Each tells too little to pass alone, but together they show how an entity has changed. They need no more state.
        """
        half_lives = {half_life for each in paying for half_life in each.half_lives}
        families = [_family_of(each) for each in paying]
        keys = {each.key for each in paying}
        candidates = self.pool.candidates
        silences = [each for each in candidates if each.key in keys and each.statistic == "days_since"]
        siblings = [each for each in candidates if _family_of(each) in families and each.half_lives <= half_lives]
        siblings.sort(key=lambda each: families.index(_family_of(each)))
        return list(dict.fromkeys([*paying, *silences, *siblings]))[:_MAX_CHOSEN_FEATURES]


def _family_of(candidate: Candidate) -> tuple[Key, str, str | None]:
    """What its siblings share with it."""
    return candidate.key, _KINDRED_STATISTICS.get(candidate.statistic, candidate.statistic), candidate.amount


def _needs_new_sums(candidate: Candidate, chosen: list[Candidate]) -> bool:
    """Whether it is the first of its key, or of its amount for that key."""
    return not any(each.key == candidate.key and candidate.amount in (None, each.amount) for each in chosen)
