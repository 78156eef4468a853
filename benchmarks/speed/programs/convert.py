"""Write a peer's form of the reference model: `convert FILE`, beside `model.txt` and `rows.npz`."""

import sys
from pathlib import Path

import numpy as np


def to_onnx(path: Path) -> None:
    import lightgbm
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    model = lightgbm.Booster(model_file=path.with_name("model.txt"))
    inputs = [("rows", FloatTensorType([None, model.num_feature()]))]
    # ZipMap would build a Python dictionary for every row.
    path.write_bytes(convert_lightgbm(model, initial_types=inputs, zipmap=False).SerializeToString())


def to_scikit_learn(path: Path) -> None:
    """scikit-learn cannot load LightGBM's trees, so it fits its own, of the same shape."""
    import joblib
    from sklearn.ensemble import HistGradientBoostingClassifier

    rows = np.load(path.with_name("rows.npz"))
    model = HistGradientBoostingClassifier(
        max_iter=300, max_leaf_nodes=31, max_depth=8, learning_rate=0.05, early_stopping=False, random_state=0
    )
    joblib.dump(model.fit(rows["x"], rows["y"]), path)


def to_lleaves(path: Path) -> None:
    import lleaves

    lleaves.Model(path.with_name("model.txt")).compile(cache=path, fcodemodel="small")


if __name__ == "__main__":
    file = Path(sys.argv[1])
    {".onnx": to_onnx, ".joblib": to_scikit_learn, ".o": to_lleaves}[file.suffix](file)
