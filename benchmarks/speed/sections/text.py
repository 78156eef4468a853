"""Records with 200 characters of text and ten codes, against numeric ones and against a scikit-learn pipeline."""

from statistics import median

from benchmarks.speed import peers, product
from benchmarks.speed.load import Load, Timing, compare
from benchmarks.speed.product import DEFAULT_MODEL, JSON, TEXT
from benchmarks.speed.tables import against, at_least, rates, table

SHARE_OF_NUMERIC = 0.5
TIMES_THE_PIPELINE = 5


def measure(timing: Timing) -> list[dict]:
    with product.running() as breakeven, peers.fastapi_pipeline() as pipeline:
        contenders = [(breakeven.endpoint(TEXT), JSON), (breakeven.endpoint(DEFAULT_MODEL), JSON), pipeline]
        return compare([Load(*contender, size) for size in (1, 1_000) for contender in contenders], timing)


def tables(result: list[dict]) -> dict[str, str]:
    text, numeric, pipeline = (median(each["records_per_second"]) for each in result if each["size"] == 1)
    share = text / numeric
    ratios = [
        ["a numeric record", against(f"{share:.0%}", f"target {SHARE_OF_NUMERIC:.0%}", met=share >= SHARE_OF_NUMERIC)],
        ["the pipeline", at_least(text / pipeline, TIMES_THE_PIPELINE)],
    ]
    return {"text": rates(result), "text-ratios": table(["one record with text, against", "rate"], ratios)}
