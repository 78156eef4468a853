"""The table: means over splits and then over sets, with intervals from the paired bootstrap draws."""

import numpy as np

from benchmarks.quality.cases import Floats
from breakeven.training.catalog.registry import NATURAL, STRATEGIES

# By strategy, set and split.
Results = dict[str, dict[str, list[dict[str, Floats]]]]

_HEADER = [
    "strategy",
    "family",
    "savings",
    "against `natural`",
    "best on",
    "uncorrected",
    "predicted ÷ observed",
    "fit, s",
    "score, µs",
]


def table(results: Results) -> str:
    def by_set(name: str, measure: str) -> Floats:
        """(sets, 1 + draws)"""
        return np.array([np.mean([each[measure] for each in splits], axis=0) for splits in results[name].values()])

    savings = {name: by_set(name, "savings") for name in results}
    most = np.max([each[:, 0] for each in savings.values()], axis=0)
    rows = [_HEADER, ["---"] * len(_HEADER)]
    for name in sorted(results, key=lambda name: -savings[name][:, 0].mean()):
        gap = (savings[name] - savings[NATURAL]).mean(axis=0)
        rows.append(
            [
                f"`{name}`",
                STRATEGIES[name].family,
                f"{savings[name][:, 0].mean():.3f}",
                "" if name == NATURAL else f"{gap[0]:+.3f} ± {1.96 * gap[1:].std():.3f}",
                str(np.count_nonzero(savings[name][:, 0] == most) or ""),
                f"{by_set(name, 'uncorrected')[:, 0].mean():.3f}",
                f"{by_set(name, 'level')[:, 0].mean():.2f}",
                f"{by_set(name, 'seconds')[:, 0].mean():.1f}",
                f"{by_set(name, 'microseconds')[:, 0].mean():.2g}",
            ]
        )
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)
