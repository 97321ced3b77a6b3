"""Tensors in host memory."""

import math
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import onert_backend as ob

_SMALL_BYTES = 64 << 10  # Up to here NumPy's fill is done before a kernel could catch up.
_COPY_BYTES = 4 << 20  # Up to here nothing beats NumPy's copy, which is one thread's memcpy.

_HALF_MAX = 65504
_HALVES_AS = {ob.DataType.FLOAT16: np.uint16, ob.DataType.BFLOAT16: np.int16}
_CONVERTIBLE = frozenset((ob.DataType.FLOAT32, *_HALVES_AS))


@cache
def _operations() -> Any:
    """Import the kernels, and so Numba, only when one is needed."""
    from onert_backend_cpu_numba import operations

    return operations


class _Views:
    """A tensor's memory in each form that an operation wants, made once for each binding."""

    def __init__(self, tensor: ob.Tensor) -> None:
        self.values = values = tensor.numpy().ravel()
        self.form = tensor.shape, tensor.data_type, tensor.quantization, tensor.layout
        self.size = tensor.total_size
        self.bits = values.view(f"u{values.itemsize}")
        self.floats = values.view(_HALVES_AS.get(tensor.data_type, values.dtype))

    @cached_property
    def plain_numbers(self) -> tuple[tuple[type, ...], int, int]:
        """The types and the range of the numbers that fit with no further check."""
        if self.values.dtype.kind in "iu":
            limits = np.iinfo(self.values.dtype)
            return (int,), limits.min, limits.max
        types = () if self.values.dtype.kind == "b" else (float, int)
        return types, -_HALF_MAX, _HALF_MAX


def _views_of(tensor: ob.Tensor) -> _Views:
    return tensor._views if isinstance(tensor, CpuTensor) else _Views(tensor)


class CpuTensor(ob.Tensor):
    """Runs Numba kernels on its memory.

    `fill` and `copy_from` take the plainest cases first, since the general checks cost as much as
    moving 100 KiB.
    """

    def fill(self, value: float) -> None:
        views = self._views
        types, low, high = views.plain_numbers
        if type(value) not in types or not low <= value <= high:
            super().fill(value)
        elif views.size <= _SMALL_BYTES:
            views.values.fill(value)
        else:
            self._fill(np.array(value, views.values.dtype))

    def copy_from(self, source: ob.ITensor) -> None:
        if type(source) is CpuTensor:
            ours, theirs = self._views, source._views
            if ours.form == theirs.form and ours.size < _COPY_BYTES:
                ours.bits[...] = theirs.bits  # NumPy allows for overlap.
                return
        super().copy_from(source)

    @cached_property
    def _views(self) -> _Views:
        return _Views(self)

    def _bind(self, buffer: ob.Buffer | None) -> None:
        super()._bind(buffer)
        self.__dict__.pop("_views", None)

    def _check_arena(self, arena: ob.Arena) -> None:
        if not isinstance(arena, ob.HostArena):
            raise ob.InvalidInputError(f"{self} needs host memory, but this buffer is on a device.")

    def _fill(self, element: NDArray[Any]) -> None:
        target = self._views.bits
        bits = element.view(target.dtype)[()]
        if target.nbytes <= _SMALL_BYTES:
            target.fill(bits)
        else:
            _operations().fill(target, bits)

    def _copy(self, source: ob.Tensor) -> None:
        if self.total_size < _COPY_BYTES:
            self._views.bits[...] = _views_of(source).bits
        else:
            _operations().copy(self._views.bits, _views_of(source).bits)

    def _convert(self, source: ob.Tensor) -> None:
        if {self.data_type, source.data_type} <= _CONVERTIBLE:
            _operations().convert(self._views.floats, _views_of(source).floats)
        else:
            super()._convert(source)

    def _permute(self, source: ob.Tensor, axes: tuple[int, ...]) -> None:
        # The axes that move to the front are the columns of each image's matrix.
        rows, columns = math.prod(source.shape[1 : axes[1]]), math.prod(source.shape[axes[1] :])
        _operations().transpose(self._views.bits, _views_of(source).bits, rows, columns)

    def _accumulate(self, source: ob.Tensor) -> None:
        if self.data_type.is_float:
            _operations().add_floats(self._views.floats, _views_of(source).floats)
        else:
            _operations().add_integers(self._views.bits, _views_of(source).bits)


class CpuTrainableTensor(CpuTensor, ob.TrainableTensor):
    """Takes each optimizer step in one pass."""

    def _sgd(self, gradient: ob.Tensor, learning_rate: float) -> None:
        real = np.float64 if self.data_type is ob.DataType.FLOAT64 else np.float32
        _operations().sgd(self._views.floats, _views_of(gradient).floats, real(learning_rate))

    def _adam(self, gradient: ob.Tensor, m: ob.Tensor, v: ob.Tensor, step: ob.AdamStep) -> None:
        arrays = [_views_of(tensor).floats for tensor in (self, gradient, m, v)]
        _operations().adam(*arrays, np.array(step, arrays[-1].dtype))
