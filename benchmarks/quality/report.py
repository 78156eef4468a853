"""Results -> Markdown tables."""

from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks.quality.cases import Floats
from benchmarks.speed import tables

# method -> seed -> measure
SetResults = dict[str, dict[int, dict[str, Floats]]]
# method -> seed -> avoidable cost
ProblemResults = dict[str, dict[int, float]]

MARGIN = 0.01
_HEADINGS = {
    "savings": "savings",
    "record_savings": "savings, per-record costs",
    "log_loss": "log loss",
    "calibration": "observed ÷ predicted near the cut",
}


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return f"## {title}\n\n{tables.table(header, rows)}\n"


def overall(sets: dict[str, SetResults]) -> str:
    rows = []
    for method in _methods(sets):
        means = [_over_seeds(results[method]) for results in sets.values()]
        splits = sum(len(results[method]) for results in sets.values())
        rows.append([method, str(splits), *_cells(means)])
    return table("All sets (± one standard error)", ["method", "splits", *_HEADINGS.values(), "fit, s"], rows)


def by_set(sets: dict[str, SetResults], method: str) -> str:
    rows = [[name, *_cells([_over_seeds(results[method])])] for name, results in sets.items()]
    return table(f"{method}, by set", ["set", *_HEADINGS.values(), "fit, s"], rows)


def against_peers(sets: dict[str, SetResults], method: str, peers: Sequence[str]) -> str:
    rows = []
    for peer in peers:
        pairs = {name: _paired(results, method, peer) for name, results in sets.items()}
        leads = {name: ours["savings"] - theirs["savings"] for name, (ours, theirs) in pairs.items()}
        behind = [name for name, lead in leads.items() if _interval(lead)[1] < -MARGIN]
        worst = min(leads, key=lambda name: _interval(leads[name])[1])
        seconds = np.sum([[side["seconds"][0] for side in pair] for pair in pairs.values()], axis=0)
        lead = _with_interval(np.mean(list(leads.values()), axis=0))
        closest = f"{worst}: {_with_interval(leads[worst])}"
        rows.append([peer, lead, ", ".join(behind) or "none", closest, f"{seconds[0] / seconds[1]:.2f}"])
    header = ["peer", "lead in savings", f"sets behind by over {MARGIN}", "lowest upper bound", "our fit time ÷ theirs"]
    return table(f"{method} against each peer, on the splits that both have (99% intervals)", header, rows)


def savings_by_set(sets: dict[str, SetResults]) -> str:
    methods = _methods(sets)
    rows = [[name, *(_with_error(_over_seeds(own[each])["savings"]) for each in methods)] for name, own in sets.items()]
    return table("Savings by set", ["set", *methods], rows)


def raw_tables(title: str, sets: dict[str, SetResults], method: str) -> str:
    """Each method's savings on each table, and the lead of `method` over the best of the others there."""
    methods = _methods(sets)
    rows = []
    means = {name: {each: _over_seeds(results[each]) for each in methods} for name, results in sets.items()}
    for name, by_method in means.items():
        savings = {each: measures["savings"] for each, measures in by_method.items()}
        best_peer = max((values for each, values in savings.items() if each != method), key=lambda values: values[0])
        seconds = " / ".join(f"{measures['seconds'][0]:.0f}" for measures in by_method.values())
        cells = [f"{values[0]:.3f}" for values in savings.values()]
        rows.append([name, *cells, _with_error(savings[method] - best_peer), seconds])
    mean_savings = [np.mean([by_method[each]["savings"][0] for by_method in means.values()]) for each in methods]
    rows.append(["mean", *(f"{savings:.3f}" for savings in mean_savings), "", ""])
    return table(title, ["table", *methods, "lead over the better peer", "fits, s"], rows)


def avoidable(problems: dict[str, ProblemResults], reference: str) -> str:
    """The standard error of the last row comes from the differences between seeds."""
    methods = list(next(iter(problems.values())))
    costs = np.array([[list(own[method].values()) for method in methods] for own in problems.values()])
    rows = [[name, *(f"{cost:.4f}" for cost in own.mean(axis=1))] for name, own in zip(problems, costs, strict=True)]
    base = methods.index(reference) if reference in methods else 0
    ratios = np.exp(np.log(costs.mean(axis=2) / costs[:, [base]].mean(axis=2)).mean(axis=0))
    variances = np.log(costs / costs[:, [base]]).var(axis=2, ddof=1) / costs.shape[2]
    errors = ratios * np.sqrt(variances.sum(axis=0)) / len(problems)
    summary = (f"{ratio:.2f} ± {error:.2f}" for ratio, error in zip(ratios, errors, strict=True))
    rows.append([f"÷ {methods[base]}, geometric mean", *summary])
    return table("Avoidable cost on the synthetic problems", ["problem", *methods], rows)


def _methods(sets: dict[str, SetResults]) -> list[str]:
    return list(next(iter(sets.values())))


def _over_seeds(by_seed: dict[int, dict[str, Floats]]) -> dict[str, Floats]:
    splits = list(by_seed.values())
    means = {name: np.mean([split[name] for split in splits], axis=0) for name in splits[0]}
    if "predicted_near" in means and means["predicted_near"][0] > 0:
        means["calibration"] = means["observed_near"] / means["predicted_near"]
    return means


def _paired(results: SetResults, method: str, peer: str) -> tuple[dict[str, Floats], dict[str, Floats]]:
    return _over_seeds({seed: results[method][seed] for seed in results[peer]}), _over_seeds(results[peer])


def _cells(means: list[dict[str, Floats]]) -> list[str]:
    """Each measure's mean over the sets that have it."""
    found = ([own[name] for own in means if name in own] for name in _HEADINGS)
    cells = [_with_error(np.mean(values, axis=0)) if values else "" for values in found]
    return [*cells, f"{np.mean([own['seconds'][0] for own in means]):.1f}"]


def _interval(measure: Floats) -> Floats:
    return np.asarray(np.quantile(measure[1:], [0.005, 0.995]))


def _with_error(measure: Floats) -> str:
    return f"{measure[0]:.3f} ± {measure[1:].std():.3f}"


def _with_interval(measure: Floats) -> str:
    low, high = _interval(measure)
    return f"{measure[0]:+.3f} ({low:+.3f} to {high:+.3f})"
