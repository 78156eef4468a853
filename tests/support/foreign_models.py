"""Random LightGBM and XGBoost models on columns of every kind, with the libraries' own predictions."""

import io
import tempfile
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import scipy.sparse
import xgboost

from breakeven.model.encode import encode_dataset
from breakeven.model.importing.options import ImportOptions
from breakeven.model.importing.read import import_model, read_foreign_model
from breakeven.model.scorer import Scorer
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file

TRAINING_ROWS = 600
DATASET_ROWS = 400
ROWS = TRAINING_ROWS + DATASET_ROWS

CATEGORIES = {
    "city": ["Rome", "Bern", "Oslo", "New York", "a,b", 'say "x"', "x=1:2"],
    "term": [60, 12, 36],
    "grade": [1, 2, 3],
    "level": [0, 1, 2],
    "large": [40000, 3, 2**40],
    "town": ["Zürich", "東", "Köln", "Luxembourg"],
    "answer": ["yes", "no"],
    "padded": ["007", "010", "1"],
    "band": ["1.50", "2", "2.5"],
    "day": ["2026-01-01", "2026-02-01", "2026-03-01"],
    "job": ["clerk", "?", "nurse"],
}
LIGHTGBM_CATEGORIES = {"rate": [0.5, 0.25, 1.0], "agreed": [False, True]}
NUMBERS = {
    "loan amount": lambda random: random.lognormal(5, 1, ROWS).round(2),
    "gappy": lambda random: np.where(random.random(ROWS) < 0.2, np.nan, random.normal(size=ROWS).round(1)),
    "count": lambda random: random.poisson(1.5, ROWS),
    "few": lambda random: random.integers(0, 3, ROWS),
    "spent": lambda random: np.where(random.random(ROWS) < 0.4, 0, random.lognormal(size=ROWS).round(2)),
    "age": lambda random: np.where(random.random(ROWS) < 0.2, -999, random.integers(18, 70, ROWS)),
    "months": lambda random: random.integers(-1, 8, ROWS),
    "owner": lambda random: random.random(ROWS) < 0.4,
    "single": lambda random: random.normal(size=ROWS).astype(np.float32),
    "seconds": lambda random: random.integers(1_700_000_000, 1_800_000_000, ROWS),
    "constant": lambda random: np.ones(ROWS),
    "shop": lambda random: random.integers(-1, 6, ROWS),
}
LIGHTGBM_SETTINGS = [
    {},
    {"zero_as_missing": True},
    {"use_missing": False},
    {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0},
    {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6},
    {"sigmoid": 0.5, "max_cat_to_onehot": 1},
    {"early_stopping_round": 2, "learning_rate": 1.0},
]
XGBOOST_SETTINGS = [
    {},
    {"booster": "dart", "rate_drop": 0.3},
    {"num_parallel_tree": 2, "subsample": 0.6, "early_stopping_rounds": 2, "learning_rate": 1.0},
    {"base_score": 0.1, "max_cat_to_onehot": 1},
    {"tree_method": "approx", "scale_pos_weight": 5},
    {"early_stopping_rounds": 2, "learning_rate": 1.0},
]


@dataclass
class Trained:
    """A model's file, rows that it never saw with its log-odds for them, and the options that its owner knows."""

    file: bytes
    frame: pd.DataFrame
    log_odds: np.ndarray  # (rows, classes), against the first class
    answers: dict


def table_of(frame, *, parquet=False, **options):
    """The frame as an upload would store it."""
    file = io.BytesIO()
    if parquet:
        frame.to_parquet(file)
    else:
        frame.to_csv(file, index=False)
    return typed_table(read_file(file.getvalue(), ReadOptions(**options)), ReadOptions(**options))


def import_file(file, table, **options):
    """Imports a model that may read the stated features, or else any column but its target and predictions."""
    reserved = (options.get("target"), options.get("predictions"))
    candidates = options.get("features") or [name for name in table.columns if name not in reserved]
    return import_model(read_foreign_model(file), table, candidates, ImportOptions(**options))


def log_odds_of(imported):
    return Scorer(imported.model).logits(encode_dataset(imported.table, imported.model.features))


def draw_model(seed):
    """A LightGBM model for an even seed, and an XGBoost model for an odd one."""
    random = np.random.default_rng(seed)
    is_lightgbm = seed % 2 == 0
    frame = _draw_frame(random, CATEGORIES | LIGHTGBM_CATEGORIES if is_lightgbm else CATEGORIES)
    labels = _draw_labels(random, frame, classes=random.choice([2, 2, 3, 4]))
    trained = _train_lightgbm(random, frame, labels) if is_lightgbm else _train_xgboost(random, frame, labels)
    # An upload leaves out the rows that have no value.
    has_value = (trained.frame.notna() & ~trained.frame.isin(["?"])).any(axis=1).to_numpy()
    trained.frame = trained.frame[has_value]
    trained.log_odds = trained.log_odds[has_value]
    trained.answers["features"] = tuple(frame.columns)
    trained.answers["empty_cells"] = {"job": "?"}
    return trained


