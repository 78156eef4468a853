"""Writing a file so that nobody reads half of it, and nothing is lost to it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from breakeven.errors import InvalidInput, quote

FilePath = str | os.PathLike[str]


@contextmanager
def open_atomically(target: FilePath, *, draft_in: Path | None = None) -> Iterator[IO[bytes]]:
    """Opens a draft that replaces `target` once it is all on disk. A pipe or a device is written to as it is.

    The draft lies beside the target, or in the folder `draft_in`, which must be on the same file system.
    """
    path = Path(target)
    if path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    draft = (draft_in or path.parent) / f".breakeven-{secrets.token_hex(8)}"
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:  # it is reported under the name that the user gave, and not the draft's
        raise OSError(error.errno, error.strerror or str(error), os.fspath(target)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(target: FilePath, data: bytes) -> None:
    with open_atomically(target) as file:
        file.write(data)


def is_regular_file(path: Path) -> bool:
    """Whether the path is or will be a regular file, and not a pipe or a device."""
    return path.is_file() or not path.exists()


def check_output(path: Path, source: Path | None) -> None:
    """Refuses an output that cannot be written, or that would replace or join the input at `source`."""

    def refusal(what_is_wrong: str, remedy: str) -> InvalidInput:
        cause = f"{quote(str(path), width=200)} {what_is_wrong}."
        return InvalidInput("invalid_input", cause, remedy=remedy, parts={"file": str(path)})

    if path.is_dir() or not path.parent.is_dir():
        raise refusal("cannot be written", "Name a file in a folder that exists.")
    if source is None:
        return
    if path.is_file() and source.exists() and path.samefile(source):
        raise refusal("is the input, which would be lost", "Name another file.")
    if source.is_dir() and path.resolve().is_relative_to(source.resolve()):
        raise refusal("is in the input folder, and would be read", "Name one outside it.")
