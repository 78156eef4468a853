"""Breakeven's export files."""

import msgspec

from breakeven._base.serialisation import digest_of, pack, unpack
from breakeven.model.form import Layer, Model


class Export(msgspec.Struct):
    details: msgspec.Raw
    digest: str
    model: Model
    evidence: msgspec.Raw


def model_of(export: bytes) -> Model:
    return unpack(export, Export).model


def nudged(export: bytes, log_odds: float) -> bytes:
    """The export of a model with another intercept, which the service must hold apart from the first."""
    parts = unpack(export, Export)
    stack = Layer(parts.model.stack.weights, parts.model.stack.bias + log_odds)
    parts.model = msgspec.structs.replace(parts.model, stack=stack)
    parts.digest = digest_of(parts.model)
    return pack(parts)
