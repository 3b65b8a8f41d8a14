"""Sixteen numbers at a time inside Numba kernels.

A sliding window does the same sums at neighbouring positions, but exits early and keeps running totals,
which defeats the compiler's own vectoriser. `load` gives a value that holds 16 positions; arithmetic and
comparisons work on it as on a scalar, and LLVM turns it into whatever vector instructions the CPU has.

Positions are flat offsets into C-contiguous arrays, and are not checked. Numba does not notice a change
to this file, so delete the kernels' `__pycache__` folders after editing it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

from boxwright.core.compiling import njit

WIDTH = 16

kernel = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(inline="always", error_model="numpy")


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


FLOATS, FLAGS = Lanes(types.float32), Lanes(types.boolean)


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [position])
    return builder.bitcast(first, context.get_value_type(Lanes(array_type.dtype)).as_pointer())


def _as_floats(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Lanes of any number type, or one scalar for every lane, as float32 lanes."""
    floats = context.get_value_type(FLOATS)
    if kind == FLOATS:
        return value
    if isinstance(kind, Lanes):
        return (builder.sitofp if kind.dtype.signed else builder.uitofp)(value, floats)
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(floats(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=1)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, Lanes(array.dtype)), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A scalar in every lane."""
    return FLOATS(value), lambda context, builder, _, values: _as_floats(context, builder, value, values[0])


@intrinsic
def lane(_: Any, lanes: Any, index: Any) -> Any:
    return lanes.dtype(lanes, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


@intrinsic
def where(_: Any, flags: Any, yes: Any, no: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        choices = _as_floats(context, builder, yes, values[1]), _as_floats(context, builder, no, values[2])
        return builder.select(values[0], *choices)

    return FLOATS(FLAGS, yes, no), emit


@intrinsic
def bits(_: Any, flags: Any) -> Any:
    """The result of a comparison as an integer, in which bit `i` is lane `i`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(FLAGS), emit


@intrinsic
def root(_: Any, lanes: Any) -> Any:
    """The square root."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        shape = ir.FunctionType(values[0].type, [values[0].type])
        return builder.call(get_or_insert_function(builder.module, shape, f"llvm.sqrt.v{WIDTH}f32"), values)

    return FLOATS(FLOATS), emit


def _define(symbol: Callable, result: Lanes, on_floats: Callable, on_integers: str | None = None) -> None:
    """Teach Numba an operator. Sums and differences of int32 lanes stay exact; all else is float32."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        if on_integers and left == right == Lanes(types.int32):
            return left(left, right), lambda _, builder, __, values: getattr(builder, on_integers)(*values)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            first = _as_floats(context, builder, left, values[0])
            return on_floats(builder, first, _as_floats(context, builder, right, values[1]))

        return result(left, right), emit

    def implementation(left: Any, right: Any) -> Any:
        return apply(left, right)

    @overload(symbol)
    def choose(left: Any, right: Any) -> Any:
        return implementation if isinstance(left, Lanes) or isinstance(right, Lanes) else None


_FUSED = ["contract"]  # lets a product and a sum become one instruction
for _add in (operator.add, operator.iadd):
    _define(_add, FLOATS, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED), "add")
_define(operator.sub, FLOATS, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED), "sub")
_define(operator.mul, FLOATS, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define(operator.truediv, FLOATS, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.lt, FLAGS, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(operator.ge, FLAGS, lambda builder, a, b: builder.fcmp_ordered(">=", a, b))


@inlined
def larger(a: Any, b: Any) -> Any:
    return where(b < a, a, b)


@inlined
def smaller(a: Any, b: Any) -> Any:
    return where(a < b, a, b)


@njit(error_model="numpy")
def store_first(flat: Any, position: int, lanes: Any, count: int) -> None:
    """Store at most `count` lanes, for the end of a row."""
    if count >= WIDTH:
        store(flat, position, lanes)
    else:
        for index in range(count):
            flat[position + index] = lane(lanes, index)
