"""Breakeven as its users run it: `breakeven serve` with a key required, driven over HTTP."""

import io
import json
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
import polars as pl

from benchmarks.speed import agreement, workloads
from benchmarks.speed.load import Endpoint, Format, json_format
from benchmarks.speed.processes import HOST, BenchmarkError, Server, free_port, serving

DATA = workloads.FOLDER / "breakeven-data"
SAME_TREES = "Breakeven, same trees"
DEFAULT_MODEL = "Breakeven, default model"
WIDE = "Breakeven, 300 numbers"
CATEGORICAL = "Breakeven, 16 categories and 4 numbers"
TEXT = "Breakeven, text and 10 codes"
# Contender -> the name of its dataset, model and policy, and its rows.
_MODELS = {
    SAME_TREES: ("imported", workloads.reference),
    DEFAULT_MODEL: ("reference", workloads.reference),
    WIDE: ("wide", workloads.wide),
    CATEGORICAL: ("categorical", workloads.categorical),
    TEXT: ("text", workloads.text_and_codes),
}


def _table_format(name: str, content_type: str, write: Callable, read: Callable) -> Format:
    def encode(records: pl.DataFrame) -> bytes:
        write(records, body := io.BytesIO())
        return body.getvalue()

    return Format(name, content_type, encode, lambda answer: read(answer)["model_probability"].to_list())


JSON = json_format(
    lambda records: {"records": records.to_dicts()},
    lambda answer: [result["model_probability"] for result in json.loads(answer)["results"]],
)
CSV = _table_format("CSV", "text/csv", pl.DataFrame.write_csv, pl.read_csv)
ARROW = _table_format("Arrow", "application/vnd.apache.arrow.stream", pl.DataFrame.write_ipc_stream, pl.read_ipc_stream)
PARQUET = _table_format("Parquet", "application/vnd.apache.parquet", pl.DataFrame.write_parquet, pl.read_parquet)


@dataclass(frozen=True)
class Breakeven:
    server: Server
    client: httpx2.Client

    def call(self, method: str, path: str, **request: Any) -> httpx2.Response:
        response = self.client.request(method, path, **request)
        if not response.is_success:
            raise BenchmarkError(f"{method} {path} answered {response.status_code}: {response.text[:500]}")
        return response

    def has(self, path: str) -> bool:
        return self.client.get(path).is_success

    def upload(self, dataset: str, rows: pl.DataFrame) -> None:
        self.call("PUT", f"/v1/datasets/{dataset}", content=CSV.encode(rows))

    def train(self, model: str, *, dataset: str, wait: bool, **more: object) -> dict:
        settings = {"dataset": dataset, "target": workloads.TARGET} | more
        return self.call("POST", f"/v1/models/{model}/versions", params={"wait": wait}, json=settings).json()

    def import_file(self, model: str, content: bytes, **options: object) -> None:
        self.call("POST", f"/v1/models/{model}/imports", params=options, content=content)

    def export(self, contender: str) -> Path:
        name = self.prepare(contender)
        path = DATA / f"{name}.breakeven"
        path.write_bytes(self.call("GET", f"/v1/models/{name}/versions/1/export").content)
        return path

    def put_policy(self, policy: str, *, model: str, ratio: float = 20, **more: object) -> None:
        self.call(
            "PUT", f"/v1/policies/{policy}", json={"model": model, "costs": {"ratio": ratio}, "prior": 0.02} | more
        )

    def prepare(self, contender: str) -> str:
        """Make the contender's model and policy, unless they are there, and return their name."""
        name, workload = _MODELS[contender]
        if not self.has(f"/v1/policies/{name}"):
            print(f"  making the model of {contender}", file=sys.stderr)
            if contender == SAME_TREES:
                self.upload(name, workload().held_out)
                trees = (workloads.reference_files() / "model.txt").read_bytes()
                self.import_file(name, trees, dataset=name, target=workloads.TARGET, wait=True)
            else:
                self.upload(name, workload().training)
                self.train(name, dataset=name, wait=True)
            self.put_policy(name, model=name)
        return name

    def endpoint(self, contender: str) -> Endpoint:
        workload = _MODELS[contender][1]()
        check = agreement.rescales_lightgbm if contender == SAME_TREES else agreement.ranks_like_truth(workload)
        path = f"/v1/policies/{self.prepare(contender)}/score"
        if self.client.post(path, headers={"Authorization": ""}).status_code != 401:
            raise BenchmarkError("Breakeven must be timed with a key required.")
        key = {"Authorization": self.client.headers["Authorization"]}
        return Endpoint(contender, self.server, [path], workload.records, check, key)


def forget_models() -> None:
    shutil.rmtree(DATA, ignore_errors=True)


@contextmanager
def running(store: str = "main", *, database_url: str = "") -> Iterator[Breakeven]:
    """Serve one of the benchmark's databases, with default settings but for the port and the key."""
    DATA.mkdir(parents=True, exist_ok=True)
    port = free_port()
    key_file = DATA / "key"
    if not key_file.exists():
        key_file.write_text(secrets.token_urlsafe(32))
    key = key_file.read_text()
    command = [Path(sys.executable).with_name("breakeven"), "serve", "--host", HOST, "--port", str(port)]
    variables = {
        "BREAKEVEN_DATA_DIR": str(DATA / store),
        "BREAKEVEN_API_KEY": key,
        "BREAKEVEN_DATABASE_URL": database_url,
    }
    headers = {"Authorization": f"Bearer {key}"}
    with (
        serving("breakeven", command, port=port, ready_path="/readyz", variables=variables) as server,
        httpx2.Client(base_url=f"http://{HOST}:{port}", headers=headers, timeout=600, trust_env=False) as client,
    ):
        yield Breakeven(server, client)
