"""The instructions that numba.cuda cannot express. `simulated` has a twin of each public name."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic

_Function = TypeVar("_Function", bound=Callable[..., Any])

_ADDRESS = ir.IntType(64)
_WORD = ir.IntType(32)  # PTX has no vector of 8 or 16 narrow values, so all types move as words.
_GLOBAL_SPACE = 1

THREADS = 256
TILE_SIDE = 64

sqrt = math.sqrt


def step(function: _Function) -> _Function:
    """Mark a function that kernels call. It must not use `cuda`, which the simulator swaps."""
    return cuda.jit(function, device=True, forceinline=True)


def _instruction(name: str, registers: str, result: Any, operand: Any) -> Any:
    def define(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            function_type = ir.FunctionType(context.get_value_type(result), [values[0].type])
            return builder.asm(
                function_type, f"{name} $0, $1;", registers, values, side_effect=False
            )

        return result(operand), generate

    return intrinsic(define)


# Numba's own float16 would link a library of C++ into each kernel, for these two instructions.
widen_float16 = _instruction("cvt.f32.f16", "=f,h", types.float32, types.uint16)
narrow_float16 = _instruction("cvt.rn.f16.f32", "=h,f", types.uint16, types.float32)


def pointer_to(stored: Any) -> Any:
    """Return a function from an address and a count of values to a pointer to them."""
    result = types.CPointer(getattr(types, np.dtype(stored).name))

    def define(typing_context: Any, address: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            generic = context.get_value_type(result)
            in_global = builder.inttoptr(values[0], generic.pointee.as_pointer(_GLOBAL_SPACE))
            return builder.addrspacecast(in_global, generic)

        return result(types.int64, types.int64), generate

    return intrinsic(define)


def wide_access(lanes: int) -> tuple[Any, Any, Any]:
    """Return `is_aligned`, `load` and `store`, for moving `lanes` values in one instruction."""

    def is_aligned(typing_context: Any, pointer: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            size = lanes * pointer.dtype.bitwidth // 8
            excess = builder.urem(builder.ptrtoint(values[0], _ADDRESS), _ADDRESS(size))
            return builder.icmp_unsigned("==", excess, _ADDRESS(0))

        return types.boolean(pointer), generate

    def load(typing_context: Any, pack: Any, pointer: Any, first: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            slots = context.make_array(pack)(context, builder, values[0]).data
            words = _load_words(builder, _address(builder, *values[1:]), word_count(pointer))
            vector = builder.bitcast(words, ir.VectorType(slots.type.pointee, lanes))
            for lane in map(_WORD, range(lanes)):
                builder.store(builder.extract_element(vector, lane), builder.gep(slots, [lane]))

        return types.void(pack, pointer, types.int64), generate

    def store(typing_context: Any, pack: Any, pointer: Any, first: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            slots = context.make_array(pack)(context, builder, values[0]).data
            held = [builder.load(builder.gep(slots, [_WORD(lane)])) for lane in range(lanes)]
            words = builder.bitcast(
                _vector(builder, held), ir.VectorType(_WORD, word_count(pointer))
            )
            _store_words(builder, _address(builder, *values[1:]), words)

        return types.void(pack, pointer, types.int64), generate

    def word_count(pointer: Any) -> int:
        return lanes * pointer.dtype.bitwidth // _WORD.width

    return intrinsic(is_aligned), intrinsic(load), intrinsic(store)


def _load_words(builder: Any, address: Any, count: int) -> Any:
    """Emit one load. It is assembly because the optimizer splits up an ordinary vector load."""
    registers = ", ".join(f"${word}" for word in range(count))
    text = f"ld.global.v{count}.u32 {{{registers}}}, [${count}];"
    function_type = ir.FunctionType(ir.LiteralStructType([_WORD] * count), [_ADDRESS])
    words = builder.asm(function_type, text, "=r," * count + "l", [address], side_effect=True)
    return _vector(builder, [builder.extract_value(words, word) for word in range(count)])


def _store_words(builder: Any, address: Any, vector: Any) -> None:
    count = vector.type.count
    registers = ", ".join(f"${word}" for word in range(count))
    text = f"st.global.v{count}.u32 [${count}], {{{registers}}};"
    words = [builder.extract_element(vector, _WORD(word)) for word in range(count)]
    function_type = ir.FunctionType(ir.VoidType(), [_WORD] * count + [_ADDRESS])
    builder.asm(function_type, text, "r," * count + "l", [*words, address], side_effect=True)


def _address(builder: Any, pointer: Any, index: Any) -> Any:
    element = builder.gep(pointer, [index])
    in_global = builder.addrspacecast(element, pointer.type.pointee.as_pointer(_GLOBAL_SPACE))
    return builder.ptrtoint(in_global, _ADDRESS)


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for position, value in enumerate(values):
        vector = builder.insert_element(vector, value, _WORD(position))
    return vector
