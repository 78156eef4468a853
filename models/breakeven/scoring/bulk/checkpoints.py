"""The folder in which a run keeps its finished parts, so that the same command carries on after an interruption."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from breakeven.errors import Conflict, InvalidInput, TooLarge
from breakeven.scoring.bulk.task import DecidedPart

_LOCK_FILE = "lock"
_PLAN_FILE = "plan.json"
_CHECKSUM_BYTES = 4


class _Plan(msgspec.Struct):
    """What the parts in a folder were decided under: the run's fingerprint, and the columns' settled spellings."""

    fingerprint: str
    settled: dict[str, str]


class Checkpoints:
    """The finished parts of one run. What another run left in the folder is removed.

    Parts are not flushed to disk. Each has a checksum, and one that a power cut damaged is decided again.
    """

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self._folder = folder
        self._fingerprint = fingerprint
        self.settled_spellings: dict[str, str] = {}  # by column key: its decimal mark or date order
        plan = self._read_plan()
        if plan is not None and plan.fingerprint == fingerprint:
            self.settled_spellings = plan.settled
        else:
            self.start_over({})

    def start_over(self, settled_spellings: dict[str, str]) -> None:
        """Removes every part. The ones to come are read with these spellings."""
        _remove_parts(self._folder)
        self.settled_spellings = settled_spellings
        (self._folder / _PLAN_FILE).write_bytes(msgspec.json.encode(_Plan(self._fingerprint, settled_spellings)))

    def save(self, part_index: int, decided: DecidedPart) -> None:
        data = msgspec.msgpack.encode(decided)
        with self._part_path(part_index).open("wb") as file:
            file.write(self._checksum(data))
            file.write(data)

    def load(self, part_index: int) -> DecidedPart | None:
        """The saved part, or None if there is none or it is damaged."""
        try:
            with self._part_path(part_index).open("rb") as file:
                checksum = file.read(_CHECKSUM_BYTES)
                data = file.read()
        except FileNotFoundError:
            return None
        if checksum != self._checksum(data):
            return None
        return msgspec.msgpack.decode(data, type=DecidedPart)

    def _read_plan(self) -> _Plan | None:
        try:
            return msgspec.json.decode((self._folder / _PLAN_FILE).read_bytes(), type=_Plan)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def _checksum(self, data: bytes) -> bytes:
        """A CRC-32 of the plan and the data, so that no part of another run is ever taken for one of this."""
        plan_checksum = zlib.crc32(msgspec.json.encode([self._fingerprint, self.settled_spellings]))
        return zlib.crc32(data, plan_checksum).to_bytes(_CHECKSUM_BYTES)

    def _part_path(self, part_index: int) -> Path:
        return self._folder / f"{part_index}.part"


@contextmanager
def open_checkpoints(folder: Path, fingerprint: str) -> Iterator[Checkpoints]:
    """Locks the folder for one run. It is removed at the end, unless the same command could get further next time."""
    folder.mkdir(mode=0o700, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise Conflict(
            "output_in_use", "Another run is writing that output.", remedy="Wait, or name another."
        ) from None
    try:
        yield Checkpoints(folder, fingerprint)
    except (InvalidInput, TooLarge):  # the same command would fail again
        _remove_folder(folder, lock)
        raise
    else:
        _remove_folder(folder, lock)
    finally:
        lock.release()


def _remove_parts(folder: Path) -> None:
    for path in folder.iterdir():
        if path.name != _LOCK_FILE:
            path.unlink()


def _remove_folder(folder: Path, lock: filelock.BaseFileLock) -> None:
    """The lock is released before its file goes, because Windows cannot delete a file that is open."""
    _remove_parts(folder)
    lock.release()
    with suppress(OSError):  # another run has started in it
        (folder / _LOCK_FILE).unlink(missing_ok=True)
        folder.rmdir()
