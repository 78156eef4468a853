"""Turns rare-event predictions into the cheapest decision.

Each name is imported when it is first used, so a process that only scores loads none of what they need.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["BreakevenClassifier", "Client", "LocalPolicy"]

_HOMES = {"BreakevenClassifier": "estimator", "Client": "client.client", "LocalPolicy": "scoring.local"}

if TYPE_CHECKING:
    from breakeven.client.client import Client
    from breakeven.estimator import BreakevenClassifier
    from breakeven.scoring.local import LocalPolicy
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
