"""Finds where the last whole row ends in a block of CSV that has quotes."""

import numpy as np
from numpy.typing import NDArray

from breakeven._base.jit import kernel

# The states of the scan for the end of a row.
_CELL_START = 0
_IN_PLAIN_CELL = 1
_IN_QUOTES = 2
_AFTER_QUOTE = 3  # the quote either closed the cell, or is the first of a doubled one

_QUOTE = ord('"')
_SPACE = ord(" ")


@kernel
def last_line_end_outside_quotes(data: NDArray[np.uint8], delimiter: int, line_end: int) -> int:
    """The offset after it, or 0. As the reader has it, a quote opens a cell only at its start: `5" disk` is text."""
    state = _CELL_START
    end_of_last_row = 0
    for offset in range(len(data)):
        byte = data[offset]
        if state == _IN_QUOTES:
            state = _AFTER_QUOTE if byte == _QUOTE else _IN_QUOTES
        elif byte == _QUOTE and state != _IN_PLAIN_CELL:
            state = _IN_QUOTES
        elif byte == line_end:
            state = _CELL_START
            end_of_last_row = offset + 1
        elif byte == delimiter:
            state = _CELL_START
        elif byte != _SPACE or state != _CELL_START:  # spaces may come before an opening quote
            state = _IN_PLAIN_CELL
    return end_of_last_row
