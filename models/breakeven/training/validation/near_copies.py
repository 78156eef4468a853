"""Finds texts that are nearly copies of each other, by one-permutation MinHash (Li, Owen and Zhang 2012)."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Feature
from breakeven.model.text import join_in_blocks
from breakeven.model.text_kernels import list_keys
from breakeven.training.validation.folds import join_duplicates

# Shorter texts are alike by chance, and so are larger sets: those are stock phrases, which new records will have too.
_MIN_CHARACTERS = 30
_MAX_COPIES = 25
# The shares of their n-grams that near copies have in common. Where one links too many, the next is tried.
_SIMILARITIES = (0.7, 0.85, 1.0)
_BINS = 64
_MAX_GROUP_SHARE = 0.05


def find_near_copies(texts: Mapping[str, Sequence[str]], features: Sequence[Feature]) -> list[Ints]:
    """`number_near_copies` of each column of text. Where one is a category too, its values are expected to return."""
    categories = {feature.name for feature in features if feature.type == "category"}
    return [number_near_copies(column) for name, column in texts.items() if name not in categories]


def join_near_copies(groups: Ints, copies: Ints, labels: Ints) -> Ints:
    """Merges groups wherever two rows have the same number in `copies`, unless that would chain too many together."""
    joined = join_duplicates(groups, copies[:, None].astype(np.float64), labels)
    largest = max(np.bincount(groups).max() + _MAX_COPIES, _MAX_GROUP_SHARE * len(groups))
    return joined if np.bincount(joined).max() <= largest else groups


def number_near_copies(texts: Sequence[str]) -> Ints:
    """Gives each normalised text a number, which only its near copies share."""
    numbers = np.arange(len(texts))
    long_rows = np.flatnonzero([len(text) >= _MIN_CHARACTERS for text in texts])
    if len(long_rows) < 2:
        return numbers
    pairs, similarities = _find_similar_pairs(_sign([texts[row] for row in long_rows.tolist()]))
    is_settled = np.zeros(len(long_rows), np.bool_)
    for least in _SIMILARITIES:
        first, second = pairs[:, similarities >= least]
        links = coo_array((np.ones(len(first), np.bool_), (first, second)), shape=(len(long_rows),) * 2)
        _, components = connected_components(links, directed=False)
        _, first_members, sizes = np.unique(components, return_index=True, return_counts=True)
        is_new = (sizes[components] <= _MAX_COPIES) & ~is_settled
        numbers[long_rows[is_new]] = long_rows[first_members[components[is_new]]]
        is_settled |= is_new
    return numbers


def _sign(texts: Sequence[str]) -> NDArray[np.uint16]:
    """Each text's signature, (texts, bins). Two agree in about the share of bins that the texts do in n-grams."""
    signatures = []
    for block in join_in_blocks(texts):
        keys, counts = list_keys(*block)
        lowest = np.full(len(counts) * _BINS, np.iinfo(np.uint32).max, np.uint32)
        cells = np.repeat(np.arange(len(counts)) * _BINS, counts) + (keys >> 1) % _BINS
        np.minimum.at(lowest, cells, keys)
        signatures.append((lowest >> 8).astype(np.uint16).reshape(-1, _BINS))
    return np.concatenate(signatures)


def _find_similar_pairs(signatures: NDArray[np.uint16]) -> tuple[Ints, Floats]:
    """Pairs of texts, (2, pairs), with their similarities. Only neighbours in the order of some band are compared."""
    bands = signatures.view(np.uint64)  # of four bins each
    pairs = []
    similarities = []
    for band in range(bands.shape[1]):
        order = np.lexsort((bands[:, band - 1], bands[:, band]))
        ordered = signatures[order]
        shares = (ordered[1:] == ordered[:-1]).mean(axis=1)
        is_similar = shares >= min(_SIMILARITIES)
        pairs.append(np.array([order[:-1][is_similar], order[1:][is_similar]]))
        similarities.append(shares[is_similar])
    return np.hstack(pairs), np.concatenate(similarities)
