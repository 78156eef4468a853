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
def atomically(place: FilePath, *, draft_in: Path | None = None) -> Iterator[IO[bytes]]:
    """The file keeps its old content until the new is all on disk. A pipe or a device is written to as it is."""
    path = Path(place)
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
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(place)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(place: FilePath, data: bytes) -> None:
    with atomically(place) as file:
        file.write(data)


def check_output(path: Path, source: Path | None) -> None:
    name = quote(str(path), width=200)
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidInput("invalid_input", f"{name} cannot be written. Name a file in a folder that exists.")
    if source is not None and path.is_file() and source.exists() and path.samefile(source):
        raise InvalidInput("invalid_input", f"{name} is the input, which would be lost. Name another file.")
    if source is not None and source.is_dir() and path.resolve().is_relative_to(source.resolve()):
        raise InvalidInput("invalid_input", f"{name} is in the input folder, and would be read. Name one outside it.")
