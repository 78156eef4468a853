"""Turns rare-event predictions into the cheapest decision.

Each public name is imported when it is first used. A process that only scores therefore loads neither the HTTP client
nor scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["BreakevenClassifier", "Client", "LocalPolicy"]

_MODULE_BY_NAME = {
    "BreakevenClassifier": "breakeven.estimator",
    "Client": "breakeven.client.client",
    "LocalPolicy": "breakeven.scoring.local",
}

if TYPE_CHECKING:
    from breakeven.client.client import Client
    from breakeven.estimator import BreakevenClassifier
    from breakeven.scoring.local import LocalPolicy
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(_MODULE_BY_NAME[name])
        return getattr(module, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
