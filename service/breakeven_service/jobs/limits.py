"""How much memory and time a child process may take."""

import time
from contextlib import suppress
from pathlib import Path

from breakeven.errors import BreakevenError, TooLarge
from breakeven_service.core.settings import MEGABYTE, Settings

# Where cgroups v2 and v1 state a container's limit, in bytes. With no limit, v2 says "max".
_CONTAINER_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_DEFAULT_MEMORY_SHARE = 0.75
_HIGHEST_OOM_SCORE = "1000"


class ProcessLimits:
    """Tells whether a child process has passed its limit of memory, or of time since this was made.

    Past a container's own limit the kernel may end every process in it, so the child's limit is lower by default. If
    the kernel has to end a process all the same, it is told to choose the child.
    """

    def __init__(self, settings: Settings, pid: int) -> None:
        import psutil  # a worker that starts no process is spared it

        self._process = psutil.Process(pid)
        self._max_megabytes = settings.job_memory_mb or _default_memory_megabytes()
        self._max_seconds = settings.job_timeout_seconds
        self._started_at = time.monotonic()
        with suppress(OSError):
            Path(f"/proc/{pid}/oom_score_adj").write_text(_HIGHEST_OOM_SCORE)

    def find_violation(self) -> BreakevenError | None:
        """The error for the limit that the child has passed, or None while it is within both."""
        import psutil

        with suppress(psutil.Error):  # the child may have ended
            if self._process.memory_info().rss > self._max_megabytes * MEGABYTE:
                return out_of_memory(self._max_megabytes)
        if time.monotonic() - self._started_at > self._max_seconds:
            return TooLarge(
                "out_of_time",
                f"It ran out of time: the limit is {self._max_seconds:g} s.",
                remedy="Use fewer rows, or raise BREAKEVEN_JOB_TIMEOUT_SECONDS.",
                parts={"limit_seconds": self._max_seconds},
            )
        return None


def out_of_memory(limit_megabytes: int | None = None) -> TooLarge:
    """The error for a child that ran out of memory. The limit is not known if an allocation failed."""
    remedy = "Use fewer rows or columns, or give it more: the machine's, or BREAKEVEN_JOB_MEMORY_MB."
    if limit_megabytes is None:
        return TooLarge("out_of_memory", "It ran out of memory, at its limit.", remedy=remedy)
    return TooLarge(
        "out_of_memory",
        f"It ran out of memory, at its limit of {limit_megabytes:,} MB.",
        remedy=remedy,
        parts={"limit_mb": limit_megabytes},
    )


def _default_memory_megabytes() -> int:
    """A share of the machine's memory, or of the container's if that is less."""
    import psutil

    available_bytes = psutil.virtual_memory().total
    for path in _CONTAINER_LIMIT_FILES:
        with suppress(OSError, ValueError):
            available_bytes = min(available_bytes, int(Path(path).read_text()))
    return int(_DEFAULT_MEMORY_SHARE * available_bytes / MEGABYTE)
