"""A study's progress, and the time that it may take."""

import time
from collections.abc import Callable


class Deadline:
    """The clock starts when this is made. A study that runs out of time answers with what it has."""

    def __init__(self, seconds: float = float("inf"), report: Callable[[float, str], None] | None = None) -> None:
        self._seconds, self._report = seconds, report
        self._deadline = time.monotonic() + seconds
        self.was_cut = False

    def goes_on(self, share: float, stage: str) -> bool:
        """Reports progress, and says whether there is time for more."""
        if self._report is not None:
            self._report(share, stage)
        self.was_cut = time.monotonic() >= self._deadline
        return not self.was_cut

    def warnings(self, effect: str) -> list[str]:
        if not self.was_cut:
            return []
        return [f"The time budget of {self._seconds:g} s ran out, so {effect}. Raise budget_seconds for more."]
