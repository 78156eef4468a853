"""A history of cards and shops with every statistic, and the slow, obvious way to work its features out."""

from typing import get_args

import numpy as np

from breakeven.model.form import Feature, History, HistoryFeature, HistoryInput, Statistic

HOUR = 3600.0
DAY = 24 * HOUR

CARD = HistoryInput("key", Feature("card", "category"))
SHOP = HistoryInput("key", Feature("shop", "category"))


def build_history(outcome_delay=4 * DAY, keys=((CARD,), (SHOP,), (CARD, SHOP)), half_lives=(HOUR, 2 * DAY)):
    features = [
        HistoryFeature(f"{statistic} {key} {half_life}", key, statistic, half_life)
        for key in range(len(keys))
        for statistic in get_args(Statistic)
        for half_life in range(len(half_lives))
    ]
    return History(
        time=HistoryInput("time", Feature("time", "datetime")),
        keys=keys,
        amounts=(HistoryInput("amount", Feature("amount", "number")),),
        half_lives=half_lives,
        outcome_delay=outcome_delay,
        features=tuple(features),
    )


def obvious_features(history, values, outcomes, tick=HOUR):
    """Each record's features, from a pass over all the others. `values` has a column for each input."""
    times = values[:, 0]
    amounts = values[:, -1]
    delay = history.outcome_delay
    counts_from = np.full(len(times), np.inf) if delay is None else np.ceil(times / tick) * tick + delay
    features = np.empty((len(values), len(history.features)))
    for row, time in enumerate(times):
        for column, feature in enumerate(history.features):
            fields = [history.inputs.index(field) for field in history.keys[feature.key]]
            is_earlier = (values[:, fields] == values[row, fields]).all(axis=1) & (times < time)
            is_known = is_earlier & (counts_from <= time) & (outcomes >= 0)
            half_life = history.half_lives[feature.half_life]
            weights = 0.5 ** ((time - times[is_earlier]) / half_life)
            outcome_weights = 0.5 ** ((time - counts_from[is_known]) / half_life)
            total = weights @ np.nan_to_num(amounts[is_earlier])
            positives = outcome_weights @ outcomes[is_known]
            has_amount = ~np.isnan(amounts[is_earlier])
            mean = (total + 0.01 * amounts[row]) / (weights @ has_amount + 0.01)
            ages = np.append(time - times[is_earlier], 0)
            recent, usual = (
                _decayed_mean(np.append(amounts[is_earlier], amounts[row]), 0.5 ** (ages / each))
                for each in (half_life, history.half_lives[-1])
            )
            features[row, column] = {
                "count": weights.sum(),
                "total": total,
                "over_mean": np.nan_to_num(amounts[row] / mean, nan=1),
                "above_mean": np.nan_to_num(amounts[row] - mean),
                "known": outcome_weights.sum(),
                "positives": positives,
                "positive_rate": positives / (outcome_weights.sum() + 0.01),
                "days_since": (time - times[is_earlier]).min(initial=history.horizon) / DAY,
                "mean": total / max(weights @ has_amount, 0.01),
                "trend": np.nan_to_num(recent - usual),
            }[feature.statistic]
    return features


def _decayed_mean(amounts, weights):
    weight = weights @ ~np.isnan(amounts)
    return weights @ np.nan_to_num(amounts) / weight if weight > 0.01 else np.nan
