"""SIMD vectors for the scoring kernels: short arrays as single numba values, which stay in registers through a loop.

There are two kinds: `BLOCK_ROWS` bytes, and `VECTOR_FLOATS` floats. Both are plain LLVM vectors, which the compiler
splits to fit AVX-512, AVX2 or NEON. Each element is computed as a scalar would be, so no result depends on the
processor's width. Compiled code can use `full`, `load`, `store`, `move_right` and `sqrt`, and `+ - * /` on floats.

This module uses private parts of numba (`numba.core.cgutils`, its data models and its code-generation context) and
writes LLVM IR through llvmlite. Any release may change those, which is why `pyproject.toml` caps both packages. The
only other module that uses numba's internals is `breakeven._base.jit`. numba does not notice a change to this file:
after one, touch `kernels.py`, so that its cached machine code is renewed.

A numba intrinsic is called at compile time with the *types* of its arguments. It returns its signature and an `emit`
function, which is later given the arguments as LLVM values and writes the instructions.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

BLOCK_ROWS = 256  # a vector of bytes has one for each row of a block
VECTOR_FLOATS = 32

# numba and llvmlite have no type stubs, so these names only say what a value is.
NumbaType = Any
LlvmValue = Any
Context = Any
Builder = Any
Signature = Any
Emit = Callable[[Context, Builder, Signature, list[LlvmValue]], LlvmValue]


class _VectorType(types.Type):  # type: ignore[misc]
    """The numba type of a vector of `size` elements."""

    def __init__(self, element_type: NumbaType, size: int) -> None:
        self.element_type = element_type
        self.size = size
        super().__init__(name=f"Vector({element_type}, {size})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    """Tells numba to hold a `_VectorType` as an LLVM vector."""

    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        llvm_element_type = manager[vector_type.element_type].get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(llvm_element_type, vector_type.size))


register_model(_VectorType)(_VectorModel)

_BYTES = _VectorType(types.uint8, BLOCK_ROWS)
_FLOATS = _VectorType(types.float64, VECTOR_FLOATS)
_VECTOR_OF = {types.uint8: _BYTES, types.float64: _FLOATS}


def _emit_address(
    context: Context, builder: Builder, array_type: NumbaType, array: LlvmValue, start: LlvmValue
) -> LlvmValue:
    """Emits the address of `array[start]`, as a pointer to a vector."""
    data = context.make_array(array_type)(context, builder, array).data
    element_address = builder.gep(data, [start])
    vector_pointer_type = context.get_value_type(_VECTOR_OF[array_type.dtype]).as_pointer()
    return builder.bitcast(element_address, vector_pointer_type)


def _emit_broadcast(builder: Builder, scalar: LlvmValue, size: int) -> LlvmValue:
    """Emits a vector of `size` copies of a scalar: it is put in element 0, from which a shuffle fills all."""
    undefined = ir.VectorType(scalar.type, size)(ir.Undefined)
    first_only = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    zero_indices = ir.VectorType(ir.IntType(32), size)(None)
    return builder.shuffle_vector(first_only, first_only, zero_indices)


def _full(typing_context: Context, scalar_type: NumbaType) -> tuple[Signature, Emit]:
    """`full(scalar)`: a vector with that byte or float in every element."""
    vector_type = _VECTOR_OF[scalar_type]

    def emit(context: Context, builder: Builder, signature: Signature, arguments: list[LlvmValue]) -> LlvmValue:
        (scalar,) = arguments
        return _emit_broadcast(builder, scalar, vector_type.size)

    return vector_type(scalar_type), emit


def _load(typing_context: Context, array_type: NumbaType, start_type: NumbaType) -> tuple[Signature, Emit]:
    """`load(array, start)`: the vector at a flat index of a contiguous array. Bounds are not checked."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: list[LlvmValue]) -> LlvmValue:
        array, start = arguments
        return builder.load(_emit_address(context, builder, array_type, array, start), align=1)

    return _VECTOR_OF[array_type.dtype](array_type, types.int64), emit


def _store(
    typing_context: Context, array_type: NumbaType, start_type: NumbaType, vector_type: NumbaType
) -> tuple[Signature, Emit]:
    """`store(array, start, vector)`: writes at a flat index of a contiguous array. Bounds are not checked."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: list[LlvmValue]) -> LlvmValue:
        array, start, vector = arguments
        builder.store(vector, _emit_address(context, builder, array_type, array, start), align=1)
        return context.get_dummy_value()

    return types.void(array_type, types.int64, _VECTOR_OF[array_type.dtype]), emit


def _move_right(
    typing_context: Context,
    nodes_type: NumbaType,
    bins_type: NumbaType,
    first_bin_type: NumbaType,
    bin_count_type: NumbaType,
    node_type: NumbaType,
    right_child_type: NumbaType,
) -> tuple[Signature, Emit]:
    """`move_right(nodes, bins, first_bin, bin_count, node, right_child)`: takes a block of rows through one split.

    It is `where((nodes == node) & (bins - first_bin < bin_count), right_child, nodes)`, in bytes that wrap around.
    """

    def emit(context: Context, builder: Builder, signature: Signature, arguments: list[LlvmValue]) -> LlvmValue:
        nodes, bins, *scalars = arguments
        first_bin, bin_count, node, right_child = (_emit_broadcast(builder, byte, BLOCK_ROWS) for byte in scalars)
        passes_test = builder.icmp_unsigned("<", builder.sub(bins, first_bin), bin_count)
        is_at_node = builder.icmp_unsigned("==", nodes, node)
        return builder.select(builder.and_(is_at_node, passes_test), right_child, nodes)

    return _BYTES(_BYTES, _BYTES, types.uint8, types.uint8, types.uint8, types.uint8), emit


def _sqrt(typing_context: Context, vector_type: NumbaType) -> tuple[Signature, Emit]:
    """`sqrt(vector)`: the square root of each float."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: list[LlvmValue]) -> LlvmValue:
        (vector,) = arguments
        function_type = ir.FunctionType(vector.type, [vector.type])
        function = get_or_insert_function(builder.module, function_type, f"llvm.sqrt.v{VECTOR_FLOATS}f64")
        return builder.call(function, [vector])

    return _FLOATS(_FLOATS), emit


def _overload_for_floats(python_operator: Callable[..., object], instruction: Callable[..., LlvmValue]) -> None:
    """Makes an operator work on two vectors of floats. `instruction` is a method of `ir.IRBuilder`."""

    def emit(context: Context, builder: Builder, signature: Signature, arguments: list[LlvmValue]) -> LlvmValue:
        left, right = arguments
        return instruction(builder, left, right)

    def define(typing_context: Context, left_type: NumbaType, right_type: NumbaType) -> tuple[Signature, Emit]:
        return _FLOATS(_FLOATS, _FLOATS), emit

    operation = intrinsic(define)

    def choose_implementation(left_type: NumbaType, right_type: NumbaType) -> Callable[..., object] | None:
        if left_type == right_type == _FLOATS:
            return lambda left, right: operation(left, right)
        return None

    overload(python_operator, strict=False)(choose_implementation)


full = intrinsic(_full)
load = intrinsic(_load)
store = intrinsic(_store)
move_right = intrinsic(_move_right)
sqrt = intrinsic(_sqrt)

_overload_for_floats(operator.add, ir.IRBuilder.fadd)
_overload_for_floats(operator.sub, ir.IRBuilder.fsub)
_overload_for_floats(operator.mul, ir.IRBuilder.fmul)
_overload_for_floats(operator.truediv, ir.IRBuilder.fdiv)
