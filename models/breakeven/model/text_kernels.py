"""Hashes the n-grams of a text, and adds up their weights. Training and every way to score come through here.

A text is its code points, normalised, with one space between words and at each end. Its n-grams are:

- each run of 1 to 5 characters with no space inside it, which needs no notion of a word;
- each word, and each pair of words in a row;
- the number of digits in each run of digits;
- a mark for each step that its length has passed.

Each counts once, however often it occurs. An n-gram's *key* is a 32-bit hash, which is odd for words and their pairs.
Stored models hold keys, so a change to any of this needs a new stored format.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Floats, Ints
from breakeven._base.jit import kernel, step

CodePoints = NDArray[np.uint32]
Keys = NDArray[np.uint32]

_LONGEST_RUN = 5
_KEYS_PER_CHARACTER = _LONGEST_RUN + 2  # at most: the runs that start there, and half of a word's four other keys
_LENGTH_STEP = 2**0.5
_MAX_LENGTH_MARKS = 32

_SPACE = 32
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
# Each kind of n-gram starts from a hash of its own.
_RUN_SEED = np.uint64(0x243F6A8885A308D3)
_WORD_SEED = np.uint64(0x13198A2E03707344)
_DIGITS_SEED = np.uint64(0xA4093822299F31D0)
_LENGTH_SEED = np.uint64(0x082EFA98EC4E6C89)
_LAST_KEY = 2**32 - 1
# Nearly every search ends within so many steps. A loop's exit is mispredicted so often that it costs more than they do.
_STEPS_WITHOUT_BRANCH = 2


class KeyIndex(NamedTuple):
    """Finds keys in an ascending list, by way of their highest bits."""

    keys: Keys  # with one more at the end, which no key is above
    starts: NDArray[np.uint32]  # where the keys with each value of `key >> shift` start; unsigned is quicker
    shift: int


def index_keys(keys: Keys) -> KeyIndex:
    """Builds the index of ascending `keys`."""
    bits = len(keys).bit_length()
    lowest_keys = np.arange(2**bits, dtype=np.int64) << (32 - bits)
    starts = np.searchsorted(keys.astype(np.int64), lowest_keys).astype(np.uint32)
    return KeyIndex(np.append(keys, np.uint32(_LAST_KEY)), starts, 32 - bits)


@step
def _mix(state: np.uint64, value: int | np.uint64) -> np.uint64:
    mixed = (state ^ np.uint64(value)) * _MULTIPLIER
    return mixed ^ (mixed >> np.uint64(29))


@step
def _key(state: np.uint64, is_word: int) -> np.uint32:
    return np.uint32((state >> np.uint64(33) << np.uint64(1)) | np.uint64(is_word))


@step
def _is_digit(character: int) -> bool:
    return 0x30 <= character <= 0x39


@step
def _is_in_word(character: int) -> bool:
    """Whether it is a letter or a digit. Beyond ASCII all are, but for the blocks of punctuation and symbols."""
    if character < 0xC0:
        return 0x61 <= character <= 0x7A or _is_digit(character)
    return not (0x2000 <= character < 0x2C00 or 0x3000 <= character < 0x3040 or 0x1F000 <= character < 0x20000)


@step
def _add_runs(text: CodePoints, keys: Keys, count: int) -> int:
    for start in range(len(text) - 1):
        state = _mix(_RUN_SEED, text[start])
        keys[count] = _key(state, 0)
        count += 1
        for position in range(start + 1, min(start + _LONGEST_RUN, len(text))):
            state = _mix(state, text[position])
            keys[count] = _key(state, 0)
            count += 1
            if text[position] == _SPACE:
                break
    return count


@step
def _add_words(text: CodePoints, keys: Keys, count: int) -> int:
    word = _WORD_SEED
    previous_word = _WORD_SEED
    digits = 0
    for character in text:
        if _is_digit(character):
            digits += 1
        elif digits:
            keys[count] = _key(_mix(_DIGITS_SEED, digits), 1)
            count += 1
            digits = 0
        if _is_in_word(character):
            word = _mix(word, character)
        elif word != _WORD_SEED:
            keys[count] = _key(word, 1)
            keys[count + 1] = _key(_mix(previous_word * _MULTIPLIER, word), 1)
            count += 2
            previous_word = word
            word = _WORD_SEED
    return count


@step
def _add_length_marks(length: int, keys: Keys, count: int) -> int:
    passed = 1.0
    for mark in range(_MAX_LENGTH_MARKS):
        if passed > length:
            break
        keys[count] = _key(_mix(_LENGTH_SEED, mark), 0)
        count += 1
        passed *= _LENGTH_STEP
    return count


@step
def _drop_repeats(keys: Keys, count: int, seen: Keys) -> int:
    """Moves the first of each key to the front, and counts those. `seen` is room for a hash set, in which 0 is free."""
    size = 64
    while size < 4 * count:
        size *= 2
    for slot in range(size):
        seen[slot] = 0
    kept = 0
    for position in range(count):
        key = keys[position]
        slot = (key >> 1) & (size - 1)
        while (seen[slot] != 0) & (seen[slot] != key):
            slot = (slot + 1) & (size - 1)
        keys[kept] = key
        kept += seen[slot] != key
        seen[slot] = key
    return kept


@step
def _list_keys(text: CodePoints, with_length: bool, room: Keys) -> int:
    """Puts the text's distinct keys at the start of `room`, and counts them."""
    count = _add_runs(text, room, 0)
    count = _add_words(text, room, count)
    if with_length:
        count = _add_length_marks(len(text), room, count)
    return _drop_repeats(room, count, room[count:])


