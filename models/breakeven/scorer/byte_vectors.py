"""A block's worth of bytes as one numba value, so that it stays in vector registers.

These are plain LLVM vectors: the compiler splits them to fit AVX-512, AVX2 or NEON.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

BLOCK = 256

_BYTES = ir.VectorType(ir.IntType(8), BLOCK)


class _BytesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="BlockOfBytes")


class _BytesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _BYTES)


register_model(_BytesType)(_BytesModel)
_bytes = _BytesType()


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    start = builder.gep(data, [builder.mul(row, row.type(BLOCK))])
    return builder.bitcast(start, _BYTES.as_pointer())


def _repeated(builder: Any, byte: Any) -> Any:
    one = builder.insert_element(_BYTES(ir.Undefined), byte, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), BLOCK)(None))


def _zeros(_: Any) -> Any:
    return _bytes(), lambda context, builder, signature, arguments: _BYTES(None)


def _load(_: Any, array: Any, row: Any) -> Any:
    """Row `row` of a contiguous (rows, BLOCK) array of bytes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=1)

    return _bytes(array, types.int64), emit


def _store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, _bytes), emit


def _move(_: Any, at: Any, bins: Any, first: Any, span: Any, here: Any, there: Any) -> Any:
    """`where((at == here) & (bins - first < span), there, at)`, in bytes that wrap around."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at, bins = arguments[:2]
        first, span, here, there = (_repeated(builder, byte) for byte in arguments[2:])
        passes = builder.icmp_unsigned("<", builder.sub(bins, first), span)
        return builder.select(builder.and_(builder.icmp_unsigned("==", at, here), passes), there, at)

    return _bytes(_bytes, _bytes, types.uint8, types.uint8, types.uint8, types.uint8), emit


zeros, load, store, move = map(intrinsic, (_zeros, _load, _store, _move))
