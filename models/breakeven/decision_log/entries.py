"""A decision as it is stored: a fingerprint of 16 bytes, then little-endian float64s.

The floats are the rows of `choose`'s answer, the model's logit by class, the costs by action and class, the action
that was planned, and the probability with which the action that was taken would be. A change to any of these,
`choose`'s rows included, needs a migration.
"""

import hashlib
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision.choice import ACTION, BY_CLASS, EXPECTED_COST, MODEL_PROBABILITY, PROBABILITY, THRESHOLD
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.model.values import UNSEEN, Reader
from breakeven.tables.spelling import key_of

FINGERPRINT_BYTES = 16

_random = np.random.default_rng()


class Exploration(NamedTuple):
    """A random `share` of the records that would take the action at `source` take the one at `target`."""

    source: int
    target: int
    share: float


def tell_apart(rows: Floats, readers: Sequence[Reader], value_at: Callable[[int, str], object]) -> Floats:
    """`rows`, with a code of its own for each unseen category. `value_at` gives a row's value of a field."""
    rows = rows.copy()
    for place, reader in enumerate(readers):
        if reader.feature.type == "category":
            for row in np.flatnonzero(rows[:, place] == UNSEEN).tolist():
                rows[row, place] = (
                    UNSEEN - 0.5 - zlib.crc32(key_of(value_at(row, reader.feature.name)).encode(errors="replace"))
                )
    return rows


def fingerprints(rows: Floats, secret: bytes) -> list[bytes]:
    """A keyed hash of each row as the policy reads it, so that no record can be looked up from it."""
    data = np.fmax(rows + 0.0, -np.inf).astype("<f8", copy=False).tobytes()  # one spelling of 0, and of NaN
    size = 8 * rows.shape[1]
    return [
        hashlib.blake2b(data[start : start + size], key=secret, digest_size=FINGERPRINT_BYTES).digest()
        for start in range(0, len(data), size)
    ]


@dataclass(frozen=True)
class Entries:
    """Decisions of one revision; `numbers` has a row for each."""

    rule: CompiledPolicy
    numbers: Floats

    @classmethod
    def of(
        cls, rule: CompiledPolicy, fields: Floats, logits: Floats, costs: Floats, exploration: Exploration | None
    ) -> Self:
        """Explores, and writes the actions then taken back into `fields`."""
        width, classes = len(fields), logits.shape[1]
        numbers = np.empty((len(logits), width + classes + costs.shape[1] * classes + 2), "<f8")
        numbers[:, -2], numbers[:, -1] = fields[ACTION], 1.0
        if exploration is not None and len(planned := np.flatnonzero(fields[ACTION] == exploration.source)):
            drawn = planned[_random.random(len(planned)) < exploration.share]
            numbers[planned, -1], numbers[drawn, -1] = 1 - exploration.share, exploration.share
            fields[ACTION, drawn] = exploration.target
            fields[EXPECTED_COST, drawn] = fields[BY_CLASS + classes + exploration.target, drawn]
        numbers[:, :width], numbers[:, width : width + classes] = fields.T, logits
        numbers[:, width + classes : -2] = costs.reshape(len(costs), costs.shape[1] * classes)
        return cls(rule, numbers)

    @classmethod
    def unpacked(cls, rule: CompiledPolicy, stored: Sequence[bytes]) -> Self:
        return cls(rule, np.frombuffer(b"".join(stored), "<f8").reshape(len(stored), -1)[:, FINGERPRINT_BYTES // 8 :])

    def packed(self, fingerprints: Sequence[bytes]) -> list[bytes]:
        data, size = self.numbers.tobytes(), 8 * self.numbers.shape[1]
        return [each + data[place * size : (place + 1) * size] for place, each in enumerate(fingerprints)]

    @property
    def actions(self) -> Ints:
        return self.numbers[:, ACTION].astype(np.int64)

    @property
    def planned(self) -> Ints:
        return self.numbers[:, -2].astype(np.int64)

    @property
    def explored(self) -> Flags:
        return np.asarray(self.numbers[:, ACTION] != self.numbers[:, -2])

    @property
    def logits(self) -> Floats:
        start = BY_CLASS + len(self.rule.classes) + len(self.rule.costs.actions)
        return self.numbers[:, start : start + len(self.rule.classes)]

    @property
    def costs(self) -> Floats:
        """(decisions, actions, classes)."""
        shape = len(self.rule.costs.actions), len(self.rule.classes)
        return self.numbers[:, -2 - math.prod(shape) : -2].reshape(-1, *shape)

    def results(self) -> list[dict[str, Any]]:
        """As the score route first gave them."""
        actions, classes = self.rule.costs.actions, self.rule.classes
        return [
            {
                "action": actions[int(row[ACTION])],
                "probability": row[PROBABILITY],
                "model_probability": row[MODEL_PROBABILITY],
                "threshold": None if math.isnan(row[THRESHOLD]) else row[THRESHOLD],
                "expected_cost": row[EXPECTED_COST],
                **({"probabilities": dict(zip(classes, row[BY_CLASS:], strict=False))} if len(classes) > 2 else {}),
                "explored": row[ACTION] != row[-2],
            }
            for row in self.numbers.tolist()
        ]

    def details(self) -> list[dict[str, Any]]:
        actions, classes = self.rule.costs.actions, self.rule.classes
        return [
            result
            | {
                "probabilities": dict(zip(classes, row[BY_CLASS:], strict=False)),
                "costs": {
                    action: dict(zip(classes, own, strict=True)) for action, own in zip(actions, costs, strict=True)
                },
                "planned_action": actions[int(row[-2])],
                "action_probability": row[-1],
            }
            for result, row, costs in zip(self.results(), self.numbers.tolist(), self.costs.tolist(), strict=True)
        ]
