"""Which members are fitted, and how much of the serving budget each may use."""

from functools import partial

import numpy as np

from breakeven.learning.members.additive import Additive
from breakeven.learning.members.base import Learner
from breakeven.learning.members.boosting import Boosting, Schedule
from breakeven.learning.members.forest import Forest
from breakeven.learning.members.growing import Growth
from breakeven.learning.members.neighbours import Neighbours
from breakeven.learning.members.network import Networks
from breakeven.learning.stack import targets_of
from breakeven.task import Effort

MOST_SPLITS = 15_000
MOST_FAST_SPLITS = 2_000


def learners(effort: Effort, *, classes: int, rare_rows: int) -> list[Learner]:
    """The members for each target. `rare_rows` counts the fitted rows outside the largest class."""
    targets = len(targets_of(classes))
    if effort == "fast":
        growth = Growth(depth=4, l2=5.0, temperature=2.0, min_gain=0.0, input_share=0.5)
        fast = Schedule(rounds=120, learning_rate=0.12, growth=growth, most_splits=MOST_FAST_SPLITS // targets)
        return [partial(Boosting, schedule=fast)]
    # Boosting gains most from more data, so its part of the budget grows with it.
    splits = int(np.clip(2 * rare_rows, 3_000, 11_000)) if classes == 2 else MOST_SPLITS // targets
    schedule = Schedule(
        rounds=300,
        learning_rate=0.06,
        growth=Growth(depth=6, l2=2.0, temperature=3.0, min_gain=3.0, input_share=0.4),
        focus=0.5,
        most_splits=splits,
    )
    boosting = partial(Boosting, schedule=schedule)
    if classes > 2:
        return [Additive, boosting]
    return [Additive, boosting, partial(Forest, most_splits=MOST_SPLITS - splits), Networks, Neighbours]
