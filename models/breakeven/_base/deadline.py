"""A study's time budget, and its reports of progress."""

import math
import time

from breakeven._base.progress import Progress, silent
from breakeven.errors import Notice


class Deadline:
    """The time that a study may take, from when this is made. A study that runs out answers with what it has."""

    def __init__(self, seconds: float = math.inf, report: Progress = silent) -> None:
        self._seconds = seconds
        self.report_progress = report
        self._ends_at = time.monotonic() + seconds
        self.ran_out = False

    def has_time_left(self, share: float, stage: str) -> bool:
        """Reports progress, and says whether there is time for more."""
        self.report_progress(share, stage)
        self.ran_out = time.monotonic() >= self._ends_at
        return not self.ran_out

    def warnings(self, effect: str) -> list[Notice]:
        """A warning if the time ran out. `effect` is a clause that says what the answer then lacks."""
        if not self.ran_out:
            return []
        return [
            Notice(
                "out_of_time",
                f"The time budget of {self._seconds:g} s ran out, so {effect}.",
                remedy="Raise budget_seconds for more.",
                parts={"limit": self._seconds},
            )
        ]
