"""The parts of a policy's settings that other features' requests share."""

from breakeven.policy.setting_types import MAX_WINDOW_HOURS, ActionName

__all__ = ["MAX_WINDOW_HOURS", "ActionName"]
