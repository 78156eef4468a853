"""Picks from a pool, one by one, the features that pay for what they cost to serve."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import MAX_HISTORY_AMOUNTS
from breakeven.training.history.probe import Probe
from breakeven.training.history.stream import Candidate, Pool
from breakeven.training.options import Key

MAX_FEATURES = 25
MAX_KEYS = 4
MAX_HALF_LIVES = 5

# A gain, in log-likelihood, must pass the log of the number of candidates by this much. Chance seldom does, so the
# held-out rows may take part in the choice and still not be flattered by it.
_NEW_KEY_MARGIN = 3.5
_FEATURE_MARGIN = 1.5
# It must also be this many standard errors, with each episode of an entity counted once.
_NEW_KEY_Z = 3.0
_FEATURE_Z = 2.3
_MAX_TRIES = 40  # for each feature
# Every key is a read and a write for each record. So it must bring this share of what history brings.
_MIN_KEY_SHARE = 0.015
_MIN_FEATURE_SHARE = 0.001
# A feature is ranked by its gain, times this for each key, amount or half-life that it would add.
_DISCOUNT = 0.8


@dataclass(frozen=True)
class Selector:
    """`entities_of` numbers a key's entities in the probe's rows. What is stated is kept anyway, and so is free."""

    probe: Probe
    pool: Pool
    entities_of: Callable[[Key], Ints]
    stated_keys: Collection[Key] = ()
    stated_amounts: Collection[str] = ()

    def select(self) -> list[Candidate]:
        """The features that pay, the best first."""
        probe = self.probe
        chosen: list[int] = []
        while len(chosen) < MAX_FEATURES:
            index = self._find_next(probe, chosen)
            if index is None:
                break
            chosen.append(index)
            probe = probe.with_inputs(self.pool.bins[[index]])
        return [self.pool.candidates[index] for index in self._drop_needless_keys(chosen)]

    def _find_next(self, probe: Probe, chosen: list[int]) -> int | None:
        candidates = self.pool.candidates
        keys = {candidates[index].key for index in chosen}
        gain_so_far = self.probe.loss - probe.loss
        cuts = probe.find_cuts(self.pool.bins)
        sizes = Counter(each.key for each in candidates)
        ranks = cuts.gains * self._weigh([candidates[index] for index in chosen])
        ranks[chosen] = 0
        tries = 0
        for index in np.argsort(-ranks, kind="stable")[: np.count_nonzero(ranks)].tolist():
            key = candidates[index].key
            if key in keys:
                least_gain, least_z = np.log(sizes[key]) + _FEATURE_MARGIN, _FEATURE_Z
            else:
                least_gain, least_z = np.log(len(candidates)) + _NEW_KEY_MARGIN, _NEW_KEY_Z
            if cuts.gains[index] < max(least_gain, _MIN_FEATURE_SHARE * gain_so_far):
                continue
            cut = cuts.strata[index], cuts.last_left_bins[index]
            if probe.measure_z(self.pool.bins[index], *cut, self.entities_of(key)) >= least_z:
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
                (adds_key and len(keys) >= MAX_KEYS)
                or (adds_amount and len(amounts) >= MAX_HISTORY_AMOUNTS)
                or len(half_lives) + added_half_lives > MAX_HALF_LIVES
            )
            weights[index] = 0 if is_too_much else _DISCOUNT ** (adds_key + adds_amount + added_half_lives)
        return weights

    def _drop_needless_keys(self, chosen: list[int]) -> list[int]:
        """Drops each key, from the last to be chosen on, without which the others do nearly as well."""
        keys = list(dict.fromkeys(self.pool.candidates[index].key for index in chosen))
        if len(keys) < 2 or self.stated_keys:
            return chosen
        gain = self._measure_gain(chosen)
        for key in reversed(keys):
            others = [index for index in chosen if self.pool.candidates[index].key != key]
            others_gain = self._measure_gain(others) if others else 0.0
            if others and others_gain > (1 - _MIN_KEY_SHARE) * gain:
                chosen, gain = others, others_gain
        return chosen

    def _measure_gain(self, indices: list[int]) -> float:
        return self.probe.loss - self.probe.with_inputs(self.pool.bins[indices]).loss
