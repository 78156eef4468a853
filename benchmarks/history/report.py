"""The tables of what history saves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.history.declined import RATIO
from benchmarks.history.skew import Skew
from benchmarks.promise.report import shown_and_delivered_savings
from benchmarks.promise.trial import Result
from benchmarks.quality.report import table
from benchmarks.speed.tables import against

MAX_SKEW = 1e-6


@dataclass(frozen=True)
class Run:
    """One seed of one stream. `history` is the version's. With none, there is no `skew`."""

    replayed: Result
    history: dict[str, Any] | None
    skew: Skew | None
    without_history: Result | None
    hand_built_savings: float
    declined: dict[str, dict[str, float]]


Runs = Mapping[str, list[Run]]  # by stream


def savings(streams: Runs) -> str:
    rows = []
    for name, runs in streams.items():
        ours = _delivered([run.replayed for run in runs])
        plain = [run.without_history for run in runs if run.without_history]
        peer = np.mean([run.hand_built_savings for run in runs])
        leads = [_delivered([run.replayed]) - run.hand_built_savings for run in runs]
        rows.append(
            [
                f"`{name}`",
                f"{_delivered(plain):.3f}" if plain else "",
                f"{ours:.3f}",
                f"{peer:.3f}",
                f"{ours - peer:+.3f}",
                f"{min(leads):+.3f} to {max(leads):+.3f}" if len(leads) > 1 else "",
            ]
        )
    header = ["stream", "without history", "with history", "hand-built", "our lead", "by seed"]
    return table("Savings", header, rows)


def choices(streams: Runs) -> str:
    rows = []
    for name, (first, *_) in streams.items():
        if first.history is None:
            rows.append([f"`{name}`", "none", "", "", "0"])
            continue
        keys = [key if isinstance(key, str) else " + ".join(key) for key in first.history["keys"]]
        half_lives = [f"{days:.3g}" for days in first.history["half_lives_days"]]
        lists = (keys, first.history["amounts"], half_lives)
        rows.append([f"`{name}`", *map(", ".join, lists), str(len(first.history["features"]))])
    return table("What the first seed chose", ["stream", "keys", "amounts", "half-lives in days", "features"], rows)


def skew(streams: Runs) -> str:
    rows = []
    for name, runs in streams.items():
        if measured := [run.skew for run in runs if run.skew is not None]:
            largest = np.max(measured, axis=0)
            cells = [against(f"{each:.0e}", f"limit {MAX_SKEW:.0e}", met=each <= MAX_SKEW) for each in largest]
            rows.append([f"`{name}`", *cells])
    return table("The largest difference between serving and training", ["stream", *Skew._fields], rows)


def declined(name: str, runs: list[Run]) -> str:
    formats = {"savings": ".3f", "recall": ".1%", "flag_rate": ".1%", "calibration": ".2f"}
    rows = [
        [title, *(format(np.mean([run.declined[title][key] for run in runs]), spec) for key, spec in formats.items())]
        for title in runs[0].declined
    ]
    header = ["outcomes are reported for", "savings", "recall", "declined", "predicted ÷ true rate"]
    return table(f"Declined records on `{name}`, where a miss costs {RATIO}", header, rows)


def _delivered(results: list[Result]) -> float:
    return float(shown_and_delivered_savings(results)[1].mean())
