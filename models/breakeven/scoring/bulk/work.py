"""The folder in which a run keeps its finished parts, so that the same command carries on after an interruption."""

import fcntl
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from breakeven.errors import Conflict, InvalidInput, TooLarge
from breakeven.scoring.bulk.deciding import DecidedPart


class _Plan(msgspec.Struct):
    fingerprint: str
    settled: dict[str, str]


class Work:
    """Parts are not flushed to disk. Each has a checksum, and one that a power cut damaged is decided again."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.folder, self._fingerprint = folder, fingerprint
        self.settled: dict[str, str] = {}
        with suppress(FileNotFoundError, msgspec.DecodeError):
            plan = msgspec.json.decode((folder / "plan.json").read_bytes(), type=_Plan)
            if plan.fingerprint == fingerprint:
                self.settled = plan.settled
                return
        self.start_over({})

    def start_over(self, settled: dict[str, str]) -> None:
        for path in self.folder.iterdir():
            if path.name != "lock":
                path.unlink()
        self.settled = settled
        (self.folder / "plan.json").write_bytes(msgspec.json.encode(_Plan(self._fingerprint, settled)))

    def save(self, number: int, decided: DecidedPart) -> None:
        data = msgspec.msgpack.encode(decided)
        with self._path(number).open("wb") as file:
            file.writelines([self._checksum(data), data])

    def load(self, number: int) -> DecidedPart | None:
        with suppress(FileNotFoundError), self._path(number).open("rb") as file:
            checksum, data = file.read(4), file.read()
            if checksum == self._checksum(data):
                return msgspec.msgpack.decode(data, type=DecidedPart)
        return None

    def _checksum(self, data: bytes) -> bytes:
        """It covers the plan too, so that no part of another run is ever taken."""
        return zlib.crc32(data, zlib.crc32(msgspec.json.encode([self._fingerprint, self.settled]))).to_bytes(4)

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.part"


@contextmanager
def working_in(folder: Path, fingerprint: str) -> Iterator[Work]:
    """The folder is removed at the end, unless the same command could get further next time."""
    folder.mkdir(mode=0o700, exist_ok=True)
    with (folder / "lock").open("wb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict("output_in_use", "Another run is writing that output. Wait, or name another.") from None
        try:
            yield Work(folder, fingerprint)
        except (InvalidInput, TooLarge):
            shutil.rmtree(folder)
            raise
        shutil.rmtree(folder)
