"""Checks terms that came from Python, and so passed none of the API's schemas."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from breakeven._base.python_values import json_of
from breakeven.errors import InvalidInput, quote
from breakeven.policy.segments import is_by_segment
from breakeven.policy.spec import PolicySpec

Share = Annotated[float, Meta(gt=0, lt=1)]
Floor = Annotated[float, Meta(gt=0, le=1)]
Cell = Annotated[float, Meta(ge=-1e15, le=1e15)] | str
ClassPrior = Share | dict[str, Share]


class _Stated(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class _Ratio(_Stated):
    ratio: Annotated[float, Meta(gt=0, le=1e15)]


class _Threshold(_Stated):
    threshold: Share


class _Cells(_Stated):
    false_positive: Cell
    false_negative: Cell
    true_positive: Cell | None = None
    true_negative: Cell | None = None


class _Actions(_Stated):
    actions: Annotated[dict[str, dict[str, Cell]], Meta(min_length=2)]


class _SegmentPrior(_Stated):
    by: str
    values: Annotated[dict[str, ClassPrior], Meta(min_length=1)]
    default: ClassPrior | None = None


class _Constraints(_Stated):
    max_rate: dict[str, Share] | None = None
    min_recall: Floor | None = None
    min_precision: Floor | None = None
    max_false_positive_rate: Share | None = None


_SPELLINGS = {"ratio": _Ratio, "threshold": _Threshold, "actions": _Actions}


def checked_terms(*, costs: Any, prior: Any, constraints: Any, catches: Any) -> PolicySpec:
    spelling = next((kind for key, kind in _SPELLINGS.items() if isinstance(costs, dict) and key in costs), _Cells)
    return PolicySpec(
        costs=_checked("costs", costs, spelling),
        prior=_checked("prior", prior, _SegmentPrior if is_by_segment(prior) else ClassPrior | None),
        constraints=_checked("constraints", constraints, _Constraints | None),
        catches=_checked("catches", catches, list[str] | None),
    )


def _checked(name: str, value: object, kind: Any) -> Any:
    try:
        return msgspec.to_builtins(msgspec.json.decode(json_of(value), type=kind))
    except (msgspec.DecodeError, TypeError) as error:
        detail = f"{name} is {quote(value)}: {error}. Write it as a policy does."
        raise InvalidInput("invalid_input", detail, at=f"/{name}") from None
