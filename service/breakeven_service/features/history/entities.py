"""Shows and erases what a policy's history knows of one entity."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Floats
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.decision_log.ids import split_id
from breakeven.errors import InvalidInput, NotFound, clip, quote, suggestion
from breakeven.history.aggregator import Aggregator
from breakeven.history.inputs import InputReader
from breakeven.model.form import History, HistoryFeature, HistoryInput, Statistic
from breakeven.tables.spelling import key_of
from breakeven_service.db.audit import add_audit_entry
from breakeven_service.db.database import Database
from breakeven_service.db.sqlite_file import wipe_deleted
from breakeven_service.features.history.live_history import LiveHistory, find_history, show_time, spell_key
from breakeven_service.features.history.schemas import DecayedSums, Entity
from breakeven_service.features.history_state.erasing import erase_entity
from breakeven_service.features.history_state.ledger import Ledger

_JUST_AFTER_SECONDS = 1e-6


class _NamedEntity(NamedTuple):
    """An entity that a path names. `columns` are its key's among the catalog's inputs, and `hashes` its values."""

    key: tuple[HistoryInput, ...]
    texts: list[str]
    columns: list[int]
    hashes: Floats


def get_entity(database: Database, name: str, key: str, value: str, at: str | None) -> Entity:
    with database.read() as session:
        history = find_history(session, name)
        view = history.require_view()
        entity = _read_path(history, list(view.layout.keys), key, value)
        aggregator = Aggregator(_with_every_sum(view.layout, entity.key), history.catalog.inputs)
        values = np.full((1, len(history.catalog.inputs)), np.nan)
        values[0, entity.columns] = entity.hashes
        values[0, aggregator.time_column] = 0.0
        entity_ids = aggregator.entities_of(values)[0].tolist()
        states = Ledger(session.connection(), history.catalog).read_states_of(view, entity_ids)
    if not states:
        raise _entity_not_found(name, key, value)

    [state] = states.values()
    last_time = aggregator.last_time(state)
    time = last_time if at is None else _read_time(view.layout.time, at)
    values[0, aggregator.time_column] = time + _JUST_AFTER_SECONDS if at is None else time
    reading = aggregator.read_and_add(states, values, np.zeros(1))
    if reading.lateness[0] > 0:
        earliest = show_time(view.layout.time, time + float(reading.lateness[0]))
        cause = f"This entity's records up to {earliest} are kept only as sums, and at is {quote(at)}."
        raise InvalidInput("invalid_input", cause, remedy="Give a later time.", at="/at")
    sums = reading.features.reshape(len(view.layout.half_lives), -1)
    amount_names = [each.feature.name for each in view.layout.amounts]
    return Entity(
        key=spell_key(entity.key),
        value=entity.texts[0] if len(entity.texts) == 1 else entity.texts,
        records=aggregator.count_records(state),
        last_time=show_time(view.layout.time, last_time),
        at=show_time(view.layout.time, time),
        sums=[
            DecayedSums(
                half_life_days=half_life / SECONDS_PER_DAY,
                records=records,
                amounts=dict(zip(amount_names, totals, strict=True)),
                known_outcomes=known,
                positives=positives,
            )
            for half_life, (records, known, positives, *totals) in zip(
                view.layout.half_lives, sums.tolist(), strict=True
            )
        ],
    )


def erase(database: Database, name: str, key: str, value: str) -> None:
    """Any field that the history keeps can be erased by its value, even one that is only part of a key."""
    with database.read() as session:
        history = find_history(session, name)
    catalog = history.catalog
    keys = [*(key for view in catalog.views for key in view.layout.keys)]
    keys += [(each,) for each in catalog.inputs if each.role == "key"]
    entity = _read_path(history, keys, key, value)
    if np.isnan(entity.hashes).any() or not erase_entity(
        database, history.log_id, catalog, entity.columns, entity.hashes
    ):
        raise _entity_not_found(name, key, value)
    with database.write() as session:
        add_audit_entry(session, "entity.erased", f"policies/{name}", {"key": spell_key(entity.key)})  # and no value
    wipe_deleted(database.file)


def _read_path(history: LiveHistory, keys: list[tuple[HistoryInput, ...]], key_text: str, value: str) -> _NamedEntity:
    keys_by_name = {",".join(each.feature.name for each in key): key for key in keys}
    key = next((key for spelling, key in keys_by_name.items() if key_of(spelling) == key_of(key_text)), None)
    if key is None:
        raise NotFound(
            "key_not_found",
            f"{quote(key_text)} is no key of the history of {quote(history.name)}.",
            remedy=suggestion(key_text, keys_by_name),
            parts={"policy": history.name, "key": clip(key_text), "keys": list(keys_by_name)},
        )
    texts = [value] if len(key) == 1 else split_id(value)
    if len(texts) != len(key):
        raise InvalidInput(
            "invalid_input",
            f"The key {quote(key_text)} has {len(key)} fields.",
            remedy="Give a value for each, with commas between them, and a backslash before a comma of their own.",
            parts={"key": clip(key_text)},
        )
    readers = InputReader(key, history.catalog.secret).readers
    identities = [each.identity for each in history.catalog.inputs]
    hashes = np.array([reader.read(text) for reader, text in zip(readers, texts, strict=True)])
    return _NamedEntity(key, texts, [identities.index(each.identity) for each in key], hashes)


def _with_every_sum(layout: History, key: tuple[HistoryInput, ...]) -> History:
    """A history of one key, whose features are for each half-life its records, outcomes, positives and amounts."""
    statistics: list[tuple[Statistic, int]] = [("count", 0), ("known", 0), ("positives", 0)]
    statistics += [("total", amount) for amount in range(len(layout.amounts))]
    features = tuple(
        HistoryFeature("", key=0, statistic=statistic, half_life=half_life, amount=amount)
        for half_life, (statistic, amount) in product(range(len(layout.half_lives)), statistics)
    )
    return replace(layout, keys=(key,), features=features)


def _read_time(time: HistoryInput, text: str) -> float:
    reader = InputReader([time])
    try:
        seconds = float(reader.standardise(np.array([[reader.readers[0].read(text)]]))[0, 0])
        if math.isnan(seconds):
            raise ValueError("a time")
    except ValueError as expected:
        raise InvalidInput("invalid_input", f"at is {quote(text)}.", remedy=f"Give {expected}.", at="/at") from None
    return seconds


def _entity_not_found(name: str, key: str, value: str) -> NotFound:
    return NotFound(
        "entity_not_found",
        f"The history of {quote(name)} has no record with the {quote(key)} {quote(value)}.",
        parts={"policy": name, "key": clip(key), "value": clip(value)},
    )
