"""Microseconds a record without HTTP, from an array of numbers to probabilities."""

import json
import sys
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.speed import agreement, peers, product, workloads
from benchmarks.speed.load import Timing
from benchmarks.speed.processes import SERVER_CORE, BenchmarkError, output_of, pinned
from benchmarks.speed.product import DEFAULT_MODEL, SAME_TREES
from benchmarks.speed.tables import at_least, grid, with_spread

ONNX = "ONNX Runtime"
LLEAVES = "lleaves"
DECIDING = f"{SAME_TREES}, with the decision"
SIZES = (1, 2, 10, 100, 1_000, workloads.LARGE_BATCH)
TARGETS = {(1, ONNX): 2, (1_000, LLEAVES): 3, (workloads.LARGE_BATCH, LLEAVES): 3}


def measure(timing: Timing) -> dict[str, list[list[float]]]:
    """Contender -> repeats -> a time for each of `SIZES`."""
    with product.running() as breakeven:
        same = breakeven.export(SAME_TREES)
        default = breakeven.export(DEFAULT_MODEL)
    ours = Path(sys.executable)
    exact = agreement.equals_lightgbm
    contenders = {
        SAME_TREES: (ours, "scorer", same, agreement.rescales_lightgbm),
        DECIDING: (ours, "decider", same, agreement.rescales_lightgbm),
        DEFAULT_MODEL: (ours, "scorer", default, agreement.ranks_like_truth(workloads.reference())),
        ONNX: (peers.python("onnx"), "onnx", peers.converted("model.onnx", peer="onnx"), exact),
        LLEAVES: (peers.python("lleaves"), "lleaves", peers.converted("model.o", peer="lleaves"), exact),
    }
    rounds = [
        {name: _time(*contender, seconds=timing.seconds / 10) for name, contender in contenders.items()}
        for _ in range(timing.repeats)
    ]
    return {name: [found[name] for found in rounds] for name in contenders}


def _time(python: Path, library: str, model: Path, check: agreement.Check, *, seconds: float) -> list[float]:
    arguments = [library, model, workloads.reference_files() / "rows.npz", seconds, *SIZES]
    command = [python, "-m", f"{peers.PROGRAMS}.timer", *map(str, arguments)]
    found = json.loads(output_of(pinned(SERVER_CORE, command)))
    if not all(check(np.array(answers)) for answers in found["answers"].values()):
        raise BenchmarkError(f"{library} gave wrong answers from {model.name}")
    return found["microseconds"]


def _label(size: int) -> str:
    return "1 row" if size == 1 else f"{size:,} rows"


def tables(result: dict[str, list[list[float]]]) -> dict[str, str]:
    times = {
        (name, size): repeats
        for name, rounds in result.items()
        for size, repeats in zip(SIZES, zip(*rounds, strict=True), strict=True)
    }
    ratios = [
        (
            f"{_label(size)}, against {peer}",
            ours,
            at_least(median(times[peer, size]) / median(times[ours, size]), target),
        )
        for (size, peer), target in TARGETS.items()
        for ours in (SAME_TREES, DECIDING)
    ]
    cells = [(name, _label(size), with_spread(repeats)) for (name, size), repeats in times.items()]
    return {"in-process-ratios": grid("in process", ratios), "in-process": grid("µs a record", cells)}
