"""A decision as the log stores it, and exploration, which happens as the entry is made.

An entry is a fingerprint of the record, of 16 bytes, followed by the little-endian float64s of `EntryLayout`.
A change to that layout, or to the rows of `choose`'s answer with which it starts, needs a migration.
"""

import hashlib
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision.choice import ACTION, BY_CLASS, EXPECTED_COST, MODEL_PROBABILITY, PROBABILITY, THRESHOLD
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.model.text import digest_text
from breakeven.model.values import UNSEEN, FeatureReader
from breakeven.tables.spelling import key_of

FINGERPRINT_BYTES = 16

_STORED_FLOAT = np.dtype("<f8")

_random = np.random.default_rng()


class Exploration(NamedTuple):
    """A random `share` of the records that would take the action at index `source` take the one at `target`."""

    source: int
    target: int
    share: float


class EntryLayout(NamedTuple):
    """Where each number is among the floats of an entry."""

    decision: slice  # the rows of `choose`'s answer, so `ACTION`, `PROBABILITY` and the rest index an entry too
    class_probabilities: slice  # a part of `decision`
    expected_costs: slice  # by action; a part of `decision`
    logits: slice  # the model's own, by class
    costs: slice  # by action, then by class
    planned_action: int  # the action before any exploring
    action_probability: int  # the probability with which the action that was taken would be
    size: int


@cache
def entry_layout(actions: int, classes: int) -> EntryLayout:
    """The layout of the entries of a policy with so many actions and classes."""
    class_probabilities = slice(BY_CLASS, BY_CLASS + classes)
    expected_costs = slice(class_probabilities.stop, class_probabilities.stop + actions)
    logits = slice(expected_costs.stop, expected_costs.stop + classes)
    costs = slice(logits.stop, logits.stop + actions * classes)
    return EntryLayout(
        decision=slice(0, expected_costs.stop),
        class_probabilities=class_probabilities,
        expected_costs=expected_costs,
        logits=logits,
        costs=costs,
        planned_action=costs.stop,
        action_probability=costs.stop + 1,
        size=costs.stop + 2,
    )


def distinguish_values(
    rows: Floats, readers: Sequence[FeatureReader], value_at: Callable[[int, str], object]
) -> Floats:
    """A copy of encoded `rows` in which each unseen category and each text has a code of its own, for fingerprints.

    `value_at(row, name)` gives the value of a field as it was sent.
    """
    rows = rows.copy()
    for column, reader in enumerate(readers):
        if reader.feature.type == "text":
            for row in np.flatnonzero(np.isfinite(rows[:, column])).tolist():
                rows[row, column] = digest_text(value_at(row, reader.feature.name))
        if reader.feature.type != "category":
            continue
        for row in np.flatnonzero(rows[:, column] == UNSEEN).tolist():
            category = key_of(value_at(row, reader.feature.name))
            checksum = zlib.crc32(category.encode(errors="replace"))
            rows[row, column] = UNSEEN - 0.5 - checksum  # never a whole number, as the codes of categories are
    return rows


def fingerprint_rows(rows: Floats, secret: bytes) -> list[bytes]:
    """A hash of each row as the policy reads it. It is keyed, so that no record can be looked up from it."""
    # Equal values must have equal bytes. Adding 0.0 turns -0.0 into 0.0, and `fmax` turns every NaN into -inf.
    canonical = np.fmax(rows + 0.0, -np.inf)
    data = canonical.astype(_STORED_FLOAT, copy=False).tobytes()
    row_bytes = _STORED_FLOAT.itemsize * rows.shape[1]
    return [
        hashlib.blake2b(data[start : start + row_bytes], key=secret, digest_size=FINGERPRINT_BYTES).digest()
        for start in range(0, len(data), row_bytes)
    ]


