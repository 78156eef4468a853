"""FastAPI, pydantic and a scikit-learn pipeline for records with text and codes."""

import os
import pickle
from pathlib import Path

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
pipeline = pickle.loads(Path(os.environ["MODEL_FILE"]).read_bytes())


class Batch(BaseModel):
    rows: list[list[str | int]]


@app.post("/predict")
async def predict(batch: Batch) -> list[float]:
    return pipeline.predict_proba(np.array(batch.rows, dtype=object))[:, 1].tolist()
