"""How kernels take memory: as pointers to float32, which they index and add to as C does."""

import enum
import operator
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeAlias, TypeVar, cast, get_type_hints

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates
from numpy.typing import NDArray

from onert_backend.jit import kernel

Indices: TypeAlias = NDArray[np.int64]  # of one dimension

_Function = TypeVar("_Function", bound=Callable[..., Any])

_POINTER = ir.FloatType().as_pointer()


class Floats:
    """The values of a flat array, from its start on. A kernel sees only the address."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self.address: int = array.ctypes.data if array.size else 0

    def __add__(self, count: int) -> "Floats":
        return Floats(self.array[count:])

    def __getitem__(self, index: int) -> float:
        return float(self.array[index])

    def __setitem__(self, index: int, value: float) -> None:
        self.array[index] = value


class _FloatsType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Floats")


FLOATS = _FloatsType()


@extending.register_model(_FloatsType)
class _FloatsModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _POINTER)


@extending.unbox(_FloatsType)  # type: ignore[untyped-decorator]
def _unbox(numba_type: Any, floats: Any, call: Any) -> Any:
    """Emit the reading of `address`. None gives a null pointer."""
    builder = call.builder
    is_none = builder.icmp_unsigned("==", floats, call.pyapi.borrow_none())
    pointer = cgutils.alloca_once_value(builder, _POINTER(None))
    with builder.if_then(builder.not_(is_none)):
        address = call.pyapi.object_getattr_string(floats, "address")
        with builder.if_then(cgutils.is_not_null(builder, address)):
            builder.store(builder.bitcast(call.pyapi.long_as_voidptr(address), _POINTER), pointer)
            call.pyapi.decref(address)
    return extending.NativeValue(builder.load(pointer), is_error=call.pyapi.c_api_error())


def emits(function: Callable[..., Any], result: Any, *parameters: Any) -> Callable[..., Any]:
    """Declare what a function means in a kernel, for arguments of some Numba types.

    The decorated function is given LLVM's builder and the arguments, and emits the result.
    """
    signature = result(*parameters)

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, given: Any, keywords: Any) -> Any:
            fits = len(given) == len(parameters) and all(map(_is_a, given, parameters))
            return signature if fits else None

    templates.infer_global(function, types.Function(templates.infer(Template)))

    def declare(emit: Callable[..., Any]) -> Callable[..., Any]:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(builder, *arguments)

        extending.lower_builtin(function, *parameters)(lower)
        return emit

    return declare


def _is_a(given: Any, wanted: Any) -> bool:
    if wanted == types.float32:
        return isinstance(given, types.Integer | types.Float)
    return isinstance(given, types.Integer) if wanted == types.intp else given == wanted


def is_given(floats: Floats) -> bool:
    """Return whether some memory was passed, and not None."""
    return floats.address != 0


@emits(is_given, types.boolean, FLOATS)
def _is_given(builder: Any, pointer: Any) -> Any:
    return builder.icmp_unsigned("!=", pointer, _POINTER(None))


@emits(operator.add, FLOATS, FLOATS, types.intp)
def _advanced(builder: Any, pointer: Any, count: Any) -> Any:
    return builder.gep(pointer, [count])


@emits(operator.getitem, types.float32, FLOATS, types.intp)
def _get(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.load(builder.gep(pointer, [index]))


@emits(operator.setitem, types.none, FLOATS, types.intp, types.float32)
def _set(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.gep(pointer, [index]))


def entry(function: _Function) -> _Function:
    """Make a kernel with the one signature that its annotations state, compiled on first use.

    A call converts its arguments to those types, and so skips Numba's search for a version.
    """

    @cache
    def compiled() -> Callable[..., Any]:
        hints = get_type_hints(function)
        del hints["return"]
        return cast(Any, kernel(function)).compile(tuple(map(_numba_type, hints.values())))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled()(*arguments)

    return cast(_Function, call)


_NUMBA_TYPES = {
    bool: types.boolean,
    int: types.intp,
    float: types.float32,
    Floats: FLOATS,
    Indices: types.int64[::1],
}


def _numba_type(hint: Any) -> Any:
    if hint in _NUMBA_TYPES:
        return _NUMBA_TYPES[hint]
    if issubclass(hint, enum.IntEnum):
        return types.IntEnumMember(hint, types.intp)
    fields = [_numba_type(field) for field in get_type_hints(hint).values()]
    return types.BaseTuple.from_types(fields, hint)
