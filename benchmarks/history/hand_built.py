"""The peer: LightGBM on windows that a data scientist chose. It uses no code of the product's."""

import lightgbm
import numpy as np
import polars as pl

from benchmarks.history.streams import Stream
from benchmarks.quality.cases import TARGET
from breakeven._base.arrays import Floats, Ints

_SECONDS_A_DAY = 86_400
_SETTINGS = {"objective": "binary", "learning_rate": 0.05, "min_data_in_leaf": 50, "lambda_l2": 1.0}
_REPEATABLE = {"seed": 0, "deterministic": True, "num_threads": 1, "verbose": -1}


def predict(stream: Stream) -> Floats:
    """The test rows' probabilities. The last fifth of the training rows picks the number of trees, and then joins."""
    case = stream.case
    features = build_features(stream)
    inputs, labels = features.to_numpy(), stream.rows[TARGET].to_numpy()
    categories = [index for index, column in enumerate(features) if column.dtype == pl.UInt32]
    fitted = slice(0, len(case.train) * 4 // 5)
    held_out = slice(fitted.stop, len(case.train))
    stopped = lightgbm.train(
        _SETTINGS | _REPEATABLE,
        lightgbm.Dataset(inputs[fitted], labels[fitted], categorical_feature=categories),
        num_boost_round=2_000,
        valid_sets=[lightgbm.Dataset(inputs[held_out], labels[held_out], categorical_feature=categories)],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    whole = lightgbm.Dataset(inputs[: held_out.stop], labels[: held_out.stop], categorical_feature=categories)
    model = lightgbm.train(_SETTINGS | _REPEATABLE, whole, num_boost_round=stopped.best_iteration)
    return np.asarray(model.predict(inputs[-len(case.test) :], num_threads=1))


def build_features(stream: Stream) -> pl.DataFrame:
    """A row's own fields, its hour, weekday and gaps between dates, and its keys' windows. Categories are `UInt32`."""
    time = pl.col(stream.time)
    keys = {key: key.split(" + ") for key in stream.recipe.keys}
    own = stream.rows.drop(TARGET, stream.id, *{field for fields in keys.values() for field in fields})
    other_dates = own.select(pl.selectors.datetime()).drop(stream.time).columns
    columns = own.select(
        pl.selectors.numeric().cast(pl.Float64),
        pl.selectors.string().rank("dense").cast(pl.UInt32),
        *((time - pl.col(name)).dt.total_seconds().alias(f"gap {name}") for name in other_dates),
        hour=time.dt.hour(),
        weekday=time.dt.weekday(),
    ).to_dict()
    for key, fields in keys.items():
        columns |= {f"{key} {name}": pl.Series(values) for name, values in _window_features(stream, fields).items()}
    return pl.DataFrame(columns)


def _window_features(stream: Stream, key_fields: list[str]) -> dict[str, Floats]:
    """Of the entity's strictly earlier rows. A window of outcomes ends one delay ago."""
    seconds = stream.rows[stream.time].dt.epoch("s").to_numpy()
    # The entities lie on one axis, further apart than any window reaches.
    spacing = 2**32
    entities = stream.rows.select(key_fields).to_struct().rank("dense").to_numpy().astype(np.int64)
    positions = entities * spacing + seconds
    order = np.argsort(positions, kind="stable")
    in_order = positions[order]

    def sum_between(values: Floats, start: Ints, stop: Ints) -> Floats:
        totals = np.r_[0, np.cumsum(values[order])]
        return totals[stop] - totals[start]

    now = np.searchsorted(in_order, positions)
    silence = positions - in_order[now - 1]
    features = {"seconds since": np.where((now > 0) & (silence < spacing // 2), silence, np.nan)}
    delay = round(stream.outcome_delay_days * _SECONDS_A_DAY)
    known_to = np.searchsorted(in_order, positions - delay, side="right")
    for days in stream.recipe.windows_days:
        window = round(days * _SECONDS_A_DAY)
        start = np.searchsorted(in_order, positions - window)
        known_from = np.searchsorted(in_order, positions - delay - window, side="right")
        positives = sum_between(stream.rows[TARGET].to_numpy(), known_from, known_to)
        features |= {f"count {days}": now - start, f"positives {days}": positives}
        with np.errstate(divide="ignore", invalid="ignore"):  # NaN stands for an empty window
            features[f"rate {days}"] = positives / (known_to - known_from)
            for name in stream.recipe.amounts:
                amounts = stream.rows[name].to_numpy()
                features[f"{name} over mean {days}"] = amounts * (now - start) / sum_between(amounts, start, now)
    return features
