"""The checks of the setting `history` that need no fitting."""

from collections.abc import Collection, Sequence

import numpy as np

from breakeven.decision.priors import class_priors
from breakeven.decision_log.bookkeeping import DECISION_WEIGHT
from breakeven.errors import InvalidInput, clip, pointer, quote
from breakeven.model.fitted import class_shares
from breakeven.model.form import MAX_FIELDS_PER_KEY, MAX_HISTORY_AMOUNTS, MAX_HISTORY_KEYS
from breakeven.tables.spelling import key_of
from breakeven.tables.table import Table, column_named
from breakeven.training.labels import Labels
from breakeven.training.options import HistoryOptions, Key, TrainingOptions

# A file counts as thinned if the real mix would have this many times its rows.
_MAX_THINNING = 1.5


def resolve_history(options: TrainingOptions, columns: Collection[str]) -> HistoryOptions | None:
    """Returns what is stated of history, spelled as in `columns`, or None if it is off. `options` must be resolved."""
    if not options.history:
        return None
    if options.validation == "random":
        raise _invalid(
            "History needs later rows to be predicted from earlier ones, and validation is random.",
            "Set validation to auto, or history to false.",
            at="/validation",
            conflict="validation",
        )
    if options.score_column is not None:
        raise _invalid(
            "With score_column nothing is fitted, so nothing could read a history.",
            "List that column in features, or set history to false.",
            at="/score_column",
            conflict="score_column",
        )
    stated = HistoryOptions() if options.history is True else options.history
    return HistoryOptions(
        keys=None if stated.keys is None else _resolve_keys(stated.keys, options, columns),
        amounts=None if stated.amounts is None else _resolve_amounts(stated.amounts, options, columns),
    )


def check_history_columns(history: HistoryOptions, table: Table) -> None:
    """Checks the types of the stated columns. It reads no others."""
    for index, name in enumerate(history.amounts or ()):
        if table.type_of(name) != "number":
            raise _invalid(
                f"{quote(name)} holds no numbers, so it cannot be summed.",
                "Take it out of amounts.",
                at=pointer("history", "amounts", index),
                column=name,
            )
    for index, key in enumerate(history.keys or ()):
        for name in key:
            if table.type_of(name) == "datetime":
                raise _invalid(
                    f"{quote(name)} holds times, and a key names an entity.",
                    f"Take it out of keys, or upload the file with ?types={clip(name)}:category.",
                    at=pointer("history", "keys", index),
                    column=name,
                    conflict="types",
                )


def find_thinning(labels: Labels, options: TrainingOptions) -> InvalidInput | None:
    """The error for a file that lacks part of some class, as a prior or the weights say. Its counts are too low."""
    if options.weight is not None and key_of(options.weight) == DECISION_WEIGHT:
        return None
    natural = labels.without_chosen()
    counts = np.bincount(natural.codes)
    shares = class_shares(natural.codes, natural.weights, len(counts))
    option = "weight" if options.prior is None else "prior"
    if options.prior is not None:
        shares = class_priors(options.prior, labels.classes, shares)
    # In the real mix, the class that is thinned least would come with this many rows. Unlabelled ones count too.
    real_rows = (counts / shares).max()
    if (counts.sum() + labels.unlabelled_rows) * _MAX_THINNING >= real_rows:
        return None
    return InvalidInput(
        "history_needs_every_record",
        f"By the {option}, {shares[-1]:.2%} of real records are {quote(labels.classes[-1])}, and "
        f"{counts[-1] / counts.sum():.2%} of the file's are. So the file lacks records, and each entity's counts would "
        "differ from those in use.",
        remedy=f"Send every record of the period, labelled or not, and set {option} to null. If the rate has changed "
        "since, state the prior on the policy.",
        parts={"option": option, "prior": float(shares[-1]), "file_prior": float(counts[-1] / counts.sum())},
        at=pointer(option),
    )


def is_monotone(name: str, options: TrainingOptions) -> bool:
    """Whether the setting `monotone` names this column, in any spelling."""
    return key_of(name) in map(key_of, options.monotone or ())


def _resolve_keys(keys: Sequence[Key], options: TrainingOptions, columns: Collection[str]) -> tuple[Key, ...]:
    if not 0 < len(keys) <= MAX_HISTORY_KEYS:
        raise _invalid(
            f"History takes 1 to {MAX_HISTORY_KEYS} keys, and {len(keys)} are given.",
            "Leave keys out to have them chosen.",
            at="/history/keys",
        )
    resolved: list[Key] = []
    for index, key in enumerate(keys):
        at = pointer("history", "keys", index)
        if not 0 < len(key) <= MAX_FIELDS_PER_KEY:
            raise _invalid(f"A key has 1 to {MAX_FIELDS_PER_KEY} columns, and this has {len(key)}.", at=at)
        names = tuple(_resolve_column(name, options, columns, at=at) for name in key)
        for name in names:
            if is_monotone(name, options):
                cause = f"{quote(name)} is monotone, and as a key each of its values would have a past of its own."
                raise _invalid(cause, "Take it out of keys, or of monotone.", at=at, column=name, conflict="monotone")
        if len(set(names)) < len(names) or any(set(names) == set(earlier) for earlier in resolved):
            raise _invalid("This key is given twice, or names a column twice.", "Give each once.", at=at)
        resolved.append(names)
    return tuple(resolved)


def _resolve_amounts(amounts: Sequence[str], options: TrainingOptions, columns: Collection[str]) -> tuple[str, ...]:
    if len(amounts) > MAX_HISTORY_AMOUNTS:
        cause = f"History takes at most {MAX_HISTORY_AMOUNTS} amounts, and {len(amounts)} are given."
        raise _invalid(cause, "Leave amounts out to have them chosen.", at="/history/amounts")
    resolved: list[str] = []
    for index, amount in enumerate(amounts):
        at = pointer("history", "amounts", index)
        name = _resolve_column(amount, options, columns, at=at)
        if name in resolved:
            raise _invalid(f"{quote(name)} is given twice.", "Give each once.", at=at, column=name)
        resolved.append(name)
    return tuple(resolved)


def _resolve_column(name: str, options: TrainingOptions, columns: Collection[str], *, at: str) -> str:
    column = column_named(name, columns, at=at)
    for role, taken in options.roles().items():
        if column == taken and role != "group":
            remedy = "Take it out of history."
            if role == "target":
                remedy += " Past outcomes are used where outcome_delay_days is stated."
            use = "marks chosen rows" if role == "chosen" else f"is the {role}"
            raise _invalid(f"{quote(column)} {use}.", remedy, at=at, column=column, conflict=role)
    return column


def _invalid(
    cause: str, remedy: str = "", *, at: str, column: str | None = None, conflict: str | None = None
) -> InvalidInput:
    """`conflict` is the other option that history is at odds with."""
    parts = {"option": "history"}
    if column is not None:
        parts["column"] = clip(column)
    if conflict is not None:
        parts["conflict"] = conflict
    return InvalidInput("invalid_history", cause, remedy=remedy, parts=parts, at=at)
