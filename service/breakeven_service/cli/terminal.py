"""Formats and prints what commands say. Results go to standard output, and everything else to standard error.

Text may come from users' data, so control characters are escaped before they can reach a terminal.
"""

import json
import shutil
import sys
import unicodedata
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from breakeven._base.progress import Progress
from breakeven.errors import Notice, read_warnings
from breakeven_service.cli.remedies import describe

Answer = TypeVar("Answer")

_NO_VALUE = "-"
_COLUMN_GAP = "  "
_WHOLE_NUMBERS_FROM = 1e4  # from here, four significant digits would need an exponent
_BAR_WIDTH = 30
_CLEAR_TO_END_OF_LINE = "\x1b[K"


def escape_unprintable(text: str) -> str:
    """Spell out each character that a terminal would obey, or not show."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def format_value(value: object) -> str:
    """Any JSON value as short text, for a table's cell."""
    if value is None:
        return _NO_VALUE
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= _WHOLE_NUMBERS_FROM else f"{value:.4g}"
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False)
    return str(value)


def format_percent(share: float | None) -> str:
    return _NO_VALUE if share is None else f"{100 * share:.3g}%"


def format_interval(bounds: Iterable[float], format_bound: Callable[[float], str] = format_value) -> str:
    """An interval as `LOW to HIGH`."""
    return " to ".join(format_bound(bound) for bound in bounds)


def format_time(iso_time: str) -> str:
    """One of the API's times, which are in UTC, to the minute."""
    return iso_time[: len("YYYY-MM-DDTHH:MM")].replace("T", " ")


def print_line(text: str = "") -> None:
    """Print a line of results. A character that the output's encoding lacks is escaped."""
    encoding = sys.stdout.encoding
    print(escape_unprintable(text).encode(encoding, "backslashreplace").decode(encoding))


def print_note(text: str) -> None:
    """Print a line that is no part of the results, on standard error."""
    print(escape_unprintable(text), file=sys.stderr)


def print_warnings(warnings: Iterable[Notice]) -> None:
    for warning in warnings:
        print_warning(describe(warning))


def print_warning(text: str) -> None:
    print_note(f"warning: {text}")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_answer(arguments: Namespace, answer: Answer, print_as_text: Callable[[Answer], None]) -> None:
    """Print a command's answer: as JSON with `--json`, and otherwise as text followed by its warnings."""
    if arguments.json:
        print_json(answer)
        return
    print_as_text(answer)
    if isinstance(answer, dict):
        print_warnings(read_warnings(answer))


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Print rows in left-aligned columns, under `header` if there is one."""
    all_rows = list(rows) if header is None else [header, *rows]
    text_rows = [[escape_unprintable(format_value(value)) for value in row] for row in all_rows]
    widths = [max(map(_display_width, column)) for column in zip(*text_rows, strict=True)]
    for row in text_rows:
        padded_cells = [_pad(text, width) for text, width in zip(row, widths, strict=True)]
        print_line(_COLUMN_GAP.join(padded_cells).rstrip())


def print_list(header: Sequence[str], rows: Sequence[Sequence[object]], *, if_empty: str) -> None:
    """Print a table, or the note `if_empty` when it has no rows."""
    if rows:
        print_table(header, rows)
    else:
        print_note(if_empty)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a callback that draws a bar on standard error, if that is a terminal. The bar is wiped at the end."""
    is_visible = sys.stderr.isatty()

    def draw(share: float, stage: str) -> None:
        if not is_visible:
            return
        bar = ("#" * round(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
        text = f"[{bar}] {share:4.0%} {escape_unprintable(stage)}"
        max_length = shutil.get_terminal_size().columns - 1  # a line that wraps could not be drawn over
        _replace_status_line(text[:max_length])

    try:
        yield draw
    finally:
        if is_visible:
            _replace_status_line("")
        is_visible = False  # work that outlives the block may still call `draw`


@contextmanager
def job_progress_bar() -> Iterator[Progress]:
    """A `progress_bar` that, on Ctrl-C, says that the job is still running on the server."""
    try:
        with progress_bar() as progress:
            yield progress
    except KeyboardInterrupt:
        print_note(
            "A job that has started goes on. `breakeven jobs` lists it, and `breakeven jobs cancel ID` stops it."
        )
        raise


def _replace_status_line(text: str) -> None:
    print(f"\r{text}{_CLEAR_TO_END_OF_LINE}", end="", file=sys.stderr, flush=True)


def _pad(text: str, width: int) -> str:
    return text + " " * (width - _display_width(text))


def _display_width(text: str) -> int:
    """The columns that `text` takes on a terminal: none for a combining mark, and two for a wide character."""
    width = 0
    for char in text:
        if unicodedata.combining(char):
            continue
        is_wide = unicodedata.east_asian_width(char) in ("W", "F")
        width += 2 if is_wide else 1
    return width
