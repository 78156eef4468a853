"""How many questions meet every planted group, against random picking."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.labelling.planted import BACKGROUNDS, plant, random_questions
from benchmarks.quality.cases import Case
from benchmarks.quality.product import table_of
from benchmarks.quality.report import table
from breakeven._base.deadline import Deadline
from breakeven.studies.labelling.discovery import Discovery
from breakeven.training.options import TrainingOptions

ROWS = 5000
SIZES = [10, 25, 60]
BATCH = 10
SEEDS = range(3)
SHAPES = {"spread 1%": (0.01, 1.0), "spread 3%": (0.03, 1.0), "spread 1%, in half the columns": (0.01, 0.5)}


def discovery_of(frame: pl.DataFrame) -> Discovery:
    return Discovery(table_of(frame), TrainingOptions(target=""), Deadline())


def questions(discovery: Discovery, groups: NDArray[np.int64], most: float) -> float:
    """Answered a batch at a time, with each row's group. Infinite if `most` do not meet every group."""
    answers: dict[int, str | None] = {}
    unmet = set(groups.tolist()) - {0}
    while len(answers) < most:
        for proposal in discovery.propose(BATCH, answers):
            answers[proposal.row] = str(groups[proposal.row])
            unmet.discard(groups[proposal.row])
            if not unmet:
                return len(answers) if len(answers) <= most else np.inf
    return np.inf


def _cell(frame: pl.DataFrame, spread: float, share: float) -> tuple[str, int]:
    allowed = random_questions(frame.height, SIZES) / 5
    asked = []
    for seed in SEEDS:
        planted, groups = plant(frame, SIZES, np.random.default_rng(seed), spread=spread, share=share)
        asked.append(questions(discovery_of(planted), groups, allowed))
    return ", ".join("miss" if np.isinf(each) else f"{each:.0f}" for each in asked), int(np.isfinite(asked).sum())


def _table(title: str, frames: dict[str, pl.DataFrame], shapes: list[str]) -> str:
    cells = {name: [_cell(frame, *SHAPES[shape]) for shape in shapes] for name, frame in frames.items()}
    rows = [
        [name, f"{random_questions(frames[name].height, SIZES) / 5:.0f}", *(text for text, _ in own)]
        for name, own in cells.items()
    ]
    met = np.sum([[count for _, count in own] for own in cells.values()], axis=0)
    rows.append(["within the fifth", "", *(f"{count} of {len(frames) * len(SEEDS)}" for count in met)])
    return table(f"Discovery in {title}: questions to meet every group", ["table", "a fifth of random", *shapes], rows)


def made_up() -> str:
    frames = {name: draw(np.random.default_rng(0), ROWS) for name, draw in BACKGROUNDS.items()}
    return _table("made-up tables", frames, list(SHAPES))


def real(cases: Iterable[Case]) -> str:
    frames = {case.name: case.train.select(case.features)[:ROWS] for case in cases}
    return _table("the sets' own rows", frames, list(SHAPES)[:2])