def _draw_frame(random, categories):
    kinds = list(NUMBERS) if random.random() < 0.3 else [*NUMBERS, *categories]
    columns = {}
    for name in random.choice(kinds, random.integers(2, 8), replace=False).tolist():
        if name in NUMBERS:
            columns[name] = NUMBERS[name](random)
            continue
        codes = random.integers(len(categories[name]), size=ROWS)
        if name != "job" and random.random() < 0.3:
            codes[random.random(ROWS) < 0.1] = -1
        columns[name] = pd.Categorical.from_codes(codes, categories[name], ordered=bool(random.random() < 0.5))
    return pd.DataFrame(columns)


def _draw_labels(random, frame, classes):
    """Each column has its own effect on each class in each of a few ranges of its values."""
    scores = random.gumbel(size=(ROWS, classes))
    for name in frame:
        column = frame[name].cat.codes if frame[name].dtype == "category" else frame[name]
        ranges = np.ceil(4 * column.rank(pct=True).fillna(0)).astype(int)
        scores += random.normal(size=(5, classes))[ranges] / np.sqrt(len(frame.columns))
    return scores.argmax(axis=1)


def _as_given(random, frame):
    """The frame with its names, with numbers for names, or where it has no categories as an array."""
    form = random.choice(["named", "named", "numbered", "array"])
    if form == "numbered":
        return frame.set_axis(range(len(frame.columns)), axis=1)
    if form == "array" and not (frame.dtypes == "category").any():
        return frame.to_numpy(np.float64)
    return frame


def _train_lightgbm(random, frame, labels):
    classes = labels.max() + 1
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "num_leaves": 8, "min_data_per_group": 5}
    if classes > 2:
        settings |= {"objective": str(random.choice(["multiclass", "multiclassova"])), "num_class": classes}
    settings |= random.choice(LIGHTGBM_SETTINGS)
    categorical = "auto"
    if "shop" in frame:
        categorical = [
            index
            for index, name in enumerate(frame)
            if name == "shop" or (name in CATEGORIES and random.random() < 0.7)
        ]
    offsets = None
    if classes == 2 and settings.get("boosting") != "rf" and random.random() < 0.2:
        offsets = random.normal(size=TRAINING_ROWS)

    given = _as_given(random, frame)
    rows = lightgbm.Dataset(
        given[:TRAINING_ROWS], labels[:TRAINING_ROWS], categorical_feature=categorical, init_score=offsets
    )
    held_out = rows.create_valid(given[TRAINING_ROWS:], labels[TRAINING_ROWS:])
    booster = lightgbm.train(settings, rows, 8, valid_sets=[held_out])

    probabilities = booster.predict(given[TRAINING_ROWS:], num_threads=1)
    if settings["objective"] == "multiclass":
        margins = np.log(probabilities)
    else:
        margins = np.log(probabilities / (1 - probabilities))
    answers = {"category_columns": tuple(name for name in frame if frame[name].dtype == "category")}
    return Trained(booster.model_to_string().encode(), frame[TRAINING_ROWS:], _against_first(margins), answers)


def _train_xgboost(random, frame, labels):
    has_categories = (frame.dtypes == "category").any()
    settings = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1, "enable_categorical": True}
    settings |= random.choice(XGBOOST_SETTINGS)
    if labels.max() > 1:
        settings.pop("scale_pos_weight", None)
        if len(settings) == 4 and not has_categories:
            settings["multi_strategy"] = "multi_output_tree"
    elif random.random() < 0.2:
        settings["objective"] = "binary:logitraw"
    if not has_categories and "multi_strategy" not in settings and random.random() < 0.3:
        settings |= {"tree_method": "exact", "gamma": 1.0, "enable_categorical": False}

    has_codes = "shop" in frame and not has_categories and not {"multi_strategy", "gamma"} & settings.keys()
    if has_codes:
        frame["shop"] += 1  # XGBoost trains on no negative code
        settings["feature_types"] = ["c" if name == "shop" else "q" for name in frame]
    given = frame.to_numpy(np.float64) if has_codes else _as_given(random, frame)

    numbers = frame.select_dtypes(exclude="category").to_numpy(np.float64)
    sentinels = [value for value in (0.0, -1.0, -999.0) if (numbers == value).mean(axis=0).max(initial=0) > 0.08]
    missing = random.choice([np.nan, *sentinels])
    if missing == 0 and isinstance(given, np.ndarray):
        given = scipy.sparse.csr_matrix(given)
    else:
        settings["missing"] = missing

    model = xgboost.XGBClassifier(**settings)
    held_out = (given[TRAINING_ROWS:], labels[TRAINING_ROWS:])
    model.fit(given[:TRAINING_ROWS], labels[:TRAINING_ROWS], eval_set=[held_out], verbose=False)
    margins = model.predict(given[TRAINING_ROWS:], output_margin=True)
    return Trained(saved_by_classifier(model), frame[TRAINING_ROWS:], _against_first(margins), {"missing": (missing,)})


def saved_by_classifier(model):
    """The file of `XGBClassifier.save_model`, which differs from its booster's."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(path)
        return path.read_bytes()


def _against_first(margins):
    if margins.ndim == 1:
        return np.column_stack([np.zeros(len(margins)), margins])
    return margins - margins[:, :1]
