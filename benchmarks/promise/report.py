"""The tables of shown against delivered figures."""

from collections.abc import Iterable, Mapping

import numpy as np

from benchmarks.promise.trial import SOURCES, Figure, Result
from benchmarks.quality.report import table

MAX_MEAN_GAP = 0.05
MAX_OVERSTATEMENT = 0.1
COVERAGE = (0.88, 0.99)

Results = Mapping[str, list[Result]]  # by table, with a result for each seed


def savings(results: Results) -> str:
    rows = []
    for name, runs in results.items():
        shown, delivered = shown_and_delivered_savings(runs)
        rows.append(
            [
                f"`{name}`",
                ", ".join(sorted({run.validation["scheme"] for run in runs})),
                f"{shown.mean():.3f}",
                f"{delivered.mean():.3f}",
                f"{(shown - delivered).max():+.3f}",
                *(f"{mean:.3f}" for mean in _shown_and_delivered(runs, "version", "auc").mean(axis=1)),
                f"{np.mean([run.calibration for run in runs]):.2f}",
            ]
        )
    header = ["table", "validation", "savings shown", "delivered", "most overstated", "AUC shown", "delivered"]
    return table("Shown and delivered", [*header, "predicted ÷ true rate"], rows)


def coverage(stable: Results) -> str:
    every_run = [run for runs in stable.values() for run in runs]
    rows = []
    for name, runs in [*((f"`{name}`", runs) for name, runs in stable.items()), ("all", every_run)]:
        figures = _figures(runs)
        by_source = [[figure for figure in figures if figure.source == source] for source in SOURCES]
        rows.append([name, *(f"{_coverage(some):.0%}" if some else "" for some in [*by_source, figures])])
    return table("Coverage of 95% intervals", ["table", *SOURCES, "all"], rows)


def constraints(results: Results) -> str:
    titles = {"flag_rate": "flag at most 5%", "recall": "recall of 80%", "precision": "precision of 30%"}
    rows = []
    for name, runs in results.items():
        cells = []
        for figure_name in titles:
            delivered = [figure.delivered for run in runs for figure in run.select("constraints", figure_name)]
            worst = max if figure_name == "flag_rate" else min
            cells.append(f"{np.mean(delivered):.1%} ({worst(delivered):.1%})" if delivered else "")
        rows.append([f"`{name}`", *cells, f"{sum(run.refusals for run in runs)} of {len(titles) * len(runs)}"])
    return table("Constraints as delivered: the mean, and the worst run", ["table", *titles.values(), "refused"], rows)


def targets(results: Results, stable: Results, peer_savings: Mapping[str, float]) -> str:
    """`peer_savings` are AutoGluon's, by stream."""
    gaps = {name: np.subtract(*shown_and_delivered_savings(runs)) for name, runs in results.items()}
    widest = max(gaps, key=lambda name: abs(gaps[name].mean()))
    highest = max(gaps, key=lambda name: gaps[name].max())
    every_gap = np.concatenate(list(gaps.values()))
    overstated = int((every_gap > MAX_OVERSTATEMENT).sum())
    rows = [
        (
            f"shown savings within {MAX_MEAN_GAP} of delivered, on each table's average",
            f"at most {gaps[widest].mean():+.3f}, on `{widest}`; {np.abs(every_gap).mean():.3f} off in a mean run",
            abs(gaps[widest].mean()) <= MAX_MEAN_GAP,
        ),
        (
            f"never {MAX_OVERSTATEMENT} above",
            f"{overstated} of {len(every_gap)} runs are; at most {gaps[highest].max():+.3f}, on `{highest}`",
            overstated == 0,
        ),
    ]
    if stable:
        shares = [_coverage(_figures(runs)) for runs in stable.values()]
        rows.append(
            (
                f"intervals cover {COVERAGE[0]:.0%} to {COVERAGE[1]:.0%} on each stable table",
                f"{min(shares):.1%} to {max(shares):.1%}",
                COVERAGE[0] <= min(shares) and max(shares) <= COVERAGE[1],
            )
        )
    for name, peer in peer_savings.items():
        ours = float(shown_and_delivered_savings(results[name])[1].mean())
        rows.append((f"no less saved than AutoGluon on `{name}`", f"{ours:.3f} against {peer:.3f}", ours >= peer))
    cells = [[target, measured, "met" if is_met else "**missed**"] for target, measured, is_met in rows]
    return table("Targets", ["target", "measured", ""], cells)


def _shown_and_delivered(runs: list[Result], source: str, name: str) -> np.ndarray:
    """(2, runs). A run's figure is the mean over its prices of a miss."""
    return np.array(
        [np.mean([(each.shown, each.delivered) for each in run.select(source, name)], axis=0) for run in runs]
    ).T


def shown_and_delivered_savings(runs: list[Result]) -> np.ndarray:
    return _shown_and_delivered(runs, "evaluation", "savings")


def _figures(runs: Iterable[Result]) -> list[Figure]:
    return [figure for run in runs for figure in run.figures]


def _coverage(figures: list[Figure]) -> float:
    return float(np.mean([figure.is_covered for figure in figures]))
