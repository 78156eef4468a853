"""Time a library in process: `timer LIBRARY MODEL_FILE ROWS_FILE SECONDS SIZE...` prints JSON."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

Predict = Callable[[np.ndarray], np.ndarray]


def onnx(path: Path) -> tuple[Predict, type]:
    from benchmarks.speed.programs import onnx_session

    return onnx_session.load(str(path)), np.float32


def lleaves(path: Path) -> tuple[Predict, type]:
    import lleaves

    model = lleaves.Model(path.with_name("model.txt"))
    model.compile(cache=path, fcodemodel="small")
    return lambda rows: model.predict(rows, n_jobs=1), np.float64


def scorer(path: Path) -> tuple[Predict, type]:
    from scipy.special import expit

    from benchmarks.speed.programs.exports import model_of
    from breakeven.model.scorer import Scorer

    logits = Scorer(model_of(path.read_bytes())).logits
    return lambda rows: expit(logits(rows)[:, 1]), np.float64


def decider(path: Path) -> tuple[Predict, type]:
    from benchmarks.speed.programs.exports import model_of
    from breakeven.decision.choice import MODEL_PROBABILITY
    from breakeven.decision.compiled_policy import CompiledPolicy
    from breakeven.decision.costs import build_cost_matrix
    from breakeven.model.scorer import Scorer
    from breakeven.scoring.pipeline import Decider

    classes = ("0", "1")
    costs = build_cost_matrix({"ratio": 20}, classes)
    rule = CompiledPolicy(classes=classes, costs=costs, training_priors=(0.95, 0.05), priors=(0.98, 0.02))
    decide = Decider(Scorer(model_of(path.read_bytes())), rule).decide
    return lambda rows: decide(rows)[MODEL_PROBABILITY], np.float64


def microseconds_per_record(predict: Predict, records: np.ndarray, size: int, seconds: float) -> float:
    """The batches vary, or the processor would learn one record's branches."""
    batches = [records[start : start + size] for start in range(0, len(records) - size + 1, size)][:1_000]
    predict(batches[0])
    scored = 0
    started = time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        for batch in batches:
            predict(batch)
        scored += size * len(batches)
    return 1e6 * elapsed / scored


def main(library: str, model_file: str, rows_file: str, seconds: str, *sizes: str) -> None:
    predict, dtype = {"onnx": onnx, "lleaves": lleaves, "scorer": scorer, "decider": decider}[library](Path(model_file))
    records = np.ascontiguousarray(np.load(rows_file)["records"], dtype=dtype)
    answers = {
        "alone": [float(predict(records[i : i + 1])[0]) for i in range(200)],
        "together": predict(records[:5_000]).tolist(),
    }
    times = [microseconds_per_record(predict, records, int(size), float(seconds)) for size in sizes]
    print(json.dumps({"answers": answers, "microseconds": times}))


if __name__ == "__main__":
    main(*sys.argv[1:])