@step
def _room_for(characters: int) -> int:
    """The room that `_list_keys` needs: for the keys, and for a set of less than eight times as many."""
    return 9 * (_KEYS_PER_CHARACTER * characters + _MAX_LENGTH_MARKS)


@step
def _find(index: KeyIndex, key: int) -> int:
    """The key's position in the index, or the number of its keys if it is none of them."""
    position = index.starts[key >> index.shift]
    for _ in range(_STEPS_WITHOUT_BRANCH):
        position += index.keys[position] < key
    while index.keys[position] < key:
        position += 1
    return position if index.keys[position] == key else len(index.keys) - 1


@step
def _score(text: CodePoints, with_length: bool, index: KeyIndex, weights: NDArray[np.float32], room: Keys) -> float:
    count = _list_keys(text, with_length, room)
    total = 0.0
    for position in range(count):
        total += weights[_find(index, room[position])]
    return float(total / np.sqrt(max(count, 1)))


@kernel
def score_text(
    text: CodePoints, keys: Keys, starts: NDArray[np.uint32], shift: int, weights: NDArray[np.float32]
) -> float:
    """The sum of the weights of a text's n-grams, over the root of their number.

    The index comes in its parts, which are quicker to pass. `weights` has one for each of its keys, and the last is 0.
    """
    room = np.empty(_room_for(len(text)), np.uint32)
    return _score(text, True, KeyIndex(keys, starts, shift), weights, room)


@kernel
def score_texts(
    texts: CodePoints, bounds: Ints, with_length: bool, index: KeyIndex, weights: NDArray[np.float32]
) -> Floats:
    """`score_text` of each of the joined `texts`. The i-th lies from `bounds[i]` to `bounds[i + 1]`."""
    scores = np.empty(len(bounds) - 1)
    room = np.empty(_room_for(_longest(bounds)), np.uint32)
    for row in range(len(scores)):
        scores[row] = _score(texts[bounds[row] : bounds[row + 1]], with_length, index, weights, room)
    return scores


@kernel
def list_keys(texts: CodePoints, bounds: Ints) -> tuple[Keys, Ints]:
    """The distinct keys of each of the joined `texts`, end to end, and how many each has."""
    counts = np.empty(len(bounds) - 1, np.int64)
    keys = np.empty(_KEYS_PER_CHARACTER * len(texts) + _MAX_LENGTH_MARKS * len(counts), np.uint32)
    room = np.empty(_room_for(_longest(bounds)), np.uint32)
    total = 0
    for row in range(len(counts)):
        counts[row] = _list_keys(texts[bounds[row] : bounds[row + 1]], True, room)
        for position in range(counts[row]):
            keys[total + position] = room[position]
        total += counts[row]
    return keys[:total].copy(), counts


@kernel
def find_keys(index: KeyIndex, keys: Keys) -> Keys:
    """Each key's position in the index, or the number of its keys for one that it lacks."""
    positions = np.empty(len(keys), np.uint32)
    for number in range(len(keys)):
        positions[number] = _find(index, keys[number])
    return positions


@step
def _longest(bounds: Ints) -> int:
    longest = 0
    for row in range(len(bounds) - 1):
        longest = max(longest, bounds[row + 1] - bounds[row])
    return longest
