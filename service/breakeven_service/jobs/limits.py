"""How much memory and time a child process may take."""

import time
from contextlib import suppress
from pathlib import Path

from breakeven.errors import BreakevenError, TooLarge
from breakeven_service.core.settings import MEGABYTE, Settings

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_DEFAULT_SHARE = 0.75


class Limits:
    """Past a container's own limit, the kernel may end every process in it, so a child is stopped before that."""

    def __init__(self, settings: Settings, pid: int) -> None:
        import psutil  # a worker that starts no process is spared it

        self._gone, self._process = psutil.Error, psutil.Process(pid)
        available = [psutil.virtual_memory().total]
        for path in _CONTAINER_LIMITS:
            with suppress(OSError, ValueError):
                available.append(int(Path(path).read_text()))
        self._megabytes = settings.job_memory_mb or int(_DEFAULT_SHARE * min(available) / MEGABYTE)
        self._seconds, self._started = settings.job_timeout_seconds, time.monotonic()
        with suppress(OSError):  # if the kernel must choose all the same, it takes this one
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")

    def broken(self) -> BreakevenError | None:
        with suppress(self._gone):
            if self._process.memory_info().rss > self._megabytes * MEGABYTE:
                return out_of_memory(f" of {self._megabytes:,} MB")
        if time.monotonic() - self._started > self._seconds:
            detail = f"It ran out of time: the limit is {self._seconds:g} s."
            return TooLarge("out_of_time", f"{detail} Use fewer rows, or raise BREAKEVEN_JOB_TIMEOUT_SECONDS.")
        return None


def out_of_memory(limit: str = "") -> TooLarge:
    remedy = "Use fewer rows or columns, or give it more: the machine's, or BREAKEVEN_JOB_MEMORY_MB."
    return TooLarge("out_of_memory", f"It ran out of memory, at its limit{limit}. {remedy}")
