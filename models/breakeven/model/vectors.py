"""Short arrays as single numba values, so that they stay in vector registers through a loop.

They are plain LLVM vectors, which the compiler splits to fit AVX-512, AVX2 or NEON: `BLOCK` bytes or `UNITS`
floats. Each lane is computed as a scalar would be, so no result depends on the processor's width.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

BLOCK = 256
UNITS = 32


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, size: int) -> None:
        self.element, self.size = element, size
        super().__init__(name=f"Vector({element}, {size})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.element].get_value_type(), kind.size))


register_model(_Vector)(_VectorModel)
_VECTOR_OF = {types.uint8: _Vector(types.uint8, BLOCK), types.float64: _Vector(types.float64, UNITS)}
_BYTES, _FLOATS = _VECTOR_OF.values()


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, context.get_value_type(_VECTOR_OF[kind.dtype]).as_pointer())


def _repeated(builder: Any, value: Any, size: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, size)(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), size)(None))


def _full(_: Any, value: Any) -> Any:
    vector = _VECTOR_OF[value]
    return vector(value), lambda context, builder, signature, given: _repeated(builder, given[0], vector.size)


def _load(_: Any, array: Any, start: Any) -> Any:
    """From element `start` of a contiguous array on, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, array, *given), align=1)

    return _VECTOR_OF[array.dtype](array, types.int64), emit


def _store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        builder.store(given[2], _address(context, builder, array, *given[:2]), align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, _VECTOR_OF[array.dtype]), emit


def _move(_: Any, at: Any, bins: Any, first: Any, span: Any, here: Any, there: Any) -> Any:
    """`where((at == here) & (bins - first < span), there, at)`, in bytes that wrap around."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        at, bins = given[:2]
        first, span, here, there = (_repeated(builder, byte, BLOCK) for byte in given[2:])
        passes = builder.icmp_unsigned("<", builder.sub(bins, first), span)
        return builder.select(builder.and_(builder.icmp_unsigned("==", at, here), passes), there, at)

    return _BYTES(_BYTES, _BYTES, *[types.uint8] * 4), emit


def _sqrt(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind = ir.FunctionType(given[0].type, [given[0].type])
        return builder.call(get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{UNITS}f64"), given)

    return _FLOATS(_FLOATS), emit


def _define(operation: Any, instruction: str) -> None:
    def typed(_: Any, left: Any, right: Any) -> Any:
        return _FLOATS(_FLOATS, _FLOATS), lambda _, builder, __, given: getattr(builder, instruction)(*given)

    compiled = intrinsic(typed)
    overload(operation, strict=False)(lambda a, b: (lambda a, b: compiled(a, b)) if a == b == _FLOATS else None)


full, load, store, move, sqrt = map(intrinsic, (_full, _load, _store, _move, _sqrt))
for _operation, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _operation), _instruction)
