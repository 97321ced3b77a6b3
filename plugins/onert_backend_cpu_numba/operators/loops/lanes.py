"""Vectors of eight float32, for kernels to compute with.

A compiler that vectorizes a loop by itself gives up when the output lies on an input, and loses on
short rows. LLVM turns these vectors into the registers that the machine has. Arithmetic and
comparisons work lane by lane, and a number stands for eight of itself.

The functions here have a meaning only inside a kernel.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from onert_backend_cpu_numba.movement import emit_transposed
from onert_backend_cpu_numba.operators.loops.floats import FLOATS, emits

LANES = 8

Lanes: TypeAlias = Any

_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(_INT32, LANES)
_NUMBERED = ir.VectorType(ir.IntType(32), LANES)(list(range(LANES)))
_ALIGNMENT = 4  # that of one value
_FLOAT_BIAS = 127
_MANTISSA_BITS = 23


class _VectorType(types.Type):  # type: ignore[misc]
    """The name is "Lanes" for values, and "Mask" for the results of comparing them."""


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        is_mask = numba_type.name == "Mask"
        stored = ir.VectorType(ir.IntType(1), LANES) if is_mask else _VECTOR
        super().__init__(manager, numba_type, stored)


_LANES = _VectorType("Lanes")
_MASK = _VectorType("Mask")


def _primitive(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function that emits code into one that kernels call, without the builder."""
    return lambda emit: emits(emit, result, *parameters)(emit)


def _spread(builder: Any, value: Any) -> Any:
    """Emit a vector of one number. A vector stays as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    blank = ir.VectorType(value.type, LANES)(None)
    first = builder.insert_element(blank, value, _INT32(0))
    return builder.shuffle_vector(first, blank, _INTEGERS(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, name), arguments
    )


def _as_vector(builder: Any, pointer: Any) -> Any:
    return builder.bitcast(pointer, _VECTOR.as_pointer())


def _lanes_below(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _NUMBERED, _spread(builder, builder.trunc(count, _INT32)))


def _define_operator(function: Any, result: Any, emit: Callable[..., Any]) -> None:
    def with_vectors(builder: Any, *operands: Any) -> Any:
        return emit(builder, *(_spread(builder, operand) for operand in operands))

    for pair in ((_LANES, _LANES), (_LANES, types.float32), (types.float32, _LANES)):
        emits(function, result, *pair)(with_vectors)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


for _name, _functions in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv,),
}.items():
    for _function in _functions:
        _define_operator(_function, _LANES, _arithmetic(_name))
for _sign, _function in {"<": operator.lt, ">": operator.gt, "==": operator.eq}.items():
    _define_operator(_function, _MASK, _comparison(_sign))
emits(operator.and_, _MASK, _MASK, _MASK)(lambda builder, a, b: builder.and_(a, b))
emits(operator.neg, _LANES, _LANES)(lambda builder, a: builder.fneg(a))


@_primitive(_LANES, types.float32)
def splat(builder: Any, value: Any) -> Any:
    """Return one number in every lane."""
    return _spread(builder, value)


def _select(builder: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen` in the lanes where a mask holds, and `other` in the rest."""
    return builder.select(mask, _spread(builder, chosen), _spread(builder, other))


where: Callable[..., Any] = _select
for _chosen in (_LANES, types.float32):
    for _other in (_LANES, types.float32):
        emits(where, _LANES, _MASK, _chosen, _other)(_select)


@_primitive(_LANES, FLOATS)
def load(builder: Any, source: Any) -> Any:
    """Return eight values."""
    return builder.load(_as_vector(builder, source), align=_ALIGNMENT)


@_primitive(types.none, FLOATS, _LANES)
def store(builder: Any, target: Any, values: Any) -> None:
    """Write eight values."""
    builder.store(values, _as_vector(builder, target), align=_ALIGNMENT)


@_primitive(_MASK, types.intp, types.intp)
def between(builder: Any, start: Any, stop: Any) -> Any:
    """Return the mask of the lanes from `start` up to `stop`. Either may lie outside the vector."""
    return builder.and_(_lanes_below(builder, stop), builder.not_(_lanes_below(builder, start)))


@_primitive(_LANES, FLOATS, _MASK)
def load_some(builder: Any, source: Any, mask: Any) -> Any:
    """Return the values under a mask, and zeros. The others are not touched."""
    arguments = _as_vector(builder, source), _INT32(_ALIGNMENT), mask, _VECTOR(None)
    return _call(builder, "llvm.masked.load.v8f32.p0", _VECTOR, *arguments)


@_primitive(types.none, FLOATS, _LANES, _MASK)
def store_some(builder: Any, target: Any, values: Any, mask: Any) -> None:
    """Write the values under a mask."""
    arguments = values, _as_vector(builder, target), _INT32(_ALIGNMENT), mask
    _call(builder, "llvm.masked.store.v8f32.p0", ir.VoidType(), *arguments)


@_primitive(types.float32, _LANES)
def total(builder: Any, values: Any) -> Any:
    """Return the sum of the lanes."""
    for apart in (4, 2, 1):
        partners = _INTEGERS([lane ^ apart for lane in range(LANES)])
        values = builder.fadd(values, builder.shuffle_vector(values, values, partners))
    return builder.extract_element(values, _INT32(0))


@_primitive(_LANES, _LANES, _LANES)
def evens(builder: Any, first: Any, second: Any) -> Any:
    """Return every other one of sixteen values."""
    return builder.shuffle_vector(first, second, _INTEGERS(list(range(0, 2 * LANES, 2))))


@_primitive(types.none, FLOATS, types.intp, FLOATS, types.intp)
def transpose(builder: Any, target: Any, target_stride: Any, source: Any, stride: Any) -> None:
    """Transpose a block of 8 by 8, given how far apart the rows are on each side."""

    def rows(first: Any, apart: Any) -> list[Any]:
        return [builder.gep(first, [builder.mul(apart, apart.type(k))]) for k in range(LANES)]

    block = emit_transposed(builder, [load(builder, row) for row in rows(source, stride)])
    for row, values in zip(rows(target, target_stride), block, strict=True):
        store(builder, row, values)


@_primitive(_LANES, _LANES)
def two_to_the(builder: Any, exponents: Any) -> Any:
    """Return the powers of two, for whole exponents from -126 to 127."""
    biased = builder.add(builder.fptosi(exponents, _INTEGERS), _INTEGERS(_FLOAT_BIAS))
    return builder.bitcast(builder.shl(biased, _INTEGERS(_MANTISSA_BITS)), _VECTOR)


def _of_llvm(name: str, arity: int = 1) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        return _call(builder, f"llvm.{name}.v8f32", _VECTOR, *operands)

    return _primitive(_LANES, *[_LANES] * arity)(emit)


absolute = _of_llvm("fabs")
log = _of_llvm("log")
power = _of_llvm("pow", 2)
rounded = _of_llvm("rint")
sqrt = _of_llvm("sqrt")
