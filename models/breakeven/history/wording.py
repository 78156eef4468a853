"""Names history's features in plain words, such as "records with this card in about the last hour"."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from breakeven.model.form import History, HistoryFeature
from breakeven.tables.spelling import key_of

_SECONDS_BY_UNIT = {"year": 365 * 86_400, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_PHRASES = {
    "count": "records with this {key} in about the last {span}",
    "total": "total {amount} with this {key} in about the last {span}",
    "over_mean": "{amount} over its mean with this {key} in about the last {span}",
    "above_mean": "{amount} less its mean with this {key} in about the last {span}",
    "known": "known outcomes with this {key} in about the last {span}",
    "positives": "known positives with this {key} in about the last {span}",
    "positive_rate": "positive rate with this {key} in about the last {span}",
    "days_since": "{days} since the last record with this {key}",
    "mean": "mean {amount} with this {key} in about the last {span}",
    "trend": "rise in mean {amount} with this {key} in about the last {span}",
}


def with_feature_names(history: History, columns: Collection[str], *, has_unit: bool = True) -> History:
    """Gives each feature a name that no other has, and none of the `columns`. A time with no unit has steps."""
    taken = {key_of(name) for name in columns}
    features = []
    for feature in history.features:
        name = phrase = _describe(feature, history, has_unit).replace("`", "'")  # a formula quotes names with backticks
        number = 1
        while key_of(name) in taken:
            number += 1
            name = f"{phrase} ({number})"
        taken.add(key_of(name))
        features.append(replace(feature, name=name))
    return replace(history, features=tuple(features))


def spell_key(names: Sequence[str]) -> str | list[str]:
    """A key as the API has it: a column's name, or a list of several."""
    return names[0] if len(names) == 1 else list(names)


def _describe(feature: HistoryFeature, history: History, has_unit: bool) -> str:
    half_life = history.half_lives[feature.half_life]
    steps = half_life / history.time.seconds_per_unit
    return _PHRASES[feature.statistic].format(
        key=" and ".join(each.feature.name for each in history.keys[feature.key]),
        amount=history.amounts[feature.amount].feature.name if history.amounts else "",
        span=_describe_span(half_life) if has_unit else "step" if steps == 1 else f"{steps:.12g} steps",
        days="days" if has_unit else "steps",
    )


def _describe_span(seconds: float) -> str:
    unit = next((unit for unit, length in _SECONDS_BY_UNIT.items() if seconds >= length), "second")
    count = seconds / _SECONDS_BY_UNIT[unit]
    return unit if count == 1 else f"{count:g} {unit}s"