@dataclass(frozen=True)
class Entries:
    """The entries of some decisions of one revision, without their fingerprints.

    `numbers` has a row for each decision, laid out as `layout` says. The properties give its columns by name.
    """

    compiled_policy: CompiledPolicy
    numbers: Floats

    @classmethod
    def from_decisions(
        cls,
        compiled_policy: CompiledPolicy,
        decisions: Floats,
        logits: Floats,
        costs: Floats,
        exploration: Exploration | None,
    ) -> Self:
        """Explores, and makes the entries of new decisions.

        `decisions` is the answer of `choose`. It is changed in place, to the action and expected cost that an explored
        decision takes. `logits` is (records, classes), and `costs` is (records or 1, actions, classes).
        """
        _, actions, classes = costs.shape
        layout = entry_layout(actions, classes)
        numbers = np.empty((len(logits), layout.size), _STORED_FLOAT)
        numbers[:, layout.planned_action] = decisions[ACTION]
        numbers[:, layout.action_probability] = 1.0
        if exploration is not None:
            _explore(exploration, decisions, numbers, layout)
        numbers[:, layout.decision] = decisions.T
        numbers[:, layout.logits] = logits
        numbers[:, layout.costs] = costs.reshape(len(costs), actions * classes)
        return cls(compiled_policy, numbers)

    @classmethod
    def unpack(cls, compiled_policy: CompiledPolicy, stored: Sequence[bytes]) -> Self:
        """Reads stored entries, all of which `compiled_policy` made."""
        with_fingerprints = np.frombuffer(b"".join(stored), _STORED_FLOAT).reshape(len(stored), -1)
        fingerprint_columns = FINGERPRINT_BYTES // _STORED_FLOAT.itemsize
        return cls(compiled_policy, with_fingerprints[:, fingerprint_columns:])

    def pack(self, fingerprints: Sequence[bytes]) -> list[bytes]:
        """Each entry as it is stored, given the fingerprint of each record."""
        data = self.numbers.tobytes()
        row_bytes = _STORED_FLOAT.itemsize * self.numbers.shape[1]
        return [
            fingerprint + data[row * row_bytes : (row + 1) * row_bytes] for row, fingerprint in enumerate(fingerprints)
        ]

    def select(self, mask: Flags) -> "Entries":
        """The entries for which `mask` is true."""
        return Entries(self.compiled_policy, self.numbers[mask])

    @property
    def layout(self) -> EntryLayout:
        return entry_layout(len(self.compiled_policy.costs.actions), len(self.compiled_policy.classes))

    @property
    def actions(self) -> Ints:
        """The index of the action that was taken."""
        return self.numbers[:, ACTION].astype(np.int64)

    @property
    def planned_actions(self) -> Ints:
        """The index of the action that the policy chose, before any exploring."""
        return self.numbers[:, self.layout.planned_action].astype(np.int64)

    @property
    def explored(self) -> Flags:
        return np.asarray(self.numbers[:, ACTION] != self.numbers[:, self.layout.planned_action])

    @property
    def action_probability(self) -> Floats:
        """The propensity: the probability with which the action that was taken would be."""
        return self.numbers[:, self.layout.action_probability]

    @property
    def probability(self) -> Floats:
        """The probability of the positive class, corrected to the policy's prior."""
        return self.numbers[:, PROBABILITY]

    @property
    def model_probability(self) -> Floats:
        """The probability of the positive class, as the model gave it."""
        return self.numbers[:, MODEL_PROBABILITY]

    @property
    def threshold(self) -> Floats:
        """The probability at which the two actions tie. It is NaN unless there are two classes and two actions."""
        return self.numbers[:, THRESHOLD]

    @property
    def expected_cost(self) -> Floats:
        """The expected cost of the action that was taken."""
        return self.numbers[:, EXPECTED_COST]

    @property
    def class_probabilities(self) -> Floats:
        """The corrected probabilities, (decisions, classes)."""
        return self.numbers[:, self.layout.class_probabilities]

    @property
    def logits(self) -> Floats:
        """The model's uncorrected logits, (decisions, classes)."""
        return self.numbers[:, self.layout.logits]

    @property
    def costs(self) -> Floats:
        """Each record's own cost matrix, (decisions, actions, classes)."""
        actions = len(self.compiled_policy.costs.actions)
        classes = len(self.compiled_policy.classes)
        return self.numbers[:, self.layout.costs].reshape(-1, actions, classes)

    @property
    def costs_of_taken_actions(self) -> Floats:
        """What the action that was taken costs for each class, (decisions, classes)."""
        return self.costs[np.arange(len(self.numbers)), self.actions]

    def results(self) -> list[dict[str, Any]]:
        """The decisions as the score route first gave them."""
        actions = self.compiled_policy.costs.actions
        classes = self.compiled_policy.classes
        layout = self.layout
        results = []
        for row in self.numbers.tolist():
            result = {
                "action": actions[int(row[ACTION])],
                "probability": row[PROBABILITY],
                "model_probability": row[MODEL_PROBABILITY],
                "threshold": None if math.isnan(row[THRESHOLD]) else row[THRESHOLD],
                "expected_cost": row[EXPECTED_COST],
            }
            if len(classes) > 2:
                result["probabilities"] = dict(zip(classes, row[layout.class_probabilities], strict=True))
            result["explored"] = row[ACTION] != row[layout.planned_action]
            results.append(result)
        return results


def _explore(exploration: Exploration, decisions: Floats, numbers: Floats, layout: EntryLayout) -> None:
    """Draws the records that explore. It changes their `decisions`, and writes the propensities into `numbers`."""
    eligible = np.flatnonzero(decisions[ACTION] == exploration.source)
    if len(eligible) == 0:
        return
    drawn = eligible[_random.random(len(eligible)) < exploration.share]
    numbers[eligible, layout.action_probability] = 1 - exploration.share
    numbers[drawn, layout.action_probability] = exploration.share
    decisions[ACTION, drawn] = exploration.target
    decisions[EXPECTED_COST, drawn] = decisions[layout.expected_costs.start + exploration.target, drawn]
