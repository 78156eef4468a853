"""The other model servers, each with its fastest ordinary settings."""

import json
import pickle
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.environments import environment
from benchmarks.speed import agreement, workloads
from benchmarks.speed.load import Endpoint, Format, json_format
from benchmarks.speed.processes import HOST, ONE_THREAD, Server, free_port, output_of, serving

REQUIREMENTS = Path(__file__).with_name("requirements")
PROGRAMS = "benchmarks.speed.programs"

Peer = tuple[Endpoint, Format]


def _tensor(records: pl.DataFrame) -> dict:
    data = records.to_numpy().ravel().tolist()
    return {"inputs": [{"name": "rows", "shape": records.shape, "datatype": "FP64", "data": data}]}


def _positive_column(answer: bytes) -> list[float]:
    output = json.loads(answer)["outputs"][0]
    classes = output["shape"][1]
    return output["data"][classes - 1 :: classes]


# Peers get bare rows of numbers, which are shorter and cheaper to parse than records with names.
ROWS = json_format(lambda records: {"rows": records.rows()}, json.loads)
TENSOR = json_format(_tensor, _positive_column)


def python(name: str) -> Path:
    return environment(REQUIREMENTS / f"{name}.txt")


def versions() -> str:
    pins = {line for file in REQUIREMENTS.glob("*.txt") for line in file.read_text().splitlines()}
    named = ("bentoml", "lightgbm", "lleaves", "mlserver", "onnxruntime", "scikit-learn")
    return ", ".join(sorted(pin.replace("==", " ") for pin in pins if pin.partition("==")[0] in named))


def converted(name: str, *, peer: str, folder: Path | None = None) -> Path:
    """Return a model file that `programs.convert` makes in the peer's environment, once per set of pins.

    It is made from the `model.txt` in `folder`, by default the reference model.
    """
    interpreter = python(peer)
    path = (folder or workloads.reference_files()) / name
    if not path.exists() or path.stat().st_mtime < (REQUIREMENTS / f"{peer}.txt").stat().st_mtime:
        path.unlink(missing_ok=True)
        output_of([interpreter, "-m", f"{PROGRAMS}.convert", path])
    return path


def _uvicorn(program: str) -> AbstractContextManager[Server]:
    return uvicorn_with(python("onnx"), program, converted("model.onnx", peer="onnx"))


def uvicorn_with(interpreter: Path, program: str, model_file: Path, **settings: str) -> AbstractContextManager[Server]:
    port = free_port()
    command = [interpreter, "-m", "uvicorn", f"{PROGRAMS}.{program}:app", "--host", HOST, "--port", str(port)]
    command += ["--loop", "uvloop", "--http", "httptools", "--lifespan", "off"]
    command += ["--no-access-log", "--no-proxy-headers", "--no-server-header"]
    variables = ONE_THREAD | {"MODEL_FILE": str(model_file)} | settings
    return serving(program, command, port=port, ready_path="/openapi.json", variables=variables)


@contextmanager
def fastapi_pipeline() -> Iterator[Peer]:
    """TF-IDF of character 2- to 5-grams and one-hot codes, under a logistic regression. It needs no other packages."""
    workload = workloads.text_and_codes()
    path = workloads.FOLDER / f"pipeline-{sklearn.__version__}.pickle"
    if not path.exists():
        inputs = make_column_transformer(
            (TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=5), 0),
            (OneHotEncoder(handle_unknown="ignore"), slice(1, None)),
        )
        pipeline = make_pipeline(inputs, LogisticRegression(solver="liblinear"))
        rows = np.array(workload.training.drop(workloads.TARGET).rows(), dtype=object)
        pipeline.fit(rows, workload.training[workloads.TARGET].to_numpy())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(pipeline))
    check = agreement.ranks_like_truth(workload)
    with uvicorn_with(Path(sys.executable), "text_app", path) as server:
        yield Endpoint("FastAPI + scikit-learn pipeline", server, ["/predict"], workload.records, check), ROWS


@contextmanager
def constant() -> Iterator[Peer]:
    with _uvicorn("constant_app") as server:
        yield (
            Endpoint("uvicorn answering a constant", server, ["/"], workloads.reference().records, lambda _: True),
            ROWS,
        )


@contextmanager
def fastapi_onnx() -> Iterator[Peer]:
    with _uvicorn("onnx_app") as server:
        records = workloads.reference().records
        check = agreement.equals_lightgbm
        yield Endpoint("FastAPI + ONNX Runtime", server, ["/predict"], records, check), ROWS


@contextmanager
def bentoml() -> Iterator[Peer]:
    port = free_port()
    folder = workloads.reference_files()
    command = [python("bentoml"), "-m", "bentoml", "serve", f"{PROGRAMS}.bento_service:Trees"]
    command += ["--host", HOST, "--port", str(port)]
    variables = ONE_THREAD | {
        "MODEL_FILE": str(folder / "model.txt"),
        "BENTOML_HOME": str(folder / "bentoml"),
        "BENTOML_DO_NOT_TRACK": "True",
    }
    with serving("bentoml", command, port=port, ready_path="/readyz", variables=variables) as server:
        records = workloads.reference().records
        check = agreement.equals_lightgbm
        yield Endpoint("BentoML, LightGBM", server, ["/predict"], records, check), ROWS


@contextmanager
def mlserver() -> Iterator[list[Peer]]:
    """One server with two models: the reference trees, and scikit-learn's boosting of the same shape."""
    folder = workloads.reference_files() / "mlserver"
    port = free_port()
    workload = workloads.reference()
    models = {
        "lightgbm": ("mlserver_lightgbm.LightGBMModel", workloads.reference_files() / "model.txt"),
        "sklearn": ("mlserver_sklearn.SKLearnModel", converted("model.joblib", peer="mlserver")),
    }
    for name, (runtime, file) in models.items():
        parameters = {"uri": str(file), "extra": {"predict_fn": "predict_proba"}}
        settings = {"name": name, "implementation": runtime, "parameters": parameters}
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "model-settings.json").write_text(json.dumps(settings))
    addresses = {"host": HOST, "http_port": port, "grpc_port": free_port()}
    folders = {"metrics_dir": str(folder / ".metrics"), "environments_dir": str(folder / ".envs")}
    lean = {"debug": False, "parallel_workers": 0, "metrics_endpoint": None, "gzip_enabled": False}
    (folder / "settings.json").write_text(json.dumps(addresses | folders | lean))
    command = [python("mlserver").with_name("mlserver"), "start", folder]
    with serving("mlserver", command, port=port, ready_path="/v2/health/ready", variables=ONE_THREAD) as server:
        yield [
            (
                Endpoint(f"MLServer, {title}", server, [f"/v2/models/{name}/infer"], workload.records, check),
                TENSOR,
            )
            for title, name, check in [
                ("LightGBM", "lightgbm", agreement.equals_lightgbm),
                ("scikit-learn", "sklearn", agreement.ranks_like_truth(workload)),
            ]
        ]
