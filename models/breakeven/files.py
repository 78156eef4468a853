"""Writing a file so that nobody reads half of it."""

import os
import secrets
import shutil
from pathlib import Path

Place = str | os.PathLike[str]


def write_atomically(place: Place, data: bytes) -> None:
    """The file keeps its old content until all of `data` is on disk. A pipe or a device is written to as it is."""
    path = Path(place)
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    path = path.resolve()
    draft = path.with_name(f".breakeven-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(place)) from None
    finally:
        draft.unlink(missing_ok=True)
