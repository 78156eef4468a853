"""BentoML and LightGBM."""

import os

import bentoml
import lightgbm
import numpy as np


@bentoml.service(workers=1, metrics={"enabled": False}, logging={"access": {"enabled": False}})
class Trees:
    def __init__(self) -> None:
        self.model = lightgbm.Booster(model_file=os.environ["MODEL_FILE"])

    # `async` spares the hop to a thread.
    @bentoml.api
    async def predict(self, rows: list[list[float]]) -> list[float]:
        return self.model.predict(np.array(rows), num_threads=1).tolist()
