"""The same calls at a usual size and at ten times that: the processor time of the server's processes, and memory."""

import io
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
import polars as pl
import psutil
from sqlalchemy import insert, select, update

from benchmarks.speed import workloads
from benchmarks.speed.tables import figure
from breakeven.tables.write import write_table
from breakeven_service.db.models import Counter, PolicyRow, RevisionRow
from tests.support.faults import RECORD, decide, looping, with_policies
from tests.support.loans import ok, put, train

Result = tuple[list[str], list[list[str]]]

_BATCH = 20_000


def family(pid: int) -> list[psutil.Process]:
    return [process := psutil.Process(pid), *process.children(recursive=True)]


def megabytes(pid: int) -> float:
    with suppress(psutil.Error):
        return sum(each.memory_info().rss for each in family(pid)) / 1e6
    return 0.0


class Meter:
    """Processor time repeats on a busy machine, where wall time does not. PostgreSQL's own is not in it."""

    def __init__(self) -> None:
        self._found: dict[str, list[tuple[float, float, float]]] = defaultdict(list)

    @contextmanager
    def of(self, title: str, pid: int, *, calls: int = 1) -> Iterator[None]:
        def used() -> float:
            return sum(sum(each.cpu_times()[:4]) for each in family(pid))

        memory = [megabytes(pid)]
        before = used()
        started = time.perf_counter()
        with looping(lambda: (memory.append(megabytes(pid)), time.sleep(0.1))):
            yield
            waited = time.perf_counter() - started
        self._found[title].append(((used() - before) / calls, waited / calls, max(memory)))

    def repeated(self, title: str, api, call: Callable[[int], object], calls: int = 20) -> None:
        call(calls)
        with self.of(title, api.process.pid, calls=calls):
            for number in range(calls):
                call(number)

    def result(self, sizes: list[int], noun: str) -> Result:
        header = [f"{sizes[0]:,} and {sizes[1]:,} {noun}", "processor, ms", "waited, ms", "peak memory, MB"]
        return header, [
            [title, *(" → ".join(figure(each[at] * unit) for each in both) for at, unit in enumerate((1e3, 1e3, 1)))]
            for title, both in self._found.items()
        ]


def _sizes(usual: int, scale: float) -> list[int]:
    return [round(usual * scale), round(usual * scale) * 10]


def rows(instance, scale: float) -> Result:
    meter = Meter()
    sizes = _sizes(100_000, scale)
    for size in sizes:
        api = instance.serve()
        name = f"n{size}"
        text = workloads.synthesize(numbers=16, categories=4, training_rows=size, records=1).training.write_csv()
        with meter.of("upload as CSV", api.process.pid):
            ok(api.put(f"/v1/datasets/{name}", content=text, timeout=None), 201)
        api.timeout = None
        with meter.of("train", api.process.pid):
            train(api, name, dataset=name, target=workloads.TARGET)
        put(api, name, model=name, costs={"ratio": 20})
        meter.repeated(
            "preview", api, lambda _, a=api, n=name: ok(a.post(f"/v1/policies/{n}/preview", json={"prior": 0.1})), 5
        )
        api.process.terminate()
        api.process.wait()
    return meter.result(sizes, "rows")


def _copy_revisions(instance, copies: list[tuple[str, int]]) -> None:
    """Straight into the database, because each write over HTTP waits out a lease."""
    with instance.database() as database, database.write() as session:
        run = session.connection().execute
        policy = run(select(PolicyRow).where(PolicyRow.name == "plain")).one()._asdict()
        revision = run(select(RevisionRow).where(RevisionRow.policy == "plain").limit(1)).one()._asdict()
        for name, number in dict(copies).items():
            if name == "plain":
                run(update(PolicyRow).where(PolicyRow.name == name).values(revision=number))
                run(update(Counter).where(Counter.name == "policies/plain").values(last=number))
            else:
                run(insert(PolicyRow), policy | {"name": name, "revision": 1, "log_id": 10 + int(name[1:])})
        run(insert(RevisionRow), [revision | {"policy": name, "number": number} for name, number in copies])


def _usual_calls(meter: Meter, api, listed: str) -> None:
    meter.repeated(
        "change a policy", api, lambda at: ok(api.patch("/v1/policies/plain", json={"prior": 0.1 + at / 100}))
    )
    meter.repeated("score a record", api, lambda _: ok(decide(api, "plain")), 2000)
    meter.repeated("list a page", api, lambda _: ok(api.get(listed)))
    meter.repeated("the monitor", api, lambda _: ok(api.get("/v1/policies/plain/monitor")), 5)


def policies(instance, scale: float) -> Result:
    meter = Meter()
    sizes = _sizes(200, scale)
    api = with_policies(instance.serve("--no-jobs"))
    for before, size in zip([0, *sizes], sizes, strict=False):
        api.process.terminate()
        _copy_revisions(instance, [(f"p{number}", 1) for number in range(before, size)])
        api = instance.serve("--no-jobs")
        with meter.of("a first request to each", api.process.pid, calls=size):
            for number in range(size):
                ok(decide(api, f"p{number}"))
        _usual_calls(meter, api, "/v1/policies")
    return meter.result(sizes, "policies")


def revisions(instance, scale: float) -> Result:
    meter = Meter()
    sizes = _sizes(1000, scale)
    api = with_policies(instance.serve("--no-jobs"))
    for size in sizes:
        live = ok(api.get("/v1/policies/plain"))["revision"]
        _copy_revisions(instance, [("plain", number) for number in range(live + 1, size + 1)])
        _usual_calls(meter, api, f"/v1/policies/plain/revisions?cursor={size // 2}")
    return meter.result(sizes, "revisions")


def decisions(instance, scale: float) -> Result:
    """Ids are in the order of time, as most systems give them. Records are not kept."""
    meter = Meter()
    sizes = _sizes(1_000_000, scale)
    done = 0
    api = with_policies(instance.serve("--no-jobs"))
    path = "/v1/policies/logged"
    api.timeout = None
    pid = api.process.pid
    ok(api.patch(path, json={"keep_records": False}))
    batch = pl.DataFrame([RECORD] * _BATCH).with_columns(risk=np.random.default_rng(0).normal(size=_BATCH))

    def store() -> None:
        nonlocal done
        body = write_table(batch.with_columns(ref=pl.int_range(_BATCH) + done + 10**9), "arrow")
        assert api.post(f"{path}/score", content=body).is_success
        done += _BATCH

    def report(number: int) -> None:
        ids = np.random.default_rng(number).integers(done, size=1000) + 10**9
        ok(api.post(f"{path}/outcomes", json={"outcomes": [{"id": each, "label": "legit"} for each in ids.tolist()]}))

    for size in sizes:
        while done < size - 4 * _BATCH:
            store()
        meter.repeated(f"store {_BATCH:,} more", api, lambda _: store(), 3)
        meter.repeated("look one up", api, lambda at: ok(api.get(f"{path}/decisions/{10**9 + at * 97}")), 200)
        meter.repeated("report 1,000 outcomes", api, report, 5)
        with meter.of("the monitor, over all", pid):
            assert ok(api.get(f"{path}/monitor"))["volume"] == done
        with meter.of("export all as Parquet", pid):
            file = io.BytesIO(api.get(f"{path}/decisions.parquet").content)
        assert pl.scan_parquet(file).select(pl.len()).collect().item() == done
    return meter.result(sizes, "decisions")
