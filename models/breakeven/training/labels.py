"""Reads a table's target column: which classes it has, how many rows of each, and which is the positive one."""

from __future__ import annotations

from collections import Counter

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, clip, quote, quote_all
from breakeven.tables.labels import class_index
from breakeven.tables.spelling import as_text, is_truth_pair, key_of

MAX_CLASSES = 20
# The rarest class is taken for the positive one only if it has at most this share of the rows.
_MAX_RARE_SHARE = 0.4


def count_classes(target: pl.Series, name: str) -> Counter[str]:
    """Counts the rows of each class, under the class's commonest spelling. `name` is the target column's."""
    spellings = target.drop_nulls().alias("label").value_counts().sort("count", "label", descending=[True, False])
    counts: Counter[str] = Counter()
    spelling_by_key: dict[str, str] = {}
    for label, count in spellings.iter_rows():
        commonest_spelling = spelling_by_key.setdefault(key_of(label), as_text(label))
        counts[commonest_spelling] += count
        if len(counts) > MAX_CLASSES:
            raise InvalidInput(
                "too_many_classes",
                f"The target {quote(name)} has {len(spellings):,} different values, such as "
                f"{quote_all(counts, most=3)}.",
                remedy=f"Name a column of at most {MAX_CLASSES} class labels.",
                parts={"column": clip(name), "count": len(spellings), "limit": MAX_CLASSES},
                at="/target",
            )
    return counts


def count_natural_rows(counts: Counter[str], chosen_labels: pl.Series, name: str, min_rows: int) -> Counter[str]:
    """Subtracts the rows that were picked for labelling from `counts`, and checks that enough are left."""
    chosen_by_key = {key_of(label): count for label, count in count_classes(chosen_labels, name).items()}
    natural = Counter({label: count - chosen_by_key.get(key_of(label), 0) for label, count in counts.items()})
    if min(natural.values()) < min_rows:
        raise InvalidInput(
            "too_few_natural_rows",
            f"{len(chosen_labels):,} rows were picked for labelling, so they cannot show how common each class is. "
            f"The others have {_describe_counts(natural)}, and calibration needs {min_rows} or more of each class.",
            remedy="Add labelled rows that were drawn at random.",
            parts={"chosen_rows": len(chosen_labels), "limit": min_rows},
            at="/target",
        )
    return natural


def check_class_counts(counts: Counter[str], name: str, unlabelled_rows: int, min_rows: int) -> None:
    """Refuses a target with fewer than two classes, or with fewer than `min_rows` rows of some class."""
    cause = f"The target {quote(name)} has {_describe_counts(counts)}"
    if unlabelled_rows:
        cause += f", and {unlabelled_rows:,} rows with no label, which are never taken as negatives"
    cause += "."
    if len(counts) < 2:
        raise InvalidInput(
            "one_class", cause, remedy="Training needs rows of two classes.", parts={"column": clip(name)}, at="/target"
        )
    if min(counts.values()) < min_rows:
        raise InvalidInput(
            "too_few_positives",
            cause,
            remedy=f"Training needs {min_rows} rows or more of each class: "
            "add labelled rows, or correct a mistyped label.",
            parts={"column": clip(name), "limit": min_rows},
            at="/target",
        )


def choose_positive(counts: Counter[str], positive: str | None, prior: float | dict[str, float] | None) -> str:
    """Returns the positive class: the one that is named, or the yes of a yes and a no, or the clearly rare one."""
    labels = sorted(counts)
    if positive is not None:
        return labels[class_index(positive, labels, at="/positive")]
    if is_truth_pair(map(key_of, labels)):
        return labels[class_index(True, labels, at="/positive")]

    rarest = min(labels, key=lambda label: counts[label])
    if prior is not None and not isinstance(prior, dict):
        reason = "A stated prior means that the file's mix is not the real one"
    elif counts[rarest] > _MAX_RARE_SHARE * counts.total():
        reason = "No class is clearly the rare one"
    else:
        return rarest
    raise InvalidInput(
        "positive_required",
        f"{reason}: it has {_describe_counts(counts)}.",
        remedy=f'Name the class of interest, as in "positive": {quote(rarest)}.',
        parts={"option": "positive", "value": clip(rarest)},
        at="/positive",
    )


def _describe_counts(counts: Counter[str]) -> str:
    if not counts:
        return "no labels"
    return ", ".join(f"{count:,} of {quote(label)}" for label, count in counts.most_common())
