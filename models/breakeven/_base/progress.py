"""The callback by which long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[float, str], None]  # the share that is done, and the stage


def silent(share: float, stage: str) -> None:
    """A `Progress` that reports nothing."""
