"""FastAPI, pydantic and ONNX Runtime."""

import os

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.speed.programs import onnx_session

app = FastAPI()
probabilities = onnx_session.load(os.environ["MODEL_FILE"])


class Batch(BaseModel):
    rows: list[list[float]]


# `async` spares the hop to a thread, and the return type lets pydantic write the answer.
@app.post("/predict")
async def predict(batch: Batch) -> list[float]:
    return probabilities(np.array(batch.rows, dtype=np.float32)).tolist()
